"""Validated changes to the ledger. None of them runs a command."""

import re
from collections.abc import Iterable
from graphlib import CycleError, TopologicalSorter

from harnessd.model.tasks import Ledger, Task, get_utc_now
from harnessd.support.errors import HarnessError
from harnessd.tasks.store import require_task

MAX_FIELD_LENGTH = 4000
_NUMBERED_ID_PATTERN = re.compile(r"T(\d{1,9})", re.IGNORECASE)
_TASK_ID_PATTERN = re.compile(r"\w[\w.+-]{0,99}")


def compute_next_task_number(ledger: Ledger) -> int:
    """Return one more than the highest N among the ids of the form `TN` in `ledger`."""
    numbers = (
        int(match[1]) for task in ledger.tasks if (match := _NUMBERED_ID_PATTERN.fullmatch(task.id))
    )
    return max(numbers, default=0) + 1


def generate_task_id(ledger: Ledger) -> str:
    return f"T{compute_next_task_number(ledger)}"


def validate_text_field(text: str, field_name: str) -> str:
    """Return `text` stripped. Raise HarnessError if it is empty, too long or not UTF-8."""
    text = text.strip()
    if not text or len(text) > MAX_FIELD_LENGTH:
        raise HarnessError(
            f"{field_name} must have 1 to {MAX_FIELD_LENGTH} characters, but has {len(text)}. "
            "Reword it."
        )
    if "\0" in text or text != text.encode(errors="replace").decode():
        raise HarnessError(
            f"{field_name} must be UTF-8 text without NUL characters. Type it again."
        )
    return text


def add_task(ledger: Ledger, task: Task) -> Task:
    task.title = validate_text_field(task.title, "The task's title")
    task.acceptance_command = task.acceptance_command.strip() and validate_text_field(
        task.acceptance_command, "The acceptance command"
    )
    task.criteria = [validate_text_field(line, "A criterion") for line in task.criteria]
    if not (task.acceptance_command or task.criteria):
        raise HarnessError(
            "A task needs an acceptance. Pass --accept COMMAND, "
            "or --criterion TEXT if no command can check the work."
        )
    if not _TASK_ID_PATTERN.fullmatch(task.id) or ledger.find_task(task.id):
        raise HarnessError(
            f"The id `{task.id}` is already in use, or is not 1 to 100 letters, digits and dashes. "
            "Choose another."
        )
    task.dependency_ids = _resolve_task_ids(ledger, task.dependency_ids)
    ledger.tasks.append(task)
    return task


def set_dependencies(ledger: Ledger, task: Task, dependency_ids: Iterable[str]) -> None:
    task.dependency_ids = _resolve_task_ids(ledger, dependency_ids)
    try:
        TopologicalSorter(
            {other_task.id: other_task.dependency_ids for other_task in ledger.tasks}
        ).prepare()
    except CycleError as error:
        raise HarnessError(
            f"--after would create a dependency cycle: {', '.join(error.args[1][1:])}. "
            "Omit one of them."
        ) from None


def set_acceptance_command(task: Task, command: str) -> None:
    """Replace the acceptance command of `task`, and discard the previous command's results."""
    task.acceptance_command, task.is_hollow, task.receipt, task.updated_at = (
        validate_text_field(command, "The acceptance command"),
        None,
        None,
        get_utc_now(),
    )
    if task.state == "done":
        task.set_state("planned", "Its acceptance was changed.")


def block_task(task: Task, reason: str) -> None:
    if task.state in ("done", "rejected"):
        raise HarnessError(
            f"{task.id} is {task.state}, so it cannot be blocked. Name an open task."
        )
    task.set_state("blocked", validate_text_field(reason, "The reason"))


def require_startable_task(ledger: Ledger, task: Task) -> None:
    """Raise HarnessError if `task` is rejected or has unfinished dependencies."""
    if task.state == "rejected":
        raise HarnessError(f"{task.id} was rejected. Add a new task instead.")
    state_by_id = (
        {other_task.id: other_task.state for other_task in ledger.tasks}
        if task.dependency_ids
        else {}
    )
    if unfinished_ids := [
        dependency_id
        for dependency_id in task.dependency_ids
        if state_by_id.get(dependency_id) not in ("done", "rejected")
    ]:
        raise HarnessError(
            f"{task.id} waits for {', '.join(unfinished_ids[:10])}. Finish that first."
        )


def _resolve_task_ids(ledger: Ledger, values: Iterable[str]) -> list[str]:
    """Return the unique task ids for `values`, each of which may be a comma-separated list."""
    requested_ids = (part for value in values for part in value.split(",") if part.strip())
    return list(dict.fromkeys(require_task(ledger, value).id for value in requested_ids))
