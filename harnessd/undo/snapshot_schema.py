"""The stored format of the snapshots that version 0.1.0 wrote. They are read, never written."""

import time
from typing import Literal

from msgspec import Struct, field

from harnessd.support.files import FileStamp


class SnapshotItem(Struct, frozen=True, omit_defaults=True):
    """The state of one path."""

    kind: Literal["file", "link", "folder", "missing", "committed"]
    content: str = ""  # a file's hash in the store, a symlink's target, or a git blob ID
    mode: int = 0
    size: int = 0
    # While the file has this stamp, it has this content.
    stamp: FileStamp | None = field(default=None, name="seen")


class StashEntry(Struct, frozen=True, array_like=True):
    commit: str
    message: str


class RepositorySnapshot(Struct, kw_only=True, omit_defaults=True):
    """The git state that a call may change in the checkout at `root`."""

    root: str = field(name="top")
    commit: str = ""  # HEAD's commit ID; empty before the first commit
    # Pathspecs under which every tracked file matched `commit`, except for `dirty_files`.
    clean_pathspecs: list[str] = field(default=[], name="clean")
    # The files under `clean_pathspecs` that differed from `commit`, saved or not.
    dirty_files: list[str] = field(default=[], name="dirty")
    head: str = ""  # the branch, or the commit if detached; set only if the call moves HEAD
    refs: dict[str, str] = {}  # an empty ID means that the ref did not exist
    refs_after_call: dict[str, str] = field(default={}, name="left")
    index: dict[str, list[str]] = {}  # each name's entries, as "MODE ID STAGE"
    index_stamp: FileStamp | None = field(default=None, name="index_seen")
    stashes: dict[str, bool] = {}  # whether each commit was in the stash list
    stash_order: list[StashEntry] = []  # newest first
    # The hash of a git pack of the objects that only these refs, stashes and entries reach.
    pack_hash: str = field(default="", name="pack")


class Snapshot(Struct, kw_only=True):
    version: int = 1
    id: str  # the ID of the call's decision
    subject: str
    created_at: float = field(default_factory=time.time, name="ts")
    files: dict[str, SnapshotItem] = {}
    repositories: list[RepositorySnapshot] = []
    # After the call has ended, the snapshot keeps only what the call changed.
    ended_at: float | None = field(default=None, name="ended")
    # The user may have declined the call, or it continues in the background.
    is_unconfirmed: bool = field(default=False, name="doubtful")

    @property
    def content_hashes(self) -> set[str]:
        packs = {repository.pack_hash for repository in self.repositories if repository.pack_hash}
        return packs | {item.content for item in self.files.values() if item.kind == "file"}
