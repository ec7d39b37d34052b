"""The project's chains, stored in `.harnessd/relay.json`. Only the last can be active."""

from pathlib import Path
from typing import Literal

from msgspec import field

from harnessd.model.tasks import StoredStruct, Timestamp, get_utc_now
from harnessd.support.errors import HarnessError
from harnessd.support.json_store import JsonStore
from harnessd.support.locations import get_project_file_path

HANDOFF_FILE = ".harnessd/memory/HANDOFF.md"
WaitKind = Literal["spend", "outward", "policy"]


class Generation(StoredStruct, kw_only=True):
    """One session's tenure of the lease."""

    lease: str
    claimed: Timestamp
    expires: Timestamp
    session: str = ""  # set by the daemon, which sees the session that claimed the lease
    host: str = ""
    model: str = ""
    stops: int = 0  # number of blocked Stop events
    nudges: int = 0  # number of handoff reminders


class LeaseOffer(StoredStruct, kw_only=True):
    digest: str  # hash of the successor's token
    expires: Timestamp


class PendingQuestion(StoredStruct, kw_only=True):
    kind: WaitKind
    text: str
    since: Timestamp = field(default_factory=get_utc_now)


class RelayDecision(StoredStruct, kw_only=True):
    question: str
    chosen: str
    why: str
    generation: int
    at: Timestamp = field(default_factory=get_utc_now)


class RelayAlert(StoredStruct, kw_only=True):
    text: str
    at: Timestamp = field(default_factory=get_utc_now)


class RelayChain(StoredStruct, kw_only=True):
    id: str
    tasks: list[str]
    lease_minutes: float
    max_generations: int
    created: Timestamp = field(default_factory=get_utc_now)
    ship: str = ""  # the id of the task that ships the work
    merges: bool = False  # whether that task includes the merge
    generations: list[Generation] = field(default_factory=list)  # the last one holds the lease
    offer: LeaseOffer | None = None
    paused: bool = False
    waiting: PendingQuestion | None = None
    decisions: list[RelayDecision] = field(default_factory=list)
    alerts: list[RelayAlert] = field(default_factory=list)
    ended: Literal["", "complete", "abandoned"] = ""

    @property
    def holder(self) -> Generation | None:
        return self.generations[-1] if self.generations else None

    @property
    def is_offered(self) -> bool:
        return self.offer is not None and self.offer.expires > get_utc_now()

    def get_role(self, session_id: str) -> Literal["holder", "former", ""]:
        """Return the role of `session_id`: "holder", "former", or "" for any other session."""
        if not session_id or all(
            generation.session != session_id for generation in self.generations
        ):
            return ""
        return "holder" if self.generations[-1].session == session_id else "former"

    def add_alert(self, text: str) -> bool:
        """Add an alert unless one with the same `text` exists, and return whether it was added."""
        if is_new := all(alert.text != text for alert in self.alerts):
            self.alerts.append(RelayAlert(text=text))
        return is_new

    def record_decision(self, question: str, answer: str, reason: str) -> None:
        self.decisions.append(
            RelayDecision(
                question=question, chosen=answer, why=reason, generation=len(self.generations)
            )
        )


class RelayState(StoredStruct, kw_only=True):
    version: Literal[1]
    chains: list[RelayChain]

    @property
    def active_chain(self) -> RelayChain | None:
        return self.chains[-1] if self.chains and not self.chains[-1].ended else None

    def require_active_chain(self) -> RelayChain:
        if not self.active_chain:
            raise HarnessError("No chain is active. `harnessd relay start` starts one.")
        return self.active_chain


def get_relay_store(root: str | Path) -> JsonStore[RelayState]:
    return JsonStore(
        get_project_file_path(root, "relay.json"),
        RelayState,
        lambda: RelayState(version=1, chains=[]),
    )


def find_active_chain(root: str) -> RelayChain | None:
    """Return the active chain of `root`, or None. The result is cached: do not modify it.

    This costs one `stat` while the file is unchanged.
    """
    relay = get_relay_store(root).read_cached_value()
    return relay.active_chain if relay else None


def has_lost_lease(root: str, session_id: str) -> bool:
    """Return whether `session_id` has handed off the lease, or is offering it now."""
    if not (chain := find_active_chain(root)):
        return False
    role = chain.get_role(session_id)
    return role == "former" or (role == "holder" and chain.is_offered)
