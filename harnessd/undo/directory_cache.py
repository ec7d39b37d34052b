"""What a scan keeps of one directory, and how it detects and stores changes to its files."""

import os
import stat
import time
from dataclasses import dataclass, field

from harnessd.support.paths import join_path
from harnessd.undo import databases
from harnessd.undo.content import (
    build_unread_state,
    has_same_stamp,
    is_timestamp_settled,
    stat_path,
)
from harnessd.undo.directory_rules import DirectoryKind
from harnessd.undo.file_saver import FileSaver, PendingFile
from harnessd.undo.schema import MISSING, PathState
from harnessd.undo.store import CheckpointStore, DirectoryEntries, decode_entries, encode_entries

_SIDECAR_SUFFIXES = tuple(map(os.fsencode, databases.SIDECAR_SUFFIXES))


@dataclass(slots=True, eq=False)
class CachedDirectory:
    """What the previous scan saw of one directory, and the current scan's work on it."""

    path: str
    state: PathState
    kind: DirectoryKind = "normal"
    stamp: tuple[int, ...] = ()  # empty: list the directory again
    entry_count: int = 0
    file_names: bytes = b""  # NUL-terminated, which needs far less memory than a list
    files_hash: int | None = None  # of the files' ctimes; None: examine each file
    children: dict[bytes, CachedDirectory] = field(default_factory=dict)
    git_entry: str = ""  # "directory" or "file", if it has a .git
    ignore_file_ctime: int = 0  # of its .gitignore
    rules_key: object = None  # the inputs from which its subdirectories were classified
    is_build_output: bool = False
    stored_bytes: int = 0
    omissions: dict[str, str] | None = None
    is_verified: bool = False  # the store was checked for the chunks of its files

    is_relisted: bool = False
    is_dirty: bool = False
    mode: int = 0
    encoded_files: bytes | None = None  # the entries of its saved files, to bound a scan's memory
    pending_files: dict[bytes, PendingFile] | None = None

    def has_changed_files(self, descriptor: int) -> bool:
        """Return whether a file in the open directory may differ from the previous scan."""
        if self.files_hash is None:
            return True
        lstat, names = os.lstat, self.file_names.split(b"\0")[:-1]
        try:
            ctimes = [lstat(name, dir_fd=descriptor).st_ctime_ns for name in names]
        except FileNotFoundError:
            return True
        return self.files_hash != hash(tuple(ctimes))

    def examine_files(
        self,
        descriptor: int,
        previous_entries: DirectoryEntries,
        saver: FileSaver,
        checkout_root: str,
    ) -> None:
        """Queue in `saver` each file whose stamp differs from its stamp in `previous_entries`.

        `descriptor` is the file descriptor of this directory.
        """
        names, now_ns = self.file_names.split(b"\0")[:-1], time.time_ns()
        entries, pending_files, ctimes = {}, {}, {}
        database_names = _list_database_names(self.path, names)
        for name in names:
            try:
                status = os.lstat(name, dir_fd=descriptor)
            except FileNotFoundError:
                continue
            ctimes[name] = status.st_ctime_ns
            previous = previous_entries.get(name, MISSING)
            is_saved = previous.kind == "blob" or (
                previous.is_stored and (self.is_verified or saver.store.has_content(previous))
            )
            stamp = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
            if is_saved and previous.stamp == stamp and not database_names:
                entries[name] = previous
                continue
            if name.endswith(_SIDECAR_SUFFIXES) and name.rpartition(b"-")[0] in database_names:
                continue
            path = join_path(self.path, os.fsdecode(name))
            current = stat_path(path) if name in database_names else build_unread_state(status)
            if not current.stamp:
                continue
            is_unchanged = has_same_stamp(previous, current)
            if is_saved and is_unchanged:
                entries[name] = previous
                continue
            # git had no blob for a file that was omitted, so it is not queried again.
            is_known_uncommitted = is_unchanged and previous.kind == "omitted"
            file = PendingFile(
                path, current, "" if is_known_uncommitted else checkout_root, self.is_build_output
            )
            saver.add_file(file)
            if file.state.kind == "blob":
                entries[name] = file.state
            else:
                pending_files[name] = file
        is_settled = all(is_timestamp_settled(ctime, now_ns) for ctime in set(ctimes.values()))
        self.files_hash = hash(tuple(ctimes.values())) if is_settled else None
        self.ignore_file_ctime = ctimes.get(b".gitignore", 0)
        self.stored_bytes = sum(entry.size for entry in entries.values() if entry.is_stored)
        self.encoded_files, self.pending_files = encode_entries(entries), pending_files
        self.is_dirty = self.is_verified = True

    def store_entries(self, store: CheckpointStore) -> None:
        """Write this directory's entries to `store`, and update `self.state`.

        The pending files and the subdirectories must already be stored.
        """
        self.is_dirty = False
        if self.encoded_files is not None:
            entries = decode_entries(self.encoded_files)
        elif self.state.kind == "omitted":
            return
        else:
            entries = store.load_entries(self.state)
        for name, file in (self.pending_files or {}).items():
            if file.state != MISSING:
                entries[name] = file.state
            self.stored_bytes += file.state.size * file.state.is_stored
            if file.should_retry:
                self.files_hash = None
        self.omissions = {
            join_path(self.path, os.fsdecode(name)): entry.content[0]
            for name, entry in entries.items()
            if entry.kind == "omitted" and not entry.is_directory
        } or None
        entries |= {name: child.state for name, child in self.children.items()}
        self.state = PathState("directory", (store.add_entries(entries),), self.mode)
        self.encoded_files = self.pending_files = None

    def mark_omitted(self, reason: str) -> None:
        state = PathState("omitted", (reason,), stat.S_IFDIR)
        self.is_dirty = state != self.state
        self.state, self.omissions = state, {self.path: reason}
        self.children, self.stored_bytes = {}, 0
        self.encoded_files = self.pending_files = None


def _list_database_names(directory: str, names: list[bytes]) -> set[bytes]:
    """Return the names of the SQLite databases among `names` that have a sidecar file."""
    candidates = {name.rpartition(b"-")[0] for name in names if name.endswith(_SIDECAR_SUFFIXES)}
    return {
        name
        for name in candidates
        if databases.is_database(join_path(directory, os.fsdecode(name)))
    }
