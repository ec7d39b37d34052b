"""`harnessd log --follow` continues when trail.db is deleted or replaced."""

import contextlib
import time

import pytest

from harnessd.trail.records import DecisionRecord
from harnessd.trail.store import DecisionFilter, Trail


class NoMoreRecordsError(Exception):
    """The follower found no record and was about to wait."""


@pytest.fixture
def open_trail():
    with contextlib.ExitStack() as cleanup:

        def create_trail(state_directory):
            trail = Trail(state_directory)
            cleanup.callback(trail.database.close)
            return trail

        yield create_trail


def record_allow_decisions(trail, *subjects, **fields):
    for subject in subjects:
        trail.record_decision(
            DecisionRecord(project="/p", event="Stop", decision="allow", subject=subject, **fields)
        )


def read_remaining_subjects(records, monkeypatch):
    def raise_no_more_records(_seconds):
        raise NoMoreRecordsError

    subjects = []
    with monkeypatch.context() as patch, pytest.raises(NoMoreRecordsError):
        patch.setattr(time, "sleep", raise_no_more_records)
        subjects.extend(record.subject for record in records)
    return subjects


@pytest.mark.parametrize("row_count", [1, 3, 600])
def test_follow_decisions_after_deletion_yields_every_new_record(
    tmp_path, open_trail, monkeypatch, row_count
):
    writer = open_trail(tmp_path)
    record_allow_decisions(writer, "old 1", "old 2", "old 3")
    records = open_trail(tmp_path).follow_decisions("/p", DecisionFilter())
    writer.database.path.unlink()
    expected = [f"new {index}" for index in range(row_count)]
    record_allow_decisions(writer, *expected)
    assert read_remaining_subjects(records, monkeypatch) == expected


def test_follow_decisions_after_restoring_backup_skips_old_and_yielded_records(
    tmp_path, open_trail, monkeypatch
):
    writer = open_trail(tmp_path)
    record_allow_decisions(writer, "old", ts=1)
    records = open_trail(tmp_path).follow_decisions("/p", DecisionFilter())
    record_allow_decisions(writer, "in backup")
    writer.database.execute_sql("VACUUM INTO ?", (str(tmp_path / "backup.db"),))
    record_allow_decisions(writer, "not in backup")
    assert [next(records).subject for _ in range(2)] == ["in backup", "not in backup"]
    (tmp_path / "backup.db").replace(writer.database.path)
    record_allow_decisions(writer, "new")
    assert read_remaining_subjects(records, monkeypatch) == ["new"]
