"""The trail's SQLite file. Errors are recorded, not raised, so they never change a decision."""

import contextlib
import fcntl
import os
import sqlite3
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO

SCHEMA_VERSION = 1
IN_MEMORY = Path(":memory:")
_BUSY_SECONDS = 1.0
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS decisions (
    seq INTEGER PRIMARY KEY, id TEXT, ts REAL, project TEXT, session TEXT, event TEXT, \
decision TEXT, rule TEXT,
    entry TEXT
);
CREATE INDEX IF NOT EXISTS decisions_by_project ON decisions (project);
CREATE TABLE IF NOT EXISTS facts (seq INTEGER PRIMARY KEY, ts REAL, project TEXT, session TEXT, \
kind TEXT, fact TEXT);
CREATE INDEX IF NOT EXISTS facts_by_kind ON facts (project, kind, session);
CREATE TABLE IF NOT EXISTS state (scope TEXT, name TEXT, value TEXT, PRIMARY KEY (scope, name)) \
WITHOUT ROWID;
PRAGMA user_version = {SCHEMA_VERSION};
COMMIT;
"""


@contextlib.contextmanager
def _lock_directory(directory: Path) -> Iterator[None]:
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


class TrailDatabase:
    """A thread-safe connection that reopens `path` when the file is replaced or corrupt."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.last_error: str | None = None
        self._lock = threading.Lock()
        self._connection: sqlite3.Connection | None = None
        self._inode: int | None = None  # of the file that `_connection` has open
        self._lock_file: BinaryIO | None = None

    def execute_sql(
        self, statement: str, arguments: Sequence[object] | Mapping[str, object] = ()
    ) -> list[Any]:
        """Execute `statement` and return its rows. On an error, set `last_error` and return []."""
        with self._lock:
            for _ in range(2):
                try:
                    if self._inode != self._get_inode():  # the file was deleted or replaced
                        self._close_connection()
                    self._connection = self._connection or self._open_connection()
                    return self._connection.execute(statement, arguments).fetchall()
                except (sqlite3.Error, OSError, UnicodeError) as error:
                    self.last_error = (
                        f"{self.path} could not be used at {time.strftime('%F %T')}: {error}"
                    )
                    self._close_connection()
                    error_code = getattr(error, "sqlite_errorcode", 0) & 0xFF
                    if (
                        error_code not in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
                        or not self._quarantine_corrupt_file()
                    ):
                        break
            return []

    def close(self) -> None:
        with self._lock:
            self._close_connection()
            self._release_lock_file()

    def _get_inode(self) -> int | None:
        try:
            return None if self.path is IN_MEMORY else os.stat(self.path).st_ino
        except FileNotFoundError:
            return None

    def _release_lock_file(self) -> None:
        if self._lock_file:
            self._lock_file.close()
        self._lock_file = None

    def _close_connection(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None

    def _open_connection(self) -> sqlite3.Connection:
        if self.path is IN_MEMORY:
            return self._create_initialized_connection()
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with _lock_directory(self.path.parent):
            self._remove_stale_wal()
            self._inode = self._get_inode()
            connection = self._create_initialized_connection()
            self._inode = self._inode or self._get_inode()
            self._acquire_lock_file()
        return connection

    def _acquire_lock_file(self) -> None:
        """Write the database's inode to the lock file, and hold a shared lock while connected."""
        self._release_lock_file()
        with contextlib.suppress(OSError):  # a full or read-only disk must not prevent reading
            self._lock_file = self.path.with_suffix(".lock").open("wb", buffering=0)
            fcntl.flock(self._lock_file, fcntl.LOCK_SH)
            self._lock_file.write(b"%d" % (self._inode or 0))

    def _remove_stale_wal(self) -> None:
        """Remove the write-ahead log of a deleted or replaced database that is still open.

        SQLite finds the log by name, and would apply it to the new file.
        """
        lock_path = self.path.with_suffix(".lock")
        with contextlib.suppress(FileNotFoundError), lock_path.open("rb") as lock_file:
            try:
                fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                open_inode = lock_file.read()
                if open_inode.isdigit() and int(open_inode) != self._get_inode():
                    for stale_path in (f"{self.path}-wal", f"{self.path}-shm", lock_path):
                        Path(stale_path).unlink(missing_ok=True)

    def _create_initialized_connection(self) -> sqlite3.Connection:
        connection = sqlite3.connect(
            self.path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False
        )
        try:
            (version,) = connection.execute("PRAGMA user_version").fetchone()
            if version > SCHEMA_VERSION:
                raise sqlite3.NotSupportedError(
                    f"a newer harnessd wrote it (schema version {version}, but this one supports "
                    f"{SCHEMA_VERSION}); upgrade harnessd"
                )
            # With a write-ahead log, a killed process loses no row and no call waits for fsync.
            connection.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;")
            if not version:
                connection.executescript(_SCHEMA)
        except sqlite3.Error:
            connection.close()
            raise
        return connection

    def _quarantine_corrupt_file(self) -> bool:
        """Rename the corrupt database for later recovery, and return whether that succeeded."""
        backup_path = f"{self.path}.corrupt-{time.time_ns()}"
        try:
            for suffix in ("-wal", "-shm", ""):
                if (file_path := Path(f"{self.path}{suffix}")).exists():
                    file_path.rename(backup_path + suffix)
        except OSError:
            return False
        self.last_error = (
            f"{self.last_error}; it was moved to {backup_path}, and a new trail was created"
        )
        return True
