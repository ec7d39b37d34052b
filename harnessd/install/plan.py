"""A plan of file changes, computed in full before any is applied."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from harnessd.support.errors import HarnessError
from harnessd.support.files import read_text_verbatim, write_file_atomically
from harnessd.support.json_objects import InvalidJsonError


@dataclass(frozen=True)
class PlannedChange:
    path: Path
    before: str | None  # None means that the file does not exist
    after: str | None
    description: str = ""  # empty for internal changes, which are not listed
    mode: int = 0o644

    @property
    def verb(self) -> str:
        return "create" if self.before is None else "delete" if self.after is None else "edit"

    def apply_change(self) -> None:
        """Write or delete the file. Raise HarnessError if its content is no longer `before`."""
        if read_text_verbatim(self.path) != self.before:
            raise HarnessError(
                f"{self.path} was modified concurrently and was not written. Run the command again."
            )
        try:
            if self.after is None:
                self.path.unlink()
            else:
                write_file_atomically(
                    self.path, self.after.encode(errors="surrogateescape"), self.mode
                )
        except OSError as error:
            raise HarnessError(
                f"Cannot write {self.path}: {error.strerror}. Fix that and try again."
            ) from None


@dataclass
class ChangePlan:
    changes: list[PlannedChange] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    has_inactive_hooks: bool = False  # some hooks will not run, and `notes` has the reason
    installed_hosts: list[str] = field(default_factory=list)
    failed_hosts: list[str] = field(default_factory=list)  # requested, but received no hooks
    post_actions: list[Callable[[], None]] = field(default_factory=list)

    def add_change(self, change: PlannedChange) -> None:
        if change.before != change.after:
            self.changes.append(change)

    def apply_changes(self) -> None:
        for change in self.changes:
            change.apply_change()
        for action in self.post_actions:
            action()


@contextlib.contextmanager
def translate_json_errors(path: Path) -> Iterator[None]:
    """Convert an InvalidJsonError in the block to a HarnessError that names `path`."""
    try:
        yield
    except InvalidJsonError as error:
        raise HarnessError(
            f"{error.format_located_message(path)}. Nothing was changed; fix it and try again."
        ) from None
