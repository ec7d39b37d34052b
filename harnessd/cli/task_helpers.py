"""Helpers shared by `task`, `relay` and `run`.

They do not need the daemon. In an agent's sandbox, the state directory may be inaccessible.
"""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from harnessd.model.filesystem import ProjectPaths
from harnessd.model.tasks import Ledger, Task
from harnessd.support.locations import get_project_paths, get_state_directory
from harnessd.workspace.git.discovery import infer_project_root
lazy from harnessd.support.locations import create_private_directory
lazy from harnessd.tasks.ledger_backup import restore_ledger_backup
lazy from harnessd.tasks.run_lock import acquire_run_lock
lazy from harnessd.tasks.verification import VerificationStatus, VerificationStore
lazy from harnessd.trail.store import Trail

STATUS_COLORS = {
    "verified": "green",
    "blocked": "red",
    "unconfirmed": "red",
    "claimed": "yellow",
    "hollow": "yellow",
}


def get_project_root(directory: str = ".") -> str:
    """Return the project root that contains `directory`.

    Fall back to the repository root if there is no `.harnessd/` directory.
    """
    return infer_project_root(os.path.realpath(directory))


def load_task_statuses(root: str, ledger: Ledger) -> dict[str, VerificationStatus]:
    """Return each task's status by id. If the trail is unavailable, use the ledger alone."""
    trail = Trail(get_state_directory())
    if any(task.state == "done" for task in ledger.tasks):
        statuses = VerificationStore(trail, root).get_statuses(ledger)
        if not trail.database.last_error:
            return statuses
    return {
        task.id: "claimed" if task.state == "done" and not task.acceptance_command else task.state
        for task in ledger.tasks
    }


def format_status(status: VerificationStatus) -> str:
    if status == "done":
        return "done (the trail is unavailable here, so not known to be verified)"
    return status


def format_status_counts(statuses: Iterable[VerificationStatus]) -> str:
    counts = Counter(statuses).items()
    return ", ".join(f"{count} {format_status(status)}" for status, count in counts) or "no tasks"


def format_task_row(task: Task, status: str) -> str:
    return f"{task.id:<6} {status:<11} {task.title}" + (f" ({task.reason})" if task.reason else "")


@contextmanager
def open_verification_store(root: str) -> Iterator[VerificationStore]:
    """Yield the verification store under the run lock, for a change that only the user may make.

    Raise HarnessError during `harnessd run`, which would revert the change.
    """
    paths: ProjectPaths = get_project_paths(root)
    create_private_directory(Path(paths.state_directory))
    with acquire_run_lock(paths):
        restore_ledger_backup(paths)
        yield VerificationStore(Trail(paths.state_directory), root)
