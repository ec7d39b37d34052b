"""Reads and validates one policy file, and maps its keys to line numbers."""

import difflib
import re
import tomllib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from harnessd.model.powers import POWERS
from harnessd.policy.schema import Policy
from harnessd.support.errors import HarnessError

MAX_POLICY_BYTES = 1 << 20
_KEY_REGEX = r"""(?:[\w-]+|"[^"]*"|'[^']*')"""
_DOTTED_KEY_REGEX = rf"{_KEY_REGEX}(?:\s*\.\s*{_KEY_REGEX})*"
_HEADER_OR_KEY_PATTERN = re.compile(
    rf"\s*(?:(?P<open>\[\[?)\s*(?P<table>{_DOTTED_KEY_REGEX})\s*\]\]?\s*(?:#|$)"
    rf"|(?P<key>{_DOTTED_KEY_REGEX})\s*=)"
)


@dataclass(frozen=True)
class PolicyLayer:
    """One parsed policy file."""

    name: str  # "project", "user" or "preset NAME"
    path: Path
    text: str
    values: dict[str, Any]  # only the keys that the file sets

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")

    @cached_property
    def _line_numbers_by_key(self) -> dict[str, int]:
        return _index_key_lines(self.text)

    def find_line_number(self, key: str) -> int | None:
        """Return the line number of the dotted `key` or its nearest parent table, or None.

        An array entry is addressed by index, as in `rules.0`.
        """
        return _find_nearest_line(self._line_numbers_by_key, key)


def read_optional_text(path: Path) -> str | None:
    """Return the UTF-8 text of `path`, or None if the file does not exist.

    Raise HarnessError unless it is a readable, regular UTF-8 file of at most MAX_POLICY_BYTES.
    """
    try:
        if path.stat().st_size > MAX_POLICY_BYTES or not path.is_file():
            raise HarnessError(
                f"{path} is not a regular file of at most {MAX_POLICY_BYTES >> 20} MiB. Replace it."
            )
        return path.read_text(encoding="utf-8-sig")
    except FileNotFoundError, NotADirectoryError:
        return None
    except UnicodeDecodeError:
        raise HarnessError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise HarnessError(
            f"{path} cannot be read: {error.strerror}. Check its permissions."
        ) from None


def parse_layer(name: str, path: Path, text: str) -> PolicyLayer:
    """Parse and validate the policy `text`. Raises HarnessError with `path` and the line number."""
    try:
        document = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        line_number = len(text.splitlines())
        if isinstance(error, tomllib.TOMLDecodeError):
            # An error at the end of the text is reported past the last line.
            line_number = min(error.lineno, line_number)
        raise HarnessError(f"{path}:{line_number}: not valid TOML: {error}") from None
    for table in ("powers", "scripts"):  # their keys contain dots, which TOML parses as nesting
        if isinstance(document.get(table), dict):
            document[table] = dict(flatten_table(document[table]))
    try:
        values = Policy.model_validate(document).model_dump(exclude_unset=True)
    except ValidationError as error:
        # A misspelled key is also reported as a missing key. Report the misspelling, which is the
        # cause.
        details = min(error.errors(), key=lambda details: details["type"] != "extra_forbidden")
        key = ".".join(str(part) for part in details["loc"] if part != "[key]")
        line_number = _find_nearest_line(_index_key_lines(text), key) or 1
        raise HarnessError(
            f"{path}:{line_number}: {_format_validation_error(key, details)}"
        ) from None
    for rule_id, rule_count in Counter(rule["id"] for rule in values.get("rules", [])).items():
        if rule_count > 1:
            raise HarnessError(
                f"{path}: {rule_count} rules have the id `{rule_id}`. Give each rule a unique id."
            )
    return PolicyLayer(name, path, text, values)


def flatten_table(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield `(dotted key, value)` for each leaf of the nested `table`."""
    for key, value in table.items():
        if isinstance(value, dict):
            yield from flatten_table(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _format_validation_error(key: str, details: ErrorDetails) -> str:
    location = details["loc"]
    if location[-1] == "[key]" and location[0] == "powers":
        return _format_unknown_key(key, str(location[-2]), POWERS)
    if details["type"] == "extra_forbidden":
        return _format_unknown_key(key, str(location[-1]), _list_section_keys(location[:-1]))
    return f"`{key}`: {details['msg'].removeprefix('Value error, ')}."


def _format_unknown_key(key: str, name: str, valid_names: Sequence[str]) -> str:
    if name not in valid_names and name in Policy.model_fields:
        return (
            f"unknown key `{key}`. `{name}` belongs at the top of the file, above the "
            "first [table]."
        )
    close_matches = difflib.get_close_matches(name.lower(), valid_names, n=1, cutoff=0)
    return f"unknown key `{key}`." + "".join(f" Did you mean `{match}`?" for match in close_matches)


def _list_section_keys(location: Sequence[str | int]) -> list[str]:
    """Return the valid keys of the table at the pydantic error `location`."""
    section_type: type[BaseModel] = Policy
    for part in location:
        if isinstance(part, str) and part in section_type.model_fields:
            annotation = section_type.model_fields[part].annotation
            candidate_types = (annotation, *get_args(annotation))
            section_type = next(
                (
                    candidate
                    for candidate in candidate_types
                    if isinstance(candidate, type) and issubclass(candidate, BaseModel)
                ),
                section_type,
            )
    return list(section_type.model_fields)


def _index_key_lines(text: str) -> dict[str, int]:
    """Map each dotted key in the TOML `text` to its line number, which no TOML library reports."""
    line_numbers: dict[str, int] = {}
    array_lengths: Counter[str] = Counter()
    table_prefix = ""
    for line_number, line in enumerate(text.split("\n"), 1):
        if not (match := _HEADER_OR_KEY_PATTERN.match(line)):
            continue
        name = ".".join(
            part.strip("\"'") for part in re.findall(_KEY_REGEX, match["table"] or match["key"])
        )
        if match["open"] == "[[":
            array_lengths[name] += 1
            name = f"{name}.{array_lengths[name] - 1}"
        if match["open"]:
            table_prefix = f"{name}."
        else:
            name = table_prefix + name
        line_numbers.setdefault(name, line_number)
    return line_numbers


def _find_nearest_line(line_numbers: dict[str, int], key: str) -> int | None:
    while key:
        if line_number := line_numbers.get(key) or next(
            (
                child_line_number
                for name, child_line_number in line_numbers.items()
                if name.startswith(f"{key}.")
            ),
            None,
        ):
            return line_number
        key = key.rpartition(".")[0]
    return None
