"""Decode bytes, and escape and shorten untrusted text for display."""

import re
from collections.abc import Sequence

from harnessd.model.values import UNKNOWN

# Control characters, line and paragraph separators, direction overrides and lone surrogates.
_UNSAFE_CHARACTER_PATTERN = re.compile(
    "[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
)


def escape_control_characters(text: str, max_length: int | None = None) -> str:
    """Truncate `text` to `max_length` characters, if given, and escape its control characters.

    The result is one line, which cannot forge another line or send commands to a terminal.
    """
    if max_length is not None and len(text) > max_length:
        text = text[:max_length] + "…"
    if text.isprintable():
        return text
    return _UNSAFE_CHARACTER_PATTERN.sub(
        lambda match: match[0].encode("unicode_escape").decode(), text
    ).replace(UNKNOWN, "…")


def escape_multiline_text(text: str) -> str:
    """Escape the control characters in `text`, but keep its newlines and expand its tabs."""
    return "\n".join(map(escape_control_characters, text.expandtabs(4).split("\n")))


def format_truncated_list(items: Sequence[str], max_items: int, separator: str = ", ") -> str:
    """Join at most `max_items` of `items`, as in `a, b and 3 more` or `a; b; and 3 more`."""
    joined, omitted_count = separator.join(items[:max_items]), len(items) - max_items
    return (
        f"{joined}{separator.strip(', ')} and {omitted_count} more" if omitted_count > 0 else joined
    )


def build_slug(text: str) -> str:
    """Return a short file name for `text`, or "" if it has no letter or digit."""
    return "-".join(re.findall(r"[^\W_]+", text.lower()))[:50].rstrip("-")


def build_ascii_slug(text: str, max_length: int) -> str:
    """Join the runs of ASCII letters and digits in `text` with hyphens, in lowercase.

    The result is truncated to `max_length` characters.
    """
    return "-".join(re.findall(r"[a-z0-9]+", text.lower()))[:max_length]


def decode_text(data: bytes) -> str:
    """Decode `data` as UTF-8, dropping a byte order mark and replacing invalid bytes."""
    return data.decode("utf-8-sig", errors="replace")


def replace_surrogates(text: str) -> str:
    """Return `text` with U+FFFD characters in place of each lone surrogate.

    A file name that is not valid UTF-8 contains lone surrogates, which cannot be encoded as UTF-8.
    """
    return text.encode(errors="surrogatepass").decode(errors="replace")
