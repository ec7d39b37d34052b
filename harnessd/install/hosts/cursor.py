"""Install hooks for Cursor, based on its documentation."""

import json
from collections.abc import Iterator
from typing import Any, override

from harnessd.install.file_edits import ManagedFile
from harnessd.install.hosts.base import Diagnostic, HookInstallPlan
from harnessd.install.hosts.json_hooks import JsonHooksInstaller
from harnessd.install.target import InstallTarget
from harnessd.shims.fallback import build_tool_response

# Cursor does not wait for the sessionStart hook, which returns the policy digest.
_DIGEST_RULE_FILE = ManagedFile(
    ".cursor/rules/harnessd.mdc",
    "pointer to the digest",
    "---\nalwaysApply: true\n---\n"
    "harnessd checks every tool call in this project. If you have not been shown what it refuses, "
    "run `harnessd policy digest`.\n"
    "When a call is refused, take the way forward that the refusal names, or ask.\n",
)


class CursorInstaller(JsonHooksInstaller):
    host = "cursor"
    display_name = "Cursor"
    required_keys = (("version", 1),)
    start_directory_expression = "$CURSOR_PROJECT_DIR"
    allow_output = json.dumps(build_tool_response(host, "allow", ""))
    events = (
        ("sessionStart", "session_start"),
        ("beforeSubmitPrompt", "prompt"),
        ("preToolUse", "pre_tool"),
        ("postToolUse", "post_tool"),
        ("postToolUseFailure", "post_tool"),
        ("afterAgentResponse", "other"),
        ("stop", "stop"),
    )

    @override
    def build_hook_entry(
        self, command: str, timeout_seconds: int, *, fail_closed: bool
    ) -> dict[str, Any]:
        return {"command": command, "timeout": timeout_seconds} | (
            {"failClosed": True} if fail_closed else {}
        )

    @override
    def build_shell_payload(self, command: str, cwd: str, session_id: str) -> dict[str, Any]:
        call = {"tool_name": "Shell", "tool_input": {"command": command}}
        return {"hook_event_name": "preToolUse", "conversation_id": session_id, "cwd": cwd, **call}

    @override
    def plan_hooks(self, target: InstallTarget) -> HookInstallPlan:
        plan = super().plan_hooks(target)
        if target.is_user_wide or not plan.edits:
            return plan
        rule_edits = (
            [_DIGEST_RULE_FILE]
            if target.is_path_private(target.root / _DIGEST_RULE_FILE.path)
            else []
        )
        trust_note = (
            "Cursor runs a project's hooks only in a workspace that you trust; "
            "`agent -p` needs `--trust`."
        )
        return HookInstallPlan([*plan.edits, *rule_edits], [*plan.notes, trust_note])

    @override
    def iter_host_diagnostics(self, target: InstallTarget) -> Iterator[Diagnostic]:
        for path in (target.root / hooks.path for hooks in super().plan_hooks(target).edits):
            if path.is_symlink() or path.parent.is_symlink():
                yield Diagnostic(
                    f"Cursor ignores {path}, because it or its directory is a symlink.",
                    "Replace the symlink with a regular file or directory.",
                )
