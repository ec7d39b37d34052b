"""The `checks` gate: runs the policy's check commands at the end of a turn that changed files."""

import os
import time

import msgspec
from msgspec import field

from harnessd.credentials.redaction import mask_credentials, redact_command
from harnessd.gates.base import GateContext, GateHandlers
from harnessd.gates.shared.subprocesses import run_gate_subprocess
from harnessd.gates.shared.turn_state import ChangedFile, list_changes_since_stop
from harnessd.model.verdicts import HookResponse
from harnessd.policy.sections.gates import CheckCommand
from harnessd.support.files import find_file_stamp
from harnessd.support.hashing import compute_hash
from harnessd.tasks.result_parser import strip_color_codes
from harnessd.trail.records import Fact, SessionState
from harnessd.workspace.path_patterns import PathPatternList

_TOTAL_TIMEOUT_SECONDS = 540  # the shim's timeout for a Stop event is 600 s
_MAX_OUTPUT_BYTES = 1 << 15
_MAX_SHOWN_CHARACTERS = 2000
_START_FAILURE_EXIT_CODES = (126, 127)


class CheckRunRecord(Fact, kw_only=True):
    storage_key = "Checked"

    command: str
    has_passed: bool = field(default=False, name="passed")


class PassedCheckState(SessionState):
    storage_key = "PassedChecks"

    # One hash per passed run, of the command and the changed files.
    input_hashes: list[str] = field(default_factory=list, name="digests")


def handle_stop_event(context: GateContext) -> HookResponse | None:
    """Run each check command that matches a changed file. Block the Stop event if one fails.

    A command that has already passed for the same changes is skipped. A command that cannot start
    produces only a notice.
    """
    commands = context.loaded_policy.policy.gates.checks.commands
    changes = list_changes_since_stop(context) if commands else []
    deadline = time.monotonic() + _TOTAL_TIMEOUT_SECONDS
    failures, notices = [], []
    for check in commands:
        patterns = PathPatternList(check.when, context.paths.home)
        matching_changes = [
            change
            for change in changes
            if not check.when or patterns.matches_path(change.path, _get_checkout_root(change))
        ]
        for checkout_root in dict.fromkeys(map(_get_checkout_root, matching_changes)):
            if (
                _hash_check_inputs(check, checkout_root, changes)
                not in context.session.get_state(PassedCheckState).input_hashes
            ):
                response = _run_check(
                    check,
                    checkout_root,
                    changes,
                    context,
                    min(check.timeout, deadline - time.monotonic()),
                )
                failures.append(response.reason)
                notices.append(response.notice)
    reason, notice = ("\n".join(filter(None, texts)) for texts in (failures, notices))
    return HookResponse(decision="deny" if reason else "allow", reason=reason, notice=notice)


def _run_check(
    check: CheckCommand,
    checkout_root: str,
    changes: list[ChangedFile],
    context: GateContext,
    timeout_seconds: float,
) -> HookResponse:
    """Run `check` in `checkout_root`, record the result, and return it as a response.

    The response is empty on a pass, has a `notice` if the command could not start, and has a
    `reason` on a failure or timeout.
    """
    secrets = context.loaded_policy.secrets.get_values()
    redacted_command = redact_command(" ".join(check.run.split()), secrets)[:200]
    result = run_gate_subprocess(
        ["/bin/sh", "-c", check.run],
        context,
        cwd=checkout_root,
        timeout_seconds=max(timeout_seconds, 0.1),
        max_output_bytes=_MAX_OUTPUT_BYTES,
    )
    context.session.record_fact(
        CheckRunRecord(command=redacted_command, has_passed=result.exit_code == 0)
    )
    if result.exit_code == 0:
        with context.session.update_state(PassedCheckState) as state:
            state.input_hashes = [
                *state.input_hashes[-50:],
                _hash_check_inputs(check, checkout_root, changes),
            ]
        return HookResponse()
    output = (
        mask_credentials(strip_color_codes(result.text), secrets)
        .strip()[-_MAX_SHOWN_CHARACTERS:]
        .replace("\r", "")
    )
    if result.exit_code in _START_FAILURE_EXIT_CODES:  # the agent cannot fix the policy
        return HookResponse(
            notice=f"The check `{redacted_command}` could not be started, so nothing was checked: "
            f"{output[-200:]}"
        )
    outcome = (
        f"did not finish in {timeout_seconds:.3g} s"
        if result.exit_code is None
        else f"failed with exit code {result.exit_code}"
    )
    return HookResponse(
        reason=f"The check `{redacted_command}` {outcome}. "
        f"Fix what it reports (gates.checks).\n{output}".strip()
    )


def _get_checkout_root(change: ChangedFile) -> str:
    """Return the root of the project or worktree that contains `change`."""
    return os.path.normpath(change.path.removesuffix(change.relative_path))


def _hash_check_inputs(check: CheckCommand, checkout_root: str, changes: list[ChangedFile]) -> str:
    file_stamps = sorted((change.path, find_file_stamp(change.path)) for change in changes)
    return compute_hash(msgspec.msgpack.encode([check.run, checkout_root, file_stamps]), 16)


GATE: GateHandlers = {"stop": handle_stop_event}
