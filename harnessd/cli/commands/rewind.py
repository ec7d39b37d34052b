"""The `harnessd rewind` command."""

from collections import Counter
from typing import Annotated

import typer

from harnessd.cli import restore_helpers
from harnessd.cli.output import JsonFlag, format_local_time, print_json, print_line
from harnessd.cli.restore_helpers import ForceFlag, LimitOption, Selection, YesFlag
from harnessd.support.errors import HarnessError
from harnessd.support.text import escape_control_characters
from harnessd.undo.history import History
from harnessd.undo.plan import RestorePlan, RestorePlanner
from harnessd.undo.schema import Checkpoint
from harnessd.undo.summary import summarize_changes

_COUNTS_FORMAT = "{created} created, {modified} modified, {deleted} deleted, {git_changes} in git"


def rewind_project(
    context: typer.Context,
    selection: Selection = None,
    should_list: Annotated[bool, typer.Option("--list", help="List the turns.")] = False,
    is_confirmed: YesFlag = False,
    is_forced: ForceFlag = False,
    max_count: LimitOption = 20,
    as_json: JsonFlag = False,
) -> None:
    """Return the project to the start of the latest turn, or to before the given turn or call."""
    checkpoint_id, selected_paths = restore_helpers.parse_selection(context, selection)
    with restore_helpers.open_history() as history:
        if should_list:
            _print_turns(history, history.list_turns()[:max_count], selected_paths, as_json)
            return
        planner = RestorePlanner(history, selected_paths, is_forced)
        if not checkpoint_id:
            plan = _plan_latest_turn(history, planner)
        elif (checkpoint := history.require_checkpoint(checkpoint_id)).kind in ("turn", "call"):
            plan = planner.plan_rewind(checkpoint)
        else:
            raise HarnessError(
                f"{checkpoint.id} is a restore. Run `harnessd undo {checkpoint.id}`."
            )
        remedy = "`harnessd rewind --list` shows the turns, and `harnessd rewind ID` selects one."
        restore_helpers.restore_with_confirmation(
            history, plan, "rewind", is_confirmed, as_json, remedy
        )


def _plan_latest_turn(history: History, planner: RestorePlanner) -> RestorePlan:
    """Return the restore plan for the latest turn in `history` that is not yet rewound.

    Raise HarnessError if no turn remains to rewind.
    """
    has_passed_rewound_turn = False
    for turn in history.list_turns():
        plan = planner.plan_rewind(turn)
        has_passed_rewound_turn |= history.is_reverted(turn)
        if plan.changes or not has_passed_rewound_turn:
            return plan
    raise HarnessError("There is no turn to rewind. `harnessd rewind --list` shows the turns.")


def _print_turns(
    history: History, turns: list[Checkpoint], selected_paths: list[str], as_json: bool
) -> None:
    root, rows = history.reader.paths.root, []
    for turn in turns:
        calls = history.list_later_calls(turn, is_one_turn=True)
        change_set = restore_helpers.filter_changes(history.compose_calls(calls), selected_paths)
        active_keys = history.compose_changes(map(history.get_active_changes, calls)).changes
        is_rewound = any(map(history.is_reverted, [turn, *calls]))
        is_partial = not active_keys.keys().isdisjoint(change_set.changes)
        counts = Counter(
            item.what
            for item in summarize_changes(change_set.changes, root)
            if not item.name.endswith("/")
        )
        row = {
            "id": turn.id,
            "ts": turn.created_at,
            "session": turn.session,
            "calls": len(calls),
            "created": counts.pop("put there", 0),
            "modified": counts.pop("overwritten", 0),
            "deleted": counts.pop("deleted", 0),
            "git_changes": counts.total(),
            "rewound": is_rewound and not is_partial,
            "unsaved": restore_helpers.serialize_unsaved(change_set.unsaved, root),
        }
        rows.append(row)
        if not as_json:
            line = _COUNTS_FORMAT.format_map(row)
            if is_rewound:
                line += ", partly rewound" if is_partial else ", rewound"
            subject = escape_control_characters(calls[0].subject, 50) if calls else ""
            print_line(
                f"{turn.id}  {format_local_time(turn.created_at)}  {line}  {subject}".rstrip()
            )
            restore_helpers.print_unsaved(change_set.unsaved, root, " " * 10)
    if as_json:
        print_json(rows)
    elif not rows:
        print_line("No turn has a checkpoint yet.")


COMMAND = rewind_project
