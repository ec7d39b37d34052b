"""Observe directory trees incrementally, as a tree of content-addressed objects.

A repeated scan costs one `lstat` per file. It lists a directory only if its timestamps changed,
reads a file only if its stamp changed, and stores only the directories on the way to a change.
"""

import os
import time
from collections import deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import islice

from harnessd.support.locations import PROJECT_DIRECTORY
from harnessd.support.paths import get_basename, join_path
from harnessd.undo.content import has_same_stamp, is_timestamp_settled, stat_path
from harnessd.undo.directory_cache import CachedDirectory
from harnessd.undo.directory_rules import (
    MAX_ENTRIES,
    MAX_ENTRIES_OUTSIDE_GIT,
    DirectoryKind,
    DirectoryRules,
)
from harnessd.undo.file_saver import FileSaver, PendingFile, SizeLimits
from harnessd.undo.schema import GENERATED, MISSING, PathState
from harnessd.undo.store import CheckpointStore, DirectoryEntries
from harnessd.workspace.git.discovery import find_checkout

_OPEN_FLAGS = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


@dataclass(slots=True)
class _Quota:
    """The number of entries that may still be observed in one directory tree."""

    kind: DirectoryKind
    remaining_count: int


@dataclass
class ScanResult:
    roots: dict[str, PathState] = field(default_factory=dict)  # by path
    omissions: dict[str, str] = field(default_factory=dict)  # the reason, by path
    checkout_roots: list[str] = field(default_factory=list)
    # The "build" and "dependencies" directories, by the root of their checkout.
    generated_directories: dict[str, list[str]] = field(default_factory=dict)


class TreeScanner:
    """Scans roots, starting from their earlier states in `seeds`. Discard it after an error."""

    def __init__(
        self, store: CheckpointStore, rules: DirectoryRules, seeds: Mapping[str, PathState]
    ) -> None:
        # Directories that contain tracked files, and so are "normal" whatever the rules say.
        self.tracked_directories: set[str] = set()
        self._store = store
        self._rules = rules
        self._states = dict(seeds)
        self._directories: dict[str, CachedDirectory] = {}

    def scan_roots(self, roots: Iterable[str], limits: SizeLimits) -> ScanResult:
        """Scan the paths in `roots`, and store the changed files subject to `limits`.

        Each root may be a file, a directory or a missing path.
        """
        self._rules.reload_ignore_rules()
        result, root_files = ScanResult(), []
        saver = FileSaver(self._store, self._rules.paths, limits)
        visited: list[tuple[CachedDirectory, CachedDirectory | None]] = []
        previous_directories, self._directories = self._directories, {}
        for path in roots:
            previous, current = self._states.get(path, MISSING), stat_path(path)
            result.roots[path] = current
            if current.is_directory:
                directory = previous_directories.get(path) or CachedDirectory(path, previous)
                self._directories[path] = directory
                visited += self._walk_tree(directory, result, saver)
            elif has_same_stamp(previous, current) and self._is_saved(previous):
                result.roots[path] = previous
            elif current != MISSING:
                root_files.append(PendingFile(path, current, ""))
                saver.add_file(root_files[-1])
        saver.save_files(sum(directory.stored_bytes for directory, _ in visited))
        for directory, parent in reversed(visited):
            if directory.is_dirty:
                directory.store_entries(self._store)
                if parent:
                    parent.is_dirty = True
            if directory.omissions:
                result.omissions |= directory.omissions
        result.roots |= {file.path: file.state for file in root_files}
        result.roots |= {path: directory.state for path, directory in self._directories.items()}
        result.omissions |= {
            file.path: file.state.content[0] for file in root_files if file.state.kind == "omitted"
        }
        self._states = result.roots
        return result

    def _is_saved(self, state: PathState) -> bool:
        return state.kind == "blob" or (state.is_stored and self._store.has_content(state))

    def _walk_tree(
        self, root: CachedDirectory, result: ScanResult, saver: FileSaver
    ) -> list[tuple[CachedDirectory, CachedDirectory | None]]:
        """Visit the directories under `root` breadth first, and return each with its parent."""
        checkout = find_checkout(root.path)
        root_quota = _Quota(
            "normal", MAX_ENTRIES["normal"] if checkout else MAX_ENTRIES_OUTSIDE_GIT
        )
        visited: list[tuple[CachedDirectory, CachedDirectory | None]] = []
        queue: deque[tuple[CachedDirectory, CachedDirectory | None, _Quota, str, bool]]
        queue = deque([(root, None, root_quota, checkout.root if checkout else "", False)])
        while queue:
            directory, parent, quota, checkout_root, has_new_rules = queue.popleft()
            visited.append((directory, parent))
            kind = directory.kind
            if (
                kind not in ("normal", quota.kind)
                and directory.path not in self.tracked_directories
            ):
                if kind != "ignored" and checkout_root:
                    result.generated_directories.setdefault(checkout_root, []).append(
                        directory.path
                    )
                if MAX_ENTRIES[kind] < MAX_ENTRIES[quota.kind]:
                    quota = _Quota(kind, MAX_ENTRIES[kind])
            if reason := self._visit_directory(directory, quota, checkout_root, saver):
                directory.mark_omitted(reason)
                continue
            if directory.git_entry:
                checkout_root = directory.path
                result.checkout_roots.append(checkout_root)
                if directory.git_entry == "file":  # a worktree or submodule, also if it is ignored
                    quota = root_quota
            if not directory.children:
                continue
            kind = "normal" if directory.git_entry else quota.kind
            is_top_level = checkout_root and (directory.git_entry or not parent)
            ignore_files = self._rules.get_ignore_key(directory.path) if is_top_level else None
            rules_key = kind, checkout_root, directory.ignore_file_ctime, ignore_files
            has_new_rules = has_new_rules or rules_key != directory.rules_key
            directory.rules_key = rules_key
            for child in directory.children.values():
                if has_new_rules or directory.is_relisted:
                    child.kind = self._rules.classify_directory(
                        child.path, root.path, kind, bool(checkout_root)
                    )
                queue.append((child, directory, quota, checkout_root, has_new_rules))
        return visited

    def _visit_directory(
        self, directory: CachedDirectory, quota: _Quota, checkout_root: str, saver: FileSaver
    ) -> str:
        """Detect changed files in `directory`. Return the reason for skipping it, else ""."""
        if quota.kind == "dependencies":
            return GENERATED
        try:
            descriptor = os.open(directory.path, _OPEN_FLAGS)
        except OSError as error:
            return error.strerror or "unreadable"
        try:
            status, entries = os.fstat(descriptor), None
            stamp = (status.st_ino, status.st_ctime_ns, status.st_mtime_ns)
            is_over_quota = directory.entry_count > quota.remaining_count
            directory.is_relisted = stamp != directory.stamp or not (
                is_over_quota or directory.state.kind == "directory"
            )
            if directory.is_relisted:
                is_settled = is_timestamp_settled(status.st_ctime_ns, time.time_ns())
                directory.stamp, directory.mode = stamp if is_settled else (), status.st_mode
                entries = self._store.load_entries(directory.state)
                self._list_directory(directory, entries, quota.remaining_count)
            if directory.entry_count > quota.remaining_count:
                return GENERATED if quota.kind == "build" else "too many files"
            quota.remaining_count -= directory.entry_count
            is_build_output = quota.kind == "build"
            if is_build_output != directory.is_build_output or directory.has_changed_files(
                descriptor
            ):
                directory.is_build_output = is_build_output
                directory.examine_files(
                    descriptor,
                    entries or self._store.load_entries(directory.state),
                    saver,
                    directory.path if directory.git_entry else checkout_root,
                )
        except OSError as error:
            directory.stamp = ()
            return error.strerror or "unreadable"
        finally:
            os.close(descriptor)
        return ""

    def _list_directory(
        self, directory: CachedDirectory, previous_entries: DirectoryEntries, max_entries: int
    ) -> None:
        with os.scandir(os.fsencode(directory.path)) as iterator:
            entries = list(islice(iterator, max_entries + 1))
        directory.entry_count, directory.files_hash = len(entries), None
        if directory.entry_count > max_entries:
            return
        if get_basename(directory.path) == PROJECT_DIRECTORY:  # only the agent's notes
            entries = [entry for entry in entries if entry.name == b"memory"]
        is_directory = {entry.name: entry.is_dir(follow_symlinks=False) for entry in entries}
        directory.git_entry = {True: "directory", False: "file", None: ""}[
            is_directory.get(b".git")
        ]
        if directory.git_entry == "directory":
            del is_directory[b".git"]
        directory.file_names = b"".join(
            name + b"\0" for name in is_directory if not is_directory[name]
        )
        previous_children, directory.children = directory.children, {}
        for name in sorted(filter(is_directory.__getitem__, is_directory)):
            path = join_path(directory.path, os.fsdecode(name))
            if path != self._rules.paths.state_directory:
                directory.children[name] = previous_children.get(name) or CachedDirectory(
                    path, previous_entries.get(name, MISSING)
                )
