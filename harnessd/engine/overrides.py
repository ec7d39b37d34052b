"""The user's overrides: `harnessd allow` and `harnessd pause`."""

import time

from harnessd.trail.store import Trail

_SINGLE_USE_TTL_SECONDS = 24 * 3600


def add_allow_override(
    trail: Trail, project_root: str, fingerprint: str, duration_seconds: float | None = None
) -> None:
    """Allow calls matching `fingerprint` for `duration_seconds`, or once if it is None."""
    if duration_seconds is None:
        state_name, duration_seconds = f"allow once {fingerprint}", _SINGLE_USE_TTL_SECONDS
    else:
        state_name = f"allow {fingerprint}"
    trail.put_state(project_root, state_name, time.time() + duration_seconds)


def pause_enforcement(trail: Trail, project_root: str, duration_seconds: float) -> None:
    trail.put_state(project_root, "pause", time.time() + duration_seconds)


def resume_enforcement(trail: Trail, project_root: str) -> None:
    trail.delete_state(project_root, "pause")


def find_pause_expiry(trail: Trail, project_root: str) -> float | None:
    """Return the time at which the project's pause ends, or None if it is not paused."""
    return _find_expiry(trail, project_root, "pause")


def consume_override(trail: Trail, project_root: str, fingerprint: str) -> str:
    """Return the override for `fingerprint`: "pause", "allow", or "" if there is none.

    A single-use `allow` is deleted.
    """
    if find_pause_expiry(trail, project_root):
        return "pause"
    single_use_name = f"allow once {fingerprint}"
    if _find_expiry(trail, project_root, f"allow {fingerprint}") or (
        _find_expiry(trail, project_root, single_use_name)
        and trail.delete_state(project_root, single_use_name)
    ):
        return "allow"
    return ""


def _find_expiry(trail: Trail, project_root: str, state_name: str) -> float | None:
    expires_at = trail.find_state(project_root, state_name, float)
    return expires_at if expires_at and expires_at > time.time() else None
