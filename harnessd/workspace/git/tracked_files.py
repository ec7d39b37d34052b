"""The tracked files of a checkout, cached until its index changes."""

from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache

from harnessd.model.filesystem import ProjectPaths
from harnessd.support.files import FileStamp, find_file_stamp
from harnessd.support.paths import get_parent_directory, join_path
from harnessd.workspace.git import command as git
from harnessd.workspace.git.discovery import Checkout
from harnessd.workspace.path_patterns import PathPatternList


class GitFileList:
    """Files of the checkout at `root`, from their relative paths as git prints them."""

    def __init__(self, root: str, paths: Iterable[str]) -> None:
        self.root = root
        names = defaultdict(list)
        for path in filter(None, paths):
            directory, _, name = path.rpartition("/")
            names[directory].append(name)
        # One joined string per directory takes a fraction of the memory of a list.
        self._names = {
            join_path(root, directory): "/".join(file_names)
            for directory, file_names in names.items()
        }
        for directory in list(self._names):
            while (
                len(directory) > len(root)
                and (directory := get_parent_directory(directory)) not in self._names
            ):
                self._names[directory] = ""
        self._candidate_cache: tuple[tuple[PathPatternList, str], list[str]] | None = None

    def has_files_in(self, directory: str) -> bool:
        """Return whether `directory` contains a listed file at any depth."""
        return directory in self._names

    def list_candidate_files(self, patterns: PathPatternList, project_root: str) -> list[str]:
        """Return a superset of the listed files that match `patterns`."""
        cached = self._candidate_cache
        if cached is None or cached[0] != (patterns, project_root):
            files = [
                join_path(directory, name)
                for directory, names in self._names.items()
                for name in patterns.filter_candidate_names(
                    directory, filter(None, names.split("/")), project_root
                )
            ]
            cached = self._candidate_cache = (patterns, project_root), files
        return cached[1]


def get_tracked_files(checkout: Checkout, paths: ProjectPaths) -> GitFileList:
    """Return the files in the index of `checkout`. Raise GitQueryError if git fails."""
    return _load_tracked_files(
        checkout.root, paths, find_file_stamp(join_path(checkout.git_directory, "index"))
    )


@lru_cache(maxsize=4)
def _load_tracked_files(
    root: str, paths: ProjectPaths, index_stamp: FileStamp | None
) -> GitFileList:
    listing = git.read_git_output(paths, root, "ls-files", "-z") if index_stamp else ""
    return GitFileList(root, listing.split("\0"))
