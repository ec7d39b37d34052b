"""Compares measured token usage with the session's limit and the current task's limit."""

from typing import override

from msgspec import Struct, field

from harnessd.gates.base import GateContext
from harnessd.gates.shared.exempt_calls import MEMORY_DIRECTORY, get_non_exempt_findings
from harnessd.model.tool_calls import StartAgent
from harnessd.model.verdicts import HookResponse
from harnessd.tasks.store import find_current_task
from harnessd.trail.claude_transcript import read_token_usage
from harnessd.trail.records import SessionState

_WARNING_FRACTION = 0.8


class TokenUsageState(SessionState):
    storage_key = "Spending"

    task_id: str = field(default="", name="task")
    # The session's token total when `task_id` became the current task.
    tokens_at_task_start: int = field(default=0, name="task_began")
    # The tokens that each task had used when it last ceased to be the current task.
    tokens_by_task: dict[str, int] = field(default_factory=dict, name="earlier")
    reported_notices: list[str] = field(default_factory=list, name="told")


class _TokenBudget(Struct, frozen=True):
    owner: str
    policy_key: str
    used_tokens: int
    max_tokens: int

    @override
    def __str__(self) -> str:
        return (
            f"{self.owner} has spent {self.used_tokens:,} of its {self.max_tokens:,} tokens "
            f"(gates.budget.{self.policy_key})"
        )


def is_budget_exhausted(context: GateContext) -> bool:
    return any(
        budget.used_tokens >= budget.max_tokens for budget in _refresh_token_budgets(context)
    )


def check_token_budget(context: GateContext) -> HookResponse | None:
    """Return a warning if a token budget is nearly used, or deny new work if it is exhausted.

    Otherwise return None. Each warning is returned only once. A denial is repeated only in `block`
    mode.
    """
    budget = max(
        _refresh_token_budgets(context),
        key=lambda candidate: candidate.used_tokens / candidate.max_tokens,
        default=None,
    )
    if not budget or budget.used_tokens < _WARNING_FRACTION * budget.max_tokens:
        return None
    if budget.used_tokens < budget.max_tokens:
        if not _record_notice_once(context, f"near {budget.owner} {budget.max_tokens}"):
            return None
        return HookResponse(
            context=f"harnessd: {budget}. Finish the current step, and do not start another.",
            notice=f"{budget}.",
        )
    # Allow reads that name no file, such as `git status`, because a handoff needs them.
    is_new_work = any(
        finding.path or finding.power != "files.read"
        for finding in get_non_exempt_findings(context)
    )
    if not (is_new_work or context.has_request_type(StartAgent)):
        return None
    is_first_notice = _record_notice_once(context, f"over {budget.owner} {budget.max_tokens}")
    if not is_first_notice and context.loaded_policy.policy.gates.budget.mode != "block":
        return None
    return HookResponse(
        decision="deny",
        reason=f"{budget}. Start no new work: write a handoff in {MEMORY_DIRECTORY}/, update the "
        "task, and end your turn.",
        notice=f"{budget}." if is_first_notice else "",
    )


def _refresh_token_budgets(context: GateContext) -> list[_TokenBudget]:
    """Return the session and task token budgets that are configured, with their usage.

    If the current task has changed, record the previous task's token usage in the session state.
    """
    settings = context.loaded_policy.policy.gates.budget
    if not (settings.session_tokens or settings.tier_tokens):
        return []
    total_tokens = read_token_usage(context.event.transcript).total_tokens
    budgets = (
        [_TokenBudget("This session", "session_tokens", total_tokens, settings.session_tokens)]
        if settings.session_tokens
        else []
    )
    task = find_current_task(context.paths.root) if settings.tier_tokens else None
    with context.session.update_state(TokenUsageState) as state:
        if state.task_id != (task.id if task else ""):
            state.tokens_by_task[state.task_id] = (
                state.tokens_by_task.get(state.task_id, 0)
                + total_tokens
                - state.tokens_at_task_start
            )
            state.task_id, state.tokens_at_task_start = task.id if task else "", total_tokens
        if task and task.tier and (max_tokens := settings.tier_tokens.get(task.tier)):
            used_tokens = (
                state.tokens_by_task.get(task.id, 0) + total_tokens - state.tokens_at_task_start
            )
            budgets.append(
                _TokenBudget(f"Task {task.id}", f"tier_tokens.{task.tier}", used_tokens, max_tokens)
            )
    return budgets


def _record_notice_once(context: GateContext, topic: str) -> bool:
    """Mark the notice `topic` as reported. Return True if it was not already marked."""
    with context.session.update_state(TokenUsageState) as state:
        if is_first_notice := topic not in state.reported_notices:
            state.reported_notices.append(topic)
        return is_first_notice
