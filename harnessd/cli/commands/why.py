"""The `harnessd why` command."""

from typing import Annotated

import msgspec
import typer

from harnessd.cli.output import (
    DECISION_COLORS,
    JsonFlag,
    format_local_time,
    print_finding,
    print_json,
    print_line,
)
from harnessd.cli.project_helpers import get_current_paths
from harnessd.cli.trail_helpers import require_decision_record
from harnessd.trail.store import Trail
lazy from harnessd.reports.explain import explain_decision


def explain_call(
    decision_id: Annotated[
        str | None,
        typer.Argument(metavar="ID", help="The decision id. Default: the latest ask or deny."),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Explain a decision: its effects, the rule, where that is set, and how to change it."""
    paths = get_current_paths()
    record = require_decision_record(Trail(paths.state_directory), paths, decision_id)
    explanation = explain_decision(record, msgspec.structs.replace(paths, root=record.project))
    if as_json:
        print_json(
            msgspec.to_builtins(msgspec.structs.asdict(record)) | msgspec.to_builtins(explanation)
        )
        return
    timestamp = format_local_time(record.ts)
    print_line(
        f"{record.decision}  {record.id}  {timestamp}  {record.tool or record.event}  "
        f"{record.subject}",
        DECISION_COLORS[record.decision],
    )
    if record.waived:
        print_line(f"It would have been {record.waived}, and was overridden by {record.waived_by}.")
    print_line()
    print_line(
        "Effects"
        if record.findings
        else record.reason or "It has no effects that the policy covers."
    )
    for finding in record.findings:
        print_finding(finding)
    for cause in explanation.causes:
        print_line()
        print_line(f"Rule    {cause.rule}")
        print_line(f"Set by  {cause.set_by}")
        print_line(f"Change  {cause.advice}")
        for line in cause.edit.splitlines():
            print_line(f"          {line}")
    if explanation.once:
        print_line()
        print_line(f"To allow it once: {explanation.once}")


COMMAND = explain_call
