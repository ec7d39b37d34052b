"""Install the plugin for opencode, which has no command hooks.

opencode silently skips a plugin that it cannot load.
"""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harnessd.install.file_edits import FileEdit, ManagedFile
from harnessd.install.hosts.base import Diagnostic, HookInstallPlan
from harnessd.install.hosts.hook_command import build_hook_command, get_hook_timeout_seconds
from harnessd.install.hosts.hook_probe import run_hook_probe
from harnessd.install.hosts.json_hooks import (
    build_checkout_diagnostic,
    find_other_checkout,
)
from harnessd.install.target import InstallTarget
from harnessd.model.hosts import HOST_LAYOUTS
from harnessd.support.files import read_text_verbatim
from harnessd.support.locations import PACKAGE_DIRECTORY

_PROJECT_PLUGIN_FILE = HOST_LAYOUTS["opencode"].project_install_file
_SHIMS = ("session_start", "prompt", "pre_tool", "post_tool", "stop")
_SHIM_TABLE_PATTERN = re.compile(r"^const SHIMS = (\{.*\});$", re.MULTILINE)


class OpencodeInstaller:
    display_name = "opencode"

    def is_host_detected(self, target: InstallTarget) -> bool:
        return target.uses_host("opencode")

    def plan_hooks(self, target: InstallTarget) -> HookInstallPlan:
        if not target.is_user_wide and not target.is_path_private(_get_plugin_path(target)):
            remedy = "Run `harnessd install --user --host opencode`."
            note = (
                f"opencode is not guarded: {_PROJECT_PLUGIN_FILE} is tracked by git "
                "or is behind a symlink."
            )
            return HookInstallPlan([], [f"{note} {remedy}"])
        return HookInstallPlan([_build_plugin_file(target)])

    def list_possible_hooks(self, target: InstallTarget) -> list[FileEdit]:
        return [_build_plugin_file(target)]

    def iter_diagnostics(self, target: InstallTarget) -> Iterator[Diagnostic]:
        for path in dict.fromkeys([_get_plugin_path(target), _get_user_plugin_path(target)]):
            text = read_text_verbatim(path)
            if text is not None and _SHIM_TABLE_PATTERN.sub("", text) != _SHIM_TABLE_PATTERN.sub(
                "", _build_plugin_file(target).content
            ):
                problem = (
                    f"{path} differs from this version's plugin, "
                    "and opencode skips a plugin that it cannot load."
                )
                yield Diagnostic(problem, "Delete it and install again.")
        if target.env.get("OPENCODE_PURE", "").lower() in ("1", "true"):
            yield Diagnostic("OPENCODE_PURE is set, so opencode loads no plugins.", "Unset it.")
        if (other_checkout := find_other_checkout(target)) and not _get_user_plugin_path(
            target
        ).exists():
            yield build_checkout_diagnostic(other_checkout, "opencode", self.display_name)

    def probe_hook(self, target: InstallTarget, command: str) -> Diagnostic | None:
        table_match = _SHIM_TABLE_PATTERN.search(
            read_text_verbatim(_get_plugin_path(target))
            or read_text_verbatim(_get_user_plugin_path(target))
            or ""
        )
        try:
            hook_command = table_match and json.loads(table_match[1])["pre_tool"]["command"]
        except ValueError, LookupError, TypeError:
            hook_command = None
        return run_hook_probe(
            target, "opencode", self.display_name, hook_command, command, _build_shell_payload
        )


def _build_shell_payload(command: str, cwd: str, session_id: str) -> dict[str, Any]:
    call = {
        "input": {"tool": "bash", "sessionID": session_id},
        "output": {"args": {"command": command}},
    }
    return {"hook": "tool.execute.before", "directory": cwd, **call}


def _get_user_plugin_path(target: InstallTarget) -> Path:
    return target.get_user_hooks_path("opencode")


def _get_plugin_path(target: InstallTarget) -> Path:
    return (
        _get_user_plugin_path(target) if target.is_user_wide else target.root / _PROJECT_PLUGIN_FILE
    )


def _build_plugin_file(target: InstallTarget) -> ManagedFile:
    """Return the opencode plugin file for `target`, with the shim commands embedded.

    The plugin is self-contained, so it denies tool calls even if the harnessd package is missing.
    """
    shims = {
        name: {
            "command": build_hook_command(target, "opencode", name),
            "seconds": get_hook_timeout_seconds(name),
        }
        for name in _SHIMS
    }
    template = (PACKAGE_DIRECTORY / "shims/opencode.js").read_text(encoding="utf-8")
    content = _SHIM_TABLE_PATTERN.sub(lambda _: f"const SHIMS = {json.dumps(shims)};", template)
    return ManagedFile(
        target.format_manifest_path(_get_plugin_path(target)), "opencode plugin", content
    )
