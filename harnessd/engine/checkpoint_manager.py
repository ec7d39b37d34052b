"""Take one project's checkpoints in the daemon: at each prompt, and around each changing call."""

import contextlib
import logging
import math
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property

from harnessd.engine.checkpoint_scope import (
    CheckpointScope,
    find_checkpoint_scope,
    find_outermost_missing,
    has_background_job,
)
from harnessd.engine.question_watcher import QuestionWatcher
from harnessd.engine.undo_hint import CheckpointResult, describe_checkpoint
from harnessd.gates.base import GateContext
from harnessd.model.filesystem import LimitExceededError, ProjectPaths
from harnessd.policy.schema import Policy
from harnessd.support.errors import HarnessError
from harnessd.support.paths import is_within_directory, iter_ancestors
from harnessd.trail.records import DecisionRecord
from harnessd.undo.file_saver import SizeLimits
from harnessd.undo.names import build_name, resolve_name
from harnessd.undo.observer import ProjectObserver, add_extra_roots
from harnessd.undo.pruning import prune_store
from harnessd.undo.schema import Checkpoint, CheckpointError, ProjectState
from harnessd.undo.store import CheckpointStore
from harnessd.undo.store_lookup import open_store

# Together these stay below the shim's timeout of 10 seconds.
_PROJECT_TIMEOUT_SECONDS, _TARGETS_TIMEOUT_SECONDS = 5, 3
_BYTES_PER_MB = 1 << 20
_SECONDS_PER_DAY = 86_400
_PRUNE_INTERVAL_SECONDS = 3600
_MAX_INTERIM_STATES = 100
_EMPTY_STATE = ProjectState()


class CheckpointManager:
    """No method raises. A failure is reported in the result, and the next call tries again."""

    def __init__(self, paths: ProjectPaths) -> None:
        self._paths, self._created_at = paths, time.time()
        # A scan that outlasts its hook continues here, so that the next one finds its work done.
        self._project_executor = ThreadPoolExecutor(1)
        self._targets_executor = ThreadPoolExecutor(4)
        self._update_lock = threading.Lock()
        self._questions = QuestionWatcher(self._observe_question)
        self._policy: Policy
        self._stored_bytes, self._pruned_at = 0, -math.inf
        self._reported_error = ""

    def prepare_session(self, policy: Policy) -> None:
        """Start the initial project scan in the background if `policy` enables checkpoints."""
        if self._apply_policy(policy):
            self._project_executor.submit(self._scan_project)

    def record_turn(self, context: GateContext, record: DecisionRecord) -> str:
        """Save a turn checkpoint for a user prompt, under the ID of `record`.

        Return a notice for the user if saving fails with a new error, and otherwise "".
        """
        self.close_questions(record.session)
        if not (context.event.is_from_user and self._apply_policy(context.loaded_policy.policy)):
            return ""
        try:
            with self._store.acquire_lock():
                sequence, state = self._store.allocate_sequence(), self._observe_project()
                checkpoint = Checkpoint(
                    version=1,
                    id=record.id,
                    kind="turn",
                    sequence=sequence,
                    before=self._store.add_value(state),
                    session=record.session,
                )
                self._store.save_checkpoint(checkpoint)
        except Exception as error:
            return self.pop_notice(_format_error(error))
        self._prune_if_due()
        return ""

    def record_call(self, context: GateContext, record: DecisionRecord) -> CheckpointResult:
        """Take the checkpoint of the call in `context`, under the ID of `record`."""
        if not self._apply_policy(context.loaded_policy.policy):
            return CheckpointResult()
        try:
            if not (scope := find_checkpoint_scope(context)):
                return CheckpointResult()
            with self._store.acquire_lock():
                result = self._save_call(scope, record)
        except Exception as error:
            self._pruned_at = -math.inf  # the next prune deletes the partial checkpoint
            has_loss = bool(context.policy_result.data_loss_effects)
            result = CheckpointResult(error=_format_error(error), has_unsaved_loss=has_loss)
        self._prune_if_due()
        return result

    def apply_decision(self, result: CheckpointResult, record: DecisionRecord) -> None:
        """Update the checkpoint in `result` according to `record.decision`.

        On `deny`, delete the checkpoint. On `ask`, watch the project for changes while the
        permission prompt is pending.
        """
        if not result.checkpoint_id or record.decision == "allow":
            return
        with contextlib.suppress(OSError), self._update_lock:
            checkpoint = self._store.find_checkpoint(record.id)
            if checkpoint and record.decision == "deny":
                self._store.get_checkpoint_path(record.id).unlink()
            elif checkpoint:
                self._questions.open_question(record.id, record.session)
                if not checkpoint.is_asked:
                    checkpoint.is_asked = True
                    self._store.save_checkpoint(checkpoint)

    def finish_call(self, context: GateContext, checkpoint_id: str) -> None:
        """Store the post-call project state in the checkpoint `checkpoint_id`.

        Discard the checkpoint if the call changed nothing.
        """
        ended_at, result, policy_result = time.time(), context.event.result, context.policy_result
        if not (checkpoint_id and (policy_result.is_mutating or policy_result.has_unknown_effects)):
            return
        self._questions.close_question(checkpoint_id)
        if not self._apply_policy(context.loaded_policy.policy):
            return
        # Without `after`, a restore compares the checkpoint with the present.
        with contextlib.suppress(OSError), self._store.acquire_lock():
            if not (checkpoint := self._store.find_checkpoint(checkpoint_id)):
                return
            with contextlib.suppress(HarnessError, OSError):
                checkpoint.after = self._observe_roots(checkpoint)
            checkpoint.end_sequence, checkpoint.ended_at = self._store.allocate_sequence(), ended_at
            checkpoint.is_background = has_background_job(context)
            # A restart of the daemon delays the event, so the duration does not give the start.
            is_restarted = checkpoint.created_at < self._created_at
            if result and result.duration_seconds is not None and not is_restarted:
                checkpoint.started_at = ended_at - result.duration_seconds
            with self._update_lock:
                if checkpoint.after == checkpoint.before and not (
                    checkpoint.is_background or checkpoint.interim_states
                ):
                    self._store.get_checkpoint_path(checkpoint_id).unlink()
                else:
                    self._store.save_checkpoint(checkpoint)
        self._prune_if_due()

    def close_questions(self, session: str) -> None:
        self._questions.close_session_questions(session)

    def pop_notice(self, error: str) -> str:
        """Return a user notice for the checkpoint failure `error`, and mark it reported.

        Return "" if `error` is empty or equals the previously reported error.
        """
        is_new, self._reported_error = error != self._reported_error, error
        return (
            f"No checkpoint was taken, so changes may not be undoable: {error}."
            if error and is_new
            else ""
        )

    @cached_property
    def _store(self) -> CheckpointStore:
        return open_store(self._paths)

    @cached_property
    def _observer(self) -> ProjectObserver:
        return ProjectObserver(self._paths, self._store)

    @property
    def _limits(self) -> SizeLimits:
        undo = self._policy.undo
        return SizeLimits(undo.max_call_mb * _BYTES_PER_MB, undo.max_total_mb * _BYTES_PER_MB)

    def _apply_policy(self, policy: Policy) -> bool:
        """Store `policy` as the active policy, and return whether it enables checkpoints."""
        self._policy = policy
        return policy.undo.enabled

    def _save_call(self, scope: CheckpointScope, record: DecisionRecord) -> CheckpointResult:
        root, state, error = self._paths.root, _EMPTY_STATE, ""
        sequence = self._store.allocate_sequence()
        if scope.is_whole_project:
            try:
                state = self._observe_project()
            except (HarnessError, OSError) as project_error:
                if not scope.targets:
                    raise
                error = _format_error(project_error)
        candidates = [*scope.targets, *(scope.other_checkouts if not error else ())]
        state = self._add_roots(state, self._iter_unobserved_names(state, candidates))
        checkpoint = Checkpoint(
            version=1,
            id=record.id,
            kind="call",
            sequence=sequence,
            before=self._store.add_value(state),
            session=record.session,
            subject=record.subject or record.tool,
            targets=[build_name(path, root) for path in scope.targets],
            is_predicted=scope.is_predicted,
            checkout=build_name(scope.checkout_root, root),
            is_asked=record.decision == "ask",
        )
        self._store.save_checkpoint(checkpoint)
        return describe_checkpoint(record.id, state, scope, self._paths, error)

    def _iter_unobserved_names(self, state: ProjectState, paths: list[str]) -> Iterable[str]:
        """Yield the names of the additional snapshot roots needed to cover `paths`.

        Skip paths that `state` already covers, and the home directory and its ancestors.
        """
        root = self._paths.root
        observed_roots = {resolve_name(name, root) for name in state.roots}
        omitted_paths = {resolve_name(name, root) for name in state.omissions}
        for path in sorted(set(paths)):
            ancestors = list(iter_ancestors(path))
            is_observed = not observed_roots.isdisjoint(ancestors) and omitted_paths.isdisjoint(
                ancestors[1:]
            )
            if not (is_observed or is_within_directory(self._paths.home, path)):
                observed_roots.add(new_root := find_outermost_missing(path))
                yield build_name(new_root, root)

    def _observe_roots(self, checkpoint: Checkpoint) -> str:
        """Snapshot the roots of `checkpoint.before` again, and return the new state's hash."""
        before = self._store.load_value(checkpoint.before, ProjectState)
        state = self._observe_project() if "" in before.roots else _EMPTY_STATE
        return self._store.add_value(self._add_roots(state, before.roots, before))

    def _observe_question(self, checkpoint_id: str) -> bool:
        """Add the current state to the checkpoint `checkpoint_id` if the state has changed.

        Return True while the permission prompt is pending, and False if the call has ended, the
        checkpoint is missing or an error occurs.
        """
        with contextlib.suppress(Exception):
            if (
                checkpoint := self._store.find_checkpoint(checkpoint_id)
            ) and not checkpoint.ended_at:
                with self._store.acquire_lock():
                    state_hash = self._observe_roots(checkpoint)
                    with self._update_lock:
                        self._add_interim_state(checkpoint_id, state_hash)
                return True
        return False

    def _add_interim_state(self, checkpoint_id: str, state_hash: str) -> None:
        checkpoint = self._store.find_checkpoint(checkpoint_id)
        if checkpoint and not checkpoint.ended_at and state_hash != checkpoint.state_hashes[-1]:
            checkpoint.interim_states = [
                *checkpoint.interim_states[1 - _MAX_INTERIM_STATES :],
                (time.time(), state_hash),
            ]
            self._store.save_checkpoint(checkpoint)

    def _observe_project(self) -> ProjectState:
        return _run_with_timeout(
            self._project_executor, self._scan_project, _PROJECT_TIMEOUT_SECONDS
        )

    def _scan_project(self) -> ProjectState:
        with self._store.acquire_lock():
            return self._observer.observe_project(list(self._policy.disposable), self._limits)

    def _add_roots(
        self, state: ProjectState, names: Iterable[str], seed: ProjectState = _EMPTY_STATE
    ) -> ProjectState:
        if not (new_names := [name for name in names if name not in state.roots]):
            return state
        arguments = self._paths, self._store, new_names, self._policy.disposable, self._limits, seed
        return _run_with_timeout(
            self._targets_executor,
            lambda: add_extra_roots(state, *arguments),
            _TARGETS_TIMEOUT_SECONDS,
        )

    def _prune_if_due(self) -> None:
        # The newest checkpoint alone may exceed the limit, and pruning again would not help.
        threshold_bytes = self._limits.max_total_bytes
        if self._stored_bytes > threshold_bytes:
            threshold_bytes = self._stored_bytes * 1.1
        is_full = self._stored_bytes + self._store.added_bytes > threshold_bytes
        if is_full or time.monotonic() - self._pruned_at > _PRUNE_INTERVAL_SECONDS:
            self._project_executor.submit(self._prune_checkpoints)

    def _prune_checkpoints(self) -> None:
        expired_before = time.time() - self._policy.undo.max_age_days * _SECONDS_PER_DAY
        stored_bytes = prune_store(self._store, expired_before, self._limits.max_total_bytes)
        if stored_bytes is not None:
            self._stored_bytes, self._pruned_at = stored_bytes, time.monotonic()
            self._store.added_bytes = 0


def _run_with_timeout[T](
    executor: ThreadPoolExecutor, function: Callable[[], T], timeout_seconds: float
) -> T:
    future = executor.submit(function)
    try:
        return future.result(timeout_seconds)
    except TimeoutError:
        future.cancel()
        raise CheckpointError(f"saving takes more than {timeout_seconds} seconds") from None


def _format_error(error: Exception) -> str:
    if isinstance(error, OSError):
        return f"saving failed ({error.strerror})"
    if isinstance(error, LimitExceededError):
        return f"it is {error}"
    if isinstance(error, HarnessError):
        return str(error)
    logging.error("saving failed", exc_info=error)
    return f"saving failed because of a bug ({type(error).__name__})"
