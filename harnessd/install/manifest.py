"""The manifest, which records the edits of `install`, and the paths of backups."""

import os
from pathlib import Path

import msgspec

from harnessd.install.file_edits import FileEdit, ManagedFile
from harnessd.install.target import InstallTarget
from harnessd.shims.forward import __version__
from harnessd.support.errors import HarnessError
from harnessd.support.files import read_text_verbatim
from harnessd.support.locations import (
    MANIFEST_FILE,
    PROJECT_DIRECTORY,
    compute_path_hash,
    get_project_state_directory,
)

MANIFEST_VERSION = 1


class Manifest(msgspec.Struct, frozen=True):
    version: int = MANIFEST_VERSION
    harnessd_version: str = msgspec.field(default=__version__, name="harnessd")
    hosts: list[str] = []
    is_fast_mode: bool = msgspec.field(default=False, name="fast")
    # The names in .harnessd/ that are not excluded from git.
    git_visible_names: list[str] = msgspec.field(default=[], name="visible")
    created_files: list[str] = msgspec.field(default=[], name="created")
    created_directories: list[str] = msgspec.field(default=[], name="folders")
    edits: list[FileEdit] = msgspec.field(default=[], name="additions")

    @property
    def json_text(self) -> str:
        return msgspec.json.format(msgspec.json.encode(self)).decode() + "\n"


def get_install_directory(target: InstallTarget) -> Path:
    return (
        Path(target.paths.state_directory, "user")
        if target.is_user_wide
        else target.root / PROJECT_DIRECTORY
    )


def get_manifest_path(target: InstallTarget) -> Path:
    return get_install_directory(target) / MANIFEST_FILE


def build_marker_edit(target: InstallTarget, marker_name: str) -> ManagedFile:
    """Return the edit that creates `marker_name`, a marker file of a user-wide install."""
    path = Path(target.paths.state_directory, marker_name)
    return ManagedFile(target.format_manifest_path(path), "guard for every folder", "")


def get_backup_path(target: InstallTarget, name: str) -> Path:
    """Return the backup path for the file that the manifest calls `name`.

    A file outside the project may hold the user's tokens, so its backup goes in the state
    directory, which the agent cannot read.
    """
    if not os.path.isabs(name):
        return (
            get_install_directory(target)
            / "backup"
            / f"{name.replace('/', '_').lstrip('.')}.before"
        )
    path_hash = compute_path_hash(name, 8)
    return (
        get_project_state_directory(target.paths)
        / "backup"
        / f"{path_hash}-{os.path.basename(name)}.before"
    )


def load_manifest(target: InstallTarget) -> Manifest | None:
    """Return the manifest of `target`, or None if it has none."""
    path = get_manifest_path(target)
    if (text := read_text_verbatim(path)) is None:
        return None
    # A manifest from a clone describes another machine, and could name any file.
    if target.is_path_versioned(path):
        raise HarnessError(
            f"git tracks {path}, which is machine-specific. Run `git rm --cached` on it."
        )
    try:
        manifest = msgspec.json.decode(text, type=Manifest)
    except ValueError as error:
        raise HarnessError(
            f"{path} is damaged ({error}). Delete it and run `harnessd install`."
        ) from None
    if manifest.version > MANIFEST_VERSION:
        raise HarnessError(f"harnessd {manifest.harnessd_version} wrote {path}. Upgrade harnessd.")
    return manifest
