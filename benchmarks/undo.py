"""The cost of checkpoints through the daemon, against `git status` and restory, at three sizes.

HARNESSD_BENCH_FILE_COUNTS overrides the sizes, as a comma-separated list. The largest default size
needs 2 GB of disk space.
"""

import itertools
import json
import os
import subprocess
import sys
import time
from functools import partial

import psutil

from benchmarks.timing import Figure, time_interleaved
from tests.support.sandbox import Sandbox, build_tool_fields

FILE_COUNTS = "1000,50000,500000"
MODIFIED_FILE_COUNT = 20
DATABASE_MB = 200
RESTORY = "restory==1.0.7"
READ_ONLY_COMMAND, CHANGING_COMMAND = "ls", "npm test"


def build_file_name(number):
    return f"pkg{number // 1000}/part{number // 50}/file{number}.py"


def populate_repository(sandbox, file_count):
    """Commit and check out `file_count` files, 50 per directory."""
    stream = "blob\nmark :1\ndata 10\nvalue = 1\n\ncommit refs/heads/main\n"
    stream += "committer A <a@example.com> 0 +0000\ndata 0\n"
    stream += "".join(f"M 100644 :1 {build_file_name(number)}\n" for number in range(file_count))
    sandbox.run_git("init", "--quiet", "--initial-branch=main")
    sandbox.run_command("git", "fast-import", "--quiet", stdin=stream, check=True)
    sandbox.run_command("git", "reset", "--quiet", "--hard", check=True, timeout_seconds=1200)
    time.sleep(1.1)  # git rereads a file whose timestamp equals the index's
    sandbox.run_git("status")


def install_restory(sandbox):
    """Install restory with the user's registry settings, and return its executable."""
    environment = sandbox.root / "venv"
    subprocess.run([sys.executable, "-m", "venv", environment], check=True)
    options = ("--quiet", "--disable-pip-version-check", "--only-binary=:all:")
    subprocess.run([environment / "bin/pip", "install", *options, RESTORY], check=True)
    return environment / "bin/restory"


def time_action(action):
    """Return the seconds that `action` takes."""
    started_at = time.perf_counter()
    action()
    return time.perf_counter() - started_at


class ProjectBenchmark:
    def __init__(self, sandbox, file_count):
        self.sandbox, self.file_count = sandbox, file_count
        self.rounds = min(max(2_000_000 // file_count, 7), 100)
        self._versions = itertools.count()

    @property
    def daemon(self):
        return psutil.Process(self.sandbox.find_daemon_pid())

    def run_process(self, *argv, stdin=None):
        # No timeout: with one, Python polls for the child's exit, which rounds the time up.
        options = {"cwd": self.sandbox.project, "env": self.sandbox.env, "capture_output": True}
        subprocess.run(argv, input=stdin, check=True, **options)

    def send_call(self, tool, tool_input):
        """Send a PreToolUse event to the socket. Return whether it passed without a notice."""
        payload = self.sandbox.build_payload("PreToolUse", **build_tool_fields(tool, tool_input))
        response = self.sandbox.send_daemon_request(
            "pre_tool", "claude", json.dumps(payload).encode()
        )
        return not response

    def send_command(self, command):
        assert self.send_call("Bash", {"command": command}), f"{command} got a question or notice"

    def modify_file(self, number=0):
        (self.sandbox.project / build_file_name(number)).write_text(
            f"value = {next(self._versions)}\n" * 400
        )

    def wait_for_checkpoint(self):
        """Send calls until one has a checkpoint. A long scan outlasts the hook's timeout."""
        pattern = "projects/*/undo/checkpoints/*.json"
        previous_paths = set(self.sandbox.state_directory.glob(pattern))
        while set(self.sandbox.state_directory.glob(pattern)) <= previous_paths:
            self.send_call("Bash", {"command": CHANGING_COMMAND})

    def iter_first_checkpoint_figures(self):
        self.sandbox.run_cli("start", check=True)
        self.send_command(READ_ONLY_COMMAND)
        yield Figure("first checkpoint", time_action(self.wait_for_checkpoint), "s")
        self.wait_for_checkpoint()
        yield Figure("daemon: resident", self.daemon.memory_info().rss / 2**20, "MB")
        self.sandbox.kill_daemon()
        self.sandbox.run_cli("start", check=True)
        yield Figure("first checkpoint after a restart", time_action(self.wait_for_checkpoint), "s")
        self.wait_for_checkpoint()

    def iter_repeated_checkpoint_figures(self):
        run_git_status = partial(self.run_process, "git", "status")
        take_checkpoint = partial(self.send_command, CHANGING_COMMAND)
        edit = {"old_string": "value", "new_string": "total"}
        edit["file_path"] = str(self.sandbox.project / build_file_name(1))
        actions = {
            "status": run_git_status,
            "read-only": partial(self.send_command, READ_ONLY_COMMAND),
            "Edit": partial(self.send_call, "Edit", edit),
            "checkpoint": take_checkpoint,
        }
        for label, prepare in (("unchanged", None), ("one new change", self.modify_file)):
            times = time_interleaved(actions, self.rounds, warm_up=2, prepare=prepare)
            checkpoint_ms = times["checkpoint"] - times["read-only"]
            name = f"{label}: {checkpoint_ms:.1f} ms / git status {times['status']:.1f} ms"
            yield Figure(name, checkpoint_ms / times["status"], "times", limit=1.5)
        yield Figure("read-only call", times["read-only"], "ms", limit=5)
        yield Figure("Edit", times["Edit"], "ms", limit=10)
        daemon = self.daemon
        daemon_seconds, git_seconds = -sum(daemon.cpu_times()[:4]), -sum(os.times()[2:4])
        for _ in range(self.rounds):
            self.modify_file()
            take_checkpoint()
            run_git_status()
        daemon_seconds += sum(daemon.cpu_times()[:4])
        git_seconds += sum(os.times()[2:4])
        yield Figure(
            "CPU time of the whole call / git status", daemon_seconds / git_seconds, "times"
        )

    def iter_rewind_figures(self):
        self.sandbox.send_event("UserPromptSubmit", prompt="Change the files.")
        fields = build_tool_fields("Bash", {"command": CHANGING_COMMAND})
        path = self.sandbox.project / build_file_name(0)
        expected_text = path.read_text()
        self.sandbox.send_event("PreToolUse", **fields)
        self.modify_files()
        self.sandbox.send_event("PostToolUse", **fields, tool_response={"stdout": ""})
        rewind = partial(self.sandbox.run_cli, "rewind", "--yes", check=True)
        yield Figure(f"rewind of {MODIFIED_FILE_COUNT} files", time_action(rewind), "s")
        assert path.read_text() == expected_text

    def modify_files(self):
        for number in range(0, self.file_count, self.file_count // MODIFIED_FILE_COUNT):
            self.modify_file(number)

    def iter_restory_figures(self, executable):
        """Time restory's hook, which takes its snapshot in a shadow git repository."""
        start_session = partial(self.run_process, executable, "session-start")
        yield Figure("restory: first snapshot", time_action(start_session), "s")
        fields = build_tool_fields("Bash", {"command": CHANGING_COMMAND})
        payload = self.sandbox.build_payload("PostToolUse", **fields, tool_response={})
        actions = {
            "status": partial(self.run_process, "git", "status"),
            "hook": partial(
                self.run_process, executable, "hook", stdin=json.dumps(payload).encode()
            ),
        }
        times = time_interleaved(actions, 5, warm_up=1, prepare=self.modify_file)
        name = f"restory: hook, {times['hook']:.0f} ms / git status"
        yield Figure(name, times["hook"] / times["status"], "times")
        undo = partial(self.run_process, executable, "undo", "--session")
        yield Figure("restory: undo --session", time_action(undo), "s")

    def iter_database_figures(self):
        """Yield the megabytes that the daemon reads. Only Linux counts cached reads."""
        self.sandbox.write_files({".git/info/exclude": "*.db\n"})
        with (self.sandbox.project / "local.db").open("wb") as file:
            file.write(b"SQLite format 3\0")
            file.writelines(os.urandom(1 << 20) for _ in range(DATABASE_MB))
        time.sleep(0.1)
        for label, limit in (("new", None), ("unchanged", 2), ("after a restart", 2)):
            if label != "unchanged":
                self.sandbox.kill_daemon()
                self.sandbox.run_cli("start", check=True)
                self.send_command(READ_ONLY_COMMAND)
            previous_bytes = self.daemon.io_counters().read_chars
            self.wait_for_checkpoint()
            read_mb = (self.daemon.io_counters().read_chars - previous_bytes) / 2**20
            assert limit or read_mb >= DATABASE_MB, "the database was not saved"
            yield Figure(f"{DATABASE_MB} MB ignored database, {label}: read", read_mb, "MB", limit)


def run_benchmark():
    file_counts = os.environ.get("HARNESSD_BENCH_FILE_COUNTS", FILE_COUNTS)
    with Sandbox() as sandbox:
        restory = install_restory(sandbox)
        if sys.platform == "linux":
            yield from ProjectBenchmark(sandbox.install_harnessd(), 1).iter_database_figures()
        for file_count in map(int, file_counts.split(",")):
            yield from iter_project_figures(file_count, restory)


def iter_project_figures(file_count, restory):
    with Sandbox(empty=True) as sandbox:
        populate_repository(sandbox, file_count)
        benchmark = ProjectBenchmark(sandbox.install_harnessd(), file_count)
        benchmark.modify_files()
        for figure in itertools.chain(
            benchmark.iter_first_checkpoint_figures(),
            benchmark.iter_repeated_checkpoint_figures(),
            benchmark.iter_rewind_figures(),
            benchmark.iter_restory_figures(restory),
        ):
            figure.name = f"{file_count:,}: {figure.name}"
            yield figure
