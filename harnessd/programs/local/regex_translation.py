"""Translates the regex dialects of search tools to Python syntax."""

import re
from typing import Literal

from harnessd.model.values import UNKNOWN

type RegexSyntax = Literal["fixed", "basic", "extended"]

_POSIX_CLASSES = {
    "alnum": "a-zA-Z0-9",
    "alpha": "a-zA-Z",
    "blank": r" \t",
    "digit": "0-9",
    "lower": "a-z",
    "space": r"\s",
    "upper": "A-Z",
    "xdigit": "0-9a-fA-F",
}
_TOKEN_PATTERN = re.compile(r"\[\^?\]?(?:\[:\w+:\]|[^\]]){0,200}+\]|\\.|.", re.DOTALL)
_MAX_QUANTIFIERS = 3


def translate_regex(pattern: str, syntax: RegexSyntax) -> str | None:
    """Return `pattern` as a Python regex, or None if it has no equivalent or is unresolved."""
    if UNKNOWN in pattern:
        return None
    if syntax == "fixed":
        return re.escape(pattern)
    try:
        expression = "".join(
            _translate_token(token, syntax) for token in _TOKEN_PATTERN.findall(pattern)
        )
        re.compile(expression)
    except KeyError, re.error, RecursionError, OverflowError:
        return None
    return expression


def _translate_token(token: str, syntax: RegexSyntax) -> str:
    if token == "[":
        raise re.error("unterminated bracket expression")
    if token[0] == "[":
        bracket_body = token[1:].replace("\\", "\\\\") if syntax == "basic" else token[1:]
        bracket_body = re.sub(r"\[:(\w+):\]", lambda match: _POSIX_CLASSES[match[1]], bracket_body)
        return "[" + re.sub(r"(?<!\\)[\[&~|]", r"\\\g<0>", bracket_body)
    if token in (r"\<", r"\>"):
        return r"\b"
    if syntax == "basic" and token[-1] in "|(){}+?":
        return token[1:] or "\\" + token
    return token


def is_cheap_regex(expression: str) -> bool:
    """Return whether `expression` matches short lines without excessive backtracking.

    It may have no repeated group and at most `_MAX_QUANTIFIERS` quantifiers.
    """
    quantifier_count = sum(map(expression.count, "*+{?")) - expression.count("(?")
    return quantifier_count <= _MAX_QUANTIFIERS and not re.search(r"\)[*+{]", expression)
