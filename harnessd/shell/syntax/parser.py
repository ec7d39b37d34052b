"""The entry points for parsing shell text, with a cache of recent syntax trees."""

import re
from contextlib import suppress
from functools import lru_cache

from harnessd.shell.limits import MAX_SOURCE_LENGTH, MAX_TOKENS, WorkCounter, build_limit_error
from harnessd.shell.syntax.lexer import Lexer
from harnessd.shell.syntax.nodes import EMPTY_SEQUENCE, Node, ShellSyntaxError

# A tree needs many times the memory of its text, so the cache holds few long texts.
_MAX_SHORT_TEXT_LENGTH = 1_000
_MAX_CACHED_TEXT_LENGTH = 64_000
# CRLF after a backslash is kept, because bash does not treat it as a line continuation.
_CRLF_PATTERN = re.compile(r"(?<!\\)\r\n")


def parse_shell(text: str) -> Node:
    """Return the syntax tree of `text`.

    Raises ShellSyntaxError if `text` is invalid, and LimitExceededError if it exceeds a limit.
    """
    if len(text) < _MAX_SHORT_TEXT_LENGTH:
        return _parse_short_text(text)
    return (
        _parse_long_text(text)
        if len(text) < _MAX_CACHED_TEXT_LENGTH
        else _parse_text_uncached(text)
    )


def parse_valid_prefix(text: str) -> Node:
    """Return the tree of the complete lines of `text` before its first syntax error.

    A shell runs these lines before it reports the error. The result is EMPTY_SEQUENCE if there are
    none.
    """
    lexer = _build_lexer(text)
    with suppress(ShellSyntaxError):
        lexer.parse_commands()
    with suppress(ShellSyntaxError):
        return parse_shell(lexer.cursor.text[: lexer.complete_offset])
    return EMPTY_SEQUENCE


def _build_lexer(text: str) -> Lexer:
    if len(text) > MAX_SOURCE_LENGTH:
        raise build_limit_error(MAX_SOURCE_LENGTH, "characters of shell text")
    text = text.removeprefix("\ufeff").replace("\0", "")
    text = _CRLF_PATTERN.sub("\n", text) if "\r" in text else text
    return Lexer(text, WorkCounter(MAX_TOKENS, "words and operators"))


def _parse_text_uncached(text: str) -> Node:
    return _build_lexer(text).parse_commands()


_parse_short_text = lru_cache(maxsize=256)(_parse_text_uncached)
_parse_long_text = lru_cache(maxsize=6)(_parse_text_uncached)
