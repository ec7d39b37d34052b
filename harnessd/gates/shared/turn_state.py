"""The state of a session's current turn, and the files that the session has changed."""

import os
import time
from collections.abc import Iterator

from msgspec import Struct, field

from harnessd.gates.base import GateContext
from harnessd.support.files import FILE_CLOCK_LAG_SECONDS
from harnessd.support.locations import PROJECT_DIRECTORY
from harnessd.support.paths import get_parent_directory, join_path, make_relative_path
from harnessd.support.text import format_truncated_list
from harnessd.trail.records import Fact, SessionState, ToolCallCompleted
from harnessd.workspace.git import command as git
from harnessd.workspace.git.discovery import find_checkout
from harnessd.workspace.git.status import read_status
from harnessd.workspace.path_patterns import PathPatternList
from harnessd.workspace.virtual_filesystem import VirtualFileSystem
from harnessd.workspace.zones import ZoneClassifier


class TurnState(SessionState):
    """Timestamps and the block count of the current turn, maintained by `engine.stop_limiter`."""

    storage_key = "Turn"

    session_started_at: float = field(default=0, name="opened")  # the session's first event
    last_prompt_at: float = field(default=0, name="prompted")  # the user's latest prompt
    # The latest Stop event that was checked and allowed.
    last_allowed_stop_at: float = field(default=0, name="settled")
    # Stop events blocked since the latest prompt or allowed Stop event.
    block_count: int = field(default=0, name="blocks")


class TurnEnded(Fact, kw_only=True):
    storage_key = "TurnEnded"

    total_tokens: int = field(default=0, name="tokens")  # the session's total so far
    # Since the prompt or the previous Stop event.
    duration_seconds: float = field(default=0, name="seconds")


class ChangedFile(Struct, frozen=True):
    path: str
    relative_path: str  # relative to the root of the project or worktree
    last_call: ToolCallCompleted  # the last call that changed the file


def list_changes_since(context: GateContext, since: float) -> list[ChangedFile]:
    """Return the files that the session has changed since the timestamp `since`, oldest first.

    Excludes denied and reverted changes, git-ignored and disposable files, and harnessd's own
    files.
    """
    calls = [
        call
        for call in context.session.list_facts(ToolCallCompleted, since)
        if call.changed_paths or call.has_unknown_effects
    ]
    if not calls:
        return []
    last_call_by_path = {path: call for call in calls for path in call.changed_paths}
    directories = {
        context.paths.root,
        context.event.cwd,
        *map(get_parent_directory, last_call_by_path),
    }
    root_by_directory = {
        directory: checkout.root
        for directory in directories
        if (checkout := find_checkout(os.path.realpath(directory)))
    }
    git_changes_by_root = {
        checkout_root: _find_paths_changed_in_git(
            checkout_root, calls[0].started_at or calls[0].recorded_at, context
        )
        for checkout_root in set(root_by_directory.values())
    }
    last_call_by_path = {
        path: call
        for path, call in last_call_by_path.items()
        if _is_path_changed_in_git(
            path, git_changes_by_root.get(root_by_directory.get(get_parent_directory(path), ""))
        )
    }
    unknown_effect_calls = [call for call in calls if call.has_unknown_effects and call.started_at]
    for path in (
        path
        for git_changes in git_changes_by_root.values()
        for path in git_changes or ()
        if unknown_effect_calls
    ):
        if call := _find_modifying_call(path, unknown_effect_calls, last_call_by_path.get(path)):
            last_call_by_path[path] = call
    return sorted(
        _iter_project_changes(last_call_by_path, context),
        key=lambda change: change.last_call.recorded_at,
    )


def list_changes_since_stop(context: GateContext) -> list[ChangedFile]:
    """Return the files changed since the last allowed Stop event, even in an interrupted turn."""
    return context.memoize_result(_compute_changes_since_stop)


def find_uncommitted_paths(checkout_root: str, context: GateContext) -> set[str]:
    """Return the paths that `git status` lists in `checkout_root`. Raises if git fails."""
    status = read_status(context.paths, checkout_root, "-uall")
    return {join_path(checkout_root, name) for name in status.uncommitted_names}


def format_changed_files(changes: list[ChangedFile], max_count: int = 3) -> str:
    return format_truncated_list([change.relative_path for change in changes], max_count)


def _compute_changes_since_stop(context: GateContext) -> list[ChangedFile]:
    return list_changes_since(context, context.session.get_state(TurnState).last_allowed_stop_at)


def _find_paths_changed_in_git(
    checkout_root: str, since: float, context: GateContext
) -> set[str] | None:
    """Return the paths that are uncommitted, or were committed after the timestamp `since`.

    Returns None if git fails. Every file that the session wrote then counts as changed.
    """
    since_text = time.strftime("%Y-%m-%d %H:%M:%S +0000", time.gmtime(since))
    options = (
        "--branches",
        "HEAD",
        f"--since={since_text}",
        "--name-only",
        "--no-renames",
        "--format=",
        "-z",
    )
    try:
        paths = find_uncommitted_paths(checkout_root, context)
        log_output = (
            git.read_optional_output(context.paths, checkout_root, "log", *options, "--") or ""
        )
    except git.GitQueryError:
        return None
    return paths | {join_path(checkout_root, name) for name in log_output.split("\0") if name}


def _is_path_changed_in_git(path: str, git_changes: set[str] | None) -> bool:
    if git_changes is None or path in git_changes:
        return True
    # Git lists the files of a deleted directory, not the directory itself.
    return not os.path.exists(path) and any(
        changed_path.startswith(f"{path}/") for changed_path in git_changes
    )


def _find_modifying_call(
    path: str, calls: list[ToolCallCompleted], known_call: ToolCallCompleted | None
) -> ToolCallCompleted | None:
    """Return the call in `calls` that was running at the mtime of `path`.

    Return None if `path` is missing, was not modified after `known_call` completed, or was modified
    between calls (for example, by the user).
    """
    try:
        modified_at = os.lstat(path).st_mtime
    except OSError:
        return None
    if known_call and modified_at <= known_call.recorded_at:
        return None
    return next(
        (
            call
            for call in calls
            if call.started_at - FILE_CLOCK_LAG_SECONDS <= modified_at <= call.recorded_at
        ),
        None,
    )


def _iter_project_changes(
    last_call_by_path: dict[str, ToolCallCompleted], context: GateContext
) -> Iterator[ChangedFile]:
    """Yield the changed files that are in the project, except disposable and internal files."""
    zones, filesystem = ZoneClassifier(context.paths, ()), VirtualFileSystem(context.paths)
    disposable = PathPatternList(context.loaded_policy.policy.disposable, context.paths.home)
    for path, call in last_call_by_path.items():
        if (
            (checkout_root := zones.get_zone(path, filesystem).project_root)
            and not disposable.matches_path(path, checkout_root)
            and not os.path.isdir(path)
        ):
            relative_path = make_relative_path(path, checkout_root)
            if not relative_path.startswith((f"{PROJECT_DIRECTORY}/", ".git/")):
                yield ChangedFile(path, relative_path, call)
