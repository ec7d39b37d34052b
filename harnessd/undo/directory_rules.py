"""Decide how much of each directory a checkpoint observes."""

import os
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Literal

from harnessd.model.filesystem import ProjectPaths
from harnessd.support.paths import get_basename, join_path
from harnessd.workspace.file_selection import IgnoreRules
from harnessd.workspace.path_patterns import PathPatternList

# dependencies: installed packages and caches. build: any other ignored `disposable` directory.
type DirectoryKind = Literal["normal", "ignored", "build", "dependencies"]

# The number of entries that are observed in one directory tree of each kind, shallowest first.
MAX_ENTRIES: frozendict[DirectoryKind, int] = frozendict(
    {"normal": 1_000_000, "ignored": 20_000, "build": 1_000, "dependencies": 0}
)
MAX_ENTRIES_OUTSIDE_GIT = 100_000

_DEPENDENCY_NAME_PATTERN = re.compile(
    r"node_modules|\.?venv|__pycache__|DerivedData"
    r"|\.(.*[_-])?cache|\.(gradle|tox|nox|hypothesis|next|nuxt|turbo|svelte-kit|vite|dart_tool)"
)
# Files with which a tool marks its own cache or environment.
_MARKER_FILES = ("CACHEDIR.TAG", "pyvenv.cfg")
_compile_disposable = lru_cache(maxsize=8)(PathPatternList)


class DirectoryRules:
    """Classifies directories by git's ignore rules and the policy's `disposable` list."""

    def __init__(self, paths: ProjectPaths, disposable: Sequence[str]) -> None:
        self.paths = paths
        self._disposable = _compile_disposable(tuple(disposable), paths.home)
        self._ignore_rules = IgnoreRules(paths)

    def reload_ignore_rules(self) -> None:
        self._ignore_rules = IgnoreRules(self.paths)

    def get_ignore_key(self, directory: str) -> object:
        """Return a key that changes with any ignore file that applies in `directory`."""
        return self._ignore_rules.get_rules_key(directory)

    def classify_directory(
        self, path: str, root: str, parent_kind: DirectoryKind, is_in_git: bool
    ) -> DirectoryKind:
        """Return the kind of the directory `path`, which lies under the observed `root`."""
        is_disposable = self._disposable.matches_path(path, root, True)
        is_ignored = is_in_git and (
            parent_kind != "normal"
            or self._ignore_rules.matches_path(path, True)
            # Some tools put a .gitignore with `*` into their own directory.
            or (is_disposable and self._ignore_rules.matches_path(join_path(path, "any"), False))
        )
        if is_in_git and not is_ignored:
            return "normal"
        if (is_disposable and _DEPENDENCY_NAME_PATTERN.fullmatch(get_basename(path))) or any(
            os.path.lexists(join_path(path, name)) for name in _MARKER_FILES
        ):
            return "dependencies"
        return "normal" if not is_in_git else "build" if is_disposable else "ignored"
