"""Find a project's checkpoint store, also after the project directory was renamed."""

import contextlib
import os
from collections import deque
from pathlib import Path

from harnessd.model.filesystem import ProjectPaths
from harnessd.support.files import find_file_stamp
from harnessd.support.locations import get_project_state_directory
from harnessd.undo.schema import MISSING, CheckpointError, ProjectState
from harnessd.undo.store import STORE_DIRECTORY, CheckpointStore

_MAX_COMPARED_DIRECTORIES = 100


def open_store(paths: ProjectPaths) -> CheckpointStore:
    """Return the checkpoint store of `paths.root`, relocating it if the project was moved."""
    directory = get_project_state_directory(paths) / STORE_DIRECTORY
    if not directory.exists():
        for store in list_stores(paths.state_directory):
            with contextlib.suppress(OSError, CheckpointError):
                if _is_store_of(store, paths.root):
                    directory.parent.mkdir(mode=0o700, exist_ok=True)
                    store.directory.rename(directory)
                    break
    return CheckpointStore(directory)


def list_stores(state_directory: str | Path) -> list[CheckpointStore]:
    return list(map(CheckpointStore, Path(state_directory).glob(f"projects/*/{STORE_DIRECTORY}")))


def _is_store_of(store: CheckpointStore, root: str) -> bool:
    """Return whether `store` belongs to a project directory that was renamed to `root`.

    The directory's inode and at least one file stamp must match. The inode alone is insufficient,
    because a new directory can reuse the inode of a deleted project.
    """
    latest = store.find_latest()
    if not latest or latest.root_inode != os.stat(root).st_ino:
        return False
    if (former_stamp := find_file_stamp(latest.root)) and former_stamp[0] == latest.root_inode:
        return False
    queue = deque([(root, store.load_value(latest.state, ProjectState).roots.get("", MISSING))])
    for _ in range(_MAX_COMPARED_DIRECTORIES):
        if not queue:
            break
        directory, state = queue.popleft()
        for name, entry in store.load_entries(state).items():
            path = os.path.join(directory, os.fsdecode(name))
            if entry.is_directory:
                queue.append((path, entry))
            elif entry.stamp == find_file_stamp(path):
                return True
    return False
