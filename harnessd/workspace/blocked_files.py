"""Determine which files are blocked because they contain secrets."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from harnessd.model.effects import Selection
from harnessd.model.filesystem import ProjectPaths
from harnessd.model.values import UNKNOWN
from harnessd.support.paths import get_basename, is_within_directory, join_path, make_relative_path
from harnessd.workspace.file_finder import FileFinder
from harnessd.workspace.git import command as git
from harnessd.workspace.git.command import GitQueryError
from harnessd.workspace.git.discovery import read_first_line
from harnessd.workspace.git.simulated_state import SimulatedGitState
from harnessd.workspace.git.tracked_files import GitFileList, get_tracked_files
from harnessd.workspace.path_patterns import PathPatternList
from harnessd.workspace.virtual_filesystem import VirtualFileSystem
from harnessd.workspace.zones import ZoneClassifier

# The preset's patterns that have an exception. A policy that repeats one removes its exception.
_BLOCKED_UNLESS_PUBLIC = ("*.pem", "~/.ssh/*", "id_rsa*", "id_dsa*", "id_ecdsa*", "id_ed25519*")
_BLOCKED_UNLESS_COMMITTED = ".env.*"
_PUBLIC_NAME_PATTERN = re.compile(
    r"(?!.*priv).*(cert|chain|pub|bundle|(^|[^a-z])(ca|crt|csr)[^a-z])", re.IGNORECASE
)
_SSH_KEY_HEADER_PATTERN = re.compile(
    r"-----BEGIN (OPENSSH|RSA|DSA|EC) PRIVATE KEY-----$|PuTTY-User-Key-File-"
)


class BlockedFiles:
    def __init__(
        self, lines: Sequence[str], paths: ProjectPaths, zones: ZoneClassifier, finder: FileFinder
    ) -> None:
        self._paths = paths
        self._zones = zones
        self._patterns = PathPatternList(lines, paths.home, match_outside_project=True)
        self._negated_patterns = PathPatternList(
            [line[1:] for line in lines if line.startswith("!")],
            paths.home,
            match_outside_project=True,
        )
        unconditional_lines = list(lines)
        for default_line in (*_BLOCKED_UNLESS_PUBLIC, _BLOCKED_UNLESS_COMMITTED):
            if default_line in unconditional_lines:
                unconditional_lines.remove(default_line)
        self._unconditional_patterns = PathPatternList(
            unconditional_lines, paths.home, match_outside_project=True
        )
        self._finder = finder

    def is_blocked_name(self, path: str, filesystem: VirtualFileSystem) -> bool:
        """Return whether the resolved `path` is a blocked file, assuming it contains a secret.

        The path must match a blocked pattern and not be exempt as a committed file.
        """
        return self._matches_blocked_pattern(path, filesystem) and not (
            self._is_exemptible_path(path, filesystem) and _is_file_committed(path, filesystem)
        )

    def is_blocked_path(self, path: str, filesystem: VirtualFileSystem) -> bool:
        """Return whether `path`, or the target of its symlink, is a blocked file."""
        if UNKNOWN in path:
            return UNKNOWN not in get_basename(path) and self._is_blocked_file(
                join_path("/", path), filesystem
            )
        return any(
            self._is_blocked_file(resolved_path, filesystem)
            for resolved_path in {
                filesystem.resolve_path(path, follow_links=False),
                filesystem.resolve_path(path),
            }
        )

    def iter_blocked_files(
        self, directory: str, selection: Selection, filesystem: VirtualFileSystem
    ) -> Iterator[str]:
        """Iterate over the blocked files that `selection` matches in the resolved `directory`."""
        return (
            path
            for path in self.iter_candidate_files(directory, selection, filesystem)
            if self.is_blocked_path(path, filesystem)
        )

    def iter_candidate_files(
        self, directory: str, selection: Selection, filesystem: VirtualFileSystem
    ) -> Iterator[str]:
        """Iterate over the files under `directory` in `selection` that match a blocked pattern.

        Exemptions are not checked, because they may require git; `is_blocked_path` checks them.
        """
        candidates = self._finder.iter_candidate_files(directory, selection, filesystem)
        return (
            path
            for path in candidates
            if self._matches_blocked_pattern(filesystem.resolve_path(path), filesystem)
            and filesystem.get_kind(path) == "file"
        )

    def list_tracked_candidates(
        self, git_state: SimulatedGitState, filesystem: VirtualFileSystem
    ) -> list[str]:
        """Return the tracked files that match a blocked pattern. If git fails, walk the tree."""
        try:
            return self.filter_candidate_files(
                get_tracked_files(git_state.checkout, self._paths), filesystem
            )
        except GitQueryError:
            return list(self.iter_candidate_files(git_state.checkout.root, Selection(), filesystem))

    def filter_candidate_files(
        self, files: GitFileList, filesystem: VirtualFileSystem
    ) -> list[str]:
        """Return the `files` that match a blocked pattern, without checking the exceptions."""
        project_root = self._zones.get_project_root(files.root, filesystem)
        return [
            path
            for path in files.list_candidate_files(self._patterns, project_root)
            if self._matches_blocked_pattern(path, filesystem)
        ]

    def _is_blocked_file(self, path: str, filesystem: VirtualFileSystem) -> bool:
        entry = filesystem.overlay.get_entry(path)
        if not self._matches_blocked_pattern(path, filesystem):
            is_ssh_key = entry.kind == "file" and entry.origin and _is_ssh_key(entry.origin)
            return bool(is_ssh_key) and not self._negated_patterns.matches_path(
                path, self._zones.get_zone(path, filesystem).project_root
            )
        if (
            entry.kind == "file"
            and entry.content
            and entry.origin is None
            and entry.content.is_known
            and not entry.content.sources
        ):
            return False  # the whole content is a literal in the call
        if not self._is_exemptible_path(path, filesystem):
            return True
        if get_basename(path).lower().startswith(".env."):
            return not _is_file_committed(path, filesystem)
        content = filesystem.read_content(path)
        if content is None or not content.is_known:
            return not _PUBLIC_NAME_PATTERN.match(get_basename(path))
        return "PRIVATE KEY" in content.text or "PuTTY-User-Key" in content.text

    def _matches_blocked_pattern(self, path: str, filesystem: VirtualFileSystem) -> bool:
        return is_within_directory(
            path, self._paths.state_directory
        ) or self._patterns.matches_path(path, self._zones.get_zone(path, filesystem).project_root)

    def _is_exemptible_path(self, path: str, filesystem: VirtualFileSystem) -> bool:
        return not (
            is_within_directory(path, self._paths.state_directory)
            or self._unconditional_patterns.matches_path(
                path, self._zones.get_zone(path, filesystem).project_root
            )
        )


def _is_ssh_key(path: str) -> bool:
    name = get_basename(path)
    return ("." not in name or name.endswith(".ppk")) and _SSH_KEY_HEADER_PATTERN.match(
        read_first_line(path)
    ) is not None


def _is_file_committed(path: str, filesystem: VirtualFileSystem) -> bool:
    git_state = filesystem.find_git_state(path)
    if git_state is None or git_state.is_new or filesystem.overlay.get_entry(path).origin != path:
        return False
    checkout = git_state.checkout
    name = make_relative_path(path, checkout.root)
    try:
        return _is_file_in_head(
            checkout.root, name, filesystem.paths, checkout.read_head_file_stamps()
        )
    except GitQueryError as error:
        filesystem.git_failure = error
        return False


@lru_cache(maxsize=1024)
def _is_file_in_head(
    repository_root: str, name: str, paths: ProjectPaths, _head_stamps: object
) -> bool:
    return (
        git.read_optional_output(paths, repository_root, "cat-file", "-e", f"HEAD:{name}")
        is not None
    )
