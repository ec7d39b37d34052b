"""Run headless agent sessions within a run's limits."""

import itertools
import math
import os
import tempfile
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from harnessd.model.filesystem import ProjectPaths
from harnessd.runner.output_parser import AgentOutputParser
from harnessd.runner.process_reaper import kill_run_processes
from harnessd.runner.providers import Provider, SessionRequest, get_shell_safe_temp_directory
from harnessd.runner.run_log import RunLog
from harnessd.support.errors import HarnessError
from harnessd.support.process import run_process
from harnessd.tasks.run_lock import RUN_TOKEN_VARIABLE
from harnessd.trail.store import Trail

# Exponential backoff for a rate limit that states no delay.
_INITIAL_RETRY_DELAY_SECONDS = 30
_MAX_RETRY_DELAY_SECONDS = 900
_MAX_TOTAL_RETRY_DELAY_SECONDS = 24 * 3600


class RunLimitError(HarnessError):
    exit_code = 3


@dataclass(frozen=True)
class RunLimits:
    max_sessions: int
    session_timeout_seconds: float
    run_timeout_seconds: float = math.inf
    max_tokens: float = math.inf


@dataclass
class AgentSessionRunner:
    provider: Provider
    paths: ProjectPaths
    working_directory: str
    trail: Trail
    run_log: RunLog
    limits: RunLimits
    env: Mapping[str, str]
    requires_hook_events: bool
    session_count: int = 0
    token_count: int = 0

    def __post_init__(self) -> None:
        self._deadline = time.monotonic() + self.limits.run_timeout_seconds

    def require_session_quota(self) -> None:
        if self.session_count >= self.limits.max_sessions:
            raise RunLimitError(
                f"Reached the limit of {self.session_count} sessions (--max-sessions). "
                "Rerun the command to continue."
            )
        self.require_budget()

    def run_session(self, kind: str, prompt: str, title: str) -> str:
        """Run one session with `prompt`, and return its error message, or an empty string.

        After a rate limit, wait and retry without counting another session. Raise RunLimitError at
        a limit of the run, and HarnessError if the agent cannot start or required hook events are
        missing.
        """
        self.session_count += 1
        self.run_log.report_progress(f"Session {self.session_count}: {title}")
        total_delay_seconds = 0.0
        for attempt in itertools.count():
            parser = AgentOutputParser()
            started_at = time.time()
            try:
                error_message = self._run_agent_process(kind, prompt, parser, started_at)
            finally:
                self.token_count += parser.token_count
                kill_run_processes(self.env[RUN_TOKEN_VARIABLE])
                self.run_log.mask_new_secrets()
            if not error_message or (delay_seconds := parser.find_retry_delay_seconds()) is None:
                break
            if delay_seconds:
                delay_seconds = max(delay_seconds, 1)
            else:
                delay_seconds = min(
                    _INITIAL_RETRY_DELAY_SECONDS << attempt, _MAX_RETRY_DELAY_SECONDS
                )
            total_delay_seconds += delay_seconds
            if (
                total_delay_seconds > _MAX_TOTAL_RETRY_DELAY_SECONDS
                or time.monotonic() + delay_seconds > self._deadline
            ):
                raise RunLimitError(
                    "The rate limit lasts longer than the run may wait. "
                    "Rerun the command to continue."
                )
            self.run_log.report_progress(f"  Rate limited; waiting {delay_seconds:.0f} s.")
            time.sleep(delay_seconds)
        self._require_hook_events(started_at, error_message)
        return error_message

    def _run_agent_process(
        self, kind: str, prompt: str, parser: AgentOutputParser, started_at: float
    ) -> str:
        has_checked_hooks = False

        def handle_output(chunk: bytes) -> None:
            nonlocal has_checked_hooks
            self.run_log.append_lines(parser.feed_chunk(chunk))
            # The model has responded, so the host's hooks must have run.
            if parser.token_count and not has_checked_hooks:
                self._require_hook_events(started_at, "")
                has_checked_hooks = True
            self.require_budget(parser.token_count)
            self.run_log.report_heartbeat(
                f"  working: {time.time() - started_at:.0f} s, {parser.token_count} tokens"
            )

        timeout_seconds = min(
            self.limits.session_timeout_seconds, self._deadline - time.monotonic()
        )
        with tempfile.TemporaryDirectory(
            prefix="harnessd-", dir=get_shell_safe_temp_directory(os.environ)
        ) as temp_directory:
            (prompt_file := Path(temp_directory, "prompt.md")).write_bytes(os.fsencode(prompt))
            launch = self.provider.build_launch_command(
                SessionRequest(
                    self.working_directory, prompt, str(prompt_file), kind, self.session_count
                ),
                self.env,
            )
            env, stdin = {**self.env, **launch.env}, os.fsencode(launch.stdin)
            process = run_process(
                launch.argv,
                cwd=launch.cwd,
                timeout_seconds=timeout_seconds,
                env=env,
                stdin=stdin,
                max_output_bytes=500,
                on_output=handle_output,
            )
        self.run_log.append_lines(parser.feed_chunk(b"\n"))
        if process.exit_code == 127:
            raise HarnessError(
                f"{self.provider.name} could not be started: {process.text.strip()}. "
                "Check the provider."
            )
        if process.exit_code is None:
            self.require_budget()
            parser.last_error_lines.clear()
            return f"it timed out after {timeout_seconds:g} s (--session-minutes)"
        detail = f": {parser.last_error_lines[-1][:200]}" if parser.last_error_lines else ""
        return (
            f"it failed with exit code {process.exit_code}{detail}"
            if process.exit_code or parser.has_failed
            else ""
        )

    def require_budget(self, pending_token_count: int = 0) -> None:
        """Raise RunLimitError if the run has reached its token limit or time limit.

        `pending_token_count` is added to the tokens already counted.
        """
        if self.token_count + pending_token_count >= self.limits.max_tokens:
            raise RunLimitError(
                "Reached the token limit (--max-tokens) at "
                f"{self.token_count + pending_token_count} tokens. Rerun the command to continue."
            )
        if time.monotonic() >= self._deadline:
            raise RunLimitError(
                "Reached the time limit (--max-minutes). Rerun the command to continue."
            )

    def _require_hook_events(self, started_at: float, error_message: str) -> None:
        """Raise HarnessError if hook events are required and none arrived since `started_at`."""
        recent_records = itertools.takewhile(
            lambda record: record.ts >= started_at, self.trail.iter_decisions(self.paths.root)
        )
        if self.requires_hook_events and not any(
            record.host == self.provider.name for record in recent_records
        ):
            raise HarnessError(
                self.run_log.mask_secrets(
                    f"{self.provider.name} sent harnessd no "
                    f"event{error_message and f' ({error_message})'}, "
                )
                + "so it was not guarded. `harnessd doctor` says why; --unguarded runs it anyway."
            )
