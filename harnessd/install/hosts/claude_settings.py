"""Detect Claude Code settings that silently disable hooks."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, Required, TypedDict

import msgspec

from harnessd.install.hosts.base import Diagnostic
from harnessd.install.target import InstallTarget
from harnessd.model.hosts import CLAUDE_LOCAL_SETTINGS_FILE, CLAUDE_SETTINGS_FILES, HOOK_MARKER
from harnessd.support.files import read_text_verbatim
from harnessd.support.json_objects import (
    InvalidJsonError,
    parse_json_object,
)

MANAGED_SETTINGS_DIRECTORY = Path(
    "/Library/Application Support/ClaudeCode" if sys.platform == "darwin" else "/etc/claude-code"
)
# Set by `--bare` and `--safe-mode`. The client reads them from its environment and from the `env`
# block of the user's settings.
_DISABLING_VARIABLES = ("CLAUDE_CODE_SIMPLE", "CLAUDE_CODE_SAFE_MODE")


class _Handler(TypedDict, total=False):
    type: Required[Literal["command", "http", "mcp_tool", "prompt", "agent"]]
    command: str
    args: list[str]
    timeout: Annotated[float, msgspec.Meta(gt=0)]


class _Group(TypedDict, total=False):
    matcher: str
    hooks: Required[list[_Handler]]


class _Hooks(TypedDict, total=False):
    PreToolUse: list[_Group]  # for other events, the client skips only the invalid entry


class _Permissions(TypedDict, total=False):
    allow: list[Any]
    ask: list[Any]
    deny: list[Any]
    additionalDirectories: list[str]
    defaultMode: Literal[
        "default", "manual", "acceptEdits", "plan", "auto", "dontAsk", "bypassPermissions"
    ]


class _Sandbox(TypedDict, total=False):
    enabled: bool
    excludedCommands: list[str]
    network: dict[str, Any]


class ClaudeSettings(TypedDict, total=False):
    """The common keys for which one wrong value makes the client ignore the whole file."""

    alwaysThinkingEnabled: bool
    apiKeyHelper: str
    attribution: bool | dict[str, Any]
    cleanupPeriodDays: Annotated[int, msgspec.Meta(gt=0)]
    disableAllHooks: bool
    disabledMcpjsonServers: list[str]
    enableAllProjectMcpServers: bool
    enabledMcpjsonServers: list[str]
    enabledPlugins: dict[str, Any]
    env: dict[str, Any]
    hooks: _Hooks
    includeCoAuthoredBy: bool
    language: str
    model: str
    outputStyle: str
    permissions: _Permissions
    respectGitignore: bool
    sandbox: _Sandbox
    statusLine: dict[str, Any]


def iter_diagnostics(target: InstallTarget) -> Iterator[Diagnostic]:
    """Yield a diagnostic for each Claude Code setting that disables `target`'s hooks.

    Invalid settings files and environment variables that disable the hooks are also reported.
    """
    managed_paths = [
        MANAGED_SETTINGS_DIRECTORY / "managed-settings.json",
        *sorted(MANAGED_SETTINGS_DIRECTORY.glob("managed-settings.d/*.json")),
    ]
    checkout_paths = (
        [target.repository.main_worktree_root / CLAUDE_LOCAL_SETTINGS_FILE]
        if target.repository
        else []
    )
    local_paths = [
        directory / name
        for directory in (target.root, target.start_directory or target.root)
        for name in CLAUDE_SETTINGS_FILES
    ]
    project_paths = [] if target.is_user_wide else [*local_paths, *checkout_paths]
    for path in dict.fromkeys(
        [target.get_user_hooks_path("claude"), *project_paths, *managed_paths]
    ):
        text = read_text_verbatim(path) or ""
        try:
            settings = parse_json_object(text)
            _validate_settings(settings)
        except InvalidJsonError as error:
            problem = (
                f"{error.format_located_message(path)}, so Claude Code ignores the whole file."
            )
            yield Diagnostic(problem, "Fix the file.", fatal=HOOK_MARKER in text)
            continue
        if settings.get("disableAllHooks"):
            yield Diagnostic(f"{path} sets `disableAllHooks`.", "Remove that key.")
        if path in managed_paths and settings.get("allowManagedHooksOnly"):
            yield Diagnostic(
                f"{path} sets `allowManagedHooksOnly`.",
                "Ask your administrator to add harnessd's hooks there.",
            )
        for name in _list_disabling_variables(
            settings.get("env", {}) if path not in project_paths else {}
        ):
            yield Diagnostic(f"{path} sets `env.{name}`, which skips hooks.", "Remove that key.")
    for name in _list_disabling_variables(dict(target.env)):
        yield Diagnostic(
            f"{name} is set in this environment, which skips hooks.", f"Run `unset {name}`."
        )


def _validate_settings(settings: dict[str, Any]) -> None:
    """Raise InvalidJsonError if a value in `settings` makes the client ignore the file."""
    try:
        groups = msgspec.convert(settings, ClaudeSettings).get("hooks", {}).get("PreToolUse", [])
    except msgspec.ValidationError as error:
        raise InvalidJsonError(str(error).replace("`$.", "`")) from None
    if any(
        hook["type"] == "command" and "command" not in hook
        for group in groups
        for hook in group["hooks"]
    ):
        raise InvalidJsonError("an entry in `hooks.PreToolUse` has no `command`")


def _list_disabling_variables(env: dict[str, Any]) -> list[str]:
    return [
        name
        for name in _DISABLING_VARIABLES
        if str(env.get(name, "")).lower() in ("1", "true", "yes", "on")
    ]
