"""Simulate write, delete, copy and link effects on an overlay.

`is_unconditional` is false for a step that may be skipped. Such a step adds what it creates, but
removes nothing.
"""

from collections.abc import Callable

from harnessd.model.effects import Copy, Delete, Link, Selection, Write
from harnessd.model.values import UNKNOWN, AbstractString, TaintSource
from harnessd.support.paths import is_within_directory, join_path
from harnessd.workspace.overlay import MISSING, Overlay, OverlayEntry

_EMPTY_CONTENT = AbstractString("")


def apply_write(
    overlay: Overlay,
    effect: Write,
    is_unconditional: bool,
    read_content: Callable[[str], AbstractString | None],
) -> None:
    """Apply `effect` to `overlay`. `read_content` returns a file's text before the write."""
    path = overlay.resolve_path(effect.path)
    old_entry = overlay.get_entry(path)
    text = UNKNOWN if effect.content is None else effect.content
    if old_entry.kind not in ("missing", "file") or is_within_directory(path, "/dev"):
        return
    is_missing = old_entry.kind == "missing"
    if effect.mode == "directory":
        if is_missing:
            overlay.set_entry(path, OverlayEntry("directory"))
    elif effect.mode == "touch":
        if is_missing:
            overlay.set_entry(path, OverlayEntry("file", content=_EMPTY_CONTENT))
    elif effect.mode in ("replace", "truncate") and (is_unconditional or is_missing):
        overlay.set_entry(path, OverlayEntry("file", content=AbstractString(text, effect.sources)))
    else:
        old_content = read_content(path) or _EMPTY_CONTENT
        text = old_content.text + text if effect.mode == "append" else text
        content = AbstractString(text, tuple(dict.fromkeys(old_content.sources + effect.sources)))
        overlay.set_entry(path, OverlayEntry("file", old_entry.origin, old_entry.is_copy, content))


def apply_delete(overlay: Overlay, effect: Delete) -> None:
    """Mark `effect.path` as missing in `overlay`, except for a partial directory deletion."""
    path = overlay.resolve_path(effect.path, follow_links=False)
    if effect.tree == Selection() or overlay.get_entry(path).kind != "directory":
        overlay.set_entry(path, MISSING)


def apply_link(overlay: Overlay, effect: Link, is_unconditional: bool) -> None:
    path = overlay.resolve_path(effect.path, follow_links=False)
    if (effect.can_overwrite and is_unconditional) or overlay.get_entry(path).kind == "missing":
        overlay.set_entry(path, OverlayEntry("link", content=AbstractString(effect.target)))


def apply_copy(overlay: Overlay, effect: Copy, is_unconditional: bool) -> None:
    """Copy or move `effect.source` to `effect.target`. Two directories are merged."""
    _copy_path(overlay, effect.source, effect.target, effect, is_unconditional)


def _copy_path(
    overlay: Overlay, source: str, target: str, effect: Copy, is_unconditional: bool
) -> None:
    target = overlay.resolve_path(target, follow_links=not effect.is_move)
    new_entry = MISSING
    if UNKNOWN not in source:
        source = overlay.resolve_path(source, follow_links=not effect.is_move)
        new_entry = overlay.get_entry(source)
    old_entry = overlay.get_entry(target)
    if (
        is_within_directory(target, source)
        or is_within_directory(target, "/dev")
        or (old_entry.kind != "missing" and not effect.can_overwrite)
    ):
        return
    if new_entry.kind == "missing":
        if old_entry.kind == "missing":
            unknown_content = AbstractString(UNKNOWN, (TaintSource("file", source),))
            overlay.set_entry(target, OverlayEntry("file", content=unknown_content))
    elif old_entry.kind == "missing" or (old_entry.kind != "directory" and is_unconditional):
        content = new_entry.content
        is_derived_from_target = content and TaintSource("file", target) in content.sources
        overlay.copy_tree(source, target, effect.is_move)
        if is_derived_from_target or new_entry.origin == target:
            overlay.set_entry(
                target, OverlayEntry("file", old_entry.origin or target, old_entry.is_copy, content)
            )
    elif old_entry.kind == new_entry.kind == "directory":
        for name in overlay.list_directory(source):
            _copy_path(
                overlay, join_path(source, name), join_path(target, name), effect, is_unconditional
            )
    if effect.is_move and is_unconditional and new_entry.kind != "missing":
        overlay.set_entry(source, MISSING)
