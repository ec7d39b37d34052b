"""Determine which files belong to the project, and which are exempt from the size limit."""

import os

lazy from wcmatch import glob

from harnessd.model.filesystem import ProjectPaths
from harnessd.support.files import read_text_lossy
from harnessd.support.paths import (
    get_parent_directory,
    is_within_directory,
    iter_ancestors,
    join_path,
    make_relative_path,
)
from harnessd.workspace.virtual_filesystem import VirtualFileSystem
from harnessd.workspace.zones import Zone, ZoneClassifier

SIZE_EXCEPTIONS_FILE = ".loc-exceptions"


def get_default_zone(path: str, paths: ProjectPaths) -> Zone:
    """Return the zone of `path`, ignoring the policy's `writable_paths`.

    Only a host's own directory is then classified as `writable`.
    """
    return ZoneClassifier(paths, ()).get_zone(path, VirtualFileSystem(paths))


def has_size_exception(path: str, project_root: str) -> bool:
    """Return whether the nearest `.loc-exceptions` within `project_root` lists `path`.

    The file's patterns are relative to its own directory.
    """
    for directory in iter_ancestors(get_parent_directory(path)):
        exceptions_path = join_path(directory, SIZE_EXCEPTIONS_FILE)
        if is_within_directory(directory, project_root) and os.path.isfile(exceptions_path):
            entries = (
                line.partition(" #")[0].strip()
                for line in read_text_lossy(exceptions_path).splitlines()
                if not line.lstrip().startswith("#")
            )
            name = make_relative_path(path, directory)
            return any(
                _matches_entry(entry.removeprefix("./").lstrip("/"), name)
                for entry in entries
                if entry
            )
    return False


def _matches_entry(entry: str, name: str) -> bool:
    pattern = f"{entry}**" if entry.endswith("/") else entry
    return entry == name or glob.globmatch(name, pattern, flags=glob.GLOBSTAR | glob.DOTGLOB)
