"""Select the git executable for a project."""

import os
import shutil
from pathlib import PurePath

from harnessd.support.path_case import resolve_path

SYSTEM_DIRECTORIES = ("/usr/bin", "/bin", "/usr/local/bin", "/opt/homebrew/bin")


def find_git(search_path: str, project_root: str, temp_directory: str) -> str | None:
    """Return the first git executable on `search_path` or in SYSTEM_DIRECTORIES, or None.

    The daemon runs git outside the agent's sandbox, so an executable under `project_root` or
    `temp_directory` is skipped. A path through a symlink in those directories is also skipped,
    because the agent could retarget the symlink.
    """
    # "/" contains every git. Excluding it would leave none.
    excluded_roots = {project_root, temp_directory} - {"/"}
    for directory in filter(os.path.isabs, (*search_path.split(os.pathsep), *SYSTEM_DIRECTORIES)):
        executable = shutil.which("git", path=directory)
        if executable and not _resolves_through_roots(executable, excluded_roots):
            return executable
    return None


def _resolves_through_roots(path: str, roots: set[str]) -> bool:
    """Return whether `path`, one of its ancestors or its symlink chain resolves into `roots`."""
    for ancestor in PurePath(path).parents:
        if any(PurePath(resolve_path(ancestor)).is_relative_to(root) for root in roots):
            return True
    if not os.path.islink(path):
        return False
    directory = resolve_path(os.path.dirname(path))
    return _resolves_through_roots(os.path.join(directory, os.readlink(path)), roots)
