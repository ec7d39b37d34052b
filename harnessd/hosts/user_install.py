"""Detect `install --user` from the hosts' files, which outlive the state directory.

One of two empty files in the state directory marks a user-wide install. Claude Code's subdirectory
hooks do nothing while `GUARD_ALL_FILE` exists, so that file may exist only if Claude Code has
user-wide hooks. Otherwise the marker is `USER_INSTALL_FILE`.
"""

import contextlib
import os
from collections.abc import Mapping
from pathlib import Path

from harnessd.model.filesystem import ProjectPaths
from harnessd.model.hosts import HOST_LAYOUTS, USER_HOOK_MARKER
from harnessd.support.errors import HarnessError
from harnessd.support.files import read_text_verbatim
from harnessd.support.locations import (
    GUARD_ALL_FILE,
    USER_INSTALL_FILE,
    get_project_paths,
    is_guard_all_enabled,
)

MARKER_FILES = (GUARD_ALL_FILE, USER_INSTALL_FILE)


def has_user_wide_hooks(host: str, paths: ProjectPaths, env: Mapping[str, str]) -> bool:
    """Return whether the user-level file of `host` holds hooks for all projects."""
    layout = HOST_LAYOUTS[host]
    try:
        text = read_text_verbatim(Path(paths.home, layout.locate_install_file(paths.home, env)))
    except HarnessError:  # the host cannot read the file either
        return False
    return text is not None and (layout.uses_plugin or USER_HOOK_MARKER in text)


def list_user_wide_hosts(paths: ProjectPaths, env: Mapping[str, str]) -> list[str]:
    """Return the hosts whose user-level files hold hooks for all projects."""
    return [host for host in HOST_LAYOUTS if has_user_wide_hooks(host, paths, env)]


def get_marker_name(has_claude_hooks: bool) -> str:
    """Return `GUARD_ALL_FILE` if `has_claude_hooks` is true, otherwise `USER_INSTALL_FILE`."""
    return GUARD_ALL_FILE if has_claude_hooks else USER_INSTALL_FILE


def rename_stale_marker_file(paths: ProjectPaths, env: Mapping[str, str]) -> None:
    """Rename the install marker file if its name does not match Claude Code's settings.

    The name must be `GUARD_ALL_FILE` only if Claude Code has user-wide hooks. It can be stale
    because version 0.1.0 wrote `GUARD_ALL_FILE` for any host, or because the user deleted the hooks
    manually.
    """
    if not is_guard_all_enabled(paths.state_directory):
        return
    has_claude_hooks = has_user_wide_hooks("claude", paths, env)
    stale_path = Path(paths.state_directory, get_marker_name(not has_claude_hooks))
    with contextlib.suppress(OSError):  # usually there is no stale marker
        stale_path.replace(stale_path.with_name(get_marker_name(has_claude_hooks)))


def detect_and_mark_user_install(paths: ProjectPaths, env: Mapping[str, str]) -> bool:
    """Return whether a user-wide install exists, and recreate the marker file if missing."""
    if is_guard_all_enabled(paths.state_directory):
        return True
    if not (hosts := list_user_wide_hosts(paths, env)):
        return False
    with contextlib.suppress(OSError):  # a host's sandbox denies access to the state directory
        Path(paths.state_directory).mkdir(mode=0o700, parents=True, exist_ok=True)
        Path(paths.state_directory, get_marker_name("claude" in hosts)).touch()
    return True


if __name__ == "__main__":
    # `make install` runs this, because a session that a stale marker leaves unguarded runs no shim.
    rename_stale_marker_file(get_project_paths(Path.home()), os.environ)
