import json
import re
import shutil
import time

import pytest

from tests.support.sandbox import build_tool_fields
from tests.support.tasks import (
    ExecutingAgent,
    create_project_sandbox,
    get_relay_status,
    overwrite_task_fields,
    read_stored_tasks,
    write_tasks,
)


@pytest.fixture(scope="module")
def relay_sandbox():
    with create_project_sandbox(install=True) as sandbox:
        yield sandbox


@pytest.fixture
def sandbox(relay_sandbox):
    for name in (
        ".harnessd/relay.json",
        ".harnessd/tasks.json",
        ".harnessd/memory/HANDOFF.md",
        "one",
    ):
        (relay_sandbox.project / name).unlink(missing_ok=True)
    relay_sandbox.set_policy("# standard\n")
    return relay_sandbox


def start_relay_chain(sandbox, **settings):
    sandbox.set_policy(
        "[gates.relay]\n"
        + "".join(f"{key} = {json.dumps(value)}\n" for key, value in settings.items())
    )
    agent = ExecutingAgent(sandbox)
    assert (
        "holds the relay's lease"
        in agent.execute_command(
            f"harnessd relay start '{agent.session_id} | accept: test -f one'"
        ).context
    )
    return agent


def hand_off_lease(agent):
    agent.sandbox.write_files({".harnessd/memory/HANDOFF.md": "Half way.\n"})
    output = agent.execute_command("harnessd relay handoff").output
    assert "claude --model some-model" in output
    return re.search(r"harnessd relay claim \w+", output)[0]


def test_relay_stop_is_blocked_until_every_task_is_verified(sandbox):
    agent = start_relay_chain(sandbox)
    assert "task start T1" in agent.send_repeated_stop().reason
    assert ExecutingAgent(sandbox).send_repeated_stop().decision == "allow"
    overwrite_task_fields(sandbox, "T1", state="done")
    assert "did not see it pass" in agent.send_repeated_stop().reason
    sandbox.write_files({"one": ""})
    agent.execute_command("harnessd task verify T1")
    assert "complete" in agent.send_repeated_stop().system_message
    assert (
        get_relay_status(sandbox)["state"],
        get_relay_status(sandbox)["tasks"][0]["standing"],
    ) == (
        "complete",
        "verified",
    )


def test_relay_emptied_ledger_does_not_complete_chain(sandbox):
    agent = start_relay_chain(sandbox)
    write_tasks(sandbox)
    assert "went missing" in agent.send_repeated_stop().system_message
    assert get_relay_status(sandbox)["state"] == "held"
    sandbox.write_files({".harnessd/tasks.json": "{"})
    assert "tasks.json cannot be read" in agent.send_repeated_stop().system_message


def test_relay_max_stops_survives_daemon_restart_and_alerts_once(sandbox):
    agent = start_relay_chain(sandbox, max_stops=5)
    assert [agent.send_repeated_stop().decision for _ in range(4)] == ["block"] * 4
    sandbox.kill_daemon()
    responses = [agent.send_repeated_stop() for _ in range(3)]
    assert [
        (response.decision, "max_stops" in response.system_message) for response in responses
    ] == [
        ("block", False),
        ("allow", True),
        ("allow", False),
    ]


def test_relay_full_context_hands_off_and_only_successor_may_write(sandbox):
    first, second, unrelated_agent = (
        start_relay_chain(sandbox, max_generations=2),
        ExecutingAgent(sandbox),
        ExecutingAgent(sandbox),
    )
    first.record_token_usage(100_000)
    assert first.execute_command("true").context == ""
    first.record_token_usage(130_000)
    assert "relay handoff" in first.execute_command("true").context
    assert first.execute_command("true").context == ""
    assert "relay handoff" in first.send_repeated_stop().reason
    assert "has not written" in first.execute_command("harnessd relay handoff").output
    assert unrelated_agent.send_bash_call("harnessd relay handoff").decision == "deny"

    claim = hand_off_lease(first)
    assert first.send_bash_call(claim).decision == "deny"
    assert unrelated_agent.execute_command("harnessd relay claim guess").exit_code == 1
    assert "task start T1" in second.execute_command(claim).output
    assert unrelated_agent.execute_command(f"{claim} || true").context == ""
    assert [generation["session"] for generation in get_relay_status(sandbox)["generations"]] == [
        first.session_id,
        second.session_id,
    ]

    write = build_tool_fields("Write", {"file_path": str(sandbox.project / "one"), "content": ""})
    assert [agent.send_event("PreToolUse", **write).decision for agent in (first, second)] == [
        "deny",
        "allow",
    ]
    assert [
        first.send_bash_call(command).decision
        for command in ("touch x", "ls", "touch .harnessd/memory/x")
    ] == [
        "deny",
        "allow",
        "allow",
    ]
    second.record_token_usage(190_000)
    assert (
        first.send_repeated_stop().decision,
        "task start T1" in second.send_repeated_stop().reason,
    ) == (
        "allow",
        True,
    )
    assert "max_generations" in second.execute_command("harnessd relay handoff").output


def test_relay_expired_offer_returns_lease_to_holder(sandbox):
    agent = start_relay_chain(sandbox, offer_seconds=0.05)
    claim = hand_off_lease(agent)
    time.sleep(0.05)
    assert ExecutingAgent(sandbox).execute_command(claim).exit_code == 1
    assert (agent.send_bash_call("touch x").decision, agent.send_repeated_stop().decision) == (
        "allow",
        "block",
    )
    assert "lease returned" in sandbox.run_cli("relay", "status").stdout


def test_relay_inactive_holder_loses_lease(sandbox):
    agent, other = start_relay_chain(sandbox, lease_minutes=0.0001), ExecutingAgent(sandbox)
    assert other.execute_command("harnessd relay claim").exit_code == 0
    assert agent.send_bash_call("touch x").decision == "deny"


@pytest.mark.parametrize("mode", ["block", "off"])
def test_relay_former_holder_skips_stop_checks_in_any_mode(sandbox, mode):
    agent = start_relay_chain(sandbox)
    hand_off_lease(agent)
    sandbox.set_policy(f'[gates.relay]\nmode = "{mode}"\n')
    false_claim = {"last_assistant_message": "All tests pass."}
    assert agent.send_event("Stop", **false_claim).decision == "allow"
    assert ExecutingAgent(sandbox).send_event("Stop", **false_claim).decision == "block"


def test_relay_waits_only_for_permitted_question_until_user_replies(sandbox):
    agent = start_relay_chain(sandbox)
    assert (
        "relay decide"
        in agent.send_event("PreToolUse", **build_tool_fields("AskUserQuestion", {})).reason
    )
    assert agent.send_bash_call("harnessd relay pause").decision == "ask"
    assert (
        agent.execute_command("harnessd relay pause --waiting taste --question 'Blue?'").exit_code
        == 1
    )
    agent.execute_command("harnessd relay decide Colour --chosen blue")
    agent.execute_command("harnessd relay pause --waiting spend --question 'Buy it?'")
    assert agent.send_repeated_stop().decision == "allow"
    agent.send_event("UserPromptSubmit", prompt="<task-notification>done</task-notification>")
    assert agent.send_bash_call("harnessd relay resume --answer yes").decision == "ask"
    agent.send_event("UserPromptSubmit", prompt="No")
    assert agent.execute_command("harnessd relay resume").exit_code == 1
    agent.execute_command("harnessd relay resume --answer no")
    assert [decision["chosen"] for decision in get_relay_status(sandbox)["decisions"]] == [
        "blue",
        "no",
    ]
    assert agent.send_repeated_stop().decision == "block"


def test_relay_start_rejects_empty_concurrent_and_excess_chains(sandbox):
    sandbox.set_policy("[gates.relay]\nchains_per_day = 1\n")
    assert "No task is open" in sandbox.run_cli("relay", "start").stderr
    assert (
        "no acceptance"
        in sandbox.run_cli("relay", "start", "A | accept: true", "--", "--typo").stderr
    )
    sandbox.run_cli("relay", "start", "T1: A | accept: a | b", check=True)
    assert [(task["title"], task["accept"]) for task in read_stored_tasks(sandbox).values()] == [
        ("A", "a | b")
    ]
    assert "is active" in sandbox.run_cli("relay", "start").stderr
    sandbox.run_cli("relay", "end", check=True)
    assert "chains_per_day" in sandbox.run_cli("relay", "start").stderr


@pytest.mark.parametrize(
    ("policy", "goal"),
    [
        ("", "grep -qx MERGED"),
        ('preset = "unattended"', "-e OPEN"),
        ('powers.git.push = "deny"', "git rev-parse"),
    ],
)
def test_relay_ship_task_acceptance_follows_policy(sandbox, policy, goal):
    sandbox.set_policy(f"{policy}\n")
    sandbox.run_cli("relay", "start", "--ship", "A | accept: true", check=True)
    ship = read_stored_tasks(sandbox)["T2"]
    assert (goal in ship["accept"], ship["after"]) == (True, ["T1"])
    assert ExecutingAgent(sandbox).send_bash_call("harnessd task verify T2").decision == "allow"


def test_relay_next_reads_backlog_only_after_last_chain_is_merged(sandbox):
    assert "not enabled" in sandbox.run_cli("relay", "next").stderr
    sandbox.set_policy("[gates.relay]\nnext_enabled = true\n")
    assert "backlog is empty" in sandbox.run_cli("relay", "next").stderr
    sandbox.write_files(
        {
            "DOCs/found-issues.md": "- [fixed] Old\r\n- [open] Later\r\n"
            "- [open] [!] 2020-01-01 a.py: Urgent\r\n"
        }
    )
    sandbox.run_cli("relay", "next", check=True)
    assert read_stored_tasks(sandbox)["T1"]["title"] == "a.py: Urgent"
    sandbox.run_cli("task", "verify", "T1", check=True)
    assert "is active" in sandbox.run_cli("relay", "next").stderr

    (sandbox.root / "bin/gh").write_text("#!/bin/sh\necho MERGED\n")
    (sandbox.root / "bin/gh").chmod(0o755)
    overwrite_task_fields(sandbox, "T2", hollow=False)
    sandbox.run_cli(
        "task",
        "verify",
        "T2",
        "--record",
        env={"PATH": f"{sandbox.root}/bin:{sandbox.env['PATH']}"},
        check=True,
    )
    sandbox.run_cli("relay", "next", check=True)
    assert get_relay_status(sandbox)["tasks"][0]["title"] == "Later"
    sandbox.run_cli("relay", "end")
    assert "not merged" in sandbox.run_cli("relay", "next").stderr


@pytest.mark.skipif(not shutil.which("tmux"), reason="needs tmux")
def test_relay_tmux_handoff_is_claimed_or_returns_lease(sandbox):
    start_relay_chain(sandbox, successor="tmux")
    sandbox.write_files({".harnessd/memory/HANDOFF.md": "Half way.\n"})
    (client := sandbox.root / "bin/client").write_text(
        '#!/bin/sh\nharnessd relay claim $(echo "$3" | sed \'s/.*relay claim '
        "\\([0-9a-f]*\\).*/\\1/')\n"
    )
    client.chmod(0o755)
    env = {
        "TMUX_TMPDIR": str(sandbox.root),
        "PATH": f"{sandbox.env['PATH']}:{shutil.which('tmux').removesuffix('/tmux')}",
    }
    unclaimed = sandbox.run_cli(
        "relay", "handoff", "--wait", "0.5", env=env | {"CLAUDE_BIN": "true"}
    )
    assert "still yours" in unclaimed.stderr
    assert (
        "Generation 2 has claimed"
        in sandbox.run_cli("relay", "handoff", env=env | {"CLAUDE_BIN": str(client)}).stdout
    )
