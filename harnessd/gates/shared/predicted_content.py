"""Predicts the content of the files that a call would write."""

from msgspec import Struct

from harnessd.gates.base import GateContext
from harnessd.model.effects import Copy, Write
from harnessd.model.values import UNKNOWN
from harnessd.workspace.virtual_filesystem import VirtualFileSystem


class PredictedContent(Struct, frozen=True):
    """A file's content before and after a call. UNKNOWN marks unresolved text."""

    path: str  # with symlinks resolved
    before: str | None  # None if the file is new
    after: str


def list_predicted_contents(context: GateContext) -> list[PredictedContent]:
    """Return the content of each file that a file tool, redirect or inline code would change."""
    return context.memoize_result(_predict_contents) if context.policy_result.written_paths else []


def _predict_contents(context: GateContext) -> list[PredictedContent]:
    filesystem_before, filesystem_after = (
        VirtualFileSystem(context.paths),
        VirtualFileSystem(context.paths),
    )
    written_paths: dict[str, None] = {}
    for step in context.analysis.steps:
        for effect in step.effects:
            if (
                isinstance(effect, Write)
                and effect.mode not in ("touch", "directory")
                and UNKNOWN not in effect.path
            ):
                written_paths[filesystem_after.resolve_path(effect.path)] = None
            elif (
                isinstance(effect, Copy)
                and UNKNOWN not in effect.target
                and filesystem_after.resolve_path(effect.source) in written_paths
            ):
                written_paths[filesystem_after.resolve_path(effect.target)] = None
            filesystem_after.apply_effect(effect, is_unconditional=True)
    contents = []
    for path in written_paths:
        before, after = filesystem_before.read_content(path), filesystem_after.read_content(path)
        if after is not None:
            contents.append(
                PredictedContent(path, None if before is None else before.text, after.text)
            )
    return contents
