"""The host adapter protocol, and helpers that the adapters share."""

import os
import re
from typing import Any, Protocol

import msgspec
from msgspec import Struct

from harnessd.model.events import Event, EventKind
from harnessd.model.hosts import MESSAGE_PREFIX
from harnessd.model.tool_calls import ReadFile, ToolCall
from harnessd.model.verdicts import HookResponse
from harnessd.support.paths import expand_home

TOOL_EVENTS = ("pre_tool", "post_tool")
_MENTION_PATTERN = re.compile(r'(?<![\w@])@(?:"([^"]+)"|(\S+))')
_GENERATED_PROMPT_PATTERN = re.compile(
    rf"\s*<[a-z]+(?:[-_][a-z]+)+[ >]|Stop hook feedback|{re.escape(MESSAGE_PREFIX)}"
)


class HookMetadata(Struct, frozen=True):
    """The fields that a shim sends in addition to the payload."""

    kind: EventKind
    host: str
    project_root: str  # empty: the hook is not tied to one project
    env: dict[str, str]


class HostAdapter(Protocol):
    """Converts between one host's hook protocol and harnessd's events and responses."""

    def decode_event(self, payload: bytes, hook: HookMetadata) -> Event:
        """Return the event in `payload`. Raise ValueError if `payload` is malformed."""

    def encode_response(self, event: Event, response: HookResponse) -> bytes: ...


def resolve_payload_path(path: str, cwd: str, hook: HookMetadata) -> str:
    """Expand `~` in `path` to the hook's HOME, and join a relative result to `cwd`."""
    return os.path.join(cwd, expand_home(path, hook.env.get("HOME", "~")))


def validate_cwd(cwd: str) -> str:
    if not os.path.isabs(cwd):
        raise ValueError("`cwd` is not an absolute path")
    return cwd


def is_user_prompt(prompt: str) -> bool:
    """Return whether the user wrote `prompt`.

    Hosts also send their own notices, and the reason for a blocked Stop event, as prompts.
    """
    return not _GENERATED_PROMPT_PATTERN.match(prompt)


def parse_file_mentions(prompt: str, cwd: str, hook: HookMetadata) -> ToolCall | None:
    """Return a `ToolCall` that reads each file mentioned as `@file` in `prompt`.

    The client inlines mentioned files into the prompt without a tool call. Relative paths are
    resolved against `cwd`. Return None if no existing file is mentioned.
    """
    names: dict[str, None] = {}
    for quoted_name, unquoted_name in _MENTION_PATTERN.findall(prompt):
        name = quoted_name or unquoted_name
        # The client strips a line range and trailing punctuation.
        names |= dict.fromkeys(
            (name, name.partition("#")[0], re.sub(r"\W+$", "", name.partition("#")[0][:4096]))
        )
    return build_attachment_call(
        [resolve_payload_path(name, cwd, hook) for name in names if name], cwd
    )


def build_attachment_call(paths: list[str], cwd: str) -> ToolCall | None:
    """Return a `ToolCall` that reads each existing file in `paths`, or None if none exists."""
    read_requests = tuple(ReadFile(path) for path in paths if os.path.isfile(path))
    return ToolCall("@mention", cwd, read_requests) if read_requests else None


def extract_output_text(content: Any) -> str:
    """Return the text of the string or MCP blocks in `content`, or "" for other values."""
    if isinstance(content, dict):
        content = content.get("content", content.get("text"))
    if isinstance(content, list):
        return "\n".join(map(extract_output_text, content))
    return content if isinstance(content, str) else ""


def build_block_fields(response: HookResponse) -> dict[str, Any]:
    """Return the fields that block a prompt or Stop event, or {} if `response` allows it."""
    return {} if response.decision == "allow" else {"decision": "block", "reason": response.reason}


def encode_non_empty_fields(fields: dict[str, Any]) -> bytes:
    """Encode the non-empty `fields` as JSON, or return no bytes if all are empty."""
    non_empty_fields = {key: value for key, value in fields.items() if value not in (None, "", {})}
    return msgspec.json.encode(non_empty_fields) if non_empty_fields else b""
