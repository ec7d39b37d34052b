"""Evaluation of a probe by the real pipeline, without writing the trail, log or trust state."""

import dataclasses
from typing import override

import msgspec

from harnessd.engine.pipeline import handle_event
from harnessd.engine.project import ProjectRuntime
from harnessd.evaluation.policy_loader import LoadedPolicy, PolicyLoader
from harnessd.model.events import Event
from harnessd.model.filesystem import ProjectPaths
from harnessd.model.probes import format_probe_reason
from harnessd.model.verdicts import HookResponse
from harnessd.trail.database import IN_MEMORY, TrailDatabase
from harnessd.trail.records import DecisionRecord
from harnessd.trail.store import Trail


class _InMemoryTrail(Trail):
    """An empty trail, so that no `pause` or `allow` applies."""

    def __init__(self) -> None:
        self.database = TrailDatabase(IN_MEMORY)


class _ProbePolicyLoader(PolicyLoader):
    """Loads the project's policy with `enforce` on and all gates off.

    A gate's decision depends on session state, which a probe does not have.
    """

    @override
    def load_current_policy(self) -> LoadedPolicy:
        loaded_policy = super().load_current_policy()
        gates = loaded_policy.policy.gates
        mode_off = {"mode": "off"}
        tables = {name: table.model_copy(update=mode_off) for name, table in vars(gates).items()}
        overrides = {"enforce": True, "gates": gates.model_copy(update=tables)}
        policy = loaded_policy.policy.model_copy(update=overrides)
        return dataclasses.replace(loaded_policy, policy=policy)


class _ProbeProject(ProjectRuntime):
    def __init__(self, paths: ProjectPaths) -> None:
        super().__init__(paths, _InMemoryTrail())
        self.policy_loader = _ProbePolicyLoader(paths)

    @override
    def record_decision(self, record: DecisionRecord, log_reason: str = "") -> None:
        self.trail.record_decision(record)


def handle_probe(paths: ProjectPaths, event: Event) -> HookResponse:
    """Return the response to the probe `event`, with the deciding rule prefixed to its reason."""
    project = _ProbeProject(paths)
    try:
        response = handle_event(project, event)
    finally:
        project.trail.database.close()
    reason = format_probe_reason(response.rule, response.reason)
    return msgspec.structs.replace(response, reason=reason)
