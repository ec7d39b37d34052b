"""Hide installed files from `git status` through `.git/info/exclude`."""

import re
from pathlib import Path

from harnessd.install.file_edits import FileEdit, HookEntries, ManagedFile, MarkedBlock
from harnessd.install.manifest import Manifest, get_install_directory
from harnessd.install.target import InstallTarget
from harnessd.model.tasks import LEDGER_FILE
from harnessd.support.locations import MANIFEST_FILE

_SHARED_FILES = ("policy.toml", LEDGER_FILE, "programs", "ballots")
MACHINE_LOCAL_FILES = (MANIFEST_FILE, "backup", "gate.log", "gate.1.log")


def list_initial_visible_names(target: InstallTarget) -> list[str]:
    """Return the file names in `.harnessd/` that the first install does not hide from git.

    These are the existing files except `MACHINE_LOCAL_FILES`. An existing `policy.toml` is treated
    as a team's policy, so the other shared file names are then included too.
    """
    names = sorted(
        path.name
        for path in get_install_directory(target).glob("*")
        if path.name not in MACHINE_LOCAL_FILES
    )
    return add_shared_files(names) if "policy.toml" in names else names


def add_shared_files(names: list[str]) -> list[str]:
    return sorted({*names, *_SHARED_FILES})


def build_exclude_block(
    target: InstallTarget, manifest: Manifest, edits: list[FileEdit]
) -> MarkedBlock | None:
    """Return the exclude patterns for the files of `edits`, or None outside a repository."""
    if not (repository := target.repository):
        return None

    def format_pattern(path: Path) -> str:
        checkout_root = (
            repository.worktree_root
            if path.is_relative_to(repository.worktree_root)
            else repository.main_worktree_root
        )
        return "/" + re.sub(r"[\\*?\[ ]", r"\\\g<0>", str(path.relative_to(checkout_root)))

    directory = get_install_directory(target)
    lines = [
        f"{format_pattern(directory)}/*",
        *(f"!{format_pattern(directory / name)}" for name in manifest.git_visible_names),
    ]
    for edit in edits:
        path = target.root / edit.path
        is_in_checkout = path.is_relative_to(repository.worktree_root) or path.is_relative_to(
            repository.main_worktree_root
        )
        # An ignored file may be hidden only by the block of another project in this repository.
        is_hidden = (
            isinstance(edit, ManagedFile | HookEntries)
            and is_in_checkout
            and path.parent != directory
        )
        if is_hidden and (edit.path in manifest.created_files or target.is_path_ignored(path)):
            lines.append(format_pattern(path))
    title = f"harnessd {format_pattern(directory)}"
    if repository.worktree_root != repository.main_worktree_root:
        title += f" in the worktree {repository.worktree_root.name}"
    path = repository.common_git_directory / "info/exclude"
    body = "\n".join(dict.fromkeys(lines))
    return MarkedBlock(
        target.format_manifest_path(path),
        "harnessd's files hidden from git",
        f"# {title}: begin",
        body,
        f"# {title}: end",
    )
