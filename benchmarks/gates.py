"""Whole hooks with every gate enabled and a growing 50 MB transcript."""

import json
import subprocess
import time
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
from harnessd.policy.sections.gates import Gates
from tests.support.sandbox import Sandbox, build_tool_fields
from tests.support.simulated_agent import SimulatedAgent, build_gate_policy

TRANSCRIPT_BYTES = 50 << 20
CODE = (
    "def work(items):\n    return [item.key for item in items]  # the light part of the task\n" * 45
)


def run_benchmark():
    with Sandbox() as sandbox:
        gates = [name for name in Gates.model_fields if name != "budget"]
        agent = SimulatedAgent(
            sandbox.install_harnessd(),
            build_gate_policy(*gates, "budget", session_tokens=10**12, tier_tokens="{ T1 = 1000 }"),
        )
        while (
            not agent.transcript_path.exists()
            or agent.transcript_path.stat().st_size < TRANSCRIPT_BYTES
        ):
            agent.record_token_usage(500, cached_tokens=20_000)
            agent.append_transcript_line(
                {
                    "type": "user",
                    "message": {"content": [{"type": "tool_result", "content": CODE[:3000]}]},
                }
            )
        started_at = time.perf_counter()
        agent.simulate_tool_call("ExitPlanMode", {})
        yield Figure(
            "first call, which reads the transcript",
            (time.perf_counter() - started_at) * 1000,
            "ms",
            1000,
        )
        env = sandbox.env | {"CLAUDE_PROJECT_DIR": str(sandbox.project)}
        session_fields = {
            "session_id": agent.session_id,
            "transcript_path": str(agent.transcript_path),
        }
        session_fields["context_window"] = {"context_window_size": 200_000}
        hooks = {
            event: ["/bin/sh", "-c", sandbox.get_hook_command(event)]
            for event in ("PreToolUse", "PostToolUse")
        }

        pending_reads = []

        def run_hook(tool, tool_input, event="PreToolUse", bare=False, **fields):
            agent.record_token_usage(500, cached_tokens=20_000)
            call = build_tool_fields(tool, tool_input)
            if event == "PostToolUse":  # a result belongs to a call that the daemon has seen
                call = pending_reads.pop()
            elif tool == "Read" and not bare:
                pending_reads.append(call)
            payload = json.dumps(
                sandbox.build_payload(event, **session_fields, **call, **fields)
            ).encode()
            argv = BARE_PYTHON if bare else hooks[event]
            process = subprocess.run(
                argv, input=payload, capture_output=True, cwd=sandbox.project, env=env, check=True
            )
            assert not process.stdout, process.stdout

        read = {"file_path": f"{sandbox.project}/src/app.py"}
        calls = {
            "Read": partial(run_hook, "Read", read),
            "Bash, read-only": partial(run_hook, "Bash", {"command": READ_ONLY_COMMAND}),
            "Bash, checkpoint": partial(run_hook, "Bash", {"command": CHECKPOINTED_COMMAND}),
            "Write": partial(
                run_hook, "Write", {"file_path": f"{sandbox.project}/src/new.py", "content": CODE}
            ),
            "after Read": partial(
                run_hook, "Read", read, "PostToolUse", tool_response={"file": {"content": CODE}}
            ),
        }
        calls["Read"]()
        times = time_interleaved(
            {"bare": partial(run_hook, "Read", read, bare=True), **calls}, rounds=200
        )
    for name in calls:
        yield Figure(
            f"every gate on: {name} ({times[name]:.1f} ms)",
            times[name] / times["bare"],
            "times",
            limit=CHECKPOINTED_HOOK_LIMIT if name.endswith("checkpoint") else HOOK_LIMIT,
        )
