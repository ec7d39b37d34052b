"""Copy SQLite databases consistently while other processes have them open."""

import contextlib
import os
import sqlite3
import time
from pathlib import Path

from harnessd.support.files import find_file_stamp
from harnessd.undo.schema import CheckpointError

SIDECAR_SUFFIXES = ("-wal", "-journal", "-shm")
_LOG_SUFFIXES = SIDECAR_SUFFIXES[:2]
_HEADER = b"SQLite format 3\0"


def is_database(path: str) -> bool:
    """Return whether `path` is a regular file with SQLite's header."""
    flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
    with contextlib.suppress(OSError), open(os.open(path, flags), "rb") as file:
        return file.read(len(_HEADER)) == _HEADER
    return False


def list_sidecars(path: str) -> list[str]:
    return [path + suffix for suffix in SIDECAR_SUFFIXES if os.path.lexists(path + suffix)]


def read_log_stamp(path: str) -> tuple[int, ...]:
    """Return the size and mtime of the database's non-empty write-ahead log or journal, if any."""
    stamps = filter(None, (find_file_stamp(path + suffix) for suffix in _LOG_SUFFIXES))
    return next((stamp[1:3] for stamp in stamps if stamp[1]), ())


def copy_database(source: str, target: str, lock_timeout_seconds: float) -> None:
    """Replace the content of the database `target` with that of `source`, in one transaction.

    Connections to `target` see the new rows. Raises CheckpointError if either stays locked for
    `lock_timeout_seconds` or is corrupt.
    """
    deadline = time.monotonic() + lock_timeout_seconds

    def check_deadline(status: int, _remaining: int, _total: int) -> None:
        if status != sqlite3.SQLITE_DONE and time.monotonic() > deadline:
            raise sqlite3.OperationalError("database is locked")

    try:
        with (
            contextlib.closing(
                sqlite3.connect(f"{Path(source).as_uri()}?mode=ro", timeout=0.05, uri=True)
            ) as source_connection,
            contextlib.closing(sqlite3.connect(target, timeout=0.05)) as target_connection,
        ):
            source_connection.backup(target_connection, progress=check_deadline, sleep=0.01)
    except sqlite3.Error as error:
        raise CheckpointError(f"SQLite reports: {error}") from None
