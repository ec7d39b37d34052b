"""The stored format of the task ledger. Its content is unverified: only the trail verifies."""

from collections import Counter
from datetime import UTC, datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct, field

LEDGER_FILE = "tasks.json"

Timestamp = Annotated[datetime, Meta(tz=True)]
TaskState = Literal["proposed", "planned", "in_progress", "blocked", "done", "rejected"]
Tier = Literal["T1", "T2", "T3", "T3+", "T4"]
ReceiptResult = Literal["pass", "fail", "unknown", "claimed"]


def get_utc_now() -> datetime:
    return datetime.now(UTC)


class StoredStruct(Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """Base of the stored types. Unknown keys are errors, as the next write would drop them."""


class Route(StoredStruct, kw_only=True):
    intent: str
    complexity: str
    skill: str = ""


class Receipt(StoredStruct, kw_only=True):
    """The result of one run of an acceptance command, without its output."""

    id: str
    recorded_at: Timestamp = field(name="at")
    result: ReceiptResult
    exit_code: int | None = None  # None: the command timed out, or there is no command
    duration_seconds: float = field(default=0, name="seconds")
    commit: str = ""
    changed_test_files: list[str] = field(default=[], name="tests_changed")


class Task(StoredStruct, kw_only=True):
    id: str
    title: str
    state: TaskState
    acceptance_command: str = field(default="", name="accept")  # a shell command
    criteria: list[str] = []  # prose; without a command, the task cannot be verified
    priority: int = 100  # lower values run first
    dependency_ids: list[str] = field(default=[], name="after")
    tier: Tier | None = None
    route: Route | None = None
    cited_decisions: list[str] = field(default=[], name="cites")  # ballot decisions
    notes: list[str] = []
    reason: str = ""  # why it is blocked, rejected or reopened
    # Blocked because a run made no progress. A later run retries the task.
    is_stalled: bool = field(default=False, name="stuck")
    source: str = ""  # the origin of an imported task
    created_at: Timestamp = field(default_factory=get_utc_now, name="created")
    updated_at: Timestamp = field(default_factory=get_utc_now, name="updated")
    # The first and the current transition to `in_progress`.
    started_at: Timestamp | None = field(default=None, name="started")
    resumed_at: Timestamp | None = field(default=None, name="resumed")
    base_commit: str = field(default="", name="base")  # the commit at `started_at`
    # Whether the acceptance command passed before the work started. None: it was not run.
    is_hollow: bool | None = field(default=None, name="hollow")
    duration_seconds: float = field(default=0, name="seconds")
    token_count: int = field(default=0, name="tokens")
    retry_count: int = field(default=0, name="retries")
    receipt: Receipt | None = None

    @property
    def is_open(self) -> bool:
        return self.state in ("planned", "in_progress")

    @property
    def has_started(self) -> bool:
        return self.started_at is not None or self.state in ("in_progress", "done")

    def set_state(self, state: TaskState, reason: str = "") -> None:
        """Set `state` and `reason`, and add the time spent in progress to `duration_seconds`."""
        self.updated_at = get_utc_now()
        if self.resumed_at:
            self.duration_seconds = round(
                self.duration_seconds + max((self.updated_at - self.resumed_at).total_seconds(), 0),
                1,
            )
        self.resumed_at = self.updated_at if state == "in_progress" else None
        self.started_at = self.started_at or self.resumed_at
        self.state, self.reason, self.is_stalled = state, reason, False


class Ledger(StoredStruct, kw_only=True):
    version: Literal[1]
    tasks: list[Task]

    def __post_init__(self) -> None:
        for name, count in Counter(task.id.casefold() for task in self.tasks).most_common(1):
            if count > 1:
                raise ValueError(f"{count} tasks have the id {name}")

    def find_task(self, task_id: str) -> Task | None:
        """Return the task with `task_id`, ignoring case, or None if there is none."""
        normalized_id = task_id.strip().casefold()
        return next((task for task in self.tasks if task.id.casefold() == normalized_id), None)

    def list_in_progress_tasks(self) -> list[Task]:
        """Return the tasks in progress, most recently resumed first."""
        tasks = [task for task in self.tasks if task.state == "in_progress"]
        return sorted(tasks, key=lambda task: task.resumed_at or task.updated_at, reverse=True)

    def list_ready_tasks(self) -> list[Task]:
        """Return the open tasks with no unfinished dependency, in execution order."""
        finished_ids = {task.id for task in self.tasks if task.state in ("done", "rejected")}
        tasks = [
            task
            for task in self.tasks
            if task.is_open and finished_ids.issuperset(task.dependency_ids)
        ]
        return sorted(tasks, key=lambda task: (task.state != "in_progress", task.priority))
