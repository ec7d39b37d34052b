"""Classify files by whether their content is recoverable after a delete or overwrite."""

import os
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import chain, filterfalse, islice
from typing import Literal

from harnessd.model.effects import Selection
from harnessd.support.paths import (
    get_basename,
    get_parent_directory,
    is_within_directory,
    join_path,
)
from harnessd.workspace.disposable import DisposablePaths
from harnessd.workspace.git.command import GitQueryError
from harnessd.workspace.git.discovery import find_checkout, list_linked_worktrees
from harnessd.workspace.git.simulated_state import GitFileStatus, SimulatedGitState
from harnessd.workspace.git.status import GitStatusCache
from harnessd.workspace.git.tracked_files import get_tracked_files
from harnessd.workspace.virtual_filesystem import VirtualFileSystem
from harnessd.workspace.zones import ZoneClassifier

# "recoverable": committed, empty, temporary or ignored build output. No snapshot is needed.
# "regenerable": written only by this session, or untracked and `disposable`. Snapshot, but allow.
# "unrecoverable": no other copy exists. Destroying it requires the `files.lose_work` power.
Recoverability = Literal["recoverable", "regenerable", "unrecoverable"]
# Beyond this many files, the clean files of a tree are filtered out in bulk.
_BULK_FILTER_THRESHOLD = 100


class RecoverabilityChecker:
    """Classifies files during one call. Every path argument must be resolved."""

    def __init__(
        self,
        filesystem: VirtualFileSystem,
        zones: ZoneClassifier,
        disposable: DisposablePaths,
        is_authored: Callable[[str], bool],
    ) -> None:
        self.filesystem = filesystem
        self.is_authored = is_authored
        # Paths that the call may destroy, so that one git query covers them all.
        self.prefetch_paths: list[str] = []
        self._zones = zones
        self._disposable = disposable
        self._temporary_cache: dict[tuple[str, bool], bool] = {}
        self._status_caches: dict[str, GitStatusCache] = {}

    def get_recoverability(self, path: str) -> Recoverability:
        entry = self.filesystem.overlay.get_entry(path)
        origin = entry.origin
        if (
            entry.kind != "file"
            or origin is None
            or entry.is_copy
            or self.is_temporary_path(origin)
        ):
            return "recoverable"
        if get_basename(origin) == ".git":  # a worktree's pointer to its repository
            return "recoverable"
        status = self.get_git_status(origin)
        if status == "clean" or _is_empty_file(origin):
            return "recoverable"
        if status in ("untracked", "ignored") and self._disposable.matches_path(
            origin, self._get_pattern_root(origin)
        ):
            return "regenerable" if status == "untracked" else "recoverable"
        return "regenerable" if self.is_authored(origin) else "unrecoverable"

    def get_git_status(self, path: str) -> GitFileStatus:
        """Return the git status of `path` after the call's earlier steps.

        If git fails, record that in `filesystem.git_failure` and treat the file as not tracked.
        """
        git_state = self.filesystem.find_git_state(get_parent_directory(path))
        if git_state is None or git_state.is_new:
            return "untracked"
        try:
            status = self.get_status_cache(git_state).get_status(path)
        except GitQueryError as error:
            if not self.is_authored(path):  # a file that the session wrote never needs an ask
                self.filesystem.git_failure = error
            status = (
                "ignored" if self.filesystem.ignore_rules.is_file_ignored(path) else "untracked"
            )
        return git_state.compute_file_status(path, status)

    def get_status_cache(self, git_state: SimulatedGitState) -> GitStatusCache:
        root = git_state.checkout.root
        if root not in self._status_caches:
            prefetch_paths = [
                path
                for path in self.prefetch_paths
                if self.filesystem.find_git_state(path) is git_state
            ]
            self._status_caches[root] = GitStatusCache(
                root, self.filesystem.paths, self.filesystem.ignore_rules, prefetch_paths
            )
        return self._status_caches[root]

    def is_temporary_path(self, path: str, is_directory: bool = False) -> bool:
        """Return whether `path` is in the temp directory, or disposable and not tracked source.

        A directory in the temp zone does not count if it contains the project, one of its worktrees
        or the home directory.
        """
        if not self._disposable.can_match_name(get_basename(path)):
            # The result is equal for all such files of a directory, so they share a cache key.
            sibling = join_path(get_parent_directory(path), "\0")
            if not is_directory:
                path = sibling
            elif not self.is_temporary_path(sibling):
                return False
        if (path, is_directory) not in self._temporary_cache:
            self._temporary_cache[path, is_directory] = self._is_temporary_path_uncached(
                path, is_directory
            )
        return self._temporary_cache[path, is_directory]

    def _is_temporary_path_uncached(self, path: str, is_directory: bool) -> bool:
        zone = self._zones.get_zone(path, self.filesystem)
        if zone.kind == "temp":
            return not (
                is_directory
                and any(is_within_directory(root, path) for root in self._checkout_roots)
            )
        root = self._get_pattern_root(path)
        if not self._disposable.matches_path(path, root, is_directory):
            return False
        ambiguous_directory = self._disposable.find_ambiguous_directory(path, root, is_directory)
        return not (
            ambiguous_directory
            and self._has_tracked_source(
                ambiguous_directory, path if is_directory else get_parent_directory(path)
            )
        )

    def _get_pattern_root(self, path: str) -> str:
        git_state = self.filesystem.find_git_state(path)
        return self._zones.get_zone(path, self.filesystem).project_root or (
            git_state.checkout.root if git_state else get_parent_directory(path)
        )

    def _has_tracked_source(self, ambiguous_directory: str, directory: str) -> bool:
        """Return whether `directory`, at or under `ambiguous_directory`, is tracked source.

        True if git tracks files in `directory`, or if git tracks files in `ambiguous_directory` and
        does not ignore `directory`. Also True if git fails.
        """
        git_state = self.filesystem.find_git_state(get_parent_directory(ambiguous_directory))
        if git_state is None or git_state.is_new or not os.path.isdir(ambiguous_directory):
            return False
        try:
            files = get_tracked_files(git_state.checkout, self.filesystem.paths)
        except GitQueryError:
            return True
        is_ignored = self.filesystem.ignore_rules.is_file_ignored(join_path(directory, "\0"))
        return files.has_files_in(directory) or (
            files.has_files_in(ambiguous_directory) and not is_ignored
        )

    def iter_files(self, root: str, selection: Selection) -> Iterator[str]:
        """Iterate over the files under `root`, skipping entirely recoverable directories."""
        return (
            iter(())
            if self._is_recoverable_directory(root)
            else self.filesystem.iter_files(root, selection, self._is_recoverable_directory)
        )

    def iter_files_at_risk(self, root: str, selection: Selection) -> Iterator[str]:
        """Yield the files of `iter_files`, omitting most clean tracked files of a large tree."""
        files = self.iter_files(root, selection)
        yield from islice(files, _BULK_FILTER_THRESHOLD)
        git_state = self.filesystem.find_git_state(root)
        overlay = self.filesystem.overlay
        is_unchanged = overlay.get_entry(root).origin == root and not overlay.get_changed_entries(
            root
        )
        if (next_file := next(files, None)) is not None:
            clean_files = (
                self.get_status_cache(git_state).list_clean_files(root)
                if git_state and not git_state.is_new and is_unchanged
                else set()
            )
            yield from filterfalse(clean_files.__contains__, chain([next_file], files))

    def _is_recoverable_directory(self, directory: str) -> bool:
        overlay = self.filesystem.overlay
        if overlay.is_empty:
            return self.is_temporary_path(directory, True)
        entries = [overlay.get_entry(directory), *overlay.get_changed_entries(directory).values()]
        return all(
            entry.origin is None
            or entry.is_copy
            or self.is_temporary_path(entry.origin, entry.kind == "directory")
            for entry in entries
        )

    @cached_property
    def _checkout_roots(self) -> list[str]:
        paths = self.filesystem.paths
        checkout = find_checkout(paths.root)
        return [paths.root, paths.home, *(list_linked_worktrees(checkout) if checkout else ())]


def _is_empty_file(path: str) -> bool:
    try:
        return os.path.getsize(path) == 0
    except OSError:
        return False
