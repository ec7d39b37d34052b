"""Locate the project that a command runs in, and load its policy."""

import os

from harnessd.cli.output import print_line
from harnessd.model.filesystem import ProjectPaths
from harnessd.support.errors import HarnessError
from harnessd.support.locations import (
    get_project_paths,
    get_project_policy_path,
    is_installed_for_project,
)
from harnessd.workspace.git.discovery import find_project_root, infer_project_root
lazy from harnessd.evaluation.policy_loader import LoadedPolicy, PolicyLoader
lazy from harnessd.hosts.user_install import detect_and_mark_user_install


def get_current_paths() -> ProjectPaths:
    return get_project_paths(infer_project_root(os.getcwd()))


def require_guarded_paths() -> ProjectPaths:
    """Return the current project's paths, or raise HarnessError if it is unguarded.

    Use this in commands that would be a silent no-op in a project without harnessd installed.
    """
    paths = get_current_paths()
    if not (find_project_root(os.getcwd()) or detect_covering_install(paths)):
        raise HarnessError(
            f"{os.getcwd()} is not in a guarded project. Change to one, or run `harnessd install`."
        )
    return paths


def detect_covering_install(paths: ProjectPaths) -> bool:
    """Return whether a project or user-wide install covers `paths`.

    Detecting a user-wide install recreates its marker file if the state directory was deleted.
    """
    if is_installed_for_project(paths):
        return True
    return detect_and_mark_user_install(paths, os.environ)


def load_active_policy() -> LoadedPolicy:
    """Load the current project's policy, and print its warnings to stderr."""
    paths = get_current_paths()
    if get_project_policy_path(paths.root).exists():
        detect_covering_install(paths)  # recreates GUARD_ALL_FILE, which PolicyLoader checks
    loaded_policy = PolicyLoader(paths).load_current_policy()
    for warning in loaded_policy.warnings:
        print_line(f"harnessd: {warning}", "yellow", to_stderr=True)
    return loaded_policy
