"""The `closeout` gate: requires a summary at the end of a turn that changed files."""

import re

from harnessd.gates.base import GateContext, GateHandlers
from harnessd.gates.shared.turn_state import (
    TurnState,
    format_changed_files,
    list_changes_since_stop,
)
from harnessd.model.verdicts import HookResponse
from harnessd.tasks.run_lock import is_runner_session

_CODE_BLOCK_PATTERN = re.compile(r"^ *(```|~~~).*?(?:^ *\1|\Z)", re.MULTILINE | re.DOTALL)


def handle_stop_event(context: GateContext) -> HookResponse | None:
    """Block the Stop event if files changed and the final message lacks required sections.

    The sections are configured in `gates.closeout.sections`. Return None if the turn changed no
    files, the message is empty or has every section, or this is a runner session.
    """
    sections = context.loaded_policy.policy.gates.closeout.sections
    message = context.event.last_message
    # An empty message means that the host did not send the agent's text.
    if (
        not message
        or _has_required_sections(message, sections)
        or is_runner_session(context.session.trail, context.paths.root, context.event.env)
    ):
        return None
    prompted_at = context.session.get_state(TurnState).last_prompt_at
    changes = [
        change
        for change in list_changes_since_stop(context)
        if change.last_call.recorded_at >= prompted_at
    ]
    if not changes:
        return None
    labels = ", ".join(f"`{section}:`" for section in sections)
    return HookResponse(
        decision="deny",
        reason=f"This turn changed {format_changed_files(changes)}. End your reply with {labels}, "
        "in this order, "
        "each at the start of a line and followed by a few words (gates.closeout).",
    )


def _has_required_sections(message: str, sections: list[str]) -> bool:
    """Return whether `message` has the labels in `sections`, in order, followed by text.

    A label may be a heading, a bullet or bold text, in any letter case.
    """
    remaining_text = _CODE_BLOCK_PATTERN.sub("", message.replace("\r\n", "\n"))
    for section in sections:
        name = re.escape(section.strip().rstrip(":"))
        label_regex = (
            rf"^(?:[^\w\n]|[_\d]){{0,12}}{name}(?: steps?)?[*_ ]{{0,4}}(?::|$| [-\u2013\u2014] )"
        )
        if not (match := re.search(label_regex, remaining_text, re.MULTILINE | re.IGNORECASE)):
            return False
        remaining_text = remaining_text[match.end() :]
    return not sections or bool(re.search(r"\w", remaining_text))


GATE: GateHandlers = {"stop": handle_stop_event}
