"""The Gemini CLI adapter."""

import os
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
    parse_file_mentions,
    validate_cwd,
)
from harnessd.model import tool_calls
from harnessd.model.events import Event, ToolResult
from harnessd.model.verdicts import HookResponse
from harnessd.shims.fallback import build_tool_response
from harnessd.support.lru_cache import LruCache

_SHELL_TOOL = "run_shell_command"
_HOOK_CONTEXT_PATTERN = re.compile(r"\A<hook_context>.*?</hook_context>\s*", re.DOTALL)
_ATTACHMENT_SEPARATOR = "--- Content from referenced files ---"
_CONTEXT_TAG_PATTERN = re.compile(r"\A<untrusted_context>\n|\n</untrusted_context>\Z")
# The footer that the client appends to a command's output. It has an exit code only on failure.
_SHELL_FOOTER_PATTERN = re.compile(
    r"(?:\nExit Code: (?P<code>\d+))?(?P<signal>\nSignal: \w+)?"
    r"(?:\nBackground PIDs: (?P<pids>[\d, ]+))?(?:\nProcess Group PGID: \d+)?\Z"
)
_BACKGROUND_PATTERN = re.compile(r"Command (?:is running in|moved to) background\W+PID: (\d+)")


def _parse_grep_search(arguments: tool_arguments.ToolArguments) -> list[tool_calls.Request]:
    pattern = arguments.get_string("pattern")
    search = tool_calls.SearchFiles(
        arguments.get_path("dir_path", arguments.cwd),
        re.escape(pattern) if arguments.get_boolean("fixed_strings") else pattern,
        tuple(
            arguments.get_strings("include_pattern")
            or (["*"] if arguments.get_boolean("no_ignore") else [])
        ),
        shows_lines=not arguments.get_boolean("names_only"),
        ignore_case=not arguments.get_boolean("case_sensitive"),
    )
    return [search]


def _parse_read_many_files(arguments: tool_arguments.ToolArguments) -> list[tool_calls.Request]:
    exclusions = [f"!{glob}" for glob in arguments.get_strings("exclude")]
    return [
        tool_calls.SearchFiles(path, "", tuple(exclusions))
        if os.path.exists(path)
        else tool_calls.SearchFiles(arguments.cwd, "", (glob, *exclusions))
        for glob, path in zip(
            arguments.get_strings("include"), arguments.get_paths("include"), strict=False
        )
    ]


def _parse_web_fetch(arguments: tool_arguments.ToolArguments) -> list[tool_calls.Request]:
    words = f"{arguments.get_string('prompt', '')} {arguments.get_string('url', '')}".split()
    return [tool_calls.FetchUrl(word) for word in words if "://" in word]


_TOOL_PARSERS: tool_arguments.ToolParserTable = {
    _SHELL_TOOL: tool_arguments.parse_shell_arguments,
    "read_file": tool_arguments.build_read_parser("file_path"),
    "read_many_files": _parse_read_many_files,
    "write_file": tool_arguments.build_write_parser("file_path", "content"),
    "replace": tool_arguments.build_edit_parser(
        "file_path", "old_string", "new_string", "allow_multiple"
    ),
    "grep_search": _parse_grep_search,
    "glob": tool_arguments.build_list_files_parser("dir_path"),
    "list_directory": tool_arguments.build_list_files_parser("dir_path"),
    "web_fetch": _parse_web_fetch,
    "google_web_search": tool_arguments.parse_web_search,
    "invoke_agent": tool_arguments.parse_subagent_arguments,
    "exit_plan_mode": lambda _: [tool_calls.PresentPlan()],
    **tool_arguments.build_no_op_parsers(
        "update_topic write_todos ask_user enter_plan_mode activate_skill get_internal_docs "
        "complete_task list_background_processes read_background_output"
    ),
}


class _McpContext(msgspec.Struct):
    server_name: str
    tool_name: str


class _ToolResponse(msgspec.Struct, rename="camel"):
    llm_content: Any = None
    error: Any = None


class _Payload(msgspec.Struct):
    cwd: str
    hook_event_name: str
    session_id: str = ""
    source: str = ""
    prompt: str = ""
    tool_name: str = ""
    tool_input: Any = None
    tool_response: _ToolResponse | None = None
    mcp_context: _McpContext | None = None
    prompt_response: str = ""
    stop_hook_active: bool = False


_decoder = msgspec.json.Decoder(_Payload)
_previous_replies: LruCache[list[str]] = LruCache(64)


def decode_event(payload: bytes, hook: HookMetadata) -> Event:
    hook_input = _decoder.decode(payload)
    cwd = validate_cwd(hook_input.cwd)
    prompt = (
        _HOOK_CONTEXT_PATTERN.sub("", hook_input.prompt).partition(_ATTACHMENT_SEPARATOR)[0]
        if hook.kind == "prompt"
        else ""
    )
    return Event(
        kind=hook.kind,
        name=hook_input.hook_event_name,
        host="gemini",
        session=hook_input.session_id,
        cwd=cwd,
        can_ask=False,
        env=hook.env,
        source=hook_input.source,
        prompt=prompt,
        is_from_user=is_user_prompt(prompt),
        call=_parse_tool_call(hook_input, hook)
        if hook.kind in TOOL_EVENTS
        else parse_file_mentions(prompt, cwd, hook),
        result=_parse_tool_result(hook_input.tool_name, hook_input.tool_response or _ToolResponse())
        if hook.kind == "post_tool"
        else None,
        last_message=_extract_latest_reply(hook_input) if hook.kind == "stop" else "",
        is_continuation=hook_input.stop_hook_active,
    )


def encode_response(event: Event, response: HookResponse) -> bytes:
    output: dict[str, Any] = {"systemMessage": response.notice}
    if response.tool_response is not None:
        # The model receives the deny reason instead of the tool's output.
        output |= build_tool_response(
            "gemini", "deny", f"{response.context}\n{response.tool_response}"
        )
    elif event.kind != "pre_tool":
        output |= build_block_fields(response)
    elif response.decision != "allow":
        output |= build_tool_response("gemini", "deny", response.reason)
    if response.context and event.kind != "stop":
        output["hookSpecificOutput"] = {
            "hookEventName": event.name,
            "additionalContext": response.context,
        }
    return encode_non_empty_fields(output)


def _parse_tool_call(hook_input: _Payload, hook: HookMetadata) -> tool_calls.ToolCall:
    server, tool, tool_input = hook_input.mcp_context, hook_input.tool_name, hook_input.tool_input
    cwd = (
        tool_arguments.get_call_cwd(tool_input, "dir_path", hook_input.cwd, hook)
        if tool == _SHELL_TOOL
        else hook_input.cwd
    )
    return tool_arguments.parse_tool_call(
        _TOOL_PARSERS,
        f"mcp__{server.server_name}__{server.tool_name}" if server else tool,
        tool_input,
        cwd,
        hook,
    )


def _parse_tool_result(tool: str, response: _ToolResponse) -> ToolResult:
    raw_output = extract_output_text(response.llm_content)
    text, has_failed = _CONTEXT_TAG_PATTERN.sub("", raw_output), bool(response.error)
    if tool != _SHELL_TOOL:
        is_rejected = tool == "exit_plan_mode" and not text.startswith("Plan approved")
        return ToolResult(text, has_failed=has_failed or is_rejected, response=raw_output)
    if background_match := _BACKGROUND_PATTERN.match(text):
        return ToolResult(text, background_id=background_match[1], response=raw_output)
    footer = _SHELL_FOOTER_PATTERN.search(text, max(0, len(text) - 1000))
    assert footer  # the pattern also matches the empty string
    has_exited = text.startswith("Output: ") and not (has_failed or footer["signal"])
    exit_code = int(footer["code"]) if footer["code"] else 0 if has_exited else None
    output = text[: footer.start()].removeprefix("Output: ")
    return ToolResult(
        output,
        has_failed=exit_code != 0,
        exit_code=exit_code,
        background_id=footer["pids"] or "",
        response=raw_output,
    )


def _extract_latest_reply(hook_input: _Payload) -> str:
    """Return the newest reply in `hook_input`, and cache the full text for the next call.

    After a blocked Stop event, the client prepends the replies that were already evaluated.
    """
    reply = hook_input.prompt_response
    previous_replies = _previous_replies.get_or_create_value(hook_input.session_id, list)
    evaluated_replies = (
        [
            previous
            for previous in previous_replies
            if previous != reply and reply.startswith(previous)
        ]
        if hook_input.stop_hook_active
        else []
    )
    previous_replies[:] = [*evaluated_replies[-1:], reply]
    return reply.removeprefix("".join(evaluated_replies[-1:])).strip()
