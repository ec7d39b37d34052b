"""The Codex CLI adapter. Codex rejects a response that has an unknown key."""

import re
from typing import Any

import msgspec

from harnessd.hosts import tool_arguments
from harnessd.hosts.base import (
    TOOL_EVENTS,
    HookMetadata,
    build_block_fields,
    encode_non_empty_fields,
    extract_output_text,
    is_user_prompt,
    validate_cwd,
)
from harnessd.model.events import Event, ToolResult
from harnessd.model.verdicts import HookResponse

_TOOL_PARSERS: tool_arguments.ToolParserTable = {
    "Bash": tool_arguments.parse_shell_arguments,
    "apply_patch": tool_arguments.build_patch_parser("command"),
    "view_image": tool_arguments.build_read_parser("path"),
    "spawn_agent": tool_arguments.parse_subagent_arguments,
    **tool_arguments.build_no_op_parsers(
        "update_plan request_user_input list_agent_models send_input wait_agent close_agent"
    ),
}
_PATCH_FAILURE_PATTERN = re.compile(r"Exit code: [1-9]")


class _Payload(msgspec.Struct):
    cwd: str  # the call's working directory, if the call specifies one
    hook_event_name: str
    session_id: str = ""
    model: str = ""
    agent_id: str | None = None
    source: str = ""
    prompt: str = ""
    tool_name: str = ""
    tool_input: Any = None
    tool_use_id: str = ""
    tool_response: Any = None
    last_assistant_message: str | None = None
    stop_hook_active: bool = False


_decoder = msgspec.json.Decoder(_Payload)


def decode_event(payload: bytes, hook: HookMetadata) -> Event:
    hook_input = _decoder.decode(payload)
    cwd, call = validate_cwd(hook_input.cwd), None
    if hook.kind in TOOL_EVENTS:
        call = tool_arguments.parse_tool_call(
            _TOOL_PARSERS,
            hook_input.tool_name,
            hook_input.tool_input,
            cwd,
            hook,
            hook_input.tool_use_id,
        )
    return Event(
        kind=hook.kind,
        name=hook_input.hook_event_name,
        host="codex",
        session=hook_input.session_id,
        cwd=cwd,
        model=hook_input.model,
        subagent=hook_input.agent_id,
        can_ask=False,
        env=hook.env,
        source=hook_input.source,
        prompt=hook_input.prompt,
        is_from_user=is_user_prompt(hook_input.prompt),
        call=call,
        result=_parse_tool_result(hook_input) if hook.kind == "post_tool" else None,
        last_message=hook_input.last_assistant_message or "",
        is_continuation=hook_input.stop_hook_active,
    )


def encode_response(event: Event, response: HookResponse) -> bytes:
    output: dict[str, Any] = {"systemMessage": response.notice}
    hook_output: dict[str, Any] = {}
    if response.tool_response is not None:
        # The model receives the block reason instead of the tool's output.
        output |= {"decision": "block", "reason": response.tool_response}
    elif event.kind != "pre_tool":
        output |= build_block_fields(response)
    elif response.decision != "allow":
        hook_output = {"permissionDecision": "deny", "permissionDecisionReason": response.reason}
    if response.context and event.kind != "stop":
        hook_output["additionalContext"] = response.context
    return encode_non_empty_fields(
        output
        | {"hookSpecificOutput": hook_output and {"hookEventName": event.name, **hook_output}}
    )


def _parse_tool_result(hook_input: _Payload) -> ToolResult:
    """Return the tool's result. Codex does not report a command's exit code."""
    text = extract_output_text(hook_input.tool_response)
    has_failed = hook_input.tool_name == "apply_patch" and bool(_PATCH_FAILURE_PATTERN.match(text))
    return ToolResult(text, has_failed=has_failed, response=text)
