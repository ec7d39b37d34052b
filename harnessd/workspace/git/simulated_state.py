"""The git state after a call's earlier steps: the current branch, and the work they recorded."""

import fnmatch
from collections.abc import Callable
from typing import Literal

from harnessd.model.effects import (
    GitConfigSet,
    GitEffect,
    GitPathspecEffect,
    GitRecord,
    GitRefCreate,
    GitSwitch,
    GitUnstage,
    GitUnstash,
)
from harnessd.model.values import UNKNOWN
from harnessd.support.paths import is_within_directory, join_path
from harnessd.workspace.git.discovery import Checkout

# How a file differs from HEAD. `staged` has no further change in the working tree; `both` has one.
GitFileStatus = Literal["clean", "staged", "unstaged", "both", "untracked", "ignored"]


def matches_pathspecs(effect: GitPathspecEffect, path: str) -> bool:
    """Return whether the resolved pathspecs of `effect` match `path`."""

    def matches_pathspec(pathspec: str) -> bool:
        glob = pathspec.replace(UNKNOWN, "*")
        return (
            is_within_directory(path, pathspec)
            or fnmatch.fnmatchcase(path, glob)
            or fnmatch.fnmatchcase(path, join_path(glob, "*"))
        )

    return (not effect.paths or any(map(matches_pathspec, effect.paths))) and not any(
        map(matches_pathspec, effect.excluded)
    )


class SimulatedGitState:
    """The simulated state of one checkout."""

    def __init__(
        self,
        checkout: Checkout,
        read_branch: Callable[[Checkout], str | None],
        is_new: bool = False,
    ) -> None:
        self.checkout = checkout
        self._read_branch = read_branch
        self.is_new = is_new  # the call itself creates the checkout
        self.record_effects: list[GitRecord | GitUnstage] = []
        # Revisions whose commits are now reachable from another ref.
        self.referenced_revisions: set[str | None] = set()
        self.tags: set[str] = set()
        self.dropped_branches: set[str | None] = set()
        self.config: dict[str, str] = {}
        self.committed_branches: set[str | None] = set()
        # Pairs of revisions whose difference now exists only in the working tree.
        self.uncommitted_ranges: list[tuple[str, str]] = []
        self.is_stash_applied = False  # the latest stash is in the working tree as well
        self._branches: list[str | None] = []

    @property
    def branch(self) -> str | None:
        return self._branches[-1] if self._branches else self._read_branch(self.checkout)

    @property
    def stashes(self) -> list[GitRecord]:
        return [
            record
            for record in self.record_effects
            if isinstance(record, GitRecord) and record.operation == "stash"
        ]

    def apply_effect(self, effect: GitEffect, is_unconditional: bool) -> None:
        match effect:
            case GitRecord() if is_unconditional:
                self.record_effects.append(effect)
                if effect.operation == "commit":
                    self.committed_branches.add(self.branch)
                    self.referenced_revisions.discard(self.branch)
                self.is_stash_applied &= effect.operation != "stash"
                if effect.operation != "stage" and effect.includes_unstaged and not effect.paths:
                    self.uncommitted_ranges.clear()
            case GitUnstage(reset_revision=revision):
                self.record_effects.append(effect)
                self.uncommitted_ranges += [(revision, "HEAD")] * bool(revision)
            case GitUnstash(name=name, drops_stash=drops_stash):
                self.is_stash_applied = is_unconditional and not drops_stash
                if self.stashes:
                    self.record_effects.remove(self.stashes[-1])
                elif drops_stash:
                    self.uncommitted_ranges.append((f"{name}^", name))
            case GitSwitch(branch=branch):
                previous_branch = [UNKNOWN, self._read_branch(self.checkout), *self._branches][-2]
                self._branches.append(previous_branch if branch == "-" else branch)
            case GitRefCreate(revision=revision, tag=tag):
                self.tags.add(tag)
                if is_unconditional:
                    self.referenced_revisions.add(self.branch if revision == "HEAD" else revision)
            case GitConfigSet(key=key, value=value):
                self.config[key] = value

    def compute_file_status(self, path: str, status: GitFileStatus) -> GitFileStatus:
        """Return the git status of `path` after simulated `git add`, `commit` and `stash` steps.

        `status` is the file's status before the tool call.
        """
        for record in self.record_effects:
            if status == "clean" or not matches_pathspecs(record, path):
                continue
            if isinstance(record, GitUnstage):
                status = "unstaged" if status in ("staged", "both") else status
            elif {
                "untracked": record.includes_untracked,
                "ignored": record.includes_ignored,
                "staged": True,
            }.get(status, record.includes_unstaged):
                status = "staged" if record.operation == "stage" else "clean"
        return status

    @property
    def has_staged_new_files(self) -> bool:
        return any(
            isinstance(record, GitRecord)
            and record.operation == "stage"
            and record.includes_untracked
            for record in self.record_effects
        )
