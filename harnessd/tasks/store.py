"""Access to the task ledger, `.harnessd/tasks.json`."""

from pathlib import Path

from harnessd.model.tasks import LEDGER_FILE, Ledger, Task
from harnessd.support.errors import HarnessError
from harnessd.support.json_store import JsonStore
from harnessd.support.locations import get_project_file_path

_current_task_cache: dict[str, tuple[Ledger, Task | None]] = {}


def get_ledger_store(root: str | Path) -> JsonStore[Ledger]:
    return JsonStore(
        get_project_file_path(root, LEDGER_FILE), Ledger, lambda: Ledger(version=1, tasks=[])
    )


def find_current_task(root: str) -> Task | None:
    """Return the most recently started or resumed task in progress, or None.

    This costs one `stat` while the ledger is unchanged.
    """
    if not (ledger := get_ledger_store(root).read_cached_value()):
        return None
    cached = _current_task_cache.get(root)
    if not cached or cached[0] is not ledger:
        cached = ledger, next(iter(ledger.list_in_progress_tasks()), None)
        _current_task_cache.clear()
        _current_task_cache[root] = cached
    return cached[1]


def require_task(ledger: Ledger, task_id: str) -> Task:
    if task := ledger.find_task(task_id):
        return task
    raise HarnessError(f"There is no task {task_id}. `harnessd task list` shows them.")
