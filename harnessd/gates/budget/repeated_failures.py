"""Detects a call that repeatedly fails with the same output."""

import re

from msgspec import field

from harnessd.gates.base import GateContext
from harnessd.gates.shared.exempt_calls import is_exempt_call
from harnessd.model.verdicts import HookResponse
from harnessd.support.hashing import compute_hash
from harnessd.trail.records import SessionState

_MAX_TRACKED_CALLS = 20
_MAX_COMPARED_CHARACTERS = 4000
# Times, memory addresses and process ids, which differ between otherwise identical failures.
_VOLATILE_TEXT_PATTERN = re.compile(r"\d+(?:[.:]\d+)+|\d+ ?m?s\b|0x[0-9a-f]+|\d{4,}")


class RepeatedFailureState(SessionState):
    storage_key = "Failures"

    # Call hash -> (hash of its last failure output, consecutive failure count).
    failures_by_call: dict[str, tuple[str, int]] = field(default_factory=dict, name="by_call")


def check_repeat_limit(context: GateContext) -> HookResponse | None:
    """Deny a non-exempt call that has failed `max_repeats` times with the same output.

    Return None for any other call.
    """
    failures = context.session.get_state(RepeatedFailureState).failures_by_call
    failure_count = failures.get(_hash_call(context), ("", 0))[1] if failures else 0
    if failure_count < context.loaded_policy.policy.gates.budget.max_repeats or is_exempt_call(
        context
    ):
        return None
    return HookResponse(
        decision="deny",
        reason=f"This call has failed {failure_count} times in the same way, with nothing "
        "changed in between "
        "(gates.budget.max_repeats). Find the cause and change something first, or tell the user.",
    )


def record_call_result(context: GateContext) -> None:
    """Increment the call's failure count, or clear that count if the call succeeded.

    A different failure output restarts the count at 1. A successful mutating call clears the counts
    of all calls.
    """
    result, completed_call = context.event.result, context.completed_call
    if not (
        result
        and completed_call
        and (result.has_failed or context.session.get_state(RepeatedFailureState).failures_by_call)
    ):
        return
    with context.session.update_state(RepeatedFailureState) as state:
        call_hash = _hash_call(context)
        previous_hash, failure_count = state.failures_by_call.pop(call_hash, ("", 0))
        if context.policy_result.is_mutating and not result.has_failed:
            state.failures_by_call.clear()
        if result.has_failed:
            failure_hash = _hash_text(
                _VOLATILE_TEXT_PATTERN.sub("", result.text[-_MAX_COMPARED_CHARACTERS:])
            )
            state.failures_by_call[call_hash] = (
                failure_hash,
                failure_count + 1 if failure_hash == previous_hash else 1,
            )
            state.failures_by_call = dict(
                list(state.failures_by_call.items())[-_MAX_TRACKED_CALLS:]
            )


def clear_failures(context: GateContext) -> None:
    """Clear the failure counts of all calls, because the user may have fixed the failures."""
    with context.session.update_state(RepeatedFailureState) as state:
        state.failures_by_call.clear()


def _hash_call(context: GateContext) -> str:
    call = context.event.call
    return _hash_text(repr((call.name, call.cwd, call.requests))) if call else ""


def _hash_text(text: str) -> str:
    return compute_hash(text.encode(errors="replace"), 16)
