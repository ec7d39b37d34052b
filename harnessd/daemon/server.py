"""The Unix socket server: peer authentication, message framing and shutdown."""

import contextlib
import gc
import logging
import os
import signal
import socket
import struct
import sys
import threading
import time

from harnessd.daemon.error_log import configure_error_log
from harnessd.daemon.request_handler import RequestHandler
from harnessd.shell.syntax.parser import parse_shell
from harnessd.shims import forward
from harnessd.support.files import find_file_stamp
lazy from harnessd.daemon.retention_sweeper import RetentionSweeper

_MAX_HEADER_BYTES = 1 << 18
_IDLE_THREAD_COUNT = 2
_POLL_SECONDS = 1.0
_WARM_UP_DELAY_SECONDS = 0.5
_SWEEP_DELAY_SECONDS = 5


def _get_peer_uid(connection: socket.socket) -> int:
    if sys.platform == "linux":
        credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        return int(struct.unpack("iII", credentials)[1])
    # struct xucred begins with its version and the uid; 0 is SOL_LOCAL.
    return int(struct.unpack_from("II", connection.getsockopt(0, socket.LOCAL_PEERCRED, 76))[1])


def _parse_build_version(build_id: str) -> list[int]:
    return [int(part) for part in build_id.split(".")]


class _SocketServer:
    """A pool of threads that each block in `accept` and handle their own connections.

    A call therefore waits for neither thread creation nor a queue.
    """

    def __init__(self, state_directory: str, listener: socket.socket, lock_descriptor: int) -> None:
        self._listener = listener
        self._lock_descriptor = lock_descriptor
        self._build_id = forward.get_build_id()
        self._request_handler = RequestHandler(state_directory)
        configure_error_log(self._request_handler.get_secrets)
        self._socket_path = os.path.join(state_directory, forward.SOCKET_FILE)
        self._socket_inode = os.stat(forward.SOCKET_FILE).st_ino
        self._shutdown_requested = threading.Event()
        self._pool_condition = threading.Condition()
        self._idle_count = self._busy_count = 0

    def serve_until_shutdown(self) -> None:
        signal.signal(
            signal.SIGTERM, lambda *_: threading.Thread(target=self._shutdown_requested.set).start()
        )
        for _ in range(_IDLE_THREAD_COUNT):
            self._start_worker()
        while not self._shutdown_requested.wait(_POLL_SECONDS) and self._is_socket_current():
            pass
        # Release the socket and the lock so that a new daemon can start, then finish the calls in
        # progress.
        if self._is_socket_current():
            os.unlink(forward.SOCKET_FILE)
        os.close(self._lock_descriptor)
        with self._pool_condition:
            self._pool_condition.wait_for(lambda: not self._busy_count)
            self._request_handler.trail.database.close()

    def _is_socket_current(self) -> bool:
        """Return whether the socket path still has the inode that this server bound."""
        stamp = find_file_stamp(self._socket_path)
        return stamp is not None and stamp[0] == self._socket_inode

    def _start_worker(self) -> None:
        with self._pool_condition:
            threading.Thread(target=self._run_worker, daemon=True).start()
            self._idle_count += 1

    def _run_worker(self) -> None:
        while True:
            try:
                connection, _ = self._listener.accept()
            except OSError:  # No file descriptor is free until a call ends.
                time.sleep(0.05)
                continue
            with self._pool_condition:
                self._idle_count -= 1
                self._busy_count += 1
            # A client may disconnect, time out or send a malformed message. A shim that gets no
            # response retries, and then asks.
            with connection, contextlib.suppress(Exception):
                if not self._idle_count:
                    self._start_worker()
                self._handle_connection(connection)
            with self._pool_condition:
                self._busy_count -= 1
                self._pool_condition.notify()
                if self._idle_count >= _IDLE_THREAD_COUNT:
                    return
                self._idle_count += 1

    def _handle_connection(self, connection: socket.socket) -> None:
        if _get_peer_uid(connection) != os.getuid():
            return
        connection.settimeout(forward.TIMEOUT_SECONDS)
        with connection.makefile("rb") as request:
            header_size, payload_size = map(int, request.readline(32).split())
            if not (
                0 < header_size <= _MAX_HEADER_BYTES
                and 0 <= payload_size <= forward.MAX_PAYLOAD_BYTES
            ):
                return
            build_id, kind, host, project_root, *env_entries = os.fsdecode(
                request.read(header_size)
            ).split("\0")
            if kind != "status" and self._is_superseded_by_build(build_id):
                self._shutdown_requested.set()
            if self._shutdown_requested.is_set():
                return
            payload = request.read(payload_size)
        if len(payload) == payload_size:
            env = dict(pair.split("=", 1) for pair in env_entries)
            try:
                response = self._request_handler.handle_request(
                    kind, host, project_root, env, payload
                )
            except Exception:
                # A shim that gets no response reports the last line of the log.
                logging.exception("failed to handle a request")
                return
            connection.sendall(b"%d\n%s" % (len(response), response))

    def _is_superseded_by_build(self, build_id: str) -> bool:
        """Return whether the shim's build `build_id` supersedes this daemon's build.

        A different build supersedes it if its version is higher, or if this daemon's `forward`
        module was deleted from disk.
        """
        return build_id != self._build_id and (
            _parse_build_version(build_id) > _parse_build_version(self._build_id)
            or not os.path.exists(forward.__file__)
        )


def run_server(state_directory: str, listener: socket.socket, lock_descriptor: int) -> None:
    server = _SocketServer(state_directory, listener, lock_descriptor)
    gc.freeze()
    # bashlex builds its parse tables on first use; do that before a session's first command.
    threading.Timer(_WARM_UP_DELAY_SECONDS, parse_shell, ["a | b"]).start()
    threading.Timer(
        _SWEEP_DELAY_SECONDS, lambda: RetentionSweeper(state_directory).run_forever()
    ).start()
    try:
        server.serve_until_shutdown()
    finally:
        os._exit(0)  # The file watcher's native thread would crash during interpreter shutdown.
