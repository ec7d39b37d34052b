"""The response when the daemon gives none.

A tool call asks or is denied, and any other event passes with a warning.
"""

import json
import re

HOSTS_THAT_CAN_ASK = ("claude", "copilot")  # On an ask, the other hosts run the call or hang.
_CURSOR_KEY_PATTERN = re.compile(rb'"cursor_version"\s*:')


def build_error_response(kind: str, host: str, payload: bytes, error: Exception) -> bytes:
    """Return the response of `host` to an event of `kind` that failed with `error`."""
    cause = "the daemon did not respond in time" if isinstance(error, TimeoutError) else str(error)
    message = (
        f"harnessd could not check this: {cause}. Run `harnessd stop`, then `harnessd doctor`."
    )
    host = "cursor" if host == "claude" and is_from_cursor(payload) else host
    if kind != "pre_tool":
        return json.dumps(
            {"continue": True} if host == "cursor" else {"systemMessage": message}
        ).encode()
    event_name = (
        "PreSkillShellCommand"
        if b'"hook_event_name":"PreSkillShellCommand"' in payload
        else "PreToolUse"
    )
    return json.dumps(
        build_tool_response(
            host, "ask" if host in HOSTS_THAT_CAN_ASK else "deny", message, event_name
        )
    ).encode()


def build_tool_response(
    host: str, decision: str, reason: str, event_name: str = "PreToolUse"
) -> dict[str, object]:
    """Return `decision` on a tool call in the format of `host`.

    A host that receives another host's format runs the call.
    """
    if host in ("gemini", "opencode"):
        return {"decision": decision, "reason": reason}
    if host == "cursor":
        return {"permission": decision} | (
            {"user_message": reason, "agent_message": reason} if reason else {}
        )
    fields: dict[str, object] = {"permissionDecision": decision, "permissionDecisionReason": reason}
    return (
        fields
        if host == "copilot"
        else {"hookSpecificOutput": {"hookEventName": event_name, **fields}}
    )


def is_from_cursor(payload: bytes) -> bool:
    """Return whether Cursor, which also runs Claude Code's hooks, sent `payload`."""
    if not _CURSOR_KEY_PATTERN.search(payload):
        return False
    try:
        return "cursor_version" in json.loads(payload)
    except ValueError, RecursionError:
        return True
