"""The on-disk store of one project's checkpoints.

Objects are stored once, under their SHA-256. A checkpoint is renamed to its final name after all
its objects, and no file is modified in place, so a crash or a full disk leaves earlier checkpoints
intact.
"""

import contextlib
import fcntl
import json
import os
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

import msgspec

from harnessd.support.files import find_file_stamp
from harnessd.support.hashing import compute_hash
from harnessd.undo.schema import Checkpoint, CheckpointError, LatestState, PathState

STORE_DIRECTORY = "undo"  # in a project's state directory
type DirectoryEntries = dict[bytes, PathState]
decode_entries = msgspec.msgpack.Decoder(dict[bytes, PathState]).decode


def encode_entries(entries: DirectoryEntries) -> bytes:
    return msgspec.msgpack.encode(entries)


def encode_json(value: msgspec.Struct) -> bytes:
    """Encode `value` with `json`, which unlike msgspec accepts file names that are not UTF-8."""
    return json.dumps(msgspec.to_builtins(value)).encode()


def decode_json[T](data: bytes, value_type: type[T]) -> T:
    return msgspec.convert(json.loads(data), value_type)


class CheckpointStore:
    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.objects_directory = f"{directory}/objects"
        self.checkpoints_directory = directory / "checkpoints"
        self.latest_path = directory / "latest.json"
        self.added_bytes = 0  # by this instance; the caller that prunes resets it
        self._load_cached = lru_cache(maxsize=32)(self._load_value)

    @contextlib.contextmanager
    def acquire_lock(self, operation: int = fcntl.LOCK_SH) -> Iterator[None]:
        """Lock the store, so that pruning cannot delete objects before their checkpoint exists."""
        if not os.path.isdir(self.objects_directory):
            self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            os.makedirs(self.objects_directory, exist_ok=True)
        with open(f"{self.directory}/lock", "ab") as file:
            fcntl.flock(file, operation)
            yield

    def allocate_sequence(self) -> int:
        """Increment the store's persistent sequence counter, and return the new value."""
        descriptor = os.open(f"{self.directory}/sequence", os.O_RDWR | os.O_CREAT, 0o600)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            previous = int.from_bytes(os.pread(descriptor, 8, 0)) or max(
                (max(item.sequence, item.end_sequence) for item in self.list_checkpoints()),
                default=0,
            )
            os.pwrite(descriptor, (previous + 1).to_bytes(8), 0)
            return previous + 1
        finally:
            os.close(descriptor)

    def get_object_path(self, object_hash: str) -> str:
        return f"{self.objects_directory}/{object_hash}"

    def build_temporary_path(self) -> str:
        """Return an unused path in the store, which pruning deletes if it is left behind."""
        return self.get_object_path(f"temporary-{os.urandom(8).hex()}")

    def add_object(self, data: bytes) -> str:
        """Store `data`, and return its hash."""
        object_hash = compute_hash(data)
        path = self.get_object_path(object_hash)
        with contextlib.suppress(FileNotFoundError):
            if os.stat(path).st_size == len(data):  # a power failure can truncate an object
                return object_hash
        self._replace_file(path, data)
        self.added_bytes += len(data)
        return object_hash

    def has_object(self, object_hash: str) -> bool:
        """Return whether the object exists and is not empty, without reading it."""
        stamp = find_file_stamp(self.get_object_path(object_hash))
        return bool(stamp and stamp[1])

    def has_content(self, state: PathState) -> bool:
        """Return whether the stored chunks of `state.content` total `state.size` bytes."""
        stamps = (find_file_stamp(self.get_object_path(item)) for item in state.content)
        return sum(stamp[1] for stamp in stamps if stamp) == state.size

    def read_object(self, object_hash: str) -> bytes:
        """Return an object's verified bytes. Raise CheckpointError if it is missing or corrupt.

        A corrupt object is deleted, so that the next scan can store its content again.
        """
        path = self.get_object_path(object_hash)
        with contextlib.suppress(FileNotFoundError), open(path, "rb", buffering=0) as file:
            data = file.readall()
            if compute_hash(data) == object_hash:
                return data
            with contextlib.suppress(OSError):
                os.unlink(path)
        with contextlib.suppress(OSError):
            self.latest_path.chmod(0o600)  # the new ctime invalidates the daemon's scan cache
        raise CheckpointError(
            f"The checkpoint is damaged: object {object_hash[:12]} in {self.objects_directory} is "
            "missing or corrupt."
        )

    def add_value(self, value: msgspec.Struct) -> str:
        return self.add_object(encode_json(value))

    def load_value[T](self, object_hash: str, value_type: type[T]) -> T:
        value = self._load_cached(object_hash, value_type)  # type: ignore[arg-type]
        assert isinstance(value, value_type)
        return value

    def add_entries(self, entries: DirectoryEntries) -> str:
        return self.add_object(encode_entries(dict(sorted(entries.items()))))

    def load_entries(self, state: PathState) -> DirectoryEntries:
        """Return the directory entries of `state`, or {} if `state` is not a directory."""
        if state.kind != "directory" or not state.content:
            return {}
        return decode_entries(self.read_object(state.content[0]))

    def save_checkpoint(self, checkpoint: Checkpoint) -> None:
        data = encode_json(checkpoint)
        self._replace_file(self.get_checkpoint_path(checkpoint.id), data)
        self.added_bytes += len(data)

    def find_checkpoint(self, checkpoint_id: str) -> Checkpoint | None:
        """Return the checkpoint, or None if it was pruned or a power failure truncated it."""
        try:
            return decode_json(self.get_checkpoint_path(checkpoint_id).read_bytes(), Checkpoint)
        except OSError, ValueError:
            return None

    def list_checkpoints(self) -> list[Checkpoint]:
        """Return all checkpoints, oldest first."""
        ids = (path.stem for path in self.checkpoints_directory.glob("[!.]*.json"))
        checkpoints = filter(None, map(self.find_checkpoint, ids))
        return sorted(checkpoints, key=lambda checkpoint: checkpoint.sequence)

    def get_checkpoint_path(self, checkpoint_id: str) -> Path:
        return self.checkpoints_directory / f"{checkpoint_id}.json"

    def save_latest(self, latest: LatestState) -> None:
        self._replace_file(self.latest_path, encode_json(latest))

    def find_latest(self) -> LatestState | None:
        try:
            return decode_json(self.latest_path.read_bytes(), LatestState)
        except OSError, ValueError:
            return None

    def _replace_file(self, path: str | Path, data: bytes) -> None:
        temporary_path = self.build_temporary_path()
        try:
            with open(os.open(temporary_path, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
                file.write(data)
            try:
                os.replace(temporary_path, path)
            except FileNotFoundError:
                os.makedirs(os.path.dirname(path), exist_ok=True)
                os.replace(temporary_path, path)
        except OSError:
            Path(temporary_path).unlink(missing_ok=True)
            raise

    def _load_value(self, object_hash: str, value_type: type[object]) -> object:
        return decode_json(self.read_object(object_hash), value_type)
