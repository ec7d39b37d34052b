"""The `harnessd check` command."""

import os
import sys
from typing import Annotated

import typer

from harnessd.cli.output import DECISION_COLORS, JsonFlag, print_finding, print_json, print_line
from harnessd.cli.project_helpers import load_active_policy
from harnessd.model.powers import STRICTNESS
from harnessd.model.tool_calls import RunShell, ToolCall
lazy from harnessd.engine.call_evaluation import evaluate_call
lazy from harnessd.engine.messages import format_finding


def check_command(
    shell_command: Annotated[
        str, typer.Argument(metavar="COMMAND", help="The command, quoted; - reads standard input.")
    ],
    as_json: JsonFlag = False,
) -> None:
    """Evaluate a shell command without running it. Exits 0 for allow, 1 for ask and 2 for deny."""
    loaded_policy = load_active_policy()
    evaluation = evaluate_call(
        loaded_policy,
        ToolCall(
            "Bash",
            os.getcwd(),
            (RunShell(sys.stdin.read() if shell_command == "-" else shell_command),),
        ),
    )
    decision, strictest_finding = evaluation.decision, evaluation.policy_result.strictest_finding
    findings = list(dict.fromkeys(evaluation.policy_result.findings))
    reason = format_finding(strictest_finding) if strictest_finding and decision != "allow" else ""
    if reason and not loaded_policy.policy.enforce:
        print_line(
            "harnessd: `enforce` is false, so this would be logged and allowed.",
            "yellow",
            to_stderr=True,
        )
    if as_json:
        effects = [
            {
                "decision": finding.decision,
                "rule": finding.rule,
                "summary": finding.summary,
                "path": finding.path,
            }
            for finding in findings
        ]
        print_json(
            {
                "decision": decision,
                "rule": strictest_finding and strictest_finding.rule,
                "reason": reason,
                "effects": effects,
            }
        )
    else:
        print_line(f"{decision}: {reason}" if reason else decision, DECISION_COLORS[decision])
        for finding in findings:
            print_finding(finding)
    raise typer.Exit(STRICTNESS[decision])


COMMAND = check_command
