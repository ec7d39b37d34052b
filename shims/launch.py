"""Start the daemon when none is listening.

A resident shim that outlives an upgrade imports this file next to its own, older `forward`. The
names `start_and_exchange`, `forward.exchange` and `forward.message` therefore must not change.
"""

import fcntl
import os
import subprocess
import sys

if __package__:
    from . import forward
else:
    import forward  # type: ignore[no-redef]

_MAX_ATTEMPTS = 6
_INHERITED_VARIABLES = ("HOME", "LANG", "TZ")
_SYSTEM_PATH = "/usr/bin:/bin:/usr/local/bin:/opt/homebrew/bin"


def start_and_exchange(state_directory: str, request: bytes, timeout_seconds: float) -> bytes:
    """Start a daemon if necessary, send it `request`, and return the response."""
    for _ in range(_MAX_ATTEMPTS):
        _ensure_daemon(state_directory, timeout_seconds)
        try:
            return forward.exchange(state_directory, request, timeout_seconds)
        except FileNotFoundError, ConnectionError:
            continue
    raise ConnectionError(
        f"the daemon exited {_MAX_ATTEMPTS} times: {_read_last_log_line(state_directory)}"
    )


def _ensure_daemon(state_directory: str, timeout_seconds: float) -> None:
    """Spawn a daemon unless one responds. `start.lock` serializes concurrent shims."""
    os.makedirs(state_directory, mode=0o700, exist_ok=True)
    with open(os.path.join(state_directory, "start.lock"), "a") as lock_file:
        fcntl.flock(lock_file, fcntl.LOCK_EX)
        try:
            forward.exchange(state_directory, forward.message("ping"), timeout_seconds)
        except FileNotFoundError, ConnectionError:
            _spawn_daemon(state_directory, timeout_seconds)


def _spawn_daemon(state_directory: str, timeout_seconds: float) -> None:
    """Spawn a daemon and wait until its socket listens.

    It inherits only _INHERITED_VARIABLES, because the host's environment contains its API key.
    """
    env = {name: os.environ[name] for name in _INHERITED_VARIABLES if name in os.environ}
    env |= {"PATH": _SYSTEM_PATH, "HARNESSD_HOME": state_directory, "MALLOC_ARENA_MAX": "2"}
    with open(os.path.join(state_directory, "daemon.log"), "ab") as log_file:
        process = subprocess.run(
            [sys.executable, "-I", "-X", "utf8", "-m", "harnessd.daemon", state_directory],
            cwd=state_directory,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=log_file,
            stderr=log_file,
            start_new_session=True,
            timeout=timeout_seconds,
        )
    if process.returncode:
        raise ChildProcessError(
            f"the daemon could not start: {_read_last_log_line(state_directory)}"
        )


def _read_last_log_line(state_directory: str) -> str:
    with open(os.path.join(state_directory, "daemon.log"), errors="replace") as log_file:
        return ["daemon.log is empty", *log_file.read().splitlines()][-1]
