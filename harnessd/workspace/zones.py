"""Classify paths as project, temp, writable or outside. The most specific directory decides."""

import os
import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Literal

from msgspec import Struct

from harnessd.model.filesystem import ProjectPaths
from harnessd.model.hosts import HOST_LAYOUTS, list_user_paths
from harnessd.support.path_case import resolve_path
from harnessd.support.paths import is_within_directory, join_path, make_relative_path
from harnessd.workspace.git.discovery import find_checkout
from harnessd.workspace.virtual_filesystem import VirtualFileSystem

ZoneKind = Literal["project", "temp", "writable", "outside"]

_MAX_CACHED_PATHS = 512
# The usual $TMPDIR on macOS. It counts even if a host's sandbox has set another.
_MACOS_TEMP_GLOB = "/var/folders/*/*/T"
_NOTE_DIRECTORIES = [name for layout in HOST_LAYOUTS.values() for name in layout.note_directories]


class Zone(Struct, frozen=True):
    kind: ZoneKind
    # For the project zone: the project root, or the same directory in a linked worktree.
    project_root: str | None = None


class ZoneClassifier:
    def __init__(self, paths: ProjectPaths, writable_paths: Iterable[str]) -> None:
        self._paths = paths
        self._directory_patterns: list[tuple[re.Pattern[str], ZoneKind]] = []
        self._add_directory_pattern(paths.home, "outside")
        for directory in ("/tmp", "/private/tmp", _MACOS_TEMP_GLOB, paths.temp_directory):
            if resolve_path(directory) not in ("/", paths.home):
                self._add_directory_pattern(directory, "temp")
        note_paths = [path for name in _NOTE_DIRECTORIES for path in list_user_paths(name, paths)]
        for entry in (*note_paths, *writable_paths):
            self._add_directory_pattern(
                entry.removeprefix("!"), "outside" if entry.startswith("!") else "writable"
            )
        self._add_directory_pattern(paths.state_directory, "outside")
        self._compute_zone_cached = lru_cache(maxsize=_MAX_CACHED_PATHS)(self._compute_zone)

    def get_zone(self, path: str, filesystem: VirtualFileSystem) -> Zone:
        """Return the zone of the resolved `path`."""
        return self._compute_zone_cached(path, self.get_project_root(path, filesystem))

    def get_project_root(self, path: str, filesystem: VirtualFileSystem) -> str:
        """Return the project root in the linked worktree containing `path`, else the main root."""
        return self._find_worktree_root(path, filesystem) or self._paths.root

    def _compute_zone(self, path: str, project_root: str) -> Zone:
        match_length = 0
        kind: ZoneKind = "outside"
        for pattern, pattern_kind in self._directory_patterns:
            if (match := pattern.match(path)) and match.end() >= match_length:
                match_length, kind = match.end(), pattern_kind
        in_project = is_within_directory(path, project_root) and (
            len(project_root) >= match_length or kind == "writable"
        )
        return Zone("project", project_root) if in_project else Zone(kind)

    def _find_worktree_root(self, path: str, filesystem: VirtualFileSystem) -> str | None:
        git_state = filesystem.find_git_state(path)
        if (
            git_state is None
            or git_state.checkout.git_directory == git_state.checkout.common_directory
        ):
            return None
        project_checkout = find_checkout(self._paths.root)
        if (
            project_checkout is None
            or project_checkout.common_directory != git_state.checkout.common_directory
        ):
            return None
        return join_path(
            git_state.checkout.root, make_relative_path(self._paths.root, project_checkout.root)
        )

    def _add_directory_pattern(self, entry: str, kind: ZoneKind) -> None:
        entry = re.sub(r"^(~|\$HOME)(?=/|$)", lambda _: self._paths.home, entry.removesuffix("/**"))
        directory = resolve_path(os.path.join(self._paths.root, entry)).rstrip("/")
        source = re.escape(directory).replace(r"\*\*", ".*").replace(r"\*", "[^/]*")
        self._directory_patterns.append((re.compile(f"{source}(?=/|$)"), kind))
