"""Select the tier, token budget and skill for a unit of work."""

from collections.abc import Mapping
from typing import get_args

from msgspec import Struct

from harnessd.model.tasks import Task, Tier
from harnessd.policy.schema import Policy
from harnessd.policy.sections.routes import Complexity, RouteCell
from harnessd.support.errors import HarnessError
from harnessd.workflow.route_statistics import RouteStatistics

COMPLEXITIES: tuple[Complexity, ...] = get_args(Complexity)
_TIER_BY_COMPLEXITY: dict[Complexity, Tier] = dict(zip(COMPLEXITIES, get_args(Tier), strict=True))
# Uncached input plus output tokens, as the budget gate counts them.
_TOKENS_BY_TIER: dict[Tier, int] = {
    "T1": 20_000,
    "T2": 60_000,
    "T3": 150_000,
    "T3+": 300_000,
    "T4": 600_000,
}
_LOOP, _TASKS, _PRIOR_ART, _BALLOT = (
    f"harnessd-{name}" for name in ("loop", "tasks", "prior-art", "ballot")
)
# One entry for each complexity, the lowest first.
_SKILLS_BY_INTENT = {
    "code": ([_LOOP], [_LOOP], [_LOOP, _PRIOR_ART], [_PRIOR_ART, _TASKS], [_BALLOT, _TASKS]),
    "search": ([_LOOP], [_LOOP], [_LOOP], [_LOOP, _TASKS], [_TASKS]),
    "refactor": ([_LOOP], [_LOOP], [_LOOP, _TASKS], [_TASKS], [_BALLOT, _TASKS]),
    "tests": ([_LOOP], [_LOOP], [_LOOP], [_LOOP, _TASKS], [_TASKS]),
    "docs": ([_LOOP], [_LOOP], [_LOOP], [_LOOP, _TASKS], [_TASKS]),
    "ops": ([_LOOP], [_LOOP], [_LOOP, _BALLOT], [_BALLOT, _TASKS], [_BALLOT, _TASKS]),
    "research": ([_LOOP], [_LOOP, _PRIOR_ART], [_PRIOR_ART], [_PRIOR_ART], [_PRIOR_ART, _BALLOT]),
}


class RouteSelection(Struct):
    route: str  # INTENT/COMPLEXITY/SKILL
    tier: Tier
    tokens: int
    skill: str
    alternatives: list[str]


def list_intents(policy: Policy) -> list[str]:
    return list(_SKILLS_BY_INTENT | policy.routes)


def select_route(
    policy: Policy, intent: str, complexity: str, statistics: Mapping[str, RouteStatistics]
) -> RouteSelection:
    """Return the route for `intent` and `complexity`, choosing the skill by `statistics`."""
    intent = intent.strip().lower()
    if intent not in list_intents(policy):
        raise HarnessError(
            f"There is no intent `{intent}`. Choose from: {', '.join(list_intents(policy))}."
        )
    if not (
        level := next((name for name in COMPLEXITIES if name == complexity.strip().lower()), None)
    ):
        raise HarnessError(
            f"There is no complexity `{complexity}`. Choose from: {', '.join(COMPLEXITIES)}."
        )
    cell = policy.routes.get(intent, {}).get(level, RouteCell())
    # Policy layers concatenate lists, so a skill may be listed twice.
    skills = dict.fromkeys(
        cell.skills
        or (
            _SKILLS_BY_INTENT[intent][COMPLEXITIES.index(level)]
            if intent in _SKILLS_BY_INTENT
            else [_LOOP]
        )
    )
    best_skill, *alternatives = sorted(
        skills,
        key=lambda skill: _compute_sort_key(statistics.get(f"{intent}/{level}/{skill}".lower())),
    )
    tier = cell.tier or _TIER_BY_COMPLEXITY[level]
    return RouteSelection(
        f"{intent}/{level}/{best_skill}",
        tier,
        cell.tokens or _get_tier_token_budget(policy, tier),
        best_skill,
        alternatives,
    )


def get_task_token_budget(policy: Policy, task: Task) -> int:
    """Return the token budget of `task`, from `task.tier` if set, else from `task.route`."""
    selection = (
        select_route(policy, task.route.intent, task.route.complexity, {}) if task.route else None
    )
    if selection and task.tier in (None, selection.tier):
        return selection.tokens
    if not task.tier:
        raise HarnessError(
            f"{task.id} has no budget. Give it one with `harnessd task edit {task.id} --tier TIER`."
        )
    return _get_tier_token_budget(policy, task.tier)


def _get_tier_token_budget(policy: Policy, tier: Tier) -> int:
    return policy.gates.budget.tier_tokens.get(tier, _TOKENS_BY_TIER[tier])


def _compute_sort_key(record: RouteStatistics | None) -> tuple[float, float]:
    """Return a key that sorts the highest smoothed success rate first, then the fewest tokens.

    An untried route scores 50%, so it ranks below one that succeeds and above one that fails.
    """
    success_count, total_count = (record.wins, record.total) if record else (0, 0)
    return -(success_count + 1) / (total_count + 2), (record and record.mean_tokens) or float("inf")
