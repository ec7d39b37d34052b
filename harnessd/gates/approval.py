"""The `approval` gate: denies changes until the user has approved a plan."""

import re

from msgspec import field

from harnessd.gates.base import GateContext, GateHandlers
from harnessd.gates.shared.exempt_calls import get_non_exempt_findings, is_exempt_call
from harnessd.model.tool_calls import PresentPlan
from harnessd.model.verdicts import READ_ONLY_POWERS, Finding, HookResponse
from harnessd.relay.state import find_active_chain
from harnessd.support.hashing import compute_hash
from harnessd.tasks.run_lock import is_runner_session
from harnessd.trail.records import SessionState
from harnessd.trail.session_store import SessionStore
from harnessd.workspace.size_exceptions import get_default_zone

_MENU = "[A] approve, [C] change, [X] cancel"
_PLAN_INSTRUCTION = f"present a short plan that ends with `{_MENU}`, and end your turn"
_MENU_PATTERN = re.compile(r"\[A\].{0,200}\[[CX]\]", re.DOTALL)
_PLAN_MENTION_PATTERN = re.compile(r"\bapprov|\bplan\b", re.IGNORECASE)
# Matches only a whole prompt: neither "A quick question" nor "A, but …" is an approval.
_APPROVAL_PATTERN = re.compile(
    r"[\W_]*(?:a|approved?)(?:[\W_]+(?:approved?|go(?: ahead)?|proceed|please|thanks|thank you"
    r"|looks good|do it))*"
    r"[^\w?]*",
    re.IGNORECASE,
)
_DECLINE_PATTERN = re.compile(
    r"\W*(?:(?P<cancel>x|cancel)|c|change)(?:\W*$|\s*[\]).,:]\s|\n|\s+[-\u2013\u2014])",
    re.IGNORECASE,
)
_NON_MUTATING_POWERS = READ_ONLY_POWERS | {"run.tests"}
_MAX_SCHEDULED_PROMPTS = 100
_MAX_REPLY_LENGTH = 200


class ApprovalState(SessionState):
    storage_key = "Approval"

    is_approved: bool = field(default=False, name="approved")
    # If set, an approval from an earlier session of a relay chain no longer applies.
    is_declined: bool = field(default=False, name="declined")
    # The agent's last message presented a plan.
    is_plan_presented: bool = field(default=False, name="offered")
    # This gate has denied a call since the last prompt.
    has_denied_call: bool = field(default=False, name="refused")
    # Hashes of the prompts that the agent has scheduled for itself.
    scheduled_prompt_hashes: list[str] = field(default_factory=list, name="scheduled")


def should_skip_stop_checks(context: GateContext) -> bool:
    """Return whether the gate is in `block` mode and the agent is waiting for approval."""
    if context.loaded_policy.policy.gates.approval.mode != "block":
        return False
    state = context.session.get_state(ApprovalState)
    return _is_approval_required(context) and (
        state.has_denied_call or bool(_MENU_PATTERN.search(context.event.last_message))
    )


def record_stop_event(context: GateContext) -> None:
    """Record the agent's scheduled prompts, and whether its final message presents a plan.

    A message that contains the approval menu revokes the current approval.
    """
    message = context.event.last_message
    new_hashes = map(_hash_prompt, context.event.scheduled_prompts)
    with context.session.update_state(ApprovalState) as state:
        hashes = list(dict.fromkeys([*state.scheduled_prompt_hashes, *new_hashes]))
        state.scheduled_prompt_hashes = hashes[-_MAX_SCHEDULED_PROMPTS:]
        if _MENU_PATTERN.search(message):
            state.is_approved = False
        state.is_plan_presented = state.is_plan_presented or (
            not state.is_approved and bool(_PLAN_MENTION_PATTERN.search(message))
        )


def _is_approval_required(context: GateContext) -> bool:
    """Return whether the policy requires a plan approval that this session does not have.

    A runner session needs no approval. A session that holds the relay lease inherits the approval
    of an earlier session in its chain, unless the user has declined a plan in this session.
    """
    session, root = context.session, context.paths.root
    state = session.get_state(ApprovalState)
    if state.is_approved or context.loaded_policy.policy.gates.approval.required_for == "never":
        return False
    if is_runner_session(session.trail, root, context.event.env):
        return False
    if (
        state.is_declined
        or not (chain := find_active_chain(root))
        or chain.get_role(session.session_id) != "holder"
    ):
        return True
    earlier_sessions = (
        SessionStore(session.trail, root, generation.session)
        for generation in chain.generations[:-1]
    )
    return not any(
        earlier_session.get_state(ApprovalState).is_approved for earlier_session in earlier_sessions
    )


def handle_prompt_event(context: GateContext) -> HookResponse | None:
    """Record a plan approval or rejection in the user's prompt, and tell the agent the result.

    Any other prompt revokes the approval unless `scope` is `plan`. The response is then a reminder
    if `remind_each_prompt` is set and an approval is required. Return None if there is no context
    to add.
    """
    settings, prompt = context.loaded_policy.policy.gates.approval, context.event.prompt.strip()
    if settings.required_for == "never" or not context.event.is_from_user:
        return None
    with context.session.update_state(ApprovalState) as state:
        if _hash_prompt(prompt) in state.scheduled_prompt_hashes:
            return None
        was_requested = state.is_plan_presented or state.has_denied_call
        state.is_plan_presented = state.has_denied_call = False
        if (
            len(prompt) < _MAX_REPLY_LENGTH
            and _APPROVAL_PATTERN.fullmatch(prompt)
            and (was_requested or state.is_approved)
        ):
            state.is_approved, state.is_declined = True, False
            return HookResponse(context="harnessd: the user approved the plan.")
        if decline_match := _DECLINE_PATTERN.match(prompt[:_MAX_REPLY_LENGTH]):
            state.is_approved, state.is_declined = False, True
            outcome = (
                "cancelled the plan. Change nothing"
                if decline_match["cancel"]
                else f"wants the plan changed: {_PLAN_INSTRUCTION}"
            )
            return HookResponse(context=f"harnessd: the user {outcome}.") if was_requested else None
        state.is_approved &= settings.scope == "plan"
    if settings.remind_each_prompt and _is_approval_required(context):
        return HookResponse(
            context="harnessd: no plan is approved. "
            f"Before you change anything, {_PLAN_INSTRUCTION}."
        )
    return None


def handle_pre_tool_event(context: GateContext) -> HookResponse | None:
    """Return a denial if the call requires a plan and no plan is approved, else None.

    A call in which the main agent presents a plan revokes the current approval.
    """
    if context.has_request_type(PresentPlan):
        if not context.event.subagent:
            with context.session.update_state(ApprovalState) as state:
                state.is_approved, state.is_plan_presented = False, True
        return None
    if (
        context.session.get_state(ApprovalState).is_approved
        or not _is_plan_required(context)
        or not _is_approval_required(context)
    ):
        return None
    with context.session.update_state(ApprovalState) as state:
        state.has_denied_call = True
    return HookResponse(
        decision="deny",
        reason=f"No plan is approved yet (gates.approval): {_PLAN_INSTRUCTION}. "
        "Plan mode works too.",
    )


def _is_plan_required(context: GateContext) -> bool:
    """Return whether the event's call requires a plan under `gates.approval.required_for`."""
    is_always_required = context.loaded_policy.policy.gates.approval.required_for == "always"
    if (
        not (is_always_required or context.policy_result.is_mutating)
        or not context.has_request_type(object)
        or is_exempt_call(context)
    ):
        return False
    findings = get_non_exempt_findings(context)
    if is_always_required:
        return not findings or not all(
            _is_in_zones(finding, context, "writable") for finding in findings
        )
    changes = (finding for finding in findings if finding.power not in _NON_MUTATING_POWERS)
    return not all(_is_in_zones(finding, context, "writable", "temp") for finding in changes)


def _is_in_zones(finding: Finding, context: GateContext, *zones: str) -> bool:
    """Return whether the path of `finding` is in one of `zones`.

    Plan mode writes its plan to one of the host's directories, which are in the `writable` zone.
    """
    return (
        finding.path.startswith("/") and get_default_zone(finding.path, context.paths).kind in zones
    )


def handle_post_tool_event(context: GateContext) -> None:
    """Record an approval when the user accepts a plan in the host's plan mode."""
    event = context.event
    if (
        context.has_request_type(PresentPlan)
        and event.result
        and not event.result.has_failed
        and not event.subagent
    ):
        with context.session.update_state(ApprovalState) as state:
            state.is_approved = True
            state.is_declined = state.is_plan_presented = state.has_denied_call = False


def _hash_prompt(prompt: str) -> str:
    return compute_hash(prompt.strip().encode(errors="replace"), 16)


GATE: GateHandlers = {
    "prompt": handle_prompt_event,
    "pre_tool": handle_pre_tool_event,
    "post_tool": handle_post_tool_event,
}
