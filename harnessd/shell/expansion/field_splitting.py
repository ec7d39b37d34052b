"""Split expanded text into fields at the characters of IFS."""

import re
from typing import Literal

from msgspec import Struct

from harnessd.model.values import AbstractString, TaintSource
from harnessd.shell.expansion.globs import escape_glob
from harnessd.shell.limits import MAX_WORDS, build_limit_error

DEFAULT_SEPARATORS = " \t\n"


class FieldSegment(Struct, frozen=True):
    text: str
    # quoted: literal. bare: subject to globbing. expanded: subject to field splitting and globbing.
    # break: separates the items of an array.
    kind: Literal["quoted", "bare", "expanded", "break"]
    sources: tuple[TaintSource, ...] = ()


FIELD_BREAK = FieldSegment(" ", "break")


def join_segments(segments: list[FieldSegment]) -> AbstractString:
    if len(segments) == 1:
        return AbstractString(segments[0].text, segments[0].sources)
    sources = dict.fromkeys(source for segment in segments for source in segment.sources)
    return AbstractString("".join([segment.text for segment in segments]), tuple(sources))


def build_glob_pattern(segments: list[FieldSegment]) -> str:
    """Join `segments` into a glob pattern, with the quoted ones escaped."""
    return "".join(
        [
            escape_glob(segment.text) if segment.kind == "quoted" else segment.text
            for segment in segments
        ]
    )


def split_text(text: str, separators: str, max_split_count: int = MAX_WORDS) -> list[str]:
    """Split `text` at `separators`, at most `max_split_count` times.

    Consecutive whitespace separators count as one. Every other separator ends a field.
    """
    if not separators:
        return [text]
    blanks = re.escape("".join(char for char in separators if char in DEFAULT_SEPARATORS))
    padding = f"[{blanks}]*+" if blanks else ""
    separator_regex = f"{padding}[{re.escape(separators)}]{padding}" + (
        f"|[{blanks}]++" if blanks else ""
    )
    return re.split(separator_regex, text, maxsplit=max_split_count) if max_split_count else [text]


def split_fields(segments: list[FieldSegment], separators: str) -> list[list[FieldSegment]]:
    """Apply field splitting to `segments`, and return the non-empty fields.

    Only segments of kind `expanded` are split at `separators`.
    """
    fields: list[list[FieldSegment]] = [[]]
    for segment in segments:
        if segment.kind == "break":
            fields.append([])
        elif segment.kind != "expanded":
            fields[-1].append(segment)
        else:
            for index, text in enumerate(split_text(segment.text, separators)):
                if index:
                    fields.append([])
                if text:
                    fields[-1].append(FieldSegment(text, "bare", segment.sources))
        if len(fields) > MAX_WORDS:
            raise build_limit_error(MAX_WORDS, "words in one command")
    return [field for field in fields if field]
