"""Install hooks for Codex CLI, which silently skips them until it trusts them and the project."""

import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, override

from harnessd.install.file_edits import HookEntries
from harnessd.install.hosts.base import Diagnostic
from harnessd.install.hosts.json_hooks import JsonHooksInstaller, read_host_settings
from harnessd.install.target import InstallTarget
from harnessd.model.hosts import CODEX_CONFIG_FILE
from harnessd.support.files import BOM, read_text_verbatim
from harnessd.support.json_objects import (
    find_nested_value,
)


class CodexInstaller(JsonHooksInstaller):
    host = "codex"
    display_name = "Codex"
    events = (
        ("SessionStart", "session_start"),
        ("UserPromptSubmit", "prompt"),
        ("PreToolUse", "pre_tool"),
        ("PostToolUse", "post_tool"),
        ("Stop", "stop"),
    )

    @override
    def build_hook_entry(
        self, command: str, timeout_seconds: int, *, fail_closed: bool
    ) -> dict[str, Any]:
        handler = {"type": "command", "command": command, "timeout": timeout_seconds}
        return {"hooks": [handler | ({"onFailure": "block"} if fail_closed else {})]}

    @override
    def build_hook_script(self, target: InstallTarget, shim: str) -> str:
        """Return the command for `shim`, with CLAUDE_PROJECT_DIR set to the start directory.

        The payload's `cwd` is the tool call's working directory, which does not identify the
        project.
        """
        script = super().build_hook_script(target, shim)
        return f'CLAUDE_PROJECT_DIR="{self.start_directory_expression}" {script}'

    @override
    def build_shell_payload(self, command: str, cwd: str, session_id: str) -> dict[str, Any]:
        call = {"tool_name": "Bash", "tool_input": {"command": command}}
        return {"hook_event_name": "PreToolUse", "session_id": session_id, "cwd": cwd, **call}

    @override
    def iter_host_diagnostics(self, target: InstallTarget) -> Iterator[Diagnostic]:
        user_config = target.get_user_path(self.host, CODEX_CONFIG_FILE)
        for path in dict.fromkeys([user_config, target.root / CODEX_CONFIG_FILE]):
            if any(
                find_nested_value(_read_toml(path), ["features", key]) is False
                for key in ("hooks", "codex_hooks")
            ):
                yield Diagnostic(
                    f"{path} disables Codex's hooks.", "Remove that line from `[features]`."
                )
        config = _read_toml(user_config)
        required_edits = (
            [self.build_user_wide_hooks(target)]
            if self.is_installed_user_wide(target)
            else self.plan_hooks(target).edits
        )
        for hooks in (edit for edit in required_edits if isinstance(edit, HookEntries)):
            path = target.root / hooks.path
            directories = [
                target.root,
                *(
                    [target.repository.worktree_root, target.repository.main_worktree_root]
                    if target.repository
                    else []
                ),
            ]
            trust_levels = [
                find_nested_value(config, ["projects", str(directory), "trust_level"])
                for directory in directories
            ]
            if (
                path != target.get_user_hooks_path(self.host)
                and next(filter(None, trust_levels), None) != "trusted"
            ):
                yield Diagnostic(
                    "Codex skips the hooks until you trust this project.",
                    "Start `codex` here and trust it.",
                )
            key_paths = [
                keys for keys, _ in hooks.iter_handlers(read_host_settings(path), "PreToolUse")
            ]
            state_names = [
                f"{path}:pre_tool_use:{keys[2]}:{keys[4] if keys[3:] else 0}" for keys in key_paths
            ]
            states = [find_nested_value(config, ["hooks", "state", name]) for name in state_names]
            if not any(
                find_nested_value(state, ["trusted_hash"]) and state.get("enabled") is not False
                for state in states
            ):
                yield Diagnostic(
                    "Codex skips each hook until you trust it.",
                    "Run `/hooks` in Codex and trust harnessd's.",
                )


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads((read_text_verbatim(path) or "").removeprefix(BOM))
    except tomllib.TOMLDecodeError:
        return {}  # Codex itself fails to start
