"""Collects the effects of evaluated code into a CommandResult."""

import posixpath
import shlex

from msgspec.structs import replace

from harnessd.inline.values import (
    AbstractValue,
    Origin,
    collect_origins,
    find_known_text,
    get_text,
    list_taint_sources,
)
from harnessd.model.analysis import Code, Command, CommandResult, ResultPart
from harnessd.model.effects import PowerUse, Read, UnknownEffect, Write
from harnessd.model.filesystem import FileSystem
from harnessd.model.values import UNKNOWN, AbstractString, TaintSource, make_absolute_path
from harnessd.support.paths import is_proc_environ_path

_ENVIRONMENT_SOURCE = TaintSource("environment")


class EffectRecorder:
    """The effects, working directory and environment of the code being evaluated."""

    def __init__(self, code: Code, filesystem: FileSystem) -> None:
        self.code = code
        self.filesystem = filesystem
        self.cwd = code.cwd
        self.env = dict(code.env)
        self.file = code.file  # the file whose code is being evaluated
        self.parts: list[ResultPart] = []
        self.has_unknown_effects = code.file is not None
        self.has_changed_files = False
        self.captured_indexes: set[int] = set()
        # Strings that the code compared with environment variable names.
        self.variable_filters: list[str] = []
        self._part_indexes: dict[str, int] = {}
        self._read_paths: set[str] = set()
        self._written_indexes: set[int] = set()  # indexes of Write parts that have data
        self._output_origins: set[Origin] = set()

    def add_part(self, part: ResultPart) -> int:
        """Record `part` unless it is a duplicate, and return its index."""
        self.has_changed_files |= not isinstance(part, Read | PowerUse)
        index = self._part_indexes.setdefault(repr(part), len(self.parts))
        if index == len(self.parts):
            self.parts.append(part)
        return index

    def resolve_path(self, value: AbstractValue | None) -> str:
        return make_absolute_path(self.cwd, get_text(value))

    def find_local_path(self, value: AbstractValue | None) -> str | None:
        """Return `value` as an absolute path, or None if it is remote, unknown or invalid."""
        path = self.resolve_path(value)
        return None if self.code.is_remote or UNKNOWN in path or "\0" in path else path

    def check_operands_recordable(self, *operands: str) -> bool:
        """Return whether an effect on `operands` should be recorded.

        If an operand contains UNKNOWN, set `has_unknown_effects`, and return True for inline code
        but False for a script file. Otherwise return True.
        """
        if any(UNKNOWN in operand for operand in operands):
            self.has_unknown_effects = True
            return self.file is None
        return True

    def record_unreadable_code(self, summary: str) -> None:
        """Mark the effects as unknown, and require the `unreadable` power for inline code."""
        self.has_unknown_effects = True
        if self.file is None:
            self.add_part(PowerUse("unreadable", summary))

    def record_read(self, path: str) -> frozenset[Origin]:
        """Return the origins of the content of `path`, and record a read if it may be a file.

        No read is recorded for stdin, a process environment, a directory or an unresolved `path`.
        An unresolved `path` sets `has_unknown_effects`.
        """
        self._read_paths.add(path)
        if is_proc_environ_path(path):
            return frozenset({_ENVIRONMENT_SOURCE})
        if path == "/dev/stdin":
            return frozenset(self.code.stdin.sources if self.code.stdin else ())
        if UNKNOWN in path:
            self.has_unknown_effects = True
            return frozenset()
        if (
            not self.code.is_remote
            and "\0" not in path
            and self.filesystem.get_kind(path) == "directory"
        ):
            return frozenset()
        self.add_part(Read(path, "use"))
        return frozenset({TaintSource("file", path)})

    def record_open_for_writing(self, path: str, mode: str) -> int | None:
        """Record a Write part for opening `path` in `mode`, and return the part's index.

        Return None and record no part if `path` is unresolved in a script file.
        """
        if not self.check_operands_recordable(path):
            return None
        if mode == "append":
            return self.add_part(Write(path, "append", ""))
        if mode == "edit" or path in self._read_paths:
            return self.add_part(Write(path, "edit"))
        return self.add_part(Write(path, "replace", ""))

    def record_written_data(self, index: int, data: AbstractValue, is_unconditional: bool) -> None:
        """Add the content and taint of `data` to the Write part at `index`."""
        write = self.parts[index]
        assert isinstance(write, Write)
        origins = collect_origins(data)
        self._output_origins.update(origin for origin in origins if isinstance(origin, int))
        source_origins = (origins | set(write.sources)) - {TaintSource("file", write.path)}
        content = find_known_text(data) if is_unconditional and write.content == "" else None
        # Unknown data written after a truncate almost always derives from the file's content.
        is_rewrite = write.mode == "truncate" and find_known_text(data) is None
        self._written_indexes.add(index)
        mode = "edit" if is_rewrite else write.mode
        self.parts[index] = replace(
            write, mode=mode, content=content, sources=list_taint_sources(source_origins)
        )

    def record_truncation(self, index: int, even_if_written: bool) -> None:
        """Set the mode of the Write part at `index` to "truncate", unless it is "replace".

        A part that already has data is changed only if `even_if_written` is true.
        """
        write = self.parts[index]
        assert isinstance(write, Write)
        if write.mode != "replace" and (even_if_written or index not in self._written_indexes):
            self.parts[index] = replace(write, mode="truncate", content=None)

    def record_output(self, *values: AbstractValue) -> None:
        self._output_origins |= collect_origins(*values)

    def build_result(self) -> CommandResult:
        hidden_indexes = self.captured_indexes - self._output_origins
        parts = [
            _wrap_in_output_capture(part) if index in hidden_indexes else part
            for index, part in enumerate(self.parts)
        ]
        if self.has_unknown_effects:
            parts.append(
                UnknownEffect(posixpath.basename(self.code.file or f"{self.code.language} code"))
            )
        output_origins = self._output_origins
        if self.variable_filters and _ENVIRONMENT_SOURCE in output_origins:
            output_origins = output_origins - {_ENVIRONMENT_SOURCE} | {
                TaintSource("variable", name) for name in self.variable_filters
            }
        return CommandResult(parts, AbstractString(UNKNOWN, list_taint_sources(output_origins)))


def _wrap_in_output_capture(part: ResultPart) -> ResultPart:
    """Return `part` wrapped in a shell command substitution that captures its stdout.

    Return `part` unchanged if it is neither `Code` nor `Command`, is tainted, or has stdin.
    """
    if isinstance(part, Code) and not part.text.sources:
        script = part.text.text
    elif isinstance(part, Command) and not any(argument.sources for argument in part.argv):
        script = shlex.join(argument.text for argument in part.argv)
    else:
        return part
    if part.stdin is not None:
        return part
    return Code(
        "shell",
        AbstractString(f"output=$( {script}\n)"),
        part.cwd,
        env=part.env,
        is_remote=part.is_remote,
    )
