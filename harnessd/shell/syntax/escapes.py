"""Decode the escape sequences of ANSI-C quoting, `$'…'`."""

import re
import sys

from harnessd.model.values import UNKNOWN

_ESCAPE_PATTERN = re.compile(
    r"\\([0-7]{1,3}|x[\da-fA-F]{1,2}|u[\da-fA-F]{1,4}|U[\da-fA-F]{1,8}|c.|[abeEfnrtv\\'\"?])", re.A
)
_CONTROL_CHARACTERS = dict(zip("abeEfnrtv", "\a\b\x1b\x1b\f\n\r\t\v", strict=True))


def decode_ansi_c_escapes(text: str) -> str:
    """Return `text` with its escapes decoded and, as in bash, truncated at the first NUL."""
    return _ESCAPE_PATTERN.sub(_decode_escape, text).partition("\0")[0]


def _decode_escape(match: re.Match[str]) -> str:
    escape = match[1]
    if escape[0].isdigit():
        return chr(int(escape, 8) & 0xFF)
    if len(escape) == 1:
        return _CONTROL_CHARACTERS.get(escape, escape)
    if escape[0] == "c":
        return chr(ord(escape[1]) & 0x1F)
    code_point = int(escape[1:], 16)
    return (
        UNKNOWN
        if code_point > sys.maxunicode or 0xD800 <= code_point <= 0xDFFF
        else chr(code_point)
    )
