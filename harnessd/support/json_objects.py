"""Parse JSON settings files whose top-level value is an object."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from harnessd.support.errors import HarnessError
from harnessd.support.files import BOM, read_text_verbatim


class InvalidJsonError(ValueError):
    """A JSON document is malformed or has an unexpected structure."""

    def __init__(self, cause: str, line_number: int | None = None) -> None:
        super().__init__(cause)
        self.line_number = line_number

    def format_located_message(self, path: Path) -> str:
        return f"{path}:{self.line_number}: {self}" if self.line_number else f"{path}: {self}"


def parse_json_object(text: str) -> dict[str, Any]:
    """Parse `text` as a JSON object, or raise InvalidJsonError. Blank text is an empty object."""
    if "\0" in text:
        raise InvalidJsonError("not UTF-8 text")
    try:
        document = json.loads(
            text.removeprefix(BOM).rstrip() or "{}", parse_constant=_reject_constant
        )
    except json.JSONDecodeError as error:
        raise InvalidJsonError(
            f"not valid JSON ({error.msg}; comments and trailing commas are not allowed)",
            error.lineno,
        ) from None
    except RecursionError:
        raise InvalidJsonError("nested too deeply") from None
    if not isinstance(document, dict):
        raise InvalidJsonError("not a JSON object", 1)
    return document


def load_json_object(path: Path) -> dict[str, Any]:
    """Return the JSON object in `path`, or an empty dict if the file is missing.

    Raise HarnessError if the file is unreadable or is not a JSON object.
    """
    try:
        return parse_json_object(read_text_verbatim(path) or "")
    except InvalidJsonError as error:
        raise HarnessError(f"{error.format_located_message(path)}. Fix the file.") from None


def find_nested_value(document: Any, keys: Sequence[str]) -> Any:
    """Return the value at the key path `keys` in `document`, or None if there is none."""
    for key in keys:
        document = document.get(key) if isinstance(document, dict) else None
    return document


def _reject_constant(constant: str) -> None:
    raise InvalidJsonError(f"not valid JSON (`{constant}` is not a value)")
