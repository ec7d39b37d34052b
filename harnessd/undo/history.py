"""A project's turns, calls and restores, and what each of them changed."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property

from harnessd.model.filesystem import ProjectPaths
from harnessd.support.errors import HarnessError
from harnessd.undo.attribution import (
    CallTargets,
    diff_call,
    diff_unfinished_call,
    remove_concurrent_changes,
)
from harnessd.undo.changes import ChangeKey, ChangeSet, diff_observations, is_same_value
from harnessd.undo.file_saver import SizeLimits
from harnessd.undo.observation import Observation, StateReader
from harnessd.undo.observer import StateObserver, add_extra_roots, load_seed, observe_project_roots
from harnessd.undo.schema import MISSING, Checkpoint, ProjectState
from harnessd.undo.snapshot_migration import convert_snapshot, iter_snapshots
from harnessd.undo.store import CheckpointStore

# For comparing with the present. A restore saves what it replaces without any limit.
_PRESENT_LIMITS = SizeLimits(max_call_bytes=256 << 20)


class History:
    """A view of the store at one moment. Hold the store's lock while using it."""

    def __init__(self, paths: ProjectPaths, store: CheckpointStore) -> None:
        self.reader = StateReader(paths, store)
        self._paths, self._store = paths, store
        self._snapshots = {snapshot.id: snapshot for _, snapshot in iter_snapshots(store)}
        self._change_sets: dict[str, ChangeSet] = {}
        self._observed_sets: dict[str, ChangeSet] = {}
        # Oldest first.
        self.checkpoints = [
            Checkpoint(
                version=1,
                id=snapshot.id,
                kind="call",
                sequence=index - len(self._snapshots),
                before="",
                created_at=snapshot.created_at,
                subject=snapshot.subject,
                ended_at=snapshot.ended_at,
                is_asked=snapshot.is_unconfirmed,
            )
            for index, snapshot in enumerate(self._snapshots.values())
        ] + store.list_checkpoints()

    def require_checkpoint(self, checkpoint_id: str) -> Checkpoint:
        for checkpoint in self.checkpoints:
            if checkpoint.id == checkpoint_id.strip().lower():
                return checkpoint
        raise HarnessError(
            f"{self._paths.root} has no checkpoint {checkpoint_id}: the call changed nothing, or "
            "it has expired. `harnessd undo --list` and `harnessd rewind --list` show the ids."
        )

    def list_later_calls(self, start: Checkpoint, is_one_turn: bool = False) -> list[Checkpoint]:
        """Return the call checkpoints at or after `start` in the same session.

        If `is_one_turn` is true, stop at the session's next turn.
        """
        end = self._find_next_turn(start) if is_one_turn else None
        return [
            checkpoint
            for checkpoint in self.checkpoints
            if (checkpoint.kind, checkpoint.session) == ("call", start.session)
            and start.sequence <= checkpoint.sequence < (end.sequence if end else math.inf)
        ]

    def list_turns(self) -> list[Checkpoint]:
        """Return the turn checkpoints, newest first.

        A session's first call counts as a turn if no turn checkpoint precedes the call.
        """
        turns, sessions = [], set()
        for checkpoint in self.checkpoints:
            is_first_call = checkpoint.kind == "call" and checkpoint.session not in sessions
            if checkpoint.before and (checkpoint.kind == "turn" or is_first_call):
                turns.append(checkpoint)
                sessions.add(checkpoint.session)
        return turns[::-1]

    def is_reverted(self, checkpoint: Checkpoint) -> bool:
        return bool(self._active_restores[checkpoint.id])

    def find_interrupted_restore(self, reverted_ids: list[str]) -> Checkpoint | None:
        """Return the latest restore if it was reverting `reverted_ids` and did not finish."""
        restores = (item for item in reversed(self.checkpoints) if item.reverted_ids)
        latest = next(restores, None)
        is_match = latest and not latest.after and latest.reverted_ids == reverted_ids
        return latest if is_match else None

    def get_changes(self, checkpoint: Checkpoint) -> ChangeSet:
        """Return the changes that are attributed to the call or restore `checkpoint`."""
        if checkpoint.id not in self._change_sets:
            observed = self._get_observed_changes(checkpoint)
            result = replace(observed, changes=dict(observed.changes))
            if checkpoint.kind == "call" and checkpoint.before:
                if checkpoint.is_background:
                    self._add_background_changes(checkpoint, result)
                others = self._list_overlapping(checkpoint)
                remove_concurrent_changes(
                    self.reader, checkpoint, result, others, self._get_observed_changes
                )
            self._change_sets[checkpoint.id] = result
        return self._change_sets[checkpoint.id]

    def get_active_changes(self, checkpoint: Checkpoint) -> ChangeSet:
        """Return the changes of `checkpoint` that no restore has reverted."""
        reverted_keys: set[ChangeKey] = set()
        for restore in self._active_restores[checkpoint.id]:
            reverted_keys.update(self.get_changes(restore).changes)
        result = self.get_changes(checkpoint)
        changes = {
            key: change for key, change in result.changes.items() if key not in reverted_keys
        }
        return replace(result, changes=changes)

    def is_confirmed(self, call: Checkpoint) -> bool:
        """Return whether `call` is known to have run, rather than possibly been declined.

        True if `call` ended, needed no permission prompt, or a deletion was observed (of a target,
        if its targets were predicted). The changes observed for a declined call are the user's own.
        """
        if call.ended_at or not call.is_asked:
            return True
        targets = CallTargets(self.reader, call)
        return any(
            change.after in (MISSING, "")
            and not change.is_creation
            and (targets.covers_key(key) or not call.is_predicted)
            for key, change in self.get_changes(call).changes.items()
        )

    def compose_calls(self, calls: Iterable[Checkpoint]) -> ChangeSet:
        """Return the net changes of the confirmed `calls`, including reverted changes."""
        result = self.compose_changes(map(self.get_changes, filter(self.is_confirmed, calls)))
        result.changes = {
            key: change
            for key, change in result.changes.items()
            if not is_same_value(self.reader, key, change.before, change.after)
        }
        return result

    def compose_changes(self, change_sets: Iterable[ChangeSet]) -> ChangeSet:
        """Return the net changes of `change_sets`, which are in chronological order."""
        result = ChangeSet()
        for change_set in change_sets:
            result.unsaved |= change_set.unsaved
            result.created_git_directories += change_set.created_git_directories
            for key, change in change_set.changes.items():
                if earlier := result.changes.get(key):
                    is_continuous = is_same_value(self.reader, key, earlier.after, change.before)
                    is_uncertain = earlier.is_uncertain or change.is_uncertain or not is_continuous
                    result.changes[key] = replace(
                        earlier, after=change.after, is_uncertain=is_uncertain
                    )
                elif (
                    key.path not in result.unsaved
                    or key.path in change_set.unsaved
                    or not change.is_creation
                ):
                    result.changes[key] = change
        return result

    def observe_present(self, checkpoint: Checkpoint) -> Observation:
        """Return a current observation of the roots in the start state of `checkpoint`."""
        before = self._store.load_value(checkpoint.before, ProjectState)
        state = self._present_state if "" in before.roots else ProjectState()
        state = add_extra_roots(
            state, self._paths, self._store, before.roots, self._disposable, _PRESENT_LIMITS, before
        )
        return self.reader.build_observation(state)

    @cached_property
    def _disposable(self) -> list[str]:
        return latest.disposable if (latest := self._store.find_latest()) else []

    @cached_property
    def _present_state(self) -> ProjectState:
        observer = StateObserver(self._paths, self._store, self._disposable, load_seed(self._store))
        return observe_project_roots(observer, self._paths, _PRESENT_LIMITS)

    @cached_property
    def _active_restores(self) -> defaultdict[str, list[Checkpoint]]:
        """A map from checkpoint ID to the finished, unreverted restores that revert that ID."""
        restores: defaultdict[str, list[Checkpoint]] = defaultdict(list)
        for checkpoint in reversed(self.checkpoints):
            if checkpoint.after and not restores[checkpoint.id]:
                for reverted_id in checkpoint.reverted_ids:
                    restores[reverted_id].append(checkpoint)
        return restores

    def _get_observed_changes(self, checkpoint: Checkpoint) -> ChangeSet:
        if checkpoint.id not in self._observed_sets:
            self._observed_sets[checkpoint.id] = self._compute_observed_changes(checkpoint)
        return self._observed_sets[checkpoint.id]

    def _compute_observed_changes(self, checkpoint: Checkpoint) -> ChangeSet:
        reader = self.reader
        if not checkpoint.before:
            return convert_snapshot(reader, self._snapshots[checkpoint.id])
        if checkpoint.kind != "call":
            # Without `after`, the restore was interrupted, and every saved value may have changed.
            after = reader.load_observation(checkpoint.after) if checkpoint.after else None
            before = reader.load_observation(checkpoint.before)
            return diff_observations(reader, before, after or self._observe_roots_only(before))
        if checkpoint.after:
            return diff_call(reader, checkpoint, reader.load_observation(checkpoint.after))
        next_turn = self._find_next_turn(checkpoint)
        end = (
            reader.load_observation(next_turn.before)
            if next_turn
            else self.observe_present(checkpoint)
        )
        later_calls = self.list_later_calls(checkpoint, is_one_turn=True)[1:]
        later_states = (reader.load_observation(call.before) for call in later_calls)
        return diff_unfinished_call(reader, checkpoint, later_states, end)

    def _observe_roots_only(self, before: Observation) -> Observation:
        """Return the present state of the repositories of `before`, with its files unobserved."""
        observer = StateObserver(self._paths, self._store, (), load_seed(self._store))
        state = observer.observe_state([], SizeLimits(), before.repositories)
        return Observation(repositories=self.reader.build_observation(state).repositories)

    def _add_background_changes(self, call: Checkpoint, result: ChangeSet) -> None:
        """Add every change made since the end of `call` to `result`, marked as uncertain."""
        if not call.after:
            return
        start = self.reader.load_observation(call.after)
        for key, change in diff_observations(
            self.reader, start, self.observe_present(call)
        ).changes.items():
            result.changes[key] = replace(
                result.changes.get(key, change), after=change.after, is_uncertain=True
            )

    def _list_overlapping(self, call: Checkpoint) -> list[Checkpoint]:
        """Return the other calls and restores that may have changed files during `call`."""
        end: float = call.end_sequence
        if call.is_background or not call.after:
            next_turn = None if call.is_background else self._find_next_turn(call)
            end = next_turn.sequence if next_turn else math.inf
        return [
            other
            for other in self.checkpoints
            if other is not call
            and other.kind != "turn"
            and other.before
            and other.sequence < end
            and max(other.sequence, other.end_sequence) > call.sequence
        ]

    def _find_next_turn(self, start: Checkpoint) -> Checkpoint | None:
        return next(
            (
                checkpoint
                for checkpoint in self.checkpoints
                if (checkpoint.kind, checkpoint.session) == ("turn", start.session)
                and checkpoint.sequence > start.sequence
            ),
            None,
        )
