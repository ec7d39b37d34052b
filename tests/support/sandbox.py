"""A temporary home, state directory and project, with the user's and the host's interfaces."""

import contextlib
import fcntl
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
import uuid
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

from harnessd.daemon.__main__ import LOCK_FILE
from harnessd.shims import forward
from harnessd.support.locations import build_project_paths
from tests.support import sample_project

HARNESSD_EXECUTABLE = Path(sys.executable).with_name("harnessd")
# A git of version 2.50 or later. If it is set, sandboxes use it and create reftable repositories.
CURRENT_GIT = os.environ.get("HARNESSD_TEST_GIT")


@dataclass
class HookResult:
    """A hook's output and exit code."""

    output: dict
    exit_code: int = 0
    stderr: str = ""

    @property
    def hook_specific_output(self):
        return self.output.get("hookSpecificOutput", {})

    @property
    def decision(self):
        """`allow`, `ask` or `deny` for a tool call; `allow` or `block` for other events."""
        assert self.exit_code in (0, 2), f"the hook failed with {self.exit_code}: {self.stderr}"
        if self.exit_code:
            return "deny"
        return self.hook_specific_output.get("permissionDecision") or self.output.get(
            "decision", "allow"
        )

    @property
    def reason(self):
        return (
            self.hook_specific_output.get("permissionDecisionReason")
            or self.output.get("reason")
            or self.stderr
        )

    @property
    def context(self):
        """The additional context for the model."""
        return self.hook_specific_output.get("additionalContext", "")

    @property
    def system_message(self):
        """The message for the user."""
        return self.output.get("systemMessage", "")


class Sandbox:
    """A context manager that kills its daemon and deletes its files on exit.

    With `empty`, the project directory does not contain the sample project.
    """

    def __init__(self, name="project", *, empty=False, executable=HARNESSD_EXECUTABLE):
        # pytest's tmp_path is too long for a socket path.
        self._temp_directory = tempfile.TemporaryDirectory(prefix="hd", ignore_cleanup_errors=True)
        self.root = Path(self._temp_directory.name).resolve()
        self.home, self.state_directory = self.root / "home", self.root / "state"
        self.project = self.home / name
        self.executable = executable
        self.session_id = str(uuid.uuid4())
        self.env = {
            "PATH": os.environ["PATH"],
            "LANG": "C.UTF-8",
            "HOME": str(self.home),
            "HARNESSD_HOME": str(self.state_directory),
            "GIT_CONFIG_NOSYSTEM": "1",
        }
        if CURRENT_GIT:
            assert os.access(CURRENT_GIT, os.X_OK), f"{CURRENT_GIT} is not an executable"
            self.env["PATH"] = f"{os.path.dirname(CURRENT_GIT)}:{self.env['PATH']}"
            self.env["GIT_DEFAULT_REF_FORMAT"] = "reftable"
        sample_project.write_files(self.home, sample_project.HOME_FILES)
        self.project.mkdir()
        if not empty:
            sample_project.build_project(self.project, self.run_git)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill_daemon()
        self._temp_directory.cleanup()

    @property
    def paths(self):
        return build_project_paths(self.project, str(self.state_directory), self.env)

    def write_files(self, files):
        """Write `files`, a mapping from project-relative paths to text or bytes."""
        sample_project.write_files(self.project, files)

    def run_command(self, *argv, stdin="", cwd=None, env=None, check=False, timeout_seconds=120):
        process = subprocess.run(
            [str(word) for word in argv],
            cwd=cwd or self.project,
            env=self.env | (env or {}),
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            timeout=timeout_seconds,
        )
        assert not (check and process.returncode), (
            f"{argv} exited {process.returncode}:\n{process.stdout}{process.stderr}"
        )
        return process

    def run_git(self, *args, cwd=None):
        return self.run_command("git", *args, cwd=cwd, check=True).stdout

    def run_cli(self, *args, **options):
        return self.run_command(self.executable, *args, **options)

    def install_harnessd(self, *args, policy=None):
        self.run_cli("install", *args, check=True)
        if policy is not None:
            self.set_policy(policy)
        return self

    def set_policy(self, text):
        """Replace the project's policy with `text`, as a user's edit would."""
        self.write_files({".harnessd/policy.toml": text})

    def read_gate_log(self):
        path = self.project / ".harnessd/gate.log"
        return path.read_text().splitlines() if path.exists() else []

    def get_hook_command(self, event):
        """Return harnessd's Claude Code hook command for `event`, or raise LookupError.

        The project's settings take precedence over the user's.
        """
        for path in [
            *sorted(self.project.glob(".claude/settings*.json")),
            *self.home.glob(".claude/settings.json"),
        ]:
            for group in json.loads(path.read_bytes()).get("hooks", {}).get(event, []):
                for hook in group["hooks"]:
                    if "/shims/" in hook.get("command", ""):
                        return hook["command"]
        raise LookupError(f"no harnessd hook is installed for {event}")

    def build_payload(self, event, **fields):
        return {
            "hook_event_name": event,
            "session_id": self.session_id,
            "transcript_path": str(self.home / f".claude/{self.session_id}.jsonl"),
            "cwd": str(self.project),
            "permission_mode": "default",
        } | fields

    def send_event(self, event, *, env=None, direct=False, **fields):
        """Send `event` as Claude Code does, and return the HookResult.

        The event goes through the installed hook or, with `direct`, to the daemon's socket, which
        is faster.
        """
        if direct:
            return self._send_direct(event, fields)
        process = self.run_command(
            "/bin/sh",
            "-c",
            self.get_hook_command(event),
            stdin=json.dumps(self.build_payload(event, **fields), default=str),
            env={"CLAUDE_PROJECT_DIR": str(self.project)} | (env or {}),
        )
        return HookResult(
            json.loads(process.stdout or "{}"), process.returncode, process.stderr.strip()
        )

    def _send_direct(self, event, fields):
        if not self.find_daemon_pid():
            self.run_cli("start", check=True)
        kind = re.search(r"/shims/(\w+)\.py", self.get_hook_command(event))[1]
        payload = json.dumps(self.build_payload(event, **fields), default=str).encode()
        return HookResult(self.send_daemon_request(kind, "claude", payload))

    def send_daemon_request(self, kind, host, payload, env=None):
        """Send a shim's request to the running daemon, and return the decoded response."""
        with mock.patch.dict(os.environ, self.env | (env or {}), clear=True):
            request = forward.message(kind, host, str(self.project), payload)
        return json.loads(
            forward.exchange(str(self.state_directory), request, forward.TIMEOUT_SECONDS) or "{}"
        )

    def send_tool_call(self, tool, tool_input, event="PreToolUse", **fields):
        return self.send_event(event, **build_tool_fields(tool, tool_input) | fields)

    def send_bash_call(self, command, **fields):
        """Send a Bash tool event for `command`, without executing it; return the HookResult.

        The event is PreToolUse unless `fields` sets `event`.
        """
        return self.send_tool_call("Bash", {"command": command}, **fields)

    def find_daemon_pid(self):
        """Return the pid of the daemon that holds the lock, or None."""
        with (
            contextlib.suppress(FileNotFoundError),
            (self.state_directory / LOCK_FILE).open() as lock,
        ):
            try:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return int(lock.read() or 0) or None
        return None

    def kill_daemon(self):
        if pid := self.find_daemon_pid():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
            wait_until(lambda: self.find_daemon_pid() != pid)


def build_tool_fields(tool, tool_input):
    return {"tool_name": tool, "tool_input": tool_input, "tool_use_id": f"toolu_{uuid.uuid4().hex}"}


def wait_until(condition, timeout_seconds=20):
    deadline = time.monotonic() + timeout_seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"the condition was false for {timeout_seconds} s"
        time.sleep(0.02)
    return result
