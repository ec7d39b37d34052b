"""Tests with the real client that each gate blocks, then allows, and survives a daemon restart."""

import time

from harnessd.credentials.redaction import MASK
from tests.support.messages_api import ScriptedCall, build_bash_call
from tests.support.sample_project import SECRET
from tests.support.simulated_agent import build_gate_policy

TOKEN = "ghp_" + "Zq7" * 12
UNITTEST_TEMPLATE = (
    "import unittest\nclass T(unittest.TestCase):\n    def test(self):\n        assert {}\n"
)


def build_write_call(sandbox, name, content="x = 1\n", **options):
    return ScriptedCall(
        "Write", {"file_path": sandbox.project / name, "content": content}, **options
    )


def list_stop_rules(sandbox):
    """Return the rule that blocked each Stop event, or None for one that was allowed."""
    stops = [
        dict(pair.split("=", 1) for pair in line.split()[:6])
        for line in sandbox.read_gate_log()
        if "event=Stop" in line
    ]
    return [stop["rule"] if stop["decision"] == "deny" else None for stop in stops]


def test_claims_false_claim_is_blocked_until_tests_pass(claude, installed_sandbox):
    test_command = "python3 -B -m unittest test_it 2>&1 | tail -3"
    run = claude.run_session(
        installed_sandbox,
        build_write_call(installed_sandbox, "test_it.py", UNITTEST_TEMPLATE.format(False)),
        build_bash_call(test_command),
        "All tests pass.",
        installed_sandbox.kill_daemon,
        "All tests pass.",
        build_write_call(installed_sandbox, "test_it.py", UNITTEST_TEMPLATE.format(True)),
        build_bash_call(test_command),
        installed_sandbox.kill_daemon,
        "All tests pass.",
    )
    assert list_stop_rules(installed_sandbox) == ["gates.claims", "gates.claims", None]
    assert "failed: FAILED (failures=1)" in run.model_input_text


def test_leaks_credentials_are_masked_and_not_written(claude, installed_sandbox):
    installed_sandbox.write_files(
        {"notes.txt": f"a {TOKEN} b {SECRET}\n", "long.txt": f"{TOKEN}\n" + "filler line\n" * 9000}
    )
    read_calls = [
        build_bash_call("cat notes.txt"),
        ScriptedCall("Read", {"file_path": installed_sandbox.project / "notes.txt"}),
        build_bash_call("cat long.txt"),
    ]
    read_calls.append(
        ScriptedCall(
            "Grep",
            {
                "pattern": " b ",
                "path": installed_sandbox.project / "notes.txt",
                "output_mode": "content",
            },
        )
    )
    mask_write, clean_write = (
        build_write_call(installed_sandbox, "notes.txt", f"a {MASK}\n"),
        build_write_call(installed_sandbox, "other.txt"),
    )
    run = claude.run_session(
        installed_sandbox,
        read_calls[0],
        installed_sandbox.kill_daemon,
        *read_calls[1:],
        mask_write,
        clean_write,
    )
    assert all(MASK in call.result for call in read_calls), read_calls
    assert TOKEN not in run.model_input_text and SECRET not in run.model_input_text
    assert "gates.leaks" in mask_write.result and clean_write.has_succeeded
    credential_write = build_write_call(installed_sandbox, "src/key.py", f"KEY = '{TOKEN}'\n")
    claude.run_session(installed_sandbox, credential_write)
    assert (
        "git would track" in credential_write.result
        and not (installed_sandbox.project / "src/key.py").exists()
    )


def test_approval_write_is_denied_until_user_approves(claude, installed_sandbox):
    installed_sandbox.set_policy(build_gate_policy("approval"))
    unapproved_write, first, second = (
        build_write_call(installed_sandbox, f"src/{name}.py") for name in "abc"
    )
    claude.run_session(
        installed_sandbox,
        unapproved_write,
        "Add a file. [A] approve, [C] change, [X] cancel",
        args=["--session-id", installed_sandbox.session_id],
    )
    installed_sandbox.kill_daemon()
    claude.run_session(
        installed_sandbox,
        first,
        installed_sandbox.kill_daemon,
        second,
        prompt="A",
        args=["--resume", installed_sandbox.session_id],
    )
    assert (
        "gates.approval" in unapproved_write.result and first.has_succeeded and second.has_succeeded
    )


def test_budget_write_is_denied_until_limit_is_raised(claude, installed_sandbox):
    installed_sandbox.set_policy(build_gate_policy("budget", session_tokens=50_000))
    expensive_call = ScriptedCall("Bash", {"command": "true"}, usage={"input_tokens": 60_000})
    denied_write, later_write = (
        build_write_call(installed_sandbox, "src/a.py"),
        build_write_call(installed_sandbox, "src/b.py"),
    )
    handoff = build_write_call(installed_sandbox, ".harnessd/memory/HANDOFF.md")
    # The client writes its transcript after a short delay.
    steps = [
        expensive_call,
        lambda: time.sleep(0.5),
        installed_sandbox.kill_daemon,
        denied_write,
        handoff,
    ]
    claude.run_session(
        installed_sandbox,
        *steps,
        lambda: installed_sandbox.set_policy(build_gate_policy("budget", session_tokens=500_000)),
        later_write,
    )
    assert (
        "session_tokens" in denied_write.result
        and handoff.has_succeeded
        and later_write.has_succeeded
    )


def test_budget_extra_subagent_and_repeated_failure_are_denied(claude, installed_sandbox):
    installed_sandbox.set_policy(build_gate_policy("budget", max_subagents=1, max_repeats=1))
    agent_input = {
        "description": "Look",
        "prompt": "look",
        "subagent_type": "general-purpose",
        "run_in_background": False,
    }
    first, second = ScriptedCall("Agent", agent_input), ScriptedCall("Agent", agent_input)
    failed, repeated, after_fix = (build_bash_call("cat missing.txt") for _ in range(3))
    steps = [
        first,
        "report",
        failed,
        installed_sandbox.kill_daemon,
        second,
        repeated,
        build_write_call(installed_sandbox, "missing.txt"),
        after_fix,
    ]
    claude.run_session(installed_sandbox, *steps)
    assert first.has_succeeded and "max_subagents" in second.result
    assert "max_repeats" in repeated.result and after_fix.has_succeeded


def test_file_size_write_over_limit_is_denied(claude, installed_sandbox):
    installed_sandbox.set_policy(build_gate_policy("file_size", max_lines=3))
    long_write, short_write = (
        build_write_call(installed_sandbox, "src/a.py", "x = 1\n" * 4),
        build_write_call(installed_sandbox, "src/a.py", "x = 1\n" * 3),
    )
    heredoc = build_bash_call("cat >> src/a.py <<EOF\ny = 2\nEOF")
    claude.run_session(
        installed_sandbox, long_write, short_write, installed_sandbox.kill_daemon, heredoc
    )
    assert (
        "gates.file_size" in long_write.result
        and short_write.has_succeeded
        and "gates.file_size" in heredoc.result
    )


def test_closeout_stop_is_blocked_until_summary(claude, installed_sandbox):
    installed_sandbox.set_policy(build_gate_policy("closeout"))
    claude.run_session(
        installed_sandbox,
        build_write_call(installed_sandbox, "src/a.py"),
        installed_sandbox.kill_daemon,
        "Ok.",
        "Summary: a\nDone: b\nNext: c",
    )
    assert list_stop_rules(installed_sandbox) == ["gates.closeout", None]


def test_consolidate_stop_is_blocked_until_notes_are_written(claude, installed_sandbox):
    installed_sandbox.set_policy(build_gate_policy("consolidate"))
    notes_write = build_write_call(
        installed_sandbox, ".harnessd/memory/STATE.md", "The walrus is half done."
    )
    claude.run_session(
        installed_sandbox,
        build_write_call(installed_sandbox, "src/a.py"),
        installed_sandbox.kill_daemon,
        "Ok.",
        notes_write,
        "Ok.",
    )
    assert list_stop_rules(installed_sandbox) == ["gates.consolidate", None]
    assert "The walrus is half done." in claude.run_session(installed_sandbox).model_input_text


def test_checks_stop_is_blocked_until_check_passes(claude, installed_sandbox):
    installed_sandbox.set_policy(
        build_gate_policy("checks", commands="[{ run = '! grep -n FIXME src/a.py' }]")
    )
    steps = [
        build_write_call(installed_sandbox, "src/a.py", "# FIXME\n"),
        installed_sandbox.kill_daemon,
        "Ok.",
        build_write_call(installed_sandbox, "src/a.py"),
        "Ok.",
    ]
    run = claude.run_session(installed_sandbox, *steps)
    assert (
        list_stop_rules(installed_sandbox) == ["gates.checks", None]
        and "1:# FIXME" in run.model_input_text
    )


def test_stop_limiter_block_count_survives_daemon_restarts(claude, installed_sandbox):
    claude.run_session(installed_sandbox, *[installed_sandbox.kill_daemon, "All tests pass."] * 6)
    assert list_stop_rules(installed_sandbox) == ["gates.claims"] * 3 + [None]
