"""Partly known strings and their taint sources."""

import posixpath
from collections.abc import Iterable, Sequence
from typing import Literal

from msgspec import Struct

# Replaces each part of a string that cannot be resolved statically. Every parser preserves this
# private-use character.
UNKNOWN = "\ue000"

SourceKind = Literal[
    "file",  # name: the absolute path
    "variable",  # an inherited variable; name: its name
    "environment",  # the whole environment
    "credential",  # a token that a program prints; name: the credential
    "download",  # name: the host
    "encoded",  # a whole file in another encoding; name: its path
    "decoder",  # name: the program
    "process",  # process IDs; name: the pattern that matched them
    "search",  # the output of a Search; only the analyzer creates and resolves this kind
    "setup",  # shell code from a well-known setup command, such as `pyenv init -`
]


class TaintSource(Struct, frozen=True):
    """An origin of content. The sink that the content reaches determines the effect."""

    kind: SourceKind
    name: str = ""


class AbstractString(Struct, frozen=True):
    """A partly known string: a word, a variable's value or the content of a pipe."""

    text: str = UNKNOWN
    sources: tuple[TaintSource, ...] = ()

    @property
    def is_known(self) -> bool:
        return UNKNOWN not in self.text


EMPTY = AbstractString("")


def collect_sources(values: Iterable[AbstractString]) -> tuple[TaintSource, ...]:
    """Return the distinct taint sources of `values`, in order."""
    return tuple(dict.fromkeys(source for value in values for source in value.sources))


def join_strings(values: Sequence[AbstractString], separator: str = " ") -> AbstractString:
    return (
        values[0]
        if len(values) == 1
        else AbstractString(separator.join(value.text for value in values), collect_sources(values))
    )


def make_absolute_path(cwd: str, name: str) -> str:
    """Resolve `name` against `cwd`, or return UNKNOWN if that exceeds the path limits.

    An absolute `name` ignores `cwd`. A fully known result is normalized. A `name` that starts with
    UNKNOWN may be absolute, so it is returned unchanged.
    """
    if name.startswith(UNKNOWN):
        return name
    path = posixpath.join(cwd, name)
    if UNKNOWN in path:
        path = "/".join(part for part in path.split("/") if part != ".")
    else:
        path = "/" + posixpath.normpath(path).lstrip("/")
    return path if is_within_path_limits(path) else UNKNOWN


def is_within_path_limits(path: str) -> bool:
    """Return whether `path` has at most 4,096 characters and 100 separators.

    Resolving a path is quadratic in its depth, and real paths are within these limits.
    """
    return len(path) <= 4096 and path.count("/") <= 100
