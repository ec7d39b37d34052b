"""JSON files that several processes update, under a lock and by atomic replacement."""

import codecs
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec

from harnessd.support.errors import HarnessError
from harnessd.support.files import FileStamp, find_file_stamp, write_file_atomically
from harnessd.support.locks import acquire_file_lock

MAX_BYTES = 32 << 20


def require_file(path: Path, max_bytes: int = MAX_BYTES) -> None:
    """Raise HarnessError unless `path` is a regular file of at most `max_bytes`."""
    if not path.is_file():
        raise HarnessError(f"{path} is not a file. Check the path.")
    if (size := path.stat().st_size) > max_bytes:
        raise HarnessError(
            f"{path} has {size:,} bytes, and the limit is {max_bytes >> 20} MiB. Check the path."
        )


def read_json[T](path: Path, value_type: type[T], max_bytes: int = MAX_BYTES) -> T:
    """Decode the JSON file at `path` as `value_type`.

    Raise HarnessError if the file is missing, larger than `max_bytes` or invalid.
    """
    require_file(path, max_bytes)
    try:
        return msgspec.json.decode(path.read_bytes().removeprefix(codecs.BOM_UTF8), type=value_type)
    except (ValueError, RecursionError) as error:
        raise HarnessError(
            f"{path} cannot be read: {error}. Fix the file, or restore it."
        ) from None


@lru_cache(maxsize=8)
def _read_json_cached(path: Path, value_type: type, _stamp: FileStamp) -> Any:
    return read_json(path, value_type)


class JsonStore[T]:
    """A JSON file that holds one `value_type`. `create_default` stands in for a missing file."""

    def __init__(self, path: Path, value_type: type[T], create_default: Callable[[], T]) -> None:
        self.path, self._value_type, self._create_default = path, value_type, create_default

    def read_value(self) -> T:
        if not self.path.exists():
            return self._create_default()
        return read_json(self.path, self._value_type)

    def read_cached_value(self) -> T | None:
        """Return the value, or None if the file is missing or invalid.

        This costs one `stat` while the file is unchanged. The value is shared: do not mutate it.
        """
        value_type: Any = self._value_type
        stamp = find_file_stamp(self.path)
        try:
            value: T | None = _read_json_cached(self.path, value_type, stamp) if stamp else None
        except HarnessError, OSError:
            return None
        return value

    @contextmanager
    def edit_value(self) -> Iterator[T]:
        """Yield the value under the lock, and write back any change unless the block raises."""
        with self.acquire_lock():
            value = self.read_value()
            original_json = msgspec.json.encode(value)
            yield value
            if msgspec.json.encode(value) != original_json:
                self.write_value(value)

    def acquire_lock(self) -> AbstractContextManager[None]:
        return acquire_file_lock(self.path.with_suffix(".lock"))

    def write_value(self, value: T) -> None:
        """Replace the file with `value`. The caller must hold the lock."""
        data = msgspec.json.format(msgspec.json.encode(value), indent=2) + b"\n"
        if len(data) > MAX_BYTES:
            raise HarnessError(
                f"{self.path} would have {len(data):,} bytes, and the limit is "
                f"{MAX_BYTES >> 20} MiB. Move finished entries out of it."
            )
        # A writer that was killed leaves its temporary file behind.
        for temporary_path in self.path.parent.glob(f".{self.path.name}.????????"):
            temporary_path.unlink(missing_ok=True)
        write_file_atomically(self.path, data)
