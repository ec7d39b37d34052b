"""Observe a checkout's HEAD, index, refs and stashes, and copy the objects that they reach."""

import os
import re
import time
from collections.abc import Iterator

from msgspec import structs

from harnessd.model.filesystem import ProjectPaths
from harnessd.support.files import FileStamp, find_file_stamp
from harnessd.undo.content import is_timestamp_settled
from harnessd.undo.git_plumbing import INTENT_TO_ADD_TAG, GitPlumbing, join_lines
from harnessd.undo.names import build_name
from harnessd.undo.schema import RepositoryState
from harnessd.undo.store import CheckpointStore
from harnessd.workspace.git.command import GitQueryError
from harnessd.workspace.git.discovery import Checkout

# Files in the git directory that are observed like working files.
_CHECKOUT_METADATA = (
    *("MERGE_HEAD", "MERGE_MSG", "MERGE_MODE", "CHERRY_PICK_HEAD", "REVERT_HEAD", "REBASE_HEAD"),
    *("rebase-merge", "rebase-apply", "sequencer", "config.worktree", "info/sparse-checkout"),
)
_COMMON_METADATA = ("config", "shallow", "hooks", "info/exclude")
_REMOTE_REF_PREFIXES = ("refs/remotes/", "refs/prefetch/")
_STASH_REF = "refs/stash"
# A repository up to this size is copied whole, so that it can be recreated without its remote.
_MAX_WHOLE_HISTORY_KIB = 32 << 10
# Splits the index listing before about one entry in 256, so that a change keeps most chunks.
_INDEX_BOUNDARY_PATTERN = re.compile(rb"\0. \d{6} 00")
_MIN_INDEX_CHUNK_BYTES = 1 << 14
_CONFLICT_PATTERN = re.compile(rb"\0[Mm] 1[02]\d{4} (\w+)")
_EMPTY_BLOB_PREFIXES = ("e69de29bb2d1", "473a0f4c3be8")  # SHA-1 and SHA-256
_SUBMODULE_MODE = "160000"


def list_metadata_paths(checkout: Checkout) -> list[str]:
    return [
        *(f"{checkout.git_directory}/{name}" for name in _CHECKOUT_METADATA),
        *(f"{checkout.common_directory}/{name}" for name in _COMMON_METADATA),
    ]


class RepositoryTracker:
    """Observes one checkout, and runs git only if a file in its git directory has changed.

    `state` is the previous observation. Only a tracker with `owns_refs` records refs and stashes.
    """

    def __init__(
        self,
        checkout: Checkout,
        paths: ProjectPaths,
        store: CheckpointStore,
        state: RepositoryState,
        owns_refs: bool,
    ) -> None:
        self.checkout, self.state, self.owns_refs = checkout, state, owns_refs
        self._paths, self._store = paths, store
        self._git = GitPlumbing(checkout.root, paths)
        self._stamps: list[FileStamp | None] = []
        self._state_hash = ""

    def observe_repository(self, max_pack_bytes: float) -> str:
        """Store the current RepositoryState, and return its hash.

        New git objects are packed unless their size exceeds `max_pack_bytes`.
        """
        now_ns, stamps = time.time_ns(), list(self._iter_stamps())
        if stamps == self._stamps:
            return self._state_hash
        try:
            state = self._read_state(is_index_unchanged=stamps[:1] == self._stamps[:1])
            self.state = self._add_pack(state, max_pack_bytes)
        except GitQueryError as error:
            self._stamps = []
            return self._store.add_value(RepositoryState(error=str(error)))
        self._state_hash = self._store.add_value(self.state)
        is_settled = all(is_timestamp_settled(stamp[3], now_ns) for stamp in stamps if stamp)
        self._stamps = stamps if is_settled else []
        return self._state_hash

    def _iter_stamps(self) -> Iterator[FileStamp | None]:
        """Yield the stamp of the index, and then of every file that stores HEAD or a local ref."""
        git_directory, common_directory = (
            self.checkout.git_directory,
            self.checkout.common_directory,
        )
        for name in ("index", "HEAD", "reftable/tables.list"):
            yield find_file_stamp(f"{git_directory}/{name}")
        for name in ("packed-refs", "reftable/tables.list", "logs/refs/stash"):
            yield find_file_stamp(f"{common_directory}/{name}")
        for directory, subdirectories, names in os.walk(f"{common_directory}/refs"):
            if directory == f"{common_directory}/refs" and "remotes" in subdirectories:
                subdirectories.remove("remotes")
            yield from (find_file_stamp(f"{directory}/{name}") for name in names)
            yield find_file_stamp(directory)

    def _read_state(self, is_index_unchanged: bool) -> RepositoryState:
        refs = self._git.read_refs() if self.owns_refs else {}
        head = self._git.read_head()
        commit = refs.get(head) or self._git.find_commit()
        if is_index_unchanged and commit == self.state.commit:
            index, staged_blobs = self.state.index, self.state.staged_blobs
        else:
            index, staged_blobs = self._save_index(commit)
        return structs.replace(
            self.state,
            git_directory=build_name(self.checkout.git_directory, self._paths.root),
            common_directory=build_name(self.checkout.common_directory, self._paths.root),
            head=head,
            commit=commit,
            refs={
                name: object_id
                for name, object_id in refs.items()
                if name != _STASH_REF and not name.startswith(_REMOTE_REF_PREFIXES)
            },
            stashes=self._git.list_stashes() if _STASH_REF in refs else [],
            index=index,
            staged_blobs=staged_blobs,
            is_reftable=os.path.isdir(f"{self.checkout.common_directory}/reftable"),
        )

    def _save_index(self, commit: str) -> tuple[list[str], list[str]]:
        """Store the git index listing in chunks, and return `(chunk_hashes, blob_ids)`.

        `blob_ids` are the blobs of index entries that are conflicted or differ from `commit`.
        """
        listing = b"\0" + self._git.read_bytes("ls-files", "--stage", "-v", "-z")
        base = commit or self._git.run_command("hash-object", "-t", "tree", "--stdin").strip()
        fields = self._git.run_command("diff-index", "--cached", "-z", base, "--").split("\0")
        blob_ids, empty_names = set(map(bytes.decode, _CONFLICT_PATTERN.findall(listing))), {}
        for line, name in zip(fields[::2], fields[1::2], strict=False):
            _, mode, _, blob_id, status = line.split(" ")
            if blob_id.startswith(_EMPTY_BLOB_PREFIXES) and status in "AMT":
                empty_names[name] = f"{mode} {blob_id} 0\t{name}\0"
            if int(mode) and mode != _SUBMODULE_MODE:
                blob_ids.add(blob_id)
        # With --ita-invisible-in-index, git omits an intent-to-add entry or reports it as deleted.
        options = ("--cached", "--name-only", "--ita-invisible-in-index", "--diff-filter=d")
        staged_names = self._git.list_names("diff-index", *options, base, pathspecs=empty_names)
        for name in empty_names.keys() - staged_names:
            entry = os.fsencode(empty_names[name])
            listing = listing.replace(b"\0H " + entry, f"\0{INTENT_TO_ADD_TAG} ".encode() + entry)
        return list(map(self._store.add_object, _split_index(listing))), sorted(blob_ids)

    def _add_pack(self, state: RepositoryState, max_bytes: float) -> RepositoryState:
        """Store a packfile of the newly reachable git objects, and return the updated `state`.

        If the objects exceed `max_bytes`, set `is_history_omitted` instead.
        """
        previous_tips = _collect_tips(self.state)
        if not (new_tips := _collect_tips(state) - previous_tips):
            return state
        exclusions = self._git.filter_existing_objects(previous_tips)
        if not self.owns_refs:
            exclusions += self._git.read_refs().values()
        elif not self._is_small_repository():
            refs = self._git.read_refs()
            exclusions += (refs[name] for name in refs if name.startswith(_REMOTE_REF_PREFIXES))
        included_tips = self._git.filter_existing_objects(new_tips)
        revisions = join_lines([*included_tips, *(f"^{object_id}" for object_id in exclusions)])
        options = ("--stdin", "--objects", "--disk-usage", "--missing=allow-any")
        if int(self._git.run_command("rev-list", *options, stdin=revisions)) > max_bytes:
            return structs.replace(state, is_history_omitted=True)
        options = ("--revs", "--stdout", "--quiet", "--missing=allow-any")
        # --window=0 reuses existing deltas and computes none, which takes a fraction of the time.
        pack = self._git.read_bytes("pack-objects", *options, "--window=0", stdin=revisions)
        return structs.replace(state, packs=[*state.packs, self._store.add_object(pack)])

    def _is_small_repository(self) -> bool:
        listing = self._git.run_command("count-objects", "-v")
        sizes = re.findall(r"(?m)^size(?:-pack)?: (\d+)$", listing)
        return sum(map(int, sizes)) <= _MAX_WHOLE_HISTORY_KIB


def _collect_tips(state: RepositoryState) -> set[str]:
    stashed_commits = (commit for commit, _ in state.stashes)
    return {state.commit, *state.refs.values(), *stashed_commits, *state.staged_blobs} - {""}


def _split_index(listing: bytes) -> Iterator[bytes]:
    """Split `listing` into content-defined chunks of whole NUL-separated index entries."""
    start = 0
    while boundary := _INDEX_BOUNDARY_PATTERN.search(listing, start + _MIN_INDEX_CHUNK_BYTES):
        yield listing[start : boundary.start()]
        start = boundary.start()
    yield listing[start:]
