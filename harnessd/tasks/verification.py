"""Task verifications in the trail. An agent can write to the ledger, but not to the trail."""

from typing import Literal

import msgspec

from harnessd.model.tasks import Ledger, ReceiptResult, Route, Task, TaskState, Tier
from harnessd.support.hashing import compute_hash
from harnessd.trail.records import Fact
from harnessd.trail.store import Trail

Verifier = Literal["daemon", "runner", "person"]
# A task's state combined with its verification. `done` occurs only if the trail is unavailable.
VerificationStatus = TaskState | Literal["verified", "hollow", "claimed", "unconfirmed"]
FINISHED_STATUSES: tuple[VerificationStatus, ...] = ("verified", "hollow", "claimed", "rejected")


class Verification(Fact, kw_only=True):
    """An observed run of an acceptance command.

    The duration, token count and retry count are the task's totals so far.
    """

    storage_key = "Verification"

    task_id: str = msgspec.field(name="task")
    task_hash: str = msgspec.field(name="digest")  # covers the task and its acceptance command
    result: ReceiptResult
    verifier: Verifier = msgspec.field(name="by")
    is_hollow: bool = msgspec.field(default=False, name="hollow")
    commit: str = ""
    tier: Tier | None = None
    route: Route | None = None
    duration_seconds: float = msgspec.field(default=0, name="seconds")
    token_count: int = msgspec.field(default=0, name="tokens")
    retry_count: int = msgspec.field(default=0, name="retries")

    @property
    def is_verified(self) -> bool:
        return self.result == "pass" and not self.is_hollow


class AcceptanceBaseline(msgspec.Struct, frozen=True):
    """A task's acceptance command at the time that work on it started."""

    command_hash: str = msgspec.field(name="acceptance")
    is_hollow: bool = msgspec.field(name="hollow")


class VerificationStore:
    def __init__(self, trail: Trail, root: str) -> None:
        self.trail, self.project_root = trail, root

    def record_verification(
        self, task: Task, verifier: Verifier, session_id: str = ""
    ) -> Verification:
        assert task.receipt
        verification = Verification(
            session_id=session_id,
            task_id=task.id,
            task_hash=_hash_task(task),
            result=task.receipt.result,
            verifier=verifier,
            is_hollow=self.ensure_baseline(task).is_hollow or bool(task.is_hollow),
            commit=task.receipt.commit,
            tier=task.tier,
            route=task.route,
            duration_seconds=task.duration_seconds,
            token_count=task.token_count,
            retry_count=task.retry_count,
        )
        self.trail.record_fact(self.project_root, verification)
        return verification

    def ensure_baseline(self, task: Task, reset: bool = False) -> AcceptanceBaseline:
        """Return the baseline of `task`, storing its current acceptance if there is none.

        `reset` replaces an existing baseline. Pass it only for a change made by the user.
        """
        baseline = (
            None
            if reset
            else self.trail.find_state(
                self.project_root, _get_baseline_key(task), AcceptanceBaseline
            )
        )
        if not baseline:
            baseline = AcceptanceBaseline(
                _hash_parts(task.acceptance_command), bool(task.is_hollow)
            )
            self.trail.put_state(self.project_root, _get_baseline_key(task), baseline)
        return baseline

    def has_acceptance_changed(self, task: Task) -> bool:
        return self.ensure_baseline(task).command_hash != _hash_parts(task.acceptance_command)

    def get_statuses(self, ledger: Ledger) -> dict[str, VerificationStatus]:
        latest_by_task_id = {
            verification.task_id: verification
            for verification in self.trail.list_facts(self.project_root, Verification)
        }
        return {
            task.id: self._compute_status(task, latest_by_task_id.get(task.id))
            for task in ledger.tasks
        }

    def _compute_status(self, task: Task, verification: Verification | None) -> VerificationStatus:
        if task.state != "done":
            return task.state
        if (
            verification
            and verification.task_hash == _hash_task(task)
            and verification.result in ("pass", "claimed")
        ):
            return (
                "claimed"
                if verification.result == "claimed"
                else "hollow"
                if verification.is_hollow
                else "verified"
            )
        if task.acceptance_command:
            return "unconfirmed"
        # The task may have had an acceptance command when work started.
        baseline = self.trail.find_state(
            self.project_root, _get_baseline_key(task), AcceptanceBaseline
        )
        return "unconfirmed" if baseline and baseline.command_hash != _hash_parts("") else "claimed"


def format_acceptance_warning(task: Task) -> str:
    return (
        f"The acceptance of {task.id} was changed after work began, so it proves nothing. "
        f"The user can set it with `harnessd task edit {task.id} --accept COMMAND`."
    )


def _get_baseline_key(task: Task) -> str:
    return f"task {_hash_parts(task.id, task.title)}"


def _hash_task(task: Task) -> str:
    return _hash_parts(
        task.id, task.title, task.acceptance_command, str(task.created_at.timestamp())
    )


def _hash_parts(*parts: str) -> str:
    return compute_hash(msgspec.json.encode(parts), 32)
