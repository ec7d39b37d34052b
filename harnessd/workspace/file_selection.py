"""Select the entries that a recursive effect reaches. Ignore rules apply without running git."""

import os
import re
from collections.abc import Callable
from functools import lru_cache

from harnessd.model.effects import Selection
from harnessd.model.filesystem import ProjectPaths
from harnessd.support.files import FileStamp, find_file_stamp, open_text_file
from harnessd.support.paths import (
    expand_home,
    get_basename,
    get_parent_directory,
    is_within_directory,
    iter_ancestors,
    join_path,
    make_relative_path,
)
from harnessd.workspace.git.command import get_user_config_directory
from harnessd.workspace.git.discovery import Checkout, find_checkout_at
from harnessd.workspace.path_patterns import GitignorePatterns, compile_patterns

_MAX_CACHED_DIRECTORIES = 50_000
_EXCLUDES_FILE_PATTERN = re.compile(r'\s*excludesfile\s*=\s*"?([^"#;]*[^"#;\s])', re.IGNORECASE)


class _IgnoreFile:
    def __init__(self, base_directory: str, lines: list[str]) -> None:
        self._base_directory = base_directory
        self._patterns = GitignorePatterns(lines)
        self._directory_matches: dict[str, bool | None] = {}

    def match_path(self, path: str, is_directory: bool) -> bool | None:
        if is_directory and path in self._directory_matches:
            return self._directory_matches[path]
        is_match = self._patterns.match_path(
            make_relative_path(path, self._base_directory), is_directory, ignore_ancestors=True
        )
        if is_directory and len(self._directory_matches) < _MAX_CACHED_DIRECTORIES:
            self._directory_matches[path] = is_match
        return is_match


def _read_lines(path: str) -> list[str]:
    if not os.path.isfile(path):
        return []
    try:
        # Patterns must match file names that are not UTF-8.
        with open_text_file(path, errors="surrogateescape") as file:
            return file.read(1 << 20).splitlines()
    except OSError:
        return []


@lru_cache(maxsize=2048)
def _load_ignore_file(path: str, base_directory: str, _stamp: FileStamp) -> _IgnoreFile:
    return _IgnoreFile(base_directory, _read_lines(path))


@lru_cache(maxsize=256)
def _read_excludes_setting(config_path: str, _stamp: FileStamp | None) -> list[str]:
    return [
        match[1] for match in map(_EXCLUDES_FILE_PATTERN.match, _read_lines(config_path)) if match
    ]


def _get_exclude_file_paths(checkout: Checkout, paths: ProjectPaths) -> tuple[str, str]:
    """Return the paths of the repository's `info/exclude` and of the user's ignore file."""
    home, config_directory = paths.home, get_user_config_directory(paths)
    user_files = join_path(config_directory, "config"), join_path(home, ".gitconfig")
    files = *user_files, join_path(checkout.common_directory, "config")
    configured_paths = (
        name for file in files for name in _read_excludes_setting(file, find_file_stamp(file))
    )
    *_, excludes_path = join_path(config_directory, "ignore"), *configured_paths
    user_path = os.path.join(checkout.root, expand_home(excludes_path, home))
    return join_path(checkout.common_directory, "info/exclude"), user_path


class IgnoreRules:
    """Git's ignore rules, cached for the duration of one call."""

    def __init__(self, paths: ProjectPaths) -> None:
        self._paths = paths
        self._files_by_directory: dict[str, tuple[_IgnoreFile, ...] | None] = {}

    def matches_path(self, path: str, is_directory: bool) -> bool:
        """Return whether a gitignore rule ignores `path`, without checking its ancestors."""
        for file in self._get_ignore_files(get_parent_directory(path)) or ():
            if (is_match := file.match_path(path, is_directory)) is not None:
                return is_match
        return False

    def is_file_ignored(self, path: str) -> bool:
        """Return whether git ignores the file at `path` or one of its ancestors."""
        return any(
            self.matches_path(ancestor, ancestor != path) for ancestor in iter_ancestors(path)
        )

    def get_rules_key(self, directory: str) -> object:
        """Return a cache key that changes when the ignore rules for `directory` change."""
        return self._get_ignore_files(directory)

    def record_no_git_metadata(self, directory: str) -> None:
        """Record that `directory` has no `.git` or `.gitignore`, which saves a disk access."""
        if directory != "/":
            self._files_by_directory[directory] = self._get_ignore_files(
                get_parent_directory(directory)
            )

    def _get_ignore_files(self, directory: str) -> tuple[_IgnoreFile, ...] | None:
        """Return the ignore files for `directory` by precedence, or None outside a checkout."""
        if directory not in self._files_by_directory:
            if checkout := find_checkout_at(directory):
                inherited_files: tuple[_IgnoreFile, ...] | None = self._load_ignore_files(
                    directory, *_get_exclude_file_paths(checkout, self._paths)
                )
            else:
                inherited_files = (
                    None
                    if directory == "/"
                    else self._get_ignore_files(get_parent_directory(directory))
                )
            self._files_by_directory[directory] = (
                None
                if inherited_files is None
                else self._load_ignore_files(directory, join_path(directory, ".gitignore"))
                + inherited_files
            )
        return self._files_by_directory[directory]

    @staticmethod
    def _load_ignore_files(base_directory: str, *paths: str) -> tuple[_IgnoreFile, ...]:
        return tuple(
            _load_ignore_file(path, base_directory, stamp)
            for path in paths
            if (stamp := find_file_stamp(path)) and stamp[1]
        )


class FileSelector:
    """Applies a Selection under `root`. `should_skip` excludes further directories."""

    def __init__(
        self,
        root: str,
        selection: Selection,
        ignore_rules: IgnoreRules,
        should_skip: Callable[[str], bool] | None = None,
    ) -> None:
        self.should_skip = should_skip
        self._root = root
        self._selection = selection
        self._ignore_rules = ignore_rules
        self._include = compile_patterns(selection.include) if selection.include else None
        self._exclude = compile_patterns(selection.exclude) if selection.exclude else None

    def should_enter_directory(self, directory: str) -> bool:
        return self.is_directory_selected(directory) and not (
            self.should_skip and self.should_skip(directory)
        )

    def is_directory_selected(self, directory: str) -> bool:
        """Return whether the selection includes `directory`, regardless of `should_skip`."""
        return self._passes_filters(directory, True)

    def get_cache_key(self, directory: str) -> object:
        """Return a cache key for the set of selected subdirectories of `directory`."""
        return (
            self._root,
            self._selection,
            directory,
            self._selection.includes_ignored or self._ignore_rules.get_rules_key(directory),
        )

    def is_file_selected(self, path: str) -> bool:
        if self._include and not self._include.match_path(make_relative_path(path, self._root)):
            return False
        return self._passes_filters(path, False)

    def can_reach_path(self, path: str, is_directory: bool = False) -> bool:
        """Return whether a walk from the root would reach `path`, and select or enter it."""
        if not is_within_directory(path, self._root):
            return False
        intermediate_directories = (
            ancestor
            for ancestor in iter_ancestors(get_parent_directory(path))
            if len(ancestor) > len(self._root)
        )
        return path == self._root or (
            (self.should_enter_directory(path) if is_directory else self.is_file_selected(path))
            and all(map(self.should_enter_directory, intermediate_directories))
        )

    def _passes_filters(self, path: str, is_directory: bool) -> bool:
        if not self._selection.includes_hidden and get_basename(path).startswith("."):
            return False
        if self._exclude and self._exclude.match_path(
            make_relative_path(path, self._root), is_directory
        ):
            return False
        return self._selection.includes_ignored or not (
            get_basename(path) == ".git" or self._ignore_rules.matches_path(path, is_directory)
        )
