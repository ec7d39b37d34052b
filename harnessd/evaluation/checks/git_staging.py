"""Checks for git commands that stage, commit or stash files."""

from collections.abc import Iterator
from itertools import chain

from harnessd.evaluation.checks import self_protection
from harnessd.evaluation.context import EvaluationContext
from harnessd.evaluation.remedies import build_command_remedy
from harnessd.model.effects import (
    GitRecord,
    Selection,
)
from harnessd.support.locations import PROJECT_DIRECTORY
from harnessd.support.paths import get_parent_directory, is_within_directory, join_path
from harnessd.workspace.git.discarded_work import DiscardedWorkQuery
from harnessd.workspace.git.simulated_state import SimulatedGitState, matches_pathspecs


def check_git_record(
    context: EvaluationContext, effect: GitRecord, git_state: SimulatedGitState
) -> None:
    """Add a finding if `effect` stages a blocked file or stashes a file that harnessd needs."""
    if effect.operation == "stash":
        if effect.includes_untracked:
            _check_stashed_harnessd_files(context, effect, git_state)
    elif effect.includes_unstaged:
        secret_path = next(_iter_staged_secrets(context, effect, git_state), None)
        if secret_path:
            remedy = "Stage the other files by name, and add this one to .gitignore."
            context.require_power("secrets.read", "stage the secret file {}", secret_path, remedy)


def _iter_staged_secrets(
    context: EvaluationContext, effect: GitRecord, git_state: SimulatedGitState
) -> Iterator[str]:
    """Yield the blocked files that `effect` would add to the index."""
    filesystem, blocked_files = context.filesystem, context.compiled_policy.blocked_files
    included_statuses = {
        "unstaged",
        "both",
        *["untracked"] * effect.includes_untracked,
        *["ignored"] * effect.includes_ignored,
    }
    for path in DiscardedWorkQuery(context.recoverability, git_state).list_pathspec_roots(effect):
        is_directory = filesystem.get_kind(path, follow_links=False) == "directory"
        files = (
            blocked_files.list_tracked_candidates(git_state, filesystem) if is_directory else [path]
        )
        untracked_files = (
            blocked_files.iter_candidate_files(
                path, Selection(includes_ignored=effect.includes_ignored), filesystem
            )
            if is_directory and effect.includes_untracked
            else ()
        )
        for file in chain(files, untracked_files):
            if (
                filesystem.get_kind(file, follow_links=False) != "file"
                or filesystem.find_git_state(get_parent_directory(file)) is not git_state
            ):
                continue
            if matches_pathspecs(effect, file) and blocked_files.is_blocked_path(file, filesystem):
                status = context.recoverability.get_git_status(file)
                # Git rejects an ignored file that is named explicitly, but suggests retrying with
                # -f.
                if status in included_statuses or (
                    status == "ignored" and effect.includes_untracked and not is_directory
                ):
                    yield file


def _check_stashed_harnessd_files(
    context: EvaluationContext, effect: GitRecord, git_state: SimulatedGitState
) -> None:
    """Add a hard deny if the stash `effect` would remove an untracked policy or hook file.

    Stashing changes to a tracked policy or hook file is allowed.
    """
    project_root = context.get_zone(git_state.checkout.root).project_root or context.paths.root
    included_statuses = ("untracked", "ignored") if effect.includes_ignored else ("untracked",)
    for file in [
        join_path(context.paths.root, f"{PROJECT_DIRECTORY}/policy.toml"),
        *self_protection.iter_affected_hook_files(context, project_root),
    ]:
        is_selected = (
            is_within_directory(file, git_state.checkout.root)
            and context.filesystem.get_kind(file) == "file"
            and matches_pathspecs(effect, file)
        )
        if (
            is_selected
            and (
                effect.includes_ignored or not context.filesystem.ignore_rules.is_file_ignored(file)
            )
            and context.recoverability.get_git_status(file) in included_statuses
        ):
            command = "git stash -u" if effect.includes_ignored else "git stash"
            remedy = build_command_remedy("Use {}, which does not stash it.", command)
            context.add_hard_deny("guard", "stash {}, which harnessd needs", file, remedy)
            return
