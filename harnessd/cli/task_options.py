"""The parameters that the `task` commands share, and their validation."""

from typing import Annotated, cast, get_args

from typer import Argument, Option

from harnessd.ballot.locked_decisions import require_locked_decision
from harnessd.cli.task_helpers import (
    get_project_root,
)
from harnessd.model.tasks import Route, Task, Tier, get_utc_now
from harnessd.support.errors import HarnessError
from harnessd.tasks import mutations

TaskIdArgument = Annotated[str, Argument(metavar="ID")]
AcceptOption = Annotated[
    str | None,
    Option(
        "--accept", metavar="COMMAND", help="A shell command that exits 0 once the work is done."
    ),
]
AfterOption = Annotated[
    list[str] | None, Option("--after", metavar="ID", help="A task that must be finished first.")
]
CitesOption = Annotated[
    list[str] | None,
    Option("--cites", metavar="DECISION", help="A ballot decision that the task depends on."),
]
PriorityOption = Annotated[
    int | None,
    Option("--priority", min=0, max=1_000_000, help="The lowest goes first. Default: 100."),
]
TierOption = Annotated[str | None, Option("--tier", metavar="TIER", help="T1, T2, T3, T3+ or T4.")]
RouteOption = Annotated[
    str | None, Option("--route", metavar="INTENT/COMPLEXITY[/SKILL]", help="Such as code/simple.")
]
TimeoutOption = Annotated[
    float,
    Option(
        "--timeout",
        min=0.1,
        max=86400,
        metavar="SECONDS",
        help="Timeout for the acceptance command.",
    ),
]


def apply_task_options(
    task: Task,
    priority: int | None,
    tier: str | None,
    route: str | None,
    cited_decisions: list[str] | None,
) -> None:
    """Validate `priority`, `tier` and `route`, and assign them to `task`.

    An argument of None leaves its field unchanged. `cited_decisions` are validated and appended to
    the existing citations.
    """
    if tier is not None:
        if tier.strip().upper() not in get_args(Tier):
            raise HarnessError(
                f"There is no tier `{tier}`. Choose from: {', '.join(get_args(Tier))}."
            )
        task.tier = cast(Tier, tier.strip().upper())
    if route is not None:
        parts = mutations.validate_text_field(route, "A route").split("/", 2)
        intent, complexity, skill = (part.strip() for part in [*parts, "", ""][:3])
        if not (intent and complexity):
            raise HarnessError(
                f"`{route}` is not a route. Write INTENT/COMPLEXITY, such as code/simple."
            )
        task.route = Route(intent=intent.lower(), complexity=complexity.lower(), skill=skill)
    task.priority = task.priority if priority is None else priority
    citations = [
        require_locked_decision(get_project_root(), cite).cite for cite in cited_decisions or ()
    ]
    task.cited_decisions = list(dict.fromkeys([*task.cited_decisions, *citations]))
    task.updated_at = get_utc_now()
