"""The paths of harnessd's state, policy and project files."""

import os
import stat
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path

import platformdirs

from harnessd.model.filesystem import ProjectPaths
from harnessd.model.hosts import CONFIG_VARIABLES
from harnessd.support.errors import HarnessError
from harnessd.support.git_executable import find_git
from harnessd.support.hashing import compute_hash
from harnessd.support.path_case import resolve_path

PROJECT_DIRECTORY = ".harnessd"
MANIFEST_FILE = "manifest.json"
# Either file in the state directory marks a user-wide install: see hosts/user_install.py.
GUARD_ALL_FILE = "guard-all"
USER_INSTALL_FILE = "user-install"
PACKAGE_DIRECTORY = Path(__file__).resolve().parent.parent


def get_state_directory() -> Path:
    """Return $HARNESSD_HOME, or the platform's default state directory, as a resolved path."""
    return (
        Path(os.environ.get("HARNESSD_HOME") or platformdirs.user_state_dir("harnessd"))
        .expanduser()
        .resolve()
    )


def create_private_directory(path: Path) -> Path:
    """Create `path` with mode 0700. Raise HarnessError if it is the home or a sticky directory."""
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    if path.stat().st_mode & stat.S_ISVTX or path == Path.home():
        raise HarnessError(
            f"{path} is shared with other programs. Set HARNESSD_HOME to a dedicated directory."
        )
    path.chmod(0o700)
    return path


def compute_path_hash(path: str | Path, length: int) -> str:
    return compute_hash(os.fsencode(path), length)


def get_project_state_directory(paths: ProjectPaths) -> Path:
    """Return the subdirectory of the state directory for the project at `paths.root`."""
    return Path(paths.state_directory, "projects", compute_path_hash(paths.root, 16))


def get_user_policy_path(home: str) -> Path:
    return Path(home, ".config/harnessd/policy.toml")


@lru_cache(maxsize=256)  # every call needs it, and building a Path is slow
def get_project_file_path(root: str | Path, name: str) -> Path:
    return Path(root, PROJECT_DIRECTORY, name)


def get_project_policy_path(root: str | Path) -> Path:
    return get_project_file_path(root, "policy.toml")


def build_project_paths(
    root: str | Path, state_directory: str, env: Mapping[str, str]
) -> ProjectPaths:
    """Return the paths of the project at `root`, for a process whose environment is `env`."""
    project_root = resolve_path(root)
    temp_directory = resolve_path(env.get("TMPDIR") or "/tmp")
    return ProjectPaths(
        root=project_root,
        home=resolve_path(env.get("HOME") or Path.home()),
        state_directory=resolve_path(state_directory),
        temp_directory=temp_directory,
        git_executable=find_git(env.get("PATH", os.defpath), project_root, temp_directory),
        config_variables=frozendict(
            {name: env[name] for name in CONFIG_VARIABLES if env.get(name)}
        ),
    )


def get_project_paths(root: str | Path) -> ProjectPaths:
    """Return the paths of the project at `root`, from this process's environment."""
    return build_project_paths(root, str(get_state_directory()), os.environ)


def is_guard_all_enabled(state_directory: str | Path) -> bool:
    """Return whether `install --user` has enabled harnessd for every directory."""
    marker_names = (GUARD_ALL_FILE, USER_INSTALL_FILE)
    return any(os.path.exists(os.path.join(state_directory, name)) for name in marker_names)


def is_installed_for_project(paths: ProjectPaths) -> bool:
    return get_project_file_path(paths.root, MANIFEST_FILE).exists() or is_guard_all_enabled(
        paths.state_directory
    )


def get_gate_log_path(paths: ProjectPaths) -> Path:
    """Return the path of gate.log, which is in PROJECT_DIRECTORY if the project has one.

    Otherwise it is in the project's state directory.
    """
    if os.path.isdir(f"{paths.root}/{PROJECT_DIRECTORY}"):
        return get_project_file_path(paths.root, "gate.log")
    return get_project_state_directory(paths) / "gate.log"
