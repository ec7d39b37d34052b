"""Read stored project states: look up paths and repositories, and compare file content."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from harnessd.model.filesystem import ProjectPaths
from harnessd.support.hashing import compute_hash
from harnessd.support.paths import (
    get_parent_directory,
    iter_ancestors,
    join_path,
    make_relative_path,
)
from harnessd.undo.content import CHUNK_BYTES, has_same_stamp, split_chunks
from harnessd.undo.git_plumbing import GitPlumbing
from harnessd.undo.names import resolve_name
from harnessd.undo.schema import MISSING, PathState, ProjectState, RepositoryState
from harnessd.undo.store import CheckpointStore
from harnessd.workspace.git.discovery import find_checkout


@dataclass(frozen=True, eq=False)
class Observation:
    """A ProjectState with absolute paths and loaded repositories."""

    roots: dict[str, PathState] = field(default_factory=dict)
    repositories: dict[str, RepositoryState] = field(default_factory=dict)
    omissions: dict[str, str] = field(default_factory=dict)


class StateReader:
    def __init__(self, paths: ProjectPaths, store: CheckpointStore) -> None:
        self.paths, self.store = paths, store

    def load_observation(self, state_hash: str) -> Observation:
        return self.build_observation(self.store.load_value(state_hash, ProjectState))

    def build_observation(self, state: ProjectState) -> Observation:
        return Observation(
            {self.resolve_name(name): value for name, value in state.roots.items()},
            {
                self.resolve_name(name): self.store.load_value(state_hash, RepositoryState)
                for name, state_hash in state.repositories.items()
            },
            {self.resolve_name(name): reason for name, reason in state.omissions.items()},
        )

    def resolve_name(self, name: str) -> str:
        return resolve_name(name, self.paths.root)

    def load_children(self, path: str, state: PathState) -> dict[str, PathState]:
        """Return the entries of the directory `state` by absolute path."""
        entries = self.store.load_entries(state)
        return {join_path(path, os.fsdecode(name)): entry for name, entry in entries.items()}

    def iter_descendants(self, path: str, state: PathState) -> Iterator[tuple[str, PathState]]:
        pending = [(path, state)]
        while pending:
            children = self.load_children(*pending.pop())
            yield from children.items()
            pending += (item for item in children.items() if item[1].kind == "directory")

    def find_path_state(self, observation: Observation, path: str) -> PathState | None:
        """Return the state of `path` in `observation`, or None if it was not observed."""
        root = next((item for item in iter_ancestors(path) if item in observation.roots), None)
        if root is None:
            return None
        state = observation.roots[root]
        for name in filter(None, make_relative_path(path, root).split("/")):
            if state.is_directory and (state.kind == "omitted" or not state.content):
                return None
            state = self.store.load_entries(state).get(os.fsencode(name), MISSING)
        return state

    def read_index(self, chunk_hashes: Iterable[str]) -> dict[str, tuple[str, ...]]:
        """Return the git index entries in the chunks `chunk_hashes`, by file name.

        Each entry has the format "TAG MODE ID STAGE".
        """
        entries = defaultdict(list)
        for chunk_hash in chunk_hashes:
            for line in filter(None, os.fsdecode(self.store.read_object(chunk_hash)).split("\0")):
                entry, _, name = line.partition("\t")
                entries[name].append(entry)
        return {name: tuple(stages) for name, stages in entries.items()}

    def find_bytes(self, path: str, state: PathState) -> bytes | None:
        """Return the content of `state`, or None if it is unsaved or git no longer has it."""
        if state.is_stored:
            return b"".join(map(self.store.read_object, state.content))
        if state.kind == "blob" and (checkout := find_checkout(get_parent_directory(path))):
            return next(GitPlumbing(checkout.root, self.paths).iter_blobs(state.content))
        return None

    def is_same_file(self, path: str, first: PathState, second: PathState) -> bool:
        """Return whether two states of `path` have the same type, mode and content."""
        if first == second or has_same_stamp(first, second):
            return True
        is_link = first.kind == second.kind == "link"  # a link's permissions mean nothing
        if (first.mode != second.mode and not is_link) or first.size != second.size:
            return False
        if first.is_directory:
            return True
        if "omitted" in (first.kind, second.kind):
            return False
        if first.content == second.content or first.kind == second.kind == "blob":
            return first.content == second.content
        return self._compute_chunk_hashes(path, first) == self._compute_chunk_hashes(path, second)

    def _compute_chunk_hashes(self, path: str, state: PathState) -> tuple[str, ...]:
        # A released snapshot stores a large file as one object.
        if state.kind != "blob" and len(state.content) * CHUNK_BYTES >= state.size:
            return state.content
        return tuple(map(compute_hash, split_chunks(self.find_bytes(path, state) or b"")))
