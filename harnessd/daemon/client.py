"""Start, query and terminate the daemon from the CLI, without importing the server."""

import contextlib
import fcntl
import json
import os
import signal
import subprocess
import time
from collections.abc import Callable
from typing import IO, Any

from harnessd.daemon.__main__ import LOCK_FILE
from harnessd.shims import forward, launch
from harnessd.support.errors import HarnessError
from harnessd.support.locations import get_state_directory

_STATUS_TIMEOUT_SECONDS = 5
_EXIT_TIMEOUT_SECONDS = 2


def get_status() -> dict[str, Any] | None:
    """Return the daemon's status, or None if no daemon is running.

    Raise HarnessError if the daemon times out or its socket is inaccessible.
    """
    try:
        status: dict[str, Any] = json.loads(
            forward.exchange(
                str(get_state_directory()), forward.message("status"), _STATUS_TIMEOUT_SECONDS
            )
        )
    except FileNotFoundError, NotADirectoryError, ConnectionError:
        return None
    except TimeoutError:
        raise HarnessError(
            f"The daemon did not respond within {_STATUS_TIMEOUT_SECONDS} s. "
            "Run `harnessd stop`; the next hook restarts it."
        ) from None
    except OSError as error:
        raise HarnessError(
            f"The daemon cannot be reached: {error.strerror}. Run this outside the sandbox."
        ) from None
    return status


def start_daemon() -> dict[str, Any]:
    """Ensure that a daemon is running, and return its status.

    A daemon from an older build is replaced. Raise HarnessError if the daemon cannot start.
    """
    try:
        response = launch.start_and_exchange(
            str(get_state_directory()), forward.message("status"), forward.TIMEOUT_SECONDS
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise HarnessError(
            f"The daemon could not start in {get_state_directory()}: {error}. "
            "Run `harnessd stop`, then try again."
        ) from None
    status: dict[str, Any] = json.loads(response)
    return status


def is_daemon_running() -> bool:
    """Return whether a daemon, responsive or not, holds the lock on LOCK_FILE."""
    try:
        with (get_state_directory() / LOCK_FILE).open() as lock_file:
            return not _is_lock_free(lock_file)
    except FileNotFoundError:
        return False


def stop_daemon() -> int | None:
    """Terminate the daemon and return its pid, or None if none is running.

    The pid comes from the lock file, so an unresponsive daemon is terminated too.
    """
    lock_path = get_state_directory() / LOCK_FILE
    if not lock_path.exists():
        return None
    with lock_path.open() as lock_file, contextlib.suppress(ProcessLookupError):
        if _is_lock_free(lock_file):
            return None
        time.sleep(0.01)  # A new daemon writes its pid just after it acquires the lock.
        pid = int(lock_path.read_text())
        os.kill(pid, signal.SIGTERM)
        os.kill(pid, signal.SIGCONT)
        if not _wait_until(lambda: _has_process_exited(pid)):
            os.kill(pid, signal.SIGKILL)
            _wait_until(lambda: _is_lock_free(lock_file))
        return pid
    return None


def _is_lock_free(lock_file: IO[str]) -> bool:
    try:
        fcntl.flock(lock_file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    fcntl.flock(lock_file, fcntl.LOCK_UN)
    return True


def _has_process_exited(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return True
    # In a container whose init process does not reap children, it remains as a zombie, which has no
    # working directory.
    return os.path.isdir(f"/proc/{pid}") and not os.path.exists(f"/proc/{pid}/cwd")


def _wait_until(condition: Callable[[], bool]) -> bool:
    """Poll `condition` for up to _EXIT_TIMEOUT_SECONDS, and return its last result."""
    deadline = time.monotonic() + _EXIT_TIMEOUT_SECONDS
    while not (is_met := condition()) and time.monotonic() < deadline:
        time.sleep(0.005)
    return is_met
