import json
import re

import pytest

from tests.support.sandbox import build_tool_fields
from tests.support.simulated_agent import SimulatedAgent, build_gate_policy
from tests.support.tasks import create_project_sandbox, write_tasks

PLAN = "1. Edit the helper.\n\n[A] approve, [C] change, [X] cancel"


@pytest.fixture
def agent(module_sandbox):
    return SimulatedAgent(module_sandbox, build_gate_policy("approval"))


def is_write_allowed(agent, **fields):
    return agent.send_write_call("src/new.py", **fields).decision == "allow"


def approve_plan(agent):
    agent.send_stop(PLAN)
    agent.send_prompt("A")


@pytest.mark.parametrize(
    ("reply", "is_approval"),
    [(text, True) for text in ("A", " a\n", "[A]", "A.", "Approve", "A, go ahead")]
    + [
        (text, False)
        for text in ("C", "X", "A quick question", "A, but keep the API", "A?", "I don't approve")
    ]
    + [("<task-notification>\nA</task-notification>", False)],
)
def test_approval_reply_approves_only_if_unconditional(agent, reply, is_approval):
    assert not is_write_allowed(agent)
    assert agent.send_stop(PLAN).decision == "allow"
    agent.send_prompt(reply)
    assert is_write_allowed(agent) == is_approval


def test_approval_letter_a_for_other_question_does_not_approve(agent):
    agent.send_stop("Which do you prefer: A (tabs) or B (spaces)?")
    agent.send_prompt("A")
    assert not is_write_allowed(agent)


def test_approval_agent_message_or_scheduled_prompt_does_not_approve(agent):
    agent.send_stop(PLAN + "\nA", session_crons=[{"id": "1", "prompt": "A"}])
    assert not is_write_allowed(agent)
    agent.send_prompt("A")
    assert not is_write_allowed(agent)
    agent.send_prompt("approve")
    assert is_write_allowed(agent)


@pytest.mark.parametrize(
    ("command", "decision"),
    [
        ("cat src/app.py | head; git status; pytest -q > /tmp/log", "allow"),
        ("mkdir -p .harnessd/memory && echo x > .harnessd/memory/STATE.md", "allow"),
        ("echo plan > ~/.claude/plans/p.md", "allow"),
        ("uv run harnessd task list | tail", "allow"),
        ("harnessd task list > src/list.txt", "deny"),
        ("harnessd task list; touch src/x", "deny"),
        ("echo x > .harnessd/memory/../../src/x", "deny"),
        ("git commit -am x", "deny"),
        ("npm install", "deny"),
    ],
)
def test_approval_without_plan_denies_only_mutating_commands(agent, command, decision):
    assert agent.send_bash_call(command).decision == decision


def test_approval_plan_scope_expires_at_next_plan_or_cancel(agent):
    approve_plan(agent)
    agent.send_prompt("carry on")
    assert is_write_allowed(agent)
    agent.send_stop(PLAN)
    assert not is_write_allowed(agent)
    agent.send_prompt("A")
    agent.send_prompt("X")
    assert not is_write_allowed(agent)


def test_approval_prompt_scope_expires_at_next_user_prompt(module_sandbox):
    agent = SimulatedAgent(
        module_sandbox, build_gate_policy("approval", scope='"prompt"', remind_each_prompt="true")
    )
    approve_plan(agent)
    assert not agent.send_prompt("<task-notification>\ndone</task-notification>").context
    assert is_write_allowed(agent)
    assert "no plan is approved" in agent.send_prompt("now the docs").context
    assert not is_write_allowed(agent)


def test_approval_plan_mode_approves_only_when_user_accepts(agent):
    agent.send_tool_call("ExitPlanMode", {"plan": "x"})
    agent.simulate_tool_call("ExitPlanMode", {}, agent_id="helper")
    assert not is_write_allowed(agent)
    agent.simulate_tool_call("ExitPlanMode", {})
    assert is_write_allowed(agent)


def test_approval_always_mode_denies_reads_and_never_mode_allows_writes(module_sandbox):
    agent = SimulatedAgent(module_sandbox, build_gate_policy("approval", required_for='"always"'))
    assert agent.send_bash_call("cat src/app.py").decision == "deny"
    assert agent.send_bash_call("cat .harnessd/memory/STATE.md").decision == "allow"
    assert agent.send_tool_call("TodoWrite", {"todos": []}).decision == "allow"
    assert is_write_allowed(
        SimulatedAgent(module_sandbox, build_gate_policy("approval", required_for='"never"'))
    )


def test_approval_invalid_run_token_does_not_approve(agent):
    assert not is_write_allowed(agent, env={"HARNESSD_RUN": "made-up"})


def test_approval_prompt_starting_with_file_name_does_not_cancel(agent):
    approve_plan(agent)
    agent.send_prompt("x.py needs the same change")
    assert is_write_allowed(agent)


def test_approval_runner_session_is_approved_only_during_run():
    with create_project_sandbox(install=True, policy=build_gate_policy("approval")) as sandbox:
        write_tasks(sandbox, "test -f one")
        write = build_tool_fields(
            "Write", {"file_path": str(sandbox.project / "one"), "content": ""}
        )
        (sandbox.home / "call").write_text(json.dumps(sandbox.build_payload("PreToolUse", **write)))
        (sandbox.home / "hook").write_text(sandbox.get_hook_command("PreToolUse"))
        (provider := sandbox.root / "provider").write_text(
            '#!/bin/sh\ncd "$1"; export CLAUDE_PROJECT_DIR="$1"; echo "$HARNESSD_RUN" > ~/token\n'
            "sh ~/hook < ~/call > ~/own && HARNESSD_RUN=guess sh ~/hook < ~/call > "
            "~/other; touch one\n"
        )
        provider.chmod(0o755)
        sandbox.run_cli("run", "--provider", provider, check=True)
        assert (sandbox.home / "own").read_text() == ""
        assert "gates.approval" in (sandbox.home / "other").read_text()
        response_after_run = sandbox.send_event(
            "PreToolUse",
            env={"HARNESSD_RUN": (sandbox.home / "token").read_text().strip()},
            **write,
        )
        assert "gates.approval" in response_after_run.reason


@pytest.mark.parametrize("is_approved", [True, False])
def test_approval_relay_successor_inherits_only_granted_approval(is_approved):
    with create_project_sandbox(install=True, policy=build_gate_policy("approval")) as sandbox:
        write_tasks(sandbox, "test -f one")
        first, second = SimulatedAgent(sandbox), SimulatedAgent(sandbox)

        def run_relay_command(agent, arguments):
            call = build_tool_fields("Bash", {"command": f"harnessd relay {arguments}"})
            assert agent.send_event("PreToolUse", **call).decision == "allow"
            stdout = sandbox.run_cli("relay", *arguments.split(), check=True).stdout
            agent.send_event("PostToolUse", tool_response={"stdout": stdout}, **call)
            return stdout

        if is_approved:
            approve_plan(first)
        run_relay_command(first, "start")
        sandbox.write_files({".harnessd/memory/HANDOFF.md": "Half way.\n"})
        run_relay_command(
            second, re.search(r"relay (claim \w+)", run_relay_command(first, "handoff"))[1]
        )
        sandbox.kill_daemon()
        response = second.send_write_call("one")
        assert response.decision == ("allow" if is_approved else "deny"), response.reason
        assert is_approved or "gates.approval" in response.reason
        second.send_prompt("X")
        assert "gates.approval" in second.send_write_call("one").reason
