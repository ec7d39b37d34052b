"""Insert and remove values in JSON text, preserving all other bytes.

No JSON library preserves formatting.
"""

import json
import re
from collections.abc import Sequence
from typing import NamedTuple

from harnessd.support.files import BOM
from harnessd.support.json_objects import InvalidJsonError, parse_json_object

_SEPARATOR_PATTERN = re.compile(r"[\s,:\ufeff]*")
_INDENT_PATTERN = re.compile(r"[ \t]*")
_decode_value = json.JSONDecoder().raw_decode

JsonKey = str | int


class _MemberSpan(NamedTuple):
    key: JsonKey
    start_offset: int
    value_offset: int
    end_offset: int


def insert_value(text: str, keys: Sequence[str], value: object, *, append: bool = False) -> str:
    """Return `text` with `value` at the missing key path `keys`, creating parent objects.

    With `append`, add `value` to the list at `keys` instead.
    """
    parse_json_object(text)
    if not text.removeprefix(BOM).strip():
        text += "{}\n"
    open_offset = _skip_separators(text, 0)
    for depth, key in enumerate(keys):
        if not (member := _find_member(text, open_offset, key)):
            value = [value] if append else value
            for parent in reversed(keys[depth + 1 :]):
                value = {parent: value}
            return _append_member(text, open_offset, key, value)
        open_offset = member.value_offset
        bracket, kind = ("[", "a list") if depth == len(keys) - 1 else ("{", "an object")
        if text[open_offset] != bracket:
            raise InvalidJsonError(
                f"`{'.'.join(keys[: depth + 1])}` must be {kind}",
                text.count("\n", 0, open_offset) + 1,
            )
    return _append_member(text, open_offset, None, value)


def remove_value(text: str, keys: Sequence[JsonKey]) -> str:
    """Return `text` without the existing value at `keys`, and without parents left empty."""
    open_offsets = [_skip_separators(text, 0)]
    for key in keys[:-1]:
        parent = _find_member(text, open_offsets[-1], key)
        assert parent
        open_offsets.append(parent.value_offset)
    for open_offset, key in zip(reversed(open_offsets), reversed(keys), strict=True):
        members, close_offset = _scan_members(text, open_offset)
        index = max(index for index, member in enumerate(members) if member.key == key)
        if index:
            return text[: members[index - 1].end_offset] + text[members[index].end_offset :]
        if len(members) > 1:
            return text[: members[0].start_offset] + text[members[1].start_offset :]
    return text[: open_offset + 1] + text[close_offset:]


def _skip_separators(text: str, offset: int) -> int:
    return _SEPARATOR_PATTERN.match(text, offset).end()  # type: ignore[union-attr]


def _scan_members(text: str, open_offset: int) -> tuple[list[_MemberSpan], int]:
    """Return the members of the container at `open_offset`, and its closing bracket's offset."""
    members: list[_MemberSpan] = []
    start = _skip_separators(text, open_offset + 1)
    while text[start] not in "]}":
        key, value = len(members), start
        if text[open_offset] == "{":
            key, end = _decode_value(text, start)
            value = _skip_separators(text, end)
        members.append(_MemberSpan(key, start, value, _decode_value(text, value)[1]))
        start = _skip_separators(text, members[-1].end_offset)
    return members, start


def _find_member(text: str, open_offset: int, key: JsonKey) -> _MemberSpan | None:
    """Return the last member named `key` in the container at `open_offset`, or None."""
    return {member.key: member for member in _scan_members(text, open_offset)[0]}.get(key)


def _get_line_indent(text: str, offset: int) -> str:
    return _INDENT_PATTERN.match(text, text.rfind("\n", 0, offset) + 1)[0]  # type: ignore[index]


def _append_member(text: str, open_offset: int, key: str | None, value: object) -> str:
    """Return `text` with `value` appended to the JSON container at `open_offset`.

    `key` is the member name for an object, or None for an array.
    """
    members, close_offset = _scan_members(text, open_offset)
    label = "" if key is None else f"{json.dumps(key, ensure_ascii=False)}: "
    if members and "\n" not in text[open_offset : members[0].start_offset]:
        end_offset = members[-1].end_offset
        member = label + json.dumps(value, ensure_ascii=False)
        return f"{text[:end_offset]}, {member}{text[end_offset:]}"
    newline = "\r\n" if "\r\n" in text else "\n"
    indent = match[1] if (match := re.search(r'\n([ \t]+)"', text)) else "  "
    line_indent = (
        _get_line_indent(text, members[0].start_offset)
        if members
        else _get_line_indent(text, open_offset) + indent
    )
    lines = f"\n{label}{json.dumps(value, indent=indent, ensure_ascii=False)}".replace(
        "\n", newline + line_indent
    )
    if members:
        return f"{text[: members[-1].end_offset]},{lines}{text[members[-1].end_offset :]}"
    closing_indent = _get_line_indent(text, open_offset)
    return f"{text[: open_offset + 1]}{lines}{newline}{closing_indent}{text[close_offset:]}"
