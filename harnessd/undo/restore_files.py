"""Write saved files back. All content is verified and staged before the first file changes."""

import contextlib
import errno
import os
import shutil
import stat
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import batched

from harnessd.support.paths import get_parent_directory, iter_ancestors
from harnessd.undo import databases
from harnessd.undo.content import CHUNK_BYTES, hash_content, stat_path
from harnessd.undo.git_plumbing import GitPlumbing
from harnessd.undo.observation import Observation, StateReader
from harnessd.undo.restore_git import add_saved_packs
from harnessd.undo.schema import MISSING, CheckpointError, PathState

_DATABASE_LOCK_TIMEOUT_SECONDS = 10
_BLOBS_PER_QUERY = 1000
# The inode, mode and content of a hard-linked file. An inode alone may be reused or rewritten.
type _LinkIdentity = tuple[int, int, tuple[str, ...]]


@dataclass(frozen=True, slots=True)
class FileTarget:
    state: PathState
    source: Observation
    source_path: str  # differs from the path that is written for `--to`


class FileRestorer(contextlib.ExitStack):
    """Restores `targets` by path. As a context manager, it removes its staging directories."""

    def __init__(self, reader: StateReader, targets: Mapping[str, FileTarget]) -> None:
        super().__init__()
        self._reader, self._targets = reader, targets
        self._staging_directories: dict[str, str] = {}
        self._staged_paths: dict[str, str] = {}
        self._original_modes: dict[str, int] = {}
        self._link_counts: Counter[tuple[Observation, int]] = Counter()  # observed, by inode
        self._link_identities = {_get_link_identity(item.state) for item in targets.values()}
        self.callback(self._restore_original_modes)
        self.callback(self._remove_staging_directories)

    def stage_content(self) -> None:
        """Write each file's content to a temporary file on its destination's file system."""
        blob_paths = defaultdict(list)
        for path, target in self._targets.items():
            if target.state.is_stored:
                self._stage_file(path, map(self._reader.store.read_object, target.state.content))
            elif target.state.kind == "blob":
                ancestors = iter_ancestors(get_parent_directory(target.source_path))
                root = next((item for item in ancestors if item in target.source.repositories), "/")
                blob_paths[root].append(path)
        for root, paths in blob_paths.items():
            for path, data in zip(paths, self._iter_blobs(root, paths), strict=True):
                if data is None:
                    raise CheckpointError(
                        f"The repository at {root} no longer has the committed content of {path}. "
                        "Fetch it from the remote, or name the other paths after `--`."
                    )
                self._stage_file(path, [data])

    def apply_changes(self) -> None:
        deepest_first = sorted(self._targets, reverse=True)
        link_sources = self._find_link_sources()
        directories_to_remove = []
        for path in deepest_first:
            state = self._targets[path].state
            if os.path.realpath(get_parent_directory(path)) != get_parent_directory(path):
                continue
            present = stat_path(path)
            if present.is_directory and not state.is_directory:
                directories_to_remove.append(path)
            elif (
                present != MISSING
                and not present.is_directory
                and (state == MISSING or state.is_directory)
            ):
                self._remove_file(path)
        obstructing_paths = {
            item for item in directories_to_remove if self._targets[item].state != MISSING
        }
        for path in directories_to_remove:
            if not obstructing_paths.isdisjoint(iter_ancestors(path)):
                self._remove_directory(path)
        for path in reversed(deepest_first):
            if (state := self._targets[path].state) != MISSING:
                self._make_writable(self._find_existing_directory(path))
                os.makedirs(
                    path if state.is_directory else get_parent_directory(path), exist_ok=True
                )
                if not state.is_directory:
                    self._write_file(path, state, link_sources)
        self._remove_staging_directories()
        for path in directories_to_remove:
            if self._targets[path].state == MISSING and os.path.isdir(path):
                self._remove_directory(path)
        for path in deepest_first:
            if (state := self._targets[path].state).is_directory:
                self._original_modes.pop(path, None)
                os.chmod(path, stat.S_IMODE(state.mode))

    def _iter_blobs(self, root: str, paths: list[str]) -> Iterator[bytes | None]:
        git = GitPlumbing(root, self._reader.paths)
        blob_ids = [self._targets[path].state.content[0] for path in paths]
        if len(git.filter_existing_objects(blob_ids)) < len(blob_ids):
            add_saved_packs(self._reader, git, {self._targets[path].source for path in paths})
        for batch in batched(blob_ids, _BLOBS_PER_QUERY, strict=False):
            yield from git.iter_blobs(batch)

    def _stage_file(self, path: str, chunks: Iterable[bytes]) -> None:
        directory, state = self._find_existing_directory(path), self._targets[path].state
        if directory not in self._staging_directories:
            self._make_writable(directory)
            self._staging_directories[directory] = tempfile.mkdtemp(
                prefix=".harnessd-", dir=directory
            )
        staged_path = f"{self._staging_directories[directory]}/{len(self._staged_paths)}"
        self._staged_paths[path] = staged_path
        if state.kind == "link":
            os.symlink(b"".join(chunks), staged_path)
            return
        with open(staged_path, "wb") as file:
            file.writelines(chunks)

    def _write_file(
        self, path: str, state: PathState, link_sources: dict[_LinkIdentity, str]
    ) -> None:
        staged_path, identity = self._staged_paths[path], _get_link_identity(state)
        if state.stamp and (candidate := (state.stamp[0], state.mode, state.content)) in (
            self._link_identities
        ):
            identity = candidate  # its other links may have been removed before it was saved
        is_database = (
            state.kind != "link"
            and databases.is_database(path)
            and databases.is_database(staged_path)
        )
        if is_database:  # in place, for the processes that have it open
            os.chmod(path, stat.S_IMODE(stat_path(path).mode) | stat.S_IWUSR)
            if databases.list_sidecars(path):
                databases.copy_database(staged_path, path, _DATABASE_LOCK_TIMEOUT_SECONDS)
            else:
                _overwrite_file(staged_path, path)
            os.chmod(path, stat.S_IMODE(state.mode))
        elif identity and identity not in link_sources and self._has_unobserved_links(path):
            os.chmod(path, stat.S_IMODE(stat_path(path).mode) | stat.S_IWUSR)
            _overwrite_file(staged_path, path)
            os.chmod(path, stat.S_IMODE(state.mode))
        else:
            if identity and identity in link_sources:
                os.unlink(staged_path)
                os.link(link_sources[identity], staged_path)
            elif state.kind != "link":
                os.chmod(staged_path, stat.S_IMODE(state.mode))
            if databases.is_database(path):
                self._remove_file(path)
            os.replace(staged_path, path)
        if identity:
            link_sources.setdefault(identity, path)

    def _has_unobserved_links(self, path: str) -> bool:
        """Return whether `path` has its saved inode, with hard links outside the checkpoint.

        Only an in-place write restores the content for those links.
        """
        target, present = self._targets[path], stat_path(path)
        return (
            min(present.link_count, target.state.link_count) > 1
            and present.stamp[:1] == target.state.stamp[:1]
            and self._link_counts[target.source, present.stamp[0]] < target.state.link_count
        )

    def _find_link_sources(self) -> dict[_LinkIdentity, str]:
        """Map the link identity of restored files to an unchanged hard link, where one exists.

        Also count the saved hard links of each inode in `_link_counts`.
        """
        identities_by_source = defaultdict(set)
        for path, target in self._targets.items():
            if (identity := _get_link_identity(target.state)) and path == target.source_path:
                identities_by_source[target.source].add(identity)
        link_sources = {}
        for source, identities in identities_by_source.items():
            states = dict(source.roots)
            for root in source.roots.items():
                states.update(self._reader.iter_descendants(*root))
            for path, state in states.items():
                if (identity := _get_link_identity(state)) and identity in identities:
                    self._link_counts[source, identity[0]] += 1
                    if path not in self._targets and os.path.realpath(path) == path:
                        present = hash_content(path, stat_path(path), self._reader.store)
                        if self._reader.is_same_file(path, state, present):
                            link_sources[identity] = path
        return link_sources

    def _remove_file(self, path: str) -> None:
        self._make_writable(get_parent_directory(path))
        sidecars = databases.list_sidecars(path) if databases.is_database(path) else []
        for item in (path, *sidecars):
            os.unlink(item)

    def _remove_directory(self, path: str) -> None:
        """Delete the directory `path` if it is empty."""
        self._make_writable(get_parent_directory(path))
        try:
            os.rmdir(path)
            self._original_modes.pop(path, None)  # a file or link may replace it
        except OSError as error:
            if error.errno != errno.ENOTEMPTY:
                raise

    def _find_existing_directory(self, path: str) -> str:
        """Return the nearest existing ancestor directory of `path` with no symlink component."""
        return next(
            ancestor
            for ancestor in iter_ancestors(get_parent_directory(path))
            if ancestor in self._staging_directories
            or (os.path.isdir(ancestor) and os.path.realpath(ancestor) == ancestor)
        )

    def _make_writable(self, directory: str) -> None:
        if not os.access(directory, os.W_OK):
            mode = self._original_modes.setdefault(
                directory, stat.S_IMODE(os.stat(directory).st_mode)
            )
            os.chmod(directory, mode | stat.S_IRWXU)

    def _restore_original_modes(self) -> None:
        for directory, mode in self._original_modes.items():
            with contextlib.suppress(FileNotFoundError):
                os.chmod(directory, mode)

    def _remove_staging_directories(self) -> None:
        while self._staging_directories:
            shutil.rmtree(self._staging_directories.popitem()[1], ignore_errors=True)


def _get_link_identity(state: PathState) -> _LinkIdentity | None:
    if state.link_count > 1 and state.stamp and state.kind != "link":
        return state.stamp[0], state.mode, state.content
    return None


def _overwrite_file(source: str, target: str) -> None:
    """Overwrite `target` in place with the content of `source`, preserving the inode.

    `target` is extended first, so that a full disk raises OSError before any data is overwritten.
    """
    with open(source, "rb") as source_file, open(target, "r+b", buffering=0) as target_file:
        original_size = source_file.seek(target_file.seek(0, os.SEEK_END))
        try:
            while data := source_file.read(CHUNK_BYTES):
                source_file.seek(target_file.write(data) - len(data), os.SEEK_CUR)
        except OSError:
            target_file.truncate(original_size)
            raise
    with open(source, "rb") as source_file, open(target, "r+b") as buffered_file:
        shutil.copyfileobj(source_file, buffered_file)
        buffered_file.truncate()
