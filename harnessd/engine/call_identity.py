"""The fingerprint and the subject that identify a call in the trail."""

import re
from collections.abc import Iterable

import msgspec

from harnessd.credentials.redaction import redact_command
from harnessd.model.tool_calls import FetchUrl, MoveFile, Request, RunShell, ToolCall
from harnessd.support.hashing import compute_hash

_MAX_SUBJECT_LENGTH = 500
# A heredoc's body is file content, so the stored command ends where the body begins.
_HEREDOC_BODY_PATTERN = re.compile(r"(<<[^\n]*)\n.*", re.DOTALL)


def compute_fingerprint(call: ToolCall) -> str:
    """Return a hash of the tool name, working directory and requests of `call`."""
    requests = [(type(request).__name__, request) for request in call.requests]
    return compute_hash(msgspec.msgpack.encode([call.name, call.cwd, requests]), 32)


def format_call_subject(call: ToolCall, secrets: Iterable[str]) -> str:
    """Return the commands, paths or URLs of `call`, truncated and with `secrets` redacted."""
    # The second truncation drops any partial secret that the first one left unredacted.
    text = "; ".join(map(_format_request, call.requests))[: 4 * _MAX_SUBJECT_LENGTH]
    return redact_command(_HEREDOC_BODY_PATTERN.sub(r"\1 …", text), secrets)[:_MAX_SUBJECT_LENGTH]


def _format_request(request: Request) -> str:
    match request:
        case RunShell(command):
            return command
        case FetchUrl(url):
            return url.partition("?")[0]
        case MoveFile(source, target):
            return f"{source} -> {target}"
    return getattr(request, "path", "")
