"""Start a chain from the open tasks, from command-line arguments, or from the backlog."""

import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path

from harnessd.model.powers import resolve_ask_decision
from harnessd.model.tasks import Ledger, Task, get_utc_now
from harnessd.policy.schema import Policy
from harnessd.relay.progress import compute_chain_progress
from harnessd.relay.state import RelayChain, RelayState, get_relay_store
from harnessd.support.errors import HarnessError
from harnessd.support.files import read_text_lossy
from harnessd.support.text import build_ascii_slug
from harnessd.tasks import mutations
from harnessd.tasks.store import get_ledger_store
from harnessd.tasks.verification import VerificationStatus

StatusProvider = Callable[[Ledger], Mapping[str, VerificationStatus]]
_TASK_ARGUMENT_PATTERN = re.compile(
    r"(?:T\d+:)?(?P<title>.*?)(?:\|\s*accept:(?P<accept>.*))?", re.DOTALL
)
_BACKLOG_ENTRY_PATTERN = re.compile(
    r"^\s*[-*] \[open\] +(?P<urgent>\[!\] +)?(?:\d{4}-\d\d-\d\d +)?(?P<title>\S.*)", re.I | re.M
)
_SHIP_TASK_PRIORITY = 1_000_000
_MAX_BACKLOG_BYTES = 1 << 20


def start_chain(
    root: str,
    policy: Policy,
    task_arguments: list[str],
    should_ship: bool,
    get_statuses: StatusProvider,
) -> RelayChain:
    """Add `task_arguments` to the ledger, and start a chain over all open tasks.

    With `should_ship`, a final task commits the work and publishes it as far as `policy` allows.
    """
    with (
        get_relay_store(root).edit_value() as relay,
        get_ledger_store(root).edit_value() as ledger,
    ):
        _complete_active_chain_or_raise(relay, ledger, get_statuses)
        for text in task_arguments:
            mutations.add_task(ledger, _parse_task_argument(ledger, text))
        return _create_chain(relay, ledger, policy, should_ship)


def start_next_chain(root: str, policy: Policy, get_statuses: StatusProvider) -> RelayChain:
    """Start and return the next chain, with a final task that commits and publishes.

    If no task is ready, plan one from the backlog. Raise HarnessError if `gates.relay.next_enabled`
    is unset in `policy`, or if a previous chain was not completed and merged.
    """
    if not policy.gates.relay.next_enabled:
        raise HarnessError(
            "`relay next` is not enabled. The user can set gates.relay.next_enabled in the policy."
        )
    with (
        get_relay_store(root).edit_value() as relay,
        get_ledger_store(root).edit_value() as ledger,
    ):
        _complete_active_chain_or_raise(relay, ledger, get_statuses)
        if last_chain := relay.chains[-1] if relay.chains else None:
            is_merged = last_chain.merges and get_statuses(ledger).get(last_chain.ship) in (
                "verified",
                "done",
            )
            if last_chain.ended != "complete" or not is_merged:
                raise HarnessError(
                    f"The chain {last_chain.id} was not merged. "
                    "Continue with `harnessd relay start --ship`."
                )
        _require_daily_quota(relay, policy)
        if not ledger.list_ready_tasks():
            _plan_backlog_task(ledger, root, policy.gates.relay.backlog)
        return _create_chain(relay, ledger, policy, should_ship=True)


def _complete_active_chain_or_raise(
    relay: RelayState, ledger: Ledger, get_statuses: StatusProvider
) -> None:
    if chain := relay.active_chain:
        if not compute_chain_progress(chain, ledger, get_statuses(ledger)).is_complete:
            raise HarnessError(
                f"The chain {chain.id} is active. "
                "Finish it, or have the user run `harnessd relay end`."
            )
        chain.ended = "complete"


def _require_daily_quota(relay: RelayState, policy: Policy) -> None:
    max_chains = policy.gates.relay.chains_per_day
    if sum(chain.created.date() == get_utc_now().date() for chain in relay.chains) >= max_chains:
        raise HarnessError(
            f"{max_chains} chains were started today (gates.relay.chains_per_day). "
            "Try again tomorrow."
        )


def _create_chain(
    relay: RelayState, ledger: Ledger, policy: Policy, should_ship: bool
) -> RelayChain:
    _require_daily_quota(relay, policy)
    tasks = [task for task in ledger.tasks if task.is_open]
    if not tasks:
        raise HarnessError(
            "No task is open. Add one, or pass it as an argument: 'TITLE | accept: COMMAND'."
        )
    slug = build_ascii_slug(tasks[0].title, 30).strip("-") or "work"
    chain = RelayChain(
        id=f"{get_utc_now():%F}-{slug}-{os.urandom(2).hex()}",
        tasks=[task.id for task in tasks],
        lease_minutes=policy.gates.relay.lease_minutes,
        max_generations=policy.gates.relay.max_generations,
    )
    if should_ship:
        chain.ship = mutations.add_task(ledger, _build_ship_task(ledger, chain, policy)).id
        chain.tasks.append(chain.ship)
    relay.chains.append(chain)
    return chain


def _parse_task_argument(ledger: Ledger, text: str) -> Task:
    match = _TASK_ARGUMENT_PATTERN.fullmatch(text.strip())
    if not match or not (match["accept"] or "").strip():
        raise HarnessError(f"`{text[:80]}` has no acceptance. Write 'TITLE | accept: COMMAND'.")
    return Task(
        id=mutations.generate_task_id(ledger),
        title=match["title"],
        state="planned",
        acceptance_command=match["accept"],
    )


def _build_ship_task(ledger: Ledger, chain: RelayChain, policy: Policy) -> Task:
    def are_powers_available(*powers: str) -> bool:
        return all(
            resolve_ask_decision(decision, policy.can_ask) != "deny"
            for power, decision in policy.powers.items()
            if power in powers
        )

    if not are_powers_available("git.branch", "git.commit"):
        raise HarnessError(
            "--ship requires git.branch and git.commit, but the policy denies at least one of them."
        )
    branch = f"relay/{chain.id}"
    state_check_command = f"gh pr view {branch} --json state --jq .state | grep -qx"
    criteria = [f"Commit the work on a new branch, {branch}."]
    acceptance_command = (
        f"git rev-parse --verify --quiet refs/heads/{branch} "
        f"&& git diff --quiet {branch} -- . ':!.harnessd'"
    )
    if are_powers_available("git.push", "network.fetch"):
        criteria += [
            "Push it and open a pull request.",
            "Review the change and fix what you find, at most twice. "
            "Record each round with `harnessd relay decide`.",
        ]
        acceptance_command = f"{state_check_command} -e OPEN -e MERGED"
        if are_powers_available("git.publish"):
            criteria.append(
                "Merge it if the repository is the user's own and the review is clean; "
                "else block this task."
            )
            acceptance_command, chain.merges = f"{state_check_command} MERGED", True
    task = Task(
        id=mutations.generate_task_id(ledger),
        title=f"Ship {branch}",
        state="planned",
        acceptance_command=acceptance_command,
        criteria=criteria,
    )
    task.priority, task.dependency_ids = _SHIP_TASK_PRIORITY, list(chain.tasks)
    return task


def _plan_backlog_task(ledger: Ledger, root: str, backlog_file: str) -> None:
    """Set the highest-priority unblocked proposed task in `ledger` to `planned`.

    If no proposed task is unblocked, create a task from an open entry of `backlog_file`.
    """
    closed_ids = {task.id for task in ledger.tasks if task.state in ("done", "rejected")}
    if proposed_tasks := [
        task
        for task in ledger.tasks
        if task.state == "proposed" and closed_ids.issuperset(task.dependency_ids)
    ]:
        min(proposed_tasks, key=lambda task: task.priority).set_state("planned")
        return
    path, text = Path(root, backlog_file), ""
    if path.is_file():
        if path.stat().st_size > _MAX_BACKLOG_BYTES:
            raise HarnessError(
                f"{backlog_file} is over {_MAX_BACKLOG_BYTES >> 20} MiB. "
                "Move its closed entries elsewhere."
            )
        text = read_text_lossy(path)
    existing_titles = {task.title for task in ledger.tasks}
    matches = [
        match
        for match in _BACKLOG_ENTRY_PATTERN.finditer(text)
        if match["title"].strip() not in existing_titles
    ]
    if not matches:
        raise HarnessError(
            "The backlog is empty. "
            f"Add a task with --proposed, or an `- [open]` line to {backlog_file}."
        )
    title = min(matches, key=lambda match: not match["urgent"])["title"]
    task = Task(
        id=mutations.generate_task_id(ledger),
        title=title,
        state="planned",
        criteria=["It is fixed, and a test shows so."],
    )
    mutations.add_task(ledger, task).source = backlog_file
