"""Describe changes for display."""

from collections.abc import Mapping

from msgspec import Struct

from harnessd.undo.changes import Change, ChangeKey
from harnessd.undo.names import build_name, format_name
from harnessd.undo.schema import MISSING, PathState

_GIT_LABELS = {"index": "index", "head": "checked out", "stash": "stash"}


class ChangeSummary(Struct, frozen=True):
    """One change. The field names are `--json` keys."""

    what: str
    name: str
    newer: bool = False  # it changed again after the call
    uncertain: bool = False  # the user or another session may have made or shared in it


def summarize_changes(
    changes: Mapping[ChangeKey, Change], project_root: str
) -> list[ChangeSummary]:
    """Return deduplicated summaries of `changes`, with file changes first.

    All files inside one git directory share a single summary.
    """
    ordered_keys = sorted(changes, key=lambda key: (key.kind != "file", key))
    return list(
        dict.fromkeys(_summarize_change(key, changes[key], project_root) for key in ordered_keys)
    )


def _summarize_change(key: ChangeKey, change: Change, project_root: str) -> ChangeSummary:
    name, before, after = build_name(key.file_path, project_root), change.before, change.after
    label = _GIT_LABELS.get(key.kind, "")
    if isinstance(before, PathState):
        label = (
            "put there" if before == MISSING else "deleted" if after == MISSING else "overwritten"
        )
        state = after if before == MISSING and isinstance(after, PathState) else before
        name = format_name(name, state.is_directory)
        if "/.git/" in f"/{name}":
            label, name = "git files", f"/{name}".partition("/.git/")[0][1:] + "/.git/"
            name = name if key.path.startswith(name) else name.lstrip("/")
    elif key.kind == "ref":
        label = "branch" if key.name.startswith("refs/heads/") else "ref"
        name = key.name.removeprefix("refs/heads/")
    elif key.kind != "index":
        name = str(before or after).removeprefix("refs/heads/")
    if key.kind not in ("file", "index") and key.path != project_root:
        name += f" in {build_name(key.path, project_root)}"
    return ChangeSummary(label, name, change.is_newer, change.is_uncertain)
