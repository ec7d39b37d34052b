"""The trail's record types. They hold no tool output, file content or unredacted command."""

import os
import time
from typing import ClassVar

from msgspec import Struct, field

from harnessd.model.powers import Decision
from harnessd.model.verdicts import Finding
from harnessd.support.files import FileStamp


class WriteTarget(Struct, frozen=True, array_like=True):
    """A file that a call is about to change."""

    path: str
    previous_stamp: FileStamp | None
    is_session_authored: bool  # the session will have written all of its content


class DecisionRecord(Struct, kw_only=True, omit_defaults=True):
    """One logged decision. The field names are stored, and printed as JSON keys."""

    project: str
    event: str
    decision: Decision  # the decision that was sent to the host
    id: str = field(default_factory=lambda: os.urandom(4).hex())
    ts: float = field(default_factory=time.time)
    session: str = ""
    host: str = ""
    tool: str = ""
    rule: str = ""
    reason: str = ""
    waived: Decision | None = None  # the decision that an override replaced
    waived_by: str = ""  # allow, pause, enforce, observe or warn
    subject: str = ""  # the command, path or address
    cwd: str = ""
    call: str = ""  # the host's ID for the call
    fingerprint: str = ""  # equal for identical calls
    findings: list[Finding] = []
    targets: list[WriteTarget] = []


_CLASSES_BY_STORAGE_KEY: dict[str, type] = {}


def _register_storage_key(record_class: type) -> None:
    """Register `record_class` under its own `storage_key`.

    Raise TypeError if the class declares none, or another class already uses it.
    """
    storage_key = vars(record_class).get("storage_key")
    if not isinstance(storage_key, str) or not storage_key:
        raise TypeError(f'{record_class.__qualname__} must declare `storage_key = "NAME"`.')
    registered_class = _CLASSES_BY_STORAGE_KEY.setdefault(storage_key, record_class)
    if registered_class is not record_class:
        raise TypeError(
            f"storage_key {storage_key!r} of {record_class.__qualname__} is already used by "
            f"{registered_class.__module__}.{registered_class.__qualname__}."
        )


class SessionState(Struct):
    """Base class of per-session state. Every field of a subclass needs a default.

    `storage_key` is the row's `state.name` in trail.db. It and the encoded field names must not
    change after a release; rename a field with `field(name="old_name")`.
    """

    storage_key: ClassVar[str]

    def __init_subclass__(cls) -> None:
        _register_storage_key(cls)


class Fact(Struct, kw_only=True, omit_defaults=True):
    """Base class of recorded events.

    `storage_key` is the row's `facts.kind` in trail.db. It and the encoded field names must not
    change after a release; rename a field with `field(name="old_name")`.
    """

    storage_key: ClassVar[str]

    recorded_at: float = field(default_factory=time.time, name="ts")
    session_id: str = field(default="", name="session")

    def __init_subclass__(cls) -> None:
        _register_storage_key(cls)


class ToolCallCompleted(Fact, kw_only=True):
    """A tool call that the host executed."""

    storage_key = "Ran"

    decision_id: str = field(name="entry")
    tool: str
    started_at: float = field(default=0, name="began")  # the time of its decision
    has_failed: bool = field(default=False, name="failed")
    # The files that were observed to differ after the call.
    changed_paths: list[str] = field(default=[], name="changed")
    # The call may have changed other files too.
    has_unknown_effects: bool = field(default=False, name="opaque")
