"""The `consolidate` gate: keeps the agent's notes current, and loads them at session start."""

import os

from msgspec import field

from harnessd.credentials.redaction import mask_credentials
from harnessd.gates.base import GateContext, GateHandlers
from harnessd.gates.shared.exempt_calls import MEMORY_DIRECTORY, is_memory_path
from harnessd.gates.shared.turn_state import (
    TurnState,
    format_changed_files,
    list_changes_since_stop,
)
from harnessd.model.verdicts import HookResponse
from harnessd.support.files import open_text_file
from harnessd.support.text import escape_multiline_text
from harnessd.tasks.run_lock import is_runner_session
from harnessd.tasks.store import find_current_task
from harnessd.trail.claude_transcript import read_token_usage
from harnessd.trail.records import SessionState

STATE_NOTES_FILE = f"{MEMORY_DIRECTORY}/STATE.md"
_NOTES_DESCRIPTION = "the status of the work, what was decided, and the next step"
_MAX_NOTES_LENGTH = 5000  # a host replaces longer context with a preview


class ConsolidationState(SessionState):
    storage_key = "Consolidation"

    # The value of `last_allowed_stop_at` when this gate last blocked. It blocks once per value.
    blocked_after_stop_at: float = field(default=-1, name="blocked_after")
    # The session's compaction count at the last reminder.
    reminded_compaction_count: int = field(default=-1, name="asked_before")


def handle_session_start_event(context: GateContext) -> HookResponse | None:
    """Return the masked and truncated notes file as context for the model.

    Return None if the file is missing, empty, blocked, or resolves outside the memory directory.
    """
    path = os.path.realpath(os.path.join(context.paths.root, STATE_NOTES_FILE))
    # A symlink in a cloned repository could point to any file.
    if not (
        is_memory_path(path, context.paths.root) and os.path.isfile(path)
    ) or context.loaded_policy.evaluator.is_blocked_path(path):
        return None
    with open_text_file(path) as file:
        text = mask_credentials(
            file.read(2 * _MAX_NOTES_LENGTH), context.loaded_policy.secrets.get_values()
        ).strip()
    truncation_note = (
        "\n[Truncated: read the file for the rest.]" if len(text) > _MAX_NOTES_LENGTH else ""
    )
    notes = escape_multiline_text(text[:_MAX_NOTES_LENGTH])
    return (
        HookResponse(
            context=f"Notes from earlier work, in {STATE_NOTES_FILE}:\n{notes}{truncation_note}"
        )
        if text
        else None
    )


def handle_post_tool_event(context: GateContext) -> HookResponse | None:
    """Return a reminder to write the notes file if token usage has reached `context_share`.

    Return None below the threshold, for a subagent, if the context window size is unknown, or if a
    reminder was already sent since the last compaction.
    """
    event = context.event
    if event.subagent or not event.context_window:
        return None
    usage = read_token_usage(event.transcript)
    if (
        usage.context_tokens
        < context.loaded_policy.policy.gates.consolidate.context_share * event.context_window
    ):
        return None
    with context.session.update_state(ConsolidationState) as state:
        if state.reminded_compaction_count == usage.compaction_count:
            return None
        state.reminded_compaction_count = usage.compaction_count
    return HookResponse(
        context=f"harnessd: the context is {usage.context_tokens / event.context_window:.0%} full "
        "and will be compacted. "
        f"Write {STATE_NOTES_FILE} now ({_NOTES_DESCRIPTION}); it is added to the context "
        "after compaction."
    )


def handle_stop_event(context: GateContext) -> HookResponse | None:
    """Block the Stop event once if the notes or the current task are older than the last change."""
    session, root = context.session, context.paths.root
    last_stop_at = session.get_state(TurnState).last_allowed_stop_at
    if session.get_state(ConsolidationState).blocked_after_stop_at == last_stop_at:
        return None
    if is_runner_session(session.trail, root, context.event.env):
        return None
    if not (changes := list_changes_since_stop(context)):
        return None
    last_call = changes[-1].last_call
    changed_at = last_call.started_at or last_call.recorded_at
    notes_path = os.path.join(root, STATE_NOTES_FILE)
    required_updates = []
    if notes_path not in last_call.changed_paths and not (
        os.path.isfile(notes_path) and os.path.getmtime(notes_path) >= changed_at
    ):
        required_updates.append(f"{STATE_NOTES_FILE} ({_NOTES_DESCRIPTION})")
    if (task := find_current_task(root)) and task.updated_at.timestamp() < int(changed_at):
        required_updates.append(
            f"the task (`harnessd task verify {task.id}`, or `harnessd task edit {task.id} "
            "--note TEXT`)"
        )
    if not required_updates:
        return None
    with session.update_state(ConsolidationState) as state:
        state.blocked_after_stop_at = last_stop_at
    return HookResponse(
        decision="deny",
        reason=f"{format_changed_files(changes)} changed. Update {' and '.join(required_updates)} "
        "(gates.consolidate).",
    )


GATE: GateHandlers = {
    "session_start": handle_session_start_event,
    "post_tool": handle_post_tool_event,
    "stop": handle_stop_event,
}
