"""Simulates an agent's session by sending hook events to the daemon.

No command is executed. A `side_effect` callback makes the changes that the command would make.
"""

import uuid

from tests.support.sandbox import build_tool_fields
from tests.support.session import SimulatedSession

PASSING_TEST_OUTPUT = "....\n=========== 4 passed in 0.12s ===========\n"
FAILING_TEST_OUTPUT = (
    "FAILED tests/test_app.py::test_main - assert 1 == 2\n===== 1 failed, 3 passed in 0.12s =====\n"
)


class SimulatedAgent(SimulatedSession):
    def __init__(self, sandbox, policy=None):
        super().__init__(sandbox)
        if policy is not None:
            sandbox.set_policy(policy)
        self.session_start_result = self.send_event("SessionStart", source="startup")

    def send_write_call(self, name, content="x = 1\n", **fields):
        return self.send_tool_call(
            "Write", {"file_path": str(self.sandbox.project / name), "content": content}, **fields
        )

    def simulate_tool_call(
        self, tool, tool_input, response=None, side_effect=None, error=None, **extra
    ):
        """Send PreToolUse, call any `side_effect`, and return the result event's response.

        The result event is PostToolUseFailure if `error` is given, and otherwise PostToolUse.
        Assert that the call is not denied.
        """
        fields = build_tool_fields(tool, tool_input) | extra
        pre_tool_response = self.send_event("PreToolUse", **fields)
        assert pre_tool_response.decision != "deny", pre_tool_response.reason
        if side_effect:
            side_effect()
        if error is not None:
            return self.send_event("PostToolUseFailure", error=error, **fields)
        return self.send_event("PostToolUse", tool_response=response or {}, **fields)

    def simulate_bash(self, command, output="", exit_code=0, side_effect=None, **extra):
        error = f"Exit code {exit_code}\n{output}" if exit_code else None
        return self.simulate_tool_call(
            "Bash",
            {"command": command},
            {"stdout": output, "stderr": ""},
            side_effect,
            error,
            **extra,
        )

    def simulate_write(self, name, content=None):
        content = content or f"value = '{uuid.uuid4()}'\n"
        tool_input = {"file_path": str(self.sandbox.project / name), "content": content}
        return self.simulate_tool_call(
            "Write", tool_input, side_effect=lambda: self.sandbox.write_files({name: content})
        )

    def simulate_commit(self, *names):
        def run_commit():
            self.sandbox.run_git("add", *names)
            self.sandbox.run_git("commit", "-m", "Work", "--", *names)

        self.simulate_bash(
            f"git add {' '.join(names)} && git commit -m Work", side_effect=run_commit
        )
        return self.sandbox.run_git("rev-parse", "--short", "HEAD").strip()


def build_gate_policy(*gates, mode="block", **keys):
    """Return policy text that sets `gates` to `mode`, with `keys` in the last gate's table."""
    tables = "".join(f'[gates.{gate}]\nmode = "{mode}"\n' for gate in gates)
    return tables + "".join(f"{key} = {value}\n" for key, value in keys.items())


def install_fake_gh(sandbox, states):
    """Put a fake `gh` first on the hook's PATH. `states` maps pull request numbers to states."""
    cases = "".join(
        f"""{number}|*/{number}) echo '{{"state":"{state}"}}';;\n"""
        for number, state in states.items()
    )
    program = sandbox.root / "bin/gh"
    program.parent.mkdir(exist_ok=True)
    program.write_text(f'#!/bin/sh\ncase "$3" in\n{cases}*) echo "not found" >&2; exit 1;;\nesac\n')
    program.chmod(0o755)
    sandbox.env["PATH"] = f"{program.parent}:{sandbox.env['PATH']}"
