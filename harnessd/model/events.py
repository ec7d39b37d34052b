"""What a host tells harnessd."""

from typing import Any, Literal

from msgspec import Struct

from harnessd.model.tool_calls import ToolCall

EventKind = Literal[
    "session_start",
    "prompt",
    "pre_tool",
    "post_tool",
    "stop",
    "config_change",
    "subagent_stop",
    "other",
]


class ToolResult(Struct, frozen=True):
    text: str  # what the tool printed
    has_failed: bool = False
    exit_code: int | None = None  # None: the host did not say, or the command still runs
    background_id: str = ""  # the id of work that goes on after the call
    response: Any = None  # the host's own shape, where the host lets it be replaced


class Event(Struct, frozen=True, kw_only=True):
    kind: EventKind
    name: str  # as the host calls it
    host: str
    session: str
    cwd: str
    transcript: str | None = None
    context_window: int | None = None
    model: str = ""
    subagent: str | None = None
    deduplication_key: str = (
        ""  # tells equal events apart, where every hook that the host starts is given the same
    )
    can_ask: bool = True
    env: dict[str, str] = {}  # the few variables that the shim passes on

    source: str = ""  # session_start: startup, resume, clear or compact
    prompt: str = ""
    is_from_user: bool = True  # prompt: False for text that the host or a hook made
    call: ToolCall | None = None  # for a prompt: the files that it attaches
    result: ToolResult | None = None
    last_message: str = ""  # stop
    is_continuation: bool = False  # stop: a stop hook has already sent the agent back in this turn
    has_background_work: bool = False  # stop
    scheduled_prompts: tuple[
        str, ...
    ] = ()  # stop: prompts that the agent has set to come back later
    disables_hooks: bool = (
        False  # config_change: the new settings would switch harnessd's hooks off
    )
