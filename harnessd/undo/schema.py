"""The stored format of checkpoints.

A name is a path relative to the project root, or an absolute path outside it, so that checkpoints
stay valid when the project directory is renamed.
"""

import stat
import time
from typing import Literal

from msgspec import Struct, field

from harnessd.support.errors import HarnessError

# The omission reason for dependency, cache and build directories, which are regenerable.
GENERATED = "generated"


class CheckpointError(HarnessError):
    """A checkpoint cannot be saved or restored. The message is the cause."""


class PathState(Struct, frozen=True, array_like=True, gc=False):
    """The state of one path. The meaning of `content` depends on `kind`.

    file, link: the hashes of the chunks of its bytes.
    database: the same, of a consistent copy of an SQLite database that was open.
    blob: the ID of a git blob with the same bytes.
    directory: the hash of its entries, or nothing if they were not observed.
    omitted: the reason why it was not saved.
    """

    kind: Literal["missing", "file", "database", "blob", "link", "directory", "omitted"]
    content: tuple[str, ...] = ()
    mode: int = 0  # st_mode, including the file type
    size: int = 0
    # Inode, size, mtime and ctime. While these are equal, so is the content. A file that changed
    # too recently for that guarantee has only its inode here.
    stamp: tuple[int, ...] = ()
    link_count: int = 1

    @property
    def is_directory(self) -> bool:
        return stat.S_ISDIR(self.mode)

    @property
    def is_stored(self) -> bool:
        """Whether `content` lists chunks in the object store."""
        return self.kind in ("file", "database", "link")


MISSING = PathState("missing")


class RepositoryState(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The git state of one checkout."""

    git_directory: str = ""  # a name
    common_directory: str = ""  # a name; differs from `git_directory` in a linked worktree
    head: str = ""  # a ref name, or a commit ID if detached
    commit: str = ""  # empty before the first commit
    # Local refs and stashes. Of the checkouts that share them, only the first records them.
    refs: dict[str, str] = {}
    stashes: list[tuple[str, str]] = []  # commit ID and message, newest first
    index: list[str] = []  # the hashes of the chunks of `git ls-files --stage -v -z`
    staged_blobs: list[str] = []  # the IDs in the index that `commit` lacks
    packs: list[str] = []  # the hashes of git packs with the objects that all of these reach
    is_reftable: bool = False
    is_history_omitted: bool = False  # earlier unpushed commits exceeded the size limit
    error: str = ""  # why git could not report this state


class ProjectState(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One observation of the file system. Paths outside `roots` were not observed."""

    roots: dict[str, PathState] = {}  # by name
    repositories: dict[str, str] = {}  # the hash of each RepositoryState, by checkout name
    omissions: dict[str, str] = {}  # the reason for each omitted name


class LatestState(Struct, kw_only=True):
    """The latest full observation, from which the next one is computed incrementally."""

    version: Literal[1] = 1
    root: str  # the project root at that time
    root_inode: int
    disposable: list[str]  # the policy's list at that time
    state: str  # the hash of a ProjectState


class Checkpoint(Struct, kw_only=True, omit_defaults=True):
    """The observations around a turn's start, a call, an undo or rewind, or a redo."""

    version: Literal[1]
    id: str  # the ID of the decision, for a turn or a call
    kind: Literal["turn", "call", "restore", "redo"]
    sequence: int  # orders checkpoints, independently of the clock
    before: str  # the hash of a ProjectState
    created_at: float = field(default_factory=time.time)
    session: str = ""
    subject: str = ""

    after: str = ""  # empty until the end is observed
    end_sequence: int = 0
    ended_at: float | None = None

    # For a call. `targets` are the names that the analysis expects it to change.
    targets: list[str] = []
    is_predicted: bool = False  # the analysis expects no change outside `targets`
    checkout: str = ""  # the name of the checkout or project in which it runs
    is_asked: bool = False  # the user may have declined it
    is_background: bool = False  # it may continue after its end was observed
    started_at: float | None = None  # when execution began, if the host reports its duration
    # The time and ProjectState hash of each change observed while its question was open.
    interim_states: list[tuple[float, str]] = []

    reverted_ids: list[str] = []  # for a restore or a redo: the checkpoints that it reverted

    @property
    def state_hashes(self) -> list[str]:
        interim_hashes = (state_hash for _, state_hash in self.interim_states)
        return list(filter(None, (self.before, self.after, *interim_hashes)))
