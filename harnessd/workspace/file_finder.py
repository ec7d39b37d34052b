"""Find the few files of a large tree that match pattern lists.

Inside the project, a directory's listing is cached until its ctime changes, so a repeated search
costs one `stat` per directory.
"""

import os
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence

from msgspec import Struct

from harnessd.model.effects import Selection
from harnessd.model.filesystem import LimitExceededError
from harnessd.support.paths import is_within_directory, join_path
from harnessd.workspace.file_selection import FileSelector
from harnessd.workspace.overlay import scan_directory
from harnessd.workspace.path_patterns import PathPatternList
from harnessd.workspace.virtual_filesystem import VirtualFileSystem
from harnessd.workspace.zones import ZoneClassifier

MAX_DIRECTORIES = 100_000
# A change in the same clock tick as the listing would leave the ctime unchanged, so only
# directories with an older ctime are cached.
_SETTLED_NANOSECONDS = 2_000_000_000
_PSEUDO_FILESYSTEMS = ("/proc", "/sys", "/dev")


class _DirectoryListing(Struct, gc=False):
    ctime_ns: int
    directories: tuple[str, ...]
    files: tuple[str, ...]
    links: tuple[str, ...]
    has_no_git_metadata: bool  # contains neither `.git` nor `.gitignore`
    # The last walk's selector key, and the subdirectories that it entered.
    selection_cache: tuple[object, list[tuple[str, str]]] | None = None


class FileFinder:
    def __init__(self, pattern_lists: Sequence[PathPatternList], zones: ZoneClassifier) -> None:
        self._pattern_lists = pattern_lists
        self._zones = zones
        self._listings: dict[str, _DirectoryListing] = {}

    def iter_candidate_files(
        self,
        root: str,
        selection: Selection,
        filesystem: VirtualFileSystem,
        should_skip: Callable[[str], bool] | None = None,
    ) -> Iterator[str]:
        """Yield a superset of the files under the resolved `root` that match a pattern list.

        Every file in the state directory counts as a match.
        """
        selector = FileSelector(root, selection, filesystem.ignore_rules, should_skip)
        changed_entries = filesystem.overlay.get_changed_entries(root)
        if origin := filesystem.overlay.get_entry(root).origin:
            changed_entries.pop(root, None)
            for path in self._iter_disk_candidates(origin, root, selector, selection, filesystem):
                if filesystem.overlay.get_entry(path).kind != "missing":
                    yield path
        for path, entry in changed_entries.items():
            if entry.kind == "file" and selector.can_reach_path(path):
                yield path
            elif (
                entry.kind == "directory"
                and entry.origin
                and selector.can_reach_path(path, is_directory=True)
            ):
                yield from self._iter_disk_candidates(
                    entry.origin, path, selector, selection, filesystem
                )

    def _iter_disk_candidates(
        self,
        origin: str,
        root: str,
        selector: FileSelector,
        selection: Selection,
        filesystem: VirtualFileSystem,
    ) -> Iterator[str]:
        pending, visited_targets, visit_count = deque([(origin, root)]), {origin}, 0
        listings, follows_links = self._listings, selection.follows_links
        while pending:
            disk_path, directory = pending.popleft()
            if (visit_count := visit_count + 1) > MAX_DIRECTORIES:
                raise LimitExceededError(f"more than {MAX_DIRECTORIES:,} directories")
            try:
                ctime_ns = os.stat(disk_path).st_ctime_ns
            except OSError:
                continue
            listing = listings.get(disk_path)
            if listing is None or listing.ctime_ns != ctime_ns:
                listing = self._read_directory_listing(disk_path, ctime_ns, filesystem)
            if not (listing.directories or listing.files or listing.links):
                continue
            if listing.has_no_git_metadata and not selection.includes_ignored:
                filesystem.ignore_rules.record_no_git_metadata(directory)
            files = listing.files + listing.links if follows_links else listing.files
            if files:
                yield from filter(
                    selector.is_file_selected, [join_path(directory, name) for name in files]
                )
            subdirectories = _list_subdirectories(listing, disk_path, directory, selector)
            pending += (
                [
                    path_pair
                    for path_pair in subdirectories
                    if not selector.should_skip(path_pair[1])
                ]
                if selector.should_skip
                else subdirectories
            )
            for name in listing.links if follows_links else ():
                target = os.path.realpath(join_path(disk_path, name))
                if (
                    target not in visited_targets
                    and os.path.isdir(target)
                    and selector.should_enter_directory(join_path(directory, name))
                ):
                    visited_targets.add(target)
                    pending.append((target, join_path(directory, name)))

    def _read_directory_listing(
        self, directory: str, ctime_ns: int, filesystem: VirtualFileSystem
    ) -> _DirectoryListing:
        is_cacheable = time.time_ns() - ctime_ns > _SETTLED_NANOSECONDS
        kinds = scan_directory(directory)
        if ".git" not in kinds:
            filesystem.record_no_checkout(directory)
        project_root = self._zones.get_project_root(directory, filesystem)
        is_state_directory = is_within_directory(directory, filesystem.paths.state_directory)
        candidate_names = (
            kinds
            if is_state_directory
            else {
                name
                for pattern_list in self._pattern_lists
                for name in pattern_list.filter_candidate_names(directory, kinds, project_root)
            }
        )
        listing = _DirectoryListing(
            ctime_ns,
            tuple(name for name, kind in kinds.items() if kind == "directory" and name != ".git"),
            tuple(sorted(name for name in candidate_names if kinds[name] == "file")),
            tuple(name for name, kind in kinds.items() if kind == "link"),
            ".git" not in kinds and ".gitignore" not in kinds,
        )
        if len(self._listings) >= MAX_DIRECTORIES:
            self._listings.clear()
        # do not keep the listings of a `find /` in memory
        if is_cacheable and is_within_directory(directory, project_root):
            self._listings[directory] = listing
        return listing


def _list_subdirectories(
    listing: _DirectoryListing, disk_path: str, directory: str, selector: FileSelector
) -> list[tuple[str, str]]:
    """Return the subdirectories that `selector` selects, as (disk path, simulated path) pairs."""
    cache_key, cached = selector.get_cache_key(directory), listing.selection_cache
    if cached and cached[0] == cache_key:
        return cached[1]
    paths = ((name, join_path(directory, name)) for name in listing.directories)
    subdirectories = [
        (path if disk_path == directory else join_path(disk_path, name), path)
        for name, path in paths
        if selector.is_directory_selected(path) and path not in _PSEUDO_FILESYSTEMS
    ]
    listing.selection_cache = cache_key, subdirectories
    return subdirectories
