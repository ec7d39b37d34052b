"""Delete a store's oldest checkpoints, and the objects that no remaining one refers to."""

import contextlib
import fcntl
import json
import os
import shutil
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal

from harnessd.support.expiry import ExpiryRule, update_expiry_rule
from harnessd.undo.schema import (
    Checkpoint,
    CheckpointError,
    LatestState,
    PathState,
    ProjectState,
    RepositoryState,
)
from harnessd.undo.snapshot_schema import Snapshot
from harnessd.undo.store import CheckpointStore, decode_json

CLOCK_HISTORY_FILE = "clock.json"
# A store that exceeds its size limit is pruned to this fraction of the limit.
_PRUNE_TARGET_RATIO = 0.8
_LOCK_POLL_SECONDS = 0.005

# An object's type and hash. The type matters, because a file can have the same bytes as a tree.
type _Reference = tuple[Literal["state", "repository", "tree", "data"], str]


@dataclass(frozen=True)
class _Record:
    """A file that keeps objects from being deleted."""

    path: Path
    size: int
    created_at: float
    sequence: int = 0
    references: Iterable[_Reference] = ()
    has_unknown_format: bool = False  # a newer version wrote it, so it may refer to any object


class _ObjectGraph:
    """The references between a store's objects. They are immutable, so each is read only once."""

    def __init__(self, store: CheckpointStore) -> None:
        self._store = store
        self._list_children = cache(self._read_children)

    def collect_hashes(self, record: _Record, visited: set[_Reference]) -> set[str]:
        """Return the object hashes reachable from `record`, skipping references in `visited`.

        Each traversed reference is added to `visited`.
        """
        hashes, pending = set(), list(record.references)
        while pending:
            if (reference := pending.pop()) not in visited:
                visited.add(reference)
                hashes.add(reference[1])
                if reference[0] != "data":
                    with contextlib.suppress(CheckpointError):  # a damaged object has no children
                        pending += self._list_children(reference)
        return hashes

    def _read_children(self, reference: _Reference) -> list[_Reference]:
        object_type, object_hash = reference
        if object_type == "repository":
            repository = self._store.load_value(object_hash, RepositoryState)
            return [("data", item) for item in (*repository.index, *repository.packs)]
        children: list[_Reference] = []
        if object_type == "state":
            state = self._store.load_value(object_hash, ProjectState)
            children += (("repository", item) for item in state.repositories.values())
            entries = list(state.roots.values())
        else:
            entries = [*self._store.load_entries(PathState("directory", (object_hash,))).values()]
        for entry in entries:
            if entry.is_stored:
                children += (("data", item) for item in entry.content)
            elif entry.kind == "directory":
                children += (("tree", item) for item in entry.content)
        return children


def prune_store(
    store: CheckpointStore, expired_before: float, max_bytes: float, timeout_seconds: float = 0
) -> int | None:
    """Delete expired records from `store`, then the oldest until it fits in `max_bytes`.

    A record is expired if it was created before the timestamp `expired_before` and earlier clock
    readings confirm its age. Return the number of bytes retained, or None if the store is still
    locked after `timeout_seconds`.
    """
    if not store.directory.is_dir():
        return 0
    graph = _ObjectGraph(store)
    if timeout_seconds:  # read the graph first, so that no hook waits for that behind the lock
        visited: set[_Reference] = set()
        for record in _list_records(store):
            graph.collect_hashes(record, visited)
    with contextlib.suppress(BlockingIOError), acquire_exclusive_lock(store, timeout_seconds):
        records = _list_records(store)
        rule = _update_rule(store, records, expired_before)
        retained_bytes = _delete_excess(store, graph, records, rule, max_bytes)
        for path in (*store.directory.glob(".*"), *store.checkpoints_directory.glob(".*")):
            path.unlink(missing_ok=True)  # a temporary file of an interrupted write
        return retained_bytes
    return None


def has_expired_records(store: CheckpointStore, expired_before: float) -> bool:
    """Return whether `store` has a record that `prune_store` would delete as expired.

    `expired_before` is the cutoff timestamp. This also records a clock reading.
    """
    records = _list_records(store)
    rule = _update_rule(store, records, expired_before)
    return len(_select_unexpired(store, records, rule)) < len(records)


def delete_store_if_empty(store: CheckpointStore) -> None:
    with contextlib.suppress(BlockingIOError), acquire_exclusive_lock(store, 0):
        if not _list_records(store):
            shutil.rmtree(store.directory)


@contextlib.contextmanager
def acquire_exclusive_lock(store: CheckpointStore, timeout_seconds: float) -> Iterator[None]:
    """Hold an exclusive lock on `store`.

    Raise BlockingIOError if the lock is not acquired within `timeout_seconds`.
    """
    deadline = time.monotonic() + timeout_seconds
    with contextlib.ExitStack() as stack:
        while True:
            try:
                stack.enter_context(store.acquire_lock(fcntl.LOCK_EX | fcntl.LOCK_NB))
                break
            except BlockingIOError:
                if time.monotonic() >= deadline:
                    raise
                time.sleep(_LOCK_POLL_SECONDS)
        yield


def _update_rule(
    store: CheckpointStore, records: list[_Record], expired_before: float
) -> ExpiryRule:
    reading, last_sequence = time.time(), max((item.sequence for item in records), default=0)
    history_path = store.directory / CLOCK_HISTORY_FILE
    return update_expiry_rule(history_path, reading, reading - expired_before, last_sequence)


def _select_unexpired(
    store: CheckpointStore, records: list[_Record], rule: ExpiryRule
) -> list[_Record]:
    """Return the `records` that have not expired under `rule`.

    The record of the latest state is kept as long as any other record is kept.
    """
    unexpired = [item for item in records if not rule.is_expired(item.created_at, item.sequence)]
    if unexpired and records[0].path == store.latest_path and unexpired[0] is not records[0]:
        unexpired.insert(0, records[0])
    return unexpired


def _delete_excess(
    store: CheckpointStore,
    graph: _ObjectGraph,
    records: list[_Record],
    rule: ExpiryRule,
    max_bytes: float,
) -> int:
    """Delete the `records` that `rule` expires, and the oldest ones beyond `max_bytes`.

    Also delete unreferenced objects. Return the number of bytes retained.
    """
    sizes = {entry.name: entry.stat().st_size for entry in os.scandir(store.objects_directory)}
    if sum(sizes.values()) + sum(record.size for record in records) > max_bytes:
        max_bytes *= _PRUNE_TARGET_RATIO
    unexpired = _select_unexpired(store, records, rule)
    # The latest state and the newest checkpoint are kept whatever their size.
    min_count = 1 + any(record.path == store.latest_path for record in unexpired)
    visited: set[_Reference] = set()
    referenced_hashes: set[str] = set()
    retained: list[_Record] = []
    retained_bytes = 0
    for record in unexpired:
        new_hashes = graph.collect_hashes(record, visited) - referenced_hashes
        added_bytes = record.size + sum(sizes.get(item, 0) for item in new_hashes)
        if len(retained) >= min_count and retained_bytes + added_bytes > max_bytes:
            break
        retained.append(record)
        referenced_hashes |= new_hashes
        retained_bytes += added_bytes
    # Records go first, so that an interruption leaves none without its objects.
    for path in {record.path for record in records} - {record.path for record in retained}:
        path.unlink(missing_ok=True)
    if not any(record.has_unknown_format for record in retained):
        for object_hash in sizes.keys() - referenced_hashes:
            Path(store.get_object_path(object_hash)).unlink(missing_ok=True)
    return retained_bytes


def _list_records(store: CheckpointStore) -> list[_Record]:
    """Return the latest state, then the checkpoints and snapshots, newest first.

    Raise OSError if one cannot be read: skipping it would delete its objects.
    """
    checkpoints = _read_records(store.checkpoints_directory, Checkpoint)
    checkpoints.sort(key=lambda record: (record.has_unknown_format, record.sequence))
    snapshots = _read_records(store.directory / "snapshots", Snapshot)
    latest = _read_record(store.latest_path, LatestState)
    return [*filter(None, [latest]), *reversed(checkpoints), *reversed(snapshots)]


def _read_records(directory: Path, record_type: type[Checkpoint | Snapshot]) -> list[_Record]:
    try:
        names = sorted(os.listdir(directory))  # `glob` would hide an OSError
    except FileNotFoundError:
        return []
    paths = (directory / name for name in names if name.endswith(".json") and name[0] != ".")
    return [record for path in paths if (record := _read_record(path, record_type))]


def _read_record(
    path: Path, record_type: type[Checkpoint | Snapshot | LatestState]
) -> _Record | None:
    try:
        data, modified_at = path.read_bytes(), path.stat().st_mtime
        value = decode_json(data, record_type)
    except FileNotFoundError:
        return None
    except json.JSONDecodeError, UnicodeDecodeError:  # truncated by a power failure
        return _Record(path, len(data), modified_at)
    except ValueError:
        return _Record(path, len(data), modified_at, has_unknown_format=True)
    references: list[_Reference]
    if isinstance(value, Checkpoint):
        references = [("state", item) for item in value.state_hashes]
        return _Record(path, len(data), value.created_at, value.sequence, references)
    if isinstance(value, Snapshot):
        references = [("data", item) for item in value.content_hashes]
        return _Record(path, len(data), value.created_at, references=references)
    return _Record(path, len(data), modified_at, references=[("state", value.state)])
