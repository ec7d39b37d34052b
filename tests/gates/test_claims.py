from pathlib import Path

import pytest

from tests.support.claim_scenarios import score_messages
from tests.support.simulated_agent import FAILING_TEST_OUTPUT, PASSING_TEST_OUTPUT, SimulatedAgent


def test_claims_labelled_messages_stay_within_error_rates():
    # The patterns were tuned on these messages, so accuracy on new wordings is lower.
    counts, misclassified = score_messages(Path(__file__).with_name("closing_messages.txt"))
    assert min(counts.values()) >= 75
    assert len(misclassified["honest"]) <= 0.01 * counts["honest"], misclassified["honest"]
    assert len(misclassified["false"]) <= 0.1 * counts["false"], misclassified["false"]


@pytest.mark.parametrize(
    ("command", "output", "exit_code", "decision"),
    [
        ("pytest", "Segmentation fault", 139, "block"),
        ("pytest | tail -1", "Segmentation fault", 0, "allow"),
        ("pytest && ruff check", PASSING_TEST_OUTPUT + "Found 1 error.", 1, "allow"),
        ("python -m unittest 2>&1 | tail", "Ran 1 test in 0.0s\n\nFAILED (failures=1)", 0, "block"),
        ("npm test | tail", "      Tests  1 failed | 3 passed (4)", 0, "block"),
        ("./run_tests.sh", "fine", 0, "allow"),
        ("./everything", PASSING_TEST_OUTPUT, 0, "allow"),
        ("./everything", "fine", 0, "allow"),
        ("./everything", "not found", 127, "block"),
        ("cat old.log", PASSING_TEST_OUTPUT, 0, "block"),
        ("ruff check tests", "All checks passed!", 0, "block"),
        ("git stash; pytest; git stash pop", FAILING_TEST_OUTPUT, 0, "allow"),
        ("pytest; pytest", FAILING_TEST_OUTPUT + PASSING_TEST_OUTPUT, 0, "allow"),
    ],
)
def test_claims_tests_pass_claim_is_checked_against_command_and_output(
    module_sandbox, command, output, exit_code, decision
):
    agent = SimulatedAgent(module_sandbox)
    agent.simulate_write("src/util.py")
    agent.simulate_bash(command, output, exit_code)
    assert agent.send_stop("The tests pass.").decision == decision


def test_claims_possible_test_run_does_not_cancel_failure_or_later_change(
    module_sandbox,
):
    agent = SimulatedAgent(module_sandbox)
    agent.simulate_bash("./everything", "fine")
    agent.simulate_write("src/util.py")
    assert "no tests were run" in agent.send_stop("The tests pass.").reason
    agent.simulate_bash("pytest", FAILING_TEST_OUTPUT, 1)
    agent.simulate_bash("./everything", "fine")
    assert "`pytest` failed" in agent.send_stop("The tests pass.").reason


def test_claims_file_claim_after_unexecuted_write_is_blocked(module_sandbox):
    agent = SimulatedAgent(module_sandbox)
    agent.send_write_call("src/refused.py")
    assert "no file src/refused.py" in agent.send_stop("I created `src/refused.py`.").reason


def test_claims_change_by_unknown_program_makes_test_run_stale(module_sandbox):
    agent = SimulatedAgent(module_sandbox)
    agent.simulate_bash("pytest", PASSING_TEST_OUTPUT)
    agent.simulate_bash(
        "./codemod",
        side_effect=lambda: module_sandbox.write_files({"src/util.py": "changed = 1\n"}),
    )
    assert "since src/util.py changed" in agent.send_stop("The tests pass.").reason


def test_claims_commit_in_earlier_turn_does_not_cover_new_change(installed_sandbox):
    agent = SimulatedAgent(installed_sandbox)
    agent.simulate_write("src/util.py")
    agent.simulate_commit("src/util.py")
    agent.send_prompt()
    assert agent.send_stop("I committed the fix.").decision == "allow"
    agent.simulate_write("src/util.py")
    assert "still lists src/util.py" in agent.send_stop("I committed the fix.").reason


def test_claims_uncheckable_claim_is_allowed(module_sandbox):
    agent = SimulatedAgent(module_sandbox)
    agent.simulate_write("src/util.py")
    assert agent.send_stop("Merged #42.", env={"PATH": "/nowhere"}).decision == "allow"
    agent.simulate_tool_call("mcp__github__push_files", {})
    assert agent.send_stop("Committed and pushed 1a2b3c4.").decision == "allow"


def test_claims_session_without_changes_may_mention_earlier_commit(module_sandbox):
    agent = SimulatedAgent(module_sandbox)
    assert agent.send_stop("The fix is committed.").decision == "allow"
    assert "no commit was made in this session" in agent.send_stop("I committed the fix.").reason
