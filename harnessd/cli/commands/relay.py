"""The `harnessd relay` commands."""

import os
from functools import partial
from typing import Annotated, cast, get_args

import msgspec
import typer
from typer import Argument, Option

from harnessd.cli.output import JsonFlag, format_duration, format_time_ago, print_json, print_line
from harnessd.cli.task_helpers import (
    STATUS_COLORS,
    format_status_counts,
    format_task_row,
    get_project_root,
    load_task_statuses,
)
from harnessd.model.tasks import get_utc_now
from harnessd.relay import lease
from harnessd.relay.state import PendingQuestion, RelayChain, WaitKind, get_relay_store
from harnessd.support.errors import HarnessError
from harnessd.support.locations import get_project_paths
from harnessd.tasks.mutations import validate_text_field
from harnessd.tasks.store import get_ledger_store
lazy from harnessd.evaluation.policy_loader import PolicyLoader
lazy from harnessd.policy.schema import Policy
lazy from harnessd.relay.progress import (
    compute_chain_progress,
    format_next_task_prompt,
    format_recent_decisions,
)
lazy from harnessd.relay.start import start_chain, start_next_chain
lazy from harnessd.runner.relay_handoff import hand_off_lease
lazy from harnessd.tasks.changed_files import get_working_directory
lazy from harnessd.tasks.prompt_text import get_harnessd_command

app = typer.Typer(
    help="Continue interactive work across sessions, past the context limit.", no_args_is_help=True
)


@app.command("start")
def start_relay(
    task_arguments: Annotated[
        list[str] | None,
        Argument(metavar="TASK", help="More tasks, each as 'TITLE | accept: COMMAND'."),
    ] = None,
    should_ship: Annotated[
        bool, Option("--ship", help="End with a branch, a pull request, a review and a merge.")
    ] = False,
) -> None:
    """Start a chain over the open tasks. The session that runs this holds the lease."""
    root = get_project_root()
    get_statuses = partial(load_task_statuses, root)
    chain = start_chain(root, _load_policy(root), task_arguments or [], should_ship, get_statuses)
    _print_chain_started(root, chain)


@app.command("next")
def start_next_relay() -> None:
    """Start the next chain from the backlog, once the previous one is merged."""
    root = get_project_root()
    chain = start_next_chain(root, _load_policy(root), partial(load_task_statuses, root))
    _print_chain_started(root, chain)


@app.command("handoff")
def hand_off_relay(
    timeout_seconds: Annotated[
        float,
        Option(
            "--wait",
            min=0,
            metavar="SECONDS",
            help="How long to wait for a started successor's claim.",
        ),
    ] = 90,
) -> None:
    """Offer the lease and start a successor session."""
    root = get_project_root()
    for line in hand_off_lease(
        root,
        get_working_directory(root, os.getcwd()),
        _load_policy(root).gates.relay,
        timeout_seconds,
    ):
        print_line(line)


@app.command("claim")
def claim_relay(
    token: Annotated[str, Argument(help="The offer's token; a free lease needs none.")] = "",
) -> None:
    """Claim the lease. Exits 1 if another session holds it."""
    with get_relay_store(root := get_project_root()).edit_value() as relay:
        generation = lease.claim_lease(chain := relay.require_active_chain(), token)
    for line in format_recent_decisions(chain):
        print_line(f"Decided: {line}")
    _print_next_task(root, chain)
    print_line(
        f"You hold the lease of {chain.id} as generation {len(chain.generations)}, lease "
        f"{generation.lease}."
    )


@app.command("decide")
def record_relay_decision(
    question: Annotated[str, Argument(help="The question that was decided.")],
    answer: Annotated[str, Option("--chosen", metavar="ANSWER", help="The chosen answer.")],
    reason: Annotated[
        str, Option("--why", metavar="REASON", help="The reason for it.")
    ] = "the default",
) -> None:
    """Record a decision that the agent made without the user."""
    with get_relay_store(get_project_root()).edit_value() as relay:
        relay.require_active_chain().record_decision(
            validate_text_field(question, "The question"),
            validate_text_field(answer, "The answer"),
            validate_text_field(reason, "--why"),
        )
    print_line("Recorded.")


@app.command("pause")
def pause_relay(
    wait_kind: Annotated[
        str | None, Option("--waiting", metavar="KIND", help="spend, outward or policy.")
    ] = None,
    question: Annotated[
        str | None, Option("--question", metavar="TEXT", help="The question for the user.")
    ] = None,
) -> None:
    """Pause the relay until `relay resume`, so that the lease holder may end its turn."""
    kind = (wait_kind or "").strip().lower()
    if (wait_kind is not None or question is not None) and (
        kind not in get_args(WaitKind) or not question
    ):
        raise HarnessError(
            "Only `--waiting spend|outward|policy --question TEXT` may wait for the user. "
            "For any other choice, take the default and record it with `harnessd relay decide`."
        )
    with get_relay_store(get_project_root()).edit_value() as relay:
        chain = relay.require_active_chain()
        if question and chain.waiting:
            raise HarnessError(
                "The relay is already waiting for an answer: "
                f"{chain.waiting.text} Get that one first."
            )
        if question:
            chain.waiting = PendingQuestion(
                kind=cast(WaitKind, kind), text=validate_text_field(question, "The question")
            )
        else:
            chain.paused = True
    print_line(
        "Put the question to the user, and end your turn. "
        "`harnessd relay resume --answer TEXT` continues."
        if kind
        else "Paused."
    )


@app.command("resume")
def resume_relay(
    answer: Annotated[
        str | None, Option("--answer", metavar="TEXT", help="The user's answer.")
    ] = None,
) -> None:
    """Resume a paused relay. An answer is recorded as a decision."""
    with get_relay_store(get_project_root()).edit_value() as relay:
        chain = relay.require_active_chain()
        if chain.waiting:
            if answer is None:
                raise HarnessError(
                    f"The relay waits for an answer: {chain.waiting.text} Pass it with --answer."
                )
            chain.record_decision(
                chain.waiting.text, validate_text_field(answer, "The answer"), "the user's answer"
            )
        elif answer is not None:
            raise HarnessError("The relay has no pending question. Omit --answer.")
        chain.paused, chain.waiting = False, None
    print_line("Resumed.")


@app.command("end")
def end_relay() -> None:
    """Abandon the chain, leaving its tasks in the ledger. Only the user may run this."""
    with get_relay_store(get_project_root()).edit_value() as relay:
        chain = relay.require_active_chain()
        chain.ended, chain.offer = "abandoned", None
    print_line(f"Ended {chain.id}.")


@app.command("status")
def show_relay_status(as_json: JsonFlag = False) -> None:
    """Show the latest chain: its tasks, generations, decisions and alerts."""
    if not (chains := get_relay_store(root := get_project_root()).read_value().chains):
        if as_json:
            print_json(None)
        else:
            print_line("No chain has been started. `harnessd relay start` starts one.")
        return
    chain, ledger = chains[-1], get_ledger_store(root).read_value()
    lease.cancel_expired_offer(chain)
    statuses = load_task_statuses(root, ledger)
    progress = compute_chain_progress(chain, ledger, statuses)
    if as_json:
        tasks = [
            {"id": task.id, "title": task.title, "standing": statuses[task.id]}
            for task in progress.tasks
        ]
        print_json(
            msgspec.structs.asdict(chain)
            | {"state": _get_chain_state(chain), "tasks": tasks, "missing": progress.missing_ids}
        )
        return
    print_line(
        f"{chain.id}: {_get_chain_state(chain)}"
        + (f": {chain.waiting.text}" if chain.waiting else "")
    )
    print_line(f"Tasks: {format_status_counts(statuses[task.id] for task in progress.tasks)}")
    for task in progress.tasks:
        print_line(
            f"  {format_task_row(task, statuses[task.id])}", STATUS_COLORS.get(statuses[task.id])
        )
    for task_id in progress.missing_ids:
        print_line(f"  {task_id:<6} missing from the ledger", "red")
    _print_chain_history(chain)


def _print_chain_history(chain: RelayChain) -> None:
    print_line(f"Generations: {len(chain.generations)} of at most {chain.max_generations}")
    for number, generation in enumerate(chain.generations, 1):
        remaining_seconds = (generation.expires - get_utc_now()).total_seconds()
        lease_suffix = (
            f", lease for another {format_duration(remaining_seconds)}"
            if generation is chain.holder and remaining_seconds > 0 and not chain.ended
            else ""
        )
        session = generation.session or "a session that no hook saw"
        print_line(
            f"  {number}  {session}, claimed {format_time_ago(generation.claimed.timestamp())}, "
            f"{generation.stops} directives{lease_suffix}"
        )
    print_line(f"Decisions: {len(chain.decisions)}")
    for number, decision in enumerate(chain.decisions, 1):
        print_line(f"  D{number}  {decision.question} -> {decision.chosen} ({decision.why})")
    print_line(f"Alerts: {len(chain.alerts)}")
    for alert in chain.alerts:
        print_line(f"  {format_time_ago(alert.at.timestamp())}  {alert.text}", "yellow")


def _get_chain_state(chain: RelayChain) -> str:
    if chain.ended:
        return chain.ended
    if chain.waiting:
        return "waiting"
    if chain.paused:
        return "paused"
    if chain.offer:
        return "offered"
    return "held" if chain.holder and chain.holder.expires > get_utc_now() else "free"


def _load_policy(root: str) -> Policy:
    return PolicyLoader(get_project_paths(root)).load_current_policy().policy


def _print_chain_started(root: str, chain: RelayChain) -> None:
    _print_next_task(root, chain)
    print_line(
        f"Started {chain.id}. If you typed this in a terminal, have the agent run "
        "`harnessd relay claim`."
    )


def _print_next_task(root: str, chain: RelayChain) -> None:
    if not (ledger := get_ledger_store(root).read_cached_value()):
        return
    progress = compute_chain_progress(chain, ledger, load_task_statuses(root, ledger))
    if progress.ready_tasks:
        program = get_harnessd_command(os.environ.get("PATH"))
        for line in format_next_task_prompt(progress, root, program):
            print_line(line)
