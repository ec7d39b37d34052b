"""Handlers for programs that list or kill processes."""

import os
import re

from harnessd.model.effects import ForbiddenEffect, PowerUse
from harnessd.model.values import TaintSource, collect_sources
from harnessd.programs.context import CommandContext

_SIGNAL_PATTERN = re.compile(r"-\w+")
_KILL_BY_PID_REMEDY = "kill PID"


def _matches_daemon_name(pattern: str) -> bool:
    return "harnessd" in pattern.lower() or any(
        word in "harnessd" for word in re.findall(r"[a-z]{5,}", pattern.lower())
    )


def _record_daemon_kill(context: CommandContext) -> None:
    context.add_parts(ForbiddenEffect("guard", "kill the harnessd daemon"))


def _record_kill_by_name(context: CommandContext, patterns: list[str]) -> None:
    if any(map(_matches_daemon_name, patterns)):
        _record_daemon_kill(context)
    else:
        context.add_parts(
            PowerUse(
                "system.change",
                "kill every process that matches a name",
                remedy=_KILL_BY_PID_REMEDY,
            )
        )


def describe_pgrep(context: CommandContext) -> None:
    if not context.args.has_option("-P") or context.operands:
        context.emit_sources(TaintSource("process", " ".join(context.args.operand_texts)))


def describe_ps(context: CommandContext) -> None:
    if not context.args.has_option("-p", "--ppid"):
        context.emit_sources(TaintSource("process", context.args.find_option_text("-C") or ""))
    if context.args.has_option("-E") or (
        context.operands and re.fullmatch("[auxw]*e[auxw]*", context.operands[0].text)
    ):
        context.emit_sources(TaintSource("environment"))


def describe_harnessd_status(context: CommandContext) -> None:
    context.emit_sources(TaintSource("process", "harnessd"))


def describe_kill(context: CommandContext) -> None:
    argv = [word.text for word in context.command.argv[1:]]
    if argv[:1] in (["-0"], ["-l"], ["-L"]) or argv[:2] == ["-s", "0"]:
        return
    targets = argv[1:] if argv and _SIGNAL_PATTERN.fullmatch(argv[0]) else argv
    process_names = [
        source.name for source in collect_sources(context.command.argv) if source.kind == "process"
    ]
    # The analysis runs in the daemon, so the current PID is the daemon's.
    if {str(os.getpid()), str(-os.getpid()), "-1"} & set(targets):
        _record_daemon_kill(context)
    elif process_names:
        _record_kill_by_name(context, process_names)
    else:
        context.add_parts(PowerUse("run.unknown", "kill a process"))


def describe_pkill(context: CommandContext) -> None:
    if context.args.has_option("-P", "-F") and not context.operands:
        context.add_parts(PowerUse("run.unknown", "kill a process"))
    else:
        _record_kill_by_name(context, context.args.operand_texts)
