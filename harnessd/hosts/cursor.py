"""The Cursor adapter, based on its documentation. Claude Code's hooks get the same payloads."""

from typing import Any

import msgspec

from harnessd.hosts import tool_arguments
from harnessd.hosts.base import (
    TOOL_EVENTS,
    HookMetadata,
    build_attachment_call,
    encode_non_empty_fields,
    extract_output_text,
    is_user_prompt,
    resolve_payload_path,
    validate_cwd,
)
from harnessd.model.events import Event, ToolResult
from harnessd.model.tool_calls import DeleteFile, ToolCall
from harnessd.model.verdicts import HookResponse
from harnessd.shims.fallback import build_tool_response
from harnessd.support.lru_cache import LruCache

_TOOL_PARSERS: tool_arguments.ToolParserTable = {
    "Shell": tool_arguments.parse_shell_arguments,
    "Read": tool_arguments.build_read_parser("file_path"),
    "Write": tool_arguments.build_write_parser("file_path", "content"),
    "Delete": lambda arguments: [DeleteFile(arguments.get_path("file_path"))],
    "Grep": tool_arguments.build_grep_parser("file_path", default_mode="content"),
    "WebFetch": tool_arguments.parse_fetch_arguments,
    "WebSearch": tool_arguments.parse_web_search,
    "Task": tool_arguments.parse_subagent_arguments,
}


class _Attachment(msgspec.Struct):
    file_path: str = ""


class _Payload(msgspec.Struct):
    hook_event_name: str
    conversation_id: str = ""
    cwd: str | None = None
    workspace_roots: list[str] = []
    model: str | None = None
    prompt: str = ""
    attachments: list[_Attachment] = []
    tool_name: str = ""
    tool_input: Any = None
    tool_use_id: str = ""
    tool_output: Any = None
    error_message: str | None = None
    failure_type: str = ""
    text: str = ""  # afterAgentResponse
    status: str = "completed"
    loop_count: int = 0


_decoder = msgspec.json.Decoder(_Payload)
_last_replies: LruCache[list[str]] = LruCache(64)


def decode_event(payload: bytes, hook: HookMetadata) -> Event:
    hook_input = _decoder.decode(payload)
    cwd = validate_cwd(hook_input.cwd or next(iter(hook_input.workspace_roots), hook.project_root))
    # The Stop payload lacks the reply, so it is cached from the afterAgentResponse event.
    reply = _last_replies.get_or_create_value(hook_input.conversation_id, list)
    if hook.kind != "stop":
        reply[:] = [hook_input.text]
    attached_paths = [
        resolve_payload_path(attachment.file_path, cwd, hook)
        for attachment in hook_input.attachments
    ]
    # A denied call and an aborted turn have no outcome to evaluate.
    has_no_outcome = hook_input.failure_type == "permission_denied" or (
        hook.kind == "stop" and hook_input.status != "completed"
    )
    kind = "other" if has_no_outcome else hook.kind
    return Event(
        kind=kind,
        name=hook_input.hook_event_name,
        host="cursor",
        session=hook_input.conversation_id,
        cwd=cwd,
        model=hook_input.model or "",
        can_ask=False,
        env=hook.env,
        source="startup" if hook.kind == "session_start" else "",
        prompt=hook_input.prompt,
        is_from_user=is_user_prompt(hook_input.prompt),
        call=_parse_tool_call(hook_input, cwd, hook)
        if kind in TOOL_EVENTS
        else build_attachment_call(attached_paths, cwd),
        result=_parse_tool_result(hook_input) if kind == "post_tool" else None,
        last_message="".join(reply) if hook.kind == "stop" else "",
        is_continuation=hook_input.loop_count > 0,
    )


def encode_response(event: Event, response: HookResponse) -> bytes:
    is_allowed = response.decision == "allow"
    if event.kind == "pre_tool":  # with `failClosed`, empty output is a failure
        return encode_non_empty_fields(
            build_tool_response("cursor", "allow" if is_allowed else "deny", response.reason)
        )
    if event.kind == "prompt":
        return encode_non_empty_fields({"continue": is_allowed, "user_message": response.reason})
    if event.kind == "stop":
        return encode_non_empty_fields({"followup_message": "" if is_allowed else response.reason})
    return encode_non_empty_fields({"additional_context": response.context})


def _parse_tool_call(hook_input: _Payload, cwd: str, hook: HookMetadata) -> ToolCall:
    tool, tool_input = hook_input.tool_name, _decode_embedded_json(hook_input.tool_input)
    if tool.startswith("MCP:"):  # Cursor omits the server name
        tool = f"mcp____{tool.removeprefix('MCP:')}"
    elif tool == "Shell":
        cwd = tool_arguments.get_call_cwd(
            tool_input,
            "working_directory",
            tool_arguments.get_call_cwd(tool_input, "cwd", cwd, hook),
            hook,
        )
    # The documentation does not specify these argument names, so both variants are accepted.
    elif tool in _TOOL_PARSERS and isinstance(tool_input, dict):
        tool_input = {
            "file_path": tool_input.get("path"),
            "content": tool_input.get("contents"),
        } | tool_input
    return tool_arguments.parse_tool_call(
        _TOOL_PARSERS, tool, tool_input, cwd, hook, hook_input.tool_use_id
    )


def _parse_tool_result(hook_input: _Payload) -> ToolResult:
    if hook_input.error_message is not None:
        return ToolResult(hook_input.error_message, has_failed=True)
    output = _decode_embedded_json(hook_input.tool_output)
    if hook_input.tool_name != "Shell" or not isinstance(output, dict):
        return ToolResult(extract_output_text(output))
    exit_code = output.get("exitCode")
    text = "\n".join(
        extract_output_text(output[key]) for key in ("output", "stdout", "stderr") if key in output
    )
    return ToolResult(
        text,
        has_failed=bool(exit_code),
        exit_code=exit_code if isinstance(exit_code, int) else None,
    )


def _decode_embedded_json(value: Any) -> Any:
    """Decode `value` if it is a JSON-encoded object, and otherwise return it unchanged."""
    try:
        return (
            msgspec.json.decode(value)
            if isinstance(value, str) and value.startswith("{")
            else value
        )
    except ValueError:
        return value
