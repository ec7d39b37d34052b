"""The powers that a policy configures, and the decisions allow, ask and deny."""

from collections.abc import Iterable
from typing import Literal, get_args

Decision = Literal["allow", "ask", "deny"]

Power = Literal[
    "files.read",
    "files.write",
    "files.write_outside",
    "files.delete",
    "files.lose_work",
    "secrets.read",
    "secrets.use",
    "secrets.print",
    "git.branch",
    "git.commit",
    "git.discard",
    "git.skip_hooks",
    "git.push",
    "git.publish",
    "git.force_push",
    "run.tests",
    "run.build",
    "run.install",
    "run.unknown",
    "network.fetch",
    "network.search",
    "network.send",
    "db.write",
    "deploy.staging",
    "deploy.production",
    "deploy.rollback",
    "deploy.destroy",
    "system.change",
    "unreadable",
]

POWERS: tuple[Power, ...] = get_args(Power)
STRICTNESS: dict[Decision, int] = {"allow": 0, "ask": 1, "deny": 2}


def get_strictest_decision(decisions: Iterable[Decision]) -> Decision:
    """Return the strictest of `decisions`, or "allow" if there are none."""
    return max(decisions, key=STRICTNESS.__getitem__, default="allow")


def resolve_ask_decision(decision: Decision, can_ask: bool) -> Decision:
    """Return `decision`, with `ask` replaced by `deny` unless `can_ask`."""
    return "deny" if decision == "ask" and not can_ask else decision
