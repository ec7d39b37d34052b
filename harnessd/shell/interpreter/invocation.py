"""The execution of one command: its variables, substitutions, redirects and output."""

import re
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from harnessd.model.analysis import resolve_opened_path
from harnessd.model.effects import Write, WriteMode
from harnessd.model.values import EMPTY, UNKNOWN, AbstractString, join_strings
from harnessd.shell.expansion.expander import WordExpander
from harnessd.shell.expansion.variables import look_up_variable
from harnessd.shell.interpreter.context import (
    NULL_STREAM,
    TERMINAL,
    InputStream,
    InterpreterProtocol,
    OutputStream,
    ShellContext,
)
from harnessd.shell.state import ShellState, ShellVariable
from harnessd.shell.syntax.nodes import Node, Redirect, SimpleCommand, Substitution

_DESCRIPTORS_BY_PATH = {
    "/dev/stdin": "0",
    "/dev/stdout": "1",
    "/dev/stderr": "2",
    "/dev/tty": "tty",
}
_DESCRIPTOR_PATH_PATTERN = re.compile(r"/dev/fd/(\d)")
_FIRST_PIPE_DESCRIPTOR = 63


def get_stream_output(stream: OutputStream) -> AbstractString:
    return join_strings(stream.values, "")


class ShellInvocation:
    """The mutable state of one command. Implements the `ExpansionEnvironment` protocol."""

    def __init__(
        self, interpreter: InterpreterProtocol, state: ShellState, context: ShellContext
    ) -> None:
        self.interpreter = interpreter
        self.visitor = interpreter.visitor
        self.state = state
        self.context = context
        self.outer_context = context  # without this command's redirects
        self.filesystem = None if context.site.is_remote else self.visitor.filesystem
        self.file = context.site.file
        self.taint = context.site.taint
        self.budget = self.visitor.budget
        self.has_substitution = False
        self.input_descriptors: dict[str, AbstractString] = {}  # descriptors opened for reading
        self._step_index: int | None = None
        self._pending_writes: list[tuple[str, WriteMode, OutputStream]] = []
        self._output_substitutions: list[tuple[str, Node]] = []

    @property
    def expander(self) -> WordExpander:
        # Not stored, because a reference cycle per command would add garbage collection time.
        return WordExpander(self)

    @property
    def step_index(self) -> int:
        return self.begin_step(()) if self._step_index is None else self._step_index

    def begin_step(self, words: Sequence[AbstractString]) -> int:
        self._step_index = self.visitor.begin_step(words, self.state.cwd, self.context.site)
        return self._step_index

    @property
    def stdin(self) -> AbstractString | None:
        stream = self.context.stdin
        if stream is None or not stream.offset:
            return stream.value if stream else None
        return AbstractString(
            stream.value.text[stream.offset :] or ("" if stream.value.is_known else UNKNOWN),
            stream.value.sources,
        )

    def get_variable(self, name: str) -> ShellVariable:
        if name == "_":
            return ShellVariable((self.interpreter.last_argument,))
        paths = self.filesystem.paths if self.filesystem else None
        return look_up_variable(name, self.state, paths, self.file)

    def resolve_path(self, name: str) -> str:
        return resolve_opened_path(name, self.state.cwd, self.filesystem)

    def write_stdout(self, value: AbstractString) -> None:
        """Append `value` to a captured stdout, or record a `show` sink for a terminal.

        Text written in a conditional branch is captured as unknown. Text from a `||` fallback is
        omitted if the stream already has output.
        """
        stream = self.context.streams["1"]
        if stream.kind == "kept" and value != EMPTY:
            self.budget.text.consume_units(len(value.text))
            if self.context.fallback_depth > stream.conditional_depth and stream.values:
                # `$(mktemp || echo x)` prints only one name.
                value = AbstractString("", value.sources)
            elif self.context.conditional_depth > stream.conditional_depth:
                value = AbstractString(UNKNOWN + "\n" * value.text.endswith("\n"), value.sources)
            stream.values.append(value)
        elif stream.kind == "terminal" and value.sources:
            self.visitor.record_sink(value.sources, "show", self.context.site, self.step_index)

    def run_substitution(self, part: Substitution) -> AbstractString:
        self.has_substitution = True
        pipes = self.visitor.pipes
        if part.kind == ">":
            path = f"/dev/fd/{_FIRST_PIPE_DESCRIPTOR + len(pipes)}"
            pipes[path] = AbstractString()
            self._output_substitutions.append((path, part.body))
            return AbstractString(path)
        value = self._capture_output(part.body)
        if part.kind == "<":
            path = f"/dev/fd/{_FIRST_PIPE_DESCRIPTOR + len(pipes)}"
            pipes[path] = value
            return AbstractString(path, value.sources)
        return AbstractString(value.text.rstrip("\n").replace("\0", ""), value.sources)

    def _capture_output(self, body: Node) -> AbstractString:
        if (
            isinstance(body, SimpleCommand)
            and not body.words
            and [redirect.operator for redirect in body.redirects] == ["<"]
        ):
            reader = ShellInvocation(self.interpreter, self.state, self.outer_context)  # `$(<file)`
            reader.apply_redirects(body.redirects)
            return reader.stdin or EMPTY
        stream = OutputStream("kept", self.outer_context.conditional_depth)
        self.interpreter.run_subshell(
            body,
            self.state,
            replace(
                self.outer_context.derive_non_final_context(),
                streams=self.outer_context.streams | {"1": stream},
            ),
        )
        return get_stream_output(stream)

    def apply_redirects(self, redirects: Iterable[Redirect]) -> None:
        """Update `context` for `redirects`. `flush_redirects` reports the resulting writes."""
        streams, stdin = self.context.streams.copy(), self.context.stdin
        for redirect in redirects:
            operator, descriptor = redirect.operator, redirect.descriptor
            if operator.startswith("<<"):
                value = self.expander.expand_word(redirect.target)
                input_stream = InputStream(
                    AbstractString(value.text + "\n" * (operator == "<<<"), value.sources)
                )
            else:
                names = [
                    name.text
                    for name in self.expander.expand_fields([redirect.target])
                    if name.text
                ]
                if ">" in operator:
                    self._redirect_output(
                        names, operator, descriptor or ("0" if operator == "<>" else "1"), streams
                    )
                if operator[0] != "<" or not names:
                    continue
                input_stream = self._redirect_input(names, operator, stdin)
            self.input_descriptors[descriptor or "0"] = input_stream.value
            if descriptor in ("", "0"):
                stdin = input_stream
            else:
                self.context = replace(
                    self.context, inputs=self.context.inputs | {descriptor: input_stream}
                )
        self.context = replace(self.context, streams=streams, stdin=stdin)

    def get_input_stream(self, descriptor: str) -> InputStream:
        """Return the input stream that an enclosing redirect or `exec` opened on `descriptor`.

        If `descriptor` was not opened, return a stream with unknown content.
        """
        variable = self.state.variables.get(f"<{descriptor}")
        return self.context.inputs.get(descriptor) or InputStream(
            AbstractString(UNKNOWN, variable.items[0].sources) if variable else AbstractString()
        )

    def _redirect_input(
        self, names: list[str], operator: str, stdin: InputStream | None
    ) -> InputStream:
        descriptor = names[0] if operator == "<&" else _find_descriptor(names[0])
        if descriptor:
            return (stdin if descriptor == "0" else None) or self.get_input_stream(descriptor)
        site = self.context.site
        return InputStream(
            join_strings(
                [self.visitor.read_redirect_input(self.resolve_path(name), site) for name in names],
                "",
            )
        )

    def _redirect_output(
        self, names: list[str], operator: str, descriptor: str, streams: dict[str, OutputStream]
    ) -> None:
        for name in names:
            is_duplication = operator == ">&" and (
                name.rstrip("-").isdecimal() or name in ("-", UNKNOWN)
            )
            target_descriptor = name.rstrip("-") if is_duplication else _find_descriptor(name)
            if name == "/dev/null" or target_descriptor == "":
                stream = NULL_STREAM
            elif target_descriptor:
                stream = streams.get(target_descriptor, TERMINAL)
            elif operator in (">", "&>") and self._is_protected_by_noclobber(name):
                stream = NULL_STREAM
            else:
                stream = OutputStream("kept", self.context.conditional_depth)
                mode: WriteMode = (
                    "append"
                    if operator.endswith(">>")
                    else "edit"
                    if operator == "<>"
                    else "replace"
                )
                self._pending_writes.append((self.resolve_path(name), mode, stream))
            streams[descriptor] = stream
            if operator[0] == "&" or (operator == ">&" and not is_duplication):
                streams["2"] = stream

    def _is_protected_by_noclobber(self, name: str) -> bool:
        site = self.context.site
        return (
            self.state.has_option("noclobber")
            and self.visitor.get_known_file_kind(self.resolve_path(name), site) == "file"
        )

    def flush_redirects(self, is_complete: bool = True) -> None:
        """Report the writes of the output redirects, and interpret the `>( … )` substitutions.

        `is_complete` is False if later commands also write to the files, as after `exec >file`.
        """
        for path, mode, stream in self._pending_writes:
            value = get_stream_output(stream)
            is_content_known = (
                is_complete
                and stream is self.context.streams["1"]
                and not _is_entirely_unknown(value.text)
            )
            content = value.text if is_content_known and mode != "edit" else None
            self.visitor.report_effect(
                Write(path, mode, content, value.sources, is_redirect=True),
                self.context.site,
                self.step_index,
            )
        for path, body in self._output_substitutions:
            self.interpreter.run_subshell(
                body,
                self.state,
                replace(
                    self.outer_context.derive_non_final_context(),
                    stdin=InputStream(self.visitor.pipes[path]),
                ),
            )


def _find_descriptor(name: str) -> str | None:
    match = _DESCRIPTOR_PATH_PATTERN.fullmatch(name)
    return match[1] if match else _DESCRIPTORS_BY_PATH.get(name)


def _is_entirely_unknown(text: str) -> bool:
    return UNKNOWN in text and not text.strip(UNKNOWN + "\n")
