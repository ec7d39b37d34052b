"""Plan the changes of `harnessd uninstall`.

The manifest is removed last, so an interrupted uninstall can be rerun.
"""

import contextlib
from collections.abc import Callable, Iterable
from functools import reduce

from harnessd.hosts.user_install import MARKER_FILES, list_user_wide_hosts
from harnessd.install.file_edits import FileEdit, HookEntries, ManagedFile, MarkedBlock
from harnessd.install.hosts import HOST_INSTALLERS
from harnessd.install.manifest import (
    Manifest,
    build_marker_edit,
    get_backup_path,
    get_install_directory,
    get_manifest_path,
    load_manifest,
)
from harnessd.install.plan import ChangePlan, PlannedChange, translate_json_errors
from harnessd.install.target import InstallTarget
from harnessd.model.hosts import HOOK_MARKER
from harnessd.policy import trust
from harnessd.support.files import read_text_verbatim
from harnessd.support.json_objects import InvalidJsonError


def plan_uninstall(target: InstallTarget) -> ChangePlan:
    """Return the changes that remove harnessd from `target`. Write nothing."""
    manifest = load_manifest(target) or Manifest()
    # Hooks are identified by their marker, so those missing from the manifest are found too.
    unrecorded_edits = [
        hooks
        for installer in HOST_INSTALLERS.values()
        for hooks in installer.list_possible_hooks(target)
    ]
    if target.is_user_wide:  # `detect_and_mark_user_install` writes no manifest
        unrecorded_edits += (build_marker_edit(target, name) for name in MARKER_FILES)
    plan = ChangePlan()
    all_edits = [*manifest.edits, *unrecorded_edits]
    # Remove the hooks first, because they would report the missing policy.
    names = dict.fromkeys(
        edit.path for edit in sorted(all_edits, key=lambda edit: not isinstance(edit, HookEntries))
    )
    for name in names:
        recorded_edits = [edit for edit in manifest.edits if edit.path == name]
        _plan_file_revert(
            target,
            plan,
            recorded_edits,
            [edit for edit in all_edits if edit.path == name],
            name in manifest.created_files,
        )

    directory = get_install_directory(target)
    backups = [get_backup_path(target, edit.path) for edit in all_edits]
    for path in dict.fromkeys(
        [*backups, *(path for path in directory.glob("gate*.log") if not path.is_symlink())]
    ):
        plan.add_change(
            PlannedChange(
                path, read_text_verbatim(path), None, "log" if path.suffix == ".log" else ""
            )
        )
    plan.add_change(
        PlannedChange(
            get_manifest_path(target),
            read_text_verbatim(get_manifest_path(target)),
            None,
            "install manifest",
        )
    )

    changed_paths = {change.path for change in plan.changes}
    if remaining_names := sorted(
        path.name
        for path in directory.glob("*")
        if path not in changed_paths and path.name != "backup"
    ):
        plan.notes.append(
            f"Your own files stay in {target.format_manifest_path(directory)}: "
            f"{', '.join(remaining_names)}."
        )
    if not target.is_user_wide:
        plan.post_actions.append(lambda: trust.delete_trust_state(target.paths))
        if list_user_wide_hosts(target.paths, target.env):
            plan.notes.append(
                "The user-wide install still guards this directory. "
                "`harnessd uninstall --user` removes it."
            )
    plan.post_actions.append(
        _build_directory_cleanup(
            target, [f"{directory}/backup", *sorted(manifest.created_directories, reverse=True)]
        )
    )
    return plan


def _plan_file_revert(
    target: InstallTarget,
    plan: ChangePlan,
    recorded_edits: list[FileEdit],
    edits: list[FileEdit],
    was_created: bool,
) -> None:
    """Add to `plan` the change that reverts `edits` in one file, and notes on kept content.

    A managed file that git tracks is not reverted. `recorded_edits` are the edits listed in the
    manifest. `was_created` is true if `install` created the file.
    """
    name = edits[0].path
    path = target.root / name
    if any(isinstance(edit, ManagedFile) for edit in recorded_edits) and target.is_path_versioned(
        path
    ):
        plan.notes.append(f"{name} stays, because git tracks it.")
        return
    before = read_text_verbatim(path)
    with translate_json_errors(path):
        after = _revert_edits(edits, before)
    original = None if was_created else read_text_verbatim(get_backup_path(target, name))
    if after is not None and after != before:
        was_created = was_created or (not recorded_edits and path.name == "harnessd.json")
        if after.strip() in ("", "{}") and (was_created or HOOK_MARKER in (original or "")):
            after, path = None, path.resolve()  # keeps a symlink that the user created
            if not was_created:  # another project's install created the file and its directory
                plan.post_actions.append(_build_directory_cleanup(target, [str(path.parent)]))
        elif original is not None and _can_restore_backup(recorded_edits, original, after):
            after = original
    for edit in recorded_edits:
        if after and (
            isinstance(edit, ManagedFile)
            or (isinstance(edit, MarkedBlock) and edit.begin_marker in after)
        ):
            plan.notes.append(f"The {edit.label} in {name} stays, because you changed it.")
            break
    if after and not recorded_edits and isinstance(edits[0], ManagedFile):
        plan.notes.append(f"{name} stays, because this harnessd did not write it. Delete it.")
    plan.add_change(
        PlannedChange(
            path,
            before,
            after,
            ", ".join(dict.fromkeys(edit.label for edit in recorded_edits or edits)),
        )
    )


def _revert_edits(edits: Iterable[FileEdit], text: str | None) -> str | None:
    return reduce(lambda text, edit: edit.revert_edit(text), edits, text)


def _can_restore_backup(edits: list[FileEdit], original: str, text: str) -> bool:
    """Return whether applying and reverting `edits` turns `original` into `text`.

    That round trip can lose an empty list or add a final newline, which the backup restores.
    """
    with contextlib.suppress(InvalidJsonError):
        if _revert_edits(edits, original) == original:
            return (
                _revert_edits(
                    edits, reduce(lambda text, edit: edit.apply_edit(text), edits, original)
                )
                == text
            )
    return False


def _build_directory_cleanup(target: InstallTarget, directories: list[str]) -> Callable[[], None]:
    def remove_empty_directories() -> None:
        for directory in directories:
            with contextlib.suppress(OSError):
                (target.root / directory).rmdir()

    return remove_empty_directories
