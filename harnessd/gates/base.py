"""The context that a gate receives, and the type of its handlers."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from harnessd.evaluation.policy_loader import LoadedPolicy
from harnessd.model.analysis import Analysis
from harnessd.model.events import Event, EventKind
from harnessd.model.filesystem import ProjectPaths
from harnessd.model.tool_calls import RunShell
from harnessd.model.verdicts import HookResponse, PolicyResult
from harnessd.policy.sections.base import GateSection
from harnessd.trail.records import ToolCallCompleted
from harnessd.trail.session_store import SessionStore


@dataclass
class GateContext:
    """An event, with the policy, session and analysis that a gate needs to check it."""

    event: Event
    paths: ProjectPaths
    loaded_policy: LoadedPolicy
    session: SessionStore
    analysis: Analysis  # of the event's call; empty if the event has no call
    policy_result: PolicyResult
    completed_call: ToolCallCompleted | None = None  # set only for `post_tool` events
    is_denied: bool = False  # the policy or an earlier gate has denied this call
    _memoized_results: dict[object, Any] = field(default_factory=dict)

    def memoize_result[T](self, compute: Callable[[GateContext], T]) -> T:
        """Return `compute(self)`, computed at most once per event and shared between gates."""
        if compute not in self._memoized_results:
            self._memoized_results[compute] = compute(self)
        result: T = self._memoized_results[compute]
        return result

    def has_request_type(self, *request_types: type) -> bool:
        """Return whether the event's call has a request of one of `request_types`."""
        return bool(
            self.event.call
            and any(isinstance(request, request_types) for request in self.event.call.requests)
        )

    @property
    def command_text(self) -> str:
        """The shell commands of the event's call, or an empty string if it has none."""
        requests = self.event.call.requests if self.event.call else ()
        return "\n".join(request.command for request in requests if isinstance(request, RunShell))

    @property
    def gate_sections(self) -> Mapping[str, GateSection]:
        """The policy's `[gates.NAME]` tables by name, in execution order."""
        return vars(self.loaded_policy.policy.gates)


# A handler returns its response for `block` mode. The engine applies the mode and sets `rule`.
GateHandlers = Mapping[EventKind, Callable[[GateContext], HookResponse | None]]
