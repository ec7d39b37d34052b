"""Success rates and costs for each route, from observed acceptance runs or agents' own reports."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from statistics import fmean
from typing import Annotated, Literal, NamedTuple

import msgspec

from harnessd.model.filesystem import ProjectPaths
from harnessd.model.tasks import Route
from harnessd.support.files import read_text_lossy
from harnessd.support.json_store import require_file
from harnessd.tasks.importers import HOST_DIRECTORIES
from harnessd.tasks.store import get_ledger_store
from harnessd.tasks.verification import Verification
from harnessd.trail.store import Trail

StatisticsSource = Literal["verified", "unconfirmed", "self-reported"]
NonNegativeAmount = Annotated[float, msgspec.Meta(ge=0, le=1e15)]
_MAX_RECENT_RESULTS = (
    50  # Older results are dropped, so that a route that starts to fail loses its rank.
)
_MIN_PASSING_SCORE = 0.7
_SEARCHED_DIRECTORIES = (*HOST_DIRECTORIES, ".alpha-omega")


class RouteStatistics(msgspec.Struct):
    route: str
    source: StatisticsSource
    total: int
    wins: int
    success_rate: float
    mean_tokens: int | None  # None if never measured
    mean_seconds: float | None


class _RouteResult(NamedTuple):
    route: str
    has_passed: bool
    token_count: float
    duration_seconds: float


class _ReportedRun(msgspec.Struct):
    score: Annotated[float, msgspec.Meta(ge=0, le=1)]
    route: str | None = None
    ruta: str | None = None
    tokens: NonNegativeAmount | None = None
    estimated_tokens: NonNegativeAmount | None = None
    latency_ms: NonNegativeAmount | None = None


def load_measured_statistics(paths: ProjectPaths) -> list[RouteStatistics]:
    """Return per-route statistics, using only the last acceptance run of each task.

    If a sandbox makes the trail inaccessible, use the receipts in the ledger instead.
    """
    if os.access(paths.state_directory, os.W_OK):
        trail = Trail(paths.state_directory)
        latest_by_task = {
            fact.task_hash: fact for fact in trail.list_facts(paths.root, Verification)
        }
        if not trail.database.last_error:
            facts = sorted(latest_by_task.values(), key=lambda fact: fact.recorded_at)
            counted_facts = (
                fact
                for fact in facts
                if fact.result != "claimed" and not (fact.is_hollow and fact.result == "pass")
            )
            results = (
                _RouteResult(
                    _format_route(fact.route),
                    fact.is_verified,
                    fact.token_count,
                    fact.duration_seconds,
                )
                for fact in counted_facts
                if fact.route
            )
            return _aggregate_results_by_route(results, "verified", _MAX_RECENT_RESULTS)
    tasks = sorted(
        get_ledger_store(paths.root).read_value().tasks, key=lambda task: task.updated_at
    )
    results = (
        _RouteResult(
            _format_route(task.route),
            task.receipt.result == "pass",
            task.token_count,
            task.duration_seconds,
        )
        for task in tasks
        if task.route
        and task.receipt
        and task.acceptance_command
        and not (task.is_hollow and task.receipt.result == "pass")
    )
    return _aggregate_results_by_route(results, "unconfirmed", _MAX_RECENT_RESULTS)


def load_reported_statistics(paths: Iterable[Path], errors: list[str]) -> list[RouteStatistics]:
    """Return statistics from alpha-omega's routes.jsonl `paths`; add bad lines to `errors`."""
    results = (
        _RouteResult(
            run.route or run.ruta or "(no route)",
            run.score >= _MIN_PASSING_SCORE,
            run.tokens or run.estimated_tokens or 0,
            (run.latency_ms or 0) / 1000,
        )
        for path in paths
        for run in iter_json_lines(path, _ReportedRun, errors)
    )
    return _aggregate_results_by_route(results, "self-reported")


def list_files_in_default_locations(root: str, name: str) -> list[Path]:
    """Return the existing files called `name` in alpha-omega's default locations under `root`."""
    directories = [
        "",
        "memory",
        *_SEARCHED_DIRECTORIES,
        *(f"{directory}/memory" for directory in (*_SEARCHED_DIRECTORIES, ".harnessd")),
    ]
    paths = (Path(root, directory, name) for directory in directories)
    return list(dict.fromkeys(path.resolve() for path in paths if path.is_file()))


def iter_json_lines[T](path: Path, line_type: type[T], errors: list[str]) -> Iterator[T]:
    """Yield each line of `path` as a `line_type`, adding each invalid line to `errors`."""
    require_file(path)
    decoder = msgspec.json.Decoder(line_type, strict=False)
    for line_number, line in enumerate(read_text_lossy(path).split("\n"), 1):
        try:
            if line.strip():
                yield decoder.decode(line)
        except (ValueError, RecursionError) as error:
            errors.append(f"{path}:{line_number}: {error}")


def _format_route(route: Route) -> str:
    return "/".join(filter(None, (route.intent, route.complexity, route.skill))).lower()


def _aggregate_results_by_route(
    results: Iterable[_RouteResult], source: StatisticsSource, max_results: int = 0
) -> list[RouteStatistics]:
    by_route = defaultdict(list)
    for result in results:
        by_route[result.route].append(result)
    records = [
        _compute_statistics(name, source, runs[-max_results:]) for name, runs in by_route.items()
    ]
    return sorted(records, key=lambda record: (-record.success_rate, -record.total, record.route))


def _compute_statistics(
    name: str, source: StatisticsSource, runs: list[_RouteResult]
) -> RouteStatistics:
    success_count = sum(run.has_passed for run in runs)
    tokens = [run.token_count for run in runs if run.token_count]
    seconds = [run.duration_seconds for run in runs if run.duration_seconds]
    costs = round(fmean(tokens)) if tokens else None, round(fmean(seconds), 1) if seconds else None
    return RouteStatistics(
        name, source, len(runs), success_count, round(success_count / len(runs), 3), *costs
    )
