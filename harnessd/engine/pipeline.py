"""The event pipeline: analysis, policy evaluation, gates, decision, trail, response.

Each event kind has one handler, composed from the shared steps at the end of this module.
"""

from collections.abc import Callable, Sequence

from harnessd.engine import messages, tool_results
from harnessd.engine.call_evaluation import CallEvaluation, evaluate_call
from harnessd.engine.decision_resolver import ResolvedDecision, resolve_decision
from harnessd.engine.gate_runner import GateResults, run_gates
from harnessd.engine.policy_digest import build_policy_digest
from harnessd.engine.project import ProjectRuntime
from harnessd.gates.base import GateContext
from harnessd.model.events import Event, EventKind
from harnessd.model.verdicts import Finding, HookResponse
from harnessd.support.locations import is_installed_for_project
from harnessd.support.text import escape_control_characters

_HOOKS_DISABLED_FINDING = Finding(
    "deny", "never.guard", "disable harnessd's hooks", remedy="`harnessd uninstall` removes them."
)
_UNSAVED_LOSS_FINDING = Finding("ask", "undo", "destroy content that exists nowhere else", "undo")


def handle_event(project: ProjectRuntime, event: Event) -> HookResponse:
    """Pass `event` to the handler for its kind, and return the response for the host."""
    return _EVENT_HANDLERS[event.kind](project, event)


def _handle_pre_tool(project: ProjectRuntime, event: Event) -> HookResponse:
    """Return the decision for the tool call in `event`; checkpoint it unless denied."""
    context, evaluation = _evaluate_event(project, event)
    result = evaluation.policy_result
    resolved = _run_gates_and_resolve_decision(project, context, result.findings)
    if resolved.record.decision != "deny":
        resolved = _take_checkpoint(project, context, resolved)
        if result.written_paths:
            secrets = context.loaded_policy.secrets.get_values()
            resolved.record.targets = tool_results.list_write_targets(result, secrets)
        tool_results.register_pending_call(project, resolved.record, evaluation)
    _record_decision(project, resolved)
    should_approve = (
        context.loaded_policy.policy.auto_approve
        and result.is_harmless
        and resolved.record.decision == "allow"
        and not resolved.record.waived
    )
    return _build_response(project, context, resolved, should_approve=should_approve)


def _handle_post_tool(project: ProjectRuntime, event: Event) -> HookResponse:
    """Record what a call changed, finish its checkpoint, and run the gates on its result."""
    loaded_policy = project.policy_loader.load_current_policy()
    session = project.get_session(event.session)
    completed_call, evaluation = None, CallEvaluation()
    if event.call:
        completed_call, evaluation = tool_results.record_tool_result(
            project, loaded_policy, session, event, event.call
        )
    context = GateContext(
        event,
        project.paths,
        loaded_policy,
        session,
        evaluation.analysis,
        evaluation.policy_result,
        completed_call,
    )
    # Before the gates: their run time would make the call's computed start time late.
    if completed_call:
        project.checkpoint_manager.finish_call(context, completed_call.decision_id)
    resolved = _run_gates_and_resolve_decision(project, context)
    if resolved.record.findings:
        _record_decision(project, resolved)
    return _build_response(project, context, resolved)


def _handle_prompt(project: ProjectRuntime, event: Event) -> HookResponse:
    """Evaluate and record a prompt. Only `deny` findings on its attached files apply."""
    context, evaluation = _evaluate_event(project, event)
    # By attaching a file, the user has already answered any `ask` about it.
    findings = [
        finding for finding in evaluation.policy_result.findings if finding.decision == "deny"
    ]
    resolved = _run_gates_and_resolve_decision(project, context, findings)
    if resolved.record.decision == "allow":
        notice = project.checkpoint_manager.record_turn(context, resolved.record)
        resolved.gate_results.notices.append(notice)
    _record_decision(project, resolved)
    return _build_response(project, context, resolved)


def _handle_session_start(project: ProjectRuntime, event: Event) -> HookResponse:
    """Record the event, start the first scan, and return the policy's digest and warnings."""
    context, _ = _evaluate_event(project, event)
    policy = context.loaded_policy.policy
    resolved = _run_gates_and_resolve_decision(project, context)
    _record_decision(project, resolved)
    project.checkpoint_manager.prepare_session(policy)
    resolved.gate_results.contexts.insert(0, build_policy_digest(policy, project.paths.root))
    return _build_response(project, context, resolved, warnings=context.loaded_policy.warnings)


def _handle_stop(project: ProjectRuntime, event: Event) -> HookResponse:
    """Run the gates on a Stop event and record it. A block lists every enforced finding."""
    project.checkpoint_manager.close_questions(event.session)
    context, _ = _evaluate_event(project, event)
    resolved = _run_gates_and_resolve_decision(project, context)
    _record_decision(project, resolved)
    is_blocked = resolved.record.decision != "allow"
    reason = messages.format_stop_reason(resolved.gate_results.enforced_findings)
    return _build_response(project, context, resolved, reason=reason if is_blocked else "")


def _handle_subagent_stop(project: ProjectRuntime, event: Event) -> HookResponse:
    """Run the gates, and record the event only if one of them reports a finding."""
    context, _ = _evaluate_event(project, event)
    resolved = _run_gates_and_resolve_decision(project, context)
    if resolved.record.findings:
        _record_decision(project, resolved)
    return _build_response(project, context, resolved)


def _handle_config_change(project: ProjectRuntime, event: Event) -> HookResponse:
    """Deny a settings change that would disable the installed hooks."""
    context, _ = _evaluate_event(project, event)
    is_tampering = event.disables_hooks and is_installed_for_project(project.paths)
    findings = [_HOOKS_DISABLED_FINDING] if is_tampering else []
    resolved = _run_gates_and_resolve_decision(project, context, findings)
    _record_decision(project, resolved)
    return _build_response(project, context, resolved)


def _handle_other_event(project: ProjectRuntime, event: Event) -> HookResponse:
    """Run the gates on an event that the policy does not cover, and record it."""
    context, _ = _evaluate_event(project, event)
    resolved = _run_gates_and_resolve_decision(project, context)
    _record_decision(project, resolved)
    return _build_response(project, context, resolved)


_EVENT_HANDLERS: dict[EventKind, Callable[[ProjectRuntime, Event], HookResponse]] = {
    "session_start": _handle_session_start,
    "prompt": _handle_prompt,
    "pre_tool": _handle_pre_tool,
    "post_tool": _handle_post_tool,
    "stop": _handle_stop,
    "subagent_stop": _handle_subagent_stop,
    "config_change": _handle_config_change,
    "other": _handle_other_event,
}


def _evaluate_event(project: ProjectRuntime, event: Event) -> tuple[GateContext, CallEvaluation]:
    """Load the policy and the session, and evaluate `event.call` if there is one."""
    loaded_policy = project.policy_loader.load_current_policy()
    session = project.get_session(event.session)
    if event.call:
        evaluation = evaluate_call(loaded_policy, event.call, session.is_file_authored)
    else:
        evaluation = CallEvaluation()
    context = GateContext(
        event, project.paths, loaded_policy, session, evaluation.analysis, evaluation.policy_result
    )
    return context, evaluation


def _run_gates_and_resolve_decision(
    project: ProjectRuntime, context: GateContext, policy_findings: Sequence[Finding] = ()
) -> ResolvedDecision:
    """Combine the gates' findings with `policy_findings` into one decision.

    The gates are skipped if `policy_findings` has an enforced hard deny.
    """
    # A call under a hard deny never runs, so the gates must not count it.
    has_hard_deny = context.loaded_policy.policy.enforce and any(
        not finding.is_overridable for finding in policy_findings
    )
    gate_results = GateResults() if has_hard_deny else run_gates(context)
    return resolve_decision(project.trail, context, policy_findings, gate_results)


def _take_checkpoint(
    project: ProjectRuntime, context: GateContext, resolved: ResolvedDecision
) -> ResolvedDecision:
    """Take a checkpoint for the call in `context`, and return the updated `resolved`.

    If the call would destroy content that the checkpoint does not contain, `allow` becomes `ask`,
    unless a user override applies. An undo hint is appended to the reason of every `ask`.
    """
    manager, gate_results, record = (
        project.checkpoint_manager,
        resolved.gate_results,
        resolved.record,
    )
    checkpoint = manager.record_call(context, record)
    is_overridden = record.waived_by in ("allow", "pause", "enforce")
    if checkpoint.has_unsaved_loss and record.decision == "allow" and not is_overridden:
        findings = [*context.policy_result.findings, _UNSAVED_LOSS_FINDING]
        resolved = resolve_decision(project.trail, context, findings, gate_results)
        resolved.record.id, record = record.id, resolved.record
    manager.apply_decision(checkpoint, record)
    if record.decision != "allow":
        resolved.reason += f" {escape_control_characters(checkpoint.format_undo_hint())}"
    elif checkpoint.has_unsaved_loss:
        gate_results.notices.append(
            f"{record.tool} is about to destroy work. {checkpoint.format_undo_hint()}"
        )
    elif checkpoint.checkpoint_id or checkpoint.error:
        gate_results.notices.append(manager.pop_notice(checkpoint.error))
    return resolved


def _record_decision(project: ProjectRuntime, resolved: ResolvedDecision) -> None:
    project.record_decision(resolved.record, resolved.log_reason)


def _build_response(
    project: ProjectRuntime,
    context: GateContext,
    resolved: ResolvedDecision,
    *,
    reason: str | None = None,
    warnings: Sequence[str] = (),
    should_approve: bool = False,
) -> HookResponse:
    """Build the `HookResponse` for the decision `resolved`.

    If `reason` is None, format the default reason from `resolved`.
    """
    record, gate_results = resolved.record, resolved.gate_results
    policy_notices = dict.fromkeys([*project.policy_loader.pop_notices(), *warnings])
    return HookResponse(
        decision=record.decision,
        rule=record.rule,
        reason=messages.format_host_reason(resolved.reason, record) if reason is None else reason,
        context="\n".join(filter(None, gate_results.contexts)),
        notice=messages.format_notices([*policy_notices, *gate_results.notices]),
        should_approve=should_approve,
        tool_response=gate_results.tool_response if context.loaded_policy.policy.enforce else None,
    )
