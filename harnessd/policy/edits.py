"""The narrowest policy edit that allows an effect which was denied or asked about."""

import os
import re
import shlex
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import tomlkit
from msgspec import Struct

from harnessd.credentials.redaction import MASK
from harnessd.model.filesystem import ProjectPaths
from harnessd.model.powers import Power
from harnessd.model.values import UNKNOWN
from harnessd.model.verdicts import FILE_CHANGE_POWERS, Finding
from harnessd.policy.layers import parse_layer
from harnessd.support.files import BOM, write_file_atomically
from harnessd.support.hashing import compute_hash
from harnessd.support.text import build_ascii_slug

# For an effect on one file: the key of the path list that decides it, and the prefix of the new
# entry. The prefix `!` excludes the file from that list.
_PATH_LISTS_BY_POWER: dict[Power | None, tuple[str, str]] = {
    "secrets.read": ("blocked_files", "!"),
    "files.lose_work": ("disposable", ""),
    "files.write_outside": ("writable_paths", ""),
}
# Rules that are named after their path list.
_PATH_LIST_RULES = ("protected_paths", "templates")
_FILE_POWERS = FILE_CHANGE_POWERS | {"files.read"}


class PolicyEdit(Struct, frozen=True):
    """A value to set or append at one key of a policy file."""

    key_path: tuple[str, ...]
    value: Any  # a list is appended to the existing list
    is_narrow: bool = True  # False if the edit affects many other calls

    @property
    def toml_text(self) -> str:
        if self.key_path == ("rules",):
            return tomlkit.dumps({"rules": self.value}).strip()
        table = f"[{'.'.join(self.key_path[:-1])}]\n" if len(self.key_path) > 1 else ""
        return table + tomlkit.dumps({self.key_path[-1]: self.value}).strip()


def build_allow_edit(
    finding: Finding, tool: str, subject: str, paths: ProjectPaths
) -> PolicyEdit | None:
    """Return the narrowest policy edit that allows `finding`, or None if no addition does.

    `tool` and `subject` are the fields of the decision record that contains `finding`.
    """
    table, _, name = finding.key.partition(".")
    if not finding.is_overridable or table in ("rules", "undo", ""):
        return None
    if table == "scripts":
        return PolicyEdit(("scripts", name), True)
    if table == "gates":
        return PolicyEdit(tuple(finding.key.split(".")), "warn", is_narrow=False)
    if (
        narrow_edit := _build_command_edit(finding)
        or _build_path_edit(finding, paths)
        or _build_host_or_tool_edit(finding, tool, subject)
    ):
        return narrow_edit
    if table == "powers" and finding.power:
        return PolicyEdit(("powers", finding.power), "allow", is_narrow=False)
    return None


def _build_command_edit(finding: Finding) -> PolicyEdit | None:
    """Return an `allow` rule for exactly `finding.argv`, or None if no such rule is safe."""
    if (
        not finding.argv
        or finding.power == "secrets.read"
        or any(UNKNOWN in argument for argument in finding.argv)
    ):
        return None
    # A rule does not match redirects. If only a redirect names the file, the rule would allow the
    # command to write anywhere.
    argument_names = (os.path.basename(argument.rstrip("/")) for argument in finding.argv[1:])
    is_file_finding = finding.path and (
        finding.power in _FILE_POWERS or finding.rule in _PATH_LIST_RULES
    )
    if is_file_finding and not set(argument_names) & {".", *Path(finding.path).parts}:
        return None
    return _build_allow_rule_edit(
        {"command": shlex.join(finding.argv), "exact": True}, " ".join(finding.argv[:2])
    )


def _build_path_edit(finding: Finding, paths: ProjectPaths) -> PolicyEdit | None:
    """Return a path list entry that allows `finding.path`, or None if no list applies."""
    if not finding.path or UNKNOWN in finding.path or MASK in finding.path:
        return None
    if finding.rule in _PATH_LIST_RULES:
        key, prefix = finding.rule, "!"
    elif finding.power in _PATH_LISTS_BY_POWER:
        key, prefix = _PATH_LISTS_BY_POWER[finding.power]
    else:
        return None
    path = Path(finding.path)
    if path.is_relative_to(paths.root):
        entry = f"/{path.relative_to(paths.root)}"
    else:
        entry = (
            f"~/{path.relative_to(paths.home)}" if path.is_relative_to(paths.home) else str(path)
        )
    return PolicyEdit(
        (key,),
        [entry if key == "writable_paths" else prefix + re.sub(r"[*?\[\\]", r"\\\g<0>", entry)],
    )


def _build_host_or_tool_edit(finding: Finding, tool: str, subject: str) -> PolicyEdit | None:
    """Return an edit that allows the host of the URL `subject`, or every call of `tool`.

    The host edit is for a `network.fetch` finding without `argv`, and the tool edit is for an empty
    `subject`. Otherwise return None.
    """
    if finding.power == "network.fetch" and re.match(r"https?://", subject) and not finding.argv:
        return PolicyEdit(("allowed_hosts",), [urlsplit(subject).hostname])
    return _build_allow_rule_edit({"tool": tool}, tool) if tool and not subject else None


def _build_allow_rule_edit(matcher: dict[str, Any], name: str) -> PolicyEdit:
    suffix = compute_hash(repr(matcher).encode(), 4)
    slug = build_ascii_slug(name, 30)
    return PolicyEdit(
        ("rules",), [{"id": f"allow-{slug}-{suffix}", **matcher, "decision": "allow"}]
    )


def apply_policy_edits(path: Path, edits: list[PolicyEdit]) -> None:
    """Apply `edits` to the policy file at `path`, keeping comments, order and line endings."""
    original_text = path.read_bytes().decode()
    text = original_text.removeprefix(BOM).replace("\r\n", "\n")
    document = tomlkit.parse(text)
    for edit in edits:
        table: Any = document
        for key in edit.key_path[:-1]:
            table = table.setdefault(key, {})
        if isinstance(edit.value, list) and edit.key_path[-1] in table:
            for entry in edit.value:
                if entry not in table[edit.key_path[-1]]:
                    table[edit.key_path[-1]].append(entry)
        else:
            table[edit.key_path[-1]] = edit.value
    text = tomlkit.dumps(document)
    parse_layer("project", path, text)
    text = text.replace("\n", "\r\n") if "\r\n" in original_text else text
    write_file_atomically(path, (BOM * original_text.startswith(BOM) + text).encode())
