"""Recognize source files, and count their lines of code."""

import os
import re
from functools import cache

from harnessd.support.files import BOM

_DOUBLE_QUOTED = r'"(?:[^"\\\n]|\\.)*+"?'
_SINGLE_QUOTED = r"'(?:[^'\\\n]|\\.)*+'?"
_CHARACTER_LITERAL = (
    r"'(?:[^'\\\n]|\\[^'\n]{1,9}|\\')'"  # a lone quote may be a lifetime or a prime
)
_TRIPLE_QUOTED = r'"""(?:[^"\\]|\\.|"(?!""))*+(?:""")?' + r"|'''(?:[^'\\]|\\.|'(?!''))*+(?:''')?"
_BACKTICK_QUOTED = r"`(?:[^`\\]|\\.)*+`?"
_BLOCK_COMMENT = r"/\*.*?(?:\*/|\Z)"
_C_COMMENT = rf"//[^\n]*|{_BLOCK_COMMENT}"
_HASH_COMMENT = r"(?<!\S)#[^\n]*"

# The (comment, string) patterns by suffix. Strings are matched so that a comment marker inside one
# is not taken for a comment.
_LANGUAGE_FAMILIES = {
    "py pyi": (r"#[^\n]*", f"{_TRIPLE_QUOTED}|{_DOUBLE_QUOTED}|{_SINGLE_QUOTED}"),
    "js jsx mjs cjs ts tsx mts cts vue svelte": (
        _C_COMMENT,
        rf"{_DOUBLE_QUOTED}|{_SINGLE_QUOTED}|{_BACKTICK_QUOTED}|\\.",
    ),
    "go": (_C_COMMENT, f"{_DOUBLE_QUOTED}|{_CHARACTER_LITERAL}|`[^`]*`?"),
    "c h cc cpp cxx hpp hh m mm cs java kt kts scala swift rs zig": (
        _C_COMMENT,
        f"{_TRIPLE_QUOTED}|{_DOUBLE_QUOTED}|{_CHARACTER_LITERAL}",
    ),
    "dart groovy": (_C_COMMENT, f"{_TRIPLE_QUOTED}|{_DOUBLE_QUOTED}|{_SINGLE_QUOTED}"),
    "php": (rf"{_C_COMMENT}|#(?!\[)[^\n]*", f"{_DOUBLE_QUOTED}|{_SINGLE_QUOTED}"),
    "rb": (
        rf"{_HASH_COMMENT}|(?<![^\n])=begin\b.*?(?:\n=end|\Z)",
        f"{_DOUBLE_QUOTED}|{_SINGLE_QUOTED}",
    ),
    "sh bash zsh pl pm r jl": (_HASH_COMMENT, f"{_DOUBLE_QUOTED}|{_SINGLE_QUOTED}"),
    "ex exs": (
        rf"{_HASH_COMMENT}|@(?:module|type)?doc (?:~[sS])?(?:{_TRIPLE_QUOTED})",
        f"{_TRIPLE_QUOTED}|{_DOUBLE_QUOTED}",
    ),
    "sql": (rf"--[^\n]*|{_BLOCK_COMMENT}", _SINGLE_QUOTED),
    "lua": (r"--\[\[.*?(?:\]\]|\Z)|--[^\n]*", f"{_DOUBLE_QUOTED}|{_SINGLE_QUOTED}"),
}
_SYNTAX_BY_SUFFIX = {
    f".{suffix}": syntax
    for suffixes, syntax in _LANGUAGE_FAMILIES.items()
    for suffix in suffixes.split()
}
_GENERATED_PATH_PATTERN = re.compile(
    r"(?:^|/)(?:node_modules|vendor|third_party|migrations|\.git|\.next|\.turbo|\.?venv|site-packages)/"
    r"|^(?:(?:apps|packages|libs)/[^/]+/)?(?:dist|build|target|coverage)/"
    r"|[._](?:generated|gen|min|pb|pb2|pb2_grpc|g)\.\w+$"
)


def is_source_file(relative_path: str) -> bool:
    """Return whether `relative_path` in a project is source code, not generated or vendored."""
    return _get_suffix(relative_path) in _SYNTAX_BY_SUFFIX and not _GENERATED_PATH_PATTERN.search(
        relative_path
    )


def count_code_lines(path: str, text: str) -> int:
    return len(list_code_line_numbers(path, text))


def list_code_line_numbers(path: str, text: str) -> list[int]:
    """Return the 1-based numbers of the lines of `text` that are not blank, comment or docstring.

    The suffix of `path` selects the language.
    """
    suffix = _get_suffix(path)
    text = text.removeprefix(BOM).replace("\r\n", "\n")
    fragments, position, bracket_depth = [], 0, 0
    for match in _compile_scanner(suffix).finditer(text):
        preceding_code, position = text[position : match.start()], match.end()
        is_dropped = match.lastgroup == "comment"
        if suffix.startswith(".py"):
            bracket_depth += sum(map(preceding_code.count, "([{")) - sum(
                map(preceding_code.count, ")]}")
            )
            earlier_lines, newline, line_prefix = preceding_code.rpartition("\n")
            begins_statement = (
                (newline or match.start() == len(preceding_code))
                and bracket_depth <= 0
                and not earlier_lines.endswith("\\")
            )
            if begins_statement and line_prefix.strip() in ("", "r", "u"):
                preceding_code, is_dropped = earlier_lines + newline, True
        fragments += [preceding_code, "\n" * match[0].count("\n") if is_dropped else match[0]]
    lines = "".join([*fragments, text[position:]]).split("\n")
    return [number for number, line in enumerate(lines, 1) if line.strip()]


def _get_suffix(path: str) -> str:
    return os.path.splitext(path)[1].lower()


@cache
def _compile_scanner(suffix: str) -> re.Pattern[str]:
    comments, strings = _SYNTAX_BY_SUFFIX[suffix]
    return re.compile(f"(?P<comment>{comments})|{strings}", re.DOTALL)
