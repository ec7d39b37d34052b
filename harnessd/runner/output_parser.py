"""Parse a headless agent's output for token usage, errors and rate limits."""

import re
import time
from collections import deque
from typing import Any

import msgspec

_MAX_LINE_BYTES = 4 << 20
_RATE_LIMIT_PATTERN = re.compile(
    r"rate[ _-]?limit(?:ed|[ _](?:error|exceeded|reached))|(?:usage|session|weekly|hour) limit"
    r"|hit your (?:rate )?limit|too many requests|overloaded|resource[ _]exhausted"
    r"|(?:error|status|code|http)\W{1,4}(?:429|529)\b",
    re.IGNORECASE,
)
_RETRY_DELAY_PATTERN = re.compile(
    r"(?:retry|try again)\W+(?:after|in)\W+(\d{1,6}(?:\.\d+)?) *(ms|s|m|h)?", re.IGNORECASE
)
_SECONDS_PER_UNIT = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}


class AgentOutputParser:
    def __init__(self) -> None:
        self.has_failed = False  # as reported in the output, regardless of the exit code
        # Error messages and non-JSON lines, but never a tool's output.
        self.last_error_lines: deque[str] = deque(maxlen=3)
        self._partial_line = b""
        self._tokens_by_message_id: dict[str, int] = {}
        self._streamed_token_count = 0
        self._final_token_count = 0
        self._resets_at = 0

    @property
    def token_count(self) -> int:
        """The number of uncached input tokens plus output tokens."""
        return max(self._streamed_token_count, self._final_token_count)

    def feed_chunk(self, chunk: bytes) -> list[str]:
        """Buffer `chunk`, then parse and return the complete, non-blank lines."""
        *lines, self._partial_line = (self._partial_line + chunk).split(b"\n")
        if len(self._partial_line) > _MAX_LINE_BYTES:
            self._partial_line = b""
        texts = [line.decode(errors="replace") for line in lines if line.strip()]
        for text in texts:
            self._parse_line(text)
        return texts

    def find_retry_delay_seconds(self) -> float | None:
        """Return the seconds to wait before a retry, or None if there was no rate limit.

        Return 0 if the output reports a rate limit without a retry delay.
        """
        if self._resets_at:
            return max(self._resets_at - time.time(), 0)
        error_text = "\n".join(self.last_error_lines)
        if not _RATE_LIMIT_PATTERN.search(error_text):
            return None
        match = _RETRY_DELAY_PATTERN.search(error_text)
        return float(match[1]) * _SECONDS_PER_UNIT[(match[2] or "s").lower()] if match else 0

    def _parse_line(self, text: str) -> None:
        try:
            line = msgspec.json.decode(text, type=dict[str, Any])
        except ValueError, RecursionError:
            self.last_error_lines.append(text[-1000:])
            return
        match line:
            case {
                "type": "assistant",
                "message": {"id": str(message_id), "usage": counts},
            }:  # claude
                token_count = _sum_counts(
                    counts, "input_tokens", "cache_creation_input_tokens", "output_tokens"
                )
                self._streamed_token_count += token_count - self._tokens_by_message_id.get(
                    message_id, 0
                )
                self._tokens_by_message_id[message_id] = token_count
            case {"type": "rate_limit_event", "rate_limit_info": {"status": status} as info}:
                self._resets_at = _sum_counts(info, "resetsAt") if status == "rejected" else 0
            case {"type": "turn.completed", "usage": counts}:  # codex
                self._streamed_token_count += _sum_counts(
                    counts, "input_tokens", "output_tokens"
                ) - _sum_counts(counts, "cached_input_tokens")
                self.has_failed = False
            case {"type": "step_finish", "part": {"tokens": dict(counts)}}:  # opencode
                self._streamed_token_count += _sum_counts(
                    counts, "input", "output", "reasoning"
                ) + _sum_counts(counts.get("cache"), "write")
                self.has_failed = False
            case {"type": "result"}:
                self._parse_result_line(line)
            case {"type": "error" | "turn.failed"}:
                self.has_failed = True
                self.last_error_lines.append(text[:1000])

    def _parse_result_line(self, line: dict[str, Any]) -> None:
        usage_by_model = line.get("modelUsage")  # claude; includes side requests
        if isinstance(usage_by_model, dict):
            names = ("inputTokens", "cacheCreationInputTokens", "outputTokens")
            self._final_token_count = sum(
                _sum_counts(counts, *names) for counts in usage_by_model.values()
            )
        elif stats := line.get("stats"):  # gemini
            self._final_token_count = _sum_counts(
                stats, "input_tokens", "output_tokens"
            ) - _sum_counts(stats, "cached")
        self.has_failed = line.get("is_error") is True or line.get("status") == "error"
        if self.has_failed:
            self.last_error_lines.append(
                str(line.get("result") or line.get("error") or line.get("errors"))[:1000]
            )


def _sum_counts(counts: object, *names: str) -> int:
    values = map(counts.get, names) if isinstance(counts, dict) else ()
    return sum(value for value in values if isinstance(value, int))
