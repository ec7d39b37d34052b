"""Send a probe command through an installed hook, and check the decision."""

import json
from collections.abc import Callable
from typing import Any

from harnessd.install.hosts.base import Diagnostic
from harnessd.install.hosts.hook_command import get_hook_timeout_seconds
from harnessd.install.target import InstallTarget
from harnessd.model.probes import ORDINARY_COMMAND, PROBE_SESSION, parse_probe_reason
from harnessd.support.json_objects import (
    InvalidJsonError,
    parse_json_object,
)
from harnessd.support.process import run_process

# Takes a command, a working directory and a session id, and returns the host's payload.
ShellPayloadBuilder = Callable[[str, str, str], dict[str, Any]]
_DECISION_KEYS = ("permissionDecision", "decision", "permission")
_REASON_KEYS = ("permissionDecisionReason", "reason", "user_message")


def run_hook_probe(
    target: InstallTarget,
    host: str,
    display_name: str,
    hook_command: str | None,
    command: str,
    build_payload: ShellPayloadBuilder,
) -> Diagnostic | None:
    """Run `hook_command` on a payload for `command`; return a diagnostic, or None on success.

    The probe fails if the hook cannot run or returns the wrong decision, or if `hook_command` is
    None (no hook is installed).
    """
    install_command = f"`harnessd install{' --user' if target.is_user_wide else ''} --host {host}`"
    if not hook_command:
        return Diagnostic(
            f"No hook for tool calls is installed for {display_name}.", f"Run {install_command}."
        )
    root = target.paths.root
    env = {**target.env, "CLAUDE_PROJECT_DIR": root, "CURSOR_PROJECT_DIR": root}
    stdin = json.dumps(build_payload(command, root, PROBE_SESSION)).encode()
    result = run_process(
        ["/bin/sh", "-c", hook_command],
        cwd=target.root,
        timeout_seconds=get_hook_timeout_seconds("pre_tool"),
        env=env,
        stdin=stdin,
    )
    try:
        response = parse_json_object(result.text) if result.exit_code == 0 else None
    except InvalidJsonError:
        response = None
    if response is None:
        status = "it timed out" if result.exit_code is None else f"exit status {result.exit_code}"
        cause = result.text.strip().partition("\n")[0] or status
        return Diagnostic(
            f"The installed hook of {display_name} cannot run: {cause}", f"Run {install_command}."
        )
    response = response.get("hookSpecificOutput", response)
    decision = next((response[key] for key in _DECISION_KEYS if key in response), "allow")
    reason_text = next((str(response[key]) for key in _REASON_KEYS if key in response), "")
    rule, reason = parse_probe_reason(reason_text)
    if _is_expected_decision(command, decision, rule):
        return None
    cause = "it allowed the call" if decision == "allow" else reason or decision
    problem = f"The hook of {display_name} gave the wrong decision for `{command}`: {cause}"
    return Diagnostic(problem, f"Run `harnessd stop` and {install_command}.")


def _is_expected_decision(command: str, decision: str, rule: str) -> bool:
    """Return whether `decision` by `rule` is correct for the probe `command`.

    `rule` is empty unless the daemon made the decision. The user's rules may deny any command.
    """
    if command == ORDINARY_COMMAND:
        return decision == "allow" or rule == "denylist" or rule.startswith("rules.")
    return decision == "deny" and (rule == "denylist" or rule.startswith("never."))
