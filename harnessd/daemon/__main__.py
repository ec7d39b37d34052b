"""The daemon's entry point: acquire the lock, listen on the socket, and fork.

The launcher waits only until the socket listens, not for the server's imports.
"""

import fcntl
import gc
import os
import socket
import sys
import time
from pathlib import Path

from harnessd.shims.forward import SOCKET_FILE
from harnessd.support.locations import create_private_directory
lazy from harnessd.daemon.server import run_server

LOCK_FILE = "daemon.lock"
_LOCK_TIMEOUT_SECONDS = 3
_MAX_LOG_BYTES = 1 << 20
# The garbage collector's threshold. With the default, nearly every call would trigger a collection.
ALLOCATIONS_PER_COLLECTION = 20_000


def _acquire_daemon_lock() -> int:
    """Wait for an exclusive lock on LOCK_FILE, and return its descriptor.

    Exit the process after _LOCK_TIMEOUT_SECONDS.
    """
    lock_descriptor = os.open(LOCK_FILE, os.O_RDWR | os.O_CREAT, 0o600)
    deadline = time.monotonic() + _LOCK_TIMEOUT_SECONDS
    while True:
        try:
            fcntl.flock(lock_descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return lock_descriptor
        except BlockingIOError:
            if time.monotonic() > deadline:
                sys.exit(f"timed out after {_LOCK_TIMEOUT_SECONDS} s waiting for {LOCK_FILE}")
            time.sleep(0.01)


def main() -> None:
    state_directory = sys.argv[1]
    os.chdir(create_private_directory(Path(state_directory)))
    lock_descriptor = _acquire_daemon_lock()
    if os.fstat(2).st_size > _MAX_LOG_BYTES:
        os.ftruncate(2, 0)
    if os.path.lexists(SOCKET_FILE):
        os.unlink(SOCKET_FILE)
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(SOCKET_FILE)
    os.chmod(SOCKET_FILE, 0o600)
    listener.listen(socket.SOMAXCONN)
    if pid := os.fork():
        os.pwrite(lock_descriptor, b"%-12d\n" % pid, 0)
        os._exit(0)

    # structlog would import rich for a console that the daemon does not have: 4 MB and 50 ms.
    sys.modules["rich"] = None  # type: ignore[assignment]
    gc.set_threshold(ALLOCATIONS_PER_COLLECTION)

    run_server(state_directory, listener, lock_descriptor)


if __name__ == "__main__":
    main()
