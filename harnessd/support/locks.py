"""An inter-process lock. Importing a locking library would double a command's start-up time."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harnessd.support.errors import HarnessError

_DEFAULT_TIMEOUT_SECONDS = 5


class LockTimeoutError(HarnessError):
    """Another process held a lock for longer than the timeout."""


@contextmanager
def acquire_file_lock(
    lock_path: Path, timeout_seconds: float = _DEFAULT_TIMEOUT_SECONDS
) -> Iterator[None]:
    """Hold an exclusive `flock` on `lock_path`, and delete the file on release.

    The kernel releases the lock if its holder dies. Raise LockTimeoutError if the lock is not
    acquired within `timeout_seconds`.
    """
    lock_path.parent.mkdir(parents=True, exist_ok=True)
    deadline = time.monotonic() + timeout_seconds
    while True:
        with open(
            os.open(lock_path, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o644), "wb"
        ) as file:
            if _try_lock_file(file.fileno(), lock_path):
                try:
                    yield
                finally:
                    lock_path.unlink(missing_ok=True)
                return
        if time.monotonic() >= deadline:
            raise LockTimeoutError(
                f"Timed out after {timeout_seconds:g} s waiting for the lock {lock_path}. "
                "Another process holds it; retry when that has exited."
            )
        time.sleep(0.005)


def _try_lock_file(descriptor: int, lock_path: Path) -> bool:
    """Lock `descriptor` without blocking, and return whether it is still the file at `lock_path`.

    The previous holder deletes the file, and a lock on a deleted file excludes no other process.
    """
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return os.path.samestat(os.fstat(descriptor), lock_path.stat())
    except BlockingIOError, FileNotFoundError:
        return False
