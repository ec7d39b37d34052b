"""The directories and devices that no call may destroy."""

import re
from collections.abc import Iterable

from harnessd.evaluation.context import EvaluationContext
from harnessd.model.effects import ChangeMode, Delete, Effect
from harnessd.model.values import UNKNOWN
from harnessd.support.paths import (
    get_basename,
    get_parent_directory,
    is_within_directory,
    join_path,
)

_SYSTEM_DIRECTORY_PATTERN = re.compile(
    r"/(bin|boot|dev|etc|home|lib\w*|opt|proc|root|run|sbin|srv|sys|usr|var|nix|snap|mnt|media"
    r"|Applications|Library|System(/.*)?|Users|Volumes|private(/etc|/var)?"
    r"|usr/(bin|sbin|lib\w*|include|share|local)|var/(lib|log))"
)
_SINK_DEVICE_PATTERN = re.compile(
    r"/dev/(null|zero|full|u?random|std(in|out|err)|tty|pts/\d+|fd/.*)|/proc/(self|\d+)/fd/.*"
)
_RAW_DEVICE_PATTERN = re.compile(
    r"/dev/((s|h|v|xv)d[a-z]|nvme|mmcblk|r?disk|loop|md|dm-|mapper/|nbd|sr\d|mtd"
    r"|k?mem$|port$|root$)"
)


def is_sink_device(path: str) -> bool:
    """Return whether `path` is a device such as /dev/null, where a write changes no file."""
    return _SINK_DEVICE_PATTERN.fullmatch(path) is not None


def is_raw_device(path: str) -> bool:
    return _RAW_DEVICE_PATTERN.match(path) is not None


def describe_system_path(context: EvaluationContext, path: str) -> str | None:
    """Return a description of the resolved `path` if it is a system path, else None.

    The system paths are `/`, the system directories, and the home directory and its ancestors.
    """
    if path == "/":
        return "the whole file system"
    if _SYSTEM_DIRECTORY_PATTERN.fullmatch(path) and path != context.paths.root:
        return f"the system directory {path}"
    return "the home directory" if is_within_directory(context.paths.home, path) else None


def describe_critical_path(context: EvaluationContext, path: str) -> str | None:
    """Return a description of `path` if it is a critical path, else None.

    The critical paths are the system paths, the project root and its ancestors, and the project's
    git directory.
    """
    if description := describe_system_path(context, path):
        return description
    root = context.paths.root
    if is_within_directory(root, path):
        return "the whole project"
    git_state = context.filesystem.find_git_state(root)
    git_directories = [
        join_path(root, ".git"),
        *([git_state.checkout.common_directory] if git_state else []),
    ]
    return "the project's git history" if path in git_directories else None


def check_bulk_destruction(context: EvaluationContext, effects: Iterable[Effect]) -> None:
    """Add a hard deny if `effects` destroy every non-hidden entry of a critical directory.

    Deletes, as in `rm ~/*`, and recursive mode changes count. The project root is exempt, and so is
    a directory with only one entry in `effects`.
    """
    names_by_directory: dict[str, set[str]] = {}
    for effect in effects:
        if (
            isinstance(effect, Delete) or (isinstance(effect, ChangeMode) and effect.is_recursive)
        ) and UNKNOWN not in effect.path:
            names_by_directory.setdefault(get_parent_directory(effect.path), set()).add(
                get_basename(effect.path)
            )
    for directory, names in names_by_directory.items():
        directory = context.filesystem.resolve_path(directory) if len(names) > 1 else ""
        description = (
            describe_critical_path(context, directory)
            if directory and directory != context.paths.root
            else None
        )
        if description and all(
            name in names or name.startswith(".")
            for name in context.filesystem.list_names(directory)
        ):
            context.add_hard_deny("wipe", f"delete or change everything in {description}")
