"""Hooks for `install --fast`.

Tool events reach a resident shim through `mcp_tool` hooks. Infrequent events keep command hooks.
"""

import json
import shlex
import sys
from collections.abc import Iterator
from typing import Any

from harnessd.hosts.claude_config import RESIDENT_VARIABLE, get_config_path, get_local_scope_keys
from harnessd.install.file_edits import JsonKeyEdit
from harnessd.install.hosts.base import Diagnostic
from harnessd.install.hosts.claude_settings import MANAGED_SETTINGS_DIRECTORY
from harnessd.install.hosts.hook_command import build_hook_command, get_hook_timeout_seconds
from harnessd.install.hosts.hook_probe import ShellPayloadBuilder
from harnessd.install.target import InstallTarget
from harnessd.shims.resident import JSON_FIELDS, RESULT_FIELDS, TEXT_FIELDS
from harnessd.support.errors import HarnessError
from harnessd.support.json_objects import (
    find_nested_value,
    load_json_object,
)
from harnessd.support.locations import PACKAGE_DIRECTORY, compute_path_hash

RESIDENT_EVENTS = ("PreToolUse", "PostToolUse", "PostToolUseFailure")
_DISABLE_COMMAND = "harnessd install --no-fast"
_RECOVERY_HINT = (
    "To work without it, start `claude --safe-mode`, or delete its hooks from the settings."
)
_PRINT_RESPONSE_SCRIPT = (
    'import json, sys; print(json.load(sys.stdin)["result"]["content"][0]["text"])'
)
# Blocks prompts in older clients, which run a call if the server is missing. That includes 2.1.295,
# which supports `onFailure`. Other hosts that read these files set no entry point.
_CLIENT_VERSION_CHECK = (
    'case "$CLAUDE_CODE_ENTRYPOINT:$AI_AGENT" in '
    ":*|*_2-1-35[89]_*|*_2-1-3[6-9]?_*|*_2-1-[4-9]??_*|*_2-1-????_*"
    "|*_2-[2-9]-*|*_2-??-*|*code_[3-9]-*) ;; "
    "*) echo 'harnessd was installed with --fast, which needs Claude Code 2.1.358 or later and no "
    "AI_AGENT variable of your own. "
    f"Update the client, or run `{_DISABLE_COMMAND}`.' >&2; exit 2;; esac; "
)


def get_server_name(target: InstallTarget) -> str:
    """Return the resident shim's MCP server name: `harnessd-` plus a hash of `target.root`."""
    return f"harnessd-{compute_path_hash(target.root, 8)}"


def build_resident_registration(target: InstallTarget) -> JsonKeyEdit:
    """Return the edit that registers the resident shim as an MCP server.

    A project uses the local scope, which takes precedence over a server of the same name in
    `.mcp.json`.
    """
    project_arguments = [] if target.is_user_wide else [target.paths.root]
    args = [
        "-I",
        "-S",
        f"{PACKAGE_DIRECTORY}/shims/resident.py",
        target.paths.state_directory,
        *project_arguments,
    ]
    keys = [
        *(["mcpServers"] if target.is_user_wide else get_local_scope_keys(target.paths)),
        get_server_name(target),
    ]
    server = {"type": "stdio", "command": sys.executable, "args": args}
    return JsonKeyEdit(
        target.format_manifest_path(get_config_path(target.paths, target.env)),
        "resident shim",
        keys,
        server,
        is_managed=True,
    )


def validate_server_paths(target: InstallTarget) -> None:
    """Raise HarnessError if the resident shim's command line contains `${`.

    Claude Code would expand `${` as a variable reference.
    """
    server = build_resident_registration(target).value
    if path := next(
        (argument for argument in [server["command"], *server["args"]] if "${" in argument), None
    ):
        raise HarnessError(
            f"Claude Code would expand the `${{` in {path} as a variable. Run `{_DISABLE_COMMAND}`."
        )


def build_hook_handler(target: InstallTarget, event: str, shim: str, marker: str) -> dict[str, Any]:
    """Return an `mcp_tool` handler if `event` is in RESIDENT_EVENTS, else a command handler."""
    timeout = get_hook_timeout_seconds(shim)
    if event in RESIDENT_EVENTS:
        names = [*TEXT_FIELDS, *JSON_FIELDS, *(RESULT_FIELDS if shim == "post_tool" else ())]
        call = {
            "server": get_server_name(target),
            "tool": shim + marker,
            "input": {name: f"${{{name}}}" for name in names},
        }
        return {"type": "mcp_tool", **call, "timeout": timeout}
    command_prefix = {
        "prompt": _CLIENT_VERSION_CHECK,
        "config_change": f"{RESIDENT_VARIABLE}=1 ",
    }.get(shim, "")
    command = (
        "{ "
        + command_prefix
        + build_hook_command(target, "claude", shim, recovery_hint=_RECOVERY_HINT)
        + marker
    )
    return {"type": "command", "command": command, "timeout": timeout}


def iter_diagnostics(target: InstallTarget) -> Iterator[Diagnostic]:
    """Yield a diagnostic for each setting that prevents the resident shim from starting."""
    name, path = get_server_name(target), get_config_path(target.paths, target.env)
    if name in str(
        find_nested_value(
            load_json_object(path),
            [*get_local_scope_keys(target.paths)[:-1], "disabledMcpServers"],
        )
    ):
        yield Diagnostic(
            f"{path} disables the server `{name}`, so every call is denied.",
            "Enable it with `/mcp`.",
        )
    if (managed_path := MANAGED_SETTINGS_DIRECTORY / "managed-mcp.json").exists():
        yield Diagnostic(
            f"{managed_path} excludes other MCP servers, so every call is denied.",
            f"Run `{_DISABLE_COMMAND}`.",
        )


def build_probe_command(target: InstallTarget, handler: dict[str, Any]) -> str | None:
    """Return a shell command that sends one request to the MCP server `handler["server"]`.

    The command prints the response in the output format of a command hook. Return None if the
    server is not registered.
    """
    config, name = (
        load_json_object(get_config_path(target.paths, target.env)),
        str(handler.get("server")),
    )
    server = find_nested_value(
        config, [*get_local_scope_keys(target.paths), name]
    ) or find_nested_value(config, ["mcpServers", name])
    if not isinstance(server, dict):
        return None
    server_command = shlex.join(map(str, [server.get("command"), *(server.get("args") or ())]))
    print_command = shlex.join([sys.executable, "-I", "-S", "-c", _PRINT_RESPONSE_SCRIPT])
    return f"{server_command} | {print_command}"


def build_probe_request(
    handler: dict[str, Any],
    build_payload: ShellPayloadBuilder,
    command: str,
    cwd: str,
    session_id: str,
) -> dict[str, Any]:
    """Return the JSON-RPC request that the client would send to `handler` for `command`."""
    event = build_payload(command, cwd, session_id)
    fields = {
        key: value if isinstance(value, str) else json.dumps(value) for key, value in event.items()
    }
    return {
        "jsonrpc": "2.0",
        "id": 1,
        "method": "tools/call",
        "params": {"name": handler.get("tool"), "arguments": fields},
    }
