"""Compute the work that a git command would discard."""

import codecs
import os
import re
from collections.abc import Iterator

from harnessd.model.effects import GitClean, GitPathspecEffect, GitRestore, GitUnstage, Selection
from harnessd.model.values import UNKNOWN
from harnessd.support.paths import (
    get_basename,
    get_parent_directory,
    is_within_directory,
    join_path,
    make_relative_path,
)
from harnessd.workspace.git import command as git
from harnessd.workspace.git.command import GitQueryError
from harnessd.workspace.git.discovery import list_linked_worktrees
from harnessd.workspace.git.simulated_state import SimulatedGitState, matches_pathspecs
from harnessd.workspace.recoverability import RecoverabilityChecker

_WILDCARD_PATTERN = re.compile(f"[*?[{UNKNOWN}]")


class DiscardedWorkQuery:
    """Queries on one checkout, for effects with resolved pathspecs. Raises GitQueryError."""

    def __init__(self, recoverability: RecoverabilityChecker, git_state: SimulatedGitState) -> None:
        self._filesystem = recoverability.filesystem
        self._git_state = git_state
        self._root = git_state.checkout.root
        self._status_cache = recoverability.get_status_cache(git_state)

    def list_tracked_files(self, effect: GitPathspecEffect) -> list[str]:
        return [
            path
            for path in self._status_cache.list_tracked_files(self.list_pathspec_roots(effect))
            if matches_pathspecs(effect, path)
        ]

    def iter_modified_files(
        self, effect: GitPathspecEffect, include_staged: bool = True
    ) -> Iterator[str]:
        """Yield the tracked files matched by `effect` whose changes are in no commit or stash.

        A file with only staged changes is omitted unless `include_staged` is true.
        """
        for path, status in self._status_cache.iter_modified_files(
            self.list_pathspec_roots(effect)
        ):
            if matches_pathspecs(effect, path):
                status = self._git_state.compute_file_status(path, status)
                if status in ("unstaged", "both") or (include_staged and status == "staged"):
                    yield path

    def iter_overwritten_files(self, effect: GitRestore) -> Iterator[str]:
        """Yield the untracked files that `effect` overwrites, and newly staged ones it deletes."""
        if effect.source is None:
            return
        if effect.source != "HEAD" and not effect.source.startswith("-"):
            added_paths = self._query_paths(
                "diff-tree", "-r", "--name-only", "--diff-filter=A", "HEAD", effect.source, "--"
            )
            yield from (path for path in added_paths if matches_pathspecs(effect, path))
        if not effect.paths:
            yield from self.list_newly_staged_files(effect)

    def list_newly_staged_files(self, effect: GitPathspecEffect) -> list[str]:
        """Return the files matched by `effect` that were untracked until the call staged them."""
        untracked = (
            self._query_paths("ls-files", "--others", "--exclude-standard")
            if self._git_state.has_staged_new_files
            else []
        )
        return [
            path
            for path in untracked
            if matches_pathspecs(effect, path)
            and self._git_state.compute_file_status(path, "untracked") == "staged"
        ]

    def iter_move_targets(self, effect: GitRestore) -> Iterator[str]:
        """Yield the destinations of the call's earlier moves that `effect` would discard."""
        compute_status = self._git_state.compute_file_status
        for path, entry in self._filesystem.overlay.get_changed_entries(self._root).items():
            if entry.origin in (None, path) or entry.is_copy or not matches_pathspecs(effect, path):
                continue
            is_tracked = path in self._status_cache.list_tracked_files([path])
            status = compute_status(path, "unstaged" if is_tracked else "untracked")
            if status == "unstaged" or (status == "staged" and effect.source is not None):
                yield from (
                    self._filesystem.iter_files(path, Selection())
                    if entry.kind == "directory"
                    else [path]
                )

    def iter_reset_or_unstashed_files(self, effect: GitRestore) -> Iterator[str]:
        """Yield the files matched by `effect` that an earlier reset or unstash left modified."""
        for revisions in self._git_state.uncommitted_ranges:
            if UNKNOWN in "".join(revisions):
                raise GitQueryError("the revision cannot be determined")
            paths = self._query_paths(
                "diff-tree", "-r", "--name-only", "--end-of-options", *revisions, "--"
            )
            yield from (path for path in paths if matches_pathspecs(effect, path))

    def list_git_clean_targets(self, effect: GitClean) -> list[str]:
        """Return the files and directories that `git clean` deletes for `effect`."""
        flags = ["-d"] * effect.includes_directories
        flags += ["-x" if effect.includes_untracked else "-X"] * effect.includes_ignored
        flags += ["-ff"] * effect.includes_repositories
        flags += [f"--exclude={pattern}" for pattern in effect.exclude_patterns]
        pathspecs = [
            self._format_pathspec(path)
            for path in effect.paths
            if path.startswith(UNKNOWN) or is_within_directory(path, self._root)
        ]
        if effect.paths and not pathspecs:
            return []
        if pathspecs == ["."]:  # naming a path would imply -d
            pathspecs = []
        listing = self._read_git_output("clean", "--dry-run", *flags, "--", *pathspecs)
        names = (
            line.removeprefix("Would remove ")
            for line in listing.split("\n")
            if line.startswith("Would remove ")
        )
        paths = [os.path.normpath(join_path(self._root, _unquote_path(name))) for name in names]
        if effect.includes_untracked and any(
            isinstance(record, GitUnstage) for record in self._git_state.record_effects
        ):
            added_paths = self._query_paths(
                "diff-index", "--cached", "--name-only", "--diff-filter=A", "HEAD", "--"
            )
            paths += [
                path
                for path in added_paths
                if matches_pathspecs(effect, path)
                and self._git_state.compute_file_status(path, "staged") == "unstaged"
            ]
        changed_entries = self._filesystem.overlay.get_changed_entries(self._root).items()
        paths += [
            path
            for path, entry in changed_entries
            if entry.origin not in (None, path) and matches_pathspecs(effect, path)
        ]
        return [
            path
            for path in paths
            if not effect.excluded
            or matches_pathspecs(GitPathspecEffect("", (), effect.excluded), path)
        ]

    def drop_branch_and_detect_orphans(
        self, branch: str | None, retained_revision: str | None = None
    ) -> bool:
        """Simulate deleting `branch`, and return whether any commits become unreachable.

        Commits reachable from another ref or `retained_revision` remain reachable. A `branch` of
        None means the detached HEAD. Later queries treat `branch` as deleted.
        """
        git_state = self._git_state
        if branch in git_state.referenced_revisions:
            return False
        if branch in git_state.committed_branches or UNKNOWN in (branch or ""):
            return True
        tip = f"refs/heads/{branch}" if branch else "HEAD"
        git_state.dropped_branches.add(branch)
        other_revisions = [
            *(f"--exclude={name}" for name in git_state.dropped_branches if name),
            "--branches",
            "--remotes",
            "--tags",
        ]
        if retained_revision and not retained_revision.startswith("-"):
            other_revisions.append(retained_revision)
        options = ("--ignore-missing", "--max-count=1")
        return bool(
            self._read_git_output("rev-list", *options, tip, "--not", *other_revisions, "--")
        )

    def has_unapplied_stash_changes(self, name: str) -> bool:
        """Return whether the stash `name` may have changes that are not in the working tree.

        An empty `name` means all stashes, and yields True if any exists.
        """
        if name in ("stash@{0}", "stash") and self._git_state.is_stash_applied:
            return False
        if self._git_state.stashes or UNKNOWN in name or name.startswith("-"):
            return True
        # refs/stash comes first, because git reports a corrupt ref only under its own name.
        for revision in filter(None, ("refs/stash", name)):
            if self._query_git("rev-parse", "--verify", "--quiet", revision) is None:
                return False
        if not name or self._query_git("rev-parse", "--verify", "--quiet", f"{name}^3"):
            return True
        stashed_paths = self._query_paths("diff-tree", "-r", "--name-only", f"{name}^", name, "--")
        pathspecs = [f":(literal){make_relative_path(path, self._root)}" for path in stashed_paths]
        return self._query_git("diff", "--no-renames", "--numstat", name, "--", *pathspecs) != ""

    def resolve_worktree(self, path: str) -> str:
        """Return the root of the linked worktree that matches `path`, or `path` if none does.

        As in git, a matching basename is sufficient.
        """
        worktrees = list_linked_worktrees(self._git_state.checkout)
        return (
            path
            if path in worktrees
            else next(
                (root for root in worktrees if get_basename(root) == get_basename(path)), path
            )
        )

    def list_pathspec_roots(self, effect: GitPathspecEffect) -> list[str]:
        """Return the wildcard-free path prefix of each pathspec of `effect` in the checkout."""
        directories = []
        for pathspec in effect.paths or (self._root,):
            wildcard = _WILDCARD_PATTERN.search(pathspec)
            directory = get_parent_directory(pathspec[: wildcard.end()]) if wildcard else pathspec
            if is_within_directory(directory, self._root) or is_within_directory(
                self._root, directory
            ):
                directories.append(max(directory, self._root, key=len))
        return directories

    def _format_pathspec(self, path: str) -> str:
        return (
            "*"
            if path.startswith(UNKNOWN)
            else make_relative_path(path, self._root).replace(UNKNOWN, "*") or "."
        )

    def _query_paths(self, subcommand: str, *arguments: str) -> list[str]:
        """Return the absolute paths that `git SUBCOMMAND` lists, or [] for an unknown revision."""
        return [
            join_path(self._root, name)
            for name in (self._query_git(subcommand, "-z", *arguments) or "").split("\0")
            if name
        ]

    def _query_git(self, *arguments: str) -> str | None:
        return git.read_optional_output(self._filesystem.paths, self._root, *arguments)

    def _read_git_output(self, *arguments: str) -> str:
        return git.read_git_output(self._filesystem.paths, self._root, *arguments)


def _unquote_path(name: str) -> str:
    """Decode `name` if git printed it as a C string, as it does for unusual characters."""
    if not name.startswith('"'):
        return name
    return os.fsdecode(codecs.decode(os.fsencode(name[1:-1]), "unicode_escape").encode("latin-1"))
