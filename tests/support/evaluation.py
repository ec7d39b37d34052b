"""In-process policy evaluation on a sandbox, and the labeled decision cases."""

import json
from pathlib import Path

from harnessd.engine.call_evaluation import analyze_and_evaluate_call
from harnessd.evaluation import PolicyEvaluator
from harnessd.evaluation.policy_loader import build_preset_policy
from harnessd.model.tool_calls import RunShell, ToolCall
from harnessd.programs.registry import ProgramRegistry

# Pairs of a case file's name and one model-labelled case. No case is ever executed.
DECISION_CASES = [
    (path.stem, json.loads(line))
    for path in sorted(Path(__file__).parents[1].glob("decisions/cases/*.jsonl"))
    for line in path.read_text(encoding="utf-8").split("\n")
    if line
]


class EvaluatorFixture:
    """Evaluates requests against a sandbox's files, without a daemon. No command is executed."""

    def __init__(self, sandbox):
        self.sandbox = sandbox

    def evaluate_request(
        self, request, *, preset="standard", authored_files=(), tool="Bash", cwd=None, **overrides
    ):
        """Return the PolicyResult for a request or shell command. `overrides` are policy keys."""
        request = RunShell(request) if isinstance(request, str) else request
        call = ToolCall(tool, str(cwd or self.sandbox.project), (request,))
        evaluator = PolicyEvaluator(build_preset_policy(preset, overrides), self.sandbox.paths)
        authored_paths = set(map(self.get_path, authored_files))
        _, result = analyze_and_evaluate_call(
            evaluator, call, ProgramRegistry(), authored_paths.__contains__
        )
        return result

    def get_decision(self, request, **options):
        """Return "allow", or "DECISION RULE", for `request`."""
        finding = self.evaluate_request(request, **options).strictest_finding
        if not finding or finding.decision == "allow":
            return "allow"
        return f"{finding.decision} {finding.rule}"

    def get_path(self, name):
        """Return the absolute path of the project file `name`."""
        return str(self.sandbox.project / name)
