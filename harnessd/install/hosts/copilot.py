"""Install hooks for GitHub Copilot CLI.

Copilot reads every file in its hook directories, so harnessd's hooks have their own file.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, override

from harnessd.install.hosts.base import Diagnostic
from harnessd.install.hosts.hook_command import build_hook_command
from harnessd.install.hosts.json_hooks import JsonHooksInstaller, read_host_settings
from harnessd.install.target import InstallTarget
from harnessd.model.hosts import COPILOT_PROJECT_SETTINGS_FILES, COPILOT_USER_SETTINGS_FILES


class CopilotInstaller(JsonHooksInstaller):
    host = "copilot"
    display_name = "Copilot CLI"
    required_keys = (("version", 1),)
    events = (
        ("sessionStart", "session_start"),
        ("userPromptSubmitted", "prompt"),
        ("preToolUse", "pre_tool"),
        ("postToolUse", "post_tool"),
        ("postToolUseFailure", "post_tool"),
        ("agentStop", "stop"),
    )

    @override
    def get_config_root(self, target: InstallTarget) -> Path:
        return target.repository.worktree_root if target.repository else target.root

    @override
    def build_hook_script(self, target: InstallTarget, shim: str) -> str:
        """Return the command for `shim`, with CLAUDE_PROJECT_DIR set to the empty string.

        Hooks run in the repository root, so only the payload's `cwd` identifies the project.
        """
        return "CLAUDE_PROJECT_DIR= " + build_hook_command(
            target, self.host, shim, find_project=self.get_config_root(target) != target.root
        )

    @override
    def build_hook_entry(
        self, command: str, timeout_seconds: int, *, fail_closed: bool
    ) -> dict[str, Any]:
        return {"type": "command", "bash": command, "timeoutSec": timeout_seconds}

    @override
    def build_shell_payload(self, command: str, cwd: str, session_id: str) -> dict[str, Any]:
        return {
            "sessionId": session_id,
            "cwd": cwd,
            "toolName": "bash",
            "toolArgs": {"command": command},
        }

    @override
    def iter_host_diagnostics(self, target: InstallTarget) -> Iterator[Diagnostic]:
        user_paths = [target.get_user_path(self.host, name) for name in COPILOT_USER_SETTINGS_FILES]
        project_paths = [
            self.get_config_root(target) / name for name in COPILOT_PROJECT_SETTINGS_FILES
        ]
        for path in [*user_paths, *project_paths, self.get_project_hooks_path(target)]:
            if read_host_settings(path).get("disableAllHooks") is True:
                yield Diagnostic(
                    f"{path} disables Copilot CLI's hooks.", "Remove `disableAllHooks` there."
                )
        trusted_directories = [
            str(directory)
            for path in user_paths
            for directory in read_host_settings(path).get("trustedFolders") or ()
        ]
        if not (
            target.is_user_wide
            or self.is_installed_user_wide(target)
            or any(map(target.root.is_relative_to, trusted_directories))
        ):
            problem = (
                "Copilot CLI skips the hooks until you trust this directory, "
                "and `copilot -p` does not report that."
            )
            yield Diagnostic(
                problem, "Start `copilot` here and trust the directory permanently.", fatal=False
            )
