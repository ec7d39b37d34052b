"""A whole PreToolUse hook (shell, shim, daemon, trail and log) against a bare Python start."""

import json
import subprocess
from functools import partial

from benchmarks.timing import (
    BARE_PYTHON,
    CHECKPOINTED_COMMAND,
    CHECKPOINTED_HOOK_LIMIT,
    HOOK_LIMIT,
    READ_ONLY_COMMAND,
    Figure,
    time_interleaved,
)
from tests.support.sandbox import Sandbox, build_tool_fields


def run_benchmark():
    with Sandbox() as sandbox:
        hook = ["/bin/sh", "-c", sandbox.install_harnessd().get_hook_command("PreToolUse")]
        env = sandbox.env | {"CLAUDE_PROJECT_DIR": str(sandbox.project)}

        def run_hook(argv, tool="Read", tool_input=None, is_denied=False):
            payload = json.dumps(
                sandbox.build_payload("PreToolUse", **build_tool_fields(tool, tool_input))
            ).encode()
            # No timeout: with one, Python polls for the child's exit, which rounds the time up.
            process = subprocess.run(
                argv, input=payload, capture_output=True, cwd=sandbox.project, env=env, check=True
            )
            assert b'"deny"' in process.stdout if is_denied else not process.stdout, process.stdout

        calls = {
            "Read": partial(run_hook, hook, "Read", {"file_path": f"{sandbox.project}/src/app.py"}),
            "Bash, read-only": partial(run_hook, hook, "Bash", {"command": READ_ONLY_COMMAND}),
            "Bash, checkpoint": partial(run_hook, hook, "Bash", {"command": CHECKPOINTED_COMMAND}),
            "Bash, denied": partial(
                run_hook, hook, "Bash", {"command": "cat .env"}, is_denied=True
            ),
        }
        times = time_interleaved({"bare": partial(run_hook, BARE_PYTHON), **calls}, rounds=300)
    yield Figure("python -I -S -c pass", times["bare"], "ms")
    for name in calls:
        yield Figure(
            f"hook: {name} ({times[name]:.1f} ms)",
            times[name] / times["bare"],
            "times",
            limit=CHECKPOINTED_HOOK_LIMIT if name.endswith("checkpoint") else HOOK_LIMIT,
        )
