"""The project or user scope of an install, and the git status of its files."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from harnessd.model.filesystem import ProjectPaths
from harnessd.model.hosts import HOST_LAYOUTS
from harnessd.support.errors import HarnessError
from harnessd.support.process import run_process
from harnessd.workspace.git.command import describe_failure, require_git_executable
from harnessd.workspace.git.discovery import find_checkout

_GIT_LOCATION_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR")


@dataclass(frozen=True)
class RepositoryLayout:
    worktree_root: Path  # the working tree that contains the project
    common_git_directory: Path  # shared by all worktrees
    main_worktree_root: Path  # the main checkout


@dataclass(frozen=True)
class InstallTarget:
    paths: ProjectPaths  # for a user-wide install, the root is the home directory
    is_user_wide: bool = False
    env: Mapping[str, str] = field(default_factory=lambda: os.environ)  # the host's environment
    start_directory: Path | None = None  # the host's, which may be a subdirectory or a worktree
    is_fast_mode: bool = False  # tool events go to a resident shim, if the host supports one

    @property
    def root(self) -> Path:
        return Path(self.paths.root)

    @cached_property
    def repository(self) -> RepositoryLayout | None:
        if self.is_user_wide or not (checkout := find_checkout(self.paths.root)):
            return None
        return RepositoryLayout(
            Path(checkout.root), Path(checkout.common_directory), Path(checkout.main_root)
        )

    def get_user_path(self, host: str, path: str) -> Path:
        """Return the location of `~/path` for `host`, which a variable in `env` may relocate."""
        return Path(HOST_LAYOUTS[host].locate_path(path, self.paths.home, self.env))

    def get_user_hooks_path(self, host: str) -> Path:
        """Return the user-level file of `host` that `install` adds hooks to."""
        return Path(HOST_LAYOUTS[host].locate_install_file(self.paths.home, self.env))

    def uses_host(self, host: str) -> bool:
        """Return whether any of `host`'s detection paths exists in the project root.

        For a user-wide install, return whether the user directory of `host` exists.
        """
        layout = HOST_LAYOUTS[host]
        if self.is_user_wide:
            return self.get_user_path(host, layout.user_directory).is_dir()
        return any((self.root / name).exists() for name in layout.detection_paths)

    def format_manifest_path(self, path: Path) -> str:
        """Return `path` relative to the project root, or unchanged if it is outside the root.

        The manifest stores relative paths because the project may be moved.
        """
        return str(path.relative_to(self.root) if path.is_relative_to(self.root) else path)

    def is_path_versioned(self, path: Path) -> bool:
        """Return whether git tracks `path`, or a `!` pattern in .gitignore includes it."""
        if not self.repository:
            return False
        directory, name = _split_path_at_existing_parent(path)
        tracked = _run_git(self.paths, directory, "ls-files", "--", f":(literal){name}")
        return bool(tracked) or _get_ignore_pattern(self.paths, path).startswith("!")

    def is_path_private(self, path: Path, directory: Path | None = None) -> bool:
        """Return whether `path` is unversioned and resolves to a path inside `directory`.

        `directory` defaults to the project root. A symlink target outside `directory` may be shared
        with other projects.
        """
        return path.resolve().is_relative_to(directory or self.root) and not self.is_path_versioned(
            path
        )

    def is_path_ignored(self, path: Path) -> bool:
        return _get_ignore_pattern(self.paths, path)[:1] not in ("", "!")


def _get_ignore_pattern(paths: ProjectPaths, path: Path) -> str:
    """Return the gitignore pattern that matches `path`, or "" if none does."""
    directory, name = _split_path_at_existing_parent(path)
    options = ("--no-index", "--verbose", "--stdin", "-z")
    fields = _run_git(paths, directory, "check-ignore", *options, stdin=name).split("\0")
    return fields[2] if len(fields) > 2 else ""


def _split_path_at_existing_parent(path: Path) -> tuple[Path, str]:
    path = path.resolve()
    directory = next(parent for parent in path.parents if parent.is_dir())
    return directory, f"./{path.relative_to(directory)}"


def _run_git(paths: ProjectPaths, directory: Path, *args: str, stdin: str = "") -> str:
    """Return the output of git with `args` in `directory`, or "" outside a repository.

    Git runs with the user's configuration, so that the result matches their `git status`.
    """
    if not find_checkout(str(directory)):
        return ""
    env = {name: value for name, value in os.environ.items() if name not in _GIT_LOCATION_VARIABLES}
    argv = [require_git_executable(paths), "-c", "core.fsmonitor=false", *args]
    result = run_process(
        argv,
        cwd=directory,
        timeout_seconds=30,
        env=env,
        stdin=os.fsencode(stdin),
        include_stderr=False,
    )
    is_unmatched = args[0] == "check-ignore" and result.exit_code == 1
    if result.is_truncated or not (result.exit_code == 0 or is_unmatched):
        cause = describe_failure(args[0], result)
        raise HarnessError(f"In {directory}, {cause}. Repair git or the repository, and run again.")
    return os.fsdecode(result.output)
