"""Validation of a rule's `examples` and `counterexamples` when the policy loads.

This is the only module of the package that runs the analysis. The engine analyzes real calls.
"""

from collections.abc import Callable

from harnessd.analysis.tool_call import analyze_call
from harnessd.evaluation.user_rules import UserRules
from harnessd.model.filesystem import ProjectPaths
from harnessd.model.tool_calls import RunShell, ToolCall
from harnessd.policy.sections.rules import Rule
from harnessd.programs.registry import ProgramRegistry
from harnessd.support.errors import HarnessError
from harnessd.workspace.virtual_filesystem import VirtualFileSystem


def validate_rule_examples(
    rule: Rule, paths: ProjectPaths, is_blocked: Callable[[str], bool]
) -> None:
    """Raise HarnessError unless `rule` matches all of its examples and no counterexample."""
    user_rules, program_registry = UserRules([rule]), ProgramRegistry()
    for example in (*rule.examples, *rule.counterexamples):
        if rule.command:
            call = ToolCall("Bash", paths.root, (RunShell(example),))
            filesystem = VirtualFileSystem(paths, can_list_git_files=False, is_blocked=is_blocked)
            steps = analyze_call(call, filesystem, program_registry).steps
            is_match = any(
                any(user_rules.iter_step_findings(step, program_registry)) for step in steps
            )
        else:
            is_match = bool(user_rules.list_tool_findings(example))
        if is_match != (example in rule.examples):
            problem = "matches its counterexample" if is_match else "does not match its example"
            raise HarnessError(
                f"the rule {rule.id!r} {problem} {example!r}. Change the rule or the example."
            )
