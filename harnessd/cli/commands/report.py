"""The `harnessd report` command."""

from collections.abc import Mapping
from typing import Annotated

import msgspec
import typer

from harnessd.cli.output import (
    JsonFlag,
    format_duration,
    parse_since_timestamp,
    print_json,
    print_line,
)
from harnessd.cli.project_helpers import require_guarded_paths
from harnessd.cli.trail_helpers import require_working_trail
from harnessd.trail.store import DecisionFilter, Trail
lazy from harnessd.evaluation.policy_loader import PolicyLoader
lazy from harnessd.reports.activity import build_activity_report


def print_report(
    since: Annotated[str, typer.Option("--since", help="Only the last 30m, 2h, 7d…")] = "",
    session_id: Annotated[str, typer.Option("--session", help="Only this session.")] = "",
    as_json: JsonFlag = False,
) -> None:
    """Summarize agent activity and cost, and how often each rule fired or was overridden."""
    decision_filter = DecisionFilter(session=session_id, since=parse_since_timestamp(since))
    paths = require_guarded_paths()
    trail = Trail(paths.state_directory)
    report = build_activity_report(
        trail, paths.root, PolicyLoader(paths).load_current_policy().policy, decision_filter
    )
    require_working_trail(trail)
    if as_json:
        print_json(report)
        return
    print_line(
        f"sessions   {report.sessions}, {format_duration(report.seconds)} of work, "
        f"{report.tokens:,} tokens"
    )
    print_line(f"calls      {_format_counts(msgspec.structs.asdict(report.calls))}")
    print_line(f"changed    {report.files_changed} files")
    print_line(f"verified   {_format_counts(report.verified)}")
    for title, counts in (
        ("test runs", report.test_runs),
        ("checks", report.checks),
        ("tasks", report.tasks),
    ):
        if counts:
            print_line(f"{title:<10} {_format_counts(counts)}")
    width = max((len(rule_counts.rule) for rule_counts in report.rules), default=0)
    print_line()
    print_line(f"{'rule':<{width}}  fired  stopped  overridden  muted")
    for rule_counts in report.rules:
        print_line(
            f"{rule_counts.rule:<{width}}  {rule_counts.fired:>5}  {rule_counts.stopped:>7}  "
            f"{rule_counts.overridden:>10}  {rule_counts.muted:>5}"
        )


def _format_counts(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count} {name.replace('_', ' ')}" for name, count in counts.items())


COMMAND = print_report
