"""The resident shim: an MCP server that Claude Code starts once and calls from `mcp_tool` hooks.

It lists no tools. A hook may call an unlisted tool and the model may not, so only the host can send
an event.
"""

import contextlib
import json
import os
import sys
import threading
from typing import Any

if __package__:
    from . import fallback, forward
else:
    sys.path.insert(0, os.path.dirname(__file__))
    import fallback  # type: ignore[no-redef]
    import forward  # type: ignore[no-redef]

# An `mcp_tool` hook cannot pass its whole payload. It names each field, which arrives as a string,
# empty if the field is absent.
TEXT_FIELDS = (
    "hook_event_name",
    "session_id",
    "transcript_path",
    "cwd",
    "agent_id",
    "model",
    "tool_name",
    "tool_use_id",
)
JSON_FIELDS = ("tool_input", "context_window")
RESULT_FIELDS = ("error", "tool_response", "tool_response.length")

_SERVER_INFO = {"name": "harnessd", "version": forward.__version__}
_RESULTS_BY_METHOD = {
    "initialize": {
        "protocolVersion": "2025-06-18",
        "capabilities": {"tools": {}},
        "serverInfo": _SERVER_INFO,
    },
    "tools/list": {"tools": []},
    "ping": {},
}
_WORKER_COUNT = 16
_METHOD_NOT_FOUND_CODE = -32601
_stdin_lock, _stdout_lock = threading.Lock(), threading.Lock()


def build_payload(fields: dict[str, str]) -> bytes:
    """Return the payload that a command hook would have received for `fields`.

    Each field is decoded separately, so that one cannot inject into another.
    """
    event: dict[str, Any] = {name: fields[name] for name in TEXT_FIELDS if fields.get(name)}
    event |= {name: json.loads(fields[name]) for name in JSON_FIELDS if fields.get(name)}
    if event.get("hook_event_name") == "PostToolUseFailure":
        event["error"] = fields["error"]
    elif event.get("hook_event_name") == "PostToolUse":
        event["tool_response"] = _decode_tool_response(fields)
    return json.dumps(event, separators=(",", ":")).encode()


def _decode_tool_response(fields: dict[str, str]) -> Any:
    """Return the `tool_response` field, decoded if the tool returned JSON.

    An MCP tool returns either a list, which has a length field, or text that may merely resemble
    JSON.
    """
    text = fields["tool_response"]
    if fields["tool_response.length"] or (
        text.startswith("{") and not fields["tool_name"].startswith("mcp__")
    ):
        with contextlib.suppress(ValueError):
            return json.loads(text)
    return text


def _handle_hook_call(request: dict[str, Any], state_directory: str, project_root: str) -> None:
    kind, payload = "pre_tool", b""
    try:
        fields = request["params"]["arguments"]
        kind = "post_tool" if fields["hook_event_name"].startswith("PostToolUse") else "pre_tool"
        payload = build_payload(fields)
        if len(payload) > forward.MAX_PAYLOAD_BYTES:
            raise ValueError(
                f"the event exceeds the limit of {forward.MAX_PAYLOAD_BYTES >> 20} MiB"
            )
        response = forward.deliver_request(
            state_directory,
            forward.message(kind, "claude", project_root, payload),
            forward.TIMEOUT_SECONDS,
        )
    except Exception as error:
        response = fallback.build_error_response(kind, "claude", payload, error)
    _send_reply(request, result={"content": [{"type": "text", "text": response.decode()}]})


def _send_reply(request: dict[str, Any], **body: object) -> None:
    line = json.dumps({"jsonrpc": "2.0", "id": request["id"], **body}).encode() + b"\n"
    with _stdout_lock:
        sys.stdout.buffer.write(line)
        sys.stdout.buffer.flush()


def _run_worker(state_directory: str, project_root: str) -> None:
    """Read and handle requests until standard input ends. Workers take turns to read."""
    try:
        while request := _read_next_request():
            if request["method"] == "tools/call":
                _handle_hook_call(request, state_directory, project_root)
            elif request["method"] in _RESULTS_BY_METHOD:
                _send_reply(request, result=_RESULTS_BY_METHOD[request["method"]])
            else:
                _send_reply(
                    request, error={"code": _METHOD_NOT_FOUND_CODE, "message": "Method not found"}
                )
    except Exception:
        os._exit(1)  # The host denies the calls in progress and restarts the server.


def _read_next_request() -> dict[str, Any] | None:
    with _stdin_lock:
        messages = map(json.loads, sys.stdin.buffer)
        return next((message for message in messages if {"id", "method"} <= message.keys()), None)


def run_resident_server(state_directory: str, project_root: str = "") -> None:
    # A socket with a long path is reached through the working directory, which all threads share,
    # so it must not be the agent's.
    os.chdir(state_directory if os.path.isdir(state_directory) else "/")
    for _ in range(_WORKER_COUNT - 1):
        threading.Thread(target=_run_worker, args=(state_directory, project_root)).start()
    _run_worker(state_directory, project_root)


if __name__ == "__main__":
    run_resident_server(*sys.argv[1:])
