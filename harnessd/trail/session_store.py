"""The facts and state of one agent session in one project, shared by the gates."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import msgspec

from harnessd.support.files import find_file_stamp
from harnessd.trail.records import Fact, SessionState
from harnessd.trail.store import Trail


class SessionStore:
    def __init__(self, trail: Trail, project_root: str, session_id: str) -> None:
        self.trail = trail
        self.project_root = project_root
        self.session_id = session_id
        self._scope = f"{project_root}\n{session_id}"
        self._lock = threading.RLock()
        self._states: dict[type, Any] = {}

    def record_fact(self, fact: Fact) -> None:
        fact.session_id = self.session_id
        self.trail.record_fact(self.project_root, fact)

    def list_facts[F: Fact](self, fact_type: type[F], since: float = 0) -> list[F]:
        """Return the session's facts of `fact_type` from the timestamp `since` on, oldest first."""
        return self.trail.list_facts(self.project_root, fact_type, self.session_id, since)

    def get_state[S: SessionState](self, state_type: type[S]) -> S:
        """Return the session's `state_type` value, or its default. It survives a daemon restart."""
        with self._lock:
            if state_type not in self._states:
                self._states[state_type] = (
                    self.trail.find_state(self._scope, state_type.storage_key, state_type)
                    or state_type()
                )
            state: S = self._states[state_type]
            return state

    @contextmanager
    def update_state[S: SessionState](self, state_type: type[S]) -> Iterator[S]:
        """Yield the session's `state_type` value to mutate, and store it if it changed.

        Parallel calls of the session wait for the lock, so keep the block short.
        """
        with self._lock:
            state = self.get_state(state_type)
            original_json = msgspec.json.encode(state)
            yield state
            if msgspec.json.encode(state) != original_json:
                self.trail.put_state(self._scope, state_type.storage_key, state)

    def is_file_authored(self, path: str) -> bool:
        """Return whether only this session wrote the file at `path`, and it is unchanged since."""
        recorded_stamp = self.trail.find_state(self._scope, path, tuple[int, int, int, int])
        return recorded_stamp is not None and recorded_stamp == find_file_stamp(path)

    def mark_file_authored(self, path: str) -> None:
        """Record that this session wrote the current content of the file at `path`."""
        self.trail.put_state(self._scope, path, find_file_stamp(path) or (0, 0, 0, 0))
