"""The daemon's time per call with cold caches, start-up time, memory and idle CPU.

HARNESSD_BENCH_COMMANDS names a JSONL file of {"command", "cwd"} objects. The default is the
labelled cases.
"""

import gc
import json
import os
import statistics
import time
from pathlib import Path
from unittest import mock

import psutil

from benchmarks.timing import Figure
from harnessd.daemon.__main__ import ALLOCATIONS_PER_COLLECTION
from harnessd.daemon.request_handler import RequestHandler
from harnessd.undo.store import CheckpointStore
from harnessd.workspace.git import command as git
from tests.support.sandbox import Sandbox, build_tool_fields

PROJECT_COUNT = 10
IDLE_SECONDS = 20


def load_commands(project):
    """Return each distinct command once, with its recorded directory replaced by `project`."""
    commands_file = os.environ.get("HARNESSD_BENCH_COMMANDS")
    files = (
        [Path(commands_file)]
        if commands_file
        else sorted(Path(__file__).parents[1].glob("tests/decisions/cases/*.jsonl"))
    )
    cases = [json.loads(line) for file in files for line in file.read_text().split("\n") if line]
    directories = [
        case["cwd"].rstrip("/") if len(case.get("cwd") or "") > 1 else "@PROJECT@" for case in cases
    ]
    commands = (
        case.get("command", "").replace(directory, str(project))
        for case, directory in zip(cases, directories, strict=True)
    )
    return list(filter(None, dict.fromkeys(commands)))


def iter_call_times(sandbox):
    """Yield each command's milliseconds, excluding git, and whether it took a checkpoint."""
    handler, git_seconds, run_process = (
        RequestHandler(str(sandbox.state_directory)),
        [],
        git.run_process,
    )

    def run_timed_git(*arguments, **options):
        started_at = time.perf_counter()
        try:
            return run_process(*arguments, **options)
        finally:
            git_seconds.append(time.perf_counter() - started_at)

    allocate_sequence, sequences = CheckpointStore.allocate_sequence, []

    def record_sequence(store):
        sequences.append(allocate_sequence(store))
        return sequences[-1]

    commands = load_commands(sandbox.project)
    env = {"HOME": str(sandbox.home)}
    stop_payload = json.dumps(sandbox.build_payload("Stop")).encode()
    gc.freeze()  # as the daemon does
    gc.set_threshold(ALLOCATIONS_PER_COLLECTION)
    with (
        mock.patch.object(git, "run_process", run_timed_git),
        mock.patch.object(CheckpointStore, "allocate_sequence", record_sequence),
    ):
        for command in commands:
            payload = json.dumps(
                sandbox.build_payload(
                    "PreToolUse", **build_tool_fields("Bash", {"command": command})
                )
            ).encode()
            git_seconds.clear()
            sequences.clear()
            started_at = time.perf_counter()
            response = handler.handle_request(
                "pre_tool", "claude", str(sandbox.project), env, payload
            )
            yield (time.perf_counter() - started_at - sum(git_seconds)) * 1000, bool(sequences)
            # Otherwise the polling for unanswered questions would be timed with later commands.
            if b'"ask"' in response:
                handler.handle_request("stop", "claude", str(sandbox.project), env, stop_payload)


def time_cold_start(sandbox):
    sandbox.kill_daemon()
    started_at = time.perf_counter()
    assert sandbox.send_bash_call("cat .env | head").decision == "deny"
    return (time.perf_counter() - started_at) * 1000


def run_benchmark():
    with Sandbox() as sandbox:
        samples = list(iter_call_times(sandbox.install_harnessd()))
        for label, is_selected, median_limit, tail_limit in (
            ("without", False, 1.5, 10),
            ("with", True, 4, 20),
        ):
            times = [
                elapsed for elapsed, has_checkpoint in samples if has_checkpoint == is_selected
            ]
            name = f"{len(times):,} commands {label} a checkpoint: median"
            yield Figure(name, statistics.median(times), "ms", median_limit)
            yield Figure(
                "99th percentile", statistics.quantiles(times, n=100)[98], "ms", tail_limit
            )
        yield Figure(
            "cold start, to the hook's response",
            statistics.median(time_cold_start(sandbox) for _ in range(9)),
            "ms",
            1000,
        )

        commands = load_commands(sandbox.project)
        for index in range(PROJECT_COUNT):
            for command in commands[index::PROJECT_COUNT]:
                sandbox.send_bash_call(command, direct=True)
            # The daemon polls a project while a question is open, until the turn ends.
            sandbox.send_event("Stop", direct=True)
            sandbox.project = sandbox.home / f"project-{index}"
            sandbox.project.mkdir()
            sandbox.install_harnessd()
        daemon = psutil.Process(sandbox.find_daemon_pid())
        yield Figure(
            f"resident after them, in {PROJECT_COUNT} projects",
            daemon.memory_info().rss / 2**20,
            "MB",
            limit=80,
        )
        time.sleep(2)
        yield Figure("idle", daemon.cpu_percent(IDLE_SECONDS), "% of a core", limit=0.5)
