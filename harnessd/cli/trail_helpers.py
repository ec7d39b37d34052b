"""Look up decisions in the trail, and record the user's actions in it."""

from harnessd.model.filesystem import ProjectPaths
from harnessd.support.errors import HarnessError
from harnessd.trail.probes import exclude_probes
from harnessd.trail.records import DecisionRecord
from harnessd.trail.store import DecisionFilter, Trail
lazy from harnessd.trail.gate_log import GateLog


def require_decision_record(
    trail: Trail, paths: ProjectPaths, decision_id: str | None
) -> DecisionRecord:
    """Return the record with `decision_id`. Raise HarnessError if there is none.

    If `decision_id` is None, return the project's latest ask or deny, or else its latest decision.
    """
    if decision_id:
        record = trail.find_decision(decision_id.strip().lower())
    else:
        interventions = exclude_probes(
            trail.iter_decisions(paths.root, DecisionFilter(("ask", "deny")))
        )
        record = next(interventions, None) or next(
            exclude_probes(trail.iter_decisions(paths.root)), None
        )
    if record:
        return record
    require_working_trail(trail)
    message = (
        f"No decision has the id {decision_id}"
        if decision_id
        else f"Nothing has been decided in {paths.root} yet"
    )
    raise HarnessError(f"{message}. `harnessd log` lists the decisions.")


def require_working_trail(trail: Trail) -> None:
    if trail.database.last_error:
        raise HarnessError(
            f"{trail.database.last_error}. "
            "Check the disk, and run this outside the agent's sandbox."
        )


def record_user_action(
    trail: Trail, paths: ProjectPaths, event: str, reason: str, rule: str = ""
) -> None:
    record = DecisionRecord(
        project=paths.root, event=event, decision="allow", rule=rule, reason=reason
    )
    trail.record_decision(record)
    require_working_trail(trail)
    GateLog(paths).write_record(record)
