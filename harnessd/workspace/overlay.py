"""An in-memory overlay of the file changes that a call's earlier steps would make."""

import os
import stat

from msgspec import Struct, structs

from harnessd.model.filesystem import FileKind
from harnessd.model.values import AbstractString, is_within_path_limits
from harnessd.support.path_case import get_stored_name
from harnessd.support.paths import (
    get_basename,
    get_parent_directory,
    iter_ancestors,
    join_path,
    make_relative_path,
)

_MAX_SYMLINK_HOPS = 40
_MAX_CACHED_PATHS = 4096  # a long walk never revisits a path
_MAX_PATH_LENGTH = 4096
_MAX_PATH_DEPTH = 200


class OverlayEntry(Struct, frozen=True):
    """The simulated state of one path."""

    kind: FileKind
    # The disk path that the content comes from; None if the call created all of it.
    origin: str | None = None
    is_copy: bool = False  # `origin` still exists as well
    # Set once the call has written to the file. For a symlink, its target.
    content: AbstractString | None = None


MISSING = OverlayEntry("missing")


class Overlay:
    def __init__(self) -> None:
        self._entries: dict[str, OverlayEntry] = {}
        self._children: dict[str, set[str]] = {}
        self._disk_entries: dict[str, OverlayEntry] = {}
        self._resolved_paths: dict[tuple[str, bool], str] = {}

    @property
    def is_empty(self) -> bool:
        return not self._entries

    def resolve_path(self, path: str, follow_links: bool = True) -> str:
        """Return the canonical `path`: on-disk letter case, and no symlinks, `.` or `..`.

        A final symlink is kept unless `follow_links` is true or `path` ends with `/`.
        """
        if (resolved := self._resolved_paths.get((path, follow_links))) is None:
            if len(self._resolved_paths) > _MAX_CACHED_PATHS:
                self._resolved_paths.clear()
                self._disk_entries.clear()
            resolved = self._resolved_paths[path, follow_links] = self._resolve_path_uncached(
                path, follow_links
            )
        return resolved

    def _resolve_path_uncached(self, path: str, follow_links: bool) -> str:
        if not is_within_path_limits(path):  # the truncated path still determines the zone
            path = "/".join(os.path.normpath(path)[:_MAX_PATH_LENGTH].split("/")[:_MAX_PATH_DEPTH])
        resolved, pending, hop_count = "/", path.split("/")[::-1], 0
        is_in_overlay = False  # the path has passed through an entry that the call changed
        while pending:
            name = pending.pop()
            if name == "..":
                resolved = get_parent_directory(resolved)
            elif name and name != ".":
                resolved = join_path(resolved, get_stored_name(resolved, name))
                is_in_overlay = is_in_overlay or resolved in self._entries
                # The symlinks in /dev and /proc would resolve to the daemon's own files.
                if (
                    (pending or follow_links)
                    and hop_count < _MAX_SYMLINK_HOPS
                    and not resolved.startswith(("/dev/", "/proc/"))
                ):
                    entry = (
                        self.get_entry(resolved)
                        if is_in_overlay
                        else self._get_disk_entry(resolved, False)
                    )
                    if entry.kind == "link":
                        target, hop_count = _read_link_target(entry), hop_count + 1
                        resolved = "/" if target.startswith("/") else get_parent_directory(resolved)
                        pending += target.split("/")[::-1]
        return resolved

    def get_entry(self, path: str) -> OverlayEntry:
        """Return the simulated state of the resolved `path`."""
        if self._entries:
            for ancestor in iter_ancestors(path):
                if entry := self._entries.get(ancestor):
                    if ancestor == path:
                        return entry
                    if entry.kind != "directory" or entry.origin is None:
                        return MISSING
                    return self._get_disk_entry(
                        join_path(entry.origin, make_relative_path(path, ancestor)), entry.is_copy
                    )
        return self._get_disk_entry(path, False)

    def list_directory(self, directory: str) -> dict[str, FileKind]:
        """Return the kind of each entry of the resolved `directory`, by name."""
        entry = self.get_entry(directory)
        kinds = scan_directory(entry.origin) if entry.kind == "directory" and entry.origin else {}
        if directory not in self._children:
            return kinds
        for name in self._children.get(directory, ()):
            if changed_entry := self._entries.get(join_path(directory, name)):
                kinds[name] = changed_entry.kind
        return {name: kind for name, kind in kinds.items() if kind != "missing"}

    def get_changed_entries(self, root: str) -> dict[str, OverlayEntry]:
        """Return the entries that the call changed at or under `root`, by path."""
        entries, pending = {}, [root]
        while pending:
            path = pending.pop()
            if path in self._entries:
                entries[path] = self._entries[path]
            pending += (join_path(path, name) for name in self._children.get(path, ()))
        return entries

    def set_entry(self, path: str, entry: OverlayEntry) -> None:
        """Replace the tree at `path` with `entry`, and create any missing parent directories."""
        if path == "/":
            return
        self._resolved_paths.clear()
        for stale_path in self.get_changed_entries(path):
            del self._entries[stale_path]
        self._children.pop(path, None)
        if entry.kind != "missing":
            missing_parents = [
                ancestor
                for ancestor in iter_ancestors(get_parent_directory(path))
                if self.get_entry(ancestor).kind == "missing"
            ]
            self._entries |= dict.fromkeys(missing_parents, OverlayEntry("directory"))
        self._entries[path] = entry
        for ancestor in iter_ancestors(path):
            if ancestor != "/":
                self._children.setdefault(get_parent_directory(ancestor), set()).add(
                    get_basename(ancestor)
                )

    def copy_tree(self, source: str, target: str, is_move: bool) -> None:
        entries = {source: self.get_entry(source)} | self.get_changed_entries(source)
        for path, entry in entries.items():
            self.set_entry(
                join_path(target, make_relative_path(path, source)),
                entry if is_move else structs.replace(entry, is_copy=True),
            )

    def _get_disk_entry(self, path: str, is_copy: bool) -> OverlayEntry:
        if (entry := self._disk_entries.get(path)) is None:
            kind = _read_file_kind(path)
            entry = self._disk_entries[path] = (
                MISSING if kind == "missing" else OverlayEntry(kind, path)
            )
        return OverlayEntry(entry.kind, path, True) if is_copy and entry is not MISSING else entry


def scan_directory(directory: str) -> dict[str, FileKind]:
    """Return the kind of each entry of `directory` on disk, or {} if it cannot be read."""
    try:
        with os.scandir(directory) as entries:
            return {entry.name: _get_entry_kind(entry) for entry in entries}
    except OSError:
        return {}


def _get_entry_kind(entry: os.DirEntry[str]) -> FileKind:
    if entry.is_symlink():
        return "link"
    return "directory" if entry.is_dir() else "file" if entry.is_file() else "other"


def _read_file_kind(path: str) -> FileKind:
    try:
        mode = os.lstat(path).st_mode
    except OSError, ValueError:
        return "missing"
    if stat.S_ISDIR(mode):
        return "directory"
    return "file" if stat.S_ISREG(mode) else "link" if stat.S_ISLNK(mode) else "other"


def _read_link_target(link: OverlayEntry) -> str:
    if link.content:
        return link.content.text
    try:
        return os.readlink(link.origin or "")
    except OSError:
        return "."
