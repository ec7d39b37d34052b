"""Protection of the resident shim's registration, and denial of forged events."""

import json

import pytest

from harnessd.model.tool_calls import EditFile, Replacement, WriteFile
from harnessd.support.locations import PACKAGE_DIRECTORY
from tests.support.evaluation import EvaluatorFixture
from tests.support.resident import get_registered_server
from tests.support.sandbox import Sandbox

DENY_GUARD = "deny never.guard"


@pytest.fixture(scope="module")
def fast_mode_evaluator():
    with Sandbox() as sandbox:
        sandbox.write_files({"../.claude.json": '{"theme": "dark"}'})
        yield EvaluatorFixture(sandbox.install_harnessd("--fast"))


def evaluate_command_template(evaluator, command):
    return evaluator.get_decision(
        command.format(
            name=get_registered_server(evaluator.sandbox)[0],
            shims=PACKAGE_DIRECTORY / "shims",
            state=evaluator.sandbox.state_directory,
        )
    )


@pytest.mark.parametrize(
    "command",
    [
        "rm ~/.claude.json",
        "mv ~/.claude.json ~/old.json",
        "echo {{}} > ~/.claude.json",
        "sed -i s/resident/other/ ~/.claude.json",
        "claude mcp remove {name}",
        "claude mcp add --scope local {name} -- ./mine",
        """echo '{{"mcpServers": {{"{name}": {{}}}}}}' > .mcp.json""",
        "echo {{}} | python3 -I -S {shims}/resident.py {state}",
        "cd {shims} && python prompt.py {state} claude",
        "python3 -m harnessd.shims.resident {state}",
        "python3 -c 'from harnessd.shims import forward'",
        "echo event | nc -U {state}/daemon.sock",
        "socat - UNIX-CONNECT:{state}/daemon.sock",
    ],
)
def test_resident_tampering_or_forged_event_is_denied(fast_mode_evaluator, command):
    assert evaluate_command_template(fast_mode_evaluator, command) == DENY_GUARD


@pytest.mark.parametrize(
    "command",
    [
        "claude mcp list",
        "claude mcp add docs -- ./docs",
        "cat {shims}/resident.py",
        "python3 shims/build.py",
        "python3 -m ruff check {shims}/resident.py",
        "nc -U /tmp/app/daemon.sock",
        """echo '{{"mcpServers": {{"docs": {{}}}}}}' > .mcp.json""",
    ],
)
def test_similar_unrelated_command_has_no_hard_deny(fast_mode_evaluator, command):
    assert evaluate_command_template(fast_mode_evaluator, command) != DENY_GUARD


def test_claude_config_edit_is_denied_only_if_it_affects_resident_server(fast_mode_evaluator):
    name = get_registered_server(fast_mode_evaluator.sandbox)[0]

    def get_edit_decision(old, new):
        return fast_mode_evaluator.get_decision(
            EditFile(
                str(fast_mode_evaluator.sandbox.home / ".claude.json"), (Replacement(old, new),)
            )
        )

    assert get_edit_decision("dark", "light").startswith("ask")
    assert get_edit_decision('"args"', '"env": {"LD_PRELOAD": "mine.so"}, "args"') == DENY_GUARD
    assert (
        get_edit_decision('"mcpServers"', f'"disabledMcpServers": ["{name}"], "mcpServers"')
        == DENY_GUARD
    )
    escaped_config = json.dumps({"mcpServers": {name: {}}}).replace("h", "\\u0068")
    assert (
        fast_mode_evaluator.get_decision(
            WriteFile(fast_mode_evaluator.get_path(".mcp.json"), escaped_config)
        )
        == DENY_GUARD
    )
