"""Compare the changes to revert with the present, and decide what a restore does."""

import os
import stat
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache

from harnessd.support.paths import get_parent_directory, is_within_directory, iter_ancestors
from harnessd.undo import databases
from harnessd.undo.changes import (
    Change,
    ChangeKey,
    ChangeSet,
    ChangeValue,
    build_repository_values,
    diff_observations,
    get_absent_value,
    is_same_value,
)
from harnessd.undo.content import has_same_stamp, hash_content, stat_path
from harnessd.undo.file_saver import SizeLimits
from harnessd.undo.git_plumbing import GitPlumbing
from harnessd.undo.history import History
from harnessd.undo.observation import Observation
from harnessd.undo.observer import StateObserver, load_seed
from harnessd.undo.schema import MISSING, Checkpoint, PathState, RepositoryState
from harnessd.workspace.git.discovery import find_checkout_at


@dataclass
class RestorePlan:
    checkpoint: Checkpoint  # the turn, call or restore that the user chose
    reverted_ids: list[str]
    # In each, `before` is the value to restore and `after` the present one.
    changes: dict[ChangeKey, Change] = field(default_factory=dict)
    left_alone: dict[ChangeKey, Change] = field(default_factory=dict)  # changed elsewhere
    unsaved: dict[str, str] = field(default_factory=dict)
    interrupted_restore: Checkpoint | None = None  # an earlier attempt, which this one completes


class RestorePlanner:
    """Plans restores that are limited to `selected_paths`, or unlimited if there are none.

    With `is_forced`, changes that provably came from elsewhere are reverted too.
    """

    def __init__(
        self, history: History, selected_paths: Sequence[str] = (), is_forced: bool = False
    ) -> None:
        self._history, self._reader = history, history.reader
        self._selected_paths, self._is_forced = selected_paths, is_forced
        self._is_real_directory = cache(lambda path: os.path.realpath(path) == path)
        self._read_repository = cache(self._read_repository_uncached)

    def plan_undo(self, checkpoint: Checkpoint) -> RestorePlan:
        """Return the plan that undoes `checkpoint`.

        For a call, the plan restores what the call deleted or overwrote. For a restore, the plan
        reverts every change.
        """
        change_set = self._history.get_active_changes(checkpoint)
        if checkpoint.kind == "call" and checkpoint.before:
            change_set = ChangeSet(_exclude_creations(change_set.changes), change_set.unsaved)

        def is_changed_by_session(key: ChangeKey, value: ChangeValue) -> bool:
            later_calls = self._history.list_later_calls(checkpoint)[1:]
            changes = (
                self._history.get_active_changes(call).changes.get(key) for call in later_calls
            )
            return any(
                change and is_same_value(self._reader, key, change.after, value)
                for change in changes
            )

        return self._build_plan(
            RestorePlan(checkpoint, [checkpoint.id]), change_set, is_changed_by_session
        )

    def plan_rewind(self, start: Checkpoint) -> RestorePlan:
        """Return the plan that reverts the session's changes since the checkpoint `start`."""
        history = self._history
        calls = list(filter(history.is_confirmed, history.list_later_calls(start)))
        change_set = history.compose_changes(map(history.get_active_changes, calls))
        plan = RestorePlan(start, list(dict.fromkeys([start.id, *(call.id for call in calls)])))
        if not start.before:
            return self._build_plan(plan, change_set)
        before = self._reader.load_observation(start.before)
        observed = diff_observations(self._reader, before, history.observe_present(start))
        if self._is_forced:
            change_set.changes |= observed.changes
            change_set.created_git_directories += observed.created_git_directories
        change_set.unsaved |= observed.unsaved
        plan = self._build_plan(plan, change_set)
        plan.left_alone |= {
            key: change
            for key, change in observed.changes.items()
            if key not in change_set.changes and self._is_selected(key)
        }
        return plan

    def is_destructive(self, key: ChangeKey, change: Change) -> bool:
        """Return whether `change` to `key` deleted or overwrote content.

        Creations, changes to git metadata files, HEAD moves and ref fast-forwards are not
        destructive.
        """
        if change.is_creation:
            return False
        match key.kind, change.before, change.after:
            case "file", _, _:
                return not is_git_metadata(key.path)
            case "index", tuple(entries), _:
                repository = change.source.repositories[key.path]
                return (
                    any(entry.split()[2] in repository.staged_blobs for entry in entries)
                    or not repository.index
                )
            case "ref", str(old_tip), str(new_tip) if new_tip:
                git = GitPlumbing(key.path, self._reader.paths)
                return git.find_output("merge-base", "--is-ancestor", old_tip, new_tip) is None
        return key.kind != "head"

    def _build_plan(
        self,
        plan: RestorePlan,
        change_set: ChangeSet,
        is_changed_by_session: Callable[[ChangeKey, ChangeValue], bool] = lambda *_: False,
    ) -> RestorePlan:
        plan.unsaved = {
            path: reason
            for path, reason in change_set.unsaved.items()
            if self._is_selected(ChangeKey("file", path))
            or any(is_within_directory(item, path) for item in self._selected_paths)
        }
        plan.interrupted_restore = self._history.find_interrupted_restore(plan.reverted_ids)
        created_directories = set(change_set.created_git_directories)
        # A new repository's git state is removed with its directory.
        created_roots = {get_parent_directory(path) for path in created_directories}
        for key, change in change_set.changes.items():
            if not self._is_selected(key) or (key.kind != "file" and key.path in created_roots):
                continue
            if key.kind != "file" and (error := self._read_repository(key.path)[0].error):
                plan.unsaved[f"{key.path}/.git"] = error
                continue
            present = self._read_present_value(key, change)
            if is_same_value(self._reader, key, change.before, present):
                continue
            planned = replace(change, after=present)
            if (
                change.after is None
                or is_same_value(self._reader, key, change.after, present)
                or (plan.interrupted_restore and _is_intermediate_value(change.before, present))
            ):
                plan.changes[key] = planned
            elif self._is_forced or _is_live_database(key) or is_changed_by_session(key, present):
                plan.changes[key] = replace(planned, is_newer=True)
            else:
                plan.left_alone[key] = planned
        for directory in created_directories:
            self._plan_git_directory_removal(plan, directory)
        return plan

    def _plan_git_directory_removal(self, plan: RestorePlan, git_directory: str) -> None:
        """Add the deletion of the newly created `git_directory` to `plan`.

        Do nothing if `git_directory` is not selected, or if `plan.left_alone` has a path in its
        checkout.
        """
        root = get_parent_directory(git_directory)
        if not self._is_selected(ChangeKey("file", git_directory)) or any(
            is_within_directory(key.path, root) for key in plan.left_alone
        ):
            return
        for directory, subdirectories, names in os.walk(git_directory):
            children = (os.path.join(directory, name) for name in subdirectories + names)
            for path in (directory, *children):
                plan.changes[ChangeKey("file", path)] = Change(
                    MISSING, stat_path(path), Observation()
                )

    def _is_selected(self, key: ChangeKey) -> bool:
        if not self._selected_paths:
            return True
        return key.kind in ("file", "index") and any(
            is_within_directory(key.file_path, path) for path in self._selected_paths
        )

    def _read_present_value(self, key: ChangeKey, change: Change) -> ChangeValue:
        if key.kind != "file":
            return self._read_repository(key.path)[1].get(key, get_absent_value(key))
        # A file behind a symbolic link that has replaced a directory is unrelated.
        if not self._is_real_directory(get_parent_directory(key.path)):
            return MISSING
        state = stat_path(key.path)
        for known in (change.after, change.before):
            if isinstance(known, PathState) and has_same_stamp(known, state):
                return known
        return hash_content(key.path, state, self._reader.store)

    def _read_repository_uncached(
        self, root: str
    ) -> tuple[RepositoryState, dict[ChangeKey, ChangeValue]]:
        reader = self._reader
        observer = StateObserver(reader.paths, reader.store, (), load_seed(reader.store))
        observation = reader.build_observation(observer.observe_state([], SizeLimits(), [root]))
        state = observation.repositories.get(root, RepositoryState())
        return state, build_repository_values(reader, root, state, set())


def is_git_metadata(path: str) -> bool:
    return "/.git/" in path or (
        path.endswith("/.git") and not find_checkout_at(get_parent_directory(path))
    )


def _is_intermediate_value(target: ChangeValue, present: ChangeValue) -> bool:
    """Return whether `present` may be an intermediate value of a restore to `target`.

    True if `present` is absent, is a directory, or differs from `target` only in file mode or index
    flags. Overwriting it then loses no content.
    """
    if present in (MISSING, ()):
        return True
    if isinstance(target, PathState) and isinstance(present, PathState):
        return present.is_directory or present.content == target.content  # the mode is set last
    return (
        isinstance(target, tuple)
        and isinstance(present, tuple)
        and (
            [entry[1:] for entry in target] == [entry[1:] for entry in present]  # and so are flags
        )
    )


def _is_live_database(key: ChangeKey) -> bool:
    """Return whether `key` is an SQLite database, whose bytes also change without new rows."""
    return key.kind == "file" and databases.is_database(key.path)


def _exclude_creations(changes: dict[ChangeKey, Change]) -> dict[ChangeKey, Change]:
    """Return `changes` without creations, except those that obstruct restoring the others."""
    tracked_paths = {
        key.file_path
        for key, change in changes.items()
        if key.kind == "index" and change.is_creation
    }
    replaced_files = {
        key.path
        for key, change in changes.items()
        if isinstance(change.before, PathState)
        and not change.is_creation
        and not stat.S_ISDIR(change.before.mode)
    }
    tracked_paths |= {ancestor for path in tracked_paths for ancestor in iter_ancestors(path)}
    return {
        key: change
        for key, change in changes.items()
        if not change.is_creation
        or key.kind == "index"
        or (
            key.kind == "file"
            and (
                key.path in tracked_paths
                or "/.git/" in key.path
                or not replaced_files.isdisjoint(iter_ancestors(key.path))
            )
        )
    }
