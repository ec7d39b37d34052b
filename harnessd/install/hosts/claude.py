"""Install hooks for Claude Code.

Claude Code reads `.claude/settings.json` only from its start directory. It reads
`settings.local.json` from there and from the repository's main checkout, which covers
subdirectories and worktrees. It runs identical handlers from several files once.
"""

import json
import os
import shlex
import uuid
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from harnessd.hosts.claude_config import get_config_path, get_local_scope_keys
from harnessd.install.file_edits import FileEdit, HookEntries, JsonKeyEdit
from harnessd.install.hosts import claude_fast, claude_settings
from harnessd.install.hosts.base import Diagnostic, HookInstallPlan
from harnessd.install.hosts.hook_command import (
    build_hook_command,
    build_project_marker,
    get_hook_timeout_seconds,
)
from harnessd.install.hosts.hook_probe import run_hook_probe
from harnessd.install.target import InstallTarget, RepositoryLayout
from harnessd.model.hosts import (
    CLAUDE_LOCAL_SETTINGS_FILE,
    CLAUDE_SETTINGS_FILES,
    HOOK_MARKER,
    USER_HOOK_MARKER,
)
from harnessd.support.errors import HarnessError
from harnessd.support.json_objects import (
    load_json_object,
)
from harnessd.support.locations import GUARD_ALL_FILE

_SHIMS_BY_EVENT = {
    "SessionStart": "session_start",
    "UserPromptSubmit": "prompt",
    "PreToolUse": "pre_tool",
    "PreSkillShellCommand": "pre_tool",
    "PostToolUse": "post_tool",
    "PostToolUseFailure": "post_tool",
    "ConfigChange": "config_change",
    "SubagentStop": "subagent_stop",
    "Stop": "stop",
}
# These tools change no file and show the model nothing new, so no gate needs their PostToolUse
# event.
_TOOLS_WITHOUT_OUTCOME = (
    "TodoWrite",
    "TaskCreate",
    "TaskUpdate",
    "ToolSearch",
    "EnterPlanMode",
    "CronCreate",
    "ScheduleWakeup",
)
_POST_TOOL_MATCHER = "^" + "".join(f"(?!{tool}$)" for tool in _TOOLS_WITHOUT_OUTCOME) + ".*"


class ClaudeCodeInstaller:
    display_name = "Claude Code"

    def is_host_detected(self, target: InstallTarget) -> bool:
        return True

    def plan_hooks(self, target: InstallTarget) -> HookInstallPlan:
        plan = self._plan_settings_hooks(target)
        if not (target.is_fast_mode and plan.edits):
            return plan
        claude_fast.validate_server_paths(target)
        return HookInstallPlan(
            [claude_fast.build_resident_registration(target), *plan.edits], plan.notes
        )

    def _plan_settings_hooks(self, target: InstallTarget) -> HookInstallPlan:
        if target.is_user_wide:
            return HookInstallPlan([_build_user_hooks(target)])
        edits: list[FileEdit] = [
            hooks
            for hooks in _build_project_hooks(target)
            if _is_settings_file_private(target, target.root, hooks)
        ]
        if not edits:
            entries = _build_project_hooks(target)[0].entries
            hooks_by_event = {event: [entry] for event, entry in entries.items()}
            snippet = json.dumps({"hooks": hooks_by_event}, indent=2)
            return HookInstallPlan([], [f"{_NO_HOOKS_NOTE}\n{snippet}"])
        repository = target.repository
        if not repository or not _are_main_checkout_settings_read(target, repository):
            return HookInstallPlan([*edits[:1], _build_subdirectory_hooks(target)])
        checkout_hooks = _build_checkout_hooks(target, repository)
        if not _is_settings_file_private(target, repository.main_worktree_root, checkout_hooks):
            return HookInstallPlan(
                [*edits, _build_subdirectory_hooks(target)],
                [_UNGUARDED_WORKTREES_NOTE.format(checkout_hooks.path)],
            )
        if repository.main_worktree_root != target.root:
            edits.append(checkout_hooks)
        if (target.root / ".gitmodules").exists():  # each submodule is a main checkout of its own
            edits.append(_build_subdirectory_hooks(target))
        return HookInstallPlan(edits)

    def list_possible_hooks(self, target: InstallTarget) -> list[FileEdit]:
        return [*_list_possible_hooks(target), claude_fast.build_resident_registration(target)]

    def iter_diagnostics(self, target: InstallTarget) -> Iterator[Diagnostic]:
        yield from claude_settings.iter_diagnostics(target)
        if target.is_fast_mode:
            yield from claude_fast.iter_diagnostics(target)

    def probe_hook(self, target: InstallTarget, command: str) -> Diagnostic | None:
        handler = _get_installed_handler(target)
        if handler.get("type") == "mcp_tool":
            build_request = partial(claude_fast.build_probe_request, handler, _build_shell_payload)
            return run_hook_probe(
                target,
                "claude",
                self.display_name,
                claude_fast.build_probe_command(target, handler),
                command,
                build_request,
            )
        return run_hook_probe(
            target,
            "claude",
            self.display_name,
            handler.get("command"),
            command,
            _build_shell_payload,
        )


def build_mcp_registration(target: InstallTarget, name: str, url: str) -> FileEdit:
    """Return the edit that registers the MCP server `name` for this user and project only."""
    return JsonKeyEdit(
        target.format_manifest_path(get_config_path(target.paths, target.env)),
        f"MCP server {name}",
        [*get_local_scope_keys(target.paths), name],
        {"type": "http", "url": url},
    )


_NO_HOOKS_NOTE = (
    "No hooks were installed: they contain paths on this machine, and both Claude Code settings "
    "files are tracked by git or link outside the project. Run `harnessd install --user`, or merge "
    "this into one of the files yourself:"
)
_UNGUARDED_WORKTREES_NOTE = (
    "{} is shared, so worktrees outside this directory are not guarded. "
    "`harnessd install --user` covers them."
)


def _build_hook_entries(
    target: InstallTarget, path: Path, marker: str, *, directory_pattern: str = ""
) -> HookEntries:
    """Return the hook entries for the settings file `path`, each tagged with `marker`.

    If the shell pattern `directory_pattern` is given, the hooks run only when the start directory
    matches the pattern and `GUARD_ALL_FILE` does not exist.
    """
    guard_all_path = shlex.quote(os.path.join(target.paths.state_directory, GUARD_ALL_FILE))
    condition = directory_pattern and (
        f'case "$CLAUDE_PROJECT_DIR/" in {directory_pattern}) ;; *) exit 0;; esac; '
        f"[ -e {guard_all_path} ] || "
    )
    entries: dict[str, dict[str, Any]] = {}
    # The command is one brace group, because Cursor also runs it and appends a here-document.
    marker += "; }"
    for event, shim in _SHIMS_BY_EVENT.items():
        command = (
            "{ "
            + condition
            + build_hook_command(target, "claude", shim, find_project=bool(directory_pattern))
            + marker
        )
        handler = {
            "type": "command",
            "command": command,
            "timeout": get_hook_timeout_seconds(shim),
        }
        # Only a command hook can test the start directory.
        if target.is_fast_mode and not directory_pattern:
            handler = claude_fast.build_hook_handler(target, event, shim, marker)
        matcher = {"matcher": _POST_TOOL_MATCHER} if shim == "post_tool" else {}
        entries[event] = {
            **matcher,
            "hooks": [handler | ({"onFailure": "block"} if shim == "pre_tool" else {})],
        }
    return HookEntries(target.format_manifest_path(path), "Claude Code hooks", marker, entries)


def _build_project_hooks(target: InstallTarget) -> list[HookEntries]:
    return [
        _build_hook_entries(target, target.root / name, HOOK_MARKER)
        for name in CLAUDE_SETTINGS_FILES
    ]


def _build_user_hooks(target: InstallTarget) -> HookEntries:
    return _build_hook_entries(target, target.get_user_hooks_path("claude"), USER_HOOK_MARKER)


def _build_checkout_hooks(target: InstallTarget, repository: RepositoryLayout) -> HookEntries:
    """Return the main checkout's hooks for a project that is a subdirectory or a worktree.

    The hooks for a subdirectory apply in every worktree of `repository`.
    """
    relative_root = (
        target.root.relative_to(repository.worktree_root)
        if target.root != repository.worktree_root
        else target.root.name
    )
    return _build_hook_entries(
        target,
        repository.main_worktree_root / CLAUDE_LOCAL_SETTINGS_FILE,
        build_project_marker(target),
        directory_pattern=f"*/{shlex.quote(str(relative_root))}/*",
    )


def _build_subdirectory_hooks(target: InstallTarget) -> HookEntries:
    """Return user-level hooks for subdirectories that no project settings file covers."""
    return _build_hook_entries(
        target,
        target.get_user_hooks_path("claude"),
        build_project_marker(target),
        directory_pattern=f"{shlex.quote(target.paths.root)}/?*",
    )


def _are_main_checkout_settings_read(target: InstallTarget, repository: RepositoryLayout) -> bool:
    """Return whether Claude Code reads the settings in the main checkout of `repository`.

    Claude Code skips a checkout that is the home directory or is owned by another user.
    """
    return (
        repository.main_worktree_root != Path(target.paths.home)
        and repository.main_worktree_root.stat().st_uid == os.getuid()
    )


def _list_possible_hooks(target: InstallTarget) -> list[HookEntries]:
    if target.is_user_wide:
        return [_build_user_hooks(target)]
    checkout_hooks = [_build_checkout_hooks(target, target.repository)] if target.repository else []
    return [*_build_project_hooks(target), *checkout_hooks, _build_subdirectory_hooks(target)]


def _is_settings_file_private(target: InstallTarget, directory: Path, hooks: HookEntries) -> bool:
    return target.is_path_private(target.root / hooks.path, directory)


def _build_shell_payload(command: str, cwd: str, session_id: str) -> dict[str, Any]:
    call = {
        "tool_name": "Bash",
        "tool_input": {"command": command},
        "tool_use_id": uuid.uuid4().hex,
    }
    return {"hook_event_name": "PreToolUse", "session_id": session_id, "cwd": cwd, **call}


def _get_installed_handler(target: InstallTarget) -> dict[str, Any]:
    """Return the installed PreToolUse handler for `target`, or an empty dict.

    Private settings files are searched first, so that `install` probes the hook that it wrote
    instead of a hook from a cloned repository.
    """
    project_hooks = [] if target.is_user_wide else _build_project_hooks(target)
    project_hooks.sort(key=lambda hooks: not _is_settings_file_private(target, target.root, hooks))
    for hooks in [*project_hooks, _build_user_hooks(target)]:
        try:
            document = load_json_object(target.root / hooks.path)
        except HarnessError:
            continue
        for _, handler in hooks.iter_handlers(document, "PreToolUse"):
            return handler
    return {}
