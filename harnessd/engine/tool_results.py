"""Detection of the files that a call changed, by comparing file stamps before and after it."""

from itertools import islice

from harnessd.credentials.redaction import mask_credentials
from harnessd.engine.call_evaluation import CallEvaluation, evaluate_call
from harnessd.engine.call_identity import compute_fingerprint
from harnessd.engine.project import ProjectRuntime
from harnessd.evaluation.policy_loader import LoadedPolicy
from harnessd.model.events import Event
from harnessd.model.tool_calls import ToolCall
from harnessd.model.verdicts import RUN_POWERS, PolicyResult
from harnessd.support.files import find_file_stamp
from harnessd.trail.records import DecisionRecord, ToolCallCompleted, WriteTarget
from harnessd.trail.session_store import SessionStore

_MAX_TARGETS = 500
_MAX_SEARCHED_RECORDS = 200


def list_write_targets(result: PolicyResult, secrets: frozenset[str]) -> list[WriteTarget]:
    """Return a WriteTarget for each of the first _MAX_TARGETS `result.written_paths`.

    A path that contains a credential or one of `secrets` is omitted.
    """
    authored_paths = set(result.authored_paths)
    storable_paths = (
        path
        for path in result.written_paths[:_MAX_TARGETS]
        if mask_credentials(path, secrets) == path
    )
    return [
        WriteTarget(path, find_file_stamp(path), path in authored_paths) for path in storable_paths
    ]


def register_pending_call(
    project: ProjectRuntime, record: DecisionRecord, evaluation: CallEvaluation
) -> None:
    """Cache `record` and `evaluation` until the call's result arrives."""
    key = record.session, record.call or record.fingerprint
    project.pending_calls.pop_value(key)
    project.pending_calls.get_or_create_value(key, lambda: (record, evaluation))


def record_tool_result(
    project: ProjectRuntime,
    loaded_policy: LoadedPolicy,
    session: SessionStore,
    event: Event,
    call: ToolCall,
) -> tuple[ToolCallCompleted, CallEvaluation]:
    """Record which files `call` changed, and return that record with the call's evaluation."""
    key = call.id or compute_fingerprint(call)
    record: DecisionRecord | None
    if pending_call := project.pending_calls.pop_value((session.session_id, key)):
        record, evaluation = pending_call
    else:  # the daemon was restarted while the call ran
        recent_records = islice(
            project.trail.iter_decisions(project.paths.root), _MAX_SEARCHED_RECORDS
        )
        record = next(
            (
                candidate
                for candidate in recent_records
                if (candidate.session, candidate.call or candidate.fingerprint)
                == (session.session_id, key)
            ),
            None,
        )
        evaluation = evaluate_call(loaded_policy, call, session.is_file_authored)
    changed_targets = [
        target
        for target in (record.targets if record else [])
        if find_file_stamp(target.path) != target.previous_stamp
    ]
    for target in changed_targets:
        if target.is_session_authored:
            session.mark_file_authored(target.path)
    completed_call = ToolCallCompleted(
        decision_id=record.id if record else "",
        tool=call.name,
        has_failed=bool(event.result and event.result.has_failed),
        changed_paths=[target.path for target in changed_targets],
        has_unknown_effects=_may_write_unlisted_files(evaluation.policy_result),
        started_at=record.ts if record else 0,
    )
    session.record_fact(completed_call)
    return completed_call, evaluation


def _may_write_unlisted_files(result: PolicyResult) -> bool:
    """Return whether the call may write files outside `result.written_paths`.

    A project's test, build and install tools write files that no argument names.
    """
    return result.has_unknown_effects or any(
        finding.power in RUN_POWERS for finding in result.findings
    )
