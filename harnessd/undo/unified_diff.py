"""Format file changes as a unified diff, without secrets."""

import difflib
import io
import os
import stat
from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import cache
from itertools import islice

from harnessd.credentials.redaction import mask_credentials
from harnessd.support.text import decode_text, escape_control_characters
from harnessd.undo.changes import Change, ChangeKey
from harnessd.undo.content import save_content, stat_path
from harnessd.undo.names import build_name
from harnessd.undo.observation import StateReader
from harnessd.undo.schema import MISSING, Checkpoint, PathState
from harnessd.workspace.known_secrets import extract_secret_values

# difflib takes quadratic time on dissimilar texts.
_MAX_TEXT_BYTES = 1 << 20
_MAX_SEARCHED_PATHS = 2_000


class SecretFilter:
    """The secrets of saved blocked files, which may no longer be on disk."""

    def __init__(self, reader: StateReader, is_blocked: Callable[[str], bool]) -> None:
        self._reader, self._is_blocked_name = reader, cache(is_blocked)
        self._link_targets: set[str] = set()  # of the symbolic links with a blocked name
        self._blocked_contents: set[tuple[str, ...]] = set()
        self.values: set[str] = set()

    def add_changes(self, changes: Mapping[ChangeKey, Change]) -> None:
        for key, change in changes.items():
            for state in (change.before, change.after):
                if isinstance(state, PathState):
                    self._add_file(key.path, state)

    def add_checkpoint(self, checkpoint: Checkpoint) -> None:
        """Register the blocked files in the `before` and `after` states of `checkpoint`.

        Each state is searched breadth first, up to _MAX_SEARCHED_PATHS paths.
        """
        for state_hash in filter(None, (checkpoint.before, checkpoint.after)):
            queue = deque(self._reader.load_observation(state_hash).roots.items())
            for _ in range(_MAX_SEARCHED_PATHS):
                if not queue:
                    break
                path, state = queue.popleft()
                if "/.git/" not in path:
                    self._add_file(path, state)
                    queue += self._reader.load_children(path, state).items()

    def is_withheld(self, path: str, *states: PathState) -> bool:
        """Return whether `path` is blocked, or one of `states` is a copy of a blocked file."""
        return self._is_blocked(path) or any(
            state.content in self._blocked_contents for state in states
        )

    def _is_blocked(self, path: str) -> bool:
        return path in self._link_targets or self._is_blocked_name(path)

    def _add_file(self, path: str, state: PathState) -> None:
        if state.kind == "link" and self._is_blocked(path):
            target = os.fsdecode(self._reader.find_bytes(path, state) or b"")
            self._link_targets.add(os.path.realpath(os.path.join(os.path.dirname(path), target)))
        elif state.kind == "file" and state.content and self._is_blocked(path):
            self._blocked_contents.add(state.content)
            self.values |= extract_secret_values(_find_text(self._reader, path, state) or "")


def iter_diff_lines(
    reader: StateReader, changes: Mapping[ChangeKey, Change], secret_filter: SecretFilter
) -> Iterator[str]:
    """Yield the lines of a unified diff of `changes`, with secrets masked.

    The content of files that `secret_filter` withholds is omitted.
    """
    for key in sorted(changes):
        before, after = changes[key].before, changes[key].after
        if not isinstance(before, PathState) or "/.git/" in key.path:
            continue
        if not isinstance(after, PathState):
            after = save_content(key.path, stat_path(key.path), reader.store)
        if all(state == MISSING or state.is_directory for state in (before, after)):
            continue
        name = escape_control_characters(build_name(key.path, reader.paths.root).lstrip("/"))
        yield f"--- {'/dev/null' if before == MISSING else f'a/{name}'}"
        yield f"+++ {'/dev/null' if after == MISSING else f'b/{name}'}"
        if MISSING not in (before, after) and before.mode != after.mode:
            yield f"Mode changed from {stat.filemode(before.mode)} to {stat.filemode(after.mode)}."
        elif "link" in (before.kind, after.kind):
            yield "Symbolic link."
        if secret_filter.is_withheld(key.path, before, after):
            yield "The content of a blocked file, or of a copy of one, is not shown."
            continue
        old_text, new_text = (_find_text(reader, key.path, state) for state in (before, after))
        if old_text is None or new_text is None:
            yield f"Binary, large or unsaved content: {before.size:,} bytes, then {after.size:,}."
        elif old_text != new_text:
            yield from _iter_hunk_lines(old_text, new_text, secret_filter.values)


def _iter_hunk_lines(old_text: str, new_text: str, secrets: Collection[str]) -> Iterator[str]:
    # Masking precedes the comparison, so that a key of several lines is recognized whole.
    old_lines, new_lines = (
        list(io.StringIO(mask_credentials(text, secrets), newline="\n"))
        for text in (old_text, new_text)
    )
    if old_lines == new_lines:
        yield "Only masked values changed."
    has_same_line_ending = ("\r\n" in old_text) == ("\r\n" in new_text)
    for line in islice(difflib.unified_diff(old_lines, new_lines), 2, None):
        text = line.removesuffix("\n")
        yield text.removesuffix("\r") if has_same_line_ending else text
        if not line.endswith("\n"):
            yield "\\ No newline at end of file"


def _find_text(reader: StateReader, path: str, state: PathState) -> str | None:
    """Return the text of `state`, or None if it is binary, too large or not saved."""
    if state == MISSING or state.is_directory:
        return ""
    data = reader.find_bytes(path, state) if state.size <= _MAX_TEXT_BYTES else None
    return None if data is None or b"\0" in data else decode_text(data)
