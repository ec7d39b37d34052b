"""A project's retention limits, read from its state directory, because the project may be gone."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from harnessd.policy.layers import parse_layer
from harnessd.policy.merge import apply_stricter_changes, merge_layers, prepend_presets
from harnessd.policy.schema import Policy
from harnessd.policy.trust import TrustState
from harnessd.support.errors import HarnessError
from harnessd.support.expiry import SECONDS_PER_DAY


@dataclass(frozen=True)
class RetentionLimits:
    checkpoint_seconds: float
    checkpoint_bytes: float
    trail_seconds: float


@lru_cache(maxsize=256)
def compute_retention_limits(state: TrustState) -> RetentionLimits:
    """Return the undo and trail retention limits of the last valid policy in `state`.

    Return the default limits if `state` has no valid policy.
    """
    try:
        requested = _merge_texts(state.last_valid_user_text, state.last_valid_project_text)
        trusted = _merge_texts(state.last_valid_user_text, state.trusted_text)
    except HarnessError:  # another version wrote the policy
        requested = trusted = _merge_texts(None, None)
    # Without a trusted text, either policy may be the active one, so the larger limit applies.
    policies = (
        [trusted, requested]
        if state.trusted_text is None
        else [apply_stricter_changes(trusted, requested)]
    )
    return RetentionLimits(
        max(policy.undo.max_age_days for policy in policies) * SECONDS_PER_DAY,
        max(policy.undo.max_total_mb for policy in policies) * (1 << 20),
        max(policy.trail.max_age_days for policy in policies) * SECONDS_PER_DAY,
    )


def _merge_texts(user_text: str | None, project_text: str | None) -> Policy:
    texts = {"user": user_text, "project": project_text}
    layers = [parse_layer(name, Path(), text) for name, text in texts.items() if text]
    return merge_layers(prepend_presets(layers))
