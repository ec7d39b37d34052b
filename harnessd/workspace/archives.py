"""List the files in a tar or zip archive."""

import os
import posixpath
import tarfile
import time
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from harnessd.model.values import make_absolute_path

MAX_MEMBERS = 2_000
# A compressed tar is read from its start, so listing it costs as much as extracting it.
MAX_UNPACKED_BYTES = 16 << 20
MAX_ZIP_BYTES = 64 << 20
_ZIP_TIME_RESOLUTION_SECONDS = 2


class ArchiveMember(NamedTuple):
    name: str
    size: int
    modified_at: float

    def compute_target_path(self, directory: str, strip_count: int) -> str:
        """Return the member's name, minus `strip_count` components, joined to `directory`."""
        return make_absolute_path(
            directory, posixpath.join(".", *self.name.split("/")[strip_count:])
        )

    def is_extracted_at(self, path: str) -> bool:
        """Return whether the file at `path` has this member's size and modification time."""
        with suppress(OSError):
            stat_result = os.stat(path)
            return (
                stat_result.st_size == self.size
                and abs(stat_result.st_mtime - self.modified_at) <= _ZIP_TIME_RESOLUTION_SECONDS
            )
        return False


def list_archive_members(path: str) -> list[ArchiveMember]:
    """Return up to MAX_MEMBERS members of the tar or zip archive at `path`.

    The list ends at a corrupt member or after MAX_UNPACKED_BYTES of a tar archive. It is empty for
    an unreadable file, or a zip archive over MAX_ZIP_BYTES.
    """
    members: list[ArchiveMember] = []
    with suppress(Exception):  # each decompressor raises its own exception types
        members.extend(
            islice(
                _iter_tar_members(path) if tarfile.is_tarfile(path) else _iter_zip_members(path),
                MAX_MEMBERS,
            )
        )
    return members


def _iter_tar_members(path: str) -> Iterator[ArchiveMember]:
    with tarfile.open(path) as archive:
        for member in islice(archive, 2 * MAX_MEMBERS):
            if not member.isdir():
                yield ArchiveMember(member.name, member.size, member.mtime)
            if member.offset_data + member.size > MAX_UNPACKED_BYTES:
                return


def _iter_zip_members(path: str) -> Iterator[ArchiveMember]:
    if os.path.getsize(path) <= MAX_ZIP_BYTES:
        with zipfile.ZipFile(path) as archive:
            for member in archive.infolist():
                yield ArchiveMember(
                    member.filename, member.file_size, time.mktime((*member.date_time, 0, 0, -1))
                )
