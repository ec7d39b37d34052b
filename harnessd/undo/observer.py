"""Observe a whole project, or single paths, as a ProjectState."""

import contextlib
import os
from collections.abc import Iterable, Sequence

from harnessd.model.filesystem import ProjectPaths
from harnessd.support.files import FileStamp, find_file_stamp
from harnessd.support.paths import is_within_directory, make_relative_path
from harnessd.undo.directory_rules import DirectoryRules
from harnessd.undo.file_saver import SizeLimits
from harnessd.undo.git_plumbing import GitPlumbing
from harnessd.undo.names import build_name, resolve_name
from harnessd.undo.repository_tracker import RepositoryTracker, list_metadata_paths
from harnessd.undo.scanner import ScanResult, TreeScanner
from harnessd.undo.schema import CheckpointError, LatestState, ProjectState, RepositoryState
from harnessd.undo.store import CheckpointStore
from harnessd.workspace.git.command import GitQueryError
from harnessd.workspace.git.discovery import (
    Checkout,
    find_checkout,
    find_checkout_at,
    list_linked_worktrees,
)

HISTORY_OMISSION = "unpushed commits larger than undo.max_call_mb"
# Each change to a repository adds a pack. Beyond this many, observation starts from scratch.
_MAX_PACKS = 500
_EMPTY_STATE = ProjectState()


def list_project_roots(paths: ProjectPaths) -> list[str]:
    """Return the project root and the roots of its linked worktrees outside the project.

    A root that is or contains the home directory is excluded.
    """
    checkout = find_checkout(paths.root)
    worktrees = list_linked_worktrees(checkout) if checkout else []
    outside_worktrees = sorted(
        root
        for root in worktrees
        if not (is_within_directory(root, paths.root) or is_within_directory(paths.root, root))
    )
    return [
        root
        for root in (paths.root, *outside_worktrees)
        if not is_within_directory(paths.home, root)
    ]


class StateObserver:
    """Observes the same roots repeatedly, starting from `seed`. Discard it after an error."""

    def __init__(
        self,
        paths: ProjectPaths,
        store: CheckpointStore,
        disposable: Sequence[str],
        seed: ProjectState = _EMPTY_STATE,
    ) -> None:
        self._paths, self._store = paths, store
        self._seed_repositories = seed.repositories
        seeds = {resolve_name(name, paths.root): state for name, state in seed.roots.items()}
        self._file_scanner = TreeScanner(store, DirectoryRules(paths, disposable), seeds)
        self._metadata_scanner = TreeScanner(store, DirectoryRules(paths, ()), seeds)
        self._trackers: dict[str, RepositoryTracker] = {}
        # The index stamp and directories at the last search for tracked files, by checkout root.
        self._checked_directories: dict[str, tuple[FileStamp | None, list[str]]] = {}

    @property
    def has_too_many_packs(self) -> bool:
        return any(len(tracker.state.packs) > _MAX_PACKS for tracker in self._trackers.values())

    def observe_state(
        self, roots: Sequence[str], limits: SizeLimits, checkout_roots: Iterable[str] = ()
    ) -> ProjectState:
        """Observe `roots`, the checkouts under them, and the checkouts at `checkout_roots`."""
        scan = self._file_scanner.scan_roots(roots, limits)
        while self._find_tracked_directories(scan):
            scan = self._file_scanner.scan_roots(roots, limits)
        all_roots = dict.fromkeys([*checkout_roots, *scan.checkout_roots])
        checkouts = [
            checkout
            for checkout in filter(None, map(find_checkout_at, all_roots))
            if os.path.lexists(f"{checkout.git_directory}/HEAD")
        ]
        repositories, omissions = self._observe_repositories(checkouts, limits)
        metadata_paths = dict.fromkeys(
            path for item in checkouts for path in list_metadata_paths(item)
        )
        metadata = self._metadata_scanner.scan_roots(metadata_paths, limits)
        root = self._paths.root
        return ProjectState(
            roots={
                build_name(path, root): state
                for path, state in (scan.roots | metadata.roots).items()
            },
            repositories=repositories,
            omissions={
                build_name(path, root): reason
                for path, reason in sorted((scan.omissions | omissions).items())
            },
        )

    def _find_tracked_directories(self, scan: ScanResult) -> bool:
        """Record which generated directories in `scan` contain files tracked by git.

        Return whether any directory was added to the file scanner's `tracked_directories`.
        """
        known_count = len(tracked_directories := self._file_scanner.tracked_directories)
        for root, directories in scan.generated_directories.items():
            checkout = find_checkout_at(root)
            key = (
                find_file_stamp(f"{checkout.git_directory}/index") if checkout else None,
                directories,
            )
            if key == self._checked_directories.get(root):
                continue
            with contextlib.suppress(GitQueryError):  # the repository's state reports the error
                pathspecs = [make_relative_path(directory, root) for directory in directories]
                names = GitPlumbing(root, self._paths).list_names("ls-files", pathspecs=pathspecs)
                listing = "".join(f"\0{name}/" for name in names)
                tracked_directories.update(
                    directory
                    for directory, pathspec in zip(directories, pathspecs, strict=True)
                    if f"\0{pathspec}/" in listing
                )
                self._checked_directories[root] = key
        return len(tracked_directories) > known_count

    def _observe_repositories(
        self, checkouts: list[Checkout], limits: SizeLimits
    ) -> tuple[dict[str, str], dict[str, str]]:
        """Return the state hash of each checkout by name, and the omission reasons by path."""
        repositories, omissions, trackers = {}, {}, {}
        owned_directories: set[str] = set()
        for checkout in sorted(
            checkouts, key=lambda item: item.git_directory != item.common_directory
        ):
            name = build_name(checkout.root, self._paths.root)
            owns_refs = checkout.common_directory not in owned_directories
            owned_directories.add(checkout.common_directory)
            tracker = self._trackers.get(name)
            if not tracker or (tracker.checkout, tracker.owns_refs) != (checkout, owns_refs):
                tracker = RepositoryTracker(
                    checkout, self._paths, self._store, self._load_seed(name), owns_refs
                )
            trackers[name] = tracker
            repositories[name] = tracker.observe_repository(limits.max_call_bytes)
            state = self._store.load_value(repositories[name], RepositoryState)
            if reason := state.error or HISTORY_OMISSION * state.is_history_omitted:
                omissions[checkout.git_directory] = reason
        self._trackers, self._seed_repositories = trackers, {}
        return repositories, omissions

    def _load_seed(self, name: str) -> RepositoryState:
        if name in self._seed_repositories:
            state = self._store.load_value(self._seed_repositories[name], RepositoryState)
            if not state.error and all(map(self._store.has_object, state.packs)):
                return state
        return RepositoryState()


class ProjectObserver:
    """Observes a whole project, incrementally from the store's latest state."""

    def __init__(self, paths: ProjectPaths, store: CheckpointStore) -> None:
        self._paths, self._store = paths, store
        self._observer: StateObserver | None = None
        self._settings: tuple[list[str], SizeLimits] | None = None
        self._latest_stamp: FileStamp | None = None
        self._latest_state = _EMPTY_STATE

    def observe_project(self, disposable: list[str], limits: SizeLimits) -> ProjectState:
        """Return the project's current state, and store it as the latest state.

        The caller must hold the store's lock.
        """
        # The cache refers to objects that only latest.json keeps from being pruned.
        is_cache_valid = find_file_stamp(self._store.latest_path) == self._latest_stamp and all(
            self._store.has_object(state.content[0])
            for state in self._latest_state.roots.values()
            if state.kind == "directory"
        )
        observer, self._observer = self._observer, None
        if not (observer and is_cache_valid and self._settings == (disposable, limits)):
            self._latest_state = _EMPTY_STATE
            observer = StateObserver(self._paths, self._store, disposable, load_seed(self._store))
        elif observer.has_too_many_packs:
            seed = ProjectState(roots=self._latest_state.roots)
            observer = StateObserver(self._paths, self._store, disposable, seed)
        try:
            state = observe_project_roots(observer, self._paths, limits)
        except CheckpointError:  # an object of the latest state is damaged
            observer = StateObserver(self._paths, self._store, disposable)
            state = observe_project_roots(observer, self._paths, limits)
        if state != self._latest_state:
            latest = LatestState(
                root=self._paths.root,
                root_inode=(find_file_stamp(self._paths.root) or (0,))[0],
                disposable=disposable,
                state=self._store.add_value(state),
            )
            self._store.save_latest(latest)
            self._latest_stamp, self._latest_state = find_file_stamp(self._store.latest_path), state
        self._observer, self._settings = observer, (disposable, limits)
        return state


def observe_project_roots(
    observer: StateObserver, paths: ProjectPaths, limits: SizeLimits
) -> ProjectState:
    checkout = find_checkout(paths.root)
    return observer.observe_state(
        list_project_roots(paths), limits, [checkout.root] if checkout else []
    )


def load_seed(store: CheckpointStore) -> ProjectState:
    """Return the store's latest state, or an empty one if there is none or it is damaged."""
    with contextlib.suppress(CheckpointError):
        if latest := store.find_latest():
            return store.load_value(latest.state, ProjectState)
    return _EMPTY_STATE


def add_extra_roots(
    state: ProjectState,
    paths: ProjectPaths,
    store: CheckpointStore,
    names: Iterable[str],
    disposable: Sequence[str],
    limits: SizeLimits,
    seed: ProjectState = _EMPTY_STATE,
) -> ProjectState:
    """Return `state` extended with an observation of each of `names` not in `state.roots`."""
    roots = [resolve_name(name, paths.root) for name in names if name not in state.roots]
    if not roots:
        return state
    extra = StateObserver(paths, store, disposable, seed).observe_state(roots, limits)
    omissions = {
        name: reason for name, reason in state.omissions.items() if name not in extra.roots
    }
    return ProjectState(
        roots=extra.roots | state.roots,
        repositories=extra.repositories | state.repositories,
        omissions=omissions | extra.omissions,
    )
