"""The file system protocol that the analysis queries and `workspace` implements."""

from collections.abc import Iterator
from typing import Literal, Protocol

from msgspec import Struct

from harnessd.model.effects import Effect, Selection
from harnessd.model.values import AbstractString

FileKind = Literal["missing", "file", "directory", "link", "other"]


class LimitExceededError(Exception):
    """The analysis exceeded the limit that the message names. The tool call is `unreadable`."""


class ProjectPaths(Struct, frozen=True):
    """The directories and environment of a project. All paths are absolute and resolved."""

    root: str
    home: str
    state_directory: str
    temp_directory: str = "/tmp"  # the agent's $TMPDIR
    git_executable: str | None = None  # the user's git executable; None if there is none
    config_variables: frozendict[str, str] = frozendict()  # the agent's values of CONFIG_VARIABLES


class FileSystem(Protocol):
    """The file system as of the current step. Paths are absolute and contain no UNKNOWN."""

    @property
    def paths(self) -> ProjectPaths: ...

    def get_kind(self, path: str, follow_links: bool = True) -> FileKind: ...

    def resolve_path(self, path: str, /) -> str:
        """Return `path` with its symbolic links resolved."""

    def get_size(self, path: str) -> int | None:
        """Return the size of the file `path` in bytes.

        Return None if `path` is not a file, or if the current tool call wrote to `path`.
        """

    def list_overwritten_files(self, archive: str, directory: str, strip_count: int) -> list[str]:
        """Return the files that extracting `archive` into `directory` would change.

        `strip_count` leading components are removed from each member's name.
        """

    def list_names(self, directory: str) -> list[str]:
        """Return the sorted entry names of `directory`, or [] if it is not a directory."""

    def iter_files(self, directory: str, selection: Selection) -> Iterator[str]:
        """Yield the files and links under `directory` that `selection` covers.

        Raises LimitExceededError if there are too many entries.
        """

    def read_content(self, path: str) -> AbstractString | None:
        """Return the text of `path`, or None if the file does not exist.

        The result has the taint sources of the current tool call's writes to the file. Secrets in a
        blocked file are replaced by UNKNOWN, because the text can appear in a path, a decision's
        reason or the log.
        """

    def read_unmasked_content(self, path: str) -> AbstractString | None:
        """Return `read_content(path)` with secrets included. Use it only to test for a pattern."""

    def query_git(self, cwd: str, *arguments: str) -> str | None:
        """Return the output of a read-only git command in `cwd`, or None if there is no result.

        If git itself failed, the evaluator asks the user about the tool call.
        """

    def apply_effect(self, effect: Effect, is_unconditional: bool) -> None:
        """Simulate `effect`, so that later queries reflect it. Nothing is written to disk."""
