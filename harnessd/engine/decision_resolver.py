"""Combination of policy findings, gate findings and overrides into one decision record."""

from collections.abc import Sequence
from dataclasses import dataclass

from msgspec import structs

from harnessd.credentials.redaction import mask_credentials, redact_command
from harnessd.engine import messages
from harnessd.engine.call_identity import compute_fingerprint, format_call_subject
from harnessd.engine.gate_runner import GateResults
from harnessd.engine.overrides import consume_override, find_pause_expiry
from harnessd.gates.base import GateContext
from harnessd.model.powers import STRICTNESS, resolve_ask_decision
from harnessd.model.verdicts import Finding, PolicyResult
from harnessd.support.text import escape_control_characters
from harnessd.trail.records import DecisionRecord
from harnessd.trail.store import Trail

_MAX_STORED_FINDINGS = 30
_MAX_STORED_ARGUMENTS = 40
_MAX_STORED_LENGTH = 500


@dataclass
class ResolvedDecision:
    """The final decision on an event, before it is recorded and sent."""

    record: DecisionRecord
    gate_results: GateResults
    reason: str = ""  # for the host; empty if the event is allowed
    log_reason: str = ""  # for gate.log; empty means `record.reason`


def resolve_decision(
    trail: Trail,
    context: GateContext,
    policy_findings: Sequence[Finding],
    gate_results: GateResults,
) -> ResolvedDecision:
    """Return the decision for the strictest of `policy_findings` and `gate_results`.

    User overrides are applied, and a matching single-use `allow` override is consumed.
    """
    secrets = context.loaded_policy.secrets.get_values()
    enforced_findings = [*policy_findings, *gate_results.enforced_findings]
    muted_findings = [finding for finding, _ in gate_results.muted_findings]
    record = _build_decision_record(context, enforced_findings + muted_findings, secrets)
    resolved = ResolvedDecision(record, gate_results)

    finding = PolicyResult(enforced_findings).strictest_finding
    if muted_findings and (not finding or finding.decision == "allow"):
        finding, record.waived_by = gate_results.muted_findings[0]
    if not finding:
        return resolved
    record.rule, record.reason = finding.rule, _format_stored_summary(finding, secrets)
    resolved.log_reason = finding.log_summary and _redact_summary(finding.log_summary, secrets)
    if finding.decision == "allow":
        return resolved

    can_ask = context.loaded_policy.policy.can_ask and context.event.can_ask
    decision = resolve_ask_decision(finding.decision, can_ask)
    record.waived_by = record.waived_by or _resolve_override(trail, context, record, finding)
    if record.waived_by:
        record.waived = decision
        return resolved
    record.decision = decision
    if finding in gate_results.enforced_findings:
        reason = escape_control_characters(finding.summary)
    else:
        reason = messages.format_finding(finding)
    resolved.reason = mask_credentials(reason, secrets)
    return resolved


def _resolve_override(
    trail: Trail, context: GateContext, record: DecisionRecord, finding: Finding
) -> str:
    """Return the override that waives `finding`, or "" if none applies.

    The value is "enforce" if `policy.enforce` is false, "pause" if the project is paused, or
    "allow" if the user allowed the call.
    """
    if not context.loaded_policy.policy.enforce:
        return "enforce"
    if not finding.is_overridable:
        return ""
    if record.fingerprint:
        return consume_override(trail, record.project, record.fingerprint)
    return "pause" if find_pause_expiry(trail, record.project) else ""


def _build_decision_record(
    context: GateContext, findings: list[Finding], secrets: frozenset[str]
) -> DecisionRecord:
    """Build an `allow` record of the event, with `findings` redacted and the strictest first."""
    event = context.event
    record = DecisionRecord(
        project=context.paths.root,
        event=event.name,
        decision="allow",
        session=event.session,
        host=event.host,
        cwd=event.cwd,
    )
    sorted_findings = sorted(
        dict.fromkeys(findings),
        key=lambda finding: (finding.is_overridable, -STRICTNESS[finding.decision]),
    )
    record.findings = [
        _redact_finding(finding, secrets) for finding in sorted_findings[:_MAX_STORED_FINDINGS]
    ]
    if call := event.call:
        record.tool, record.call = call.name, call.id
        record.subject = format_call_subject(call, secrets)
        record.fingerprint = compute_fingerprint(call)
    return record


def _redact_finding(finding: Finding, secrets: frozenset[str]) -> Finding:
    """Return a copy of `finding` with `secrets` redacted, for storage in the trail.

    `argv` is kept for `allow --always`, but only if no argument needs redaction.
    """
    command = " ".join(finding.argv) if finding.decision != "allow" else ""
    can_store_argv = (
        0 < len(command) < _MAX_STORED_LENGTH
        and len(finding.argv) <= _MAX_STORED_ARGUMENTS
        and "\n" not in command
        and redact_command(command, secrets) == command
    )
    return structs.replace(
        finding,
        summary=_format_stored_summary(finding, secrets),
        path=finding.path and mask_credentials(finding.path, secrets),
        remedy=finding.remedy and mask_credentials(finding.remedy, secrets),
        argv=finding.argv if can_store_argv else (),
        remedy_commands=(),
        details=(),
        log_summary="",
    )


def _format_stored_summary(finding: Finding, secrets: frozenset[str]) -> str:
    """Return the redacted summary of `finding`, or only its first line for a gate's finding.

    A gate's further lines may quote tool output, which is never stored.
    """
    is_from_gate = finding.rule.startswith("gates.")
    summary = finding.summary.partition("\n")[0] if is_from_gate else finding.summary
    return _redact_summary(summary, secrets)


def _redact_summary(summary: str, secrets: frozenset[str]) -> str:
    return escape_control_characters(mask_credentials(summary, secrets), _MAX_STORED_LENGTH)
