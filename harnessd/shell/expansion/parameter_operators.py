"""The `${name…}` operators that transform text: slices, case changes, trims and replacements."""

import re
import shlex
from collections.abc import Sequence

from harnessd.model.values import UNKNOWN
from harnessd.shell.expansion.globs import Matcher, build_glob_matcher, find_literal_text
from harnessd.shell.limits import MAX_MATCH_LENGTH, WorkCounter

_SLICE_PATTERN = re.compile(r"\s*\(?(-?\d{1,9})?\)?\s*(?::\s*(-?\d{1,9})\s*)?")


def apply_slice[Item](items: Sequence[Item], expression: str) -> Sequence[Item] | None:
    """Return the `offset:length` slice of `items`, or None if `expression` is not literal."""
    match = _SLICE_PATTERN.fullmatch(expression)
    if not match:
        return None
    offset = int(match[1] or 0)
    tail = items[offset:] if offset >= -len(items) else items[:0]
    return tail[: int(match[2])] if match[2] else tail


def apply_text_operator(
    text: str, operator: str, operands: list[str], text_counter: WorkCounter
) -> str:
    """Return `text` transformed by `operator`, or UNKNOWN if it cannot be resolved statically.

    `operands[0]` is a pattern, except for `:` (numbers) and `@` (a letter).
    """
    result = _compute_operator_result(text, operator, operands, text_counter)
    # An unknown part may contain the match, so a result without that part is not reliable.
    return UNKNOWN if result is None or (UNKNOWN in text and UNKNOWN not in result) else result


def _compute_operator_result(
    text: str, operator: str, operands: list[str], text_counter: WorkCounter
) -> str | None:
    operand = operands[0]
    if operator == ":":
        part = None if UNKNOWN in text else apply_slice(text, operand)
        return None if part is None else str(part)
    if operator == "@":
        return {"Q": shlex.quote(text), "U": text.upper(), "L": text.lower()}.get(operand)
    if operator in ("^", "^^", ",", ",,"):
        end = len(text) if len(operator) == 2 else 1
        return (
            None
            if operand
            else (text[:end].upper() if "^" in operator else text[:end].lower()) + text[end:]
        )
    if (
        operator in ("/", "//")
        and (literal := find_literal_text(operand))
        and UNKNOWN not in literal
    ):
        text_counter.consume_units(text.count(literal) * len(operands[1]))
        return text.replace(literal, operands[1], 1 if operator == "/" else -1)
    matcher = build_glob_matcher(operand)
    if not operator or matcher is None or len(text) > MAX_MATCH_LENGTH:
        return None
    text_counter.consume_units(len(text) ** 2)
    if operator in ("/", "//"):
        return _replace_matches(text, matcher, operands[1], operator == "//", text_counter)
    return _replace_affix(text, matcher, operator, operands[1] if operator[0] == "/" else "")


def _replace_affix(text: str, matcher: Matcher, operator: str, replacement: str) -> str:
    lengths = range(len(text) + 1)
    for length in reversed(lengths) if len(operator) == 2 else lengths:
        if "#" in operator and matcher(text[:length]):
            return replacement + text[length:]
        if "%" in operator and matcher(text[len(text) - length :]):
            return text[: len(text) - length] + replacement
    return text


def _replace_matches(
    text: str, matcher: Matcher, replacement: str, replaces_all: bool, text_counter: WorkCounter
) -> str:
    result, start = "", 0
    while start < len(text):
        text_counter.consume_units((len(text) - start) ** 2 + len(replacement))
        end = next((end for end in range(len(text), start, -1) if matcher(text[start:end])), None)
        if end and not replaces_all:
            return result + replacement + text[end:]
        result += replacement if end else text[start]
        start = end or start + 1
    return result
