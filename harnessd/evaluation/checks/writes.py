"""Checks for writes, links, mode changes and database writes."""

from harnessd.evaluation.checks import (
    critical_paths,
    deletes,
    protected_paths,
    secret_access,
    self_protection,
)
from harnessd.evaluation.context import EvaluationContext
from harnessd.model.effects import ChangeMode, DatabaseWrite, Effect, Link, Write
from harnessd.model.values import UNKNOWN, TaintSource
from harnessd.support.paths import get_parent_directory, join_path

_OVERWRITE_REMEDY = "Write to a new name, or use the edit tool."


def check_write(context: EvaluationContext, effect: Write) -> None:
    if critical_paths.is_sink_device(effect.path):
        return
    if UNKNOWN in effect.path:
        check_unresolved_write(context, effect.path)
        secret_access.check_data_flow(context, effect.sources, effect.path)
        return
    path = context.filesystem.resolve_path(effect.path)
    secret_access.check_data_flow(context, effect.sources, path)
    if effect.writer == "tool" and (
        context.compiled_policy.blocked_files.is_blocked_path(effect.path, context.filesystem)
        and _may_have_secret_content(context, path, effect)
    ):
        context.require_power(
            "secrets.read",
            "open the secret file {} with a file tool",
            path,
            "Ask the user to make this change.",
        )
    if (link := context.filesystem.resolve_path(effect.path, follow_links=False)) != path:
        protected_paths.check_protected_path(
            context,
            link,
            "overwrite" if effect.mode == "replace" else "edit",
            is_owner_write=effect.writer == "owner",
        )
    check_file_write(context, effect, path, effect, _is_read_modify_write(context, effect, path))


def _is_read_modify_write(context: EvaluationContext, effect: Write, path: str) -> bool:
    """Return whether `effect` writes content that was read from `path` before truncation.

    Return False for `sort a > a`, where the redirect truncates the file before the read.
    """
    own_source = TaintSource("file", path)
    if own_source not in effect.sources:
        return False
    files = (
        context.filesystem.resolve_path(source.name)
        for source in effect.sources
        if source.kind == "file" and UNKNOWN not in source.name
    )
    intermediate_contents = (
        context.filesystem.overlay.get_entry(file).content for file in files if file != path
    )
    return context.argv[:1] in (("echo",), ("printf",)) or any(
        content and own_source in content.sources for content in intermediate_contents
    )


def _may_have_secret_content(context: EvaluationContext, path: str, effect: Write) -> bool:
    """Return whether the file `path` may contain a secret after the write `effect`.

    Return False only for a new `.pem` file whose content has no "PRIVATE KEY". The same content
    test exempts an existing `.pem` file from being blocked.
    """
    is_new_pem = path.endswith(".pem") and context.filesystem.get_kind(path) == "missing"
    return not is_new_pem or "PRIVATE KEY" in (effect.content or "")


def check_file_write(
    context: EvaluationContext, cause: Effect, path: str, write: Write, is_rewrite: bool = False
) -> None:
    """Add findings for `write` to the resolved `path`.

    Any data loss is attributed to the effect `cause`. If `is_rewrite` is true, the new content
    derives from the old content, so replacing the file counts as an edit.
    """
    entry = context.filesystem.overlay.get_entry(path)
    if critical_paths.is_raw_device(path):
        context.add_hard_deny("device", "write to the raw device {}", path)
    elif entry.kind == "directory" or write.mode == "directory":
        check_directory_write(context, path, write, exists=entry.kind == "directory")
    elif not critical_paths.is_sink_device(path) and not self_protection.check_file_change(
        context, path, _compute_new_content(context, path, write)
    ):
        destroys_content = entry.kind == "file" and write.mode in ("replace", "truncate")
        operation: protected_paths.FileOperation = (
            "create" if entry.kind == "missing" else "overwrite" if destroys_content else "edit"
        )
        protected_paths.check_protected_path(
            context, path, operation, is_owner_write=write.writer == "owner"
        )
        is_authored = entry.origin == path and context.recoverability.is_authored(path)
        context.written_paths[path] = context.written_paths.get(
            path, entry.kind == "missing" or is_authored
        )
        context.require_write_power(
            path,
            "truncate" if write.mode == "truncate" else operation,
            is_destructive=write.mode == "truncate",
        )
        if destroys_content and write.writer == "shell" and not is_rewrite:
            deletes.check_content_loss(context, cause, path, "overwrite", _OVERWRITE_REMEDY)
            return
        if write.writer == "shell" and write.mode != "touch":
            deletes.check_secret_file_change(context, path, "change")
        # The host can revert its own edits, and an append keeps the existing content.
        can_lose_data = destroys_content or (write.mode == "edit" and write.writer != "tool")
        if can_lose_data and context.recoverability.get_recoverability(path) != "recoverable":
            context.record_data_loss(cause)


def check_directory_write(
    context: EvaluationContext, path: str, write: Write, exists: bool
) -> None:
    """Add findings for a `write` whose target is the directory `path`.

    If `exists` is false, `write` creates the directory. Otherwise it may change unspecified files
    in the directory.
    """
    is_no_op = exists and write.mode in ("directory", "touch")
    if (
        is_no_op
        and context.argv[:1] == ("mkdir",)
        and context.filesystem.overlay.get_entry(path).origin
    ):
        context.require_power("files.write", "ensure that {} exists", path)
        return
    if self_protection.is_harnessd_path(context, path):
        context.add_hard_deny(
            "guard",
            "change {}, which belongs to harnessd",
            path,
            "Ask the user to make this change.",
        )
        return
    protected_paths.check_protected_path(
        context, path, "edit" if exists else "create", True, write.writer == "owner"
    )
    context.result.has_unknown_effects |= exists and not is_no_op
    context.written_paths.setdefault(path, False)
    context.require_write_power(path, "write in" if exists else "create")


def _compute_new_content(context: EvaluationContext, path: str, write: Write) -> str | None:
    """Return the content of `path` after `write`, or None if the content is unknown.

    For an append or touch, also return None unless `path` is a `.json`, `.toml` or `.js` file.
    """
    if write.mode not in ("append", "touch"):
        return write.content
    appended_text = "" if write.mode == "touch" else write.content
    if appended_text is None or not path.endswith((".json", ".toml", ".js")):
        return None
    old_content = context.filesystem.read_content(path)
    return (old_content.text if old_content else "") + appended_text


def check_unresolved_write(context: EvaluationContext, path: str) -> None:
    """Add findings for a write to an unresolved `path`, based on its known prefix, if any."""
    known_prefix = path.partition(UNKNOWN)[0]
    context.result.has_unknown_effects = True
    if not known_prefix:
        context.require_power("files.write", "write to a path that cannot be resolved statically")
        return
    path = join_path(
        context.filesystem.resolve_path(get_parent_directory(known_prefix)),
        path[len(get_parent_directory(known_prefix)) :].lstrip("/"),
    )
    if critical_paths.is_raw_device(path):
        context.add_hard_deny("device", "write to the raw device {}", path)
    elif not self_protection.check_file_change(context, path, None):
        protected_paths.check_protected_path(context, path, "edit")
        context.require_write_power(path, "write")


def check_link(context: EvaluationContext, effect: Link) -> None:
    if UNKNOWN in effect.path:
        check_unresolved_write(context, effect.path)
        return
    path = context.filesystem.resolve_path(effect.path, follow_links=False)
    check_file_write(
        context, effect, path, Write(path, "replace" if effect.can_overwrite else "touch")
    )


def check_mode_change(context: EvaluationContext, effect: ChangeMode) -> None:
    if UNKNOWN in effect.path:
        check_unresolved_write(context, effect.path)
        return
    path = context.filesystem.resolve_path(effect.path)
    kind = context.filesystem.get_kind(path)
    if effect.is_recursive and (description := critical_paths.describe_system_path(context, path)):
        context.add_hard_deny(
            "wipe", f"change the owner or mode of everything in {description}", path
        )
    elif not critical_paths.is_sink_device(path) and not self_protection.check_file_change(
        context, path, None
    ):
        protected_paths.check_protected_path(context, path, "edit", kind == "directory")
        context.require_write_power(
            path, "change the owner or mode of", is_destructive=effect.is_recursive
        )


def check_database_write(context: EvaluationContext, effect: DatabaseWrite) -> None:
    path = effect.path if UNKNOWN in effect.path else context.filesystem.resolve_path(effect.path)
    if UNKNOWN in path:
        known_directory = get_parent_directory(path.partition(UNKNOWN)[0])
        is_temporary = (
            path[0] == "/"
            and context.get_zone(context.filesystem.resolve_path(known_directory)).kind == "temp"
        )
        context.require_power("files.write" if is_temporary else "db.write", "change a database")
        return
    check_file_write(context, effect, path, Write(path, "edit"))
    if context.recoverability.get_recoverability(path) == "unrecoverable":
        context.require_power(
            "db.write", "change the database {}", path, "Try it on a copy in the temp directory."
        )
