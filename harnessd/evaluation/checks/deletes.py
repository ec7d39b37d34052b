"""Checks for deleting a path, and for the source of a move."""

import fnmatch
import shlex
from collections.abc import Iterable
from functools import partial

from harnessd.evaluation.checks import critical_paths, protected_paths, self_protection
from harnessd.evaluation.context import EvaluationContext
from harnessd.evaluation.remedies import Remedy, build_command_remedy
from harnessd.model.effects import Delete, Effect, Selection
from harnessd.model.values import UNKNOWN
from harnessd.support.paths import (
    get_parent_directory,
    is_within_directory,
    join_path,
    make_relative_path,
)
from harnessd.support.text import escape_control_characters
from harnessd.workspace.virtual_filesystem import ALL_FILES


def check_delete(context: EvaluationContext, effect: Delete) -> None:
    if UNKNOWN in effect.path:
        _check_unresolved_delete(context, effect)
        return
    path = context.filesystem.resolve_path(effect.path, follow_links=False)
    tree = (
        effect.tree
        if context.filesystem.get_kind(path, follow_links=False) == "directory"
        else None
    )
    if critical_paths.is_sink_device(path) or not check_removal(
        context, path, effect.tree, "delete"
    ):
        return
    _check_data_loss(context, effect, path, tree)


def check_removal(
    context: EvaluationContext,
    path: str,
    tree: Selection | None,
    operation: protected_paths.FileOperation,
) -> bool:
    """Add findings for deleting or moving `path`. Return whether to run further checks.

    Return False if `path` is denied as a critical or harnessd path, or is gate.log matched by a
    glob. `tree` selects the files of a recursive `operation`, and is None for a single file.
    """
    kind = context.filesystem.get_kind(path, follow_links=False)
    zone = context.get_zone(path)
    is_whole_tree = tree is not None and not tree.include
    if (description := critical_paths.describe_critical_path(context, path)) and (
        is_whole_tree or kind != "directory"
    ):
        context.add_hard_deny("wipe", f"{operation} {description}", path)
        return False
    if self_protection.check_file_removal(context, path, tree):
        return False
    if self_protection.is_glob_matched_log(context, path):
        context.require_power("files.delete", f"{operation} {{}}", path)
        return False
    context.written_paths[path] = False
    # Lock files in `.git` may appear before the command runs.
    may_exist = kind != "missing" or ("/.git/" in path and "*" not in path)
    is_whole_worktree = zone.project_root == path and is_whole_tree
    if may_exist and not is_whole_worktree:
        _check_protected_paths(context, path, tree if kind == "directory" else None, operation)
    context.require_write_power(path, operation, is_destructive=True)
    return True


def _check_protected_paths(
    context: EvaluationContext,
    path: str,
    tree: Selection | None,
    operation: protected_paths.FileOperation,
) -> None:
    is_directory = context.filesystem.get_kind(path, follow_links=False) == "directory"
    if not (tree and tree.include) and protected_paths.check_protected_path(
        context, path, operation, is_directory
    ):
        return
    if tree and context.get_zone(path).project_root:
        for file in _iter_policy_path_candidates(context, path, tree):
            if (
                protected_paths.check_protected_path(context, file, operation)
                and context.step_findings[-1].decision == "deny"
            ):
                return


def _check_data_loss(
    context: EvaluationContext, effect: Effect, path: str, tree: Selection | None
) -> None:
    name = shlex.quote(
        make_relative_path(path, context.call.cwd)
        if is_within_directory(path, context.call.cwd)
        else path
    )
    remedy = (
        build_command_remedy("To free the name, rename it: {}.", f"mv -- {name} {name}.bak")
        if name == escape_control_characters(name, 80)
        else ""
    )
    for file in context.recoverability.iter_files_at_risk(path, tree) if tree else [path]:
        if check_content_loss(context, effect, file, "delete", remedy):
            return
    for file in _iter_policy_path_candidates(context, path, tree) if tree else ():
        if check_secret_file_change(context, file, "delete"):
            return


def _iter_policy_path_candidates(
    context: EvaluationContext, directory: str, tree: Selection
) -> Iterable[str]:
    """Return a superset of the files under `directory` that match a policy path pattern.

    Only files that `tree` selects are considered. Temporary directories are skipped.
    """
    is_temporary = partial(context.recoverability.is_temporary_path, is_directory=True)
    return (
        ()
        if is_temporary(directory)
        else context.compiled_policy.file_finder.iter_candidate_files(
            directory, tree, context.filesystem, is_temporary
        )
    )


def check_content_loss(
    context: EvaluationContext, effect: Effect, file: str, verb: str, remedy: Remedy | str
) -> bool:
    """Require `files.lose_work` and return True if `file` is unrecoverable or a secret file.

    Unless `file` is recoverable, also record `effect` as a data loss. `verb` names the operation in
    the finding.
    """
    recoverability = context.recoverability.get_recoverability(file)
    if recoverability != "recoverable":
        context.record_data_loss(effect)
    if recoverability == "unrecoverable":
        context.require_power(
            "files.lose_work", f"{verb} {{}}, whose content exists nowhere else", file, remedy
        )
        return True
    return check_secret_file_change(context, file, verb)


def check_secret_file_change(context: EvaluationContext, file: str, verb: str) -> bool:
    """Require `files.lose_work` and return True if `file` is an existing secret file.

    Return False for a blocked file that is temporary, a copy, or authored by this session. `verb`
    names the shell command's operation in the finding.
    """
    entry, recoverability = context.filesystem.overlay.get_entry(file), context.recoverability
    if (
        entry.kind != "file"
        or entry.origin is None
        or entry.is_copy
        or not context.compiled_policy.blocked_files.is_blocked_name(file, context.filesystem)
    ):
        return False
    if (
        recoverability.is_temporary_path(entry.origin)
        or recoverability.is_authored(entry.origin)
        or not context.compiled_policy.blocked_files.is_blocked_path(file, context.filesystem)
    ):
        return False
    context.require_power(
        "files.lose_work", f"{verb} the secret file {{}}", file, "Ask the user to make this change."
    )
    return True


def _check_unresolved_delete(context: EvaluationContext, effect: Delete) -> None:
    """Add findings for deleting every possible match of the partly unknown `effect.path`.

    If the known prefix of the path does not limit the matches, require the `unreadable` power.
    """
    known_prefix, _, suffix = effect.path.partition(UNKNOWN)
    directory = (
        context.filesystem.resolve_path(get_parent_directory(known_prefix)) if known_prefix else "/"
    )
    name_prefix = known_prefix.rpartition("/")[2]
    zone = context.get_zone(directory)
    if "/../" in f"{suffix}/" or not (
        zone.kind == "temp" or name_prefix or (zone.project_root and zone.project_root != directory)
    ):
        remedy = "Name the path itself, or set the variable in the same command."
        context.require_power(
            "unreadable", "delete a path that cannot be resolved statically", remedy=remedy
        )
    elif zone.kind == "temp" or context.recoverability.is_temporary_path(directory, True):
        check_removal(context, join_path(directory, name_prefix + UNKNOWN), None, "delete")
    else:
        glob = (
            (name_prefix + UNKNOWN + suffix)
            .partition("/")[0]
            .replace("[", "[[]")
            .replace(UNKNOWN, "*")
        )
        names = [
            name
            for name in context.filesystem.list_names(directory)
            if fnmatch.fnmatchcase(name, glob)
        ]
        for path in (join_path(directory, name) for name in names):
            check_delete(context, Delete(path, ALL_FILES if "/" in suffix else effect.tree))
        check_removal(context, join_path(directory, name_prefix + UNKNOWN), None, "delete")
