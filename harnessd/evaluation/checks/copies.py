"""Checks for copies and moves."""

from itertools import islice

from harnessd.evaluation.checks import (
    critical_paths,
    deletes,
    secret_access,
    writes,
)
from harnessd.evaluation.context import EvaluationContext
from harnessd.model.effects import Copy, Delete, Write
from harnessd.model.values import UNKNOWN, TaintSource
from harnessd.support.paths import get_parent_directory, join_path, make_relative_path
from harnessd.workspace.virtual_filesystem import ALL_FILES

_MAX_RECORDED_COPIES = 500


def check_copy(context: EvaluationContext, effect: Copy) -> None:
    """Add findings for the source, target and secret files of the copy or move `effect`."""
    filesystem = context.filesystem
    if critical_paths.is_sink_device(effect.target) and not effect.is_move:
        return
    source = (
        effect.source
        if UNKNOWN in effect.source
        else filesystem.resolve_path(effect.source, follow_links=not effect.is_move)
    )
    target = (
        effect.target
        if UNKNOWN in effect.target
        else filesystem.resolve_path(effect.target, follow_links=not effect.is_move)
    )
    is_directory = (
        UNKNOWN not in source and filesystem.get_kind(source, follow_links=False) == "directory"
    )
    if source == target or (is_directory and not effect.is_move and effect.tree is None):
        return
    if effect.is_move and UNKNOWN in source:
        context.require_power("files.delete", "move a path that cannot be resolved statically")
    elif effect.is_move and not deletes.check_removal(context, source, ALL_FILES, "move"):
        return
    if critical_paths.is_sink_device(target):
        deletes.check_delete(context, Delete(source, effect.tree))
        return
    secret_access.check_copied_secrets(context, effect, source, target, is_directory)
    if (
        effect.is_move
        and UNKNOWN not in source + target
        and _is_move_to_disposable_path(context, source, target, is_directory)
    ):
        context.record_data_loss(effect)
    if UNKNOWN in target:
        writes.check_unresolved_write(context, target)
    elif is_directory:
        _check_directory_copy(context, effect, source, target)
    else:
        _check_file_copy(context, effect, source, target)


def _is_move_to_disposable_path(
    context: EvaluationContext, source: str, target: str, is_directory: bool
) -> bool:
    """Return whether `target` is temporary and a file in `source` is not recoverable.

    After the move, a later call could delete the unrecoverable file without confirmation.
    """
    recoverability = context.recoverability
    if not recoverability.is_temporary_path(target, is_directory):
        return False
    files = recoverability.iter_files_at_risk(source, ALL_FILES) if is_directory else [source]
    return any(recoverability.get_recoverability(file) != "recoverable" for file in files)


def _check_directory_copy(
    context: EvaluationContext, effect: Copy, source: str, target: str
) -> None:
    filesystem = context.filesystem
    exists = filesystem.get_kind(target) == "directory"
    writes.check_directory_write(context, target, Write(target, "directory"), exists)
    # A new directory overwrites nothing, but a hidden one can contain a host's settings.
    is_hidden = "/." in target[len(get_parent_directory(target)) :]
    if (exists and not context.recoverability.is_temporary_path(target, True)) or is_hidden:
        for file in filesystem.iter_files(source, effect.tree or ALL_FILES):
            _check_file_copy(
                context, effect, file, join_path(target, make_relative_path(file, source))
            )
    elif (
        not effect.is_move
        and context.get_zone(target).project_root
        and not context.recoverability.is_temporary_path(target, True)
    ):
        copied_files = islice(
            filesystem.iter_files(source, effect.tree or ALL_FILES), _MAX_RECORDED_COPIES
        )
        context.written_paths |= {
            join_path(target, make_relative_path(file, source)): True for file in copied_files
        }


def _check_file_copy(context: EvaluationContext, effect: Copy, source: str, target: str) -> None:
    filesystem = context.filesystem
    if not effect.can_overwrite and filesystem.get_kind(target) != "missing":
        return
    entry = None if UNKNOWN in source else filesystem.overlay.get_entry(source)
    source_content = entry.content if entry else None
    is_rewrite = bool(
        entry
        and (
            entry.origin == target
            or (source_content and TaintSource("file", target) in source_content.sources)
        )
    )
    content = (
        filesystem.read_content(source)
        if entry and target.endswith((".json", ".toml", ".js"))
        else None
    )
    writes.check_file_write(
        context,
        effect,
        target,
        Write(target, "replace", content.text if content else None),
        is_rewrite,
    )
    if (
        effect.is_move
        and entry
        and entry.origin
        and not entry.is_copy
        and not context.recoverability.is_authored(entry.origin)
    ):
        context.written_paths[target] = False
