"""Decides when a Stop event is checked, and limits how often gates may block it in one turn."""

import time

from harnessd.engine.overrides import find_pause_expiry
from harnessd.gates.base import GateContext
from harnessd.gates.loader import load_gate
from harnessd.gates.shared.turn_state import TurnEnded, TurnState
from harnessd.model.verdicts import Finding
from harnessd.trail.claude_transcript import read_token_usage

MAX_BLOCKS_PER_TURN = 3


def record_turn_event(context: GateContext) -> None:
    """Record the session's start time once, and begin a new turn on a user's prompt."""
    is_prompt = context.event.kind == "prompt" and context.event.is_from_user
    if is_prompt or not context.session.get_state(TurnState).session_started_at:
        with context.session.update_state(TurnState) as turn:
            turn.session_started_at = turn.session_started_at or time.time()
            if is_prompt:
                turn.last_prompt_at, turn.block_count = time.time(), 0


def record_stop_event(context: GateContext) -> None:
    """Call the `record_stop_event` export of each enabled gate."""
    for name, section in context.gate_sections.items():
        if section.mode != "off" and (record_event := load_gate(name).record_stop_event):
            record_event(context)


def should_skip_stop_checks(context: GateContext) -> bool:
    """Return whether to skip the Stop checks because the agent could not act on a block.

    This applies if the event has background work or a gate requests the skip. The turn's changes
    are then checked at a later Stop event.
    """
    predicates = (load_gate(name).should_skip_stop_checks for name in context.gate_sections)
    return context.event.has_background_work or any(
        should_skip(context) for should_skip in predicates if should_skip
    )


def apply_block_limit(context: GateContext, findings: list[Finding]) -> list[Finding]:
    """Update the turn's block count, and return the `findings` to mute.

    Findings are muted once the count reaches MAX_BLOCKS_PER_TURN. Return [] below that limit, or if
    the policy is not enforced. The count is reset whenever no counted finding blocks the Stop
    event.
    """
    session = context.session
    exempt_rules = {
        f"gates.{name}" for name in context.gate_sections if load_gate(name).has_own_block_limit
    }
    counted_findings = [
        finding
        for finding in findings
        if finding.decision != "allow" and finding.rule not in exempt_rules
    ]
    is_enforced = context.loaded_policy.policy.enforce and not find_pause_expiry(
        session.trail, session.project_root
    )
    with session.update_state(TurnState) as turn:
        if counted_findings and is_enforced and turn.block_count < MAX_BLOCKS_PER_TURN:
            turn.block_count += 1
            return []
        turn.last_allowed_stop_at, turn.block_count = time.time(), 0
    return counted_findings if is_enforced else []


def record_turn_end(context: GateContext) -> None:
    """Record the turn's duration and the session's token total, for `harnessd report`."""
    session = context.session
    turn = session.get_state(TurnState)
    started_at = max(
        turn.session_started_at,
        turn.last_prompt_at,
        *(fact.recorded_at for fact in session.list_facts(TurnEnded, turn.last_prompt_at)),
    )
    session.record_fact(
        TurnEnded(
            total_tokens=read_token_usage(context.event.transcript).total_tokens,
            duration_seconds=time.time() - started_at,
        )
    )
