"""The `harnessd task` commands."""

import json
import os
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import msgspec
import typer
from typer import Argument, Option

from harnessd.cli.output import JsonFlag, print_json, print_line
from harnessd.cli.signals import install_interrupt_handlers
from harnessd.cli.task_helpers import (
    STATUS_COLORS,
    format_status_counts,
    format_task_row,
    get_project_root,
    load_task_statuses,
    open_verification_store,
)
from harnessd.cli.task_options import (
    AcceptOption,
    AfterOption,
    CitesOption,
    PriorityOption,
    RouteOption,
    TaskIdArgument,
    TierOption,
    TimeoutOption,
    apply_task_options,
)
from harnessd.model.tasks import Task
from harnessd.support.errors import HarnessError
from harnessd.support.text import escape_control_characters
from harnessd.tasks import mutations
from harnessd.tasks.prompt_text import format_task_summary
from harnessd.tasks.store import get_ledger_store, require_task
lazy from harnessd.cli.task_output import (
    print_acceptance_result,
    print_hollow_warning,
    print_task_details,
)
lazy from harnessd.tasks import changed_files, importers, lifecycle

app = typer.Typer(
    help="Manage tasks, which are done only when their acceptance command passes.",
    no_args_is_help=True,
)


@app.command("add")
def add_task(
    title: str,
    acceptance_command: AcceptOption = None,
    criteria: Annotated[
        list[str] | None,
        Option("--criterion", metavar="TEXT", help="An acceptance criterion in prose."),
    ] = None,
    priority: PriorityOption = None,
    dependency_ids: AfterOption = None,
    tier: TierOption = None,
    route: RouteOption = None,
    cited_decisions: CitesOption = None,
    is_proposed: Annotated[bool, Option("--proposed", help="Keep it in the backlog.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Add a task."""
    with get_ledger_store(get_project_root()).edit_value() as ledger:
        task = Task(
            id=mutations.generate_task_id(ledger),
            title=title,
            state="proposed" if is_proposed else "planned",
        )
        task.acceptance_command = acceptance_command or ""
        task.criteria = criteria or []
        task.dependency_ids = dependency_ids or []
        apply_task_options(mutations.add_task(ledger, task), priority, tier, route, cited_decisions)
    print_json(task) if as_json else print_line(f"Added {task.id}: {task.title}")


@app.command("edit")
def edit_task(
    task_id: TaskIdArgument,
    note: Annotated[
        str | None, Option("--note", metavar="TEXT", help="Add a progress note.")
    ] = None,
    acceptance_command: AcceptOption = None,
    priority: PriorityOption = None,
    dependency_ids: AfterOption = None,
    tier: TierOption = None,
    route: RouteOption = None,
    cited_decisions: CitesOption = None,
) -> None:
    """Edit a task. Once it has started, only the user may change its acceptance command."""
    store = get_ledger_store(root := get_project_root())
    with ExitStack() as stack:
        changes_baseline = (
            acceptance_command is not None and require_task(store.read_value(), task_id).has_started
        )
        verification_store = (
            stack.enter_context(open_verification_store(root)) if changes_baseline else None
        )
        with store.edit_value() as ledger:
            task = require_task(ledger, task_id)
            apply_task_options(task, priority, tier, route, cited_decisions)
            if note is not None:
                task.notes.append(mutations.validate_text_field(note, "A note"))
            if dependency_ids is not None:
                mutations.set_dependencies(ledger, task, dependency_ids)
            if acceptance_command is not None:
                mutations.set_acceptance_command(task, acceptance_command)
        if verification_store:
            verification_store.ensure_baseline(task, reset=True)
    print_line(f"Updated {task.id}.")


@app.command("list")
def list_tasks(as_json: JsonFlag = False) -> None:
    """List the tasks and their statuses."""
    ledger = get_ledger_store(root := get_project_root()).read_value()
    statuses = load_task_statuses(root, ledger)
    if as_json:
        # One task per line: indented JSON would take longer than the rest of the command.
        lines = (
            json.dumps(msgspec.to_builtins(task) | {"standing": statuses[task.id]})
            for task in ledger.tasks
        )
        print("[" + ",\n ".join(lines) + "]")
        return
    is_color_disabled = bool(os.environ.get("NO_COLOR"))
    rows = (
        (
            escape_control_characters(format_task_row(task, statuses[task.id])),
            STATUS_COLORS.get(statuses[task.id]),
        )
        for task in ledger.tasks
    )
    typer.echo(
        "".join(
            f"{typer.style(text, color) if color and not is_color_disabled else text}\n"
            for text, color in rows
        ),
        nl=False,
    )
    print_line(format_status_counts(statuses.values()))


@app.command("show")
def show_task(task_id: TaskIdArgument, as_json: JsonFlag = False) -> None:
    """Show a task with its receipt."""
    ledger = get_ledger_store(root := get_project_root()).read_value()
    task = require_task(ledger, task_id)
    status = load_task_statuses(root, msgspec.structs.replace(ledger, tasks=[task]))[task.id]
    if as_json:
        print_json(msgspec.to_builtins(task) | {"standing": status})
    else:
        print_task_details(task, status, root)


@app.command("next")
def show_next_task(as_json: JsonFlag = False) -> None:
    """Show the task to do next. Exits 1 if there is none."""
    task = next(
        iter(get_ledger_store(root := get_project_root()).read_value().list_ready_tasks()), None
    )
    if as_json:
        print_json(task)
    else:
        for line in (
            format_task_summary(task, root)
            if task
            else ["No task is ready. `harnessd task list` shows their statuses."]
        ):
            print_line(line)
    raise typer.Exit(0 if task else 1)


@app.command("start")
def start_task(task_id: TaskIdArgument, timeout_seconds: TimeoutOption = 600) -> None:
    """Start or resume a task. The first start checks that its acceptance does not pass yet."""
    install_interrupt_handlers()
    root = get_project_root()
    task = lifecycle.start_task(
        root, changed_files.get_working_directory(root, os.getcwd()), task_id, timeout_seconds
    )
    for line in format_task_summary(task, root):
        print_line(line)
    if task.is_hollow:
        print_hollow_warning(task)
    print_line(
        f"Started. When the work is done, run `harnessd task verify {task.id}` "
        "in a call of its own."
    )


@app.command("verify")
def verify_task(
    task_id: Annotated[
        str | None, Argument(metavar="ID", help="Default: the one in progress.")
    ] = None,
    timeout_seconds: TimeoutOption = 600,
    should_record: Annotated[
        bool, Option("--record", help="Record the result in the trail. Only the user may.")
    ] = False,
) -> None:
    """Run a task's acceptance and mark it done on a pass. Exits 1 on failure, 3 if no tests ran.

    This is the only command that marks a task as done.
    """
    install_interrupt_handlers()
    root = get_project_root()
    with ExitStack() as stack:
        verification_store = (
            stack.enter_context(open_verification_store(root)) if should_record else None
        )
        task, acceptance_result = lifecycle.verify_task(
            root, changed_files.get_working_directory(root, os.getcwd()), task_id, timeout_seconds
        )
        if verification_store:
            verification_store.ensure_baseline(task, reset=True)
            verification_store.record_verification(task, "person")
    print_acceptance_result(
        task, acceptance_result, should_suggest_record=not should_record and os.isatty(1)
    )
    raise typer.Exit({"fail": 1, "unknown": 3}.get(acceptance_result.result, 0))


@app.command("block")
def block_task(
    task_id: TaskIdArgument, reason: Annotated[str, Argument(help="What the task is waiting for.")]
) -> None:
    """Mark a task as blocked. `task start` resumes it."""
    with get_ledger_store(get_project_root()).edit_value() as ledger:
        mutations.block_task(task := require_task(ledger, task_id), reason)
    print_line(f"Blocked {task.id}.")


@app.command("reject")
def reject_task(
    task_id: TaskIdArgument, reason: Annotated[str, Argument(help="Why it is rejected.")] = ""
) -> None:
    """Reject a task. Only the user may run this."""
    with (
        open_verification_store(root := get_project_root()),
        get_ledger_store(root).edit_value() as ledger,
    ):
        task = require_task(ledger, task_id)
        task.set_state("rejected", reason and mutations.validate_text_field(reason, "The reason"))
    print_line(f"Rejected {task.id}.")


@app.command("import")
def import_tasks(
    paths: Annotated[
        list[Path] | None,
        Argument(metavar="FILE", help="Default: the files in each harness's default location."),
    ] = None,
) -> None:
    """Import Autonomous Harness's FEATURES.json, alpha-omega's features.json or relay chains."""
    if not (paths := paths or importers.list_importable_files(get_project_root())):
        raise HarnessError("No task file exists in the default locations. Pass one as FILE.")
    tasks = [task for path in paths for task in importers.read_tasks(path)]
    with get_ledger_store(get_project_root()).edit_value() as ledger:
        added_tasks = importers.merge_imported_tasks(
            ledger, list({task.source: task for task in tasks}.values())
        )
    print_line(
        f"Imported {len(added_tasks)} tasks; "
        f"{len(tasks) - len(added_tasks)} were in the ledger already."
    )
    if claim_only_count := sum(not task.acceptance_command for task in added_tasks):
        print_line(
            f"{claim_only_count} have no acceptance command and can only be claimed. "
            "`harnessd task edit ID --accept` adds one."
        )
