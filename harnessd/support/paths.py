"""String operations on absolute, normalized paths. Nothing here accesses the file system."""

from collections.abc import Iterator


def is_within_directory(path: str, directory: str) -> bool:
    """Return whether `path` is `directory` or lies under it."""
    return path.startswith(directory) and (
        len(path) == len(directory) or directory == "/" or path[len(directory)] == "/"
    )


def make_relative_path(path: str, directory: str) -> str:
    """Return `path`, which must be within `directory`, relative to it. Equal paths give ""."""
    return path[len(directory) :].lstrip("/")


def join_path(directory: str, name: str) -> str:
    return f"{directory.rstrip('/')}/{name}" if name else directory


def get_parent_directory(path: str) -> str:
    return path.rpartition("/")[0] or "/"


def get_basename(path: str) -> str:
    return path.rpartition("/")[2]


def iter_ancestors(path: str) -> Iterator[str]:
    """Yield `path`, then each of its parent directories up to the root."""
    while path != "/":
        yield path
        path = get_parent_directory(path)
    yield "/"


def expand_home(path: str, home: str) -> str:
    """Replace a leading `~` component of `path` with `home`."""
    return home + path[1:] if path == "~" or path.startswith("~/") else path


def is_proc_environ_path(path: str) -> bool:
    """Return whether `path` is a process's environment file, `/proc/PID/environ`."""
    return path.startswith("/proc/") and path.endswith("/environ")
