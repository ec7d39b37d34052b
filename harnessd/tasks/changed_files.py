"""Find the files that changed in the working tree since a task started."""

import os
import re
from datetime import datetime
from pathlib import Path

from harnessd.support.errors import HarnessError
from harnessd.support.files import FILE_CLOCK_LAG_SECONDS
from harnessd.support.locations import PROJECT_DIRECTORY, get_project_paths
from harnessd.workspace.git.command import GitQueryError, read_optional_output
from harnessd.workspace.git.discovery import find_checkout

_TEST_FILE_PATTERN = re.compile(
    r"(?:^|/)(?:tests?|specs?|__tests__|e2e|testdata|checks?)/|(?:^|/)(?:test_[^/]*|conftest\.py)$"
    r"|(?:[._-](?:test|spec)s?|Tests?|Spec)\.\w+$"
)


def is_test_file(path: str) -> bool:
    return bool(_TEST_FILE_PATTERN.search(path))


def get_working_directory(root: str, cwd: str) -> str:
    """Return the directory that corresponds to `root` in the git worktree containing `cwd`."""
    checkout = find_checkout(os.path.realpath(cwd))
    if (
        checkout
        and checkout.root != checkout.main_root
        and Path(root).is_relative_to(checkout.main_root)
    ):
        is_root_in_worktree = Path(root).is_relative_to(checkout.root)
        return (
            root
            if is_root_in_worktree
            else str(Path(checkout.root, Path(root).relative_to(checkout.main_root)))
        )
    return root


def get_head_commit(directory: str) -> str:
    """Return the hash of HEAD, or an empty string if `directory` has no commit."""
    return (_query_git(directory, "rev-parse", "--verify", "--quiet", "HEAD") or "").strip()


def list_files_changed_since(directory: str, base_commit: str, since: datetime) -> list[str] | None:
    """Return the files that differ from `base_commit` and were modified after `since`.

    If `base_commit` is not a hash, use the last commit before `since`. Return None if `directory`
    is not in a git repository.
    """
    if not re.fullmatch(r"[0-9a-f]{40,64}", base_commit):
        base_commit = (
            _query_git(
                directory, "rev-list", "-1", f"--before={int(since.timestamp()) - 1} +0000", "HEAD"
            )
            or ""
        ).strip()
    diff_output = (
        _query_git(
            directory, "diff", "--name-only", "--relative", "--no-renames", "-z", base_commit, "--"
        )
        if base_commit
        else None
    )
    ls_files_output = _query_git(
        directory,
        "ls-files",
        "-z",
        "--others",
        "--exclude-standard",
        *(["--cached"] * (diff_output is None)),
    )
    if ls_files_output is None:
        return None
    paths = {path for path in f"{diff_output or ''}\0{ls_files_output}".split("\0") if path}
    min_ctime = since.timestamp() - FILE_CLOCK_LAG_SECONDS
    return sorted(
        path
        for path in paths
        if not path.startswith(f"{PROJECT_DIRECTORY}/")
        and _is_file_modified_since(directory, path, min_ctime)
    )


def _is_file_modified_since(directory: str, path: str, min_ctime: float) -> bool:
    try:
        return os.lstat(os.path.join(directory, path)).st_ctime >= min_ctime
    except OSError:
        return True


def _query_git(directory: str, *arguments: str) -> str | None:
    try:
        return read_optional_output(get_project_paths(directory), directory, *arguments)
    except GitQueryError as error:
        # Fail, because a receipt written now would omit the changed test files.
        raise HarnessError(f"Cannot list the task's changes: {error}. Repair git.") from None
