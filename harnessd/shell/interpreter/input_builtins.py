"""The builtins that assign variables from input: `read` and `mapfile`."""

import re

from harnessd.model.values import UNKNOWN, AbstractString
from harnessd.shell.expansion.field_splitting import DEFAULT_SEPARATORS, split_text
from harnessd.shell.interpreter.context import ExitStates, InputStream, build_exit_states
from harnessd.shell.interpreter.invocation import ShellInvocation
from harnessd.shell.limits import MAX_WORDS


def run_read(arguments: list[AbstractString], invocation: ShellInvocation) -> ExitStates:
    options, names = _parse_options(arguments, "adinNptu")
    stream = _open_input_stream(options, invocation)
    line, is_success = _read_next_line(stream, options)
    if "r" not in options:
        line = re.sub(r"\\(.)", r"\1", line)
    separators, sources, state = (
        invocation.expander.separators,
        stream.value.sources,
        invocation.state,
    )
    trimmed = line.strip("".join(char for char in separators if char in DEFAULT_SEPARATORS))
    if "a" in options:
        items = [AbstractString(text, sources) for text in split_text(trimmed, separators) if text]
        state = (
            state.assign_variable(options["a"], *items) if options["a"].isidentifier() else state
        )
    else:
        texts = split_text(trimmed, separators, len(names) - 1) if names else [line]
        texts += [UNKNOWN if UNKNOWN in line else ""] * len(names)
        for name, text in zip(names or ["REPLY"], texts, strict=False):
            state = (
                state.assign_variable(name, AbstractString(text, sources))
                if name.isidentifier()
                else state
            )
    return build_exit_states(state, is_success)


def run_mapfile(arguments: list[AbstractString], invocation: ShellInvocation) -> ExitStates:
    options, names = _parse_options(arguments, "dnOsuCc")
    stream = _open_input_stream(options, invocation)
    delimiter = _get_delimiter(options)
    lines = stream.value.text[stream.offset :].split(delimiter)
    stream.offset = len(stream.value.text)
    if len(lines) > MAX_WORDS or set(options) & set("nOs"):
        lines = [UNKNOWN]
    items = [
        AbstractString(line if "t" in options else line + delimiter, stream.value.sources)
        for line in lines
        if line
    ]
    name = names[0] if names and names[0].isidentifier() else "MAPFILE"
    return ExitStates(invocation.state.assign_variable(name, *items))


def _parse_options(
    arguments: list[AbstractString], value_flags: str
) -> tuple[dict[str, str], list[str]]:
    options, words = {}, [argument.text for argument in reversed(arguments)]
    while words and words[-1].startswith("-"):
        letters = words.pop()[1:]
        for index, letter in enumerate(letters):
            if letter in value_flags:
                options[letter] = letters[index + 1 :] or (words.pop() if words else "")
                break
            options[letter] = ""
    return options, words[::-1]


def _open_input_stream(options: dict[str, str], invocation: ShellInvocation) -> InputStream:
    descriptor = options.get("u", "0")
    stream = (
        invocation.context.stdin if descriptor == "0" else None
    ) or invocation.get_input_stream(descriptor)
    invocation.visitor.record_sink(
        stream.value.sources, "use", invocation.context.site, invocation.step_index
    )
    invocation.interpreter.last_read = stream
    return stream


def _get_delimiter(options: dict[str, str]) -> str:
    return options.get("d", "\n")[:1] or "\0"


def _read_next_line(stream: InputStream, options: dict[str, str]) -> tuple[str, bool | None]:
    """Consume one line of `stream`, and return (line, whether `read` succeeds).

    The second item is None if the exit status is unknown. `options` holds the options of `read`.
    """
    text = stream.value.text
    if "n" in options or "N" in options:
        stream.offset = len(text)
        stream.value = AbstractString(text + UNKNOWN, stream.value.sources)
    if stream.offset >= len(text):
        return ("", False) if stream.value.is_known else (UNKNOWN, None)
    end = text.find(_get_delimiter(options), stream.offset)
    line = text[stream.offset : end] if end >= 0 else text[stream.offset :]
    stream.offset += len(line) + 1
    return line, None if UNKNOWN in line else end >= 0
