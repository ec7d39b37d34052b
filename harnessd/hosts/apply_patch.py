"""The `apply_patch` format of Codex, Copilot and opencode."""

import re
from collections.abc import Callable, Iterator

from harnessd.model import tool_calls

_HEADER_PATTERN = re.compile(
    r"\s*\*\*\* ?(Add File|Delete File|Update File|Move to):(.*)", re.IGNORECASE
)


def parse_patch(patch: str, resolve_path: Callable[[str], str]) -> list[tool_calls.Request]:
    """Return the file requests in `patch`. `resolve_path` makes each file name absolute."""
    requests: list[tool_calls.Request] = []
    source_path = ""
    for operation, name, lines in _split_sections(patch):
        path = resolve_path(name)
        if operation == "add file":
            requests.append(
                tool_calls.WriteFile(
                    path, "".join(f"{line[1:]}\n" for line in lines if line[:1] == "+")
                )
            )
        elif operation == "delete file":
            requests.append(tool_calls.DeleteFile(path))
        else:
            source_path = path if operation == "update file" else source_path
            if not source_path:
                raise ValueError("the patch has a `Move to` header without an `Update File` header")
            if hunks := tuple(_parse_hunks(lines)):
                requests.append(tool_calls.EditFile(source_path, hunks, by_lines=True))
            if path != source_path:
                requests.append(tool_calls.MoveFile(source_path, path))
    if not requests:
        raise ValueError("the patch has no file change")
    return requests


def _split_sections(patch: str) -> list[tuple[str, str, list[str]]]:
    """Return the lowercase operation, file name and body lines of each section of `patch`."""
    sections: list[tuple[str, str, list[str]]] = []
    # In a hunk, a line that starts with a space is a context line and never a header.
    is_in_hunk = False
    for line in patch.replace("\r\n", "\n").split("\n"):
        if not (is_in_hunk and line[:1] == " ") and (header := _HEADER_PATTERN.match(line)):
            sections.append((header[1].lower(), header[2].strip(), []))
            is_in_hunk = sections[-1][0] in ("update file", "move to")
        elif sections:
            sections[-1][2].append(line)
            is_in_hunk = is_in_hunk and not line.startswith("***")
    return sections


def _parse_hunks(lines: list[str]) -> Iterator[tool_calls.Replacement]:
    old_lines: list[str] = []
    new_lines: list[str] = []
    for line in [*lines, "***"]:
        if not line.startswith(("@@", "***")):
            if line[:1] != "+":
                old_lines.append(f"{line[1:]}\n")
            if line[:1] != "-":
                new_lines.append(f"{line[1:]}\n")
            continue
        # A blank line between two hunks belongs to neither.
        while old_lines[-1:] == new_lines[-1:] == ["\n"]:
            del old_lines[-1], new_lines[-1]
        if old_lines != new_lines:
            yield tool_calls.Replacement("".join(old_lines), "".join(new_lines))
        old_lines, new_lines = [], []
        if line.startswith("@@") and (anchor := line[2:].strip(" @")):
            # A no-op replacement, so that the search for the next hunk starts after the anchor.
            yield tool_calls.Replacement(anchor, anchor)
