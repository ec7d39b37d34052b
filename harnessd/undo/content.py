"""Save the content of single files as chunks, and decide when a saved copy is still current."""

import os
import stat
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from harnessd.support.files import FILE_CLOCK_LAG_SECONDS, build_file_stamp
from harnessd.support.hashing import compute_hash
from harnessd.undo import databases
from harnessd.undo.schema import MISSING, PathState
from harnessd.undo.store import CheckpointStore

# Chunks have fixed offsets, so a large file that changes in place shares most of them.
CHUNK_BYTES = 1 << 20
_DATABASE_LOCK_TIMEOUT_SECONDS = 0.5
_COARSE_CLOCK_NANOSECONDS = 10_000_000
_COARSE_CLOCK_LAG_SECONDS = 2


def is_timestamp_settled(timestamp_ns: int, now_ns: int) -> bool:
    """Return whether a write after `now_ns` must produce a timestamp other than `timestamp_ns`."""
    is_coarse = timestamp_ns % _COARSE_CLOCK_NANOSECONDS == 0  # FAT, HFS+
    lag_seconds = _COARSE_CLOCK_LAG_SECONDS if is_coarse else 2 * FILE_CLOCK_LAG_SECONDS
    return abs(now_ns - timestamp_ns) > lag_seconds * 1e9


def build_unread_state(status: os.stat_result, log_stamp: tuple[int, ...] = ()) -> PathState:
    """Return the state for `status`, without content. A pipe, socket or device counts as missing.

    `log_stamp` is the result of `databases.read_log_stamp`, for a database.
    """
    if stat.S_ISDIR(status.st_mode):
        return PathState("directory", mode=status.st_mode)
    if not (stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)):
        return MISSING
    is_settled = is_timestamp_settled(max(status.st_ctime_ns, *log_stamp, 0), time.time_ns())
    return PathState(
        "link" if stat.S_ISLNK(status.st_mode) else "database" if log_stamp else "file",
        (),
        status.st_mode,
        status.st_size,
        (*build_file_stamp(status), *log_stamp) if is_settled else (status.st_ino,),
        status.st_nlink,
    )


def stat_path(path: str) -> PathState:
    """Return the current state of `path`, without content."""
    try:
        status = os.lstat(path)
    except FileNotFoundError, NotADirectoryError:
        return MISSING
    log_stamp = databases.read_log_stamp(path)
    return build_unread_state(
        status, log_stamp if log_stamp and databases.is_database(path) else ()
    )


def has_same_stamp(first: PathState, second: PathState) -> bool:
    """Return whether `first` and `second` have equal stamps, proving the file unchanged.

    A stamp that holds only an inode number never matches.
    """
    return len(first.stamp) > 1 and first.stamp == second.stamp


def split_chunks(data: bytes) -> Iterator[bytes]:
    return (data[start : start + CHUNK_BYTES] for start in range(0, len(data), CHUNK_BYTES))


def save_content(path: str, state: PathState, store: CheckpointStore) -> PathState:
    """Write the content of `path` to `store`, and return `state` with the chunk hashes set."""
    return _read_content(path, state, store, store.add_object)


def hash_content(path: str, state: PathState, store: CheckpointStore) -> PathState:
    """Return `state` with the chunk hashes of `path` set, without storing the chunks."""
    return _read_content(path, state, store, compute_hash)


def _read_content(
    path: str, state: PathState, store: CheckpointStore, add_chunk: Callable[[bytes], str]
) -> PathState:
    chunks: Iterable[bytes]
    if state.kind == "link":
        chunks = [os.readlink(os.fsencode(path))]
    elif state.kind == "database":
        chunks = _iter_database_chunks(path, store.build_temporary_path())
    elif state.kind == "file":
        chunks = _iter_file_chunks(path, state.size)
    else:
        return state
    hashes, size = [], 0
    for chunk in chunks:
        hashes.append(add_chunk(chunk))
        size += len(chunk)
    return PathState(state.kind, tuple(hashes), state.mode, size, state.stamp, state.link_count)


def _iter_file_chunks(path: str, size: int) -> Iterator[bytes]:
    """Yield the first `size` bytes of `path`, so that a growing file cannot exceed a limit."""
    # O_NONBLOCK: the file may have been replaced by a pipe.
    with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        while size and (chunk := file.read(min(size, CHUNK_BYTES))):
            size -= len(chunk)
            yield chunk


def _iter_database_chunks(path: str, temporary_path: str) -> Iterator[bytes]:
    try:
        databases.copy_database(path, temporary_path, _DATABASE_LOCK_TIMEOUT_SECONDS)
        yield from _iter_file_chunks(temporary_path, os.path.getsize(temporary_path))
    finally:
        Path(temporary_path).unlink(missing_ok=True)
