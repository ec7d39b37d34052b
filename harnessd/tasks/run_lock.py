"""The lock that `harnessd run` holds on a project, and the token that identifies its sessions."""

import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager

from harnessd.model.filesystem import ProjectPaths
from harnessd.support.errors import HarnessError
from harnessd.support.locations import get_project_state_directory
from harnessd.support.locks import LockTimeoutError, acquire_file_lock
from harnessd.trail.store import Trail

RUN_TOKEN_VARIABLE = "HARNESSD_RUN"
_RUN_TOKEN_STATE_KEY = "run token"


@contextmanager
def acquire_run_lock(paths: ProjectPaths) -> Iterator[None]:
    """Hold the project's run lock. Raise HarnessError if another process holds it."""
    with ExitStack() as stack:
        try:
            stack.enter_context(
                acquire_file_lock(
                    get_project_state_directory(paths) / "run.lock", timeout_seconds=0.2
                )
            )
        except LockTimeoutError:
            raise HarnessError(
                f"`harnessd run` is already running in {paths.root}. Wait for it, or interrupt it."
            ) from None
        yield


@contextmanager
def issue_run_token(trail: Trail, root: str) -> Iterator[str]:
    """Yield a random run token, which is stored in `trail` until the context exits.

    The caller passes the token to the agents in an environment variable.
    """
    token = os.urandom(16).hex()
    trail.put_state(root, _RUN_TOKEN_STATE_KEY, token)
    try:
        yield token
    finally:
        trail.delete_state(root, _RUN_TOKEN_STATE_KEY)


def is_runner_session(trail: Trail, root: str, env: Mapping[str, str]) -> bool:
    """Return whether `env` holds the token of the current `harnessd run` in `root`."""
    return RUN_TOKEN_VARIABLE in env and env[RUN_TOKEN_VARIABLE] == trail.find_state(
        root, _RUN_TOKEN_STATE_KEY, str
    )
