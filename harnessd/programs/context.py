"""The state that a program handler reads and updates while it describes one command."""

import posixpath
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from harnessd.model.analysis import (
    Code,
    Command,
    CommandResult,
    Language,
    ResultPart,
    resolve_opened_path,
)
from harnessd.model.effects import Read, ReadPurpose, SecretAccess, Selection, Write, WriteMode
from harnessd.model.filesystem import FileKind, FileSystem
from harnessd.model.values import EMPTY, UNKNOWN, AbstractString, TaintSource
from harnessd.programs.option_parser import OptionParser, ParsedArguments
from harnessd.support.paths import is_proc_environ_path

STANDARD_INPUT = ("-", "/dev/stdin", "/dev/fd/0")
STANDARD_OUTPUT = ("-", "/dev/stdout", "/dev/stderr", "/dev/tty", "/dev/fd/1", "/dev/fd/2")
ALL_FILES = Selection()
_NO_OPTIONS = OptionParser()


class CommandContext:
    """The parsed arguments of one command, and the effects and stdout collected for it."""

    def __init__(
        self, command: Command, filesystem: FileSystem, args: ParsedArguments | None = None
    ) -> None:
        self.command, self.filesystem = command, filesystem
        self.name = posixpath.basename(command.argv[0].text)
        self.args = args or ParsedArguments(_NO_OPTIONS, [], list(command.argv[1:]))
        self.operands = self.args.operands  # excludes operands that the rule's pattern consumed
        self.title = self.name  # the program and its subcommands, for summaries
        self.cwd = command.cwd
        self.parts: list[ResultPart] = []
        self.stdout = AbstractString()

    @property
    def result(self) -> CommandResult:
        return CommandResult(self.parts, self.stdout)

    @property
    def stdin(self) -> AbstractString:
        return self.command.stdin or EMPTY

    def add_parts(self, *parts: ResultPart) -> None:
        self.parts.extend(parts)

    def merge_result(self, result: CommandResult) -> None:
        """Append `result.parts` to this context, and set stdout to `result.stdout`."""
        self.parts.extend(result.parts)
        self.stdout = result.stdout

    def resolve_path(self, name: str) -> str:
        return resolve_opened_path(
            name, self.cwd, None if self.command.is_remote else self.filesystem
        )

    def get_kind(self, path: str, follow_links: bool = True) -> FileKind:
        """Return the file kind of `path`; an unresolved or remote path counts as missing."""
        return (
            "missing"
            if UNKNOWN in path or self.command.is_remote
            else self.filesystem.get_kind(path, follow_links)
        )

    def find_tree_selection(self, path: str, selection: Selection = ALL_FILES) -> Selection | None:
        """Return `selection` if `path` is a directory, otherwise None."""
        return selection if self.get_kind(path) == "directory" else None

    def read_content(self, name: AbstractString) -> AbstractString:
        """Return the content of the file `name`, or of stdin for `-`, with its taint sources.

        The text is unknown if `name` is not a readable local file.
        """
        if name.text in STANDARD_INPUT:
            return self.stdin
        path = self.resolve_path(name.text)
        content = (
            self.filesystem.read_content(path) if self.get_kind(path) == "file" else None
        ) or AbstractString()
        return AbstractString(content.text, (*self.list_sources([name]), *content.sources))

    def list_sources(
        self, names: Sequence[AbstractString], include_directories: bool = False
    ) -> tuple[TaintSource, ...]:
        """Return the taint sources of the files `names`, or of stdin if `names` is empty.

        Directories are skipped unless `include_directories` is set, since a filter cannot read
        them.
        """
        sources: list[TaintSource] = []
        for name in names or [AbstractString("-")]:
            if name.text in STANDARD_INPUT:
                sources += self.stdin.sources
            elif is_proc_environ_path(name.text):
                sources.append(TaintSource("environment"))
            elif name.text and (
                include_directories or self.get_kind(self.resolve_path(name.text)) != "directory"
            ):
                sources.append(TaintSource("file", self.resolve_path(name.text)))
        return tuple(dict.fromkeys(sources))

    def emit_sources(self, *sources: TaintSource) -> None:
        """Mark stdout as unknown text that is tainted by `sources`."""
        self.stdout = AbstractString(
            UNKNOWN, tuple(dict.fromkeys((*self.stdout.sources, *sources)))
        )

    def record_source_reads(self, sources: Iterable[TaintSource], purpose: ReadPurpose) -> None:
        """Record a `Read` for each file in `sources` and a `SecretAccess` for each secret.

        Both are recorded with `purpose`. Download and decoder sources are skipped. If `purpose` is
        `inspect`, only file reads are recorded.
        """
        for source in sources:
            if source.kind == "file":
                is_recursive = purpose in ("send", "archive", "show")
                self.add_parts(
                    Read(
                        source.name,
                        purpose,
                        self.find_tree_selection(source.name) if is_recursive else None,
                    )
                )
            elif source.kind not in ("download", "decoder") and purpose != "inspect":
                self.add_parts(SecretAccess(source, "use" if purpose == "argument" else purpose))

    def record_reads(self, names: Sequence[AbstractString], purpose: ReadPurpose) -> None:
        if names:
            self.record_source_reads(self.list_sources(names, include_directories=True), purpose)

    def record_write(
        self, name: str, mode: WriteMode, content: AbstractString | None = None
    ) -> None:
        """Record a write to the file `name`, unless `name` is empty.

        A `content` of None means unknown content.
        """
        content = content or AbstractString()
        if name:
            self.add_parts(
                Write(
                    self.resolve_path(name),
                    mode,
                    content.text if content.is_known else None,
                    content.sources,
                )
            )

    def redirect_stdout(self, name: str | None, mode: WriteMode = "replace") -> None:
        """Record stdout as a write to the file `name`, then clear stdout.

        Nothing changes if `name` is None, empty or `-`.
        """
        if name and name != "-":
            self.record_write(name, mode, self.stdout)
            self.stdout = EMPTY

    def add_command(
        self,
        argv: Sequence[AbstractString],
        is_remote: bool = False,
        env: dict[str, AbstractString] | None = None,
    ) -> None:
        """Add a nonempty `argv` as a nested command, and clear stdout.

        An `env` of None inherits the current environment.
        """
        if argv:
            parent = self.command
            env = parent.env if env is None else env
            self.add_parts(
                replace(
                    parent,
                    argv=tuple(argv),
                    cwd=self.cwd,
                    env=env,
                    is_remote=is_remote or parent.is_remote,
                )
            )
            self.stdout = EMPTY

    def build_code(
        self,
        language: Language,
        text: AbstractString,
        arguments: Sequence[AbstractString] = (),
        is_remote: bool = False,
    ) -> Code:
        """Return `text` as code in `language` that inherits the cwd and the environment.

        The code also inherits stdin, unless `text` itself is stdin.
        """
        parent = self.command
        stdin = None if text is parent.stdin else parent.stdin
        return Code(
            language,
            text,
            self.cwd,
            tuple(arguments),
            parent.env,
            stdin,
            is_remote or parent.is_remote,
        )

    def add_shell_code(
        self,
        text: AbstractString,
        arguments: Sequence[AbstractString] = (),
        is_remote: bool = False,
    ) -> None:
        if text.text:
            self.add_parts(self.build_code("shell", text, arguments, is_remote))
            self.stdout = EMPTY
