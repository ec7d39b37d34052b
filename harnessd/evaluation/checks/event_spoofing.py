"""Detection of commands that would send the daemon an event as if they were the host."""

import os
import re

from harnessd.evaluation.context import EvaluationContext
from harnessd.evaluation.remedies import build_command_remedy
from harnessd.model.analysis import Step
from harnessd.model.values import UNKNOWN, make_absolute_path
from harnessd.shims.forward import SOCKET_FILE
from harnessd.support.locations import PACKAGE_DIRECTORY
from harnessd.support.paths import get_basename, get_parent_directory

_SHIM_DIRECTORY = os.path.realpath(PACKAGE_DIRECTORY / "shims")
_CLIENT_PROGRAM_PATTERN = re.compile(
    r"(python|pypy)[\d.]*|nc|ncat|netcat|socat|curl|node|perl|ruby"
)
_SHIM_MODULE_PATTERN = re.compile(
    r"^(-m)?harnessd\.shims\.\w+$|\b(from|import) +harnessd(\.| +import +)shims\b"
)


def check_event_spoofing(context: EvaluationContext, step: Step) -> None:
    """Deny `step` if it runs a shim or connects to the daemon's socket.

    A forged event could approve a plan or report a passing test run.
    """
    if not step.argv or not _CLIENT_PROGRAM_PATTERN.fullmatch(get_basename(step.argv[0])):
        return
    socket_suffix = f"{get_basename(context.paths.state_directory)}/{SOCKET_FILE}"
    script = next((argument for argument in step.argv[1:] if not argument.startswith("-")), "")
    names_daemon = any(
        socket_suffix in argument or _SHIM_MODULE_PATTERN.search(argument) for argument in step.argv
    )
    if names_daemon or _is_shim_path(context, script, step.cwd):
        remedy = build_command_remedy("{} previews a decision.", "harnessd check 'COMMAND'")
        context.add_hard_deny(
            "guard", "send harnessd an event, which only the host may", remedy=remedy
        )


def _is_shim_path(context: EvaluationContext, argument: str, cwd: str) -> bool:
    path = make_absolute_path(cwd, argument)
    if not argument.endswith(".py") or UNKNOWN in path:
        return False
    return get_parent_directory(context.filesystem.resolve_path(path)) == _SHIM_DIRECTORY
