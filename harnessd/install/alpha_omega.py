"""Convert alpha-omega's `config.json` to policy values, and report the keys that are skipped."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from harnessd.install import alpha_omega_keys as keys
from harnessd.install.hosts import HOST_INSTALLERS
from harnessd.model.powers import Power
from harnessd.policy.layers import PolicyLayer, read_optional_text
from harnessd.policy.merge import merge_layers, prepend_presets
from harnessd.policy.schema import Policy
from harnessd.support.json_objects import (
    load_json_object,
)

CONFIG_FILE = ".alpha-omega/config.json"
_BOOLEAN_ADAPTER = TypeAdapter(bool)


@dataclass
class ImportedConfig:
    values: dict[str, Any] = field(default_factory=dict)
    hosts: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


class _ConversionError(Exception):
    """A key cannot be converted. The message is the reason."""


def convert_config(root: Path, preset: str | None) -> ImportedConfig | None:
    """Convert the configuration in the project `root`, or return None if it has none.

    alpha-omega's defaults equal the `strict` preset, which applies if `preset` is None.
    """
    # Also rejects a file that is not UTF-8, whose file names would be decoded incorrectly.
    if read_optional_text(root / CONFIG_FILE) is None:
        return None
    config = dict(_flatten_settings(load_json_object(root / CONFIG_FILE)))
    converter = _ConfigConverter(config)
    for key, value in config.items():
        try:
            converter.convert_key(key, value)
        except _ConversionError as error:
            converter.skipped_keys_by_reason[str(error)].append(key)
    converter.resolve_powers(preset or "strict")
    converter.result.notes[:0] = [
        f"Converted {CONFIG_FILE} over the `{preset or 'strict'}` preset. "
        "Its own hooks stay until you remove them.",
        *(
            f"Not converted ({reason}): {', '.join(names)}."
            for reason, names in converter.skipped_keys_by_reason.items()
        ),
    ]
    return converter.result


def _flatten_settings(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield the dotted keys and values of `table`, except comment keys, which start with `_`."""
    for name, value in table.items():
        key = prefix + name.strip().lower()
        if name.startswith("_"):
            continue
        if not isinstance(value, dict):
            yield keys.KEY_ALIASES.get(key, key), value
        elif key in keys.MAPPING_KEYS:
            yield key, {name: entry for name, entry in value.items() if not name.startswith("_")}
        else:
            yield from _flatten_settings(value, f"{key}.")


class _ConfigConverter:
    def __init__(self, config: dict[str, Any]) -> None:
        self.result = ImportedConfig({"preset": "strict"})
        self.skipped_keys_by_reason: defaultdict[str, list[str]] = defaultdict(list)
        self._config = config
        self._switches_by_power: defaultdict[Power, dict[str, bool]] = defaultdict(dict)

    def convert_key(self, key: str, value: Any) -> None:
        table, _, name = key.rpartition(".")
        if value is None or value in ([], {}):
            return
        if key in keys.POWERS_BY_KEY:
            for power in keys.POWERS_BY_KEY[key]:
                self._switches_by_power[power][name] = _parse_boolean(value)
        elif key in keys.GATES_BY_KEY:
            self._set_value(
                ["gates", keys.GATES_BY_KEY[key], "mode"],
                "block" if _parse_boolean(value) else "off",
            )
        elif key in keys.RENAMED_KEYS:
            self._set_value(keys.RENAMED_KEYS[key].split("."), value)
            self._apply_implied_settings(key)
        elif table == "scripts":
            self._set_value(
                ["scripts", f"scripts/{keys.SCRIPT_FILES.get(name, name)}.js"],
                _parse_boolean(value),
            )
        else:
            self._convert_special_key(key, value)

    def _convert_special_key(self, key: str, value: Any) -> None:
        if key == "ai_org":
            if (host := str(value).strip().lower()) not in HOST_INSTALLERS:
                raise _ConversionError(f"unknown host `{value}`")
            self.result.hosts.append(host)
        elif key in ("language", "language_policy"):
            if str(self._config.get("language_policy")).strip().lower() == "force_config":
                self._set_value(["language"], self._config.get("language", "en"))
        elif key == "actions.power_execution.read_only_search":
            if not _parse_boolean(value):
                raise _ConversionError("searching is reading, which `files.read` governs")
        elif key in keys.REQUIRED_SCRIPT_KEYS:
            script = keys.REQUIRED_SCRIPT_KEYS[key]
            if _parse_boolean(value) and not _parse_boolean(self._config.get(script, True)):
                self.result.notes.append(
                    f"{CONFIG_FILE} contradicts itself: `{key}` is on while `{script}` is off."
                )
            raise _ConversionError("the trail and the task ledger are always enabled")
        else:
            reasons = (
                reason
                for key_prefix, reason in keys.UNSUPPORTED_KEYS.items()
                if f"{key}.".startswith(f"{key_prefix}.")
            )
            raise _ConversionError(next(reasons, "unknown key"))

    def _apply_implied_settings(self, key: str) -> None:
        if key.startswith("gate.approval.") and "switch.meta_prompting" not in self._config:
            self._set_value(["gates", "approval", "mode"], "block")
        elif key.startswith("budget."):
            # alpha-omega's limits apply to estimates, which are far below actual token counts.
            self._set_value(["gates", "budget", "mode"], "warn")
        elif key == "templates.files":
            self.result.notes.append(
                "`templates` are now relative to the project, not to alpha-omega's checkout."
            )

    def resolve_powers(self, preset: str) -> None:
        """Set each converted power whose decision differs from its decision in `preset`.

        A power is `deny` if any of its alpha-omega switches is false. Otherwise it gets the
        decision of the `standard` preset, which still asks before irreversible operations.
        """
        layers = (
            PolicyLayer("project", Path(), "", {"preset": name}) for name in ("standard", preset)
        )
        standard, base = (merge_layers(prepend_presets([layer])).powers for layer in layers)
        for power, switches in self._switches_by_power.items():
            decision = standard[power] if all(switches.values()) else "deny"
            if decision != base[power]:
                self._set_value(["powers", power], decision)
            if len(set(switches.values())) > 1:
                key_names = " and ".join(f"`{name}`" for name in switches)
                self.result.notes.append(
                    f"{key_names} disagree, so `{power}` is denied. Change it under [powers]."
                )

    def _set_value(self, key_path: list[str], value: Any) -> None:
        """Validate `value` against the policy schema, and store it normalized at `key_path`."""
        for key in reversed(key_path):
            value = {key: value}
        try:
            value = Policy.model_validate(value).model_dump(exclude_unset=True, exclude_none=True)
        except ValidationError as error:
            first_error = error.errors()[0]
            raise _ConversionError(
                "no such setting"
                if first_error["type"] == "extra_forbidden"
                else first_error["msg"]
            ) from None
        table = self.result.values
        for key in key_path[:-1]:
            table, value = table.setdefault(key, {}), value[key]
        table.update(value)


def _parse_boolean(value: object) -> bool:
    try:
        return _BOOLEAN_ADAPTER.validate_python(value.strip() if isinstance(value, str) else value)
    except ValidationError:
        raise _ConversionError("neither true nor false") from None
