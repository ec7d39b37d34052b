"""The stored letter case of paths.

A case-insensitive directory accepts many spellings of one name. Case sensitivity is probed for each
directory, because it depends on the volume and, on ext4, on the directory itself.
"""

import os
import string
import unicodedata
from functools import lru_cache
from pathlib import PurePath

_SWAP_ASCII_CASE = str.maketrans(string.ascii_letters, string.ascii_letters.swapcase())
_MAX_CACHED_DIRECTORIES = 4096
_case_sensitive_directories: set[str] = set()


def resolve_path(path: str | PurePath) -> str:
    """Return `os.path.realpath(path)`, with each existing component in its stored case."""
    resolved = "/"
    for name in filter(None, os.path.realpath(path).split("/")):
        resolved = os.path.join(resolved, get_stored_name(resolved, name))
    return resolved


def get_stored_name(directory: str, name: str) -> str:
    """Return the on-disk spelling of `name` in `directory`, or `name` if it does not exist."""
    if directory in _case_sensitive_directories:
        return name
    if not os.path.lexists(os.path.join(directory, name)):
        return name
    if _probe_case_sensitivity(directory, name):
        return name
    spellings = _get_name_index(directory).get(_fold_name(name), [name])
    return name if name in spellings else spellings[0]


def is_case_insensitive(directory: str) -> bool:
    """Return whether file names in `directory` are case-insensitive.

    If `directory` is missing or empty, return the result for its parent directory.
    """
    if directory in _case_sensitive_directories:
        return False
    for spellings in _get_name_index(directory).values():
        if spellings[0].translate(_SWAP_ASCII_CASE) != spellings[0]:
            return len(spellings) == 1 and not _probe_case_sensitivity(directory, spellings[0])
    parent_directory = os.path.dirname(directory)
    return parent_directory != directory and is_case_insensitive(parent_directory)


def _probe_case_sensitivity(directory: str, name: str) -> bool:
    """Return whether `name` exists in `directory` and its case-swapped spelling does not.

    If so, cache `directory` as case-sensitive.
    """
    if os.path.lexists(os.path.join(directory, name.translate(_SWAP_ASCII_CASE))):
        return False
    if not os.path.lexists(os.path.join(directory, name)):  # deleted since the caller's lookup
        return False
    if len(_case_sensitive_directories) >= _MAX_CACHED_DIRECTORIES:
        _case_sensitive_directories.clear()
    _case_sensitive_directories.add(directory)
    return True


def _get_name_index(directory: str) -> dict[str, list[str]]:
    try:
        status = os.stat(directory)
        return _build_name_index(directory, (status.st_ino, status.st_mtime_ns, status.st_ctime_ns))
    except OSError, ValueError:
        return {}


@lru_cache(maxsize=128)
def _build_name_index(directory: str, _version: tuple[int, ...]) -> dict[str, list[str]]:
    """Map each folded name in `directory` to its stored spellings. `_version` is a cache key."""
    index: dict[str, list[str]] = {}
    for name in os.listdir(directory):
        index.setdefault(_fold_name(name), []).append(name)
    return index


def _fold_name(name: str) -> str:
    return unicodedata.normalize("NFD", name).casefold()
