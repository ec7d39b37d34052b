"""Terminal output and duration formats.

`print_line` escapes control characters, so untrusted text cannot control the terminal.
"""

import json
import os
import re
import time
from typing import Annotated

import msgspec
import typer

from harnessd.support.errors import HarnessError
from harnessd.support.text import escape_control_characters
lazy from harnessd.model.verdicts import Finding

JsonFlag = Annotated[bool, typer.Option("--json", help="Print JSON.")]
_SECONDS_PER_UNIT = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_DURATION_PART_PATTERN = (
    r"(\d{1,6}(?:\.\d+)?) *(s|secs?|seconds?|m|mins?|minutes?|h|hours?|d|days?)(?![a-z]) *"
)
DECISION_COLORS = {"allow": "green", "ask": "yellow", "deny": "red"}


def print_line(line: str = "", color: str | None = None, to_stderr: bool = False) -> None:
    typer.secho(
        escape_control_characters(line),
        fg=None if os.environ.get("NO_COLOR") else color,
        err=to_stderr,
    )


def print_finding(finding: Finding) -> None:
    print_line(f"  {finding.decision:<5}  {finding.rule:<19}  {finding.summary}")


def print_json(data: object) -> None:
    print(json.dumps(msgspec.to_builtins(data, enc_hook=str), indent=2))


def format_duration(seconds: float) -> str:
    for unit, unit_seconds in _SECONDS_PER_UNIT.items():
        if seconds >= 2 * unit_seconds:
            return f"{seconds / unit_seconds:.0f}{unit}"
    return f"{max(seconds, 0):.0f}s"


def parse_duration(text: str) -> float:
    """Return the number of seconds in `text`, such as `90s` or `1h 30m`."""
    if not re.fullmatch(f"(?:{_DURATION_PART_PATTERN})+", text.lower()):
        raise HarnessError(
            f"`{text}` is not a duration. Use a number and a unit, such as 90s, 30m, 2h or 1d."
        )
    parts = re.findall(_DURATION_PART_PATTERN, text.lower())
    return sum(float(number) * _SECONDS_PER_UNIT[unit[0]] for number, unit in parts)


def parse_since_timestamp(text: str) -> float:
    """Return the current time minus the duration `text`, or 0 if `text` is empty."""
    return time.time() - parse_duration(text) if text else 0


def format_local_time(timestamp: float) -> str:
    return time.strftime("%F %T", time.localtime(timestamp))


def format_time_ago(timestamp: float) -> str:
    return f"{format_duration(time.time() - timestamp)} ago"
