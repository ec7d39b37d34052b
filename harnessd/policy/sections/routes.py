"""The `[routes]` table, and the types of the other workflow keys."""

from typing import Annotated, Literal

from pydantic import Field, PositiveInt, StringConstraints

from harnessd.policy.sections.base import CaseInsensitive, PolicySection, TierField

Complexity = Literal["trivial", "simple", "moderate", "complex", "expert"]
SkillName = Annotated[str, StringConstraints(pattern=r"^[\w.][\w .:+@/-]*$", max_length=100)]
ReplyLanguage = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=40)
]
Intent = Annotated[str, StringConstraints(pattern=r"^[\w-]+$", max_length=40), CaseInsensitive]


class RouteCell(PolicySection):
    tier: TierField | None = None
    """The task tier: T1, T2, T3, T3+ or T4. The default depends on the complexity."""
    tokens: PositiveInt | None = None
    """The token budget. The default is the tier's budget."""
    skills: list[SkillName] = Field(default_factory=list)
    """Candidate skills, which replace the built-in ones. The skill with the best recorded results
    is chosen."""


Routes = dict[Intent, dict[Annotated[Complexity, CaseInsensitive], RouteCell]]
