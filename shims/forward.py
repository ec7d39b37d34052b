"""Send one hook event to the daemon and print its response.

This runs before every tool call, so the usual path imports only `_socket` and modules that the
interpreter has already loaded.

A request is `HEADER_BYTES PAYLOAD_BYTES\\n`, a header of NUL-separated fields, and the payload. A
response is `BYTES\\n` and the body. An outdated daemon closes the connection without a response,
and the shim then starts a new one.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import posix
import sys

__version__ = "0.1.0"

SOCKET_FILE = "daemon.sock"
MAX_PAYLOAD_BYTES = 64 << 20
TIMEOUT_SECONDS = 10
STOP_TIMEOUT_SECONDS = 600
_MAX_SOCKET_PATH_BYTES = 100
_BUFFER_BYTES = 1 << 13  # Most events and responses fit, and a larger buffer costs page faults.
_FORWARDED_VARIABLES = (
    *(b"HOME", b"TMPDIR", b"PATH", b"HARNESSD_RUN", b"HARNESSD_RESIDENT"),
    *(b"CLAUDE_PROJECT_DIR", b"COPILOT_CLI"),
    # CONFIG_VARIABLES of harnessd/model/hosts.py, which a shim cannot import.
    *(b"CLAUDE_CONFIG_DIR", b"CODEX_HOME", b"COPILOT_HOME", b"XDG_CONFIG_HOME", b"XDG_DATA_HOME"),
    *(b"GEMINI_CLI_HOME", b"GEMINI_CLI_TRUSTED_FOLDERS_PATH"),
)


def get_build_id() -> str:
    """Return this installation's version and timestamp. A later one replaces the daemon."""
    return f"{__version__}.{posix.stat(__file__).st_mtime_ns}"


def message(kind: str, host: str = "", project_root: str = "", payload: bytes = b"") -> bytes:
    """Encode a request for an event of `kind`, with the forwarded environment variables."""
    fields = [
        field.encode(errors="surrogateescape")
        for field in (get_build_id(), kind, host, project_root)
    ]
    header = b"\0".join(
        fields
        + [
            name + b"=" + posix.environ[name]
            for name in _FORWARDED_VARIABLES
            if name in posix.environ
        ]
    )
    return b"%d %d\n%s%s" % (len(header), len(payload), header, payload)


def exchange(state_directory: str, request: bytes, timeout_seconds: float) -> bytes:
    """Send `request` to the daemon and return its complete response, or raise OSError."""
    connection = _socket.socket(_socket.AF_UNIX)
    try:
        _connect_socket(connection, state_directory)
        connection.settimeout(timeout_seconds)
        connection.sendall(request)
        size, _, response = connection.recv(_BUFFER_BYTES).partition(b"\n")
        if not size.isdigit():
            raise ConnectionResetError("the daemon closed the connection")
        parts, missing_bytes = [response], int(size) - len(response)
        while missing_bytes > 0:
            parts.append(connection.recv(1 << 20))
            if not parts[-1]:
                raise ConnectionResetError("the daemon closed the connection")
            missing_bytes -= len(parts[-1])
        return b"".join(parts)
    finally:
        connection.close()


def deliver_request(state_directory: str, request: bytes, timeout_seconds: float) -> bytes:
    """Send `request` and return the response, starting or replacing the daemon if necessary."""
    try:
        return exchange(state_directory, request, timeout_seconds)
    except FileNotFoundError, ConnectionError:
        launch = __import__("launch", globals(), level=1 if __package__ else 0)
        response: bytes = launch.start_and_exchange(state_directory, request, timeout_seconds)
        return response


def _connect_socket(connection: _socket.socket, state_directory: str) -> None:
    path = f"{state_directory}/{SOCKET_FILE}"
    if len(path.encode(errors="surrogateescape")) <= _MAX_SOCKET_PATH_BYTES:
        connection.connect(path)
        return
    # The kernel limits the length of a socket path, so connect by a relative one.
    original_directory = posix.open(".", posix.O_RDONLY)
    try:
        posix.chdir(state_directory)
        connection.connect(SOCKET_FILE)
    finally:
        posix.fchdir(original_directory)
        posix.close(original_directory)


def main(kind: str) -> None:
    state_directory, host, project_root = (*sys.argv[1:], "")[:3]
    timeout_seconds = STOP_TIMEOUT_SECONDS if kind == "stop" else TIMEOUT_SECONDS
    payload = b""
    try:
        _signal.signal(_signal.SIGALRM, _raise_timeout)
        _signal.alarm(timeout_seconds)
        payload = sys.stdin.buffer.read(_BUFFER_BYTES)
        if len(payload) == _BUFFER_BYTES:
            payload += sys.stdin.buffer.read(MAX_PAYLOAD_BYTES)
        if len(payload) > MAX_PAYLOAD_BYTES:
            raise ValueError(f"the event exceeds the limit of {MAX_PAYLOAD_BYTES >> 20} MiB")
        response = deliver_request(
            state_directory, message(kind, host, project_root, payload), timeout_seconds
        )
        _signal.alarm(0)
    except Exception as error:
        _signal.alarm(0)
        response = __import__("fallback").build_error_response(kind, host, payload, error)
    sys.stdout.buffer.write(response)
    sys.stdout.buffer.flush()
    posix._exit(0)  # Interpreter shutdown would take as long as the whole request.


def _raise_timeout(*_: object) -> None:
    raise TimeoutError
