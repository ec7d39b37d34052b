"""Parse `git status`, and cache the status of the paths that one call touches."""

from collections.abc import Callable, Iterable, Iterator

from msgspec import Struct

from harnessd.model.filesystem import ProjectPaths
from harnessd.support.paths import (
    get_parent_directory,
    is_within_directory,
    iter_ancestors,
    join_path,
    make_relative_path,
)
from harnessd.workspace.git import command as git
from harnessd.workspace.git.command import GitQueryError
from harnessd.workspace.git.simulated_state import GitFileStatus
lazy from harnessd.workspace.file_selection import IgnoreRules

# The options that make `git status` print the format that `parse_status` accepts.
STATUS_OPTIONS = ("--porcelain=v2", "-z", "--no-renames")
_ABSENT_MODE = "000000"
_MAX_PATHSPECS = 200
# After this many queries, the next one covers the whole checkout.
_MAX_PARTIAL_QUERIES = 8


class TrackedFileChange(Struct, frozen=True):
    """A tracked file that differs from HEAD."""

    name: str
    code: str  # git's XY field: the staged and the unstaged change, with "." for none
    head_entry: str  # "MODE ID", or "" if the file is not in HEAD
    index_entries: list[str]  # "MODE ID STAGE"

    @property
    def is_staged(self) -> bool:
        return self.code[0] != "."


class GitStatusResult(Struct):
    """The output of `git status`. Names are relative to the checkout's root."""

    commit: str = ""  # HEAD's commit ID; "" before the first commit or without `--branch`
    changes: list[TrackedFileChange] = []
    untracked: list[str] = []  # a directory's name ends in a slash
    ignored: list[str] = []

    @property
    def uncommitted_names(self) -> list[str]:
        """The changed and untracked names, without duplicates."""
        return list(dict.fromkeys([*(change.name for change in self.changes), *self.untracked]))


def read_status(paths: ProjectPaths, cwd: str, *arguments: str) -> GitStatusResult:
    """Run `git status` with the extra `arguments` in `cwd`. Raise GitQueryError if git fails."""
    return parse_status(git.read_git_output(paths, cwd, "status", *STATUS_OPTIONS, *arguments))


def parse_status(output: str) -> GitStatusResult:
    """Parse the `output` of `git status` with STATUS_OPTIONS."""
    status = GitStatusResult()
    for record in output.split("\0"):
        match record[:2]:
            case "1 ":
                status.changes.append(_parse_changed_record(record))
            case "u ":
                status.changes.append(_parse_unmerged_record(record))
            case "? ":
                status.untracked.append(record[2:])
            case "! ":
                status.ignored.append(record[2:])
            case "# " if record.startswith("# branch.oid ") and not record.endswith("(initial)"):
                status.commit = record.rpartition(" ")[2]
    return status


def format_tree_entry(mode: str, object_id: str) -> str:
    """Return "MODE ID", or "" if `mode` marks an absent file."""
    return "" if mode == _ABSENT_MODE else f"{mode} {object_id}"


def _parse_changed_record(record: str) -> TrackedFileChange:
    _, code, _, head_mode, index_mode, _, head_id, index_id, name = record.split(" ", 8)
    index_entries = [] if index_mode == _ABSENT_MODE else [f"{index_mode} {index_id} 0"]
    return TrackedFileChange(name, code, format_tree_entry(head_mode, head_id), index_entries)


def _parse_unmerged_record(record: str) -> TrackedFileChange:
    *fields, name = record.split(" ", 10)
    stages = [format_tree_entry(*pair) for pair in zip(fields[3:6], fields[7:10], strict=True)]
    index_entries = [f"{entry} {stage}" for stage, entry in enumerate(stages, 1) if entry]
    # Stage 2 is HEAD's version.
    return TrackedFileChange(name, fields[1], stages[1], index_entries)


def _read_status_codes(paths: ProjectPaths, root: str, pathspecs: list[str]) -> dict[str, str]:
    status = read_status(paths, root, "-uno", "--", *pathspecs)
    return {join_path(root, change.name): change.code for change in status.changes}


def _read_index_tags(paths: ProjectPaths, root: str, pathspecs: list[str]) -> dict[str, str]:
    output = git.read_git_output(paths, root, "ls-files", "-z", "-v", "--", *pathspecs)
    return {join_path(root, record[2:]): record[0] for record in output.split("\0") if record}


class _GitQueryCache:
    """The results of one git query, for the parts of a checkout that were requested so far."""

    def __init__(
        self,
        root: str,
        paths: ProjectPaths,
        read_codes: Callable[[ProjectPaths, str, list[str]], dict[str, str]],
    ) -> None:
        self._root, self._paths, self._read_codes = root, paths, read_codes
        self._loaded_paths: set[str] = set()
        self._query_count = 0
        self._failure: GitQueryError | None = None
        self.codes: dict[str, str] = {}

    def is_path_loaded(self, path: str) -> bool:
        loaded_paths = self._loaded_paths
        if path not in loaded_paths and not loaded_paths.isdisjoint(iter_ancestors(path)):
            loaded_paths.add(path)
        return path in loaded_paths

    def load_paths(self, paths: Iterable[str], prefetch_paths: Iterable[str] = ()) -> None:
        """Query git for the uncached `paths`, and cache their status codes.

        If a query is needed, it also covers `prefetch_paths`. Raise GitQueryError if git fails.
        """
        query_paths = {path for path in paths if not self.is_path_loaded(path)}
        if not query_paths:
            return
        if self._failure:
            raise self._failure
        query_paths |= {path for path in prefetch_paths if is_within_directory(path, self._root)}
        self._query_count += 1
        while len(query_paths) > _MAX_PATHSPECS or (
            self._query_count > _MAX_PARTIAL_QUERIES and query_paths != {self._root}
        ):
            query_paths = {
                path if path == self._root else get_parent_directory(path) for path in query_paths
            }
        pathspecs = [
            f":(literal){make_relative_path(path, self._root) or '.'}" for path in query_paths
        ]
        try:
            self.codes |= self._read_codes(self._paths, self._root, pathspecs)
        except GitQueryError as error:
            self._failure = error
            raise
        self._loaded_paths |= query_paths


class GitStatusCache:
    """File statuses in one checkout during one call. Each query also loads `prefetch_paths`."""

    def __init__(
        self, root: str, paths: ProjectPaths, ignore_rules: IgnoreRules, prefetch_paths: list[str]
    ) -> None:
        self._ignore_rules = ignore_rules
        self._prefetch_paths = prefetch_paths
        self._index = _GitQueryCache(root, paths, _read_index_tags)
        self._status = _GitQueryCache(root, paths, _read_status_codes)

    def get_status(self, path: str) -> GitFileStatus:
        """Return the git status of the file at `path`. Raise GitQueryError if git fails."""
        if path not in self._index.codes:
            self._index.load_paths([path], self._prefetch_paths)
        if path not in self._index.codes:
            return "ignored" if self._ignore_rules.is_file_ignored(path) else "untracked"
        if self._index.codes[path] not in ("H", "M"):
            return "ignored"  # assume-unchanged or skip-worktree: git does not compare the file
        if not self._status.is_path_loaded(get_parent_directory(path)):
            self._status.load_paths([path], self._prefetch_paths)
        return _parse_status_code(self._status.codes.get(path, ".."))

    def list_clean_files(self, directory: str) -> set[str]:
        """Return the tracked files under `directory` that match HEAD, or none if git fails."""
        try:
            self._index.load_paths([directory], self._prefetch_paths)
            self._status.load_paths([directory], self._prefetch_paths)
        except GitQueryError:
            return set()
        prefix = f"{directory.rstrip('/')}/"
        return {
            path
            for path, tag in self._index.codes.items()
            if tag == "H" and path.startswith(prefix)
        } - self._status.codes.keys()

    def list_tracked_files(self, directories: list[str]) -> list[str]:
        """Return a superset of the tracked files under `directories`.

        Raise GitQueryError if git fails.
        """
        self._index.load_paths(directories)
        return list(self._index.codes)

    def iter_modified_files(self, directories: list[str]) -> Iterator[tuple[str, GitFileStatus]]:
        """Yield `(path, status)` for a superset of the modified files under `directories`.

        Deleted files are omitted. Raise GitQueryError if git fails.
        """
        self._status.load_paths(directories)
        return (
            (path, _parse_status_code(code))
            for path, code in list(self._status.codes.items())
            if code not in (".D", "D.")
        )


def _parse_status_code(code: str) -> GitFileStatus:
    is_staged, is_unstaged = code[0] != ".", code[1] not in ".D"
    if is_staged:
        return "both" if is_unstaged else "staged"
    return "unstaged" if is_unstaged else "clean"
