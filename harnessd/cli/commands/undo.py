"""The `harnessd undo` command."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

from harnessd.cli import restore_helpers
from harnessd.cli.output import JsonFlag, format_local_time, print_json, print_line
from harnessd.cli.restore_helpers import ForceFlag, LimitOption, Selection, YesFlag
from harnessd.support.errors import HarnessError
from harnessd.support.text import escape_control_characters, format_truncated_list
from harnessd.undo.attribution import CallTargets
from harnessd.undo.changes import ChangeKey
from harnessd.undo.history import History
from harnessd.undo.plan import RestorePlan, RestorePlanner
from harnessd.undo.restore import copy_to_directory
from harnessd.undo.schema import GENERATED, MISSING
from harnessd.undo.summary import summarize_changes

_LIST_INDENT = " " * 10


def undo_call(
    context: typer.Context,
    selection: Selection = None,
    should_list: Annotated[bool, typer.Option("--list", help="List what can be restored.")] = False,
    is_confirmed: YesFlag = False,
    output_directory: Annotated[
        Path | None, typer.Option("--to", help="Restore the files to this directory instead.")
    ] = None,
    is_forced: ForceFlag = False,
    max_count: LimitOption = 50,
    as_json: JsonFlag = False,
) -> None:
    """Restore what the latest call deleted or overwrote. Repeat it to go further back."""
    checkpoint_id, selected_paths = restore_helpers.parse_selection(context, selection)
    with restore_helpers.open_history() as history:
        planner = RestorePlanner(history, selected_paths, is_forced or bool(output_directory))
        if checkpoint_id:
            checkpoint = history.require_checkpoint(checkpoint_id)
            if checkpoint.kind == "turn":
                raise HarnessError(
                    f"{checkpoint.id} is a turn. Run `harnessd rewind {checkpoint.id}`."
                )
            plans = iter([planner.plan_undo(checkpoint)])
        else:
            plans = _iter_destructive_plans(history, planner)
        if should_list:
            _print_plans(list(islice(plans, max_count)), history.reader.paths.root, as_json)
            return
        if not checkpoint_id:
            plans = _skip_unconfirmed_plans(history, _skip_generated_losses(plans))
        if (plan := next(plans, None)) is None:
            raise HarnessError(
                "No call that is still to be undone is known to have deleted or overwritten "
                "anything. `harnessd undo --list` shows what differs, and `harnessd rewind` "
                "reverts a whole turn."
            )
        if output_directory:
            _copy_with_confirmation(history, plan, output_directory, is_confirmed, as_json)
        else:
            remedy = "" if plan.changes else _format_remedy(history, plan, next(plans, None))
            restore_helpers.restore_with_confirmation(
                history, plan, "undo", is_confirmed, as_json, remedy
            )


def _format_remedy(history: History, plan: RestorePlan, earlier_plan: RestorePlan | None) -> str:
    """Return a hint for the error message shown when `plan` has no changes.

    The hint suggests undoing `earlier_plan` or running `rewind`, or says that the call is already
    undone. Return "" if no hint applies.
    """
    call = plan.checkpoint
    if earlier_plan:
        subject = escape_control_characters(earlier_plan.checkpoint.subject, 60)
        return f"`harnessd undo {earlier_plan.checkpoint.id}` undoes the earlier `{subject}`."
    if call.kind == "call" and any(
        change.is_creation for change in history.get_active_changes(call).changes.values()
    ):
        return f"`undo` leaves what a call created; `harnessd rewind {call.id}` removes it."
    return "It is already undone." if history.is_reverted(call) else ""


def _iter_destructive_plans(history: History, planner: RestorePlanner) -> Iterator[RestorePlan]:
    """Yield an undo plan for each call with unrestored destructive changes, newest first."""
    for checkpoint in reversed(history.checkpoints):
        if checkpoint.kind != "call":
            continue
        plan = planner.plan_undo(checkpoint)
        is_pending = not history.is_reverted(checkpoint)
        changes = (plan.left_alone if is_pending else {}) | plan.changes
        has_unsaved_target = is_pending and _has_unsaved_change(history, plan)
        if has_unsaved_target or any(planner.is_destructive(*item) for item in changes.items()):
            yield plan


def _has_unsaved_change(history: History, plan: RestorePlan) -> bool:
    """Return whether the call of `plan` deleted or overwrote a path in `plan.unsaved`.

    Membership alone is insufficient: a directory excluded by a checkpoint limit is in
    `plan.unsaved` for every call, even if unchanged.
    """
    targets = CallTargets(history.reader, plan.checkpoint)
    return any(
        not Path(path).exists()
        or (
            reason != GENERATED
            and (not Path(path).is_dir() or targets.covers_key(ChangeKey("file", path)))
        )
        for path, reason in plan.unsaved.items()
    )


def _skip_generated_losses(plans: Iterator[RestorePlan]) -> Iterator[RestorePlan]:
    """Yield `plans`, skipping each plan whose call destroyed only generated files.

    Print a notice to stderr for each skipped plan.
    """
    for plan in plans:
        if plan.changes or plan.left_alone or set(plan.unsaved.values()) != {GENERATED}:
            yield plan
        else:
            subject = escape_control_characters(plan.checkpoint.subject, 60)
            print_line(f"Skipped `{subject}`: generated files are not saved.", to_stderr=True)


def _skip_unconfirmed_plans(
    history: History, plans: Iterator[RestorePlan]
) -> Iterator[RestorePlan]:
    """Yield the `plans` whose changes are known or likely to come from their tool call.

    Print a notice to stderr for each skipped plan. After a declined or background call, the changes
    may be the user's own later edits.
    """
    for plan in plans:
        call = plan.checkpoint
        has_evidence = any(
            change.after in (MISSING, "") or (call.before and not change.is_uncertain)
            for change in plan.changes.values()
        )
        is_doubtful = call.is_background or (call.is_asked and not call.before)
        if has_evidence if is_doubtful else history.is_confirmed(call):
            yield plan
        else:
            subject = escape_control_characters(call.subject, 60)
            print_line(
                f"Skipped `{subject}`, maybe declined or still running: `harnessd undo {call.id}`",
                to_stderr=True,
            )


def _print_plans(plans: list[RestorePlan], project_root: str, as_json: bool) -> None:
    if as_json:
        print_json([restore_helpers.serialize_plan(plan, project_root) for plan in plans])
        return
    for plan in plans:
        call, summaries = (
            plan.checkpoint,
            summarize_changes(plan.changes | plan.left_alone, project_root),
        )
        print_line(
            f"{call.id}  {format_local_time(call.created_at)}  "
            f"{escape_control_characters(call.subject, 80)}"
        )
        if names := list(dict.fromkeys(item.name for item in summaries)):
            print_line(_LIST_INDENT + format_truncated_list(names, 5))
        restore_helpers.print_unsaved(plan.unsaved, project_root, _LIST_INDENT)
        if not call.ended_at:
            print_line(_LIST_INDENT + restore_helpers.NO_COMPLETION_WARNING, "yellow")
    if not plans:
        print_line("There is nothing to restore.")


def _copy_with_confirmation(
    history: History, plan: RestorePlan, output_directory: Path, is_confirmed: bool, as_json: bool
) -> None:
    root, question = (
        history.reader.paths.root,
        f"Restore to {escape_control_characters(str(output_directory))}?",
    )
    if not restore_helpers.confirm_plan(plan, root, question, is_confirmed, as_json):
        return
    if not copy_to_directory(history.reader, plan, output_directory.resolve()):
        raise HarnessError("That call changed only git's state. Restore it without --to.")
    if as_json:
        print_json(restore_helpers.serialize_plan(plan, root) | {"restored": True, "undo_id": None})
    else:
        print_line(f"The files are in {output_directory}.")


COMMAND = undo_call
