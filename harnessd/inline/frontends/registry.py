"""Selects the frontend for a language, and caches recently parsed trees."""

from collections.abc import Callable
from functools import lru_cache

from harnessd.inline.ir import UNKNOWN_PLACEHOLDER, Node
from harnessd.model.values import UNKNOWN
lazy from harnessd.inline.frontends.javascript import lower_javascript, lower_typescript
lazy from harnessd.inline.frontends.perl import lower_perl
lazy from harnessd.inline.frontends.python import lower_python
lazy from harnessd.inline.frontends.ruby import lower_ruby

MAX_SOURCE_LENGTH = 300_000
_MAX_SMALL_SOURCE_LENGTH = 6000

# The lambdas defer each import, and the loading of its grammar, until the language is used.
_FRONTEND_LOADERS: dict[str, Callable[[], Callable[[str], Node]]] = {
    "python": lambda: lower_python,
    "javascript": lambda: lower_javascript,
    "typescript": lambda: lower_typescript,
    "ruby": lambda: lower_ruby,
    "perl": lambda: lower_perl,
}


def parse_source(language: str, source: str) -> Node | None:
    """Return the IR of `source`, or None if it has a syntax error or exceeds MAX_SOURCE_LENGTH."""
    if len(source) > MAX_SOURCE_LENGTH:
        return None
    is_small = len(source) <= _MAX_SMALL_SOURCE_LENGTH
    return (_parse_small_source if is_small else _parse_large_source)(language, source)


def _parse_source_uncached(language: str, source: str) -> Node | None:
    lower_source = _FRONTEND_LOADERS[language]()
    source = source.removeprefix("\ufeff").replace("\r\n", "\n")
    try:
        return lower_source(source.replace(UNKNOWN, UNKNOWN_PLACEHOLDER))
    except SyntaxError, ValueError, RecursionError, MemoryError:
        # Python's parser raises MemoryError for deep nesting.
        return None


_parse_small_source = lru_cache(maxsize=128)(_parse_source_uncached)
_parse_large_source = lru_cache(maxsize=12)(_parse_source_uncached)
