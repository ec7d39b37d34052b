"""Checks for the policy's `protected_paths` and `templates`."""

import re
from typing import Literal

from harnessd.evaluation.context import EvaluationContext

FileOperation = Literal["create", "edit", "overwrite", "delete", "move"]

# The files that git needs. Anything else in `.git` is a stale lock or belongs to another tool.
_GIT_DATA_PATTERN = re.compile(
    r"(?!.*\.lock$)(HEAD|index|config(\.worktree)?|packed-refs|shallow|commondir"
    r"|(objects|refs|reftable|logs|hooks|info|worktrees|modules|lfs)(/.*)?)"
)


def check_protected_path(
    context: EvaluationContext,
    path: str,
    operation: FileOperation,
    is_directory: bool = False,
    is_owner_write: bool = False,
) -> bool:
    """Add a finding and return True if `path` is a template, or protected and not exempt.

    `path` must be resolved. A protected path is exempt in a disposable directory, or with
    `is_owner_write`, which marks a program's write to a file that it manages.
    """
    compiled_policy, project_root = context.compiled_policy, context.get_zone(path).project_root
    if compiled_policy.templates.matches_path(path, project_root, is_directory):
        remedy = "Copy it to another path and change the copy."
        context.add_finding(
            "deny", "templates", f"{operation} the template {{}}", "templates", path, remedy
        )
        return True
    if (
        is_owner_write
        or not compiled_policy.protected_paths.matches_path(path, project_root, is_directory)
        or _is_in_disposable_directory(context, path, project_root)
    ):
        return False
    _, git_separator, name = path.partition("/.git/")
    is_stale_git_file = (
        operation in ("delete", "move") and git_separator and not _GIT_DATA_PATTERN.fullmatch(name)
    )
    should_ask = operation in ("create", "edit") or is_stale_git_file
    remedy = "" if should_ask else "Propose the change to the user."
    summary = f"{operation} the protected {'directory' if is_directory else 'file'} {{}}"
    context.add_finding(
        "ask" if should_ask else "deny", "protected_paths", summary, "protected_paths", path, remedy
    )
    return True


def _is_in_disposable_directory(
    context: EvaluationContext, path: str, project_root: str | None
) -> bool:
    """Return whether the parent directory of `path` matches the policy's `disposable` list.

    An example is a dependency's `package.json`. Return False for a path in `.git`, directly in
    `project_root`, or outside any project.
    """
    directory = path.rpartition("/")[0]
    return (
        bool(project_root)
        and directory != project_root
        and "/.git/" not in path
        and context.compiled_policy.disposable.matches_path(directory, project_root, True)
    )
