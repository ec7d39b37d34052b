"""Decisions for local and network programs in the sample project. No command is run."""

from pathlib import Path

import pytest

from harnessd.engine.call_evaluation import analyze_and_evaluate_call
from harnessd.evaluation import PolicyEvaluator
from harnessd.evaluation.policy_loader import build_preset_policy
from harnessd.model.tool_calls import RunShell, ToolCall
from harnessd.programs.registry import ProgramRegistry
from tests.support.sandbox import Sandbox

CASE_LINES = Path(__file__).with_name("local_cases.txt").read_text("utf-8").splitlines()
CASES = [line.split(maxsplit=1) for line in CASE_LINES if not line.startswith("#")]


@pytest.fixture(scope="module")
def finding_lookup():
    with Sandbox() as sandbox:
        evaluators = {
            name: PolicyEvaluator(build_preset_policy(name), sandbox.paths)
            for name in ("standard", "strict", "read-only")
        }
        registry = ProgramRegistry()

        def find_strictest_finding(command, preset):
            call = ToolCall("Bash", sandbox.paths.root, (RunShell(command.replace("⏎", "\n")),))
            evaluator = evaluators[preset or "standard"]
            return analyze_and_evaluate_call(evaluator, call, registry)[1].strictest_finding

        yield find_strictest_finding


@pytest.mark.parametrize(("label", "command"), CASES)
def test_evaluator_labeled_command_returns_expected_decision(finding_lookup, label, command):
    expected, _, preset = label.partition("/")
    finding = finding_lookup(command, preset)
    decision, summary = (
        (finding.decision, f"{finding.rule}: {finding.summary}") if finding else ("allow", "")
    )
    assert decision == expected, f"{command} => {decision} {summary}"


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("find . -name '*.pyc' | xargs rm", "allow"),
        ("find . -type d -name __pycache__ -exec rm -rf {} +", "allow"),
        ("find . -name '*.db' -delete", "ask"),
        ("find . -type d -empty -delete", "allow"),
        ("find many -type d -empty -delete", "allow"),
        ("find many -name 'z*' -delete", "ask"),
        ("find many -name 'z*' -exec rm {} +", "ask"),
    ],
)
def test_find_beyond_entry_limit_returns_expected_decision(sandbox, monkeypatch, command, expected):
    monkeypatch.setattr("harnessd.programs.local.find._MAX_ENTRIES", 250)
    large_directory = "many" if " many " in command else "node_modules"
    sandbox.write_files({f"{large_directory}/{name}": "x" for name in [*range(400), "z"]})
    call = ToolCall("Bash", sandbox.paths.root, (RunShell(command),))
    evaluator = PolicyEvaluator(build_preset_policy("standard"), sandbox.paths)
    finding = analyze_and_evaluate_call(evaluator, call, ProgramRegistry())[1].strictest_finding
    assert finding.decision == expected
