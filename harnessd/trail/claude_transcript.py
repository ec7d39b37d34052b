"""Stream Claude Code transcripts. Invalid lines are skipped, and each byte is read once."""

import codecs
import os
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any, BinaryIO

import msgspec
from msgspec import Struct

from harnessd.support.files import FileStamp, find_file_stamp

MAX_LINE_BYTES = 16 << 20
_MAX_TRACKED_MESSAGES = 64
_MAX_TRACKED_SESSIONS = 64


class TokenUsage(Struct, frozen=True):
    total_tokens: int = 0  # uncached input plus output, including subagents
    context_tokens: int = 0  # the current size of the main conversation's context
    compaction_count: int = 0


class ToolUse(Struct, frozen=True):
    name: str
    input: dict[str, Any]
    id: str
    cwd: str
    session_id: str
    timestamp: str  # ISO 8601


class _UsagePayload(Struct):
    input_tokens: int | None = 0
    cache_creation_input_tokens: int | None = 0
    cache_read_input_tokens: int | None = 0
    output_tokens: int | None = 0


class _UsageMessage(Struct):
    id: str = ""
    usage: _UsagePayload | None = None


class _CompactionMetadata(Struct, rename="camel"):
    post_tokens: int = 0


class _UsageLine(Struct, rename="camel"):
    type: str = ""
    subtype: str = ""
    is_sidechain: bool = False
    message: _UsageMessage | None = None
    compact_metadata: _CompactionMetadata | None = None


class _ContentBlock(Struct):
    type: str = ""
    id: str = ""
    name: str = ""
    input: Any = None


class _ToolUseMessage(Struct):
    content: list[_ContentBlock] = []


class _ToolUseLine(Struct, rename="camel"):
    message: _ToolUseMessage
    type: str = ""
    cwd: str = ""
    session_id: str = ""
    timestamp: str = ""


_USAGE_DECODER = msgspec.json.Decoder(_UsageLine)
_TOOL_USE_DECODER = msgspec.json.Decoder(_ToolUseLine)


def read_token_usage(path: str | Path | None) -> TokenUsage:
    """Return the cumulative usage of the transcript at `path`, or zero usage if `path` is None.

    Only the lines appended since this process's previous call are read.
    """
    return _get_usage_tracker(os.fspath(path)).read_usage() if path else TokenUsage()


def iter_tool_uses(path: str | Path) -> Iterator[ToolUse]:
    """Yield the tool calls in the transcript at `path`, in order. Raise OSError on a read error."""
    with open(path, "rb") as file:
        for raw_line in _iter_lines(file):
            if (
                b'"tool_use"' in raw_line
                and (line := _decode_line(_TOOL_USE_DECODER, raw_line))
                and line.type == "assistant"
            ):
                for block in line.message.content:
                    if block.type == "tool_use" and isinstance(block.input, dict):
                        yield ToolUse(
                            block.name,
                            block.input,
                            block.id,
                            line.cwd,
                            line.session_id,
                            line.timestamp,
                        )


def list_subagent_transcripts(path: str | Path) -> list[str]:
    subagents_directory = os.path.join(os.path.splitext(path)[0], "subagents")
    return [
        f"{directory}/{name}"
        for directory, _, names in os.walk(subagents_directory)
        for name in names
        if name.endswith(".jsonl")
    ]


def _iter_lines(file: BinaryIO) -> Iterator[bytes]:
    """Return an iterator over the lines of `file`.

    A line longer than MAX_LINE_BYTES is split into fragments, which are not valid JSON.
    """
    return iter(lambda: file.readline(MAX_LINE_BYTES), b"")


def _decode_line[T](decoder: msgspec.json.Decoder[T], raw_line: bytes) -> T | None:
    try:
        return decoder.decode(raw_line.removeprefix(codecs.BOM_UTF8))
    except ValueError, RecursionError:
        return None


@dataclass
class _TranscriptCursor:
    """The read offset in one transcript file, and the token counts up to it."""

    file_stamp: FileStamp | None = None
    offset: int = 0
    total_tokens: int = 0
    context_tokens: int = 0
    compaction_count: int = 0
    # Each content block of a message repeats its usage, and the last value is the final one.
    tokens_by_message: dict[str, int] = field(default_factory=dict)

    def read_appended_lines(self, path: str) -> None:
        with open(path, "rb") as file:
            file.seek(self.offset)
            for raw_line in _iter_lines(file):
                line = (
                    _decode_line(_USAGE_DECODER, raw_line)
                    if b'"usage"' in raw_line or b'"compact_boundary"' in raw_line
                    else None
                )
                if not (line or raw_line.endswith(b"\n") or len(raw_line) == MAX_LINE_BYTES):
                    return  # the host is still writing this line
                self.offset += len(raw_line)
                if line:
                    self._update_token_counts(line)

    def _update_token_counts(self, line: _UsageLine) -> None:
        if line.subtype == "compact_boundary" and not line.is_sidechain:
            self.context_tokens = (line.compact_metadata or _CompactionMetadata()).post_tokens
            self.compaction_count += 1
        if line.type != "assistant" or not line.message or not (usage := line.message.usage):
            return
        message_tokens = (
            (usage.input_tokens or 0)
            + (usage.cache_creation_input_tokens or 0)
            + (usage.output_tokens or 0)
        )
        key = line.message.id or str(self.offset)
        self.total_tokens += message_tokens - self.tokens_by_message.get(key, 0)
        self.tokens_by_message[key] = message_tokens
        if len(self.tokens_by_message) > _MAX_TRACKED_MESSAGES:
            del self.tokens_by_message[next(iter(self.tokens_by_message))]
        # The host's own notices are messages with zero usage.
        if not line.is_sidechain and (
            context_tokens := message_tokens + (usage.cache_read_input_tokens or 0)
        ):
            self.context_tokens = context_tokens


class _UsageTracker:
    def __init__(self, path: str) -> None:
        self._path = path
        self._cursors: dict[str, _TranscriptCursor] = {}
        self._lock = threading.Lock()

    def read_usage(self) -> TokenUsage:
        with self._lock:
            main_cursor, *subagent_cursors = map(
                self._advance_cursor, [self._path, *list_subagent_transcripts(self._path)]
            )
            return TokenUsage(
                main_cursor.total_tokens + sum(cursor.total_tokens for cursor in subagent_cursors),
                main_cursor.context_tokens,
                main_cursor.compaction_count,
            )

    def _advance_cursor(self, path: str) -> _TranscriptCursor:
        cursor, stamp = self._cursors.get(path) or _TranscriptCursor(), find_file_stamp(path)
        if not stamp or stamp == cursor.file_stamp or not os.path.isfile(path):
            return cursor
        if cursor.file_stamp and (stamp[0] != cursor.file_stamp[0] or stamp[1] < cursor.offset):
            cursor = _TranscriptCursor()  # the file was replaced or truncated
        self._cursors[path] = cursor
        try:
            cursor.read_appended_lines(path)
        except OSError:
            return cursor
        cursor.file_stamp = stamp
        return cursor


_get_usage_tracker = lru_cache(maxsize=_MAX_TRACKED_SESSIONS)(_UsageTracker)
