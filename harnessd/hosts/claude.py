"""The Claude Code adapter.

Copilot and Cursor also run Claude Code's hooks, and their events are delegated to their adapters.
"""

import re
from typing import Any

import msgspec

from harnessd.hosts import copilot, cursor
from harnessd.hosts.base import (
    TOOL_EVENTS,
    HookMetadata,
    build_block_fields,
    is_user_prompt,
    parse_file_mentions,
    validate_cwd,
)
from harnessd.hosts.claude_config import are_hooks_disabled
from harnessd.hosts.claude_tools import TOOL_PARSERS
from harnessd.hosts.tool_arguments import parse_tool_call
from harnessd.model.events import Event, ToolResult
from harnessd.model.hosts import MESSAGE_PREFIX
from harnessd.model.tool_calls import ToolCall
from harnessd.model.verdicts import HookResponse
from harnessd.shims.fallback import is_from_cursor

_EXIT_CODE_PATTERN = re.compile(r"Exit code (\d+)")


class _ContextWindow(msgspec.Struct):
    context_window_size: int | None = None


class _Payload(msgspec.Struct):
    cwd: str
    hook_event_name: str
    session_id: str = ""
    transcript_path: str | None = None
    context_window: _ContextWindow | None = None
    agent_id: str | None = None
    model: Any = None
    source: str = ""
    prompt: str = ""
    tool_name: str = ""
    tool_input: dict[str, Any] | None = None
    tool_use_id: str = ""
    tool_response: Any = None
    error: str | None = None
    duration_ms: float | None = None
    last_assistant_message: str | None = None
    stop_hook_active: bool = False
    background_tasks: list[Any] = []
    session_crons: list[dict[str, Any]] = []


class _TimestampPayload(msgspec.Struct):
    timestamp: str | None = None


_decoder = msgspec.json.Decoder(_Payload)


def decode_event(payload: bytes, hook: HookMetadata) -> Event:
    if is_from_cursor(payload):
        return cursor.decode_event(payload, hook)
    # Claude Code inherits COPILOT_CLI if Copilot started it, but sends no timestamp.
    if "COPILOT_CLI" in hook.env and msgspec.json.decode(payload, type=_TimestampPayload).timestamp:
        return copilot.decode_event(payload, hook)
    hook_input = _decoder.decode(payload)
    cwd = validate_cwd(hook_input.cwd)
    if hook.kind in TOOL_EVENTS:
        call: ToolCall | None = parse_tool_call(
            TOOL_PARSERS,
            hook_input.tool_name,
            hook_input.tool_input,
            cwd,
            hook,
            hook_input.tool_use_id,
        )
    else:
        call = parse_file_mentions(hook_input.prompt, cwd, hook)
    return Event(
        kind=hook.kind,
        name=hook_input.hook_event_name,
        host="claude",
        session=hook_input.session_id,
        cwd=hook_input.cwd,
        transcript=hook_input.transcript_path,
        context_window=hook_input.context_window.context_window_size
        if hook_input.context_window
        else None,
        subagent=hook_input.agent_id,
        model=hook_input.model if isinstance(hook_input.model, str) else "",
        env=hook.env,
        source=hook_input.source,
        prompt=hook_input.prompt,
        is_from_user=is_user_prompt(hook_input.prompt),
        call=call,
        result=_parse_timed_result(hook_input) if hook.kind == "post_tool" else None,
        last_message=hook_input.last_assistant_message or "",
        is_continuation=hook_input.stop_hook_active,
        has_background_work=bool(hook_input.background_tasks),
        scheduled_prompts=tuple(str(cron.get("prompt", "")) for cron in hook_input.session_crons),
        disables_hooks=hook.kind == "config_change" and are_hooks_disabled(hook_input.cwd, hook),
    )


def encode_response(event: Event, response: HookResponse) -> bytes:
    output: dict[str, Any] = {"systemMessage": response.notice} if response.notice else {}
    hook_output: dict[str, Any] = {}
    if event.kind != "pre_tool":
        output |= build_block_fields(response)
    elif response.decision != "allow" or response.should_approve:
        reason = (
            response.reason or f"{MESSAGE_PREFIX}this call only reads files inside the project."
        )
        hook_output = {"permissionDecision": response.decision, "permissionDecisionReason": reason}
    if response.context and event.kind in ("session_start", "prompt", "pre_tool", "post_tool"):
        hook_output["additionalContext"] = response.context
    if response.tool_response is not None:
        hook_output["updatedToolOutput"] = response.tool_response
    if hook_output:
        output["hookSpecificOutput"] = {"hookEventName": event.name, **hook_output}
    return msgspec.json.encode(output) if output else b""


def _parse_timed_result(hook_input: _Payload) -> ToolResult:
    duration_ms = hook_input.duration_ms
    duration_seconds = None if duration_ms is None else duration_ms / 1000
    return msgspec.structs.replace(
        _parse_tool_result(hook_input), duration_seconds=duration_seconds
    )


def _parse_tool_result(hook_input: _Payload) -> ToolResult:
    if hook_input.error is not None:
        exit_code_match = _EXIT_CODE_PATTERN.match(hook_input.error)
        return ToolResult(
            hook_input.error,
            has_failed=True,
            exit_code=int(exit_code_match[1]) if exit_code_match else None,
        )
    response = hook_input.tool_response
    if not isinstance(response, dict):
        return ToolResult(response if isinstance(response, str) else "", response=response)
    agent_id = response.get("agentId") if response.get("status") == "async_launched" else None
    background_id = str(
        response.get("backgroundTaskId") or response.get("taskId") or agent_id or ""
    )
    if not isinstance(response.get("stdout"), str):
        return ToolResult("", background_id=background_id, response=response)
    # The client also reports success for a running command, and for a benign exit code such as
    # grep's.
    is_exit_code_unknown = any(
        response.get(key) for key in ("backgroundTaskId", "exitMeaning", "interrupted")
    )
    text = f"{response['stdout']}\n{response.get('stderr') or ''}"
    return ToolResult(
        text,
        exit_code=None if is_exit_code_unknown else 0,
        background_id=background_id,
        response=response,
    )
