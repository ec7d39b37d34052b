"""The `harnessd prior-art` commands."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from harnessd.cli.output import JsonFlag, print_json, print_line
from harnessd.cli.project_helpers import get_current_paths
from harnessd.support.errors import HarnessError
from harnessd.tasks.store import find_current_task, get_ledger_store, require_task
from harnessd.workflow.prior_art import (
    PriorArtDocument,
    create_prior_art_file,
    get_prior_art_path,
    list_prior_art_paths,
    read_prior_art_document,
)

app = typer.Typer(
    help="Record a search for existing solutions before building one.", no_args_is_help=True
)


@app.command("new")
def create_document(
    name: Annotated[str, Argument(help="The name of what you intend to build.")],
    task_id: Annotated[
        str | None, Option("--task", metavar="ID", help="Default: the current or next task.")
    ] = None,
) -> None:
    """Create a prior-art document in .harnessd/memory/."""
    ledger = get_ledger_store(root := get_current_paths().root).read_value()
    task = (
        require_task(ledger, task_id)
        if task_id
        else find_current_task(root) or next(iter(ledger.list_ready_tasks()), None)
    )
    path = create_prior_art_file(root, name, task.id if task else None)
    print_line(
        f"Created {path}{f' for {task.id}' if task else ''}. "
        "Fill it in, then run `harnessd prior-art check`."
    )


@app.command("check")
def validate_documents(
    name: Annotated[
        str | None, Argument(metavar="NAME|FILE", help="Default: the current task's, or all.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Validate prior-art documents. Exits 1 if a lane was not searched or a part is missing."""
    results = {
        str(document.path): document.validate_content()
        for document in _select_documents(get_current_paths().root, name)
    }
    if as_json:
        print_json(
            [
                {"file": path, "status": result.status, "problems": result.problems}
                for path, result in results.items()
            ]
        )
    for path, result in () if as_json else results.items():
        print_line(f"{result.status}: {path}", "red" if result.problems else "green")
        for problem in result.problems:
            print_line(f"  {problem}")
    raise typer.Exit(0 if all(result.status == "pass" for result in results.values()) else 1)


def _select_documents(root: str, name: str | None) -> list[PriorArtDocument]:
    """Return the prior-art documents selected by `name` or by the current task.

    If `name` is None, return the current task's documents, or all documents if there is no current
    task. Raise HarnessError if no document matches.
    """
    if name is not None:
        return [
            read_prior_art_document(
                Path(name) if name.lower().endswith(".md") else get_prior_art_path(root, name)
            )
        ]
    documents, task = (
        list(map(read_prior_art_document, list_prior_art_paths(root))),
        find_current_task(root),
    )
    if not (
        selected_documents := [
            document
            for document in documents
            if not task or task.id.casefold() in document.task_ids
        ]
    ):
        message = (
            f"No prior-art document has `Task: {task.id}`"
            if task
            else "There is no prior-art document"
        )
        raise HarnessError(f"{message}. `harnessd prior-art new NAME` creates one.")
    return selected_documents
