"""Runs subprocesses for gates."""

import os
from collections.abc import Sequence

from harnessd.gates.base import GateContext
from harnessd.support.process import ProcessResult, run_process


def run_gate_subprocess(
    argv: Sequence[str],
    context: GateContext,
    *,
    cwd: str,
    timeout_seconds: float,
    max_output_bytes: int,
) -> ProcessResult:
    """Run `argv` in `cwd` with a minimal environment, and return the `ProcessResult`.

    The subprocess uses the absolute entries of the hook's PATH and inherits no secrets.
    `timeout_seconds` limits the run time, and `max_output_bytes` the captured output.
    """
    directories = filter(os.path.isabs, context.event.env.get("PATH", os.defpath).split(os.pathsep))
    env = {
        "PATH": os.pathsep.join(directories),
        "HOME": context.paths.home,
        "TMPDIR": context.paths.temp_directory,
        "LANG": "C.UTF-8",
        "NO_COLOR": "1",
        "CI": "1",  # disables watch modes and interactive prompts
    }
    return run_process(
        argv, cwd=cwd, env=env, timeout_seconds=timeout_seconds, max_output_bytes=max_output_bytes
    )
