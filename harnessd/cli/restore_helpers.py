"""The options, preview and confirmation that `undo`, `rewind`, `redo` and `diff` share."""

import contextlib
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Literal

import typer

from harnessd.cli.output import format_time_ago, print_json, print_line
from harnessd.cli.project_helpers import get_current_paths
from harnessd.cli.trail_helpers import record_user_action
from harnessd.support.errors import HarnessError
from harnessd.support.paths import is_within_directory
from harnessd.support.text import format_truncated_list
from harnessd.trail.store import Trail
from harnessd.undo.changes import ChangeSet
from harnessd.undo.history import History
from harnessd.undo.names import build_name, format_name
from harnessd.undo.plan import RestorePlan
from harnessd.undo.restore import apply_plan
from harnessd.undo.schema import Checkpoint
from harnessd.undo.store_lookup import open_store
from harnessd.undo.summary import ChangeSummary, summarize_changes

Selection = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[ID] [-- PATH...]",
        help="A turn or call (default: the latest), and the paths to limit the command to.",
        show_default=False,
    ),
]
YesFlag = Annotated[bool, typer.Option("--yes", "-y", help="Restore without asking.")]
ForceFlag = Annotated[
    bool, typer.Option("--force", help="Also revert what you or another session changed.")
]
LimitOption = Annotated[int, typer.Option("--limit", min=1, help="How many entries --list shows.")]

NO_COMPLETION_WARNING = (
    "No completion event was seen, so the call may not have run, and these may be later changes."
)
_MAX_LISTED_CHANGES = 40
_MAX_NAMED_PATHS = 10
_LABELS = {"put there": "created"}


def parse_selection(context: typer.Context, words: Sequence[str] | None) -> tuple[str, list[str]]:
    """Return the ID, or "", and the absolute paths that follow `--` on the command line."""
    words = list(words or ())
    arguments = context.meta["arguments"]
    path_count = len(arguments) - arguments.index("--") - 1 if "--" in arguments else 0
    ids, names = words[: len(words) - path_count], words[len(words) - path_count :]
    if len(ids) > 1:
        raise HarnessError(f"Expected at most one id, but got {len(ids)}. Put `--` before paths.")
    # The last component may itself be a link that is to be restored.
    splits = (os.path.split(os.path.abspath(name)) for name in names)
    if ids and ("/" in ids[0] or "." in ids[0]):
        raise HarnessError(f"{ids[0]} is not an id. Put `--` before paths.")
    return "".join(ids), [os.path.join(os.path.realpath(parent), name) for parent, name in splits]


def filter_changes(change_set: ChangeSet, selected_paths: Sequence[str]) -> ChangeSet:
    """Return the entries of `change_set` whose path is under one of `selected_paths`.

    Return `change_set` unfiltered if `selected_paths` is empty.
    """
    if not selected_paths:
        return change_set

    def is_selected(path: str) -> bool:
        return any(is_within_directory(path, item) for item in selected_paths)

    return ChangeSet(
        {
            key: change
            for key, change in change_set.changes.items()
            if key.kind in ("file", "index") and is_selected(key.file_path)
        },
        {
            path: reason
            for path, reason in change_set.unsaved.items()
            if is_selected(path) or any(is_within_directory(item, path) for item in selected_paths)
        },
    )


@contextlib.contextmanager
def open_history() -> Iterator[History]:
    paths = get_current_paths()
    store = open_store(paths)
    with store.acquire_lock():
        yield History(paths, store)


def serialize_plan(plan: RestorePlan, project_root: str) -> dict[str, object]:
    checkpoint = plan.checkpoint
    return {
        "id": checkpoint.id,
        "ts": checkpoint.created_at,
        "subject": checkpoint.subject,
        "ended": checkpoint.ended_at,
        "losses": summarize_changes(plan.changes, project_root),
        "left_alone": summarize_changes(plan.left_alone, project_root),
        "unsaved": serialize_unsaved(plan.unsaved, project_root),
    }


def serialize_unsaved(unsaved: Mapping[str, str], project_root: str) -> list[dict[str, str]]:
    return [
        {"name": format_name(build_name(path, project_root)), "reason": reason}
        for path, reason in sorted(unsaved.items())
    ]


def print_changes(summaries: Sequence[ChangeSummary]) -> None:
    """Print up to _MAX_LISTED_CHANGES `summaries`, `newer` or `uncertain` entries first."""
    ordered = sorted(summaries, key=lambda item: not (item.newer or item.uncertain))
    for item in ordered[:_MAX_LISTED_CHANGES]:
        warning = (
            "  (changed since)"
            if item.newer
            else "  (may include changes from elsewhere)" * item.uncertain
        )
        print_line(
            f"  {_LABELS.get(item.what, item.what):<12} {item.name}{warning}",
            "yellow" if warning else None,
        )
    if len(ordered) > _MAX_LISTED_CHANGES:
        print_line(f"  and {len(ordered) - _MAX_LISTED_CHANGES} more")


def print_unsaved(unsaved: Mapping[str, str], project_root: str, indent: str = "") -> None:
    if names := [
        f"{item['name']} ({item['reason']})" for item in serialize_unsaved(unsaved, project_root)
    ]:
        print_line(
            f"{indent}Not saved, so not restorable: "
            f"{format_truncated_list(names, _MAX_NAMED_PATHS)}.",
            "yellow",
        )


def format_heading(checkpoint: Checkpoint) -> str:
    title = checkpoint.subject or "start of a turn"
    return f"{checkpoint.id}  {format_time_ago(checkpoint.created_at)}  {title}"


def print_preview(plan: RestorePlan, project_root: str) -> None:
    checkpoint = plan.checkpoint
    print_line(format_heading(checkpoint))
    if checkpoint.kind == "call" and not checkpoint.ended_at:
        print_line(NO_COMPLETION_WARNING, "yellow")
    print_changes(summarize_changes(plan.changes, project_root))
    if names := _list_names(summarize_changes(plan.left_alone, project_root)):
        print_line(
            f"Left alone, because it was changed elsewhere: {names}. --force reverts that too."
        )
    print_unsaved(plan.unsaved, project_root)


def confirm_plan(
    plan: RestorePlan,
    project_root: str,
    question: str,
    is_confirmed: bool,
    as_json: bool,
    remedy: str = "",
) -> bool:
    """Print a preview of `plan`, and return whether the user confirmed the restore.

    Prompt with `question` unless `is_confirmed` or `as_json` is set. Raise HarnessError if the user
    declines, or if `plan` has no changes; the latter message includes `remedy`.
    """
    if not as_json:
        print_preview(plan, project_root)
    if as_json and not (is_confirmed and plan.changes):
        print_json(serialize_plan(plan, project_root) | {"restored": False})
    if not plan.changes:
        raise HarnessError(f"There is nothing to restore. {remedy}".rstrip())
    if not (is_confirmed or as_json):
        print(f"{question} [y/N] ", end="", flush=True)
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise HarnessError("Nothing was restored. --yes restores without asking.")
    return is_confirmed or not as_json


def restore_with_confirmation(
    history: History,
    plan: RestorePlan,
    command: Literal["undo", "rewind", "redo"],
    is_confirmed: bool,
    as_json: bool,
    remedy: str = "",
) -> None:
    paths = history.reader.paths
    if not confirm_plan(plan, paths.root, "Revert these changes?", is_confirmed, as_json, remedy):
        return
    subject, previewed_unsaved = f"harnessd {command} {plan.checkpoint.id}", dict(plan.unsaved)
    is_redo = plan.checkpoint.kind == "restore"
    try:
        undo_id = apply_plan(history.reader, plan, "redo" if is_redo else "restore", subject)
    except OSError as error:
        raise HarnessError(
            f"The restore failed: {error}. Nothing that it replaced is lost. "
            "Fix that, then run it again."
        ) from None
    record_user_action(Trail(paths.state_directory), paths, "undo", f"the user ran {subject}")
    if as_json:
        print_json(serialize_plan(plan, paths.root) | {"restored": True, "undo_id": undo_id})
        return
    print_unsaved(
        {path: reason for path, reason in plan.unsaved.items() if path not in previewed_unsaved},
        paths.root,
    )
    summaries = summarize_changes(plan.changes, paths.root)
    if names := _list_names([item for item in summaries if item.newer or item.uncertain]):
        print_line(
            f"This may also have reverted your or another session's changes to: {names}.", "yellow"
        )
    outcome = "Restored, except what is named as not saved" if plan.unsaved else "Restored"
    print_line(f"{outcome}. `harnessd {f'undo {undo_id}' if is_redo else 'redo'}` reverts this.")


def _list_names(summaries: Sequence[ChangeSummary]) -> str:
    return format_truncated_list(
        list(dict.fromkeys(item.name for item in summaries)), _MAX_NAMED_PATHS
    )
