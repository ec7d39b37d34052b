"""Many clients and projects, while policies are edited and the daemon is killed.

`make stress` runs it at full length.
"""

import contextlib
import json
import os
import random
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil

from harnessd.shims import forward
from harnessd.trail.store import Trail
from tests.support.sandbox import HookResult

CALL_COUNT = int(os.environ.get("HARNESSD_STRESS_CALLS", "2400"))
SEED = os.environ.get("HARNESSD_TEST_SEED", "0")
CLIENT_COUNT, PROJECT_COUNT = 32, 8
MAX_GROWTH_MB = 8
# Each reason contains its own call's marker, which reveals a misrouted response.
KINDS = [
    ("cat private-{project}/{mark}", "deny"),
    ("python3 -c \"print(open('.env.{mark}').read())\"", "deny"),
    ("echo x >> ~/outside-{mark}", "ask"),
    ("cat private-{other}/{mark} | head", "allow"),
    ("for f in a b; do echo $(date) > $f-{mark}.txt; done", "allow"),
]


def generate_policy(project, rng):
    decision = rng.choice(["allow", "ask", "deny"])
    return f'blocked_files = ["private-{project}/"]\npowers.git.commit = "{decision}"\n'


class LoadGenerator:
    def __init__(self, sandbox):
        self.box = sandbox
        self.roots = [sandbox.home / f"project-{number}" for number in range(PROJECT_COUNT)]
        self.answered = {}
        self.kills = 0
        for number, root in enumerate(self.roots):
            sandbox.write_files(
                {root / ".harnessd/policy.toml": generate_policy(number, random.Random(0))}
            )
            sandbox.run_cli("install", root, check=True)
            self.send_call(number, random.Random(0), f"first{number}")

    def send_call(self, project, rng, marker):
        template, expected = rng.choice(KINDS)
        command = template.format(project=project, other=(project + 1) % PROJECT_COUNT, mark=marker)
        fields = {"tool_name": "Bash", "tool_input": {"command": command}, "tool_use_id": marker}
        payload = self.box.build_payload(
            "PreToolUse", cwd=str(self.roots[project]), session_id=marker[:3], **fields
        )
        request = forward.message(
            "pre_tool", "claude", str(self.roots[project]), json.dumps(payload).encode()
        )
        response = HookResult(
            json.loads(forward.deliver_request(str(self.box.state_directory), request, 60) or "{}")
        )
        assert response.decision == expected, (command, response.reason)
        assert expected == "allow" or f"{marker} " in response.reason.replace(",", " "), (
            command,
            response.reason,
        )
        self.answered[marker] = expected

    def run_phase(self, phase, calls, kill):
        def run_client(number):
            rng = random.Random(f"{SEED}{phase}{number}")
            for index in range(calls // CLIENT_COUNT):
                self.send_call(rng.randrange(PROJECT_COUNT), rng, f"c{number:02}{phase}{index}")

        finished_event = threading.Event()
        with ThreadPoolExecutor(CLIENT_COUNT + 1) as pool:
            failure_injector = pool.submit(self.inject_failures, finished_event, kill)
            try:
                list(pool.map(run_client, range(CLIENT_COUNT)))
            finally:
                finished_event.set()
            failure_injector.result()

    def inject_failures(self, finished_event, kill):
        rng, next_kill = random.Random(SEED), len(self.answered) + 100
        while not finished_event.wait(0.05):
            project = rng.randrange(PROJECT_COUNT)
            text = generate_policy(project, rng) + rng.choice(["", "", "not [ toml"])
            (self.roots[project] / ".harnessd/draft").write_text(text)
            (self.roots[project] / ".harnessd/draft").rename(
                self.roots[project] / ".harnessd/policy.toml"
            )
            if kill and len(self.answered) >= next_kill and (pid := self.box.find_daemon_pid()):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
                self.kills += 1
                next_kill = len(self.answered) + rng.randint(200, max(600, CALL_COUNT // 25))

    def get_daemon_rss_mb(self):
        return psutil.Process(self.box.find_daemon_pid()).memory_info().rss / 2**20


def test_daemon_under_load_records_correct_decisions_in_bounded_memory(sandbox, monkeypatch):
    monkeypatch.setitem(forward.posix.environ, b"HOME", bytes(sandbox.home))
    load = LoadGenerator(sandbox)
    load.run_phase("k", CALL_COUNT * 5 // 10, kill=True)
    load.run_phase("w", CALL_COUNT * 2 // 10, kill=False)
    warm_mb = load.get_daemon_rss_mb()
    load.run_phase("m", CALL_COUNT * 3 // 10, kill=False)
    print(
        f"{len(load.answered):,} calls, {load.kills} kills, "
        f"{warm_mb:.1f} MB, then {load.get_daemon_rss_mb():.1f} MB"
    )
    assert load.kills
    assert load.get_daemon_rss_mb() - warm_mb < MAX_GROWTH_MB

    trail = Trail(sandbox.state_directory)
    assert {
        entry.call: entry.decision
        for root in load.roots
        for entry in trail.iter_decisions(str(root))
    } == load.answered
