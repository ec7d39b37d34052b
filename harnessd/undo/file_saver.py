"""Save the changed files of one scan within the size limits, smallest first."""

import math
import os
from collections import defaultdict
from dataclasses import dataclass

from msgspec import structs

from harnessd.model.filesystem import ProjectPaths
from harnessd.support.paths import make_relative_path
from harnessd.undo.committed_blobs import CommittedBlobs
from harnessd.undo.content import CHUNK_BYTES, save_content
from harnessd.undo.git_plumbing import GitPlumbing
from harnessd.undo.schema import GENERATED, MISSING, CheckpointError, PathState
from harnessd.undo.store import CheckpointStore

MAX_COPIED_FILES = 50_000
# Above either threshold, a checkout's committed files are referenced by blob ID, not copied.
_MAX_FILES_WITHOUT_GIT = 2_000
_MAX_BYTES_WITHOUT_GIT = 32 << 20
_MAX_PATHSPECS = 100
# The share of `max_total_bytes` that the current files may occupy. The rest holds their history.
_LARGE_FILE_SHARE, _SMALL_FILE_SHARE = 0.5, 0.9
_SMALL_FILE_BYTES = CHUNK_BYTES


@dataclass(frozen=True)
class SizeLimits:
    max_call_bytes: float = math.inf  # read for one checkpoint
    max_total_bytes: float = math.inf  # in the project's store


@dataclass(slots=True)
class PendingFile:
    """A file whose content is not saved yet. Saving replaces `state`."""

    path: str
    state: PathState
    checkout_root: str  # empty outside git
    is_build_output: bool = False
    should_retry: bool = False  # it was omitted for a reason that may not apply next time


class FileSaver:
    """Collects the changed files of one scan, and gives each a state with content or a reason."""

    def __init__(self, store: CheckpointStore, paths: ProjectPaths, limits: SizeLimits) -> None:
        self.store = store
        self._paths, self._limits = paths, limits
        self._files: dict[str, list[PendingFile]] = defaultdict(list)  # by checkout root
        self._blobs: dict[str, CommittedBlobs] = {}  # by checkout root

    def add_file(self, file: PendingFile) -> None:
        """Queue `file` for saving, or set its state to a reference to its committed git blob.

        Blobs are looked up only once _MAX_FILES_WITHOUT_GIT files of the same checkout are queued.
        """
        root, files = file.checkout_root, self._files[file.checkout_root]
        if root and len(files) >= _MAX_FILES_WITHOUT_GIT:
            if root not in self._blobs:
                self._blobs[root] = CommittedBlobs(GitPlumbing(root, self._paths))
            file.state = self._blobs[root].reference_blob(file.path, file.state)
        if file.state.kind != "blob":
            files.append(file)

    def save_files(self, retained_bytes: int) -> None:
        """Save the queued files. `retained_bytes` is the size of the unchanged, stored files."""
        for root, files in self._files.items():
            if blobs := self._blobs.get(root) or self._find_blobs(root, files):
                for file in files:
                    file.state = blobs.reference_blob(file.path, file.state)
        unsaved_files = [
            file for files in self._files.values() for file in files if file.state.kind != "blob"
        ]
        limits, copied_bytes = self._limits, 0
        for index, file in enumerate(sorted(unsaved_files, key=lambda file: file.state.size)):
            size = file.state.size
            share = _LARGE_FILE_SHARE if size > _SMALL_FILE_BYTES else _SMALL_FILE_SHARE
            if file.is_build_output and size > _SMALL_FILE_BYTES:
                file.state = build_omitted_state(file.state, GENERATED)
            elif size > limits.max_call_bytes:
                file.state = build_omitted_state(file.state, "larger than undo.max_call_mb")
            elif retained_bytes + copied_bytes + size > limits.max_total_bytes * share:
                _omit_until_retry(file, "no room within undo.max_total_mb")
            elif index >= MAX_COPIED_FILES:
                _omit_until_retry(file, f"more than {MAX_COPIED_FILES:,} files changed")
            elif copied_bytes + size > limits.max_call_bytes:
                _omit_until_retry(file, "the changed files exceed undo.max_call_mb")
            else:
                _copy_file(file, self.store)
                copied_bytes += size

    def _find_blobs(self, root: str, files: list[PendingFile]) -> CommittedBlobs | None:
        """Return the committed git blobs of `files` in the checkout at `root`.

        Return None if `root` is empty, or if the total size of `files` is small enough to copy
        them.
        """
        max_bytes = min(_MAX_BYTES_WITHOUT_GIT, self._limits.max_call_bytes)
        if not root or sum(file.state.size for file in files) <= max_bytes:
            return None
        names = [make_relative_path(file.path, root) for file in files]
        git = GitPlumbing(root, self._paths)
        return CommittedBlobs(git, names if len(names) <= _MAX_PATHSPECS else ())


def build_omitted_state(state: PathState, reason: str) -> PathState:
    return structs.replace(state, kind="omitted", content=(reason,))


def _omit_until_retry(file: PendingFile, reason: str) -> None:
    file.state, file.should_retry = build_omitted_state(file.state, reason), True


def _copy_file(file: PendingFile, store: CheckpointStore) -> None:
    try:
        file.state = save_content(file.path, file.state, store)
    except CheckpointError as error:
        _omit_until_retry(file, str(error))
    except OSError as error:
        _omit_until_retry(file, error.strerror or type(error).__name__)
        if not os.path.lexists(file.path):
            file.state = MISSING
