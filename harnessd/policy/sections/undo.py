"""The `[undo]` table."""

from typing import Annotated

from pydantic import Field

from harnessd.policy.sections.base import PolicySection, TrueIsStricter


class Undo(PolicySection):
    enabled: Annotated[bool, TrueIsStricter] = True
    """Take a checkpoint at each prompt, and around each call that is not read-only."""
    max_age_days: float = Field(default=14, gt=0)
    """Checkpoints older than this many days are deleted."""
    max_total_mb: float = Field(default=1024, gt=0)
    """When a project's checkpoints exceed this many megabytes, the oldest are deleted."""
    max_call_mb: float = Field(default=256, gt=0)
    """The most megabytes of changed files that one checkpoint saves, smallest first."""
