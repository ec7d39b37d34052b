"""Detection of a script's language from its content."""

import re

from harnessd.model.analysis import Language

_INTERPRETER_PATTERNS: dict[Language, str] = {
    "shell": r"(?:ba|da|z|k|mk|a)?sh",
    "python": r"(?:python|pypy)[\d.]*|uv",
    "typescript": r"tsx|ts-node|bun|deno",
    "javascript": r"node(?:js)?|zx",
    "ruby": r"ruby",
    "perl": r"perl",
}
_SHEBANG_PATTERN = re.compile(
    "|".join(rf"[/\s!](?P<{name}>{names})(?=\s|$)" for name, names in _INTERPRETER_PATTERNS.items())
)
_DOTENV_LINE_PATTERN = re.compile(
    r"""\s*+(?:(?:export )?\w++=(?:'[^']*+'|"[^"`(]*+"|[^\s`(;|<>]*+)\s*+)?(?:#.*)?"""
)


def find_shebang_language(text: str) -> Language | None:
    """Return the language that the shebang of `text` names, or None if it is unsupported.

    A script without a shebang is run as shell code.
    """
    if not text.startswith("#!"):
        return "shell"
    match = _SHEBANG_PATTERN.search(text[:200].partition("\n")[0])
    return next((language for language in _INTERPRETER_PATTERNS if match and match[language]), None)


def is_dotenv_text(text: str) -> bool:
    """Return whether `text` has only assignments and comments, as a `.env` file does."""
    return all(map(_DOTENV_LINE_PATTERN.fullmatch, text.splitlines()))
