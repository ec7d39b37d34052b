"""Turn the edits of an install into changes to files, with backups."""

from collections.abc import Iterator

from msgspec.structs import replace

from harnessd.install.file_edits import FileEdit, JsonKeyEdit
from harnessd.install.manifest import Manifest, get_backup_path, get_manifest_path
from harnessd.install.plan import PlannedChange, translate_json_errors
from harnessd.install.target import InstallTarget
from harnessd.support.files import read_text_verbatim


def record_created_paths(
    target: InstallTarget, manifest: Manifest, edits: list[FileEdit]
) -> Manifest:
    """Return a copy of `manifest` that also lists the paths that `edits` will create."""
    paths = [target.root / edit.path for edit in edits]
    files = [target.format_manifest_path(path) for path in paths if not path.exists()]
    parents = [
        directory for path in [*paths, get_manifest_path(target)] for directory in path.parents
    ]
    directories = [
        target.format_manifest_path(directory) for directory in parents if not directory.exists()
    ]
    return replace(
        manifest,
        created_files=sorted({*manifest.created_files, *files}),
        created_directories=sorted({*manifest.created_directories, *directories}),
    )


def iter_file_changes(
    target: InstallTarget,
    manifest: Manifest,
    outdated_edits: list[FileEdit],
    new_edits: list[FileEdit],
) -> Iterator[PlannedChange]:
    """Yield, for each file, the change that reverts `outdated_edits` and adds `new_edits`.

    If a changed file predates the install and has no backup, first yield a change that creates the
    backup.
    """
    for name in dict.fromkeys(edit.path for edit in [*new_edits, *outdated_edits]):
        path = target.root / name
        before = after = read_text_verbatim(path)
        reverted_edits, applied_edits = (
            [edit for edit in edits if edit.path == name] for edits in (outdated_edits, new_edits)
        )
        with translate_json_errors(path):
            for edit in reverted_edits:
                after = edit.revert_edit(after)
            for edit in applied_edits:
                after = edit.apply_edit(after)
        if (
            not applied_edits
            and name in manifest.created_files
            and (after or "").strip() == "{}"
            and not target.is_path_versioned(path)
        ):
            after = None
        backup = get_backup_path(target, name)
        if after != before and name not in manifest.created_files and not backup.exists():
            yield PlannedChange(backup, None, before, mode=0o600)
        description = (
            ", ".join(edit.label for edit in applied_edits) or f"remove {reverted_edits[0].label}"
        )
        # The file that holds a host's MCP servers also holds its tokens.
        yield PlannedChange(
            path,
            before,
            after,
            description,
            0o600 if any(isinstance(edit, JsonKeyEdit) for edit in applied_edits) else 0o644,
        )
