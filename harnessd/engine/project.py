"""The engine's in-memory state for one project."""

from harnessd.engine.call_evaluation import CallEvaluation
from harnessd.engine.checkpoint_manager import CheckpointManager
from harnessd.evaluation.policy_loader import PolicyLoader
from harnessd.model.filesystem import ProjectPaths
from harnessd.support.lru_cache import LruCache
from harnessd.trail.gate_log import GateLog
from harnessd.trail.records import DecisionRecord
from harnessd.trail.session_store import SessionStore
from harnessd.trail.store import Trail

_MAX_CACHED_SESSIONS = 64
_MAX_PENDING_CALLS = 32


class ProjectRuntime:
    """A project's policy loader, trail, checkpoints, sessions and calls awaiting a result."""

    def __init__(self, paths: ProjectPaths, trail: Trail) -> None:
        self.paths = paths
        self.trail = trail
        self.policy_loader = PolicyLoader(paths, persist_state=True)
        self.gate_log = GateLog(paths)
        self.checkpoint_manager = CheckpointManager(paths)
        self.pending_calls: LruCache[tuple[DecisionRecord, CallEvaluation]] = LruCache(
            _MAX_PENDING_CALLS
        )
        self._sessions: LruCache[SessionStore] = LruCache(_MAX_CACHED_SESSIONS)

    def get_session(self, session_id: str) -> SessionStore:
        return self._sessions.get_or_create_value(
            session_id, lambda: SessionStore(self.trail, self.paths.root, session_id)
        )

    def record_decision(self, record: DecisionRecord, log_reason: str = "") -> None:
        """Write `record` to the trail and to gate.log.

        A non-empty `log_reason` replaces `record.reason` in gate.log only.
        """
        self.trail.record_decision(record)
        self.gate_log.write_record(record, log_reason)
