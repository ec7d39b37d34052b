"""The effects of a tool call. The analysis reports them, and the policy maps them to decisions.

Paths are absolute, with symbolic links unresolved. `UNKNOWN` replaces each part that cannot be
resolved statically.
"""

from typing import Literal

from msgspec import Struct

from harnessd.model.powers import Power
from harnessd.model.values import TaintSource


class Effect(Struct, frozen=True, tag=True, omit_defaults=True):
    """Base of all effects."""


class Selection(Struct, frozen=True, omit_defaults=True):
    """The files under a directory that a recursive effect covers. Patterns use gitignore syntax."""

    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    includes_hidden: bool = True
    includes_ignored: bool = True  # False: skip the files that git ignores
    follows_links: bool = False
    includes_untracked: bool = True  # False: only the files that git tracks


ReadPurpose = Literal[
    "show",  # the content reaches the agent
    "archive",
    "stage",
    "send",
    "use",  # a program consumes it and does not show it
    "inspect",  # the output is only a count, a hash or a boolean
    "argument",  # passed as an argument to an unknown program
]


class Read(Effect, frozen=True):
    path: str
    purpose: ReadPurpose = "show"
    tree: Selection | None = None  # set for a recursive read of a directory


class Search(Effect, frozen=True):
    """A search that prints matching lines from a file or from a directory's selected files."""

    path: str
    patterns: tuple[str, ...] | None  # Python regular expressions; None: any line may be printed
    tree: Selection | None = None
    remedy: str = ""  # the program's option to exclude a file, with {} for the file name


class SecretAccess(Effect, frozen=True):
    """An access to a secret that is not a file: a variable, the environment or a credential."""

    source: TaintSource
    purpose: ReadPurpose = "show"


WriteMode = Literal[
    "touch",  # creates a missing file and preserves existing content
    # creates a directory
    "directory",
    "append",
    "edit",  # an in-place edit, or a write of content that the same code read
    "replace",
    "truncate",
]


class Write(Effect, frozen=True):
    path: str
    mode: WriteMode
    content: str | None = None  # the new or appended text; None if not resolved statically
    sources: tuple[TaintSource, ...] = ()
    # tool: the host's Write or Edit tool. owner: the program that manages the file, such as npm
    # for its lockfile.
    writer: Literal["shell", "tool", "owner"] = "shell"
    # Written by a shell redirect, so a policy rule for the command does not cover it.
    is_redirect: bool = False


class Delete(Effect, frozen=True):
    path: str
    tree: Selection | None = None  # set for a recursive delete of a directory


class Copy(Effect, frozen=True):
    """A copy or move. `target` is the final path, never its parent directory."""

    source: str
    target: str
    tree: Selection | None = None
    is_move: bool = False
    can_overwrite: bool = True


class Link(Effect, frozen=True):
    path: str
    target: str
    can_overwrite: bool = False


class ChangeMode(Effect, frozen=True):
    """A change of mode or owner."""

    path: str
    is_recursive: bool = False


class DatabaseWrite(Effect, frozen=True):
    """A change to a database that is a local file."""

    path: str
    statement: str = ""  # see PowerUse.statement


class PowerUse(Effect, frozen=True):
    """An effect that requires a fixed power, regardless of file system state."""

    power: Power
    summary: str  # completes "This would …"; never contains a secret
    host: str | None = None  # the remote host, for the network powers
    remedy: str = ""  # an allowed alternative command with a similar result
    # A database statement without its comments, for matching policy rules. Never logged.
    statement: str = ""
    # Shown in parentheses after `summary`. It may quote the command, so gate.log omits it.
    detail: str = ""


class ForbiddenEffect(Effect, frozen=True):
    """An effect that is always denied: no power allows it."""

    kind: Literal["device", "fork_bomb", "run_download", "guard"]
    summary: str


class UnknownEffect(Effect, frozen=True):
    """An unknown program or tool, or code whose effects are only partly known."""

    name: str


class GitPatch(Effect, frozen=True):
    """A patch that `git VERB` prints. None of `arguments` writes a file or runs a program."""

    directory: str
    verb: Literal["diff", "show", "log"]
    arguments: tuple[str, ...] = ()
    comparison: Literal["commits", "working tree", "commit and working tree"] = "commits"


class GitEffect(Effect, frozen=True):
    """Base of the effects whose power depends on the repository that contains `directory`."""

    directory: str


class GitPathspecEffect(GitEffect, frozen=True):
    """Base of the git effects with absolute pathspecs. Empty `paths` means the working tree."""

    paths: tuple[str, ...] = ()
    excluded: tuple[str, ...] = ()


class GitRecord(GitPathspecEffect, frozen=True):
    operation: Literal["stage", "commit", "stash"] = "stage"
    includes_unstaged: bool = True  # False: only changes that are already staged
    includes_untracked: bool = False
    includes_ignored: bool = False


class GitUnstage(GitPathspecEffect, frozen=True):
    # The branch moves to this revision, so the changes of later commits become uncommitted.
    reset_revision: str = ""


class GitUnstash(GitEffect, frozen=True):
    name: str = "stash@{0}"
    drops_stash: bool = False


class GitRestore(GitPathspecEffect, frozen=True):
    """A restore of tracked files from the index or, if `source` is set, from that commit."""

    source: str | None = None
    moves_branch: bool = False  # a hard reset: the branch then points at `source`


class GitClean(GitPathspecEffect, frozen=True):
    """A deletion of untracked files."""

    includes_directories: bool = False
    includes_untracked: bool = True  # False: only the files that git ignores
    includes_ignored: bool = False
    exclude_patterns: tuple[str, ...] = ()  # in gitignore syntax
    includes_repositories: bool = False  # also deletes nested repositories


class GitAbort(GitEffect, frozen=True):
    """An aborted git operation, which may discard manual conflict resolutions."""


class GitDrop(GitEffect, frozen=True):
    """A forced deletion of a stash, branch, worktree or history. No `name` means all stashes."""

    kind: Literal["stash", "branch", "worktree", "history"]
    name: str = ""
    new_revision: str | None = None  # set if the branch is moved to this revision, not deleted


class GitSwitch(GitEffect, frozen=True):
    branch: str  # `-` for the previous branch


class GitPush(GitEffect, frozen=True):
    remote: str = ""
    refspecs: tuple[str, ...] = ()  # empty: the configured default
    force: Literal["no", "lease", "yes"] = "no"


class GitRemove(GitPathspecEffect, frozen=True):
    """A deletion of tracked files. Unless `is_forced`, git fails if one has uncommitted changes."""

    is_forced: bool = False


class GitRefCreate(GitEffect, frozen=True):
    """A new branch, tag or merge that makes the commits of `revision` reachable."""

    revision: str = "HEAD"
    tag: str = ""


class GitCheckoutCreate(GitEffect, frozen=True):
    """A new repository at `path` or, if `is_worktree`, a worktree of the one at `directory`."""

    path: str
    is_worktree: bool = False
    branch: str = ""


class GitConfigSet(GitEffect, frozen=True):
    key: str
    value: str
