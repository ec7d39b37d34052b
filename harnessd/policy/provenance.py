"""Finds the file and line that set each value of a policy."""

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import Struct

from harnessd.policy.layers import PolicyLayer, flatten_table
from harnessd.policy.schema import Policy


class PolicySetting(Struct, frozen=True):
    """One policy value or list entry, with its source."""

    key: str
    value: Any
    layer: str = "default"
    file: str = ""
    line: int | None = None

    @property
    def source_location(self) -> str:
        return f"{self.file}:{self.line}" if self.file else "built in"


def iter_policy_settings(policy: Policy, layers: Sequence[PolicyLayer]) -> Iterator[PolicySetting]:
    """Yield each effective value of `policy` with its source in `layers`.

    Values that are withheld until the policy is trusted are not included.
    """
    sources: dict[tuple[str, str], PolicySetting] = {}
    for layer in layers:
        for key, line_key, value in _iter_policy_values(layer.values):
            setting = PolicySetting(
                key, value, layer.name, str(layer.path), _find_value_line(layer, line_key, value)
            )
            sources[key, _get_value_key(value)] = setting
    for key, _, value in _iter_policy_values(policy.model_dump()):
        source = sources.get((key, _get_value_key(value)), PolicySetting(key, value))
        yield PolicySetting(key, value, source.layer, source.file, source.line)


def _iter_policy_values(values: dict[str, Any]) -> Iterator[tuple[str, str, Any]]:
    """Flatten `values` into `(finding_key, line_key, value)`, one tuple per list entry.

    `finding_key` is the key that findings use; `line_key` is used to look up the line number.
    """
    for key, value in flatten_table(values):
        if not isinstance(value, list):
            yield key, key, value
            continue
        for index, entry in enumerate(value):
            yield f"rules.{entry['id']}" if key == "rules" else key, f"{key}.{index}", entry


def _get_value_key(value: object) -> str:
    """Return a string that identifies `value` across layers.

    A table is identified by its first value, because a layer has only the keys that its file sets.
    """
    return repr(next(iter(value.values()), None) if isinstance(value, dict) else value)


def _find_value_line(layer: PolicyLayer, line_key: str, value: object) -> int | None:
    """Return the line number of `value` in `layer`, or None if `line_key` is not set."""
    key_line_number = layer.find_line_number(line_key)
    if key_line_number is None or not (
        isinstance(value, str) and line_key.rpartition(".")[2].isdigit()
    ):
        return key_line_number
    following_lines = enumerate(
        layer.lines[key_line_number - 1 : key_line_number + 200], key_line_number
    )
    return next(
        (
            line_number
            for line_number, line in following_lines
            if f'"{value}"' in line or f"'{value}'" in line
        ),
        key_line_number,
    )
