"""Tell the user truthfully how much of a call can be undone."""

import os
from dataclasses import dataclass, field
from typing import Literal

from harnessd.engine.checkpoint_scope import CheckpointScope
from harnessd.model.filesystem import ProjectPaths
from harnessd.support.paths import get_parent_directory, is_within_directory
from harnessd.support.text import format_truncated_list
from harnessd.undo.names import build_name, format_name, resolve_name
from harnessd.undo.schema import GENERATED, ProjectState
from harnessd.workspace.file_selection import IgnoreRules

_MAX_NAMED_OMISSIONS = 3


@dataclass(frozen=True)
class CheckpointResult:
    """The outcome of an attempt to take a call's checkpoint."""

    checkpoint_id: str = ""  # empty if there is none
    error: str = ""  # why the whole checkpoint, or all but the call's targets, is missing
    omissions: list[str] = field(default_factory=list)  # "NAME (REASON)", where the call can reach
    is_complete: bool = False  # apart from `omissions`, it covers all that the call can change
    has_local_changes: bool = False  # the call is known or likely to change what it covers
    has_unsaved_loss: bool = False  # the call is known to destroy something that is not saved
    command_name: Literal["undo", "rewind"] = "undo"  # the command that reverts the call

    def format_undo_hint(self) -> str:
        if not self.checkpoint_id or not self.has_local_changes:
            return (
                f"It cannot be undone: {self.error}."
                if self.error
                else "It cannot be undone by harnessd."
            )
        command = f"`harnessd {self.command_name} {self.checkpoint_id}`"
        if self.omissions:
            names = format_truncated_list(self.omissions, _MAX_NAMED_OMISSIONS)
            return f"Not saved: {names}. {command} restores only the other files and git state."
        if self.is_complete:
            return f"It can be undone with {command}."
        if self.error:
            return f"{command} restores only the files that it names: {self.error}."
        return f"{command} restores only its changes to this project's files and git state."


def describe_checkpoint(
    checkpoint_id: str, state: ProjectState, scope: CheckpointScope, paths: ProjectPaths, error: str
) -> CheckpointResult:
    """Return a CheckpointResult that reports which paths in `scope` are not saved in `state`.

    `error` is the reason that the whole project could not be observed, or an empty string.
    """
    ignore_rules = IgnoreRules(paths)
    omissions = [
        f"{format_name(build_name(path, paths.root))} (outside the project)"
        for path in scope.unobserved_paths
    ]
    has_unsaved_loss = bool(error and (scope.reset_directories or scope.has_git_loss)) or any(
        path in scope.unobserved_paths for path in scope.lost_paths
    )
    for name, reason in state.omissions.items():
        path = resolve_name(name, paths.root)
        is_in_git_directory = path.endswith("/.git") or "/.git/" in path
        # A pattern with a trailing slash matches only the files in a directory.
        file_path = f"{path}/file" if os.path.isdir(path) else path
        is_reset = any(is_within_directory(path, item) for item in scope.reset_directories) and (
            is_in_git_directory or not ignore_rules.is_file_ignored(file_path)
        )
        is_used_repository = (
            is_in_git_directory and get_parent_directory(path) in scope.other_checkouts
        )
        is_lost = (is_used_repository and scope.has_git_loss) or any(
            is_within_directory(path, item) for item in scope.lost_paths
        )
        is_reachable = not scope.is_local or scope.has_unlocated_changes or is_used_repository
        if (
            is_lost
            or is_reset
            or any(is_within_directory(path, item) for item in scope.targets)
            or (is_reachable and reason != GENERATED)
        ):
            omissions.append(f"{format_name(name)} ({reason})")
            has_unsaved_loss |= (is_lost or is_reset) and reason != GENERATED
    return CheckpointResult(
        checkpoint_id,
        error,
        omissions,
        is_complete=scope.is_local and (scope.is_predicted or not error),
        has_local_changes=bool(
            scope.is_local or scope.targets or scope.reset_directories or scope.may_run_code
        ),
        has_unsaved_loss=has_unsaved_loss,
        command_name="rewind" if scope.is_creation else "undo",
    )
