"""Evaluation of an analyzed call: each step's effects in order, then the user's rules."""

from collections.abc import Callable, Iterable

from msgspec import structs

from harnessd.evaluation.auto_approval import can_auto_approve
from harnessd.evaluation.checks import critical_paths, event_spoofing
from harnessd.evaluation.checks.dispatch import check_effect
from harnessd.evaluation.context import CompiledPolicy, EvaluationContext
from harnessd.evaluation.rule_examples import validate_rule_examples
from harnessd.evaluation.user_rules import UserRules
from harnessd.model.analysis import Analysis, Step
from harnessd.model.effects import Copy, Delete, Effect, GitEffect, PowerUse, Write
from harnessd.model.filesystem import LimitExceededError, ProjectPaths
from harnessd.model.tool_calls import ToolCall
from harnessd.model.values import UNKNOWN
from harnessd.model.verdicts import READ_ONLY_POWERS, RUN_POWERS, Finding, PolicyResult
from harnessd.policy.schema import Policy
from harnessd.programs.registry import ProgramRegistry
from harnessd.workspace.git.command import GitQueryError
from harnessd.workspace.virtual_filesystem import VirtualFileSystem


class PolicyEvaluator:
    """Produces findings from effects under one policy.

    The constructor raises HarnessError for a rule that does not parse or whose examples fail.
    """

    def __init__(self, policy: Policy, paths: ProjectPaths) -> None:
        self.compiled_policy = CompiledPolicy(policy, paths)
        self._rules = UserRules(policy.rules, policy.denylist, policy.scripts)
        for rule in policy.rules:
            if rule.examples or rule.counterexamples:
                validate_rule_examples(rule, paths, self.is_blocked_path)

    def is_blocked_path(self, path: str) -> bool:
        """Return whether `path` is a blocked file in the current state of the file system."""
        filesystem = VirtualFileSystem(self.compiled_policy.paths)
        return self.compiled_policy.blocked_files.is_blocked_path(path, filesystem)

    def is_blocked_name(self, path: str) -> bool:
        """Return whether `path` matches a blocked file pattern. The file need not exist."""
        filesystem = VirtualFileSystem(self.compiled_policy.paths)
        return self.compiled_policy.blocked_files.is_blocked_name(path, filesystem)

    def evaluate_analysis(
        self,
        analysis: Analysis,
        call: ToolCall,
        program_registry: ProgramRegistry,
        is_authored: Callable[[str], bool],
    ) -> PolicyResult:
        """Return the findings and written paths for the `analysis` of `call`.

        `is_authored(path)` returns whether this session is the only writer of the resolved `path`
        and the file has not changed since the session's last write.
        """
        context = EvaluationContext(self.compiled_policy, call, is_authored)
        destroyed_paths = filter(None, map(_find_destroyed_path, analysis.effects))
        context.recoverability.prefetch_paths += [
            context.filesystem.resolve_path(path, follow_links=False) for path in destroyed_paths
        ]
        self._evaluate_steps(context, analysis.steps, program_registry)
        result = context.result
        result.has_unknown_effects |= any(
            finding.power == "unreadable" for finding in result.findings
        )
        result.findings = list(dict.fromkeys(result.findings))
        result.written_paths = [path for path in context.written_paths if UNKNOWN not in path]
        result.authored_paths = [
            path for path in result.written_paths if context.written_paths[path]
        ]
        result.is_harmless = not result.is_mutating and can_auto_approve(context, analysis)
        return result

    def _evaluate_steps(
        self, context: EvaluationContext, steps: list[Step], program_registry: ProgramRegistry
    ) -> None:
        """Add the findings of `steps` to `context.result`, except those that a rule allows."""
        result = context.result
        result.findings += self._rules.list_tool_findings(context.call.name)
        # Steps that an `allow` rule covers, with their children. None is the call itself.
        allowed_indexes: set[int | None] = {None} if _has_allow_finding(result.findings) else set()
        # Steps that start a script which `[scripts]` enables.
        launcher_indexes = {
            step.parent_index
            for step in steps
            if _has_allow_finding([self._rules.find_script_finding(step.script)])
        }
        for index, step in enumerate(steps):
            rule_findings = [
                structs.replace(finding, argv=step.argv)
                for finding in self._rules.iter_step_findings(step, program_registry)
            ]
            findings, redirect_findings = _evaluate_step(context, step)
            result.is_mutating |= any(finding.power not in READ_ONLY_POWERS for finding in findings)
            is_parent_allowed = step.parent_index in allowed_indexes
            if is_parent_allowed or _has_allow_finding(rule_findings):
                allowed_indexes.add(index)
                # A rule matches argv, so it does not cover the command's own redirects.
                uncovered_findings = [] if is_parent_allowed or step.script else redirect_findings
                findings = [
                    finding
                    for finding in findings
                    if finding.decision == "allow"
                    or finding in uncovered_findings
                    or not self._can_be_allowed_by_rule(finding)
                ]
            elif index in launcher_indexes:
                findings = [finding for finding in findings if finding.power not in RUN_POWERS]
            result.findings += rule_findings + findings

    def _can_be_allowed_by_rule(self, finding: Finding) -> bool:
        """Return whether an `allow` rule can override `finding`.

        Return False for a hard deny, the `secrets.read` power, or a finding on a blocked file.
        """
        return (
            finding.is_overridable
            and finding.power != "secrets.read"
            and not (finding.path and self.is_blocked_path(finding.path))
        )


def build_git_failure_finding(error: GitQueryError) -> Finding:
    """Build the `ask` finding for a call whose evaluation depends on a failed git query."""
    summary = "run unchecked, because a git query failed"
    remedy = "Ask the user to run harnessd doctor."
    return Finding("ask", "error", summary, remedy=remedy).copy_with_detail(str(error))


def _evaluate_step(context: EvaluationContext, step: Step) -> tuple[list[Finding], list[Finding]]:
    """Return the findings of `step`, and the subset that its redirects cause."""
    redirect_findings = []
    context.begin_step(step)
    try:
        event_spoofing.check_event_spoofing(context, step)
        if len(step.effects) > 1:
            critical_paths.check_bulk_destruction(context, step.effects)
        for effect in step.effects:
            start_index = len(context.step_findings)
            try:
                check_effect(context, effect)
            except GitQueryError as error:
                context.filesystem.git_failure = error
            if isinstance(effect, Write) and effect.is_redirect:
                redirect_findings += context.step_findings[start_index:]
            context.filesystem.apply_effect(effect, step.is_unconditional)
    except LimitExceededError as error:
        context.require_power("unreadable", "do more than harnessd can check", detail=str(error))
    _report_git_failure(context)
    context.may_have_new_directories |= context.result.has_unknown_effects or any(
        map(_may_create_directories, step.effects)
    )
    return context.step_findings, redirect_findings


def _report_git_failure(context: EvaluationContext) -> None:
    """Move the error in `context.filesystem.git_failure`, if any, to the step's findings.

    The error message is added to each `ask` and `deny` finding. If the step has neither, a new
    `ask` finding is added.
    """
    error, context.filesystem.git_failure = context.filesystem.git_failure, None
    if error is None:
        return
    findings = context.step_findings
    if all(finding.decision == "allow" for finding in findings):
        findings.append(build_git_failure_finding(error))
        return
    for index, finding in enumerate(findings):
        if finding.decision != "allow":
            findings[index] = finding.copy_with_detail(str(error))


def _may_create_directories(effect: Effect) -> bool:
    """Return whether `effect` may create directories, as unpacking, cloning and building do."""
    if isinstance(effect, Write):
        return effect.mode == "directory"
    return isinstance(effect, GitEffect | Copy) or (
        isinstance(effect, PowerUse) and effect.power != "files.read"
    )


def _has_allow_finding(findings: Iterable[Finding | None]) -> bool:
    return any(finding and finding.decision == "allow" for finding in findings)


def _find_destroyed_path(effect: Effect) -> str | None:
    """Return the path whose content `effect` may destroy, or None if none is known."""
    path = None
    if isinstance(effect, Delete) or (
        isinstance(effect, Write) and effect.mode in ("replace", "truncate", "edit")
    ):
        path = effect.path
    elif isinstance(effect, Copy):
        path = effect.target
    return path if path and UNKNOWN not in path else None
