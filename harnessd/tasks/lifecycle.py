"""Implement `task start` and `task verify`.

The ledger is not locked while an acceptance command runs.
"""

from harnessd.model.tasks import Ledger, Task
from harnessd.support.errors import HarnessError
from harnessd.tasks import acceptance, changed_files
from harnessd.tasks.acceptance import AcceptanceResult
from harnessd.tasks.mutations import require_startable_task
from harnessd.tasks.store import get_ledger_store, require_task


def start_task(root: str, directory: str, task_id: str, timeout_seconds: float) -> Task:
    """Set the state of the task `task_id` to `in_progress`, and return the task.

    On the first start, run the acceptance command in `directory`, and set `is_hollow` if the
    command already passes. Raise HarnessError if the task is done.
    """
    store = get_ledger_store(root)
    initial_task = _require_startable_or_done_task(store.read_value(), task_id)
    if initial_task.state == "done":
        raise HarnessError(
            f"{initial_task.id} is done. `harnessd task verify {initial_task.id}` checks it again."
        )
    initial_result = (
        acceptance.run_acceptance(initial_task.acceptance_command, directory, timeout_seconds)
        if initial_task.acceptance_command and not initial_task.has_started
        else None
    )
    commit = changed_files.get_head_commit(directory)
    with store.edit_value() as ledger:
        task = _require_unchanged_task(ledger, initial_task)
        acceptance.mark_task_started(task, commit, initial_result)
    return task


def verify_task(
    root: str, directory: str, task_id: str | None, timeout_seconds: float
) -> tuple[Task, AcceptanceResult]:
    """Run the acceptance of `task_id`, store the receipt, and return the task and result.

    The command runs in `directory`. If `task_id` is None, verify the only task in progress.
    """
    store = get_ledger_store(root)
    ledger = store.read_value()
    initial_task = _require_startable_or_done_task(
        ledger, task_id or _require_single_active_task_id(ledger)
    )
    # List the changes first, because the acceptance command may create files.
    changed_paths = acceptance.list_task_changes(initial_task, directory)
    acceptance_result = acceptance.run_acceptance(
        initial_task.acceptance_command, directory, timeout_seconds
    )
    receipt = acceptance.build_receipt(
        acceptance_result, changed_files.get_head_commit(directory), changed_paths
    )
    with store.edit_value() as ledger:
        task = _require_unchanged_task(ledger, initial_task)
        acceptance.apply_receipt(task, receipt, is_tree_unchanged=changed_paths == [])
    return task, acceptance_result


def _require_startable_or_done_task(ledger: Ledger, task_id: str) -> Task:
    task = require_task(ledger, task_id)
    if task.state != "done":
        require_startable_task(ledger, task)
    return task


def _require_single_active_task_id(ledger: Ledger) -> str:
    active_tasks = ledger.list_in_progress_tasks()
    if len(active_tasks) != 1:
        raise HarnessError(
            f"{len(active_tasks)} tasks are in progress. Name one: `harnessd task verify ID`."
        )
    return active_tasks[0].id


def _require_unchanged_task(ledger: Ledger, initial_task: Task) -> Task:
    task = _require_startable_or_done_task(ledger, initial_task.id)
    if task.acceptance_command != initial_task.acceptance_command:
        raise HarnessError(
            f"The acceptance of {task.id} changed while it ran. Run the command again."
        )
    return task
