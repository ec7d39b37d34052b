"""Brace expansion, which precedes all other expansions and applies only to unquoted text."""

import re

lazy import bracex

from harnessd.shell.limits import (
    ITEM_COST,
    MAX_BRACE_RANGE,
    MAX_NESTING,
    MAX_WORDS,
    WorkCounter,
    build_limit_error,
)
from harnessd.shell.syntax.nodes import Parameter, Text, WordPart

_UNKNOWN_NUMBER = Parameter("?", is_quoted=True)
_RANGE_PATTERN = re.compile(r"\{(-?\d{1,18})\.\.(-?\d{1,18})\}")


def expand_braces(
    parts: tuple[WordPart, ...], text_counter: WorkCounter
) -> list[tuple[WordPart, ...]]:
    """Apply brace expansion to `parts`, and return one tuple of parts per resulting word."""
    if not any(type(part) is Text and not part.is_quoted and "{" in part.text for part in parts):
        return [parts]
    replaced_parts: list[WordPart] = []

    def add_placeholder(part: WordPart) -> str:
        replaced_parts.append(part)
        return f"\0{len(replaced_parts) - 1}\0"  # the parser removes NUL from shell text

    def replace_long_range(match: re.Match[str]) -> str:
        is_too_long = abs(int(match[1]) - int(match[2])) > MAX_BRACE_RANGE
        return add_placeholder(_UNKNOWN_NUMBER) if is_too_long else match[0]

    text = "".join(
        part.text if type(part) is Text and not part.is_quoted else add_placeholder(part)
        for part in parts
    )
    if "," not in text and ".." not in text:
        return [parts]
    if text.count("{") > MAX_NESTING:
        raise build_limit_error(MAX_NESTING, "braces in one word")
    words = []
    try:
        for word in bracex.iexpand(
            _RANGE_PATTERN.sub(replace_long_range, text), keep_escapes=True, limit=MAX_WORDS
        ):
            text_counter.consume_units(len(word) + ITEM_COST)
            chunks = enumerate(word.split("\0"))
            words.append(
                tuple(
                    replaced_parts[int(chunk)] if index % 2 else Text(chunk)
                    for index, chunk in chunks
                    if chunk
                )
            )
    except (bracex.ExpansionLimitException, ValueError, OverflowError) as error:
        raise build_limit_error(MAX_WORDS, "words from braces") from error
    return words
