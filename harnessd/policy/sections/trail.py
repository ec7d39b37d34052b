"""The `[trail]` table."""

from pydantic import Field

from harnessd.policy.sections.base import PolicySection


class Trail(PolicySection):
    max_age_days: float = Field(default=90, gt=0)
    """Decisions and session records older than this many days are deleted. Task verifications,
    baselines and active overrides are kept."""
