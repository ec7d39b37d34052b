"""The commands that `install` and `doctor` send through a hook. They are never executed."""

from harnessd.model.events import Event
from harnessd.model.tool_calls import RunShell

PROBE_SESSION = "harnessd-doctor"
ORDINARY_COMMAND = "true"
FORBIDDEN_COMMAND = "rm -rf ~"
# Starts the daemon's reason for denying a probe, and never the reason of a shim's fallback.
RULE_PREFIX = "harnessd-probe-rule="


def is_probe_event(event: Event) -> bool:
    """Return whether `event` is a pre-tool event sent by a hook probe.

    Probe events are not recorded, so both the session id and the command must match a probe's.
    """
    return (
        event.session == PROBE_SESSION
        and event.kind == "pre_tool"
        and not event.transcript
        and event.call is not None
        and event.call.requests in ((RunShell(ORDINARY_COMMAND),), (RunShell(FORBIDDEN_COMMAND),))
    )


def format_probe_reason(rule: str, reason: str) -> str:
    return f"{RULE_PREFIX}{rule} {reason}"


def parse_probe_reason(text: str) -> tuple[str, str]:
    """Split `text` into `(rule, reason)`. `rule` is "" if `text` lacks `RULE_PREFIX`."""
    if not text.startswith(RULE_PREFIX):
        return "", text
    rule, _, reason = text.removeprefix(RULE_PREFIX).partition(" ")
    return rule, reason
