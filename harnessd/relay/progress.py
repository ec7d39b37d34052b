"""Compute a chain's progress, and format the prompts for its lease holder."""

from collections.abc import Mapping

from msgspec import Struct

from harnessd.model.tasks import Ledger, Task
from harnessd.relay.state import HANDOFF_FILE, RelayChain
from harnessd.tasks.prompt_text import format_task_summary
from harnessd.tasks.verification import FINISHED_STATUSES, VerificationStatus

_MAX_RECENT_DECISIONS = 10


class ChainProgress(Struct, frozen=True):
    tasks: list[Task]
    missing_ids: list[str]  # ids of the chain that are no longer in the ledger
    unfinished_tasks: list[Task]
    ready_tasks: list[Task]

    @property
    def is_complete(self) -> bool:
        return bool(self.tasks) and not (self.unfinished_tasks or self.missing_ids)


def compute_chain_progress(
    chain: RelayChain, ledger: Ledger, statuses: Mapping[str, VerificationStatus]
) -> ChainProgress:
    """Return the tasks of `chain` in `ledger`, grouped by their entries in `statuses`.

    A chain includes the tasks that were open when it started, and tasks planned while the chain is
    active.
    """
    initial_ids = set(chain.tasks)
    tasks = [
        task
        for task in ledger.tasks
        if task.id in initial_ids
        or (not chain.ended and task.created_at > chain.created and task.state != "proposed")
    ]
    chain_task_ids = {task.id for task in tasks}
    unfinished_tasks = [
        task for task in tasks if statuses[task.id] not in (*FINISHED_STATUSES, "done")
    ]
    ready_tasks = [task for task in unfinished_tasks if task.state == "done"] + [
        task for task in ledger.list_ready_tasks() if task.id in chain_task_ids
    ]
    return ChainProgress(tasks, sorted(initial_ids - chain_task_ids), unfinished_tasks, ready_tasks)


def format_next_task_prompt(progress: ChainProgress, root: str, program: str) -> list[str]:
    task = progress.ready_tasks[0]
    verify_instruction = f"`{program} task verify {task.id}` in a call of its own"
    instruction_by_state = {
        "done": f"The ledger marks {task.id} as done, but harnessd did not see it pass. "
        f"Run {verify_instruction}.",
        "in_progress": f"Finish {task.id}, then run {verify_instruction}.",
    }
    return [
        f"The relay has {len(progress.unfinished_tasks)} of {len(progress.tasks)} tasks left. "
        + instruction_by_state.get(
            task.state,
            f"Run `{program} task start {task.id}`, do the work, then run {verify_instruction}.",
        ),
        *format_task_summary(task, root),
        format_unattended_guidance(program),
    ]


def format_unattended_guidance(program: str) -> str:
    return (
        "Take the default on open choices and record it: "
        f"`{program} relay decide QUESTION --chosen ANSWER --why REASON`. "
        "Wait for the user only for spending, an outward action or a question that the policy "
        "asks: "
        f"`{program} relay pause --waiting spend|outward|policy --question TEXT`."
    )


def format_handoff_prompt(token_count: int, program: str) -> str:
    return (
        f"This session's context holds {token_count} tokens, so hand the relay over now. "
        f"Wait for running subagents, then write {HANDOFF_FILE}: what is done, what is half done, "
        f"review rounds so far, and the next step. Then run `{program} relay handoff`."
    )


def format_recent_decisions(chain: RelayChain) -> list[str]:
    return [
        f"{decision.question} -> {decision.chosen} ({decision.why})"
        for decision in chain.decisions[-_MAX_RECENT_DECISIONS:]
    ]
