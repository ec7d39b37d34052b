"""Reversible file edits, which the manifest stores.

`apply_edit` and `revert_edit` map a file's text to its new text, and are idempotent. None stands
for a missing file.
"""

import re
from collections.abc import Iterator
from typing import Any

from msgspec import Struct, field

from harnessd.install import json_editor
from harnessd.install.json_editor import JsonKey
from harnessd.support.json_objects import (
    find_nested_value,
    parse_json_object,
)


class _FileEditBase(Struct, frozen=True):
    """Each subclass declares a `tag`, its `type` in manifest.json, which must not change.

    msgspec rejects the `FileEdit` union if a tag is missing or duplicated.
    """

    path: str  # relative to the project, or absolute
    # Shown in the plan. A later edit with the same path and label replaces this one.
    label: str = field(name="name")


class ManagedFile(_FileEditBase, frozen=True, tag="OwnFile"):
    """A whole file. It is not overwritten or removed once the user has changed it."""

    content: str

    def apply_edit(self, text: str | None) -> str:
        return self.content if text is None else text

    def revert_edit(self, text: str | None) -> str | None:
        return None if text == self.content else text


class MarkedBlock(_FileEditBase, frozen=True, tag="Block"):
    """Lines between two markers, appended to a file. They stay if the user changes them."""

    begin_marker: str = field(name="begin")
    body: str
    end_marker: str = field(name="end")

    def apply_edit(self, text: str | None) -> str:
        text = text or ""
        if self.begin_marker in text:
            return text
        newline = "\r\n" if "\r\n" in text else "\n"
        separator = "" if not text else newline if text.endswith("\n") else newline * 2
        return text + separator + "".join(line + newline for line in self._lines)

    def revert_edit(self, text: str | None) -> str | None:
        lines = r"\r?\n".join(map(re.escape, self._lines))
        return text and re.sub(rf"(?:(?<=\n)\r?\n)?{lines}(?:\r?\n)?", "", text)

    @property
    def _lines(self) -> list[str]:
        return [self.begin_marker, *self.body.splitlines(), self.end_marker]


class JsonKeyEdit(_FileEditBase, frozen=True, tag="JsonValue"):
    """One key in a JSON file. A value that the user changed stays, unless `is_managed`."""

    key_path: list[str] = field(name="keys")
    value: Any
    is_managed: bool = field(default=False, name="ours")

    def is_applied_in_document(self, document: dict[str, Any]) -> bool:
        return bool(find_nested_value(document, self.key_path) == self.value)

    def apply_edit(self, text: str | None) -> str:
        if (
            text
            and (current_value := find_nested_value(parse_json_object(text), self.key_path))
            is not None
        ):
            if current_value == self.value or not self.is_managed:
                return text
            text = json_editor.remove_value(text, self.key_path)
        return json_editor.insert_value(text or "", self.key_path, self.value)

    def revert_edit(self, text: str | None) -> str | None:
        if not text or (self.is_managed and self.key_path[-1] not in text):
            return text
        current_value = find_nested_value(parse_json_object(text), self.key_path)
        return (
            json_editor.remove_value(text, self.key_path)
            if current_value == self.value or (self.is_managed and current_value is not None)
            else text
        )


class HookEntries(_FileEditBase, frozen=True, tag="JsonHooks"):
    """One entry per event under `hooks`: a handler, or a group with its own `hooks` list.

    harnessd's handlers are those whose command or tool ends in `marker`. They are removed even if
    the user changed them, because they would not work afterwards.
    """

    marker: str = field(name="mark")
    entries: dict[str, dict[str, Any]]
    # Other keys that the file's format requires.
    required_keys: dict[str, Any] = field(default={}, name="frame")

    def apply_edit(self, text: str | None) -> str:
        text = text or ""
        for key, value in self.required_keys.items():
            text = JsonKeyEdit(self.path, key, [key], value).apply_edit(text)
        for event in self.list_outdated_events(parse_json_object(text)):
            text = json_editor.insert_value(
                self._remove_event_handlers(text, event),
                ["hooks", event],
                self.entries[event],
                append=True,
            )
        return text

    def revert_edit(self, text: str | None) -> str | None:
        if text and self.marker in text:
            for event in parse_json_object(text).get("hooks") or ():
                text = self._remove_event_handlers(text, event)
            if self.required_keys and parse_json_object(text) == self.required_keys:
                return "{}\n"
        return text

    def list_outdated_events(self, document: dict[str, Any]) -> list[str]:
        """Return the events in `self.entries` whose hook is missing or differs in `document`."""
        return [
            event
            for event, entry in self.entries.items()
            if not any(
                _matches_expected_value(actual_entry, entry)
                for actual_entry in _coerce_list(find_nested_value(document, ["hooks", event]))
            )
        ]

    def iter_handlers(
        self, document: dict[str, Any], event: str
    ) -> Iterator[tuple[list[JsonKey], dict[str, Any]]]:
        """Yield `(key path, handler)` for each harnessd handler of `event` in `document`.

        The key path addresses the value to delete to remove the handler: the whole entry, unless
        the entry has other handlers.
        """
        for index, entry in enumerate(_coerce_list(find_nested_value(document, ["hooks", event]))):
            group = _coerce_list(find_nested_value(entry, ["hooks"]))
            for handler_index, handler in enumerate(group or [entry]):
                if isinstance(handler, dict) and any(
                    str(value).endswith(self.marker) for value in handler.values()
                ):
                    group_keys: list[JsonKey] = ["hooks", handler_index] if len(group) > 1 else []
                    yield ["hooks", event, index, *group_keys], handler

    def _remove_event_handlers(self, text: str, event: str) -> str:
        while located_handler := next(self.iter_handlers(parse_json_object(text), event), None):
            text = json_editor.remove_value(text, located_handler[0])
        return text


FileEdit = ManagedFile | MarkedBlock | JsonKeyEdit | HookEntries


def _coerce_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def _matches_expected_value(actual: Any, expected: Any, key: str = "") -> bool:
    """Return whether `actual` equals `expected`, allowing longer timeouts and extra handlers."""
    if isinstance(expected, dict):
        has_same_keys = isinstance(actual, dict) and actual.keys() == expected.keys()
        return has_same_keys and all(
            _matches_expected_value(actual[key], value, key) for key, value in expected.items()
        )
    if isinstance(expected, list):
        return all(
            any(_matches_expected_value(item, value) for item in _coerce_list(actual))
            for value in expected
        )
    return (
        isinstance(actual, int | float) and actual >= expected
        if key.startswith("timeout")
        else bool(actual == expected)
    )
