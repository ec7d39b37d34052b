"""Decide which of the changes observed during a call are the call's own."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from harnessd.support.paths import is_within_directory, iter_ancestors
from harnessd.undo.changes import Change, ChangeKey, ChangeSet, diff_observations, is_same_value
from harnessd.undo.observation import Observation, StateReader
from harnessd.undo.schema import MISSING, Checkpoint, PathState

# The reported start of a call is late by the time that the host takes to start the next hook.
_START_MARGIN_SECONDS = 0.25
_CTIME_MARGIN_SECONDS = 2
_MAX_COMPARED_BYTES = 16 << 20


class CallTargets:
    """The paths that the analysis expected a call to change."""

    def __init__(self, reader: StateReader, call: Checkpoint) -> None:
        self._paths = set(map(reader.resolve_name, call.targets))
        self._ancestors = {ancestor for path in self._paths for ancestor in iter_ancestors(path)}

    def covers_key(self, key: ChangeKey) -> bool:
        """Return whether `key` is a file key for a target or a target's descendant or ancestor."""
        return key.kind == "file" and (
            key.path in self._ancestors or not self._paths.isdisjoint(iter_ancestors(key.path))
        )


def diff_call(reader: StateReader, call: Checkpoint, after: Observation) -> ChangeSet:
    """Return the changes between the start state of `call` and the observation `after`.

    Changes that are known to predate the execution of `call` are excluded.
    """
    state_hashes = [call.before, *(state_hash for _, state_hash in call.interim_states)]
    if call.started_at is not None:
        state_hashes = [_find_start_state(reader, call, call.started_at, after)]
    before, *interim_observations = map(reader.load_observation, state_hashes)
    result = diff_observations(reader, before, after)
    targets = CallTargets(reader, call)
    if interim_observations:
        _apply_interim_states(reader, call, result, [before, *interim_observations], after)
    checkout = reader.resolve_name(call.checkout)
    for key, change in list(result.changes.items()):
        if targets.covers_key(key):
            continue
        if _precedes_call(change, call):
            del result.changes[key]
        elif call.is_predicted or not (
            is_within_directory(key.path, checkout) or key.kind != "file" or "/.git/" in key.path
        ):
            result.changes[key] = replace(change, is_uncertain=True)
    return result


def diff_unfinished_call(
    reader: StateReader, call: Checkpoint, later_states: Iterable[Observation], end: Observation
) -> ChangeSet:
    """Return the possible changes of a `call` that has no end state, marked as uncertain.

    The start state is compared with `end`. `later_states` are the observations before `end`; they
    reveal the changes that later calls reverted.
    """
    result, targets = diff_call(reader, call, end), CallTargets(reader, call)
    for state in later_states:
        for key, change in diff_call(reader, call, state).changes.items():
            is_observed = (
                change.after is not None if key.kind == "file" else key.path in state.repositories
            )
            if is_observed:
                result.changes.setdefault(key, replace(change, after=change.before))
    target_inodes = {
        _get_shared_inode(change)
        for key, change in result.changes.items()
        if targets.covers_key(key)
    } - {None}
    result.changes = {
        key: replace(change, is_uncertain=True)
        for key, change in result.changes.items()
        if not call.is_predicted
        or targets.covers_key(key)
        or _get_shared_inode(change) in target_inodes
        or _is_mode_change(change)  # the analysis does not list these paths as targets
    }
    return result


def _is_mode_change(change: Change) -> bool:
    old, new = change.before, change.after
    return (
        isinstance(old, PathState)
        and isinstance(new, PathState)
        and old.kind == new.kind
        and old.mode != new.mode
        and (old.is_directory or old.content == new.content)
    )


def _get_shared_inode(change: Change) -> int | None:
    """Return the inode of a file that had other hard links before `change`."""
    state = change.before
    if isinstance(state, PathState) and state.link_count > 1 and state.stamp:
        return state.stamp[0]
    return None


def _find_start_state(
    reader: StateReader, call: Checkpoint, started_at: float, after: Observation
) -> str:
    """Return the hash of the last state that was observed before `call` began to execute."""
    states = [(call.created_at, call.before), *call.interim_states]
    index = sum(time < started_at - _START_MARGIN_SECONDS for time, _ in call.interim_states)
    # A late completion event also delays `started_at`. A recent state that already contains all
    # the changes is more likely to follow the call than to precede it.
    if index and states[index][0] > started_at - _CTIME_MARGIN_SECONDS:
        previous, latest = (
            reader.load_observation(item) for _, item in states[index - 1 : index + 1]
        )
        targets, keys = (
            CallTargets(reader, call),
            diff_observations(reader, previous, latest).changes,
        )
        is_plausible = not call.is_predicted or any(map(targets.covers_key, keys))
        if is_plausible and not diff_observations(reader, latest, after).changes:
            index -= 1
    return states[index][1]


def _precedes_call(change: Change, call: Checkpoint) -> bool:
    """Return whether `change` was made during the permission prompt for `call`.

    The file's ctime must be after `call.created_at`, and more than _CTIME_MARGIN_SECONDS before
    `call.started_at`.
    """
    stamp = change.after.stamp if isinstance(change.after, PathState) else ()
    # A fifth field is a database's log, which changes without the database's own ctime.
    return (
        len(stamp) == 4
        and stamp[3] / 1e9 < (call.started_at or 0) - _CTIME_MARGIN_SECONDS
        and stamp[3] / 1e9 > call.created_at
    )


def _apply_interim_states(
    reader: StateReader,
    call: Checkpoint,
    result: ChangeSet,
    observations: list[Observation],
    after: Observation,
) -> None:
    """Update `result` for the files that the user saved during the permission prompt.

    The host reported no start time for `call`, so the interim `observations` may also contain
    changes made by `call`.
    """
    targets = CallTargets(reader, call)
    initial_changes = dict(result.changes)
    for observation in observations[1:]:
        remaining_changes = diff_observations(reader, observation, after).changes
        has_started = any(
            targets.covers_key(key) and key not in remaining_changes for key in initial_changes
        )
        for key, change in remaining_changes.items():
            initial = initial_changes.get(key)
            is_deleted = change.after == MISSING
            if change.is_creation or (
                initial and is_same_value(reader, key, initial.before, change.before)
            ):
                continue
            if is_deleted and (initial or targets.covers_key(key)):
                result.changes[key] = change
            elif not _is_partial_output(reader, key, change) and (
                initial or targets.covers_key(key)
            ):
                result.changes[key] = replace(change, is_uncertain=True)
        for key in initial_changes.keys() - remaining_changes.keys():
            if key in result.changes and not targets.covers_key(key):
                if call.is_predicted and not has_started:
                    del result.changes[key]
                elif not call.is_predicted and key.kind == "file" and remaining_changes:
                    result.changes[key] = replace(result.changes[key], is_uncertain=True)


def _is_partial_output(reader: StateReader, key: ChangeKey, change: Change) -> bool:
    """Return whether `change.before` may be a prefix of `change.after`, written by the call."""
    old, new = change.before, change.after
    if (
        not (isinstance(old, PathState) and isinstance(new, PathState))
        or new.size > _MAX_COMPARED_BYTES
    ):
        return True
    return old.size <= new.size and (reader.find_bytes(key.path, new) or b"").startswith(
        reader.find_bytes(key.path, old) or b""
    )


def remove_concurrent_changes(
    reader: StateReader,
    call: Checkpoint,
    result: ChangeSet,
    others: Sequence[Checkpoint],
    get_changes: Callable[[Checkpoint], ChangeSet],
) -> None:
    """Remove from `result` the changes that the concurrent calls `others` provably made.

    A change that either `call` or one of `others` may have made is marked as uncertain.
    """
    targets, checkout = CallTargets(reader, call), reader.resolve_name(call.checkout)
    earlier_keys: set[ChangeKey] = set()  # changed before the first of `others` that changed them
    for other in others:
        other_targets, other_checkout = (
            CallTargets(reader, other),
            reader.resolve_name(other.checkout),
        )
        other_keys = get_changes(other).changes if other.after else None
        for key, change in list(result.changes.items()):
            if not (other_targets.covers_key(key) if other_keys is None else key in other_keys):
                continue
            is_ours, is_theirs = targets.covers_key(key), other_targets.covers_key(key)
            if is_ours == is_theirs and checkout != other_checkout:
                nearest = next(
                    (
                        path
                        for path in iter_ancestors(key.path)
                        if path in (checkout, other_checkout)
                    ),
                    None,
                )
                is_ours, is_theirs = nearest == checkout, nearest == other_checkout
            elif not (is_ours or is_theirs):
                is_ours = other.is_predicted and not call.is_predicted
                is_theirs = other.kind != "call" or (call.is_predicted and not other.is_predicted)
            their_change = other_keys[key] if other_keys else None
            if their_change and other.sequence > call.sequence and not call.after:
                # The end of `call` is unknown, and it may have changed `key` before `other` began.
                if not is_same_value(reader, key, change.before, their_change.before):
                    earlier_keys.add(key)
                is_ours |= key in earlier_keys
            if is_theirs and not is_ours:
                del result.changes[key]
            elif is_theirs or not is_ours:
                result.changes[key] = replace(change, is_uncertain=True)
