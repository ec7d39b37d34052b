"""Install hooks for Gemini CLI, which reads project settings only from its start directory."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, override

from harnessd.install.hosts.base import Diagnostic
from harnessd.install.hosts.json_hooks import JsonHooksInstaller, read_host_settings
from harnessd.install.target import InstallTarget
from harnessd.model.hosts import GEMINI_TRUST_FILE
from harnessd.support.json_objects import find_nested_value

_HOOK_NAME = "harnessd"


class GeminiInstaller(JsonHooksInstaller):
    host = "gemini"
    display_name = "Gemini CLI"
    searches_parent_directories = False
    events = (
        ("SessionStart", "session_start"),
        ("BeforeAgent", "prompt"),
        ("BeforeTool", "pre_tool"),
        ("AfterTool", "post_tool"),
        ("AfterAgent", "stop"),
    )

    @override
    def build_hook_entry(
        self, command: str, timeout_seconds: int, *, fail_closed: bool
    ) -> dict[str, Any]:
        return {
            "hooks": [
                {
                    "type": "command",
                    "name": _HOOK_NAME,
                    "command": command,
                    "timeout": timeout_seconds * 1000,
                }
            ]
        }

    @override
    def build_shell_payload(self, command: str, cwd: str, session_id: str) -> dict[str, Any]:
        call = {"tool_name": "run_shell_command", "tool_input": {"command": command}}
        return {"hook_event_name": "BeforeTool", "session_id": session_id, "cwd": cwd, **call}

    @override
    def iter_host_diagnostics(self, target: InstallTarget) -> Iterator[Diagnostic]:
        user_settings_path = target.get_user_hooks_path(self.host)
        for path in dict.fromkeys([user_settings_path, self.get_project_hooks_path(target)]):
            hooks_config = read_host_settings(path).get("hooksConfig")
            if find_nested_value(hooks_config, ["enabled"]) is False or _HOOK_NAME in str(
                find_nested_value(hooks_config, ["disabled"])
            ):
                yield Diagnostic(
                    f"{path} disables harnessd's hooks in Gemini CLI.",
                    "Remove that from `hooksConfig`.",
                )
        if (
            target.is_user_wide
            or find_nested_value(
                read_host_settings(user_settings_path), ["security", "folderTrust", "enabled"]
            )
            is False
        ):
            return
        rules = read_host_settings(target.get_user_path(self.host, GEMINI_TRUST_FILE))
        rules_by_directory = {
            Path(name).parent if rule == "TRUST_PARENT" else Path(name): rule
            for name, rule in rules.items()
        }
        nearest_rule = next(
            (
                rules_by_directory[directory]
                for directory in [target.root, *target.root.parents]
                if directory in rules_by_directory
            ),
            None,
        )
        if (
            nearest_rule in (None, "DO_NOT_TRUST")
            and target.env.get("GEMINI_CLI_TRUST_WORKSPACE") != "true"
        ):
            remedy = "Start `gemini` here and trust it; `--skip-trust` runs without them."
            yield Diagnostic(
                "Gemini CLI loads the hooks only after you trust this directory.",
                remedy,
                fatal=False,
            )
