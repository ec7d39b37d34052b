"""Apply a restore plan, after saving the state that it replaces as a checkpoint."""

import os
import time
from collections import defaultdict
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Literal

from harnessd.support.errors import HarnessError
from harnessd.support.paths import (
    get_parent_directory,
    is_within_directory,
    iter_ancestors,
    make_relative_path,
)
from harnessd.undo import databases
from harnessd.undo.changes import Change, ChangeKey
from harnessd.undo.content import save_content, stat_path
from harnessd.undo.file_saver import SizeLimits
from harnessd.undo.names import build_name
from harnessd.undo.observation import StateReader
from harnessd.undo.observer import StateObserver, load_seed
from harnessd.undo.plan import RestorePlan
from harnessd.undo.restore_files import FileRestorer, FileTarget
from harnessd.undo.restore_git import RepositoryRestorer
from harnessd.undo.schema import (
    MISSING,
    Checkpoint,
    CheckpointError,
    PathState,
    ProjectState,
    RepositoryState,
)


def apply_plan(
    reader: StateReader, plan: RestorePlan, kind: Literal["restore", "redo"], subject: str
) -> str:
    """Apply `plan`, and return the ID of a new checkpoint that can revert the restore.

    Nothing changes if the current state cannot be saved. Unrestorable entries move from
    `plan.changes` to `plan.unsaved`.
    """
    store, targets = reader.store, _collect_file_targets(plan)
    _add_stale_sidecars(targets)
    _require_no_path_conflicts(targets, plan.checkpoint.id)
    changes_by_root: defaultdict[str, dict[ChangeKey, Change]] = defaultdict(dict)
    for key, change in plan.changes.items():
        if key.kind != "file":
            changes_by_root[key.path][key] = change
    repositories = sorted(
        (RepositoryRestorer(reader, root, changes) for root, changes in changes_by_root.items()),
        key=lambda item: (item.state.git_directory != item.state.common_directory, item.root),
    )
    before = _save_present_state(reader, _list_affected_paths(targets), changes_by_root)
    if plan.interrupted_restore:
        before = _merge_interrupted_state(reader, plan, plan.interrupted_restore, before)
    checkpoint = Checkpoint(
        version=1,
        id=plan.interrupted_restore.id if plan.interrupted_restore else os.urandom(4).hex(),
        kind=kind,
        sequence=store.allocate_sequence(),
        before=store.add_value(before),
        subject=subject,
        reverted_ids=plan.reverted_ids,
    )
    if any(repository.is_missing for repository in repositories):
        store.save_checkpoint(checkpoint)
    for repository in repositories:
        for key in repository.prepare_repository():
            del plan.changes[key]
            plan.unsaved[f"{key.path}/.git"] = "git no longer has some of its commits or blobs"
        if repository.is_recreated:  # git may have chosen another directory for its records
            targets.pop(f"{repository.root}/.git", None)
    with FileRestorer(reader, targets) as files:
        files.stage_content()
        store.save_checkpoint(checkpoint)
        for repository in repositories:
            repository.apply_changes()
        files.apply_changes()
    checkout_roots = {*changes_by_root, *map(reader.resolve_name, before.repositories)}
    after = _save_present_state(reader, map(reader.resolve_name, before.roots), checkout_roots)
    checkpoint.after = store.add_value(after)
    checkpoint.end_sequence, checkpoint.ended_at = store.allocate_sequence(), time.time()
    store.save_checkpoint(checkpoint)
    return checkpoint.id


def copy_to_directory(reader: StateReader, plan: RestorePlan, directory: Path) -> int:
    """Write the saved files of `plan` under `directory`, and return the file count.

    Raise HarnessError instead of overwriting a file. A file from outside the project is written to
    its absolute path appended to `directory`.
    """
    root = reader.paths.root
    targets = {
        str(
            directory / make_relative_path(path, root if is_within_directory(path, root) else "/")
        ): target
        for path, target in _collect_file_targets(plan).items()
        if target.state != MISSING
    }
    for path, target in targets.items():
        if os.path.lexists(path) and not (
            target.state.is_directory and stat_path(path).is_directory
        ):
            raise HarnessError(f"{path} exists. Pass a new or empty directory to --to.")
    with FileRestorer(
        reader, {path: target for path, target in targets.items() if not os.path.lexists(path)}
    ) as files:
        files.stage_content()
        files.apply_changes()
    return len(targets)


def _collect_file_targets(plan: RestorePlan) -> dict[str, FileTarget]:
    return {
        key.path: FileTarget(change.before, change.source, key.path)
        for key, change in plan.changes.items()
        if isinstance(change.before, PathState)
    }


def _add_stale_sidecars(targets: dict[str, FileTarget]) -> None:
    """Add to `targets` the deletion of sidecar files left by a deleted SQLite database.

    A stale write-ahead log would corrupt the restored database.
    """
    for path, target in list(targets.items()):
        if target.state.is_stored and not os.path.lexists(path):
            sidecars = databases.list_sidecars(path)
            if sidecars and any(item.endswith("-shm") for item in sidecars):
                for sidecar in sidecars:
                    targets.setdefault(sidecar, FileTarget(MISSING, target.source, sidecar))


def _list_affected_paths(targets: dict[str, FileTarget]) -> list[str]:
    """Return the paths of `targets`, and the missing directories that writing them creates."""
    parents = {get_parent_directory(path) for path in targets if targets[path].state != MISSING}
    ancestors = {ancestor for parent in parents for ancestor in iter_ancestors(parent)}
    return [*targets, *(path for path in sorted(ancestors) if not os.path.lexists(path))]


def _merge_interrupted_state(
    reader: StateReader, plan: RestorePlan, interrupted: Checkpoint, present: ProjectState
) -> ProjectState:
    """Return the state before `interrupted`, so that one redo reverts both attempts.

    A file that was changed elsewhere since then keeps its state in `present`.
    """
    earlier = reader.store.load_value(interrupted.before, ProjectState)
    changed_keys = [key for key in plan.left_alone if key.kind == "file"]
    changed_keys += (key for key, change in plan.changes.items() if change.is_newer)
    changed_names = {build_name(key.path, reader.paths.root) for key in changed_keys}
    return ProjectState(
        roots=present.roots
        | {name: state for name, state in earlier.roots.items() if name not in changed_names},
        repositories=present.repositories
        | {
            name: state_hash
            for name, state_hash in earlier.repositories.items()
            if name not in changed_names or name not in present.repositories
        },
    )


def _save_present_state(
    reader: StateReader, paths: Iterable[str], checkout_roots: Collection[str]
) -> ProjectState:
    """Store the files at `paths` and the git state of `checkout_roots`, with no size limit.

    Return the resulting ProjectState. Raise CheckpointError if a repository cannot be saved.
    """
    store, roots = reader.store, {}
    for path in paths:
        # A file behind a symbolic link that has replaced a directory is unrelated.
        is_reachable = os.path.realpath(get_parent_directory(path)) == get_parent_directory(path)
        state = save_content(path, stat_path(path), store) if is_reachable else MISSING
        roots[build_name(path, reader.paths.root)] = state
    observer = StateObserver(reader.paths, store, (), load_seed(store))
    repositories = observer.observe_state([], SizeLimits(), checkout_roots).repositories
    for name, state_hash in repositories.items():
        if error := store.load_value(state_hash, RepositoryState).error:
            raise CheckpointError(
                f"The state of the repository at {reader.resolve_name(name)} cannot be saved: "
                f"{error}. Fix that, then run the command again."
            )
    return ProjectState(roots=roots, repositories=repositories)


def _require_no_path_conflicts(targets: dict[str, FileTarget], checkpoint_id: str) -> None:
    remedy = f"Move it away, or run `harnessd undo {checkpoint_id} --to DIRECTORY`."
    written_paths = [path for path, target in targets.items() if target.state != MISSING]
    for directory in {
        item for path in written_paths for item in iter_ancestors(get_parent_directory(path))
    }:
        state = stat_path(directory)
        if state != MISSING and not state.is_directory and directory not in targets:
            raise HarnessError(f"{directory} is no longer a directory. {remedy}")
    for path in written_paths:
        is_replaced_directory = (
            not targets[path].state.is_directory and stat_path(path).is_directory
        )
        if is_replaced_directory and any(
            str(item) not in targets for item in Path(path).rglob("*")
        ):
            raise HarnessError(f"{path} is now a directory that contains other files. {remedy}")
