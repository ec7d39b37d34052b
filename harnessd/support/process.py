"""Run subprocesses with a timeout and an output limit, and kill their descendants afterwards."""

import contextlib
import os
import selectors
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from msgspec import Struct

from harnessd.support.text import decode_text

_POLL_SECONDS = 0.1
_MAX_STDERR_BYTES = 1 << 14


class ProcessResult(Struct, frozen=True):
    # None: the process timed out. 127: it could not be started, and `output` holds the cause.
    exit_code: int | None
    output: bytes  # the last `max_output_bytes` bytes
    is_truncated: bool = False
    stderr: bytes = b""  # the last _MAX_STDERR_BYTES bytes, unless merged into `output`

    @property
    def text(self) -> str:
        return decode_text(self.output)


def build_bash_argv(command: str) -> list[str]:
    """Return the argv that runs `command` with the system's bash, or else sh, ignoring PATH."""
    return [shutil.which("bash", path=os.defpath) or "/bin/sh", "-c", command]


def run_process(
    argv: Sequence[str],
    *,
    cwd: str | Path,
    timeout_seconds: float,
    env: Mapping[str, str] | None = None,
    stdin: bytes = b"",
    max_output_bytes: int = 1 << 20,
    include_stderr: bool = True,
    on_output: Callable[[bytes], None] | None = None,
) -> ProcessResult:
    """Run `argv` in a new session, and kill its process group when it exits or times out.

    The result's `exit_code` is None after a timeout, and 127 if the process cannot be started.
    `output` keeps the last `max_output_bytes`. `include_stderr` merges stderr into `output`;
    otherwise it is returned in `stderr`. `on_output` receives each chunk of the output as it
    arrives.
    """
    with tempfile.TemporaryFile() if stdin else open(os.devnull, "rb") as stdin_file:
        if stdin:
            stdin_file.write(stdin)
            stdin_file.seek(0)
        try:
            child = subprocess.Popen(
                argv,
                cwd=cwd,
                env=env,
                stdin=stdin_file,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT if include_stderr else subprocess.PIPE,
                start_new_session=True,
            )
        except OSError as error:
            return ProcessResult(127, str(error).encode())
    with child:
        try:
            return _collect_process_result(
                child, time.monotonic() + timeout_seconds, max_output_bytes, on_output
            )
        finally:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(child.pid, signal.SIGKILL)


def _collect_process_result(
    child: subprocess.Popen[bytes],
    deadline: float,
    max_output_bytes: int,
    on_output: Callable[[bytes], None] | None,
) -> ProcessResult:
    assert child.stdout
    output, stderr, byte_count, exit_code = bytearray(), bytearray(), 0, None
    with selectors.DefaultSelector() as selector:
        for pipe in filter(None, (child.stdout, child.stderr)):
            selector.register(pipe, selectors.EVENT_READ)
        while selector.get_map() and (remaining_seconds := deadline - time.monotonic()) > 0:
            ready = selector.select(min(remaining_seconds, _POLL_SECONDS))
            # A grandchild may hold the pipe open after the child has exited.
            if not ready and child.poll() is not None and not selector.select(0):
                break
            for key, _ in ready:
                if not (chunk := os.read(key.fd, 1 << 16)):
                    selector.unregister(key.fileobj)
                elif key.fileobj is child.stderr:
                    stderr += chunk
                    del stderr[:-_MAX_STDERR_BYTES]
                else:
                    byte_count += len(chunk)
                    output += chunk
                    del output[:-max_output_bytes]
                    if on_output:
                        on_output(chunk)
    with contextlib.suppress(subprocess.TimeoutExpired):
        exit_code = child.wait(max(0.0, deadline - time.monotonic()))
    return ProcessResult(exit_code, bytes(output), byte_count > max_output_bytes, bytes(stderr))
