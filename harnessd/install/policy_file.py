"""Plan the policy file that `install` creates, or updates from command-line flags."""

import tomllib
from collections.abc import Mapping, MutableMapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import tomlkit

from harnessd.install import alpha_omega
from harnessd.install.file_edits import FileEdit, ManagedFile
from harnessd.install.manifest import Manifest
from harnessd.install.plan import ChangePlan, PlannedChange
from harnessd.install.target import InstallTarget
from harnessd.policy import trust
from harnessd.policy.layers import PolicyLayer, parse_layer, read_optional_text
from harnessd.policy.merge import list_relaxations, merge_layers, prepend_presets
from harnessd.policy.schema import Policy
from harnessd.policy.sections.mcp import Mcp
from harnessd.support.errors import HarnessError
from harnessd.support.files import BOM, read_text_verbatim
from harnessd.support.locations import get_project_policy_path, get_user_policy_path
lazy from harnessd.evaluation.policy_loader import PolicyLoader  # imports the whole analyzer

WORKFLOW_GATES = (
    "approval",
    "budget",
    "file_size",
    "closeout",
    "consolidate",
    "checks",
    "prior_art",
)

_POLICY_HEADER = """\
# What a coding agent may do. An edit applies at once.
# `harnessd policy show` lists every value in force; `harnessd check 'COMMAND'` tries one out.
# Presets: standard, strict, unattended, read-only. Lists add to the preset's.

"""
_EXAMPLES = {
    "blocked_files": '# blocked_files = ["config/prod.yml", "!.env.ci"]'
    "  # gitignore syntax; ! takes one back\n",
    "writable_paths": '# writable_paths = ["~/notes"]\n',
    "powers": '\n# [powers]  # allow, ask or deny\n# git.commit = "ask"\n',
    "rules": '\n# [[rules]]\n# id = "use-pnpm"\n# command = "npm install"\n# decision = "deny"\n'
    '# reason = "This repository uses pnpm."\n',
}


@dataclass(frozen=True)
class PolicyOptions:
    """The flags that set policy keys."""

    preset: str | None = None
    blocked_files: tuple[str, ...] = ()
    writable_paths: tuple[str, ...] = ()
    is_workflow_enabled: bool = False

    @property
    def policy_values(self) -> dict[str, Any]:
        values = {
            "preset": self.preset,
            "blocked_files": list(self.blocked_files),
            "writable_paths": list(self.writable_paths),
            "gates": {
                name: {"mode": "block"} for name in WORKFLOW_GATES if self.is_workflow_enabled
            },
        }
        return {key: value for key, value in values.items() if value}


@dataclass
class PolicyPlan:
    mcp: Mcp = field(default_factory=Mcp)
    edits: list[FileEdit] = field(default_factory=list)
    # Changes to a policy file that the user has edited.
    user_file_changes: list[PlannedChange] = field(default_factory=list)
    hosts: list[str] = field(default_factory=list)  # named by an imported configuration


def get_policy_path(target: InstallTarget) -> Path:
    return (
        get_user_policy_path(target.paths.home)
        if target.is_user_wide
        else get_project_policy_path(target.root)
    )


def plan_policy(
    target: InstallTarget,
    manifest: Manifest,
    options: PolicyOptions,
    plan: ChangePlan,
    *,
    should_upgrade: bool,
) -> PolicyPlan:
    """Return the policy edits, MCP settings and imported hosts for `target`.

    Add notes to `plan`. For a project, also add an action that marks the policy as trusted, unless
    an existing policy has changed since it was last trusted.
    """
    path, result = get_policy_path(target), PolicyPlan()
    user_layers = (
        []
        if target.is_user_wide
        else _load_optional_layer("user", get_user_policy_path(target.paths.home))
    )
    if existing_layers := _load_optional_layer("project", path):
        text = _revise_existing_policy(target, manifest, options, result, should_upgrade)
        if (
            not target.is_user_wide
            and not manifest.edits
            and (target.root / alpha_omega.CONFIG_FILE).exists()
        ):
            plan.notes.append(
                f"{alpha_omega.CONFIG_FILE} was not converted, "
                f"because {target.format_manifest_path(path)} exists."
            )
    else:
        values: dict[str, Any] = {"version": 1}
        if not any("preset" in layer.values for layer in user_layers):
            values["preset"] = "standard"
        if not target.is_user_wide and (
            imported := alpha_omega.convert_config(target.root, options.preset)
        ):
            values |= imported.values
            plan.notes += imported.notes
            result.hosts = imported.hosts
        text = _render_policy(_merge_values(values, options.policy_values))
        result.edits.append(ManagedFile(target.format_manifest_path(path), "policy", text))

    policy = merge_layers(prepend_presets([*user_layers, parse_layer("project", path, text)]))
    if target.is_user_wide:
        return result
    # The first install trusts the policy. A later one must not trust changes that git has pulled
    # since.
    trusted_text = trust.load_trust_state(target.paths).trusted_text
    if trusted_text is None or not existing_layers or existing_layers[0].text == trusted_text:
        plan.post_actions.append(lambda: trust.trust_project_policy(target.paths))
    else:
        policy = _load_active_policy(target)
    if (
        trusted_text is None
        and existing_layers
        and (relaxations := list_relaxations(merge_layers(prepend_presets(user_layers)), policy))
    ):
        plan.notes.append(
            f"Installing trusts the existing policy, which sets: {'; '.join(relaxations)}."
        )
    result.mcp = policy.mcp
    return result


def _revise_existing_policy(
    target: InstallTarget,
    manifest: Manifest,
    options: PolicyOptions,
    result: PolicyPlan,
    should_upgrade: bool,
) -> str:
    """Return the existing policy's text with `options` applied; add any edit to `result`.

    Raise HarnessError if `options` would change a file that predates the install.
    """
    path = get_policy_path(target)
    name, before = target.format_manifest_path(path), read_text_verbatim(path) or ""
    text = before.removeprefix(BOM)
    values = _merge_values(tomllib.loads(text), options.policy_values)
    has_changes = values != tomllib.loads(text)
    if ManagedFile(name, "policy", before) in manifest.edits:
        text = (
            _render_policy(values)
            if has_changes or (should_upgrade and not target.is_path_versioned(path))
            else text
        )
        result.edits.append(ManagedFile(name, "policy", text))
    elif has_changes and name in manifest.created_files:
        text = tomlkit.dumps(_merge_values(tomlkit.parse(text), options.policy_values))
        result.user_file_changes.append(PlannedChange(path, before, text, "policy"))
    elif has_changes:
        keys = ", ".join(f"`{key}`" for key in options.policy_values)
        raise HarnessError(
            f"{path} predates the install and is not modified. Set {keys} in it yourself."
        )
    return text


def _load_active_policy(target: InstallTarget) -> Policy:
    return PolicyLoader(target.paths).load_current_policy().policy


def _load_optional_layer(name: str, path: Path) -> list[PolicyLayer]:
    return [] if (text := read_optional_text(path)) is None else [parse_layer(name, path, text)]


def _merge_values(table: MutableMapping[str, Any], values: Mapping[str, Any]) -> Any:
    """Merge `values` into `table` in place, extending lists, and return `table`."""
    for key, value in values.items():
        if key not in table:
            table[key] = value
        elif isinstance(value, dict):
            _merge_values(table[key], value)
        elif isinstance(value, list):
            table[key].extend(entry for entry in value if entry not in table[key])
        elif str(table[key]).lower() != value:
            table[key] = value
    return table


def _render_policy(values: dict[str, Any]) -> str:
    tables = {
        key: value for key, value in values.items() if isinstance(value, dict) or key == "rules"
    }
    document = tomlkit.item({key: value for key, value in values.items() if key not in tables})
    for item in document.values():
        if isinstance(item, tomlkit.items.Array):
            item.multiline(len(item) > 4)
    examples = "".join(text for key, text in _EXAMPLES.items() if key not in values)
    return (
        _POLICY_HEADER
        + tomlkit.dumps(document)
        + examples
        + (f"\n{tomlkit.dumps(tables)}" if tables else "")
    )
