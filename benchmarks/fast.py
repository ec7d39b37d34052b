"""`install --fast`: a round trip through the resident shim, and a whole Read in the real client."""

import json
import os
import random
import statistics
import subprocess
import time
from collections import defaultdict
from functools import partial
from itertools import pairwise
from pathlib import Path

from benchmarks.timing import BARE_PYTHON, Figure, time_interleaved
from tests.support.claude import ClaudeClient
from tests.support.messages_api import ScriptedCall
from tests.support.resident import get_registered_server
from tests.support.sandbox import Sandbox, build_tool_fields

# A native shim with a daemon took 8 ms where Python started in 14. The goal is half of that.
SHARE_OF_PYTHON_START = 8 / 14 / 2
SESSION_COUNT, ROUND_COUNT, WARM_UP_ROUNDS = 40, 10, 1
EVENTS = ("PreToolUse", "PostToolUse")


def run_benchmark():
    yield from _measure_round_trips()
    if client := os.environ.get("HARNESSD_TEST_CLAUDE"):
        yield from _measure_client_reads(ClaudeClient(Path(client).absolute()))
    else:
        print(
            "  Reads in the real client were not timed: "
            "run `make clients`, or set HARNESSD_TEST_CLAUDE."
        )


def _measure_round_trips():
    with Sandbox() as sandbox:
        server = get_registered_server(sandbox.install_harnessd("--fast"))[1]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 1, "text": True}
        with subprocess.Popen(
            [server["command"], *server["args"]], env=sandbox.env, **pipes
        ) as resident:

            def send_call(tool, tool_input, is_denied=False):
                fields = sandbox.build_payload(
                    "PreToolUse", **build_tool_fields(tool, json.dumps(tool_input))
                )
                request = {"id": 1, "method": "tools/call", "params": {"arguments": fields}}
                resident.stdin.write(json.dumps(request) + "\n")
                response = json.loads(resident.stdout.readline())["result"]["content"][0]["text"]
                assert '"deny"' in response if is_denied else not response, response

            calls = {
                "Read": partial(send_call, "Read", {"file_path": f"{sandbox.project}/src/app.py"}),
                "Bash, allowed": partial(
                    send_call, "Bash", {"command": "git status && npm test 2>&1 | tail -20"}
                ),
                "Bash, denied": partial(send_call, "Bash", {"command": "cat .env"}, is_denied=True),
            }
            times = time_interleaved(
                {"bare": partial(subprocess.run, BARE_PYTHON, env=sandbox.env), **calls}, rounds=300
            )
    yield Figure("python -I -S -c pass", times["bare"], "ms")
    for name in calls:
        share = times[name] / times["bare"]
        yield Figure(
            f"resident: {name} ({times[name]:.2f} ms)",
            share,
            "times",
            round(SHARE_OF_PYTHON_START, 3),
        )


def _measure_client_reads(claude):
    """Yield a Figure for the cost of a Read in the real client, for each hook mode.

    The baseline is in milliseconds, and the other figures are ratios to it. The modes alternate
    within each session: a handler's `if` selects one by the directory of the file.
    """
    with Sandbox() as sandbox:
        modes = {
            "true": {event: {"type": "command", "command": "true"} for event in EVENTS},
            "default": _read_hook_handlers(sandbox.install_harnessd()),
            "fast": _read_hook_handlers(sandbox.install_harnessd("--fast")),
        }
        hooks = {
            event: [
                {
                    "hooks": [
                        handlers[event] | {"if": f"Read(/{mode}/**)"}
                        for mode, handlers in modes.items()
                    ]
                }
            ]
            for event in EVENTS
        }
        sandbox.write_files(
            {
                ".claude/settings.json": json.dumps({"hooks": hooks}),
                ".claude/settings.local.json": "{}",
            }
        )
        # One file per call, because the client caches a repeated Read.
        sandbox.write_files(
            {
                f"{mode}/{turn}.py": "print('hello')\n" * 20
                for mode in modes
                for turn in range(WARM_UP_ROUNDS + ROUND_COUNT)
            }
        )
        samples, order = defaultdict(list), random.Random(0)
        for _ in range(SESSION_COUNT):
            turns = [
                (mode, turn)
                for turn in range(WARM_UP_ROUNDS + ROUND_COUNT)
                for mode in order.sample(list(modes), len(modes))
            ]
            for (mode, turn), elapsed_ms in zip(
                turns, _time_session_reads(claude, sandbox, turns), strict=True
            ):
                samples[mode] += [elapsed_ms] if turn >= WARM_UP_ROUNDS else []
        assert len(sandbox.read_gate_log()) == 2 * SESSION_COUNT * (WARM_UP_ROUNDS + ROUND_COUNT), (
            "each guarded Read was evaluated once, and no other"
        )
    times = {mode: statistics.median(elapsed_ms) for mode, elapsed_ms in samples.items()}
    yield Figure(
        f"Read in the client, hooks run `true` ({len(samples['true'])} calls)", times["true"], "ms"
    )
    yield Figure(
        f"  with --fast ({times['fast']:.1f} ms)", times["fast"] / times["true"], "times", limit=1.1
    )
    yield Figure(
        f"  with the default shims ({times['default']:.1f} ms)",
        times["default"] / times["true"],
        "times",
    )


def _read_hook_handlers(sandbox):
    hooks = json.loads((sandbox.project / ".claude/settings.json").read_text())["hooks"]
    return {event: hooks[event][0]["hooks"][0] for event in EVENTS}


def _time_session_reads(claude, sandbox, turns):
    """Return the milliseconds from each Read in `turns` to the client's next request."""
    timestamps = []

    def record_timestamp():
        timestamps.append(time.perf_counter() * 1000)

    calls = [
        ScriptedCall("Read", {"file_path": sandbox.project / f"{mode}/{turn}.py"})
        for mode, turn in turns
    ]
    claude.run_session(
        sandbox, record_timestamp, *(step for call in calls for step in (call, record_timestamp))
    )
    assert all(call.has_succeeded for call in calls), [call.result for call in calls]
    return [after - before for before, after in pairwise(timestamps)]
