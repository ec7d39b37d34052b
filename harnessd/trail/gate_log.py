"""gate.log: a view of the trail with one logfmt line for each decision."""

import os
import threading
import time
from pathlib import Path

from structlog.processors import LogfmtRenderer

from harnessd.model.filesystem import ProjectPaths
from harnessd.support.locations import get_gate_log_path
from harnessd.support.text import escape_control_characters
from harnessd.trail.records import DecisionRecord

MAX_LOG_BYTES = 5 << 20
# A symlink or a FIFO from a cloned repository must not redirect or block the write.
_OPEN_FLAGS = os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NOFOLLOW | os.O_NONBLOCK
_MAX_VALUE_LENGTH = 600
_render_logfmt = LogfmtRenderer()


def format_log_line(record: DecisionRecord, reason: str = "") -> str:
    """Return the logfmt line for `record`. A non-empty `reason` replaces the record's own."""
    fields = {
        "ts": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(record.ts)),
        "id": record.id,
        "event": record.event,
        "tool": record.tool or "-",
        "decision": record.decision,
        "rule": record.rule or "-",
        "reason": reason or record.reason or "-",
    }
    if record.waived:
        # With `enforce = false`, log the decision that would have applied.
        decision = record.waived if record.waived_by == "enforce" else record.decision
        fields |= {"decision": decision, "waived_by": record.waived_by}
    escaped_fields = {
        key: escape_control_characters(value, _MAX_VALUE_LENGTH) for key, value in fields.items()
    }
    return _render_logfmt(None, "", escaped_fields)


class GateLog:
    """Appends to a project's gate.log, and rotates it at MAX_LOG_BYTES."""

    def __init__(self, paths: ProjectPaths) -> None:
        self.last_error: str | None = None
        self._paths = paths
        self._lock = threading.Lock()

    def write_record(self, record: DecisionRecord, reason: str = "") -> None:
        """Append the line for `record`. An OSError sets `last_error` and is not raised."""
        line = f"{format_log_line(record, reason)}\n".encode()
        path = get_gate_log_path(self._paths)
        try:
            with self._lock:
                self._append_line(path, line)
            self.last_error = None
        except OSError as error:
            self.last_error = f"{path} cannot be written: {error.strerror}"

    def _append_line(self, path: Path, line: bytes) -> None:
        try:
            descriptor = os.open(path, _OPEN_FLAGS, 0o600)
        except FileNotFoundError:
            path.parent.mkdir(parents=True, exist_ok=True)
            descriptor = os.open(path, _OPEN_FLAGS, 0o600)
        with open(descriptor, "ab") as file:
            file.write(line)
            if file.tell() > MAX_LOG_BYTES:
                path.replace(path.with_name("gate.1.log"))
