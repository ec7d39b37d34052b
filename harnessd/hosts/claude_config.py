"""Read the hooks and MCP servers in Claude Code's configuration files."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

from harnessd.hosts.base import HookMetadata, resolve_payload_path
from harnessd.model.filesystem import ProjectPaths
from harnessd.model.hosts import (
    CLAUDE_CONFIG_FILE,
    CLAUDE_SETTINGS_FILES,
    HOOK_MARKER,
    HOST_LAYOUTS,
    PROJECT_MCP_FILE,
)
from harnessd.support.errors import HarnessError
from harnessd.support.json_objects import find_nested_value, load_json_object
from harnessd.workspace.git.discovery import find_checkout

MCP_HOST = "claude"  # the only host whose MCP servers harnessd manages
# Set by the ConfigChange hook of `install --fast`: the session has a resident shim.
RESIDENT_VARIABLE = "HARNESSD_RESIDENT"
_LAYOUT = HOST_LAYOUTS["claude"]


class McpServer(msgspec.Struct, frozen=True):
    """The registration of one MCP server."""

    url: str = ""
    command: str = ""
    is_legacy_transport: bool = False  # SSE, which starts with a GET request


def get_config_path(paths: ProjectPaths, env: Mapping[str, str]) -> Path:
    """Return the location of `~/.claude.json` for a client whose environment is `env`."""
    return Path(_LAYOUT.locate_path(CLAUDE_CONFIG_FILE, paths.home, env))


def get_local_scope_keys(paths: ProjectPaths) -> list[str]:
    """Return the key path in `~/.claude.json` of the MCP servers of the project at `paths`."""
    checkout = find_checkout(paths.root)
    return ["projects", checkout.main_root if checkout else paths.root, "mcpServers"]


def read_mcp_servers(paths: ProjectPaths, env: Mapping[str, str]) -> dict[str, McpServer]:
    """Return the MCP servers of all scopes by name. Raise HarnessError if a file is invalid."""
    config = load_json_object(get_config_path(paths, env))
    scopes = [
        config.get("mcpServers"),
        load_json_object(Path(paths.root, PROJECT_MCP_FILE)).get("mcpServers"),
        find_nested_value(config, get_local_scope_keys(paths)),
    ]
    return {
        name: McpServer(
            str(server.get("url", "")), str(server.get("command", "")), server.get("type") == "sse"
        )
        for scope in scopes
        if isinstance(scope, dict)
        for name, server in scope.items()
        if isinstance(server, dict)
    }


def list_missing_mcp_servers(
    paths: ProjectPaths, env: Mapping[str, str], required_names: Sequence[str]
) -> list[str]:
    """Return the names in `required_names` that are not registered as MCP servers.

    Return an empty list if a configuration file is unreadable or invalid.
    """
    try:
        servers = read_mcp_servers(paths, env) if required_names else {}
    except HarnessError:
        return []
    return [name for name in required_names if name not in servers]


def are_hooks_disabled(cwd: str, hook: HookMetadata) -> bool:
    """Return whether Claude Code's settings files disable harnessd's PreToolUse hook.

    Return True if a user or project settings file sets `disableAllHooks`, or if no file defines a
    PreToolUse hook that the session of `hook` can run.
    """
    home = resolve_payload_path("~", cwd, hook)
    roots = {hook.env.get("CLAUDE_PROJECT_DIR") or cwd, hook.project_root or cwd}
    settings_paths = [
        *(Path(_LAYOUT.locate_path(name, home, hook.env)) for name in CLAUDE_SETTINGS_FILES),
        *(Path(root, name) for root in roots for name in CLAUDE_SETTINGS_FILES),
    ]
    has_hook = False
    for path in settings_paths:
        try:
            text = path.read_text(encoding="utf-8-sig")
            settings = msgspec.json.decode(text, type=dict[str, Any])
        except OSError, ValueError:
            continue  # the client also ignores an invalid file
        if settings.get("disableAllHooks") is True:
            return True
        has_hook = has_hook or _has_pre_tool_hook(settings, hook.env)
    return not has_hook


def _has_pre_tool_hook(settings: dict[str, Any], env: Mapping[str, str]) -> bool:
    """Return whether `settings` has a PreToolUse hook that the session with `env` can run.

    A command hook always counts. A resident hook counts only if `env` contains `RESIDENT_VARIABLE`,
    because a session that started with command hooks has no resident shim.
    """
    hooks = str(find_nested_value(settings, ["hooks", "PreToolUse"]))
    return "shims/pre_tool.py" in hooks or (
        RESIDENT_VARIABLE in env and f"'pre_tool{HOOK_MARKER}" in hooks
    )
