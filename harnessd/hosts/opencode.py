"""The opencode adapter, for the events that the plugin shims/opencode.js forwards."""

import re
from typing import Any
from urllib.parse import unquote, urlsplit

import msgspec

from harnessd.hosts import tool_arguments
from harnessd.hosts.base import (
    TOOL_EVENTS,
    HookMetadata,
    build_attachment_call,
    encode_non_empty_fields,
    extract_output_text,
    is_user_prompt,
    validate_cwd,
)
from harnessd.model.events import Event, EventKind, ToolResult
from harnessd.model.tool_calls import PresentPlan, SearchFiles, ToolCall
from harnessd.model.verdicts import HookResponse

_TOOL_PARSERS: tool_arguments.ToolParserTable = {
    "bash": tool_arguments.parse_shell_arguments,
    "read": tool_arguments.build_read_parser("filePath"),
    "write": tool_arguments.build_write_parser("filePath", "content"),
    "edit": tool_arguments.build_edit_parser("filePath", "oldString", "newString", "replaceAll"),
    "apply_patch": tool_arguments.build_patch_parser("patchText"),
    "glob": tool_arguments.build_list_files_parser("path"),
    "grep": lambda arguments: [
        SearchFiles(
            arguments.get_path("path", arguments.cwd),
            arguments.get_string("pattern"),
            tuple(arguments.get_strings("include")),
        )
    ],
    "webfetch": tool_arguments.parse_fetch_arguments,
    "websearch": tool_arguments.parse_web_search,
    "task": tool_arguments.parse_subagent_arguments,
    "plan_exit": lambda _: [PresentPlan()],
    **tool_arguments.build_no_op_parsers("todowrite todoread skill question plan_enter invalid"),
}


class _MessagePart(msgspec.Struct):
    text: str = ""
    url: str = ""
    synthetic: bool = False


class _Model(msgspec.Struct, rename={"provider": "providerID", "name": "modelID"}):
    provider: str
    name: str


class _Message(msgspec.Struct):
    model: _Model | None = None


class _Input(msgspec.Struct, rename={"session": "sessionID", "call": "callID"}):
    session: str = ""
    call: str = ""
    tool: str = ""
    args: Any = None


class _Output(msgspec.Struct):
    args: Any = None
    message: _Message | None = None
    parts: list[_MessagePart] = []
    output: Any = None
    content: Any = None
    metadata: dict[str, Any] | None = None


class _Payload(msgspec.Struct):
    hook: str
    directory: str
    input: _Input
    output: _Output = msgspec.field(default_factory=_Output)
    servers: list[str] = []
    parent: str = ""  # the user's session, if this is a subagent's session
    reply: str = ""
    interrupted: bool = False


_decoder = msgspec.json.Decoder(_Payload)


def decode_event(payload: bytes, hook: HookMetadata) -> Event:
    hook_input = _decoder.decode(payload)
    cwd, parts = validate_cwd(hook_input.directory), hook_input.output.parts
    prompt = "\n".join(part.text for part in parts if part.text and not part.synthetic)
    attached_paths = [
        unquote(urlsplit(part.url).path) for part in parts if part.url.startswith("file:")
    ]
    model = hook_input.output.message and hook_input.output.message.model
    return Event(
        kind=_get_event_kind(hook_input, hook),
        name=hook_input.hook,
        host="opencode",
        session=hook_input.parent or hook_input.input.session,
        cwd=cwd,
        model=f"{model.provider}/{model.name}" if model else "",
        subagent=hook_input.input.session if hook_input.parent else None,
        can_ask=False,
        env=hook.env,
        source="startup" if hook.kind == "session_start" else "",
        prompt=prompt,
        is_from_user=bool(prompt) and not hook_input.parent and is_user_prompt(prompt),
        call=_parse_tool_call(hook_input, hook)
        if hook.kind in TOOL_EVENTS
        else build_attachment_call(attached_paths, cwd),
        result=_parse_tool_result(hook_input.output) if hook.kind == "post_tool" else None,
        last_message=hook_input.reply,
    )


def encode_response(event: Event, response: HookResponse) -> bytes:
    denial_fields = (
        {} if response.decision == "allow" else {"decision": "deny", "reason": response.reason}
    )
    return encode_non_empty_fields(
        denial_fields
        | {
            "context": response.context,
            "systemMessage": response.notice,
            "output": response.tool_response,
        }
    )


def _get_event_kind(hook_input: _Payload, hook: HookMetadata) -> EventKind:
    """Return the event kind, which is `hook.kind` for every event except `stop`.

    A `stop` becomes `subagent_stop` if `hook_input.parent` is set, or else `other` if
    `hook_input.interrupted` is set.
    """
    if hook.kind != "stop":
        return hook.kind
    return "subagent_stop" if hook_input.parent else "other" if hook_input.interrupted else "stop"


def _parse_tool_call(hook_input: _Payload, hook: HookMetadata) -> ToolCall:
    tool, tool_input = (
        hook_input.input.tool,
        hook_input.output.args if hook.kind == "pre_tool" else hook_input.input.args,
    )
    cwd = (
        tool_arguments.get_call_cwd(tool_input, "workdir", hook_input.directory, hook)
        if tool == "bash"
        else hook_input.directory
    )
    if tool not in _TOOL_PARSERS:
        tool = (
            tool_arguments.convert_to_mcp_tool_name(
                tool, "_", (re.sub(r"[^\w-]", "_", name) for name in hook_input.servers)
            )
            or tool
        )
    return tool_arguments.parse_tool_call(
        _TOOL_PARSERS, tool, tool_input, cwd, hook, hook_input.input.call
    )


def _parse_tool_result(output: _Output) -> ToolResult:
    exit_code = (output.metadata or {}).get("exit")
    replaceable_fields = {
        key: value for key in ("output", "content") if (value := getattr(output, key)) is not None
    }
    text = extract_output_text(output.output or output.content)
    return ToolResult(
        text,
        has_failed=bool(exit_code),
        exit_code=exit_code if isinstance(exit_code, int) else None,
        response=replaceable_fields,
    )
