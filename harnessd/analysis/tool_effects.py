"""Effects of tools that run no shell command."""

from collections.abc import Iterator
from urllib.parse import unquote

from harnessd.model import tool_calls
from harnessd.model.effects import (
    Copy,
    Delete,
    Effect,
    PowerUse,
    Read,
    Selection,
    UnknownEffect,
    Write,
)
from harnessd.model.filesystem import FileSystem
from harnessd.model.values import EMPTY, make_absolute_path
from harnessd.programs.addresses import build_network_effects
from harnessd.shell.limits import MAX_ARGUMENTS, WorkCounter

_MAX_PATH_LENGTH = 1024


def list_request_effects(
    request: tool_calls.Request, call: tool_calls.ToolCall, filesystem: FileSystem
) -> list[Effect]:
    match request:
        case tool_calls.RunShell():
            return [PowerUse("unreadable", "run PowerShell, which cannot be checked")]
        case tool_calls.WriteFile(path, content):
            return [Write(path, "replace", content, writer="tool")]
        case tool_calls.EditFile(path):
            return [Write(path, "edit", _compute_edited_text(request, filesystem), writer="tool")]
        case tool_calls.DeleteFile(path):
            return [Delete(path, _find_tree_selection(path, filesystem))]
        case tool_calls.MoveFile(source, target):
            return [Copy(source, target, _find_tree_selection(source, filesystem), is_move=True)]
        case tool_calls.ListFiles(path):
            return [Read(path, "inspect")]
        case tool_calls.FetchUrl(url) if url.lower().startswith("file:"):
            return [Read(_resolve_path_argument(url, call.cwd, filesystem))]
        case tool_calls.FetchUrl(url):
            return [*build_network_effects("network.fetch", url)]
        case tool_calls.SearchWeb():
            return [PowerUse("network.search", "search the web")]
        case tool_calls.External(arguments):
            paths = dict.fromkeys(
                _resolve_path_argument(text, call.cwd, filesystem)
                for text in _iter_path_candidates(arguments)
            )
            return [
                UnknownEffect(call.name),
                *(Read(path, "argument") for path in paths if filesystem.get_kind(path) == "file"),
            ]
    return []


def _find_tree_selection(path: str, filesystem: FileSystem) -> Selection | None:
    return Selection() if filesystem.get_kind(path, follow_links=False) == "directory" else None


def _compute_edited_text(edit: tool_calls.EditFile, filesystem: FileSystem) -> str | None:
    original = filesystem.read_content(edit.path) or EMPTY
    if not edit.replacements or not original.is_known:
        return None
    # Hosts match replacements against the text with LF line endings.
    has_carriage_returns = any("\r" in replacement.old for replacement in edit.replacements)
    return edit.apply_replacements(
        original.text if has_carriage_returns else original.text.replace("\r\n", "\n")
    )


def _resolve_path_argument(text: str, cwd: str, filesystem: FileSystem) -> str:
    if text.lower().startswith("file:"):
        return make_absolute_path("/", unquote(text[len("file:") :].removeprefix("//localhost")))
    return make_absolute_path(
        cwd, filesystem.paths.home + text[1:] if text.startswith("~/") else text
    )


def _iter_path_candidates(arguments: object) -> Iterator[str]:
    """Yield each string nested in `arguments` that could be a file path."""
    counter, pending = WorkCounter(MAX_ARGUMENTS, "names in a tool's arguments"), [arguments]
    while pending:
        value = pending.pop()
        if isinstance(value, dict):
            pending += value.values()
        elif isinstance(value, list | tuple):
            pending += value
        elif (
            isinstance(value, str)
            and 0 < len(value) < _MAX_PATH_LENGTH
            and "\n" not in value
            and "\0" not in value
        ):
            counter.consume_units()
            yield value
