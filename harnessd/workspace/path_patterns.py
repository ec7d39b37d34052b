"""Lists of patterns in gitignore syntax."""

import fnmatch
import os
import re
import sys
from collections.abc import Iterable
from functools import lru_cache

from msgspec import structs
from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern

from harnessd.model.filesystem import ProjectPaths
from harnessd.model.hosts import list_relocated_paths
from harnessd.support.path_case import is_case_insensitive, resolve_path
from harnessd.support.paths import (
    get_basename,
    get_parent_directory,
    is_within_directory,
    join_path,
    make_relative_path,
)

# Git ignores case in its ignore files on a default macOS volume.
_GITIGNORE_FLAGS = re.DOTALL | (re.IGNORECASE if sys.platform == "darwin" else 0)
_ANY_CASE_FLAGS = re.DOTALL | re.IGNORECASE
_MAX_CACHED_PATHS = 512


@lru_cache(maxsize=4096)
def _compile_pattern(pattern: str, flags: int = _GITIGNORE_FLAGS) -> re.Pattern[str] | None:
    """Compile `pattern`. Return None for a comment or an invalid pattern, which git skips too."""
    try:
        source, _ = GitIgnoreSpecPattern.pattern_to_regex(pattern)
        return re.compile(source, flags) if source else None
    except ValueError, re.error:
        return None


class GitignorePatterns:
    """Patterns over relative paths. The last one that matches decides."""

    def __init__(self, lines: Iterable[str]) -> None:
        compiled = [(_compile_pattern(line), not line.startswith("!")) for line in lines]
        self._rules = [(regex, is_positive) for regex, is_positive in reversed(compiled) if regex]

    def match_path(
        self, path: str, is_directory: bool = False, ignore_ancestors: bool = False
    ) -> bool | None:
        """Return True if `path` matches, False if a `!` pattern excludes it, else None.

        The last matching pattern takes precedence. With `ignore_ancestors`, a match on a parent
        directory is skipped.
        """
        subject = f"{path}/" if is_directory else path
        for regex, is_positive in self._rules:
            if (match := regex.search(subject)) and not (
                ignore_ancestors and match.lastgroup and match.end() < len(subject)
            ):
                return is_positive
        return None


@lru_cache(maxsize=256)
def compile_patterns(lines: tuple[str, ...]) -> GitignorePatterns:
    return GitignorePatterns(lines)


def add_relocated_patterns(lines: Iterable[str], paths: ProjectPaths) -> list[str]:
    """Return `lines`, plus variants of `~/` patterns for relocated config directories.

    Environment variables in `paths.config_variables` define the relocations. Each variant follows
    its original pattern.
    """
    escaped_values = {
        name: GitIgnoreSpecPattern.escape(resolve_path(os.path.join(paths.root, value)))
        for name, value in paths.config_variables.items()
    }
    escaped_paths = structs.replace(paths, config_variables=frozendict(escaped_values))
    expanded = []
    for line in lines:
        expanded.append(line)
        negation, pattern = ("!", line[1:]) if line.startswith("!") else ("", line)
        if pattern.startswith("~/"):
            relocated_paths = list_relocated_paths(pattern.removeprefix("~/"), escaped_paths)
            expanded += (negation + path for path in relocated_paths)
    return expanded


class PathPatternList:
    """One of a policy's path lists.

    `~/` is the home directory, and a leading `/` is the project root or the file system root. With
    `match_outside_project`, an unanchored pattern also applies outside the project.
    """

    def __init__(
        self, lines: Iterable[str], home: str, match_outside_project: bool = False
    ) -> None:
        self._home = home
        self._match_outside_project = match_outside_project
        self._rules: list[tuple[re.Pattern[str], bool, str]] = []
        names = []
        self._has_wildcard_name = False
        for line in lines:
            is_positive = not line.startswith("!")
            body = line.removeprefix("!").strip()
            body = body[1:] if body.startswith("./") else body
            pattern = body.removeprefix("~") if body.startswith("~/") else body
            if regex := _compile_pattern(pattern, _ANY_CASE_FLAGS):
                self._rules.insert(
                    0, (regex, is_positive, "~" if body.startswith("~/") else body[0])
                )
                # In `keys/` and `keys/*`, the last name is that of a directory.
                name = get_basename(re.sub(r"(/\**)+$", "", body))
                if is_positive and name.strip("*~"):
                    names.append(fnmatch.translate(name.replace("\\", "")))
                elif is_positive:
                    self._has_wildcard_name = True
        self._name_pattern = re.compile("|".join(names) or "(?!)", _ANY_CASE_FLAGS)
        self.matches_path = lru_cache(maxsize=_MAX_CACHED_PATHS)(self._matches_path_uncached)

    def can_match_name(self, name: str) -> bool:
        """Return whether the basename `name` can match a pattern, as a fast prefilter.

        The result is valid only in a directory for which `_matches_whole_directory` is false.
        """
        return self._name_pattern.match(name) is not None

    def filter_candidate_names(
        self, directory: str, names: Iterable[str], project_root: str | None
    ) -> Iterable[str]:
        """Return the file `names` in `directory` that may match, with possible false positives."""
        if not self._rules:
            return ()
        return (
            names
            if self._matches_whole_directory(directory, project_root)
            else filter(self._name_pattern.match, names)
        )

    def _matches_whole_directory(self, directory: str, project_root: str | None) -> bool:
        """Return whether every file in `directory` matches, regardless of its name."""
        can_match = self._has_wildcard_name or any(
            map(self._name_pattern.match, directory.split("/"))
        )
        return can_match and self._matches_path_uncached(
            join_path(directory, "\0"),
            project_root if project_root and is_within_directory(directory, project_root) else None,
        )

    def _matches_path_uncached(
        self, path: str, project_root: str | None, is_directory: bool = False
    ) -> bool:
        """Return whether `path` matches. `project_root` is None for a path outside the project."""
        suffix = "/" if is_directory else ""
        from_root = path[1:] + suffix
        from_project = make_relative_path(path, project_root) + suffix if project_root else None
        from_home = (
            make_relative_path(path, self._home) + suffix
            if is_within_directory(path, self._home)
            else None
        )
        outside_subject = from_root if self._match_outside_project else None
        for regex, is_positive, anchor in self._rules:
            subject = (
                from_home if anchor == "~" else from_project if project_root else outside_subject
            )
            if subject and subject != "/" and regex.search(subject):
                if _is_case_compatible_match(regex, subject, path):
                    return is_positive
            elif (
                anchor == "/"
                and regex.search(from_root)
                and _is_case_compatible_match(regex, from_root, path)
            ):
                return is_positive
        return False


def _is_case_compatible_match(regex: re.Pattern[str], subject: str, path: str) -> bool:
    """Return whether `regex` matches `subject` case-sensitively.

    Always return True if the parent directory of `path` is case-insensitive.
    """
    return bool(re.search(regex.pattern, subject, re.DOTALL)) or is_case_insensitive(
        get_parent_directory(path)
    )
