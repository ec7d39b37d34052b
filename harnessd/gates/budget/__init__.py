"""The `budget` gate: limits a session's tokens, subagents and retries of a failing call."""

from harnessd.gates.base import GateContext, GateHandlers
from harnessd.gates.budget import repeated_failures, subagents, tokens
from harnessd.model.verdicts import HookResponse


def handle_prompt_event(context: GateContext) -> None:
    if context.event.is_from_user:
        repeated_failures.clear_failures(context)
        subagents.clear_pending_calls(context)


def handle_pre_tool_event(context: GateContext) -> HookResponse | None:
    token_response = tokens.check_token_budget(context)
    if token_response and token_response.decision == "deny":
        return token_response
    return (
        repeated_failures.check_repeat_limit(context)
        or subagents.check_subagent_limits(context)
        or token_response
    )


def handle_post_tool_event(context: GateContext) -> None:
    repeated_failures.record_call_result(context)
    subagents.record_subagent_call(context)


def record_stop_event(context: GateContext) -> None:
    subagents.clear_stale_subagents(context)


def should_skip_stop_checks(context: GateContext) -> bool:
    """Return whether an enforced token budget is exhausted, so the agent can do no more work."""
    is_enforced = context.loaded_policy.policy.gates.budget.mode == "block"
    return is_enforced and tokens.is_budget_exhausted(context)


GATE: GateHandlers = {
    "prompt": handle_prompt_event,
    "pre_tool": handle_pre_tool_event,
    "post_tool": handle_post_tool_event,
    "subagent_stop": subagents.handle_subagent_stop_event,
}
