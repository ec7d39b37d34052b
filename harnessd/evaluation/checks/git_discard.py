"""Checks for git commands that discard work."""

from collections.abc import Iterable

from harnessd.evaluation.checks import deletes, git_staging, protected_paths, self_protection
from harnessd.evaluation.context import EvaluationContext
from harnessd.evaluation.remedies import Remedy, build_command_remedy
from harnessd.model.effects import (
    GitClean,
    GitDrop,
    GitEffect,
    GitRecord,
    GitRemove,
    GitRestore,
    Selection,
)
from harnessd.model.values import UNKNOWN
from harnessd.workspace.git.command import GitQueryError
from harnessd.workspace.git.discarded_work import DiscardedWorkQuery
from harnessd.workspace.git.simulated_state import SimulatedGitState
from harnessd.workspace.virtual_filesystem import ALL_FILES

_STASH_REMEDY = build_command_remedy("Use {} instead, which keeps them.", "git stash")
_STASH_UNTRACKED_REMEDY = build_command_remedy("Use {} instead, which keeps them.", "git stash -u")
_NAME_DIRECTORIES_REMEDY = build_command_remedy(
    "Name the directories to clean, as in {}.", "git clean -fdx node_modules dist"
)


def check_git_effect(context: EvaluationContext, effect: GitEffect) -> None:
    """Add findings for the content that the git `effect` would discard, stage or stash."""
    directory = (
        effect.directory
        if UNKNOWN in effect.directory
        else context.filesystem.resolve_path(effect.directory)
    )
    git_state = None if UNKNOWN in directory else context.filesystem.find_git_state(directory)
    resolved_effect = context.filesystem.resolve_pathspecs(effect)
    if isinstance(resolved_effect, GitRecord):
        if git_state and not git_state.is_new:
            git_staging.check_git_record(context, resolved_effect, git_state)
        return
    if directory[0] == "/" and context.get_zone(directory).kind == "temp":
        context.require_power("git.branch", "change a temporary repository")
        return
    start_index = len(context.step_findings)
    try:
        # An existing directory without a checkout may be a bare repository.
        if UNKNOWN in directory or (
            git_state is None and context.filesystem.get_kind(directory) == "directory"
        ):
            raise GitQueryError("the working tree cannot be determined")
        if git_state and not git_state.is_new:
            _check_discard_effect(
                context,
                resolved_effect,
                git_state,
                DiscardedWorkQuery(context.recoverability, git_state),
            )
    except GitQueryError as error:
        context.record_data_loss(effect)
        summary = "discard work that git could not list"
        context.require_power("git.discard", summary, detail=str(error))
    is_routine_operation = isinstance(effect, GitRemove) or (
        isinstance(effect, GitDrop) and effect.new_revision
    )
    if not is_routine_operation and all(
        finding.power != "git.discard" for finding in context.step_findings[start_index:]
    ):
        context.require_power(
            "git.branch" if context.policy.measure_loss else "git.discard",
            "discard changes with git",
        )


def _check_discard_effect(
    context: EvaluationContext,
    effect: GitEffect,
    git_state: SimulatedGitState,
    discard_query: DiscardedWorkQuery,
) -> None:
    match effect:
        case GitRestore():
            _check_git_restore(context, effect, git_state, discard_query)
        case GitClean():
            _check_git_clean(context, effect, discard_query)
        case GitRemove():
            if not effect.paths:
                return
            if (
                all(
                    deletes.check_removal(context, path, None, "delete")
                    for path in discard_query.list_tracked_files(effect)
                )
                and effect.is_forced
            ):
                changed_files = [
                    *discard_query.iter_modified_files(effect),
                    *discard_query.list_newly_staged_files(effect),
                ]
                _check_discarded_files(
                    context, effect, changed_files, "the uncommitted changes to {}", _STASH_REMEDY
                )
        case GitDrop(kind="branch", name=name):
            if discard_query.drop_branch_and_detect_orphans(name, effect.new_revision):
                remedy = "Merge or push it first; deleting a merged branch is allowed."
                _record_discard(
                    context, effect, "drop a branch whose commits are on no other branch", remedy
                )
        case GitDrop(kind="history"):
            context.require_power(
                "git.discard", "rewrite or expire history, so that old commits become unrecoverable"
            )
        case GitDrop(kind="stash", name=name):
            if discard_query.has_unapplied_stash_changes(name):
                _record_discard(
                    context,
                    effect,
                    "drop stashed work",
                    build_command_remedy("Use {} to restore it first.", "git stash pop"),
                )
        case GitDrop(kind="worktree", name=name):
            if UNKNOWN in name:
                raise GitQueryError("the worktree cannot be determined")
            worktree_root = discard_query.resolve_worktree(context.filesystem.resolve_path(name))
            files = context.recoverability.iter_files(
                worktree_root, Selection(includes_ignored=False)
            )
            _check_discarded_files(
                context,
                effect,
                files,
                "{} with its worktree",
                "Commit or stash the work there first.",
            )


def _check_git_restore(
    context: EvaluationContext,
    effect: GitRestore,
    git_state: SimulatedGitState,
    discard_query: DiscardedWorkQuery,
) -> None:
    files = [
        *discard_query.iter_modified_files(effect, include_staged=effect.source is not None),
        *discard_query.iter_overwritten_files(effect),
    ]
    files += discard_query.iter_move_targets(effect)
    harnessd_paths = [
        path
        for path in effect.paths
        if effect.source not in (None, "HEAD") and self_protection.is_harnessd_path(context, path)
    ]
    if any(
        self_protection.check_file_change(context, path, None) for path in [*harnessd_paths, *files]
    ):
        return
    _check_discarded_files(context, effect, files, "the uncommitted changes to {}", _STASH_REMEDY)
    if any(discard_query.iter_reset_or_unstashed_files(effect)):
        _record_discard(
            context,
            effect,
            "discard the changes that came out of a stash or a commit",
            _STASH_REMEDY,
        )
    if (
        effect.moves_branch
        and effect.source != "HEAD"
        and discard_query.drop_branch_and_detect_orphans(git_state.branch, effect.source)
    ):
        remedy = build_command_remedy("Keep them first with {}.", "git branch backup")
        _record_discard(context, effect, "leave commits behind that are on no other branch", remedy)


def _check_git_clean(
    context: EvaluationContext, effect: GitClean, discard_query: DiscardedWorkQuery
) -> None:
    paths = discard_query.list_git_clean_targets(effect)
    if any(
        self_protection.check_file_removal(context, path, ALL_FILES, _NAME_DIRECTORIES_REMEDY)
        for path in paths
    ):
        return
    filesystem, recoverability = context.filesystem, context.recoverability
    recoverability.prefetch_paths += paths
    for path in paths:
        protected_paths.check_protected_path(
            context, path, "delete", filesystem.get_kind(path, follow_links=False) == "directory"
        )
    file_groups = (
        recoverability.iter_files(path, ALL_FILES)
        if filesystem.get_kind(path, follow_links=False) == "directory"
        else [path]
        for path in paths
    )
    files = (
        file
        for file_group in file_groups
        for file in file_group
        if recoverability.get_git_status(file) not in ("clean", "staged")
    )
    _check_discarded_files(
        context,
        effect,
        files,
        "{}, which git does not track",
        _NAME_DIRECTORIES_REMEDY if effect.includes_ignored else _STASH_UNTRACKED_REMEDY,
    )


def _check_discarded_files(
    context: EvaluationContext,
    effect: GitEffect,
    files: Iterable[str],
    description: str,
    remedy: Remedy | str,
) -> None:
    """Require `git.discard` for the first unrecoverable file in `files`.

    Record `effect` as a data loss if any file is not recoverable.
    """
    for file in files:
        recoverability = context.recoverability.get_recoverability(file)
        if recoverability != "recoverable":
            context.record_data_loss(effect)
        if recoverability == "unrecoverable":
            context.require_power("git.discard", f"discard {description}", file, remedy)
            return


def _record_discard(
    context: EvaluationContext, effect: GitEffect, summary: str, remedy: Remedy | str
) -> None:
    context.record_data_loss(effect)
    context.require_power("git.discard", summary, remedy=remedy)
