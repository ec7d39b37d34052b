"""The `file_size` gate: denies a write that would make a source file longer than `max_lines`."""

import os

from harnessd.gates.base import GateContext, GateHandlers
from harnessd.gates.shared.exempt_calls import is_memory_path
from harnessd.gates.shared.predicted_content import PredictedContent, list_predicted_contents
from harnessd.model.effects import Copy, Delete, Write
from harnessd.model.values import UNKNOWN
from harnessd.model.verdicts import HookResponse
from harnessd.support.paths import get_basename, make_relative_path
from harnessd.workspace.size_exceptions import (
    SIZE_EXCEPTIONS_FILE,
    get_default_zone,
    has_size_exception,
)
from harnessd.workspace.source_files import count_code_lines, is_source_file


def handle_pre_tool_event(context: GateContext) -> HookResponse | None:
    for file in list_predicted_contents(context):
        if denial := _check_line_limit(file, context):
            return denial
    return _check_exceptions_file_change(context)


def _check_line_limit(file: PredictedContent, context: GateContext) -> HookResponse | None:
    """Return a denial if `file` would grow beyond `max_lines`, or None if the write is allowed."""
    max_lines = context.loaded_policy.policy.gates.file_size.max_lines
    if (
        file.after.count("\n") < max_lines
        or file.before == UNKNOWN
        or is_memory_path(file.path, context.paths.root)
    ):
        return None
    project_root = get_default_zone(file.path, context.paths).project_root
    if not project_root or not is_source_file(
        relative_path := make_relative_path(file.path, project_root)
    ):
        return None
    line_count = count_code_lines(relative_path, file.after)
    if (
        line_count <= max_lines
        or line_count <= count_code_lines(relative_path, file.before or "")
        or has_size_exception(file.path, project_root)
    ):
        return None
    return HookResponse(
        decision="deny",
        reason=f"This would take {relative_path} to {line_count} lines of code, over {max_lines} "
        "(gates.file_size.max_lines). "
        "Move a self-contained part into a new file first.",
    )


def _check_exceptions_file_change(context: GateContext) -> HookResponse | None:
    """Return a "deny" or "ask" response if the call changes a size exceptions file.

    The decision is "deny" for a delete, move or overwrite and "ask" for any other change, so the
    agent cannot exempt a file from the limit. Return None if no exceptions file changes.
    """
    exceptions_files = [
        path
        for path in context.policy_result.written_paths
        if get_basename(path) == SIZE_EXCEPTIONS_FILE
    ]
    if not any(get_default_zone(path, context.paths).project_root for path in exceptions_files):
        return None
    is_destructive = any(map(_would_destroy_exceptions_file, context.analysis.effects))
    return HookResponse(
        decision="deny" if is_destructive else "ask",
        reason=f"This would change {SIZE_EXCEPTIONS_FILE}, which is protected (gates.file_size). "
        "Propose the change to the user.",
    )


def _would_destroy_exceptions_file(effect: object) -> bool:
    match effect:
        case Delete(path=path) | Write(path=path, mode="replace" | "truncate"):
            paths = [path]
        case Copy(source=source, target=target, is_move=is_move):
            paths = [source, target] if is_move else [target]
        case _:
            paths = []
    return any(
        get_basename(path) == SIZE_EXCEPTIONS_FILE and os.path.exists(path) for path in paths
    )


GATE: GateHandlers = {"pre_tool": handle_pre_tool_event}
