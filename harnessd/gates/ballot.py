"""The `ballot` gate: prevents the agent from answering its own ballot.

The agent may show the ballot's URL to the user, and open it in the user's browser.
"""

import json
import re
from collections.abc import Iterator

from msgspec import field

from harnessd.ballot.server_registry import (
    BALLOT_URL_PREFIX,
    get_ballot_registry_store,
    list_ballot_ports,
)
from harnessd.gates.base import GateContext, GateHandlers
from harnessd.gates.shared.predicted_content import list_predicted_contents
from harnessd.gates.shared.steps import is_wrapper_step
from harnessd.model.analysis import Step
from harnessd.model.effects import Copy, Link, PowerUse, Write
from harnessd.model.tool_calls import External, FetchUrl, RunShell
from harnessd.model.values import UNKNOWN, make_absolute_path
from harnessd.model.verdicts import HookResponse
from harnessd.support.paths import get_basename
from harnessd.trail.records import SessionState
from harnessd.workspace.source_files import is_source_file
from harnessd.workspace.virtual_filesystem import VirtualFileSystem

_DISPLAY_ONLY_PROGRAM_PATTERN = re.compile(
    "echo|printf|cat|head|tail|[ef]?grep|rg|sed|cut|tee|wc|ls|rm|mv|cp|jq|test|\\[|true|sleep|cd"
    "|lsof|ss|netstat|ps|kill"
    "|git|harnessd|open|xdg-open|wslview|sensible-browser|notify-send|pbcopy|xclip|wl-copy"
)
_LOOPBACK_REGEX = r"localhost|\b127(?:\.\d+){1,3}|0\.0\.0\.0|::1|//0:|host\.docker\.internal"
_EXPANSION_REGEX = r"(?:\$\([^()]{0,200}\)|\$\{\w+\}|\$\w++)"
_EXPANDED_ADDRESS_PATTERN = re.compile(
    rf"(?:{_LOOPBACK_REGEX})\]?:{_EXPANSION_REGEX}(?:/?{_EXPANSION_REGEX}|/answers\b)",
    re.IGNORECASE,
)
_DISPLAY_COMMAND_PATTERN = re.compile(
    r"(?:^|(?<=[;&\n]))[ \t]*+(?:nohup )?(?:echo|printf|open|xdg-open) [^|;&\n>]*+(?![|>])"
)
_HTTP_CLIENT_PREFIXES = ("curl", "wget", "http", "xh", "python", "node", "ruby", "perl")
_BROWSER_TOOL_PATTERN = re.compile(
    "browser|chrom|playwright|puppeteer|selenium|computer|firefox|safari", re.IGNORECASE
)
_BROWSER_ACTION_PATTERN = re.compile(
    "click|type|fill|press|select|eval|script|run|computer|form|check|drag|submit", re.IGNORECASE
)
_MAX_SCANNED_FILES = 50
_OPEN_BALLOT_REMEDY = (
    "Give the user its address, and wait for the `harnessd ballot` command to end."
)


class BallotBrowserState(SessionState):
    storage_key = "BrowsersOnBallot"

    # By MCP server: the ports of the ballots that were open when it loaded a ballot page.
    ports_by_server: dict[str, list[int]] = field(default_factory=dict, name="ports")


def handle_pre_tool_event(context: GateContext) -> HookResponse | None:
    """Deny a call that may write a ballot's answers file or send a request to an open ballot.

    An action in a browser that has loaded the ballot counts as a request. Return None for any other
    call.
    """
    if _would_write_answers(context):
        return _build_denial(
            "write a ballot's answers file", "The answers come from the user's own submission."
        )
    ports = list_ballot_ports(context.paths.root)
    # The URL path also identifies a ballot that was started from another directory.
    has_path = context.has_request_type(
        RunShell, FetchUrl, External
    ) and f"/{BALLOT_URL_PREFIX}/" in str(context.event.call)
    if not (ports or has_path or any(map(_is_ballot_server_step, context.analysis.steps))):
        return None
    if any(_has_ballot_address(text, ports) for text in _iter_request_texts(context)):
        return _build_denial("reach an open ballot", _OPEN_BALLOT_REMEDY)
    if _has_unresolved_destination(context):
        return _build_denial(
            "send data to an address that may be an open ballot", "Write the address out in full."
        )
    server, _, tool = (
        context.event.call.name.rpartition("__") if context.event.call else ("", "", "")
    )
    if _BROWSER_ACTION_PATTERN.search(tool) and set(ports) & set(
        context.session.get_state(BallotBrowserState).ports_by_server.get(server, ())
    ):
        return _build_denial("act in a browser that shows an open ballot", _OPEN_BALLOT_REMEDY)
    return None


def handle_post_tool_event(context: GateContext) -> None:
    """Record a browser tool's MCP server if the tool's result contains an open ballot's URL.

    A later click call has no URL argument, so only the MCP server name links it to the ballot page.
    """
    call, result = context.event.call, context.event.result
    if not (
        call
        and result
        and _BROWSER_TOOL_PATTERN.search(call.name)
        and (ports := list_ballot_ports(context.paths.root))
    ):
        return
    if _has_ballot_address(f"{result.text} {result.response}", ports):
        with context.session.update_state(BallotBrowserState) as state:
            state.ports_by_server[call.name.rpartition("__")[0]] = ports


def _build_denial(action: str, remedy: str) -> HookResponse:
    return HookResponse(
        decision="deny",
        reason=f"This would {action}, which only the user may answer (gates.ballot). {remedy}",
    )


def _is_ballot_server_step(step: Step) -> bool:
    is_ballot = step.argv[1:2] == ("ballot",) and get_basename(step.argv[0]) == "harnessd"
    return is_ballot and not {"--check", "--list", "--help", "-h"} & set(step.argv)


def _would_write_answers(context: GateContext) -> bool:
    """Return whether anything but the ballot server would write a ballot's answers file."""
    registry = (
        get_ballot_registry_store(context.paths.root).read_cached_value()
        if context.policy_result.written_paths
        else None
    )
    if not (
        registry
        and (answer_files := set(registry.answer_files) & set(context.policy_result.written_paths))
    ):
        return False
    filesystem = VirtualFileSystem(context.paths)
    for step in context.analysis.steps:
        for effect in step.effects:
            if (
                isinstance(effect, Write)
                and _is_ballot_server_step(step)
                and not effect.is_redirect
            ):
                continue
            path = (
                effect.target
                if isinstance(effect, Copy)
                else effect.path
                if isinstance(effect, Write | Link)
                else ""
            )
            if path and filesystem.resolve_path(path) in answer_files:
                return True
    return False


def _has_ballot_address(text: str, ports: list[int]) -> bool:
    """Return whether `text` has a ballot URL path, or a loopback address and one of `ports`."""
    if re.search(rf"/{BALLOT_URL_PREFIX}/[0-9a-f]{{32}}", text):
        return True
    has_port = any(re.search(rf"(?<![\w.]){port}(?!\w)", text) for port in ports)
    return has_port and bool(re.search(rf"{_LOOPBACK_REGEX}|(?<!\S):\d", text, re.IGNORECASE))


def _iter_request_texts(context: GateContext) -> Iterator[str]:
    """Yield each text that the call passes to a program or tool that could send a request."""
    call = context.event.call
    for request in call.requests if call else ():
        if isinstance(request, FetchUrl):
            yield request.url
        elif (
            isinstance(request, External)
            and call
            and (_BROWSER_TOOL_PATTERN.search(call.name) or _is_http_tool(request))
        ):
            yield json.dumps(request.arguments, default=str)
    yield from (
        file.after
        for file in list_predicted_contents(context)
        if is_source_file(get_basename(file.path))
    )
    steps = context.analysis.steps
    wrapper_indexes = {
        step.parent_index
        for step in steps
        if step.parent_index is not None and is_wrapper_step(steps[step.parent_index], step)
    }
    active_steps = [
        step
        for index, step in enumerate(steps)
        if step.argv and index not in wrapper_indexes and not _is_display_only_step(step)
    ]
    if not (active_steps or "/dev/tcp/" in context.command_text):
        return
    # The command text includes heredocs, pipes and redirects.
    yield _DISPLAY_COMMAND_PATTERN.sub("", context.command_text)
    yield from (" ".join(step.argv) for step in active_steps)
    argument_paths = (
        make_absolute_path(step.cwd, argument)
        for step in active_steps
        for argument in step.argv
        if len(argument) < 1000
    )
    filesystem = VirtualFileSystem(context.paths)
    for path in [path for path in dict.fromkeys(argument_paths) if UNKNOWN not in path][
        :_MAX_SCANNED_FILES
    ]:
        if filesystem.get_kind(path) == "file" and (content := filesystem.read_content(path)):
            yield content.text


def _is_http_tool(request: External) -> bool:
    """Return whether `request` has an argument named like a URL, host, command or script.

    These names suggest that the tool can send an HTTP request. A messaging tool, by contrast, can
    quote the ballot URL without requesting it.
    """
    names = request.arguments if isinstance(request.arguments, dict) else ()
    return any(
        re.search("ur[li]|address|endpoint|host|command|code|script", str(name), re.IGNORECASE)
        for name in names
    )


def _is_display_only_step(step: Step) -> bool:
    return bool(_DISPLAY_ONLY_PROGRAM_PATTERN.fullmatch(get_basename(step.argv[0])))


def _has_unresolved_destination(context: GateContext) -> bool:
    """Return whether an HTTP client would contact an unresolved address that may be a ballot."""
    client_steps = [
        step
        for step in context.analysis.steps
        if step.argv and get_basename(step.argv[0]).startswith(_HTTP_CLIENT_PREFIXES)
    ]
    power_uses = (
        effect for step in client_steps for effect in step.effects if isinstance(effect, PowerUse)
    )
    if any(
        power_use.power == "network.send" and power_use.host is None for power_use in power_uses
    ):
        return True
    return any(UNKNOWN in "".join(step.argv) for step in client_steps) and bool(
        _EXPANDED_ADDRESS_PATTERN.search(context.command_text)
    )


GATE: GateHandlers = {"pre_tool": handle_pre_tool_event, "post_tool": handle_post_tool_event}
