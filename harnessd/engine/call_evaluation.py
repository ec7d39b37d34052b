"""Analysis and policy evaluation of one tool call.

Nothing here writes to a store, so `check` and `replay` share this code with the daemon.
"""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial

from msgspec import structs

from harnessd.analysis.tool_call import analyze_call
from harnessd.evaluation.context import CompiledPolicy
from harnessd.evaluation.evaluator import PolicyEvaluator, build_git_failure_finding
from harnessd.evaluation.policy_loader import LoadedPolicy
from harnessd.model.analysis import Analysis
from harnessd.model.effects import (
    Copy,
    Delete,
    Effect,
    GitPathspecEffect,
    GitSwitch,
    PowerUse,
    Read,
    Search,
    Write,
)
from harnessd.model.powers import Decision, resolve_ask_decision
from harnessd.model.tool_calls import RunShell, ToolCall
from harnessd.model.values import UNKNOWN
from harnessd.model.verdicts import Finding, PolicyResult
from harnessd.programs.registry import ProgramRegistry
from harnessd.workspace.git.command import GitQueryError
from harnessd.workspace.virtual_filesystem import VirtualFileSystem


@dataclass
class CallEvaluation:
    """A call's analysis, findings and decision. The defaults describe an event without a call."""

    analysis: Analysis = field(default_factory=Analysis)
    policy_result: PolicyResult = field(default_factory=PolicyResult)
    decision: Decision = "allow"  # before gates, overrides and `enforce` apply


def evaluate_call(
    loaded_policy: LoadedPolicy,
    call: ToolCall,
    is_authored: Callable[[str], bool] = lambda _: False,
) -> CallEvaluation:
    """Return the analysis, policy result and decision for `call` under `loaded_policy`.

    An exception is converted to an `ask` finding. `is_authored(path)` returns whether this session
    is the only writer of the resolved path and the file is unchanged since that write.
    """
    try:
        analysis, result = analyze_and_evaluate_call(
            loaded_policy.evaluator, call, loaded_policy.program_registry, is_authored
        )
    except Exception as error:
        logging.exception("the analysis failed")
        analysis = Analysis()
        result = PolicyResult(
            [_build_error_finding(error)], is_mutating=True, has_unknown_effects=True
        )
    finding = result.strictest_finding
    decision = finding.decision if finding else "allow"
    return CallEvaluation(
        analysis, result, resolve_ask_decision(decision, loaded_policy.policy.can_ask)
    )


def analyze_and_evaluate_call(
    evaluator: PolicyEvaluator,
    call: ToolCall,
    program_registry: ProgramRegistry,
    is_authored: Callable[[str], bool] = lambda _: False,
) -> tuple[Analysis, PolicyResult]:
    """Return the analysis of `call` and the policy result from `evaluator`.

    Remove the remedy of the strictest finding if the policy would not allow the remedy's commands.
    """
    analysis, git_error = _analyze_call_in_two_passes(
        call, program_registry, evaluator.compiled_policy
    )
    result = evaluator.evaluate_analysis(analysis, call, program_registry, is_authored)
    if git_error:
        result.findings.insert(0, build_git_failure_finding(git_error))
        result.is_mutating = result.has_unknown_effects = True
        result.is_harmless = False
    finding = result.strictest_finding
    if finding and not _is_remedy_allowed(evaluator, finding, call, program_registry):
        index = result.findings.index(finding)
        result.findings[index] = structs.replace(finding, remedy="", remedy_commands=())
    return analysis, result


def _is_remedy_allowed(
    evaluator: PolicyEvaluator, finding: Finding, call: ToolCall, program_registry: ProgramRegistry
) -> bool:
    """Return whether the policy allows all of `finding.remedy_commands` in `call`'s directory."""
    for command in finding.remedy_commands:
        remedy_call = ToolCall(call.name, call.cwd, (RunShell(command),))
        analysis, _ = _analyze_call_in_two_passes(
            remedy_call, program_registry, evaluator.compiled_policy
        )
        result = evaluator.evaluate_analysis(
            analysis, remedy_call, program_registry, lambda _: False
        )
        if any(remedy_finding.decision != "allow" for remedy_finding in result.findings):
            return False
    return True


def _analyze_call_in_two_passes(
    call: ToolCall, program_registry: ProgramRegistry, compiled_policy: CompiledPolicy
) -> tuple[Analysis, GitQueryError | None]:
    """Return the analysis of `call`, and the error of a failed git query or None.

    The first pass skips git file listings, because each spawns a subprocess. A second pass with the
    listings runs only if an effect from the first pass depends on the file names.
    """
    paths = compiled_policy.paths
    is_blocked = cache(partial(_is_blocked_path, compiled_policy, VirtualFileSystem(paths)))
    filesystem = VirtualFileSystem(paths, can_list_git_files=False, is_blocked=is_blocked)
    analysis = analyze_call(call, filesystem, program_registry)
    lists_untracked = any("--others" in arguments for arguments in filesystem.skipped_git_queries)
    if filesystem.skipped_git_queries and any(
        _needs_file_names(effect, include_reads=lists_untracked) for effect in analysis.effects
    ):
        filesystem = VirtualFileSystem(paths, is_blocked=is_blocked)
        second_analysis = analyze_call(call, filesystem, program_registry)
        exceeds_limit = any(
            isinstance(effect, PowerUse) and effect.power == "unreadable"
            for effect in second_analysis.effects
        )
        analysis = analysis if exceeds_limit else second_analysis
    return analysis, filesystem.git_failure


def _is_blocked_path(
    compiled_policy: CompiledPolicy, filesystem: VirtualFileSystem, path: str
) -> bool:
    return compiled_policy.blocked_files.is_blocked_path(path, filesystem)


def _needs_file_names(effect: Effect, include_reads: bool) -> bool:
    """Return whether `effect` has an unresolved path. A read counts only with `include_reads`."""
    if isinstance(effect, Read | Search):
        return include_reads and UNKNOWN in effect.path
    if isinstance(effect, GitPathspecEffect):
        return any(UNKNOWN in path for path in effect.paths)
    if isinstance(effect, GitSwitch):  # `git checkout` also takes files
        return UNKNOWN in effect.branch
    if isinstance(effect, Copy):
        return UNKNOWN in effect.source
    return isinstance(effect, Delete | Write) and UNKNOWN in effect.path


def _build_error_finding(error: Exception) -> Finding:
    # The exception's message may quote the command, so only its type is shown.
    summary = f"run unchecked, because harnessd failed on it ({type(error).__name__})"
    remedy = "Simplify the call; `harnessd doctor` checks the installation."
    return Finding("ask", "error", summary, remedy=remedy)
