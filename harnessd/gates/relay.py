"""The `relay` gate: keeps the lease holder working, and tells it when to hand off.

It also denies changes by a session that no longer holds the lease.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import msgspec

from harnessd.gates.base import GateContext, GateHandlers
from harnessd.gates.shared.exempt_calls import is_exempt_call
from harnessd.gates.shared.steps import get_harnessd_steps
from harnessd.model.verdicts import HookResponse
from harnessd.relay import lease
from harnessd.relay.progress import (
    ChainProgress,
    compute_chain_progress,
    format_handoff_prompt,
    format_next_task_prompt,
    format_unattended_guidance,
)
from harnessd.relay.state import RelayChain, find_active_chain, get_relay_store, has_lost_lease
from harnessd.support.errors import HarnessError
from harnessd.tasks.prompt_text import get_harnessd_command
from harnessd.tasks.store import get_ledger_store
from harnessd.tasks.verification import VerificationStore
from harnessd.trail.claude_transcript import read_token_usage
from harnessd.trail.records import SessionState

# This gate keeps a session running on purpose, and `max_stops` limits it.
HAS_OWN_BLOCK_LIMIT = True

_MAX_HANDOFF_REMINDERS = 3
_CALLS_BETWEEN_REMINDERS = 10
_HOLDER_ONLY_SUBCOMMANDS = {"handoff", "pause", "decide"}


class RelayReminderState(SessionState):
    storage_key = "RelayPace"

    calls_until_reminder: int = msgspec.field(default=0, name="quiet_calls")
    # The `since` timestamp of the last question after which the user sent a prompt.
    answered_question_at: float = msgspec.field(default=0, name="answered")


def should_skip_stop_checks(context: GateContext) -> bool:
    """Return whether the session has handed off the lease, or is offering it now."""
    return has_lost_lease(context.paths.root, context.session.session_id)


def _find_leased_chain(context: GateContext) -> RelayChain | None:
    """Return the active chain if this session holds its lease, otherwise None."""
    chain = find_active_chain(context.paths.root)
    return chain if chain and chain.get_role(context.session.session_id) == "holder" else None


@contextmanager
def _update_leased_chain(context: GateContext) -> Iterator[RelayChain]:
    """Yield the latest chain for update, or a discarded copy if this session has lost the lease."""
    with get_relay_store(context.paths.root).edit_value() as relay:
        chain = relay.chains[-1]
        is_holder = not chain.ended and chain.get_role(context.session.session_id) == "holder"
        yield (
            chain if is_holder else msgspec.json.decode(msgspec.json.encode(chain), type=RelayChain)
        )


def _get_command_name(context: GateContext) -> str:
    return get_harnessd_command(context.event.env.get("PATH"))


def handle_prompt_event(context: GateContext) -> None:
    """Record a user's prompt as the reply to the chain's pending question, if it has one."""
    chain = find_active_chain(context.paths.root)
    if chain and chain.waiting and context.event.is_from_user:
        with context.session.update_state(RelayReminderState) as state:
            state.answered_question_at = chain.waiting.since.timestamp()


def handle_pre_tool_event(context: GateContext) -> HookResponse | None:
    """Return a "deny" or "ask" response if the session's relay role forbids the call.

    Return None if the call is permitted. Also renew the holder's lease if a renewal is due.
    """
    if not (chain := find_active_chain(context.paths.root)):
        return None
    role = chain.get_role(context.session.session_id)
    commands = get_harnessd_steps(context, "relay")
    if role == "holder" and lease.is_lease_renewal_due(chain):
        with _update_leased_chain(context) as leased_chain:
            lease.renew_lease(leased_chain)
    if role != "holder" and _HOLDER_ONLY_SUBCOMMANDS & commands.keys() and "claim" not in commands:
        return HookResponse(
            decision="deny", reason="Only the session that holds the relay's lease may do this."
        )
    if role == "holder" and "claim" in commands:
        return HookResponse(
            decision="deny",
            reason="This session already holds the lease; an offer is for its successor.",
        )
    if "pause" in commands and not any(
        argument.startswith("--waiting") for argument in commands["pause"].argv
    ):
        return HookResponse(
            decision="ask", reason="This would pause the relay, which only the user may decide."
        )
    waiting_since = chain.waiting and chain.waiting.since.timestamp()
    if (
        "resume" in commands
        and waiting_since
        and context.session.get_state(RelayReminderState).answered_question_at != waiting_since
    ):
        return HookResponse(
            decision="ask",
            reason="This would answer the relay's question, but the user has not replied.",
        )
    if (
        context.policy_result.is_mutating
        and has_lost_lease(context.paths.root, context.session.session_id)
        and not is_exempt_call(context)
    ):
        return HookResponse(
            decision="deny",
            reason="This session has handed off the relay's lease. "
            "Make no more changes, and end your turn.",
        )
    is_user_question = context.event.call and context.event.call.name == "AskUserQuestion"
    if is_user_question and role == "holder" and not (chain.paused or chain.waiting):
        return HookResponse(
            decision="deny",
            reason="The relay runs unattended. "
            f"{format_unattended_guidance(_get_command_name(context))}",
        )
    return None


def handle_post_tool_event(context: GateContext) -> HookResponse | None:
    """Bind a newly claimed lease to this session, or remind the holder to hand off."""
    if not (chain := find_active_chain(context.paths.root)):
        return None
    commands = get_harnessd_steps(context, "relay")
    if {"start", "next", "claim"} & commands.keys() and _bind_lease_to_session(context):
        return HookResponse(context="This session holds the relay's lease.")
    if (
        context.event.subagent
        or chain.get_role(context.session.session_id) != "holder"
        or not _is_chain_running(chain)
    ):
        return None
    if not (context_tokens := _read_context_tokens_if_due(context, chain)):
        return None
    with context.session.update_state(RelayReminderState) as state:
        state.calls_until_reminder = (state.calls_until_reminder - 1) % _CALLS_BETWEEN_REMINDERS
        is_due = state.calls_until_reminder == _CALLS_BETWEEN_REMINDERS - 1
    return (
        HookResponse(context=_issue_handoff_reminder(context, context_tokens))
        if is_due and _load_chain_progress(context, chain).ready_tasks
        else None
    )


def _bind_lease_to_session(context: GateContext) -> bool:
    """Record this session as the holder of a newly claimed lease; return True on success.

    The CLI does not know the session id, so the post-tool hook sets the id after reading the CLI's
    output.
    """
    result = context.event.result
    with get_relay_store(context.paths.root).edit_value() as relay:
        if not (result and (chain := relay.active_chain)):
            return False
        holder = chain.holder
        is_output_discarded = not result.has_failed and not result.text.strip()
        if not holder and not result.has_failed:
            holder = lease.claim_lease(chain)
        elif (
            not holder or holder.session or not (holder.lease in result.text or is_output_discarded)
        ):
            return False
        holder.session = context.session.session_id
        holder.host, holder.model = context.event.host, context.event.model
    return True


def handle_stop_event(context: GateContext) -> HookResponse | None:
    """Block the holder's Stop event while tasks are ready, or end a completed chain.

    After `max_stops` blocks, or if no unfinished task is ready, return a notice once instead.
    Return None unless this session holds the lease of a running chain.
    """
    if not (chain := _find_leased_chain(context)) or not _is_chain_running(chain):
        return None
    try:
        progress = _load_chain_progress(context, chain)
    except HarnessError as error:
        return HookResponse(notice=f"The relay cannot continue: {error}")
    if progress.ready_tasks and (context_tokens := _read_context_tokens_if_due(context, chain)):
        return HookResponse(
            decision="deny", reason=_issue_handoff_reminder(context, context_tokens)
        )
    max_stops = context.loaded_policy.policy.gates.relay.max_stops
    # The count is saved before the block is returned, so an error cannot cause an endless loop.
    with _update_leased_chain(context) as chain:
        assert chain.holder
        lease.renew_lease(chain)
        if progress.is_complete:
            chain.tasks, chain.ended = [task.id for task in progress.tasks], "complete"
            return HookResponse(
                notice=f"The relay {chain.id} is complete. `harnessd relay status` shows the "
                "status of each task."
            )
        if progress.ready_tasks and chain.holder.stops < max_stops:
            chain.holder.stops += 1
            return HookResponse(
                decision="deny",
                reason="\n".join(
                    format_next_task_prompt(
                        progress, context.paths.root, _get_command_name(context)
                    )
                ),
            )
        alert = _format_stop_alert(progress, len(chain.generations), max_stops)
        return HookResponse(notice=alert) if chain.add_alert(alert) else None


def _format_stop_alert(progress: ChainProgress, generation: int, max_stops: int) -> str:
    if progress.ready_tasks:
        return (
            f"Generation {generation} ended its turn with open tasks after {max_stops} blocked "
            "Stop events (gates.relay.max_stops)."
        )
    if progress.missing_ids:
        return (
            f"The relay is not complete: {', '.join(progress.missing_ids[:10])} went missing "
            "from the ledger."
        )
    return (
        "The relay needs the user: "
        f"{', '.join(task.id for task in progress.unfinished_tasks[:10])} cannot continue."
    )


def _is_chain_running(chain: RelayChain) -> bool:
    return not (chain.paused or chain.waiting or chain.is_offered)


def _load_chain_progress(context: GateContext, chain: RelayChain) -> ChainProgress:
    ledger = get_ledger_store(context.paths.root).read_value()
    return compute_chain_progress(
        chain,
        ledger,
        VerificationStore(context.session.trail, context.paths.root).get_statuses(ledger),
    )


def _read_context_tokens_if_due(context: GateContext, chain: RelayChain) -> int:
    """Return the context size in tokens if a handoff reminder is due, otherwise 0.

    No reminder is due once the reminder limit or the chain's `max_generations` is reached.
    """
    if (
        not chain.holder
        or chain.holder.nudges >= _MAX_HANDOFF_REMINDERS
        or len(chain.generations) >= chain.max_generations
    ):
        return 0
    settings, window = context.loaded_policy.policy.gates.relay, context.event.context_window
    context_tokens = read_token_usage(context.event.transcript).context_tokens
    return (
        context_tokens
        if context_tokens >= settings.handoff_tokens
        or (window and context_tokens >= window * settings.handoff_at)
        else 0
    )


def _issue_handoff_reminder(context: GateContext, context_tokens: int) -> str:
    """Increment the lease holder's reminder count, and return the handoff prompt."""
    with _update_leased_chain(context) as chain:
        assert chain.holder
        chain.holder.nudges += 1
        chain.holder.model = context.event.model or chain.holder.model
    return format_handoff_prompt(context_tokens, _get_command_name(context))


GATE: GateHandlers = {
    "prompt": handle_prompt_event,
    "pre_tool": handle_pre_tool_event,
    "post_tool": handle_post_tool_event,
    "stop": handle_stop_event,
}
