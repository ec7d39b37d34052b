"""Filter out the rows that harnessd 0.1.0 stored for the probe of `doctor`."""

from collections.abc import Iterable, Iterator

from harnessd.model.probes import FORBIDDEN_COMMAND, PROBE_SESSION
from harnessd.trail.records import DecisionRecord


def exclude_probes(records: Iterable[DecisionRecord]) -> Iterator[DecisionRecord]:
    probe_fields = (PROBE_SESSION, FORBIDDEN_COMMAND)
    return (record for record in records if (record.session, record.subject) != probe_fields)
