"""The registry of open ballots.

`harnessd ballot` may run in a sandbox that hides the socket, so the daemon learns of it through a
file in the project and a lock that the server holds.
"""

import contextlib
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Literal

import msgspec

from harnessd.ballot.locked_decisions import get_archive_directory
from harnessd.support.errors import HarnessError
from harnessd.support.json_store import JsonStore
from harnessd.support.locks import LockTimeoutError, acquire_file_lock

BALLOT_URL_PREFIX = "harnessd-ballot"  # the first component of every ballot's URL path
_MAX_ANSWER_FILES = 100


class BallotRegistry(msgspec.Struct):
    version: Literal[1]
    ports: dict[int, str]  # The `--out` path by port, or "". A listed server may have exited.
    answer_files: list[str]  # resolved paths, including those of closed ballots


@lru_cache(maxsize=256)  # Called for every tool call, and Path objects are slow to build.
def get_ballot_registry_store(root: str) -> JsonStore[BallotRegistry]:
    return JsonStore(
        get_archive_directory(root) / ".served/served.json",
        BallotRegistry,
        lambda: BallotRegistry(1, {}, []),
    )


def list_ballot_ports(root: str) -> list[int]:
    """Return the ports of the running ballot servers of the project at `root`.

    If no ballot is open, the only I/O is one `stat` call.
    """
    registry = get_ballot_registry_store(root).read_cached_value()
    return [port for port in registry.ports if _is_server_running(root, port)] if registry else []


@contextlib.contextmanager
def register_ballot_server(root: str, port: int, output_path: Path | None) -> Iterator[None]:
    store, output_name = get_ballot_registry_store(root), str(output_path or "")
    with acquire_file_lock(_get_lock_path(root, port)):
        with (
            contextlib.suppress(FileExistsError),
            store.path.with_name(".gitignore").open("x") as gitignore,
        ):
            gitignore.write("*\n")
        try:
            with store.edit_value() as registry:
                registry.ports = {
                    other_port: other_output
                    for other_port, other_output in registry.ports.items()
                    if other_port != port and _is_server_running(root, other_port)
                }
                if output_name and output_name in registry.ports.values():
                    raise HarnessError(
                        f"An open ballot already writes to {output_name}. Choose another --out."
                    )
                registry.ports[port] = output_name
                answer_files = dict.fromkeys(filter(None, [output_name, *registry.answer_files]))
                registry.answer_files = list(answer_files)[:_MAX_ANSWER_FILES]
            yield
        finally:
            with contextlib.suppress(HarnessError, OSError), store.edit_value() as registry:
                _get_lock_path(root, port).unlink()
                registry.ports.pop(port, None)


def _get_lock_path(root: str, port: int) -> Path:
    return get_ballot_registry_store(root).path.with_name(f"{port}.lock")


def _is_server_running(root: str, port: int) -> bool:
    path = _get_lock_path(root, port)
    try:
        with (
            acquire_file_lock(path, timeout_seconds=0)
            if path.is_file()
            else contextlib.nullcontext()
        ):
            return False
    except LockTimeoutError:
        return True
