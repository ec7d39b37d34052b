"""Map events to projects, and cache the open projects."""

import os
from functools import partial
from pathlib import Path

from harnessd.daemon.policy_watcher import PolicyWatcher
from harnessd.engine.project import ProjectRuntime
from harnessd.hosts.base import HookMetadata
from harnessd.hosts.user_install import detect_and_mark_user_install
from harnessd.model.filesystem import ProjectPaths
from harnessd.model.hosts import HOST_LAYOUTS
from harnessd.support.locations import build_project_paths
from harnessd.support.lru_cache import LruCache
from harnessd.trail.store import Trail
from harnessd.workspace.git.discovery import find_checkout, find_project_root, infer_project_root

_MAX_OPEN_PROJECTS = 64


class ProjectRegistry:
    """An LRU cache of the projects that the daemon serves."""

    def __init__(self, state_directory: str, trail: Trail) -> None:
        self._state_directory = state_directory
        self._trail = trail
        self._open_projects: LruCache[ProjectRuntime] = LruCache(_MAX_OPEN_PROJECTS)
        self._paths_cache: LruCache[ProjectPaths] = LruCache(4 * _MAX_OPEN_PROJECTS)
        self._policy_watcher = PolicyWatcher(self.list_projects)

    def list_projects(self) -> list[ProjectRuntime]:
        return self._open_projects.list_values()

    def get_or_open_project(self, hook: HookMetadata, cwd: str) -> ProjectRuntime | None:
        """Return the `ProjectRuntime` for `hook` and `cwd`, creating it on first use.

        Return None if `cwd` is not in a guarded project.
        """
        paths = self.find_project_paths(hook, cwd)
        return (
            self._open_projects.get_or_create_value(paths, lambda: self._open_project(paths, hook))
            if paths
            else None
        )

    def find_project_paths(self, hook: HookMetadata, cwd: str) -> ProjectPaths | None:
        """Return the paths of the project for `hook` and `cwd`, without opening the project.

        Return None if `cwd` is not in a guarded project.
        """
        root = self._find_project_root(hook, cwd)
        return self._get_project_paths(root, hook) if root else None

    def _get_project_paths(self, root: str, hook: HookMetadata) -> ProjectPaths:
        key = (root, *hook.env.items())
        build_paths = partial(build_project_paths, root, self._state_directory, hook.env)
        paths = self._paths_cache.get_or_create_value(key, build_paths)
        if paths.git_executable and os.access(paths.git_executable, os.X_OK):
            return paths
        self._paths_cache.pop_value(key)  # git may have been installed or removed since
        return self._paths_cache.get_or_create_value(key, build_paths)

    def _find_project_root(self, hook: HookMetadata, cwd: str) -> str | None:
        start_directory = hook.env.get("CLAUDE_PROJECT_DIR") or cwd
        if start_directory == hook.project_root:
            return hook.project_root
        # `hook.project_root` is stale if the project was moved or copied after the install.
        discovered_root = find_project_root(start_directory)
        if discovered_root and not (
            hook.project_root and Path(hook.project_root).is_relative_to(discovered_root)
        ):
            return discovered_root
        if hook.project_root and os.path.isdir(hook.project_root):
            return hook.project_root
        root = infer_project_root(start_directory)
        if not hook.project_root and _may_belong_to_other_project(hook, start_directory):
            return (
                root
                if detect_and_mark_user_install(self._get_project_paths(root, hook), hook.env)
                else None
            )
        return root

    def _open_project(self, paths: ProjectPaths, hook: HookMetadata) -> ProjectRuntime:
        if not hook.project_root:
            detect_and_mark_user_install(paths, hook.env)
        self._policy_watcher.refresh_watches()
        return ProjectRuntime(paths, self._trail)


def _may_belong_to_other_project(hook: HookMetadata, directory: str) -> bool:
    """Return whether `hook` may belong to another project in the repository of `directory`.

    This is true only for Copilot, which runs a repository's hooks in every subdirectory, and only
    if the repository root has a Copilot install file. Other hosts run a hook only within its own
    project.
    """
    if hook.host != "copilot" or not (checkout := find_checkout(os.path.realpath(directory))):
        return False
    return Path(checkout.root, HOST_LAYOUTS[hook.host].project_install_file).exists()
