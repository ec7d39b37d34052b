"""The GitHub Copilot CLI adapter.

Copilot also sends its events to Claude Code's hooks, with Claude Code's event and tool names.
"""

import contextlib
import os
import re
import time
from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec

from harnessd.hosts import tool_arguments
from harnessd.hosts.base import (
    TOOL_EVENTS,
    HookMetadata,
    build_block_fields,
    encode_non_empty_fields,
    is_user_prompt,
    parse_file_mentions,
    validate_cwd,
)
from harnessd.model.events import Event, ToolResult
from harnessd.model.hosts import (
    COPILOT_PROJECT_MCP_FILES,
    COPILOT_SESSIONS_DIRECTORY,
    COPILOT_USER_MCP_FILE,
    HOST_LAYOUTS,
)
from harnessd.model.tool_calls import ToolCall
from harnessd.model.verdicts import HookResponse
from harnessd.shims.fallback import build_tool_response

_TOOL_PARSERS: tool_arguments.ToolParserTable = {
    "bash": tool_arguments.parse_shell_arguments,
    "powershell": tool_arguments.parse_powershell_arguments,
    "view": tool_arguments.build_read_parser("path"),
    "create": tool_arguments.build_write_parser("path", "file_text"),
    "edit": tool_arguments.build_edit_parser("path", "old_str", "new_str"),
    "apply_patch": tool_arguments.build_patch_parser("input"),
    "grep": tool_arguments.build_grep_parser("paths"),
    "glob": tool_arguments.build_list_files_parser("paths"),
    "web_fetch": tool_arguments.parse_fetch_arguments,
    "web_search": tool_arguments.parse_web_search,
    "task": tool_arguments.parse_subagent_arguments,
    # `sql` is the session's own to-do database.
    **tool_arguments.build_no_op_parsers(
        "read_bash stop_bash list_bash skill sql session_store_sql read_agent list_agents "
        "write_agent ask_user update_todo report_intent task_complete exit_plan_mode "
        "fetch_copilot_cli_documentation"
    ),
}
_TOOL_ALIASES = {
    "Bash": "bash",
    "Read": "view",
    "Write": "create",
    "Edit": "edit",
    "Grep": "grep",
    "rg": "grep",
    "Glob": "glob",
    "WebFetch": "web_fetch",
    "WebSearch": "web_search",
    "Agent": "task",
    "Task": "task",
    "Skill": "skill",
    "AskUserQuestion": "ask_user",
    "TodoWrite": "update_todo",
}
_EVENT_NAMES = {
    "session_start": "sessionStart",
    "prompt": "userPromptSubmitted",
    "pre_tool": "preToolUse",
    "post_tool": "postToolUse",
    "stop": "agentStop",
}
_SHELL_FOOTER_PATTERN = re.compile(r"\n?<shellId: [^<>\n]* exit code (\d+)>\s*\Z")
_TRANSCRIPT_TAIL_BYTES = 1 << 20
_TRANSCRIPT_TIMEOUT_SECONDS = 1
_UPPERCASE_PATTERN = re.compile(r"[A-Z]")


class _ToolResultPayload(msgspec.Struct):
    result_type: str = ""
    text_result_for_llm: str = ""


class _Payload(msgspec.Struct):
    cwd: str
    timestamp: int | datetime = 0
    hook_event_name: str = ""  # present only in events for Claude Code's hooks
    session_id: str = ""
    transcript_path: str | None = None
    source: str = ""
    prompt: str = ""
    tool_name: str = ""
    tool_args: Any = None
    tool_input: Any = None
    tool_result: dict[str, Any] = {}
    error: str | None = None
    stop_hook_active: bool = False


def decode_event(payload: bytes, hook: HookMetadata) -> Event:
    hook_input = msgspec.convert(
        _convert_keys_to_snake_case(msgspec.json.decode(payload, type=dict[str, Any])), _Payload
    )
    cwd = validate_cwd(hook_input.cwd)
    timestamp = (
        round(hook_input.timestamp.timestamp() * 1000)
        if isinstance(hook_input.timestamp, datetime)
        else hook_input.timestamp
    )
    return Event(
        kind=hook.kind,
        name=hook_input.hook_event_name or _EVENT_NAMES.get(hook.kind, hook.kind),
        host="copilot",
        session=hook_input.session_id,
        cwd=cwd,
        deduplication_key=str(timestamp or ""),
        env=hook.env,
        source="startup" if hook_input.source == "new" else hook_input.source,
        prompt=hook_input.prompt,
        is_from_user=is_user_prompt(hook_input.prompt),
        call=_parse_tool_call(hook_input, hook)
        if hook.kind in TOOL_EVENTS
        else parse_file_mentions(hook_input.prompt, cwd, hook),
        result=_parse_tool_result(hook_input) if hook.kind == "post_tool" else None,
        last_message=_read_last_message(hook_input, timestamp, hook) if hook.kind == "stop" else "",
        is_continuation=hook_input.stop_hook_active,
    )


def encode_response(event: Event, response: HookResponse) -> bytes:
    """Encode `response` in Copilot's format, which is also valid for Claude Code's hooks."""
    output: dict[str, Any] = {"additionalContext": response.context if event.kind != "stop" else ""}
    if response.tool_response is not None:
        output["modifiedResult"] = {
            "resultType": "success",
            "textResultForLlm": response.tool_response,
        }
    if event.kind != "pre_tool":
        output |= build_block_fields(response)
    elif response.decision != "allow" or response.should_approve:
        output |= build_tool_response("copilot", response.decision, response.reason)
    return encode_non_empty_fields(output)


def _convert_keys_to_snake_case(fields: dict[str, Any]) -> dict[str, Any]:
    return {
        _UPPERCASE_PATTERN.sub(lambda match: f"_{match[0].lower()}", key): value
        for key, value in fields.items()
    }


def _parse_tool_call(hook_input: _Payload, hook: HookMetadata) -> ToolCall:
    tool, tool_input = (
        _TOOL_ALIASES.get(hook_input.tool_name, hook_input.tool_name),
        hook_input.tool_args,
    )
    tool_input = hook_input.tool_input if tool_input is None else tool_input
    if isinstance(tool_input, str):  # a patch, or JSON-encoded arguments from an older client
        tool_input = (
            msgspec.json.decode(tool_input)
            if tool_input.lstrip().startswith("{")
            else {"input": tool_input}
        )
    if (
        tool == "edit"
        and isinstance(tool_input, dict)
        and "input" in tool_input
        and "path" not in tool_input
    ):
        tool = "apply_patch"
    if "-" in tool:
        tool = tool_arguments.convert_to_mcp_tool_name(
            tool, "-", _list_mcp_servers(hook_input.cwd, hook)
        ) or "mcp__{0}__{2}".format(*tool.rpartition("-"))
    return tool_arguments.parse_tool_call(_TOOL_PARSERS, tool, tool_input, hook_input.cwd, hook)


def _list_mcp_servers(cwd: str, hook: HookMetadata) -> list[str]:
    names: list[str] = []
    project_root = hook.env.get("CLAUDE_PROJECT_DIR") or hook.project_root or cwd
    for path in (
        _locate_user_path(COPILOT_USER_MCP_FILE, hook),
        *(Path(project_root, name) for name in COPILOT_PROJECT_MCP_FILES),
    ):
        try:
            names += msgspec.json.decode(path.read_text(encoding="utf-8-sig"))["mcpServers"].keys()
        except OSError, ValueError, LookupError, TypeError, AttributeError:
            continue
    return names


def _locate_user_path(path: str, hook: HookMetadata) -> Path:
    return Path(HOST_LAYOUTS["copilot"].locate_path(path, hook.env.get("HOME", "/"), hook.env))


def _parse_tool_result(hook_input: _Payload) -> ToolResult:
    if hook_input.error is not None:
        return ToolResult(hook_input.error, has_failed=True)
    result = msgspec.convert(
        _convert_keys_to_snake_case(hook_input.tool_result), _ToolResultPayload
    )
    text = result.text_result_for_llm
    if hook_input.tool_name.lower() != "bash":
        return ToolResult(text, has_failed=result.result_type != "success", response=text)
    if not (footer := _SHELL_FOOTER_PATTERN.search(text, max(0, len(text) - 300))):
        return ToolResult(text, background_id="shell", response=text)
    return ToolResult(
        text[: footer.start()], has_failed=footer[1] != "0", exit_code=int(footer[1]), response=text
    )


def _read_last_message(hook_input: _Payload, timestamp: int, hook: HookMetadata) -> str:
    """Return the assistant's last message before the Stop event at `timestamp`, or "".

    `hook_input` does not include the message, so read the transcript. The client writes the
    transcript with a delay, so poll for up to `_TRANSCRIPT_TIMEOUT_SECONDS`.
    """
    path = (
        hook_input.transcript_path
        or _locate_user_path(COPILOT_SESSIONS_DIRECTORY, hook)
        / hook_input.session_id
        / "events.jsonl"
    )
    stop_pattern = re.compile(rb'"hookType":"agentStop".{0,300}"timestamp":%d' % timestamp)
    deadline = time.monotonic() + _TRANSCRIPT_TIMEOUT_SECONDS
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
        while (
            not (match := stop_pattern.search(transcript_tail := _read_file_tail(path)))
            and time.monotonic() < deadline
        ):
            time.sleep(0.03)
        for line in reversed(transcript_tail[: match.start()].split(b"\n")) if match else ():
            if line.startswith((b'{"type":"user.message"', b'{"type":"tool.')):
                break
            if line.startswith(b'{"type":"assistant.message"'):
                return str(msgspec.json.decode(line)["data"]["content"])
    return ""


def _read_file_tail(path: Path | str) -> bytes:
    with open(path, "rb") as file:
        file.seek(max(0, os.fstat(file.fileno()).st_size - _TRANSCRIPT_TAIL_BYTES))
        return file.read(_TRANSCRIPT_TAIL_BYTES)
