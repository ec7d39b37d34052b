"""Run a real client whose only network peer is a scripted model in the test's process.

The client gets its own network namespace where the system allows one. This file, run as a script,
creates the model's listening socket inside that namespace and passes it to the test.
"""

import contextlib
import fcntl
import functools
import http.server
import json
import os
import shutil
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import threading

_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1


@functools.cache
def _get_namespace_command():
    command = [shutil.which("unshare"), "--net", *(["--map-root-user"] if os.getuid() else [])]
    is_supported = (
        command[0] and subprocess.run([*command, "true"], capture_output=True).returncode == 0
    )
    return command if is_supported else []


class _ModelRequestHandler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        try:
            events = self.server.handle_model_request(self.path, request)
        except Exception as error:
            self.server.errors.append(error)
            events = None
        if events is None:
            self.send_error(404)
            return
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        with contextlib.suppress(ConnectionError):
            self.wfile.write(events.encode())

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def _serve_model(listener, handle_request):
    server = http.server.ThreadingHTTPServer(
        listener.getsockname(), _ModelRequestHandler, bind_and_activate=False
    )
    server.socket.close()
    server.socket, server.handle_model_request, server.errors = listener, handle_request, []
    with server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()
    if server.errors:
        raise server.errors[0]


def run_client_offline(build_launch, handle_request, cwd, timeout_seconds=120):
    """Run a client in `cwd` and return its CompletedProcess.

    `build_launch(url)` returns the client's argv and whole environment. `handle_request(path,
    request)` returns the model's server-sent events, or None for a 404.
    """
    parent_socket, child_socket = socket.socketpair()
    # Use files, not pipes, so that a process that outlives the client cannot block the test.
    with (
        parent_socket,
        tempfile.TemporaryFile("w+") as stdout_file,
        tempfile.TemporaryFile("w+") as stderr_file,
    ):
        with child_socket:
            child = subprocess.Popen(
                [
                    *_get_namespace_command(),
                    sys.executable,
                    "-I",
                    __file__,
                    *(["isolated"] if _get_namespace_command() else []),
                ],
                cwd=cwd,
                env={},
                stdin=child_socket,
                stdout=stdout_file,
                stderr=stderr_file,
                start_new_session=True,
            )
        try:
            listener = socket.socket(fileno=socket.recv_fds(parent_socket, 1, 1)[1][0])
            argv, env = build_launch(f"http://127.0.0.1:{listener.getsockname()[1]}")
            with _serve_model(listener, handle_request):
                parent_socket.sendall(json.dumps([argv, env], default=str).encode())
                parent_socket.shutdown(socket.SHUT_WR)
                child.wait(timeout_seconds)
        finally:
            if child.poll() is None:
                os.killpg(child.pid, signal.SIGKILL)
                child.wait()
        stdout_file.seek(0)
        stderr_file.seek(0)
        return subprocess.CompletedProcess(
            argv, child.returncode, stdout_file.read(), stderr_file.read()
        )


def _exec_client(is_isolated):
    if is_isolated:
        with socket.socket() as control:
            fcntl.ioctl(control, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
    with (
        socket.socket(fileno=os.dup(0)) as test_socket,
        socket.create_server(("127.0.0.1", 0)) as listener,
    ):
        socket.send_fds(test_socket, [b"."], [listener.fileno()])
        argv, env = json.load(sys.stdin)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.execve(argv[0], argv, env)


if __name__ == "__main__":
    _exec_client("isolated" in sys.argv)
