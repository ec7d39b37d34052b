"""The `harnessd log` command."""

import json
import sys
from itertools import chain, islice
from typing import Annotated

import msgspec
import typer

from harnessd.cli.output import (
    DECISION_COLORS,
    JsonFlag,
    format_local_time,
    parse_since_timestamp,
    print_line,
)
from harnessd.cli.project_helpers import get_current_paths
from harnessd.cli.trail_helpers import require_working_trail
from harnessd.support.errors import HarnessError
from harnessd.support.text import escape_control_characters
from harnessd.trail.probes import exclude_probes
from harnessd.trail.records import DecisionRecord
from harnessd.trail.store import DecisionFilter, Trail


def print_log(
    should_follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Keep printing new decisions.")
    ] = False,
    line_count: Annotated[
        int, typer.Option("--lines", "-n", min=0, help="The number of decisions to print.")
    ] = 20,
    decision_names: Annotated[
        str, typer.Option("--decision", help="allow, ask or deny; separate several with commas.")
    ] = "",
    rule: Annotated[str, typer.Option("--rule", help="Only this rule; * is a wildcard.")] = "",
    tool: Annotated[str, typer.Option("--tool", help="Only this tool; * is a wildcard.")] = "",
    session_id: Annotated[str, typer.Option("--session", help="Only this session.")] = "",
    since: Annotated[str, typer.Option("--since", help="Only the last 30m, 2h, 7d…")] = "",
    as_json: JsonFlag = False,
) -> None:
    """Print the project's latest decisions. With --json, print one object per line."""
    decisions = tuple(filter(None, decision_names.lower().replace(" ", "").split(",")))
    if unknown_decisions := set(decisions) - set(DECISION_COLORS):
        raise HarnessError(
            f"`{unknown_decisions.pop()}` is not a decision. Use allow, ask or deny."
        )
    decision_filter = DecisionFilter(
        decisions, rule, tool, session_id, parse_since_timestamp(since)
    )
    paths = get_current_paths()
    trail = Trail(paths.state_directory)
    new_records = trail.follow_decisions(paths.root, decision_filter) if should_follow else iter(())
    records = exclude_probes(trail.iter_decisions(paths.root, decision_filter))
    latest_records = list(islice(records, min(line_count, sys.maxsize)))[::-1]
    require_working_trail(trail)
    if not (latest_records or should_follow or as_json):
        print_line(f"No matching decisions in {paths.root}.", to_stderr=True)
    printed_ids = {record.id for record in latest_records}
    for record in chain(
        latest_records, (record for record in new_records if record.id not in printed_ids)
    ):
        if as_json:
            typer.echo(json.dumps(msgspec.to_builtins(msgspec.structs.asdict(record))))
        else:
            print_line(
                _format_record(record),
                DECISION_COLORS[record.waived or record.decision]
                if record.waived or record.decision != "allow"
                else None,
            )


def _format_record(record: DecisionRecord) -> str:
    timestamp = format_local_time(record.ts)
    subject = escape_control_characters(record.subject, 100)
    description = f"{record.tool or record.event}  {subject}".strip()
    should_show_reason = record.decision != "allow" or record.waived_by or not record.tool
    reason_suffix = (
        f"  [{': '.join(filter(None, (record.rule, record.reason)))}]"
        if should_show_reason and record.reason
        else ""
    )
    override_suffix = (
        f" (would be {record.waived}; overridden by {record.waived_by})" if record.waived else ""
    )
    columns = [timestamp, record.id, f"{record.decision:<5}", description]
    return "  ".join(columns) + reason_suffix + override_suffix


COMMAND = print_log
