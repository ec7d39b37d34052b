"""Read files as text, write them atomically, and detect changes to them."""

import os
import tempfile
from pathlib import Path
from typing import TextIO

from harnessd.support.errors import HarnessError

BOM = "\ufeff"
# A file's timestamps come from a coarse kernel clock, which lags `time.time()` by up to this.
FILE_CLOCK_LAG_SECONDS = 0.01
# Inode, size, mtime and ctime. Any change to a file changes its stamp.
FileStamp = tuple[int, int, int, int]


def find_file_stamp(path: str | Path) -> FileStamp | None:
    """Return the stamp of the file at `path`, or None if it cannot be accessed."""
    try:
        return build_file_stamp(os.stat(path))
    except OSError, ValueError:  # ValueError: `path` contains a NUL byte
        return None


def build_file_stamp(stat_result: os.stat_result) -> FileStamp:
    return stat_result.st_ino, stat_result.st_size, stat_result.st_mtime_ns, stat_result.st_ctime_ns


def open_text_file(path: str | Path, errors: str = "replace") -> TextIO:
    """Open `path` for reading as UTF-8, skipping any byte order mark.

    `errors` is the error handler for invalid bytes.
    """
    return open(path, encoding="utf-8-sig", errors=errors)


def read_text_lossy(path: str | Path) -> str:
    """Return the text of `path`, dropping a byte order mark and replacing invalid UTF-8."""
    with open_text_file(path) as file:
        return file.read()


def read_text_verbatim(path: Path) -> str | None:
    """Return the text of `path`, decoded losslessly, or None if the file is missing.

    Invalid UTF-8 is preserved with `surrogateescape`. Raise HarnessError if `path` cannot be read
    for another reason.
    """
    try:
        return path.read_bytes().decode(errors="surrogateescape")
    except FileNotFoundError:
        return None
    except OSError as error:
        raise HarnessError(
            f"{path} cannot be read: {error.strerror}. Fix that and try again."
        ) from None


def write_file_atomically(
    path: Path, data: bytes, mode: int = 0o644, should_fsync: bool = True
) -> None:
    """Atomically replace the content of `path` with `data`.

    A new file gets `mode`, and an existing file keeps its mode. Symlinks are followed. The write is
    atomic for readers and across a process crash, and with `should_fsync` also across a power
    failure.
    """
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor, temporary_path = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            os.fchmod(descriptor, path.stat().st_mode & 0o7777 if path.exists() else mode)
            if should_fsync:
                os.fsync(descriptor)
        os.replace(temporary_path, path)
    finally:
        Path(temporary_path).unlink(missing_ok=True)
