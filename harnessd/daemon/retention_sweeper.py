"""Apply the retention limits to every project, including those that send no more events."""

import contextlib
import logging
import os
import time
from collections.abc import Iterator
from pathlib import Path

from harnessd.policy.retention import RetentionLimits, compute_retention_limits
from harnessd.policy.trust import read_trust_state
from harnessd.support.files import find_file_stamp
from harnessd.support.locations import compute_path_hash
from harnessd.trail.retention import list_project_roots, prune_project_rows
from harnessd.trail.store import Trail
from harnessd.undo.pruning import delete_store_if_empty, has_expired_records, prune_store
from harnessd.undo.store import CheckpointStore
from harnessd.undo.store_lookup import list_stores

_SWEEP_INTERVAL_SECONDS = 3600
_RETRY_INTERVAL_SECONDS = 60
_LOCK_TIMEOUT_SECONDS = 5


class RetentionSweeper:
    def __init__(self, state_directory: str | Path) -> None:
        self._state_directory = Path(state_directory)
        # Each store's limits and file stamps when it was last pruned, by directory.
        self._pruned_versions: dict[Path, object] = {}

    def run_forever(self) -> None:
        while True:
            is_complete = self.sweep_stores()
            self.sweep_trail()
            deadline = time.monotonic() + _SWEEP_INTERVAL_SECONDS
            while not is_complete and time.monotonic() < deadline:
                time.sleep(_RETRY_INTERVAL_SECONDS)
                is_complete = self.sweep_stores()
            time.sleep(max(0, deadline - time.monotonic()))

    def sweep_stores(self) -> bool:
        """Prune every checkpoint store, and return False if any store was in use."""
        is_complete = True
        with _log_errors(self._state_directory):
            for store in list_stores(self._state_directory):
                with _log_errors(store.directory):
                    is_complete &= self._sweep_store(store)
        return is_complete

    def sweep_trail(self) -> None:
        # A separate connection, so that hooks do not wait for its queries.
        database = Trail(self._state_directory).database
        with _log_errors(database.path), contextlib.closing(database):
            for root in list_project_roots(database) if database.path.exists() else ():
                directory = self._state_directory / "projects" / compute_path_hash(root, 16)
                with _log_errors(directory):
                    limits = compute_retention_limits(read_trust_state(directory))
                    prune_project_rows(database, root, limits.trail_seconds, directory)

    def _sweep_store(self, store: CheckpointStore) -> bool:
        trust_state, latest = read_trust_state(store.directory.parent), store.find_latest()
        limits = compute_retention_limits(trust_state)
        expired_before = time.time() - limits.checkpoint_seconds
        version = _read_store_version(store, limits)
        if self._pruned_versions.get(store.directory) != version or has_expired_records(
            store, expired_before
        ):
            max_bytes = limits.checkpoint_bytes
            if prune_store(store, expired_before, max_bytes, _LOCK_TIMEOUT_SECONDS) is None:
                return False
            self._pruned_versions[store.directory] = version
        if not os.path.isdir(trust_state.project_root or (latest.root if latest else "")):
            delete_store_if_empty(store)
        return True


def _read_store_version(store: CheckpointStore, limits: RetentionLimits) -> object:
    """Return a cache key that changes when `limits` or the content of `store` changes."""
    paths = Path(store.objects_directory), store.checkpoints_directory, store.latest_path
    return limits, *map(find_file_stamp, paths)


@contextlib.contextmanager
def _log_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception:
        logging.exception("failed to apply the retention limits to %s", path)
