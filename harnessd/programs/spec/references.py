"""The arguments of a verb: references to operands, option values, variables and literal text."""

import re
from collections.abc import Callable

from harnessd.model.values import AbstractString
from harnessd.programs.context import CommandContext

type Reference = Callable[[CommandContext], list[AbstractString]]

_RANGE_PATTERN = re.compile(r"\$(-?[1-9]\d*)(\.\.(-?[1-9]\d*)?)?")
_LIST_REFERENCES: dict[str, Reference] = {
    "$@": lambda context: list(context.operands),
    "$*": lambda context: list(context.command.argv[1:]),
    "$--": lambda context: (
        []
        if context.args.separator_index is None
        else context.args.operands[context.args.separator_index :]
    ),
    "$<": lambda context: [context.command.stdin] if context.command.stdin else [],
}


def compile_reference(token: str) -> Reference:
    """Compile the reference `token` into a function from a command context to values.

    `a|b` selects the first alternative that has a value, `a+.gz` appends a suffix, and `a~REGEX`
    extracts the capture group of REGEX.
    """
    if token[0] not in "$-":
        return _compile_single_reference(token)
    # A `~` directly after `|` is the home directory, not the start of a regex.
    token, *expression = re.split(r"(?<!\|)~", token, maxsplit=1)
    token, _, suffix = token.partition("+")
    alternatives = [_compile_single_reference(alternative) for alternative in token.split("|")]
    extraction_pattern = re.compile(expression[0]) if expression else None

    def resolve_reference(context: CommandContext) -> list[AbstractString]:
        values = next(filter(None, (alternative(context) for alternative in alternatives)), [])
        if extraction_pattern:
            matches = ((extraction_pattern.search(value.text), value) for value in values)
            values = [
                AbstractString(match[match.lastindex or 0], value.sources)
                for match, value in matches
                if match
            ]
        return (
            [AbstractString(value.text + suffix, value.sources) for value in values]
            if suffix
            else values
        )

    return resolve_reference


def _compile_single_reference(token: str) -> Reference:
    if token in _LIST_REFERENCES:
        return _LIST_REFERENCES[token]
    if match := _RANGE_PATTERN.fullmatch(token):
        first, last = int(match[1]), int(match[3] or -1) if match[2] else int(match[1])
        span = slice(first - 1 if first > 0 else first, last if last > 0 else last + 1 or None)
        return lambda context: context.operands[span]
    if token.startswith("$"):
        if not token[1:].isidentifier():
            raise ValueError(f"`{token}` is not a valid reference; expected $1, $2.., $@ or $NAME")
        return lambda context: (
            [context.command.env[token[1:]]] if token[1:] in context.command.env else []
        )
    if token.startswith("-") and token != "-":
        return lambda context: [value for value in context.args.list_values(token) if value.text]
    if token.startswith("~/"):
        return lambda context: [AbstractString(context.filesystem.paths.home + token[1:])]
    return lambda context: [AbstractString(token.removeprefix("="))]
