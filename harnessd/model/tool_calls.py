"""Tool calls, in a form that is the same for every host. Paths are absolute.

The request classes are hashed into stored call fingerprints, by msgpack and by `repr`. Their class
names, field names and field order must not change.
"""

from typing import Any

from msgspec import Struct


class RunShell(Struct, frozen=True):
    command: str
    powershell: bool = False


class ReadFile(Struct, frozen=True):
    path: str


class WriteFile(Struct, frozen=True):
    path: str
    content: str


class Replacement(Struct, frozen=True):
    old: str
    new: str
    everywhere: bool = False


class EditFile(Struct, frozen=True):
    path: str
    replacements: tuple[Replacement, ...] = ()  # empty: the host does not give the change as text
    # A patch: each replacement matches after the previous one, and an empty `old` appends.
    by_lines: bool = False

    def apply_replacements(self, text: str) -> str | None:
        """Return `text` with `self.replacements` applied.

        Return None if a replacement's `old` string has no exact match. The host may still apply the
        edit by fuzzy matching.
        """
        if self.by_lines:
            return self._apply_patch(text if text.endswith("\n") or not text else f"{text}\n")
        for replacement in self.replacements:
            if replacement.old not in text:
                return None
            text = text.replace(
                replacement.old, replacement.new, -1 if replacement.everywhere else 1
            )
        return text

    def _apply_patch(self, text: str) -> str | None:
        text, parts, offset = f"\n{text}", [], 1
        for replacement in (replacement for replacement in self.replacements if replacement.old):
            prefix = "" if replacement.old == replacement.new else "\n"
            if (start := text.find(prefix + replacement.old, offset - len(prefix))) < 0:
                return None
            parts += [text[offset : start + len(prefix)], replacement.new]
            offset = start + len(prefix + replacement.old)
        return "".join(
            [
                *parts,
                text[offset:],
                *(replacement.new for replacement in self.replacements if not replacement.old),
            ]
        )


class DeleteFile(Struct, frozen=True):
    path: str


class MoveFile(Struct, frozen=True):
    source: str
    target: str


class SearchFiles(Struct, frozen=True):
    """A host's ripgrep-like search, which includes hidden files and skips git-ignored ones."""

    path: str
    pattern: str
    globs: tuple[str, ...] = ()
    file_type: str | None = None
    shows_lines: bool = True
    ignore_case: bool = False


class ListFiles(Struct, frozen=True):
    path: str


class FetchUrl(Struct, frozen=True):
    url: str


class SearchWeb(Struct, frozen=True):
    query: str


class StartAgent(Struct, frozen=True):
    model: str | None = None


class PresentPlan(Struct, frozen=True):
    """A plan-mode request for the user's approval. The call succeeds only if the user approves."""


class External(Struct, frozen=True):
    """An MCP tool, or any other tool that harnessd does not know."""

    arguments: Any


Request = (
    RunShell
    | ReadFile
    | WriteFile
    | EditFile
    | DeleteFile
    | MoveFile
    | SearchFiles
    | ListFiles
    | FetchUrl
    | SearchWeb
    | StartAgent
    | PresentPlan
    | External
)


class ToolCall(Struct, frozen=True):
    name: str  # the host's name for the tool; mcp__server__tool for an MCP tool
    cwd: str
    requests: tuple[Request, ...]  # empty for a host-internal tool, such as a to-do list
    id: str = ""  # empty if the host provides no ID
