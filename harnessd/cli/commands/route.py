"""The `harnessd route` command."""

import os
import re
import shlex
from pathlib import Path
from typing import Annotated

import msgspec
import typer
from typer import Argument, Option

from harnessd.cli.output import JsonFlag, format_duration, print_json, print_line
from harnessd.cli.project_helpers import get_current_paths
from harnessd.support.errors import HarnessError
lazy from harnessd.policy.layers import parse_layer, read_optional_text
lazy from harnessd.policy.merge import merge_layers, prepend_presets
lazy from harnessd.policy.schema import Policy
lazy from harnessd.support.locations import get_project_policy_path, get_user_policy_path
lazy from harnessd.tasks.store import get_ledger_store
lazy from harnessd.workflow.route_statistics import (
    iter_json_lines,
    list_files_in_default_locations,
    load_measured_statistics,
    load_reported_statistics,
)
lazy from harnessd.workflow.routing import (
    COMPLEXITIES,
    get_task_token_budget,
    list_intents,
    select_route,
)

_MAX_LISTED_ERRORS = 3


class _PlanStep(msgspec.Struct):
    budget: Annotated[int, msgspec.Meta(ge=0)]
    id: str | int = ""


def run_route_command(
    intent_or_action: Annotated[
        str | None, Argument(metavar="INTENT|stats|budget", help="Default: the whole table.")
    ] = None,
    complexity_or_file: Annotated[str | None, Argument(metavar="COMPLEXITY|FILE")] = None,
    budgets: Annotated[
        str | None,
        Option("--budgets", metavar="A,B", help="For `budget`: the token count of each step."),
    ] = None,
    token_limit: Annotated[
        int | None,
        Option(
            "--session",
            min=1,
            metavar="N",
            help="For `budget`: a token limit instead of the policy's.",
        ),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Recommend the tier, token budget and skill for a kind of work.

    `route stats [FILE]` shows success rate and cost by route, and reads a routes.jsonl. `route
    budget [FILE]` compares the total budget of the open tasks, or of a plan.jsonl, with the
    session's token limit, and exits 1 if it is over.
    """
    keyword = (intent_or_action or "").strip().lower()
    if keyword == "budget":
        _check_plan_budget(
            _load_plan_steps(complexity_or_file, budgets),
            token_limit or _load_unchecked_policy().gates.budget.session_tokens,
            as_json,
        )
    elif budgets is not None or token_limit:
        raise HarnessError(
            "--budgets and --session apply only to `harnessd route budget`. Omit them."
        )
    elif keyword == "stats":
        _print_route_statistics(complexity_or_file, as_json)
    else:
        _print_routes(keyword, complexity_or_file, as_json)


def _load_unchecked_policy() -> Policy:
    """Return the merged user and project policy, without trust checks or rule compilation.

    Routes are advisory only, and compiling rules would import the analyzer.
    """
    paths = get_current_paths()
    files = {
        "user": get_user_policy_path(paths.home),
        "project": get_project_policy_path(paths.root),
    }
    return merge_layers(
        prepend_presets(
            [
                parse_layer(name, path, read_optional_text(path) or "")
                for name, path in files.items()
            ]
        )
    )


def _print_routes(intent: str, complexity: str | None, as_json: bool) -> None:
    policy = _load_unchecked_policy()
    records = {record.route: record for record in load_measured_statistics(get_current_paths())}
    if complexity is None:
        names = [intent] if intent else list_intents(policy)
        routes = [
            select_route(policy, name, complexity_name, records)
            for name in names
            for complexity_name in COMPLEXITIES
        ]
        if as_json:
            print_json(routes)
        for row in [] if as_json else routes:
            name = "/".join(row.route.split("/")[:2])
            print_line(f"{name:<20} {row.tier:<4} {row.tokens:>9,}  {row.skill}")
        return
    selected_route = select_route(policy, intent, complexity, records)
    if as_json:
        print_json(selected_route)
        return
    print_line(
        f"Tier {selected_route.tier}, {selected_route.tokens:,} tokens, skill "
        f"{selected_route.skill}"
    )
    if selected_route.alternatives:
        print_line(f"If that fails, try: {', '.join(selected_route.alternatives)}")
    print_line(
        f"Add to the task: --tier {selected_route.tier} --route {shlex.quote(selected_route.route)}"
    )


def _print_route_statistics(routes_file: str | None, as_json: bool) -> None:
    paths, errors = get_current_paths(), list[str]()
    explicit_file = routes_file or os.environ.get("ROUTES_FILE")
    records = load_measured_statistics(paths) + load_reported_statistics(
        [Path(explicit_file)]
        if explicit_file
        else list_files_in_default_locations(paths.root, "routes.jsonl"),
        errors,
    )
    if errors:
        print_line(
            f"harnessd: skipped {len(errors)} lines: {'; '.join(errors[:_MAX_LISTED_ERRORS])}",
            "yellow",
            to_stderr=True,
        )
    if as_json:
        print_json(records)
    elif not records:
        print_line(
            "No route has a record yet. "
            "A task that is added with --route gets one when it is verified."
        )
    else:
        width = min(max(len(record.route) for record in records), 60)
        print_line(f"{'route':<{width}}  {'won':>9}  success  {'tokens':>9}  {'time':>5}  source")
        for record in records:
            tokens = f"{record.mean_tokens:,}" if record.mean_tokens else "-"
            duration = format_duration(record.mean_seconds) if record.mean_seconds else "-"
            win_ratio = f"{record.wins}/{record.total}"
            print_line(
                f"{record.route:<{width}}  {win_ratio:>9}  {record.success_rate:>7.0%}  "
                f"{tokens:>9}  {duration:>5}  {record.source}"
            )


def _load_plan_steps(plan_file: str | None, budgets: str | None) -> list[_PlanStep]:
    """Return the steps in `budgets` or `plan_file`.

    If both are None, return the open tasks, or else the steps of the default plan.jsonl.
    """
    if budgets is not None:
        # Reject a part with a leading zero: `60,000` would otherwise mean 60 and 0.
        if plan_file or not re.fullmatch(
            r" *[1-9][0-9]{0,14}(?: *, *[1-9][0-9]{0,14})* *", budgets
        ):
            raise HarnessError(
                "--budgets takes whole numbers above 0, such as 20000,60000, and cannot be "
                "combined with FILE."
            )
        return [_PlanStep(int(part), number) for number, part in enumerate(budgets.split(","), 1)]
    root, errors = get_current_paths().root, list[str]()
    if not plan_file and (
        tasks := [task for task in get_ledger_store(root).read_value().tasks if task.is_open]
    ):
        policy = _load_unchecked_policy()
        return [_PlanStep(get_task_token_budget(policy, task), task.id) for task in tasks]
    paths = (
        [Path(plan_file)] if plan_file else list_files_in_default_locations(root, "plan.jsonl")[:1]
    )
    steps = [step for path in paths for step in iter_json_lines(path, _PlanStep, errors)]
    if errors:
        raise HarnessError(f"{errors[0]}. Each line needs an `id` and a `budget`.")
    if not steps:
        raise HarnessError(
            "The plan is empty, so nothing was checked. "
            "Add tasks, or pass a plan.jsonl or --budgets."
        )
    return steps


def _check_plan_budget(plan: list[_PlanStep], token_limit: int | None, as_json: bool) -> None:
    """Print the token total of `plan`, and exit with 1 if it exceeds `token_limit`.

    Otherwise exit with 0. A `token_limit` of None means no limit.
    """
    total = sum(step.budget for step in plan)
    excess_tokens = max(total - token_limit, 0) if token_limit else 0
    summary = f"{len(plan)} steps need {total:,} tokens"
    if as_json:
        print_json({"steps": plan, "total": total, "cap": token_limit, "fits": not excess_tokens})
    elif excess_tokens:
        print_line(
            f"{summary}, {excess_tokens:,} over the limit of {token_limit:,}. "
            "Drop a step, or split the plan across sessions.",
            "red",
        )
    else:
        print_line(
            f"{summary}, within the limit of {token_limit:,}."
            if token_limit
            else f"{summary}. gates.budget.session_tokens sets no limit."
        )
    raise typer.Exit(1 if excess_tokens else 0)


COMMAND = run_route_command
