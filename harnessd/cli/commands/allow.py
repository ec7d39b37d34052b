"""The `harnessd allow` command."""

from typing import Annotated

import msgspec
import typer

from harnessd.cli.output import format_duration, parse_duration, print_line
from harnessd.cli.project_helpers import get_current_paths
from harnessd.cli.trail_helpers import record_user_action, require_decision_record
from harnessd.engine import overrides
from harnessd.model.filesystem import ProjectPaths
from harnessd.support.errors import HarnessError
from harnessd.trail.records import DecisionRecord
from harnessd.trail.store import Trail
lazy from harnessd.evaluation.policy_loader import PolicyLoader
lazy from harnessd.policy.edits import apply_policy_edits, build_allow_edit
lazy from harnessd.policy.trust import load_trust_state, trust_project_policy
lazy from harnessd.reports.explain import list_blocking_findings


def allow_call(
    decision_id: Annotated[
        str,
        typer.Argument(metavar="ID", help="The decision id, from the denial or `harnessd log`."),
    ],
    duration: Annotated[
        str,
        typer.Option(
            "--for", metavar="DURATION", help="Allow it repeatedly for this long, such as 30m."
        ),
    ] = "",
    is_permanent: Annotated[
        bool, typer.Option("--always", help="Write the narrowest rule that allows it.")
    ] = False,
) -> None:
    """Override an ask or a deny, so that the call is allowed when the agent retries it."""
    if duration and is_permanent:
        raise HarnessError("--for and --always are mutually exclusive. Omit one of them.")
    duration_seconds = parse_duration(duration) if duration else None
    paths = get_current_paths()
    trail = Trail(paths.state_directory)
    record = require_decision_record(trail, paths, decision_id)
    paths = msgspec.structs.replace(paths, root=record.project)
    if hard_deny := next(
        (finding for finding in record.findings if not finding.is_overridable), None
    ):
        raise HarnessError(
            f"That call would {hard_deny.summary}, which is never allowed. "
            "Do it in your own terminal."
        )
    if (record.waived or record.decision) == "allow" or not record.fingerprint:
        raise HarnessError(
            f"{record.id} is not an ask or a deny of a call. "
            "`harnessd log --decision ask,deny` lists those."
        )
    if is_permanent:
        _write_allow_rules(record, paths)
        scope = "from now on"
    else:
        overrides.add_allow_override(trail, record.project, record.fingerprint, duration_seconds)
        scope = "once" if duration_seconds is None else f"for {format_duration(duration_seconds)}"
    record_user_action(trail, paths, "allow", f"the user allowed {record.id} {scope}", record.rule)
    print_line(f"Allowed {scope}: {record.subject or record.tool}")


def _write_allow_rules(record: DecisionRecord, paths: ProjectPaths) -> None:
    """Add and trust the narrowest policy edits that allow the call of `record`."""
    loader = PolicyLoader(paths)
    loaded_policy = loader.load_current_policy()
    if load_trust_state(paths).trusted_text is None or not loader.project_path.exists():
        raise HarnessError(
            f"{paths.root} has no policy of its own. Run `harnessd install` there first."
        )
    if loaded_policy.warnings:
        raise HarnessError(f"{loaded_policy.warnings[0]} Resolve that first.")
    edits = [
        build_allow_edit(finding, record.tool, record.subject, paths)
        for finding in list_blocking_findings(record)
    ]
    narrow_edits = [edit for edit in edits if edit and edit.is_narrow]
    if len(narrow_edits) != len(edits):
        raise HarnessError(
            "No rule covers just this call. "
            f"Use --for, or see the edit in `harnessd why {record.id}`."
        )
    apply_policy_edits(loader.project_path, narrow_edits)
    trust_project_policy(paths)
    print_line(f"Added to {loader.project_path}:")
    for line in "\n".join(dict.fromkeys(edit.toml_text for edit in narrow_edits)).splitlines():
        print_line(f"  {line}")


COMMAND = allow_call
