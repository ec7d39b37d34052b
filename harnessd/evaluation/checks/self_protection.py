"""Checks for file changes that would disable harnessd."""

import os
import re
import sys
from collections.abc import Iterator
from functools import cache

from harnessd.evaluation.checks import hook_tampering
from harnessd.evaluation.context import EvaluationContext
from harnessd.evaluation.remedies import Remedy
from harnessd.model.effects import Selection
from harnessd.model.hosts import count_disabling_settings
from harnessd.model.values import UNKNOWN
from harnessd.support.locations import PACKAGE_DIRECTORY, PROJECT_DIRECTORY, get_user_policy_path
from harnessd.support.path_case import resolve_path
from harnessd.support.paths import (
    get_parent_directory,
    is_within_directory,
    join_path,
    make_relative_path,
)
from harnessd.workspace.file_selection import FileSelector

_PROJECT_DIRECTORY_PATTERN = re.compile(
    rf"/{re.escape(PROJECT_DIRECTORY)}(?:/|$)(?P<rest>.*)", re.IGNORECASE | re.DOTALL
)
_GATE_LOG_PATTERN = re.compile(r"gate(\.\d+)?\.log")
_ASK_USER_REMEDY = "Ask the user to make this change."


@cache
def _list_installation_paths(root: str, home: str) -> tuple[str, ...]:
    """Return the paths of harnessd's package, executables and user policy directory.

    The virtual environment, if any, is included unless it is inside the project `root`.
    """
    interpreter = join_path(
        resolve_path(get_parent_directory(sys.executable)), os.path.basename(sys.executable)
    )
    paths = [
        str(PACKAGE_DIRECTORY),
        *(resolve_path(PACKAGE_DIRECTORY / name) for name in ("shims", "policies")),
    ]
    paths += [
        interpreter,
        resolve_path(interpreter),
        join_path(get_parent_directory(interpreter), "harnessd"),
    ]
    environment = resolve_path(sys.prefix)
    if sys.prefix != sys.base_prefix and not is_within_directory(environment, root):
        paths.append(environment)
    return (
        *paths,
        join_path(home, ".local/bin/harnessd"),
        resolve_path(get_user_policy_path(home).parent),
    )


def _list_harnessd_paths(context: EvaluationContext) -> tuple[str, ...]:
    paths = context.paths
    # Either policy file may be a symlink.
    policy_paths = (
        join_path(paths.root, f"{PROJECT_DIRECTORY}/policy.toml"),
        str(get_user_policy_path(paths.home)),
    )
    return (
        paths.state_directory,
        *map(context.filesystem.resolve_path, policy_paths),
        *_list_installation_paths(paths.root, paths.home),
    )


def is_harnessd_path(context: EvaluationContext, path: str) -> bool:
    """Return whether the resolved `path` is part of harnessd's policy, state or installation."""
    if any(
        is_within_directory(path, harnessd_path) for harnessd_path in _list_harnessd_paths(context)
    ):
        return True
    match = _PROJECT_DIRECTORY_PATTERN.search(path)
    return bool(
        match
        and not is_within_directory(match["rest"], "memory")
        and context.get_zone(path).kind != "temp"
    )


def is_glob_matched_log(context: EvaluationContext, path: str) -> bool:
    """Return whether `path` is gate.log and the command matches it by a glob such as `*.log`.

    Deleting gate.log through a glob is allowed, because the log is derived from the trail.
    """
    return _is_gate_log_not_in_command(context, path) and "log" in context.command_text


def _is_gate_log_not_in_command(context: EvaluationContext, path: str) -> bool:
    """Return whether `path` is gate.log and the shell command does not name it."""
    match, text = _PROJECT_DIRECTORY_PATTERN.search(path), context.command_text
    return bool(
        text
        and match
        and _GATE_LOG_PATTERN.fullmatch(match["rest"])
        and not _GATE_LOG_PATTERN.search(text)
    )


def check_file_change(context: EvaluationContext, path: str, new_text: str | None) -> bool:
    """Deny a change to `path` that would disable harnessd. Return whether it was denied.

    `new_text` is the file's new content, or None if that is unknown.
    """
    # A project-wide search and replace may edit the log along with other files.
    if is_harnessd_path(context, path) and not (
        _is_gate_log_not_in_command(context, path) and PROJECT_DIRECTORY not in context.command_text
    ):
        context.add_hard_deny(
            "guard", "change {}, which belongs to harnessd", path, _ASK_USER_REMEDY
        )
        return True
    if not hook_tampering.is_user_hook_config(context.filesystem, path) and (
        not (hook_tampering.is_hook_config(path) or _is_linked_hook_config(context, path))
        or context.get_zone(path).kind == "temp"
    ):
        return False
    old_content = context.filesystem.read_content(path)
    new_text = None if new_text is None or UNKNOWN in new_text else new_text
    may_disable = new_text is None and count_disabling_settings(context.command_text) > 0
    if may_disable or hook_tampering.would_disable_hooks(
        old_content.text if old_content else "", new_text, context.paths
    ):
        verb = "remove or disable" if new_text is not None else "possibly overwrite"
        remedy = (
            "Change other settings there with the edit tool, "
            "and leave harnessd's hooks as they are."
        )
        context.add_hard_deny("guard", f"{verb} harnessd's hooks in {{}}", path, remedy)
        return True
    return False


def check_file_removal(
    context: EvaluationContext,
    path: str,
    tree: Selection | None,
    remedy: Remedy | str = _ASK_USER_REMEDY,
) -> bool:
    """Deny a delete or move of `path` that would disable harnessd. Return whether it was denied."""
    if tree is None or context.filesystem.get_kind(path, follow_links=False) != "directory":
        removed_paths = [path] if is_harnessd_path(context, path) else []
        filesystem = context.filesystem
        is_hook_file = hook_tampering.is_hook_config(path) or hook_tampering.is_user_hook_config(
            filesystem, path
        )
        if is_hook_file or filesystem.get_kind(path, follow_links=False) == "link":
            removed_paths += [
                file
                for file in iter_affected_hook_files(context, path)
                if is_within_directory(file, path)
            ]
    else:
        removed_paths = list(_iter_harnessd_files(context, path, tree))
    for file in removed_paths:
        if not is_glob_matched_log(context, file):
            context.add_hard_deny("guard", "remove {}, which harnessd needs", file, remedy)
            return True
    return False


def _iter_harnessd_files(
    context: EvaluationContext, directory: str, tree: Selection
) -> Iterator[str]:
    selector = FileSelector(directory, tree, context.filesystem.ignore_rules)
    candidate_paths = [
        join_path(context.paths.root, PROJECT_DIRECTORY),
        *_list_harnessd_paths(context),
        *iter_affected_hook_files(context, directory),
    ]
    for path in [directory] if is_harnessd_path(context, directory) else candidate_paths:
        kind = context.filesystem.get_kind(path, follow_links=False)
        if kind == "missing" or not selector.can_reach_path(path, kind == "directory"):
            continue
        if kind != "directory" or not (tree.include or tree.exclude):
            yield path
        else:
            files = context.filesystem.iter_files(path, Selection())
            yield from (
                file
                for file in files
                if is_harnessd_path(context, file) and selector.can_reach_path(file)
            )


def iter_affected_hook_files(context: EvaluationContext, path: str) -> Iterator[str]:
    """Yield the installed hook files at or under `path`.

    Yield nothing if `path` is the root of a linked worktree, because a removed worktree needs no
    hooks.
    """
    project_root = context.get_zone(path).project_root or context.paths.root
    if path == project_root != context.paths.root:
        return iter(())
    may_contain_hooks = path == project_root or any(
        is_within_directory(path, base) and make_relative_path(path, base).startswith(".")
        for base in (project_root, context.paths.home)
    )
    if not (may_contain_hooks or _overlaps_user_hook_directory(context, path)):
        return iter(())
    return hook_tampering.iter_hook_files(
        context.filesystem, project_root, lambda file: is_within_directory(file, path)
    )


def _overlaps_user_hook_directory(context: EvaluationContext, path: str) -> bool:
    """Return whether `path` is a user hook directory, or an ancestor or direct child of one."""
    directories = set(
        map(get_parent_directory, hook_tampering.list_user_hook_patterns(context.paths))
    )
    directories |= set(map(context.filesystem.resolve_path, directories))
    return get_parent_directory(path) in directories or any(
        is_within_directory(directory, path) for directory in directories
    )


def _is_linked_hook_config(context: EvaluationContext, path: str) -> bool:
    """Return whether a hook file is a symlink to `path`, as in a dotfiles repository."""
    filesystem = context.filesystem
    return path.endswith(".json") and any(
        hook_tampering.iter_hook_files(
            filesystem, context.paths.root, lambda file: filesystem.resolve_path(file) == path
        )
    )
