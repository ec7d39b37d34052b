"""The closeout, consolidate and checks gates, and the limit on blocked Stop events."""

import json
import time

import pytest

from tests.support.sample_project import SECRET
from tests.support.simulated_agent import SimulatedAgent, build_gate_policy

STATE_FILE = ".harnessd/memory/STATE.md"
SUMMARY = "Summary: a helper.\n- Done: it\n- Next: nothing"


def build_checks_policy(run, **keys):
    settings = "".join(f"{key} = {value}\n" for key, value in keys.items())
    return build_gate_policy("checks") + f"[[gates.checks.commands]]\nrun = '{run}'\n{settings}"


@pytest.mark.parametrize(
    ("message", "decision"),
    [
        (SUMMARY, "allow"),
        ("## summary\r\nx\r\n### ✅ Done\r\ny\r\n**Next steps:** z", "allow"),
        ("Finished.", "block"),
        ("Next: a\nDone: b\nSummary: c", "block"),
        ("Summary:\nDone:\nNext:", "block"),
        (f"```\n{SUMMARY}\n```", "block"),
    ],
)
def test_closeout_message_is_allowed_only_with_ordered_sections(module_sandbox, message, decision):
    agent = SimulatedAgent(module_sandbox, build_gate_policy("closeout"))
    agent.simulate_write("src/new.py")
    assert agent.send_stop(message).decision == decision


def test_closeout_counts_only_actual_changes_by_agent(module_sandbox):
    agent = SimulatedAgent(module_sandbox, build_gate_policy("closeout"))
    original = (module_sandbox.project / "docs/old.md").read_text()
    agent.send_write_call("src/never-ran.py")
    agent.simulate_write("docs/old.md")
    agent.simulate_write("docs/old.md", original)
    agent.simulate_write("data/ignored.txt")
    agent.simulate_write(STATE_FILE)
    agent.simulate_bash("./look")
    module_sandbox.write_files({"src/by-the-user.py": "x = 1\n"})
    assert agent.send_stop().decision == "allow"
    agent.simulate_bash(
        "./generate", side_effect=lambda: module_sandbox.write_files({"src/made.py": "x = 1\n"})
    )
    assert "This turn changed src/made.py." in agent.send_stop().reason
    assert agent.send_stop(SUMMARY).decision == "allow"
    agent.send_prompt("a question")
    assert agent.send_stop().decision == "allow"


def test_closeout_committed_change_requires_summary(installed_sandbox):
    agent = SimulatedAgent(installed_sandbox, build_gate_policy("closeout", sections='["Result"]'))
    agent.simulate_write("src/util.py")
    agent.simulate_commit("src/util.py")
    assert "`Result:`" in agent.send_stop(SUMMARY).reason


def test_consolidate_stale_notes_block_once_per_turn(module_sandbox):
    agent = SimulatedAgent(module_sandbox, build_gate_policy("consolidate"))
    agent.simulate_write("src/new.py")
    assert STATE_FILE in agent.send_stop().reason
    assert agent.send_stop().decision == "allow"
    agent.simulate_write("src/new.py")
    agent.simulate_write(STATE_FILE, "Halfway through the helper.")
    assert agent.send_stop().decision == "allow"
    assert (
        "Halfway through the helper." in agent.send_event("SessionStart", source="compact").context
    )
    agent.simulate_write("src/new.py")
    assert agent.send_stop().decision == "block"


def test_consolidate_requires_task_update_and_ignores_symlinked_notes(installed_sandbox):
    installed_sandbox.run_cli("task", "add", "Work", "--accept", "false", check=True)
    installed_sandbox.run_cli("task", "start", "T1", check=True)
    agent = SimulatedAgent(installed_sandbox, build_gate_policy("consolidate"))
    for should_add_note, decision in ((False, "block"), (True, "allow")):
        time.sleep(1)  # ledger timestamps have a resolution of one second
        agent.simulate_write("src/new.py")
        agent.simulate_write(STATE_FILE)
        if should_add_note:
            installed_sandbox.run_cli("task", "edit", "T1", "--note", "halfway", check=True)
        assert agent.send_stop().decision == decision
        agent.send_stop()
    (installed_sandbox.project / STATE_FILE).unlink()
    (installed_sandbox.project / STATE_FILE).symlink_to(
        installed_sandbox.home / "Documents/thesis.md"
    )
    context = agent.send_event("SessionStart", source="startup").context
    assert context and "Only copy" not in context


def test_consolidate_reminds_once_before_each_compaction(module_sandbox):
    agent = SimulatedAgent(module_sandbox, build_gate_policy("consolidate"))

    def is_reminder_sent():
        return (
            STATE_FILE
            in agent.simulate_bash("ls", context_window={"context_window_size": 1000}).context
        )

    agent.record_token_usage(10, cached_tokens=600)
    assert not is_reminder_sent()
    agent.record_token_usage(10, cached_tokens=700)
    assert is_reminder_sent() and not is_reminder_sent()
    agent.append_transcript_line(
        {"type": "system", "subtype": "compact_boundary", "compactMetadata": {"postTokens": 50}}
    )
    assert not is_reminder_sent()
    agent.record_token_usage(800)
    assert is_reminder_sent()


def test_checks_failure_on_matching_file_shows_masked_truncated_output(module_sandbox):
    agent = SimulatedAgent(
        module_sandbox,
        build_checks_policy("seq 100000; cat .env; grep -q good src/new.py", when='["*.py"]'),
    )
    agent.simulate_write("docs/new.md")
    assert agent.send_stop().decision == "allow"
    agent.simulate_write("src/new.py")
    reason = agent.send_stop().reason
    assert (
        "exit code 1" in reason
        and "100000" in reason
        and SECRET not in reason
        and len(reason) < 2500
    )
    assert "100000\\n" not in "".join(module_sandbox.read_gate_log()) and "99999" not in "".join(
        module_sandbox.read_gate_log()
    )
    agent.simulate_write("src/new.py", "good = 1\n")
    assert agent.send_stop().decision == "allow"


def test_checks_timeout_blocks_and_start_failure_does_not(module_sandbox):
    agent = SimulatedAgent(module_sandbox, build_checks_policy("sleep 30", timeout=0.2))
    agent.simulate_write("src/new.py")
    assert "did not finish" in agent.send_stop().reason
    module_sandbox.set_policy(build_checks_policy("no-such-linter"))
    response = agent.send_stop()
    assert response.decision == "allow" and "could not be started" in response.system_message


def test_checks_environment_has_hook_path_and_no_secret(module_sandbox):
    agent = SimulatedAgent(module_sandbox, build_checks_policy("env; false"))
    agent.simulate_write("src/new.py")
    reason = agent.send_stop(
        env={"PATH": f"/opt/own:.:{module_sandbox.env['PATH']}", "API_KEY": "hunter22"}
    ).reason
    assert "PATH=/opt/own:/" in reason and "hunter22" not in reason and "HARNESSD" not in reason


def test_checks_untrusted_command_is_not_run(installed_sandbox):
    agent = SimulatedAgent(installed_sandbox)
    installed_sandbox.set_policy(build_checks_policy("touch ran; false"))
    installed_sandbox.run_git("add", "-f", ".harnessd/policy.toml")
    installed_sandbox.run_git("commit", "-m", "Policy", "--", ".harnessd/policy.toml")
    agent.simulate_write("src/new.py")
    assert agent.send_stop().decision == "allow"
    status = json.loads(installed_sandbox.run_cli("status", "--json").stdout)["projects"][0]
    assert any("commands" in change for change in status["waiting_for_trust"])
    assert not (installed_sandbox.project / "ran").exists()


def test_stop_limiter_multiple_gates_share_one_message_and_limit(module_sandbox):
    agent = SimulatedAgent(
        module_sandbox, build_gate_policy("closeout", "consolidate") + build_checks_policy("false")
    )
    agent.simulate_write("src/new.py")
    first, *others, last = (agent.send_stop("Tests pass.") for _ in range(4))
    assert all(
        f"gates.{name}" in first.reason for name in ("claims", "closeout", "consolidate", "checks")
    )
    assert [response.decision for response in others] == ["block", "block"]
    assert last.decision == "allow" and "Still open after 3 tries" in last.system_message
    agent.send_prompt()
    assert agent.send_stop("Tests pass.").decision == "block"


def test_stop_limiter_with_background_task_defers_checks(module_sandbox):
    agent = SimulatedAgent(module_sandbox, build_gate_policy("closeout"))
    agent.simulate_write("src/new.py")
    assert agent.send_stop(background_tasks=[{"id": "1"}]).decision == "allow"
    agent.send_prompt("<task-notification>\ndone</task-notification>")
    assert agent.send_stop().decision == "block"


def test_stop_limiter_pending_approval_skips_checks(module_sandbox):
    agent = SimulatedAgent(module_sandbox, build_gate_policy("approval"))
    assert agent.send_stop("Tests pass.").decision == "block"
    agent.send_write_call("src/new.py")
    assert agent.send_stop("Tests pass.").decision == "allow"


@pytest.mark.parametrize(("mode", "is_reported"), [("warn", True), ("observe", False)])
def test_stop_gate_in_warn_or_observe_mode_does_not_block(module_sandbox, mode, is_reported):
    response = SimulatedAgent(module_sandbox, build_gate_policy("claims", mode=mode)).send_stop(
        "Tests pass."
    )
    assert (
        response.decision == "allow"
        and not response.context
        and ("contradicts" in response.system_message) == is_reported
    )
    assert "rule=gates.claims" in module_sandbox.read_gate_log()[-1]


@pytest.mark.allow_errors("exception")
def test_stop_gate_internal_error_does_not_block(module_sandbox):
    response = SimulatedAgent(
        module_sandbox, build_gate_policy("budget", session_tokens=5)
    ).send_stop("Tests pass.", transcript_path="bad\0path")
    assert response.decision == "allow" and "not checked" in response.system_message
