"""The types that the shell interpreter, program specifications and analyzer exchange."""

import posixpath
from typing import Literal

from msgspec import Struct

from harnessd.model.effects import Effect
from harnessd.model.filesystem import FileSystem
from harnessd.model.values import UNKNOWN, AbstractString, is_within_path_limits, make_absolute_path

Language = Literal["shell", "python", "javascript", "typescript", "ruby", "perl", "sql"]


class Command(Struct, frozen=True):
    """One simple command that would run, with its words expanded."""

    argv: tuple[AbstractString, ...]
    cwd: str  # an absolute path, or one that contains UNKNOWN
    env: dict[str, AbstractString] = {}  # the variables that the command line exports to it
    stdin: AbstractString | None = None  # None: no pipe or input redirect
    # Runs in a container or on another machine, so its paths are not local.
    is_remote: bool = False
    # False: no command acts on the text of its stdout, so only the taint sources matter.
    is_output_consumed: bool = True


def resolve_opened_path(name: str, cwd: str, filesystem: FileSystem | None) -> str:
    """Return the path that a command in `cwd` opens for `name`; see `make_absolute_path`.

    The path is not normalized if `..` follows a symbolic link, because `..` then refers to the
    parent of the link's target. `filesystem` is None for a remote command.
    """
    path, joined_path = make_absolute_path(cwd, name), posixpath.join(cwd, name)
    if (
        filesystem
        and ".." in name
        and UNKNOWN not in joined_path
        and is_within_path_limits(joined_path)
    ):
        parts = joined_path.split("/")
        prefixes = (
            make_absolute_path("/", "/".join(parts[:index]))
            for index, part in enumerate(parts)
            if part == ".."
        )
        if any(
            filesystem.get_kind(directory, follow_links=False) == "link" for directory in prefixes
        ):
            return joined_path
    return path


class Code(Struct, frozen=True):
    """Source text that would run."""

    language: Language
    text: AbstractString
    cwd: str
    arguments: tuple[AbstractString, ...] = ()
    env: dict[str, AbstractString] = {}
    stdin: AbstractString | None = None
    is_remote: bool = False
    # The file that contains the code. Unresolved code in a file does not require `unreadable`.
    file: str | None = None
    # The name of the package script or make target, for the policy's [scripts] table.
    script: str | None = None
    database: str | None = None  # SQL only: the local database file
    dialect: str | None = None  # SQL only
    argv0: AbstractString | None = None  # shell only: the `$0` argument of `sh -c`


class ScriptFile(Struct, frozen=True):
    """A script that would run. The analyzer loads it, even if the same tool call creates it."""

    path: str
    code: Code  # the analyzer sets `text` and `file`
    uses_shebang: bool = False  # executed directly, so the shebang selects the language


ResultPart = Effect | Command | Code | ScriptFile


class CommandResult(Struct):
    """The effects, nested commands and stdout of one command or piece of code, in order."""

    parts: list[ResultPart] = []
    # Excludes the stdout of nested parts. Content that flows to stdout is reported only here, as
    # taint sources, because the destination determines whether it is shown, copied, sent or used.
    stdout: AbstractString = AbstractString()


class Step(Struct):
    """One command or file tool request, with its direct effects."""

    argv: tuple[str, ...]
    cwd: str
    effects: list[Effect] = []
    parent_index: int | None = None  # index of the wrapper, interpreter or script that runs it
    script: str | None = None
    # False inside a branch that may be skipped while later steps still run.
    is_unconditional: bool = True


class Analysis(Struct):
    """The steps of one tool call, in execution order."""

    steps: list[Step] = []

    @property
    def effects(self) -> list[Effect]:
        return [effect for step in self.steps for effect in step.effects]
