"""The `harnessd diff` command."""

from typing import Annotated

import typer

from harnessd.cli import restore_helpers
from harnessd.cli.output import JsonFlag, print_json, print_line
from harnessd.cli.project_helpers import load_active_policy
from harnessd.cli.restore_helpers import Selection
from harnessd.support.errors import HarnessError
from harnessd.undo.history import History
from harnessd.undo.schema import Checkpoint
from harnessd.undo.summary import summarize_changes
from harnessd.undo.unified_diff import SecretFilter, iter_diff_lines

_LINE_COLORS = {"+": "green", "-": "red", "@": "cyan"}


def print_diff(
    context: typer.Context,
    selection: Selection = None,
    is_whole_session: Annotated[
        bool, typer.Option("--session", help="Cover the whole session of that turn or call.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Show what the latest turn, or the given turn or call, changed. Secrets are masked."""
    checkpoint_id, selected_paths = restore_helpers.parse_selection(context, selection)
    loaded_policy = load_active_policy()
    with restore_helpers.open_history() as history:
        turns = history.list_turns()
        if not (checkpoint_id or turns):
            raise HarnessError("No turn has a checkpoint yet, so there is nothing to compare.")
        checkpoint = history.require_checkpoint(checkpoint_id) if checkpoint_id else turns[0]
        if is_whole_session:
            checkpoint = next(
                (turn for turn in reversed(turns) if turn.session == checkpoint.session), checkpoint
            )
        calls = _list_calls(history, checkpoint, is_whole_session, bool(checkpoint_id))
        all_changes = history.compose_calls(calls)
        change_set = restore_helpers.filter_changes(all_changes, selected_paths)
        root = history.reader.paths.root
        summaries = summarize_changes(change_set.changes, root)
        secret_filter = SecretFilter(history.reader, loaded_policy.evaluator.is_blocked_name)
        secret_filter.values |= loaded_policy.secrets.get_values()
        # A file tool's checkpoint holds only its target, so the turn's state is searched too.
        turn = next((item for item in turns if item.sequence <= checkpoint.sequence), checkpoint)
        for item in (turn, *calls[:1], *calls[-1:]):
            secret_filter.add_checkpoint(item)
        secret_filter.add_changes(all_changes.changes)
        lines = iter_diff_lines(history.reader, change_set.changes, secret_filter)
        if as_json:
            unsaved = restore_helpers.serialize_unsaved(change_set.unsaved, root)
            diff_text = "".join(f"{line}\n" for line in lines)
            print_json(
                {"id": checkpoint.id, "changes": summaries, "unsaved": unsaved, "diff": diff_text}
            )
            return
        prefix = "The session since " if is_whole_session else ""
        print_line(prefix + restore_helpers.format_heading(checkpoint))
        if not (summaries or change_set.unsaved):
            print_line(
                "Nothing changed under those paths." if selected_paths else "Nothing changed."
            )
        restore_helpers.print_changes(summaries)
        restore_helpers.print_unsaved(change_set.unsaved, root)
        for line in lines:
            print_line(line.expandtabs(4), _LINE_COLORS.get(line[:1]))


def _list_calls(
    history: History, checkpoint: Checkpoint, is_whole_session: bool, is_named: bool
) -> list[Checkpoint]:
    if checkpoint.kind != "turn" and is_named and not is_whole_session:
        return [checkpoint]
    return history.list_later_calls(checkpoint, is_one_turn=not is_whole_session)


COMMAND = print_diff
