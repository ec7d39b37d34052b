"""Turn a shim's request into the response bytes for its host."""

import contextlib
import json
import logging
import os
import time
from typing import cast

import msgspec

from harnessd.daemon.deduplication import EventDeduplicator
from harnessd.daemon.error_log import describe_error
from harnessd.daemon.project_registry import ProjectRegistry
from harnessd.daemon.status import DaemonStatistics
from harnessd.engine.overrides import find_pause_expiry
from harnessd.engine.pipeline import handle_event
from harnessd.engine.probes import handle_probe
from harnessd.engine.project import ProjectRuntime
from harnessd.hosts.base import HookMetadata
from harnessd.hosts.claude_config import MCP_HOST, list_missing_mcp_servers
from harnessd.hosts.registry import HOST_ADAPTERS
from harnessd.hosts.user_install import rename_stale_marker_file
from harnessd.model.events import Event, EventKind
from harnessd.model.hosts import MESSAGE_PREFIX
from harnessd.model.probes import PROBE_SESSION, is_probe_event
from harnessd.model.verdicts import HookResponse
from harnessd.shims import fallback
from harnessd.support.text import escape_control_characters
from harnessd.trail.records import DecisionRecord
from harnessd.trail.store import Trail


class RequestHandler:
    """Decodes each event, passes it to its project's engine, and encodes the response."""

    def __init__(self, state_directory: str) -> None:
        self.trail = Trail(state_directory)
        self._projects = ProjectRegistry(os.path.realpath(state_directory), self.trail)
        self._statistics = DaemonStatistics()
        self._deduplicator = EventDeduplicator()

    def handle_request(
        self, kind: str, host: str, project_root: str, env: dict[str, str], payload: bytes
    ) -> bytes:
        """Return the response to one request, or the shim's fallback response on an error."""
        if kind == "ping":
            return b""
        if kind == "status":
            return msgspec.json.encode(self._statistics.build_status(self._projects, self.trail))
        hook = HookMetadata(cast(EventKind, kind), host, project_root, env)
        is_probe = False
        try:
            try:
                event = HOST_ADAPTERS[host].decode_event(_replace_lone_surrogates(payload), hook)
            except (ValueError, RecursionError) as error:
                return self._handle_request_error(
                    hook,
                    payload,
                    f"the event is malformed ({escape_control_characters(str(error), 200)})",
                )
            is_probe = is_probe_event(event)
            response = (
                self._evaluate_probe(event, hook) if is_probe else self._dispatch_event(event, hook)
            )
            return HOST_ADAPTERS[event.host].encode_response(event, response)
        except Exception as error:
            logging.exception("an event could not be handled")
            cause = f"it hit a bug ({describe_error(error, self.get_secrets())})"
            return self._handle_request_error(hook, payload, cause, should_record=not is_probe)

    def get_secrets(self) -> set[str]:
        """Return the open projects' secret values. Error handlers call this, so it never raises."""
        secrets: set[str] = set()
        for project in self._projects.list_projects():
            with contextlib.suppress(Exception):
                secrets |= project.policy_loader.load_current_policy().secrets.get_values()
        return secrets

    def _evaluate_probe(self, event: Event, hook: HookMetadata) -> HookResponse:
        paths = self._projects.find_project_paths(hook, event.cwd)
        if not paths:
            return HookResponse()
        # A bug in opening the real trail must fail the probe too.
        find_pause_expiry(self.trail, paths.root)
        return handle_probe(paths, event)

    def _dispatch_event(self, event: Event, hook: HookMetadata) -> HookResponse:
        if event.session == PROBE_SESSION:  # not a probe, so `exclude_probes` must not match it
            event = msgspec.structs.replace(event, session=f"{PROBE_SESSION}-agent")
        started_at = time.perf_counter()
        project = self._projects.get_or_open_project(hook, event.cwd)
        if not project:
            return HookResponse()
        if event.kind == "session_start":
            rename_stale_marker_file(project.paths, hook.env)

        def compute_response() -> HookResponse:
            response = handle_event(project, event)
            self._statistics.record_event(
                project.paths.root, event, response, time.perf_counter() - started_at
            )
            return (
                _add_missing_server_notice(response, project, event)
                if event.kind == "session_start"
                else response
            )

        return self._deduplicator.get_or_compute_response(event, hook, compute_response)

    def _handle_request_error(
        self, hook: HookMetadata, payload: bytes, cause: str, *, should_record: bool = True
    ) -> bytes:
        try:
            if should_record:
                self._record_failure(hook, cause)
        except Exception as error:
            logging.exception("the error handler failed")
            cause += f", and recording that failed ({describe_error(error, self.get_secrets())})"
        return fallback.build_error_response(hook.kind, hook.host, payload, RuntimeError(cause))

    def _record_failure(self, hook: HookMetadata, cause: str) -> None:
        if hook.project_root and (
            project := self._projects.get_or_open_project(hook, hook.project_root)
        ):
            decision_record = DecisionRecord(
                project=project.paths.root,
                event=hook.kind,
                decision="allow",
                rule="error",
                reason=cause,
            )
            if hook.kind == "pre_tool":
                decision_record.decision = (
                    "ask" if hook.host in fallback.HOSTS_THAT_CAN_ASK else "deny"
                )
            decision_record.host = hook.host
            project.record_decision(decision_record)


def _replace_lone_surrogates(payload: bytes) -> bytes:
    """Return the JSON `payload` with unpaired UTF-16 surrogates replaced by `?`.

    A JavaScript host sends an unpaired surrogate when it truncates text inside an emoji, and
    msgspec rejects unpaired surrogates.
    """
    if b"\\ud" not in payload:
        return payload
    return json.dumps(json.loads(payload), ensure_ascii=False).encode(errors="replace")


def _add_missing_server_notice(
    response: HookResponse, project: ProjectRuntime, event: Event
) -> HookResponse:
    """Return `response`, with a notice if a required MCP server is not registered."""
    if event.host != MCP_HOST:
        return response
    mcp = project.policy_loader.load_current_policy().policy.mcp
    missing_names = list_missing_mcp_servers(project.paths, event.env, mcp.required_servers)
    if not missing_names:
        return response
    advice = mcp.message or "`harnessd install` registers those that have a URL."
    warning = escape_control_characters(
        f"these MCP servers are not registered: {', '.join(missing_names)}. {advice}"
    )
    notice = f"{response.notice}\n{MESSAGE_PREFIX}{warning}".strip()
    return msgspec.structs.replace(response, notice=notice)
