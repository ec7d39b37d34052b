"""Match text against shell patterns, and expand globs to paths."""

import fnmatch
import re
from collections.abc import Callable, Iterator

lazy from wcmatch import fnmatch as extended_fnmatch

from harnessd.model.filesystem import FileSystem
from harnessd.model.values import UNKNOWN
from harnessd.shell.limits import MAX_GLOBSTAR_ENTRIES, MAX_WILDCARDS, WorkCounter
from harnessd.shell.state import ShellState

WILDCARD_PATTERN = re.compile(r"[*?]|\[[^\[\]]{0,255}\]|[+@!]\(")
_SPECIAL_CHARACTER_PATTERN = re.compile(r"([*?\[(|])")
_ESCAPED_CHARACTER_PATTERN = re.compile(r"\[([*?\[(|])\]")
_EXTENDED_GLOB_PATTERN = re.compile(r"[*?+@!]\(|\[:\w+:\]")
_REPEATED_GROUP_PATTERN = re.compile(r"[*+]\([^()]*\)")
_MAX_NAME_LENGTH = 255

Matcher = Callable[[str], object]


def escape_glob(text: str) -> str:
    return _SPECIAL_CHARACTER_PATTERN.sub(r"[\1]", text)


def find_literal_text(pattern: str) -> str | None:
    """Return `pattern` with its escapes removed, or None if it has unescaped wildcards."""
    return (
        None
        if _SPECIAL_CHARACTER_PATTERN.search(_ESCAPED_CHARACTER_PATTERN.sub("", pattern))
        else _ESCAPED_CHARACTER_PATTERN.sub(r"\1", pattern)
    )


def build_glob_matcher(pattern: str) -> Matcher | None:
    """Return a matcher for the glob `pattern`, or None if the pattern is unsupported.

    A pattern is unsupported if it contains UNKNOWN, is too long or uses extglob syntax.
    """
    if (literal := find_literal_text(pattern)) is not None and UNKNOWN not in pattern:
        return literal.__eq__
    if (
        UNKNOWN in pattern
        or len(pattern) > 4 * _MAX_NAME_LENGTH
        or _EXTENDED_GLOB_PATTERN.search(pattern)
    ):
        return None
    return re.compile(fnmatch.translate(pattern.replace("[^", "[!"))).match


def _build_name_matcher(pattern: str) -> Matcher:
    """Return a matcher that accepts a superset of the file names that `pattern` matches."""
    if matcher := build_glob_matcher(pattern):
        return matcher
    pattern = _REPEATED_GROUP_PATTERN.sub("*", pattern)
    if (
        len(pattern) > _MAX_NAME_LENGTH
        or sum(map(pattern.count, "*(")) > MAX_WILDCARDS
        or re.search(r"[*+]\(", pattern)
    ):
        return bool
    flags = extended_fnmatch.EXTMATCH | extended_fnmatch.DOTMATCH | extended_fnmatch.CASE
    return extended_fnmatch.compile(pattern, flags=flags).match


class GlobExpander:
    def __init__(
        self, filesystem: FileSystem, state: ShellState, entry_counter: WorkCounter
    ) -> None:
        self.filesystem, self.entry_counter = filesystem, entry_counter
        self.cwd = state.cwd
        self.includes_hidden = state.has_option("dotglob")

    def expand_glob(self, pattern: str) -> list[str]:
        """Return the sorted existing paths that match `pattern`."""
        prefixes = [""]
        *directory_segments, last_segment = pattern.split("/")
        for segment in directory_segments:
            if segment == "**":
                prefixes = [
                    directory for prefix in prefixes for directory in self._expand_globstar(prefix)
                ]
            else:
                prefixes = [
                    f"{path}/"
                    for directory in prefixes
                    for path in self._iter_matching_paths(directory, segment)
                ]
        paths = (
            path
            for directory in prefixes
            for path in self._iter_matching_paths(directory, last_segment)
        )
        return sorted({path for path in paths if path and self._is_existing_path(path)})

    def _make_absolute_path(self, path: str) -> str:
        return path if path.startswith("/") else f"{self.cwd}/{path}"

    def _is_existing_path(self, path: str) -> bool:
        if path.endswith("/"):
            return self.filesystem.get_kind(self._make_absolute_path(path)) == "directory"
        return (
            self.filesystem.get_kind(self._make_absolute_path(path), follow_links=False)
            != "missing"
        )

    def _list_names(self, directory: str, includes_hidden: bool) -> list[str]:
        names = self.filesystem.list_names(self._make_absolute_path(directory))
        self.entry_counter.consume_units(len(names) + 1)
        return (
            names
            if includes_hidden or self.includes_hidden
            else [name for name in names if name[0] != "."]
        )

    def _iter_matching_paths(self, directory: str, segment: str) -> Iterator[str]:
        if (literal := find_literal_text(segment)) is not None:
            self.entry_counter.consume_units()
            return iter([directory + literal])
        matcher = _build_name_matcher(segment)
        return (
            directory + name
            for name in self._list_names(directory, segment.startswith("."))
            if matcher(name)
        )

    def _expand_globstar(self, root_directory: str) -> list[str]:
        """Return `root_directory` and its descendant directories, breadth first.

        Hosts also run zsh, where `**/` matches at every depth. Symlinks are skipped, and so are
        hidden directories unless `dotglob` is set. The walk ends after MAX_GLOBSTAR_ENTRIES
        entries.
        """
        directories, min_remaining = (
            [root_directory],
            self.entry_counter.remaining - MAX_GLOBSTAR_ENTRIES,
        )
        for directory in directories:
            if self.entry_counter.remaining < min_remaining:
                break
            paths = (
                directory + name for name in self._list_names(directory, includes_hidden=False)
            )
            directories += [
                f"{path}/"
                for path in paths
                if self.filesystem.get_kind(self._make_absolute_path(path), follow_links=False)
                == "directory"
            ]
        return directories
