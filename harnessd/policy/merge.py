"""Merges policy layers, and withholds untrusted changes that relax the policy."""

from collections.abc import Sequence
from functools import cache, reduce
from typing import Any

from harnessd.policy.layers import PolicyLayer, flatten_table, parse_layer
from harnessd.policy.schema import Policy
from harnessd.policy.sections.base import PolicySection, UntrustedMergeRule
from harnessd.support.locations import PACKAGE_DIRECTORY


@cache
def _load_preset(name: str) -> PolicyLayer:
    path = PACKAGE_DIRECTORY / "policies" / f"{name}.toml"
    return parse_layer(f"preset {name}", path, path.read_text(encoding="utf-8"))


def prepend_presets(files: Sequence[PolicyLayer]) -> list[PolicyLayer]:
    """Return `files` preceded by the presets that they extend, lowest precedence first."""
    preset_name = next(
        (layer.values["preset"] for layer in reversed(files) if "preset" in layer.values),
        "standard",
    )
    return [*map(_load_preset, dict.fromkeys(["standard", preset_name])), *files]


def merge_layers(layers: Sequence[PolicyLayer]) -> Policy:
    """Merge `layers`, lowest precedence first: lists are concatenated, later values win.

    A rule replaces an earlier rule with the same id.
    """
    return Policy.model_validate(
        reduce(_merge_tables, (layer.values for layer in layers), dict[str, Any]())
    )


def _merge_tables(lower: dict[str, Any], upper: dict[str, Any]) -> dict[str, Any]:
    merged = lower | upper
    for key in lower.keys() & upper.keys():
        if key == "rules":
            merged[key] = list({rule["id"]: rule for rule in lower[key] + upper[key]}.values())
        elif isinstance(upper[key], list):
            merged[key] = lower[key] + upper[key]
        elif isinstance(upper[key], dict) and isinstance(lower[key], dict):
            merged[key] = _merge_tables(lower[key], upper[key])
    return merged


def apply_stricter_changes[T: PolicySection](trusted: T, untrusted: T) -> T:
    """Return a copy of `trusted` with the changes in `untrusted`, except relaxations."""
    changes = {}
    for name, field in type(trusted).model_fields.items():
        old, new = getattr(trusted, name), getattr(untrusted, name)
        if old == new:
            continue
        if isinstance(old, PolicySection):
            changes[name] = apply_stricter_changes(old, new)
        elif merge_rules := [
            annotation
            for annotation in field.metadata
            if isinstance(annotation, UntrustedMergeRule)
        ]:
            changes[name] = merge_rules[-1].merge(old, new)
    return trusted.model_copy(update=changes)


def list_relaxations(trusted: Policy, untrusted: Policy) -> list[str]:
    """Return a description of each change in `untrusted` that would relax `trusted`.

    These are the changes that `apply_stricter_changes` does not apply.
    """
    effective, requested = (
        dict(flatten_table(policy.model_dump()))
        for policy in (apply_stricter_changes(trusted, untrusted), untrusted)
    )
    changes = []
    for key in effective | requested:
        old, new = effective.get(key), requested.get(key)
        if isinstance(old, list) and isinstance(new, list):
            changes += [f"{key} gains {_format_value(entry)}" for entry in new if entry not in old]
            changes += [f"{key} loses {_format_value(entry)}" for entry in old if entry not in new]
        elif old != new:
            changes.append(f"{key}: {_format_value(old)} -> {_format_value(new)}")
    return changes


def _format_value(value: object) -> str:
    if isinstance(value, dict):
        return " ".join(str(value[key]) for key in ("id", "command", "tool") if value.get(key))
    if isinstance(value, bool):
        return str(value).lower()
    return "unset" if value is None else str(value)
