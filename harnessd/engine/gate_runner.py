"""Runs the gates on an event, and applies each gate's mode to its response."""

import logging
from dataclasses import dataclass, field
from typing import Any

from msgspec import structs

from harnessd.credentials.redaction import mask_credentials
from harnessd.engine import stop_limiter
from harnessd.gates.base import GateContext
from harnessd.gates.loader import load_gate
from harnessd.model.verdicts import Finding, HookResponse

# Stored in the trail as `waived_by` for a finding that the per-turn block limit muted.
_MUTED_BY_BLOCK_LIMIT = "arbiter"
_DOCTOR_HINT = "Run `harnessd doctor` to check the installation."


@dataclass
class GateResults:
    """The combined responses of all gates to one event."""

    enforced_findings: list[Finding] = field(default_factory=list)
    # Each finding is paired with what muted it: the gate's mode, or the block limit.
    muted_findings: list[tuple[Finding, str]] = field(default_factory=list)
    contexts: list[str] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    tool_response: Any = None

    def add_response(self, gate_name: str, mode: str, response: HookResponse) -> None:
        """Merge the `response` of the gate `gate_name` into these results according to `mode`.

        Only "block" enforces the finding and applies `tool_response`. "observe" also discards the
        context and the notice.
        """
        if response.decision != "allow" or response.reason:
            rule = f"gates.{gate_name}"
            finding = Finding(response.decision, rule, response.reason, key=f"{rule}.mode")
            if mode == "block":
                self.enforced_findings.append(finding)
            else:
                self.muted_findings.append((finding, mode))
        if mode == "observe":
            return
        self.contexts.append(response.context)
        self.notices.append(response.notice)
        if mode == "block" and response.tool_response is not None:
            self.tool_response = response.tool_response


def run_gates(context: GateContext) -> GateResults:
    """Run every enabled gate on the event in `context`, and return the combined results."""
    stop_limiter.record_turn_event(context)
    return (
        _run_stop_gates(context)
        if context.event.kind == "stop"
        else _dispatch_event_to_gates(context)
    )


def _run_stop_gates(context: GateContext) -> GateResults:
    """Run the gates on a Stop event. An error outside a gate's handler allows the event."""
    try:
        stop_limiter.record_stop_event(context)
        results = (
            GateResults()
            if stop_limiter.should_skip_stop_checks(context)
            else _finalize_stop_results(context, _dispatch_event_to_gates(context))
        )
        stop_limiter.record_turn_end(context)
    except Exception as error:
        logging.exception("checking the Stop event failed")
        return GateResults(
            notices=[f"The Stop event was not checked ({type(error).__name__}). {_DOCTOR_HINT}"]
        )
    return results


def _finalize_stop_results(context: GateContext, results: GateResults) -> GateResults:
    """Apply the per-turn block limit to `results`, and mask credentials in their text."""
    for finding in stop_limiter.apply_block_limit(context, results.enforced_findings):
        results.enforced_findings.remove(finding)
        results.muted_findings.append((finding, _MUTED_BY_BLOCK_LIMIT))
        results.notices.append(
            f"Still open after {stop_limiter.MAX_BLOCKS_PER_TURN} tries: "
            f"{_get_summary_line(finding)}"
        )
    # The reason for a block can quote the agent's message and tool output.
    secrets = context.loaded_policy.secrets.get_values()
    results.enforced_findings = [
        structs.replace(finding, summary=mask_credentials(finding.summary, secrets))
        for finding in results.enforced_findings
    ]
    results.notices = [mask_credentials(notice, secrets) for notice in results.notices]
    return results


def _get_summary_line(finding: Finding) -> str:
    return finding.summary.partition("\n")[0]


def _dispatch_event_to_gates(context: GateContext) -> GateResults:
    """Call each enabled gate's handler for the event, in the order of the `Gates` fields."""
    results = GateResults()
    context.is_denied = any(
        finding.decision == "deny" for finding in context.policy_result.findings
    )
    for name, section in context.gate_sections.items():
        if section.mode == "off":
            continue
        if not (handler := load_gate(name).handlers.get(context.event.kind)):
            continue
        try:
            response = handler(context)
        except Exception as error:
            logging.exception("the gate %s failed", name)
            message = f"The {name} gate failed ({type(error).__name__}). {_DOCTOR_HINT}"
            response = (
                HookResponse(decision="ask", reason=message)
                if context.event.kind == "pre_tool"
                else HookResponse(notice=message)
            )
        if response:
            results.add_response(name, section.mode, response)
            context.is_denied |= response.decision == "deny" and section.mode == "block"
    # On a Stop event, context for the model would force another turn, so warn the user instead.
    warnings = results.notices if context.event.kind == "stop" else results.contexts
    warnings += [
        _get_summary_line(finding) for finding, mode in results.muted_findings if mode == "warn"
    ]
    return results
