"""Each CLI command as a whole process: in a small project, on a large trail, and for `replay`."""

import json
import resource
import sqlite3
import subprocess
import time
from functools import partial
from itertools import cycle, islice

from benchmarks.daemon import load_commands
from benchmarks.timing import BARE_PYTHON, Figure, time_interleaved
from tests.support.sandbox import Sandbox

ROW_COUNT = 1_000_000
REPLAYED_CALL_COUNT = 100_000
SMALL_PROJECT_COMMANDS = [
    "--version", "start", "status", "check ls", "log", "why", "allow {id}", "pause", "resume",
    "undo --list", "policy show", "policy validate", "policy schema", "policy digest",
    "policy trust", "audit", "lint", "report", "install", "uninstall", "doctor", "task list",
    "relay status", "route code simple", "route stats",
]  # fmt: skip
LARGE_TRAIL_COMMANDS = [
    "status",
    "log",
    "log --decision ask",
    "why",
    "why {id}",
    "report",
    "doctor",
]


def time_commands(sandbox, lines, rounds, **fields):
    env = sandbox.env | {"HARNESSD_DEBUG": "1"}  # A crash then prints a traceback.

    def run_command(*argv):
        process = subprocess.run(argv, cwd=sandbox.project, env=env, capture_output=True)
        assert process.returncode in (0, 1) and b"Traceback" not in process.stderr, (
            argv,
            process.stderr,
        )

    actions = {
        line: partial(run_command, sandbox.executable, *line.format(**fields).split())
        for line in lines
    }
    return time_interleaved(
        {"bare": partial(run_command, *BARE_PYTHON), **actions}, rounds, warm_up=1
    )


def append_trail_rows(sandbox):
    """Append ROW_COUNT copies of the trail's latest decision, which is an allow."""
    with sqlite3.connect(sandbox.state_directory / "trail.db") as trail:
        trail.execute(
            """WITH RECURSIVE copies(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copies WHERE n < ?)
            INSERT INTO decisions
            SELECT NULL, printf('%08x', n), ts, project, session, event, decision, rule, entry
            FROM copies, (SELECT * FROM decisions ORDER BY seq DESC LIMIT 1)""",
            [ROW_COUNT],
        )
    trail.close()


def measure_replay(sandbox):
    with open(path := sandbox.home / "past.jsonl", "w") as file:
        for command in islice(cycle(load_commands(sandbox.project)), REPLAYED_CALL_COUNT):
            block = {"type": "tool_use", "id": "t", "name": "Bash", "input": {"command": command}}
            print(
                json.dumps(
                    {
                        "type": "assistant",
                        "cwd": str(sandbox.project),
                        "message": {"content": [block]},
                    }
                ),
                file=file,
            )
    started = time.perf_counter()
    assert (
        json.loads(
            sandbox.run_cli("replay", "--json", path, check=True, timeout_seconds=None).stdout
        )["calls"]
        == REPLAYED_CALL_COUNT
    )
    yield Figure(
        f"replay of {REPLAYED_CALL_COUNT:,} calls", time.perf_counter() - started, "s", limit=180
    )
    yield Figure(
        "  its largest process", resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024, "MB"
    )


def run_benchmark():
    with Sandbox() as sandbox:
        sandbox.install_harnessd().send_bash_call("rm notes.txt")
        decision_id = json.loads(sandbox.run_cli("why", "--json").stdout)["id"]
        times = time_commands(sandbox, SMALL_PROJECT_COMMANDS, 5, id=decision_id)
        yield from (Figure(line, times[line], "ms") for line in SMALL_PROJECT_COMMANDS)
        yield Figure(
            "status against a bare Python start", times["status"] / times["bare"], "times", limit=15
        )
        sandbox.run_cli("resume")
        yield from measure_replay(sandbox)

        sandbox.send_bash_call("ls")
        append_trail_rows(sandbox)
        times = time_commands(sandbox, LARGE_TRAIL_COMMANDS, 3, id=decision_id) | time_interleaved(
            {"a hook": partial(sandbox.send_bash_call, "ls")}, 30
        )
        yield from (
            Figure(f"{ROW_COUNT:,} rows: {line}", times[line], "ms")
            for line in [*LARGE_TRAIL_COMMANDS, "a hook"]
        )
