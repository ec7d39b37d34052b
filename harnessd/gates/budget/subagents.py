"""Limits subagents by total count, concurrency and model."""

from msgspec import field

from harnessd.gates.base import GateContext
from harnessd.model.tool_calls import StartAgent
from harnessd.model.verdicts import HookResponse
from harnessd.trail.records import SessionState


class SubagentState(SessionState):
    storage_key = "Subagents"

    started_count: int = field(default=0, name="started")
    # Allowed calls that have not returned: a foreground subagent, or one that is starting.
    pending_call_ids: list[str] = field(default_factory=list, name="calls")
    background_ids: list[str] = field(default_factory=list, name="background")
    # A background subagent can finish before the call that started it returns.
    finished_ids: list[str] = field(default_factory=list, name="ended")


def check_subagent_limits(context: GateContext) -> HookResponse | None:
    """Return a denial if the call starts a subagent that violates a budget limit, else None.

    A call that will run is recorded as pending, so that parallel calls count toward the limits.
    """
    call = context.event.call
    requests = call.requests if call else ()
    request = next((request for request in requests if isinstance(request, StartAgent)), None)
    if not call or not request:
        return None
    settings = context.loaded_policy.policy.gates.budget
    with context.session.update_state(SubagentState) as state:
        model = (request.model or "").lower()
        running_count = len(state.pending_call_ids) + len(state.background_ids)
        reason = ""
        if settings.subagent_models and not any(
            name.lower() in model for name in settings.subagent_models
        ):
            model_names = ", ".join(settings.subagent_models)
            reason = (
                "A subagent must name one of these models: "
                f"{model_names} (gates.budget.subagent_models). Set `model`."
            )
        elif (
            settings.max_subagents is not None
            and state.started_count + len(state.pending_call_ids) >= settings.max_subagents
        ):
            reason = (
                f"This session may start {settings.max_subagents} subagents "
                "(gates.budget.max_subagents). Do it yourself."
            )
        elif (
            settings.max_concurrent_subagents and running_count >= settings.max_concurrent_subagents
        ):
            reason = (
                f"{running_count} subagents are running (gates.budget.max_concurrent_subagents). "
                "Wait for one to end."
            )
        if not context.is_denied and not (reason and settings.mode == "block"):
            state.pending_call_ids.append(call.id)
    return HookResponse(decision="deny", reason=reason) if reason else None


def record_subagent_call(context: GateContext) -> None:
    """Update the subagent counts when a call that starts a subagent returns."""
    call, result = context.event.call, context.event.result
    if call and result and context.has_request_type(StartAgent):
        with context.session.update_state(SubagentState) as state:
            state.started_count += not result.has_failed
            if call.id in state.pending_call_ids:
                state.pending_call_ids.remove(call.id)
            if result.background_id and result.background_id not in state.finished_ids:
                state.background_ids.append(result.background_id)


def handle_subagent_stop_event(context: GateContext) -> None:
    if subagent_id := context.event.subagent:
        with context.session.update_state(SubagentState) as state:
            state.background_ids = [
                background_id
                for background_id in state.background_ids
                if background_id != subagent_id
            ]
            state.finished_ids = [*state.finished_ids[-50:], subagent_id]


def clear_pending_calls(context: GateContext) -> None:
    """Clear the pending calls, which never return if the user interrupted the turn."""
    with context.session.update_state(SubagentState) as state:
        state.pending_call_ids = []


def clear_stale_subagents(context: GateContext) -> None:
    """Clear the pending calls, and the background subagents if the host reports none.

    A call that the host denied never returns, and a killed subagent sends no SubagentStop event.
    """
    with context.session.update_state(SubagentState) as state:
        state.pending_call_ids = []
        if not context.event.has_background_work:
            state.background_ids = []
