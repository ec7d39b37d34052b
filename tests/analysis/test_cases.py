"""Shell syntax and data flow, from the command line to the decision."""

from pathlib import Path

import pytest

from harnessd.engine.call_evaluation import analyze_and_evaluate_call
from harnessd.evaluation.evaluator import PolicyEvaluator
from harnessd.evaluation.policy_loader import build_preset_policy

LINES = Path(__file__).with_name("cases.txt").read_text(encoding="utf-8").splitlines()
CASES = [line.split(None, 1) for line in LINES if line and not line.startswith("#")]


@pytest.fixture(scope="module")
def evaluator(sample):
    return PolicyEvaluator(build_preset_policy("standard"), sample.paths)


@pytest.mark.parametrize(("expected", "command"), CASES)
def test_evaluation_shell_case_returns_expected_decision(sample, evaluator, expected, command):
    _, result = analyze_and_evaluate_call(
        evaluator, sample.build_call(command.replace("⏎", "\n")), sample.registry
    )
    assert (
        result.strictest_finding.decision if result.strictest_finding else "allow"
    ) == expected, result.findings
