"""The data that remains in the state directory after an uninstall, and its deletion."""

import contextlib
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from harnessd.daemon.client import stop_daemon
from harnessd.install.target import InstallTarget
from harnessd.policy.trust import read_trust_state
from harnessd.support.errors import HarnessError
from harnessd.support.locations import MANIFEST_FILE, compute_path_hash, get_project_file_path
from harnessd.support.locks import LockTimeoutError, acquire_file_lock
from harnessd.trail.retention import count_project_rows, delete_project_rows, list_project_roots
from harnessd.trail.store import Trail
from harnessd.undo.pruning import acquire_exclusive_lock
from harnessd.undo.store import STORE_DIRECTORY, CheckpointStore
from harnessd.undo.store_lookup import open_store

_LOCK_TIMEOUT_SECONDS = 5


@dataclass(frozen=True)
class ProjectData:
    root: str  # empty if unknown
    directory: Path  # the project's state directory
    checkpoint_count: int
    checkpoint_bytes: int
    row_count: int

    @property
    def is_empty(self) -> bool:
        return not (self.checkpoint_bytes or self.row_count)

    @property
    def has_project_install(self) -> bool:
        return bool(self.root) and os.path.exists(get_project_file_path(self.root, MANIFEST_FILE))


def list_stored_data(target: InstallTarget) -> list[ProjectData]:
    """Return the stored data of `target`'s project, or of all projects if it is user-wide."""
    projects_directory = Path(target.paths.state_directory, "projects")
    with contextlib.closing(Trail(target.paths.state_directory).database) as database:
        has_trail = database.path.exists()  # a query would create it
        if target.is_user_wide:
            roots = list_project_roots(database) if has_trail else []
            roots_by_directory = {
                path: _find_project_root(path) for path in projects_directory.glob("*/")
            }
        else:
            if target.root.is_dir():
                open_store(target.paths)  # finds the store of a renamed project
            roots, roots_by_directory = [target.paths.root], {}
        roots_by_directory |= {
            projects_directory / compute_path_hash(root, 16): root for root in roots
        }
        return [
            ProjectData(
                root,
                directory,
                *_measure_store(directory / STORE_DIRECTORY),
                count_project_rows(database, root) if has_trail else 0,
            )
            for directory, root in sorted(roots_by_directory.items(), key=lambda item: item[1])
        ]


def purge_stored_data(target: InstallTarget, projects: list[ProjectData]) -> None:
    """Stop the daemon, and delete the stored files and database rows of `projects`.

    Raise HarnessError if any of the data is in use or cannot be deleted.
    """
    # The daemon caches session state, and may be scanning. Another project's next hook restarts it.
    stop_daemon()
    state_directory = Path(target.paths.state_directory)
    with contextlib.closing(Trail(state_directory).database) as database:
        for project in projects:
            _delete_project_files(project)
            if database.path.exists():
                delete_project_rows(database, project.root)
        if database.last_error:
            raise HarnessError(f"{database.last_error}. Fix that and run the command again.")
    if target.is_user_wide:
        for path in state_directory.glob("trail.db.corrupt-*"):
            path.unlink()


def _delete_project_files(project: ProjectData) -> None:
    store, run_lock_path = (
        CheckpointStore(project.directory / STORE_DIRECTORY),
        project.directory / "run.lock",
    )
    try:
        with contextlib.ExitStack() as stack:
            if run_lock_path.exists():
                stack.enter_context(acquire_file_lock(run_lock_path, timeout_seconds=0.2))
            if store.directory.exists():
                stack.enter_context(acquire_exclusive_lock(store, _LOCK_TIMEOUT_SECONDS))
            for path in list(project.directory.glob("*")):
                if not path.is_dir() or path.is_symlink():
                    path.unlink()
                elif path.name != "backup":  # it may belong to a user-wide install
                    shutil.rmtree(path)
    except BlockingIOError, LockTimeoutError:
        raise HarnessError(
            f"Another harnessd command is using the data of {project.root or project.directory}. "
            "Wait for it, and run this command again."
        ) from None
    except OSError as error:
        raise HarnessError(
            f"Cannot delete {error.filename}: {error.strerror}. Fix that and try again."
        ) from None
    for directory in (project.directory / "backup", project.directory):
        with contextlib.suppress(OSError):
            directory.rmdir()


def _find_project_root(directory: Path) -> str:
    latest = CheckpointStore(directory / STORE_DIRECTORY).find_latest()
    return read_trust_state(directory).project_root or (latest.root if latest else "")


def _measure_store(directory: Path) -> tuple[int, int]:
    """Return `(checkpoint_count, total_bytes)` for the checkpoint store in `directory`."""
    checkpoint_count = total_bytes = 0
    for path in directory.glob("*/**/*"):
        with contextlib.suppress(FileNotFoundError):  # pruned meanwhile
            total_bytes += path.stat().st_size
            checkpoint_count += path.suffix == ".json"
    return checkpoint_count, total_bytes
