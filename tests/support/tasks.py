"""Minimal projects with tasks, and a simulated agent that executes its shell calls."""

import json
import os
from dataclasses import dataclass

from tests.support.sandbox import HARNESSD_EXECUTABLE, Sandbox, build_tool_fields
from tests.support.session import SimulatedSession


def create_project_sandbox(name="project", install=False, policy=None):
    """Return a sandbox with a one-commit repository and harnessd on its PATH.

    With `install`, also run `harnessd install` and write `policy`, if given.
    """
    sandbox = Sandbox(name, empty=True)
    (sandbox.root / "bin").mkdir()
    sandbox.env["PATH"] = f"{HARNESSD_EXECUTABLE.parent}:{os.defpath}"
    sandbox.write_files({"README.md": "# App\n"})
    sandbox.run_git("init")
    sandbox.run_git("add", ".")
    sandbox.run_git("commit", "-m", "first")
    return sandbox.install_harnessd(policy=policy) if install else sandbox


def write_tasks(sandbox, *tasks):
    """Write the ledger directly. Each of `tasks` is an acceptance command or a dict of fields.

    This is faster than running `task add` for each.
    """
    timestamps = {"created": "2020-01-01T00:00:00Z", "updated": "2020-01-01T00:00:00Z"}
    entries = [
        {"id": f"T{number}", "title": f"task {number}", "state": "planned"}
        | timestamps
        | (task if isinstance(task, dict) else {"accept": task})
        for number, task in enumerate(tasks, 1)
    ]
    sandbox.write_files({".harnessd/tasks.json": json.dumps({"version": 1, "tasks": entries})})


def read_stored_tasks(sandbox):
    return {
        task["id"]: task
        for task in json.loads((sandbox.project / ".harnessd/tasks.json").read_text())["tasks"]
    }


def overwrite_task_fields(sandbox, task_id, **fields):
    tasks = read_stored_tasks(sandbox)
    tasks[task_id] |= fields
    sandbox.write_files(
        {".harnessd/tasks.json": json.dumps({"version": 1, "tasks": list(tasks.values())})}
    )


def get_task_statuses(sandbox):
    return {
        task["id"]: task["standing"]
        for task in json.loads(sandbox.run_cli("task", "list", "--json", check=True).stdout)
    }


def get_relay_status(sandbox):
    return json.loads(sandbox.run_cli("relay", "status", "--json", check=True).stdout)


@dataclass
class ExecutionResult:
    exit_code: int
    output: str
    context: str


class ExecutingAgent(SimulatedSession):
    """A session whose shell, as in a host's sandbox, cannot reach the socket or state directory."""

    def __init__(self, sandbox):
        super().__init__(
            sandbox, model="some-model", context_window={"context_window_size": 200_000}
        )

    def execute_command(self, command):
        """Run `command` between its pre-tool and post-tool events; return an ExecutionResult.

        Assert that the call is allowed. A nonzero exit code sends PostToolUseFailure instead of
        PostToolUse.
        """
        call = build_tool_fields("Bash", {"command": command})
        pre_response = self.send_event("PreToolUse", **call)
        assert pre_response.decision == "allow", pre_response.reason
        process = self.sandbox.run_command(
            "bash", "-c", f"exec 2>&1; {command}", env={"HARNESSD_HOME": "/dev/null/state"}
        )
        if process.returncode:
            post_response = self.send_event(
                "PostToolUseFailure",
                **call,
                error=f"Exit code {process.returncode}\n{process.stdout}",
            )
        else:
            post_response = self.send_event(
                "PostToolUse", **call, tool_response={"stdout": process.stdout}
            )
        return ExecutionResult(process.returncode, process.stdout, post_response.context)

    def send_repeated_stop(self):
        return self.send_stop("That is all.", stop_hook_active=True)
