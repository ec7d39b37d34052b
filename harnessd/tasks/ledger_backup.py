"""The runner's authoritative copy of the ledger.

It is kept in the state directory during a run, because the agent can edit the project's ledger.
"""

import contextlib
from pathlib import Path

import msgspec

from harnessd.model.filesystem import ProjectPaths
from harnessd.model.tasks import Ledger, Task, TaskState
from harnessd.support.errors import HarnessError
from harnessd.support.files import write_file_atomically
from harnessd.support.json_store import read_json
from harnessd.support.locations import get_project_state_directory
from harnessd.tasks.store import get_ledger_store


def _get_backup_path(paths: ProjectPaths) -> Path:
    return get_project_state_directory(paths) / "ledger-copy.json"


def sync_ledger_backup(
    paths: ProjectPaths, runner_ledger: Ledger, new_task_state: TaskState = "proposed"
) -> dict[str, Task]:
    """Write `runner_ledger` to the backup and the project, and return the project's previous tasks.

    Notes and tasks that others added to the project's ledger are merged into `runner_ledger` first.
    Such tasks are reset to not started, in `new_task_state`.
    """
    store = get_ledger_store(paths.root)
    with store.acquire_lock():
        project_tasks: dict[str, Task] = {}
        with contextlib.suppress(HarnessError):
            project_tasks = {task.id: task for task in store.read_value().tasks}
        for task in runner_ledger.tasks:
            task.notes = list(dict.fromkeys([*task.notes, *project_tasks.get(task.id, task).notes]))
        known_ids = {task.id.casefold() for task in runner_ledger.tasks}
        runner_ledger.tasks += [
            _copy_task_as_unstarted(task, new_task_state)
            for task in project_tasks.values()
            if task.id.casefold() not in known_ids
        ]
        write_file_atomically(_get_backup_path(paths), msgspec.json.encode(runner_ledger), 0o600)
        if list(project_tasks.values()) != runner_ledger.tasks:
            store.write_value(runner_ledger)
    return project_tasks


def delete_ledger_backup(paths: ProjectPaths) -> None:
    _get_backup_path(paths).unlink(missing_ok=True)


def restore_ledger_backup(paths: ProjectPaths) -> None:
    """Revert the agent's changes to the ledger if a killed run left a backup.

    The caller must hold the run lock.
    """
    if _get_backup_path(paths).exists():
        sync_ledger_backup(paths, read_json(_get_backup_path(paths), Ledger))
        delete_ledger_backup(paths)


def _copy_task_as_unstarted(task: Task, state: TaskState) -> Task:
    return msgspec.structs.replace(
        task, state=state, started_at=None, resumed_at=None, is_hollow=None, receipt=None, reason=""
    )
