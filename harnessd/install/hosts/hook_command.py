"""The shell command that a host runs for an event."""

import json
import shlex
import sys

from harnessd.install.target import InstallTarget
from harnessd.model.hosts import HOOK_MARKER
from harnessd.shims import fallback, forward
from harnessd.support.locations import PACKAGE_DIRECTORY, compute_path_hash

# Has an effect only while a shim cannot run, so it cannot disable a working install. The user can
# create it without harnessd.
FAIL_OPEN_MARKER = ".config/harnessd/unhooked"
# These two messages are part of the installed command text, which must not change.
_UNAVAILABLE_MESSAGE = (
    "harnessd cannot run, so tool calls are refused. "
    "To repair it, reinstall harnessd and run harnessd install."
)
_RECOVERY_HINT = f"To work without it, run this in a terminal: `mkdir -p ~/{FAIL_OPEN_MARKER}`"
_TIMEOUT_MARGIN_SECONDS = 20


def get_hook_timeout_seconds(shim: str) -> int:
    """Return the host's hook timeout for `shim`: the shim's own timeout plus a margin.

    The margin lets the shim respond before the host's timeout expires.
    """
    return (
        forward.STOP_TIMEOUT_SECONDS if shim == "stop" else forward.TIMEOUT_SECONDS
    ) + _TIMEOUT_MARGIN_SECONDS


def build_project_marker(target: InstallTarget) -> str:
    """Return a marker that identifies `target`'s hooks in a file that projects share."""
    return f"{HOOK_MARKER} {compute_path_hash(target.root, 8)}"


def build_hook_command(
    target: InstallTarget,
    host: str,
    shim: str,
    *,
    find_project: bool = False,
    recovery_hint: str = _RECOVERY_HINT,
) -> str:
    """Return the shell command that runs `shim` for `host`.

    If the `pre_tool` shim cannot run, the command denies the call unless `FAIL_OPEN_MARKER` exists.
    Other shims fail open. With `find_project`, the daemon derives the project from the event. The
    command uses shell syntax because old clients ignore `args` and `onFailure`, while every host
    honors exit code 2 with a message.
    """
    project_arguments = [] if find_project or target.is_user_wide else [target.paths.root]
    shim_command = shlex.join(
        [
            sys.executable,
            "-I",
            "-S",
            f"{PACKAGE_DIRECTORY}/shims/{shim}.py",
            target.paths.state_directory,
            host,
            *project_arguments,
        ]
    )
    shim_command = (
        f"LC_ALL=C {shim_command}"  # Python then loads no locale, and reads everything as UTF-8
    )
    failure_message = f"{_UNAVAILABLE_MESSAGE} {recovery_hint}"
    if shim == "pre_tool":
        fail_open_test = f"[ -e ~/{FAIL_OPEN_MARKER} ]"
        if host == "cursor":  # treats empty output as a failure
            allow_output = json.dumps(fallback.build_tool_response(host, "allow", ""))
            fail_open_test = f"{{ {fail_open_test} && echo '{allow_output}'; }}"
        if host == "copilot":  # discards stderr on exit code 2
            deny_output = json.dumps(fallback.build_tool_response(host, "deny", failure_message))
            return f"{shim_command} || {fail_open_test} || echo '{deny_output}'"
        return f"{shim_command} || {fail_open_test} || {{ echo '{failure_message}' >&2; exit 2; }}"
    if shim == "prompt":
        notice = f'{{"systemMessage": "{failure_message}"}}'
        return f"{shim_command} || [ -e ~/{FAIL_OPEN_MARKER} ] || echo '{notice}'"
    return f"{shim_command} || true"
