"""What a call's checkpoint must observe, and whether undoing it would revert everything."""

import os
import re
import shlex
from dataclasses import dataclass, field

from harnessd.gates.base import GateContext
from harnessd.model.effects import (
    ChangeMode,
    Copy,
    DatabaseWrite,
    Delete,
    Effect,
    GitClean,
    GitDrop,
    GitEffect,
    GitPathspecEffect,
    GitPush,
    GitRecord,
    Link,
    PowerUse,
    UnknownEffect,
    Write,
)
from harnessd.model.tool_calls import DeleteFile, EditFile, MoveFile, RunShell, WriteFile
from harnessd.model.values import UNKNOWN
from harnessd.model.verdicts import FILE_CHANGE_POWERS, READ_ONLY_POWERS, RUN_POWERS, Finding
from harnessd.support.paths import is_within_directory, iter_ancestors
from harnessd.undo.content import stat_path
from harnessd.workspace.git.discarded_work import DiscardedWorkQuery
from harnessd.workspace.git.discovery import find_checkout
from harnessd.workspace.recoverability import RecoverabilityChecker
from harnessd.workspace.virtual_filesystem import VirtualFileSystem

_FILE_REQUESTS = (WriteFile, EditFile, DeleteFile, MoveFile)
_LOCAL_GIT_POWERS = frozenset({"git.branch", "git.commit", "git.discard", "git.skip_hooks"})
_LOCAL_POWERS = FILE_CHANGE_POWERS | READ_ONLY_POWERS | _LOCAL_GIT_POWERS
_GIT_LOCATION_OPTIONS = ("-C", "--git-dir", "--work-tree")
_DEVICE_DIRECTORIES = ("/dev/", "/proc/", "/sys/")
_BACKGROUND_OPERATOR_PATTERN = re.compile(r"(?<![&>|])&(?![&>])")
_MAX_TOKENIZED_LENGTH = 20_000


@dataclass
class CheckpointScope:
    is_whole_project: bool  # False for the host's file tools, which change only `targets`
    checkout_root: str  # the project or linked worktree in which the call runs
    targets: list[str] = field(default_factory=list)  # the paths that it is expected to change
    lost_paths: list[str] = field(default_factory=list)  # where it destroys unrecoverable content
    # Where a git command discards the changes of tracked files.
    reset_directories: list[str] = field(default_factory=list)
    other_checkouts: list[str] = field(default_factory=list)  # that its git commands act on
    unobserved_paths: list[str] = field(default_factory=list)  # targets that are never saved
    is_creation: bool = False  # it only creates `targets`, which `undo` would leave
    has_git_loss: bool = False  # it discards commits or stashes
    is_predicted: bool = True  # no change outside `targets` is expected
    has_unlocated_changes: bool = False  # the analysis names no path for some of its changes
    may_run_code: bool = False  # it runs a script, a project tool or an unknown program
    is_local: bool = True  # it changes only files and git state that a checkpoint can hold


def find_checkpoint_scope(context: GateContext) -> CheckpointScope | None:
    """Return the scope of the call in `context`, or None if it is known to be read-only."""
    result, call = context.policy_result, context.event.call
    if not call or not (result.is_mutating or result.has_unknown_effects):
        return None
    filesystem = VirtualFileSystem(context.paths)
    zones = context.loaded_policy.evaluator.compiled_policy.zones
    is_file_tool = all(isinstance(request, _FILE_REQUESTS) for request in call.requests)
    scope = CheckpointScope(
        is_whole_project=not is_file_tool or result.has_unknown_effects,
        checkout_root=zones.get_project_root(
            filesystem.resolve_path(context.event.cwd), filesystem
        ),
    )
    effects = context.analysis.effects
    scope.is_local = not result.has_unknown_effects and all(map(_is_local_finding, result.findings))
    # An `allow` rule removes findings, but not effects.
    scope.is_local &= all(map(_is_local_effect, effects))
    unlocated_powers = {effect.power for effect in effects if isinstance(effect, PowerUse)}
    scope.has_unlocated_changes = not unlocated_powers <= READ_ONLY_POWERS
    if scope.has_unlocated_changes and _may_leave_checkout(context, scope.checkout_root):
        scope.is_local = False
    elif "git.discard" in unlocated_powers:
        scope.reset_directories.append(scope.checkout_root)
    scope.may_run_code = result.has_unknown_effects or any(
        finding.power in RUN_POWERS for finding in result.findings
    )
    scope.is_predicted = scope.is_local and not (
        scope.has_unlocated_changes or any(isinstance(effect, GitEffect) for effect in effects)
    )
    for effect in result.data_loss_effects:
        _add_loss(scope, context, filesystem, effect)
    for effect in effects:
        if isinstance(effect, GitEffect):
            _add_git_effect(scope, filesystem, effect)
    deleted_paths = {effect.path for effect in effects if isinstance(effect, Delete)}
    modified_paths = [
        filesystem.resolve_path(effect.path)
        for effect in effects
        if isinstance(effect, ChangeMode | DatabaseWrite) and UNKNOWN not in effect.path
    ]
    for path in dict.fromkeys([*result.written_paths, *modified_paths, *scope.lost_paths]):
        if (
            "\0" in path  # no file can have this name
            or path.startswith(_DEVICE_DIRECTORIES)
            or is_within_directory(path, context.paths.state_directory)
        ):
            continue
        zone_kind = zones.get_zone(path, filesystem).kind
        # Scanning a directory outside the project is justified only if the call destroys it.
        is_destroyed = path in deleted_paths or path in scope.lost_paths
        is_skipped = zone_kind == "temp" or (
            zone_kind != "project" and not is_destroyed and os.path.isdir(path)
        )
        is_observable = not (is_skipped or is_within_directory(context.paths.home, path))
        (scope.targets if is_observable else scope.unobserved_paths).append(path)
    scope.is_creation = (
        bool(scope.targets)
        and not result.data_loss_effects
        and not any(map(os.path.lexists, scope.targets))
    )
    # Writing a file in place also changes its other hard links.
    scope.is_whole_project |= any(stat_path(path).link_count > 1 for path in scope.targets)
    return scope if scope.is_whole_project or scope.targets else None


def find_outermost_missing(path: str) -> str:
    """Return the outermost nonexistent ancestor of `path`, or `path` if there is none.

    The result is the topmost entry that a write to `path` would create or change.
    """
    return [path, *(item for item in iter_ancestors(path) if not os.path.lexists(item))][-1]


def has_background_job(context: GateContext) -> bool:
    """Return whether the completed call of `context` may have left a process running."""
    event = context.event
    return bool(event.result and event.result.background_id) or any(
        isinstance(request, RunShell) and _has_background_operator(request.command)
        for request in (event.call.requests if event.call else ())
    )


def _has_background_operator(command: str) -> bool:
    # The body of a heredoc is data, and so is quoted text.
    command = re.sub(
        r"(?ms)<<-?\s*['\"]?(\w+)([^\n]*\n).*?^\s*\1$", r"\2", command[-_MAX_TOKENIZED_LENGTH:]
    )
    if not _BACKGROUND_OPERATOR_PATTERN.search(command):
        return False
    try:
        tokens = list(shlex.shlex(command, punctuation_chars=True))
    except ValueError:
        return True
    return any(
        token[0] not in "'\"" and _BACKGROUND_OPERATOR_PATTERN.search(token) for token in tokens
    )


def _is_local_finding(finding: Finding) -> bool:
    if finding.power is None:
        return finding.rule != "error"
    is_local_database = finding.power == "db.write" and bool(finding.path)
    return is_local_database or finding.power in _LOCAL_POWERS


def _is_local_effect(effect: Effect) -> bool:
    if isinstance(effect, Delete | Write | Link | ChangeMode | DatabaseWrite):
        return UNKNOWN not in effect.path
    if isinstance(effect, PowerUse):
        return effect.power in _LOCAL_POWERS
    if isinstance(effect, Copy):
        return UNKNOWN not in effect.target
    return not isinstance(effect, GitPush | UnknownEffect)


def _may_leave_checkout(context: GateContext, checkout_root: str) -> bool:
    """Return whether a command of the call may run in a repository other than `checkout_root`."""
    return any(
        not is_within_directory(step.cwd, checkout_root)
        or UNKNOWN in step.cwd
        or any(word.startswith(_GIT_LOCATION_OPTIONS) for word in step.argv)
        for step in context.analysis.steps
        if step.argv
    )


def _add_git_effect(
    scope: CheckpointScope, filesystem: VirtualFileSystem, effect: GitEffect
) -> None:
    if UNKNOWN in effect.directory or (isinstance(effect, GitDrop) and effect.kind == "history"):
        scope.is_local = False  # reflogs and unreachable commits are not saved
    elif checkout := find_checkout(filesystem.resolve_path(effect.directory)):
        scope.other_checkouts.append(checkout.root)


def _add_loss(
    scope: CheckpointScope, context: GateContext, filesystem: VirtualFileSystem, loss: Effect
) -> None:
    compiled_policy = context.loaded_policy.evaluator.compiled_policy
    if not isinstance(loss, GitEffect):
        path = loss.target if isinstance(loss, Copy) else getattr(loss, "path", UNKNOWN)
        if UNKNOWN in path:
            scope.is_local = False
            return
        path = filesystem.resolve_path(path, follow_links=not isinstance(loss, Delete))
        # A move into the temp directory loses only its source, which is among the written paths.
        if not isinstance(loss, Copy) or (
            compiled_policy.zones.get_zone(path, filesystem).kind != "temp"
        ):
            scope.lost_paths.append(path)
        return
    scope.has_git_loss |= not isinstance(loss, GitClean | GitPathspecEffect)
    if UNKNOWN in loss.directory or not (
        git_state := filesystem.find_git_state(filesystem.resolve_path(loss.directory))
    ):
        return
    recoverability = RecoverabilityChecker(
        filesystem,
        compiled_policy.zones,
        compiled_policy.disposable,
        context.session.is_file_authored,
    )
    query, loss = DiscardedWorkQuery(recoverability, git_state), filesystem.resolve_pathspecs(loss)
    if isinstance(loss, GitClean):
        scope.lost_paths += query.list_git_clean_targets(loss)
    elif isinstance(loss, GitPathspecEffect):
        scope.reset_directories += query.list_pathspec_roots(loss)
    elif isinstance(loss, GitDrop) and loss.kind == "worktree" and UNKNOWN not in loss.name:
        scope.lost_paths.append(query.resolve_worktree(filesystem.resolve_path(loss.name)))
    elif any(isinstance(effect, GitRecord) for effect in context.analysis.effects):
        scope.reset_directories.append(git_state.checkout.root)  # it drops what it has stashed
