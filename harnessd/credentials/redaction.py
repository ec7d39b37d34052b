"""Redaction of credentials from text and commands."""

import re
from collections.abc import Iterable, Iterator
from functools import cache

from harnessd.credentials.variable_names import SECRET_NAME_WORDS, build_secret_word_pattern

MASK = "[masked by harnessd]"

_PRIVATE_KEY_PATTERN = (
    r"[A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----(?=[\s\S]{0,200}?[A-Za-z0-9+/]{40})"
    # Match to the END line or, if the key is truncated, as long as the lines look like base64.
    r"(?:(?:(?!-----)[\s\S]){40,20000}+-----END [A-Z ]{11,40}-----"
    r"|(?:[\s\S]{0,200}?[A-Za-z0-9+/=]{40})"
    r"(?:[A-Za-z0-9+/=]|(?:\s|\\n)[\s\d]{0,12}(?=[A-Za-z0-9+/]{40}))*+)"
)
# Token formats that are credentials in any context: a literal prefix, and a pattern for the rest.
_TOKEN_FORMATS = {
    "-----BEGIN ": _PRIVATE_KEY_PATTERN,
    "gh": r"[pousr]_[A-Za-z0-9]{36,}",
    "github_pat_": r"\w{50,}",
    "glpat-": r"[\w-]{20,}",
    "AKIA": r"[A-Z0-9]{16}\b",
    "ASIA": r"[A-Z0-9]{16}\b",
    "AIza": r"[\w-]{35}",
    "ya29.": r"[\w-]{30,}",
    "sk": (
        r"-(?:ant|proj|svcacct|or-v1)-[\w-]{20,}|-[A-Za-z0-9]{32,}|_(?:live|test)_[A-Za-z0-9]{16,}"
    ),
    "rk_": r"(?:live|test)_[A-Za-z0-9]{16,}",
    "whsec_": r"[A-Za-z0-9]{24,}",
    "xox": r"[abeprs]-[A-Za-z0-9-]{20,}",
    "hooks.slack.com/services/": r"T\w+/B\w+/\w{20,}",
    "npm_": r"[A-Za-z0-9]{36}",
    "pypi-": r"AgE[\w-]{47,}",
    "hf_": r"[A-Za-z0-9]{30,}",
    "SG.": r"[\w-]{20,}\.[\w-]{20,}",
    "dop_v1_": r"[a-f0-9]{64}",
    "hvs.": r"[\w-]{24,}",
    "AGE-SECRET-KEY-1": r"[A-Z0-9]{58}",
    "eyJ": r"[\w-]{10,}+\.eyJ[\w-]{10,}+\.[\w-]{10,}",
}
# Examples from documentation, and identifiers made of words. The last alternative is the signature
# of the standard example JWT.
_PLACEHOLDER_PATTERN = re.compile(
    r"(?i:example|placeholder|redacted|x{8}|[_-]your[_-])|(?:[-_][a-z]{3,12}){3}\b"
    r"|SflKxwRJSMeKKF2QT4fwpMeJf36POk6yJV_adQssw5c"
)


@cache
def _compile_token_pattern(prefix: str) -> re.Pattern[str]:
    """Compile the regex that matches credential tokens starting with `prefix`.

    `prefix` must be at a word boundary or follow an escape sequence. The regex begins with the
    literal prefix so that the engine can use its fast prefix search.
    """
    literal = re.escape(prefix)
    # After a JSON escape, an ANSI color code or a percent-encoded byte.
    after_escape = rf"(?<=(?:\\[nrt]|[\[\d][mK]){literal})|(?<=%\w\w{literal})"
    boundary = "" if prefix[0] == "-" else rf"(?:(?<![A-Za-z0-9]{literal})|{after_escape})"
    return re.compile(f"{literal}{boundary}(?:{_TOKEN_FORMATS[prefix]})", re.ASCII)


_VALUE_PATTERN = r"""(?:"[^"]*"?|'[^']*'?|[^\s"';&|]+)"""
_SECRET_NAME_PATTERN = build_secret_word_pattern("authorization", "cookie")
# In a command, the preceding text also identifies a credential. Each alternative captures that
# text, which is kept.
_CREDENTIAL_CONTEXT_PATTERN = re.compile(
    r"(://[^\s/:@]{0,100}:)[^\s/]+(?=@)"
    r"|(\b(?:bearer|basic) )[^\s\"']{6,}"
    r"|((?:authorization|cookie): *)[^\"'\n]+"
    rf"|({_SECRET_NAME_PATTERN}[\w-]{{0,20}}[\"']?(?: *= *|: *)){_VALUE_PATTERN}"
    rf"|((?:--[\w-]{{0,20}}{_SECRET_NAME_PATTERN}|_{_SECRET_NAME_PATTERN}"
    rf"|\bpassword|identified by) +){_VALUE_PATTERN}"
    r"|((?<!\S)(?:-u|--user)[ =]*[\"']?[^\s:]{1,100}:)\S+"
    rf"|(\b(?:mysql\w*|mariadb|sshpass|login|mongosh)\b[^|;&\n]{{0,200}}? -p ?){_VALUE_PATTERN}"
    rf"|(\bredis-cli\b[^|;&\n]{{0,200}}? -a ){_VALUE_PATTERN}"
    rf"|(\bsecret (?:set|put|create)\b[^|;&\n]{{0,200}}?"
    rf" (?:-b|--body|--value)[ =]){_VALUE_PATTERN}",
    re.IGNORECASE,
)
# Every match of that pattern contains one of these, and a substring search is much faster.
_CONTEXT_HINTS = (
    *SECRET_NAME_WORDS,
    "cookie",
    *("@", "bearer ", "basic ", "identified by", "-u", " -p", " -a "),
)


def list_credentials(text: str, secret_values: Iterable[str] = ()) -> list[str]:
    """Return the tokens of known formats and the `secret_values` that occur in `text`."""
    return [text[start:end] for start, end in _iter_credential_spans(text, secret_values)]


def mask_credentials(text: str, secret_values: Iterable[str] = ()) -> str:
    """Return `text` with tokens of known formats and `secret_values` replaced by MASK."""
    pieces, position = [], 0
    for start, end in sorted(_iter_credential_spans(text, secret_values)):
        if start >= position:
            pieces += [text[position:start], MASK]
        position = max(position, end)
    return "".join([*pieces, text[position:]])


def _iter_credential_spans(text: str, secret_values: Iterable[str]) -> Iterator[tuple[int, int]]:
    for prefix in filter(text.__contains__, _TOKEN_FORMATS):
        yield from (
            match.span()
            for match in _compile_token_pattern(prefix).finditer(text)
            if not _PLACEHOLDER_PATTERN.search(match[0])
        )
    for value in filter(None, secret_values):
        offset = text.find(value)
        while offset >= 0:
            yield offset, offset + len(value)
            offset = text.find(value, offset + len(value))


def redact_command(command: str, secret_values: Iterable[str] = ()) -> str:
    """Mask `secret_values`, known token formats and credential arguments in `command`."""
    lowered = command.casefold()
    if any(hint in lowered for hint in _CONTEXT_HINTS):
        command = _CREDENTIAL_CONTEXT_PATTERN.sub(
            lambda match: match[match.lastindex or 0] + "***", command
        )
    return mask_credentials(command, secret_values)
