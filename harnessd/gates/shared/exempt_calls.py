"""Calls that no gate denies, so that gates cannot deadlock.

These are accesses to `.harnessd/memory/`, and harnessd's own workflow commands.
"""

from harnessd.gates.base import GateContext
from harnessd.gates.shared.steps import is_wrapper_step
from harnessd.model.analysis import Step
from harnessd.model.verdicts import FILE_CHANGE_POWERS, Finding
from harnessd.support.locations import PROJECT_DIRECTORY
from harnessd.support.paths import get_basename, is_within_directory, join_path

MEMORY_DIRECTORY = f"{PROJECT_DIRECTORY}/memory"
_EXEMPT_COMMANDS = ("task", "relay", "ballot", "prior-art")


def is_memory_path(path: str, root: str) -> bool:
    return is_within_directory(path, join_path(root, MEMORY_DIRECTORY))


def is_exempt_call(context: GateContext) -> bool:
    """Return whether the call has an exempt operation and no other effect."""
    has_memory_access = any(
        is_memory_path(finding.path, context.paths.root)
        for finding in context.policy_result.findings
    )
    return (
        has_memory_access or any(map(_is_exempt_step, context.analysis.steps))
    ) and not get_non_exempt_findings(context)


def get_non_exempt_findings(context: GateContext) -> list[Finding]:
    """Return the call's findings, except those of exempt operations, custom rules and scripts."""
    steps = context.analysis.steps
    exempt_indexes: set[int | None] = set()
    wrapper_indexes: set[int] = set()
    for index, step in enumerate(steps):
        if _is_exempt_step(step) or step.parent_index in exempt_indexes:
            exempt_indexes.add(index)
            if step.parent_index is not None and is_wrapper_step(steps[step.parent_index], step):
                wrapper_indexes.add(step.parent_index)
    non_exempt_argvs = {
        step.argv
        for index, step in enumerate(steps)
        if index not in exempt_indexes | wrapper_indexes
    }
    return [
        finding
        for finding in context.policy_result.findings
        # A file that an exempt command's output is redirected to is not exempt.
        if (
            finding.argv in non_exempt_argvs
            or not exempt_indexes
            or _is_exempt_step_redirect(finding, steps)
        )
        and not is_memory_path(finding.path, context.paths.root)
        and not finding.rule.startswith(("rules.", "scripts."))
    ]


def _is_exempt_step(step: Step) -> bool:
    return (
        len(step.argv) > 1
        and get_basename(step.argv[0]) == "harnessd"
        and step.argv[1] in _EXEMPT_COMMANDS
    )


def _is_exempt_step_redirect(finding: Finding, steps: list[Step]) -> bool:
    is_file_change = finding.power in FILE_CHANGE_POWERS
    return is_file_change and any(
        _is_exempt_step(step) and step.argv == finding.argv for step in steps
    )
