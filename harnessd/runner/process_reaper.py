"""Kill every process that a run started, even a detached one, and even if the runner is killed.

The processes are identified by the run token in their environment. A small reaper process waits for
the runner to exit, and then kills those that remain.
"""

import contextlib
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

from harnessd.tasks.run_lock import RUN_TOKEN_VARIABLE

_MAX_KILL_PASSES = 50


def kill_run_processes(token: str) -> None:
    """Kill the process group of every process that has `token` in its environment."""
    for _ in range(_MAX_KILL_PASSES):  # a process may fork during a pass
        run_processes = [
            process
            for process in psutil.process_iter(["environ"])
            if _has_run_token(process.info["environ"], token)
        ]
        if not run_processes:
            return
        for process in run_processes:
            # The run created this process's session, so the whole group belongs to the run.
            with contextlib.suppress(OSError):
                os.killpg(os.getpgid(process.pid), signal.SIGKILL)
        time.sleep(0.01)


@contextlib.contextmanager
def run_reaper_process(token: str, end_file: Path) -> Iterator[None]:
    """Run the reaper process for `token` until the context exits.

    `end_file` is empty during the run, and afterwards holds the run's end time.
    """
    end_file.write_text("")
    argv = [sys.executable, "-m", __name__, str(end_file)]
    reaper = subprocess.Popen(
        argv, cwd="/", stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, start_new_session=True
    )
    assert reaper.stdin
    try:
        reaper.stdin.write(token.encode())
        reaper.stdin.flush()
        yield
    finally:
        reaper.stdin.close()
        reaper.wait()


def read_last_run_end_time(end_file: Path) -> float:
    """Return the last run's end time, read from `end_file`.

    Return 0 if the file is missing (no earlier run), and infinity if it is empty (a system crash).
    """
    return float(end_file.read_text() or "inf") if end_file.exists() else 0


def _has_run_token(environment: dict[str, str] | None, token: str) -> bool:
    return environment is not None and environment.get(RUN_TOKEN_VARIABLE) == token


if __name__ == "__main__":
    kill_run_processes(sys.stdin.read())
    with contextlib.suppress(OSError):
        Path(sys.argv[1]).write_text(str(time.time()))
