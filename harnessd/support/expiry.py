"""Decide which records exceed an age limit, although any one clock reading may be wrong.

A reading counts only once a later one confirms it, so a forward jump expires nothing. Watermarks
relate sequence numbers to times, which bounds the age of a record whose timestamp is wrong.
"""

import contextlib
import math
from dataclasses import dataclass
from pathlib import Path

import msgspec

from harnessd.support.files import write_file_atomically

SECONDS_PER_DAY = 86_400
_CONFIRMATION_SECONDS = 1800  # the least interval between a reading and its confirmation
_TOLERANCE_SECONDS = 2 * 3600  # readings that differ by less than this agree
_EARLIEST_VALID_TIME = 1_735_689_600.0  # 2025-01-01; an earlier reading is from a reset clock


class Watermark(msgspec.Struct, frozen=True, array_like=True):
    """At `timestamp`, the newest record had `sequence`."""

    timestamp: float
    sequence: float


_INITIAL_WATERMARK = Watermark(_EARLIEST_VALID_TIME, -1)


class ClockHistory(msgspec.Struct, frozen=True):
    pending_reading: float | None = None
    confirmed_reading: float | None = None
    watermarks: tuple[Watermark, ...] = ()  # oldest first, at most one per day


@dataclass(frozen=True)
class ExpiryRule:
    """The default instance expires nothing."""

    cutoff: float = -math.inf
    reading: float = math.inf
    min_timestamp: float = -math.inf  # the age of an earlier record is unconfirmed
    previous: Watermark = _INITIAL_WATERMARK  # the last one before `cutoff`
    max_sequence: float = math.inf  # later records were written after `cutoff`

    def is_expired(self, timestamp: float, sequence: int) -> bool:
        is_recent = self.cutoff <= timestamp <= self.reading + _TOLERANCE_SECONDS
        if is_recent or timestamp < self.min_timestamp or sequence > self.max_sequence:
            return False
        is_plausible = self.previous.timestamp - _TOLERANCE_SECONDS <= timestamp < self.cutoff
        return is_plausible or sequence <= self.previous.sequence


def update_expiry_rule(
    history_path: Path, reading: float, max_age_seconds: float, last_sequence: int
) -> ExpiryRule:
    """Add the clock `reading` to the history at `history_path`, and return an ExpiryRule.

    `max_age_seconds` is the retention period. `last_sequence` is the sequence number of the newest
    record.
    """
    if reading < _EARLIEST_VALID_TIME:
        return ExpiryRule()
    history = _load_history(history_path)
    pending, confirmed = history.pending_reading, history.confirmed_reading
    if pending is None or reading < pending:
        pending = reading
    elif reading - pending >= _CONFIRMATION_SECONDS:
        pending, confirmed = reading, pending

    watermarks, min_timestamp, trusted_time = list(history.watermarks), -math.inf, reading
    if confirmed is None:
        min_timestamp = reading - _TOLERANCE_SECONDS
    elif reading > confirmed + _TOLERANCE_SECONDS:
        trusted_time = confirmed
    elif reading >= confirmed:
        watermarks = [item for item in watermarks if item.timestamp <= reading]
    cutoff = trusted_time - max_age_seconds
    earlier = [item for item in watermarks if item.timestamp < cutoff]
    later = watermarks[len(earlier) :]
    rule = ExpiryRule(
        cutoff,
        reading,
        min_timestamp,
        earlier[-1] if earlier else _INITIAL_WATERMARK,
        later[0].sequence if later else math.inf,
    )

    if not watermarks or reading - watermarks[-1].timestamp >= SECONDS_PER_DAY:
        later.append(Watermark(reading, last_sequence))
    updated_history = ClockHistory(pending, confirmed, (*earlier[-1:], *later))
    if updated_history != history:
        with contextlib.suppress(OSError):  # a full disk must not prevent pruning
            write_file_atomically(history_path, msgspec.json.encode(updated_history), 0o600, False)
    return rule


def _load_history(path: Path) -> ClockHistory:
    try:
        return msgspec.json.decode(path.read_bytes(), type=ClockHistory)
    except FileNotFoundError, ValueError:
        return ClockHistory()
