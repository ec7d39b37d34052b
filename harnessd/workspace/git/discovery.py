"""Find the project and the git checkout of a directory, without running git."""

import os

from msgspec import Struct

from harnessd.support.files import FileStamp, find_file_stamp
from harnessd.support.locations import PROJECT_DIRECTORY
from harnessd.support.path_case import resolve_path
from harnessd.support.paths import (
    get_basename,
    get_parent_directory,
    iter_ancestors,
    join_path,
    make_relative_path,
)


class Checkout(Struct, frozen=True):
    root: str
    git_directory: str
    common_directory: str  # differs from `git_directory` in a linked worktree

    @property
    def main_root(self) -> str:
        """The root of the main checkout."""
        is_linked = (
            self.common_directory != self.git_directory
            and get_basename(self.common_directory) == ".git"
        )
        return get_parent_directory(self.common_directory) if is_linked else self.root

    def read_head_file_stamps(self) -> tuple[FileStamp | None, ...]:
        """Return a cache key that changes whenever HEAD resolves to another branch or commit."""
        head_path = join_path(self.git_directory, "HEAD")
        ref_name = read_first_line(head_path).removeprefix("ref: ")
        paths = [head_path, join_path(self.git_directory, "reftable/tables.list")]
        common_names = (ref_name, "packed-refs", "reftable/tables.list")
        paths += [join_path(self.common_directory, name) for name in common_names]
        return tuple(map(find_file_stamp, paths))


def read_first_line(path: str) -> str:
    """Return the stripped first line of `path`, or "" unless it is a readable file."""
    if not os.path.isfile(path):
        return ""
    try:
        with open(path, "rb") as file:
            return os.fsdecode(file.readline(4096)).strip()
    except OSError:
        return ""


def find_checkout_at(root: str) -> Checkout | None:
    """Return the checkout whose root is `root`, or None."""
    dot_git_path = join_path(root, ".git")
    if os.path.isdir(dot_git_path):
        return Checkout(root, dot_git_path, dot_git_path)
    pointer = read_first_line(dot_git_path)
    if not pointer.startswith("gitdir: "):
        return None
    git_directory = resolve_path(os.path.join(root, pointer.removeprefix("gitdir: ")))
    common_directory = os.path.join(
        git_directory, read_first_line(join_path(git_directory, "commondir"))
    )
    return Checkout(root, git_directory, resolve_path(common_directory))


def find_checkout(directory: str) -> Checkout | None:
    """Return the nearest checkout at or above the resolved `directory`, or None."""
    return next(filter(None, map(find_checkout_at, iter_ancestors(directory))), None)


def list_linked_worktrees(checkout: Checkout) -> list[str]:
    """Return the root of each linked worktree of the repository of `checkout`."""
    worktrees_directory = join_path(checkout.common_directory, "worktrees")
    try:
        entries = [join_path(worktrees_directory, name) for name in os.listdir(worktrees_directory)]
    except OSError:
        return []
    pointers = ((entry, read_first_line(join_path(entry, "gitdir"))) for entry in entries)
    return [
        get_parent_directory(resolve_path(os.path.join(entry, pointer)))
        for entry, pointer in pointers
        if pointer
    ]


def find_project_root(directory: str) -> str | None:
    """Return the nearest directory at or above `directory` that has `.harnessd/`, or None.

    A linked worktree belongs to the project of its main checkout.
    """
    directory = resolve_path(directory)
    checkout = find_checkout(directory)
    start_directories = [directory]
    if checkout and checkout.main_root != checkout.root:
        start_directories.insert(
            0, join_path(checkout.main_root, make_relative_path(directory, checkout.root))
        )
    candidates = (ancestor for start in start_directories for ancestor in iter_ancestors(start))
    return next(
        (
            ancestor
            for ancestor in candidates
            if os.path.isdir(join_path(ancestor, PROJECT_DIRECTORY))
        ),
        None,
    )


def infer_project_root(directory: str) -> str:
    """Return the project root of `directory`, else its main checkout's root, else itself."""
    if root := find_project_root(directory):
        return root
    return checkout.main_root if (checkout := find_checkout(directory)) else directory
