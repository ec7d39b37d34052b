"""The `harnessd status` command."""

import time
from typing import Any

import typer

from harnessd.cli.output import JsonFlag, format_duration, format_time_ago, print_json, print_line
from harnessd.daemon import client


def show_daemon_status(as_json: JsonFlag = False) -> None:
    """Show the daemon and its projects. Exits 1 if it is not running."""
    status = client.get_status()
    if as_json:
        print_json(status or {"running": False, "pid": None})
    elif status:
        _print_daemon_status(status)
    else:
        print_line("harnessd is not running. The next hook starts it, or run `harnessd start`.")
    raise typer.Exit(0 if status else 1)


def _print_daemon_status(status: dict[str, Any]) -> None:
    print_line(
        f"harnessd {status['version']}, pid {status['pid']}, up "
        f"{format_duration(status['uptime_seconds'])}"
    )
    print_line(f"decisions   {_format_counts(status['counts'])}")
    if latency := status["latency_ms"]:
        print_line(
            f"latency     median {latency['median']} ms, 99th percentile {latency['p99']} ms"
        )
    if status["trail_error"]:
        print_line(f"error       {status['trail_error']}", "red")
    for project in status["projects"]:
        print_line()
        _print_project_status(project)


def _print_project_status(project: dict[str, Any]) -> None:
    print_line(project["root"])
    preset = project["preset"] + ("" if project["enforce"] else ", not enforced")
    print_line(
        f"  policy      {project['policy']} ({preset}), loaded "
        f"{format_time_ago(project['reloaded_at'])}"
    )
    if project["reload_error"]:
        print_line(
            f"  error       {project['reload_error']} The last valid policy stays active.", "red"
        )
    for change in project["waiting_for_trust"]:
        print_line(f"  waiting     {change} (run `harnessd policy trust`)", "yellow")
    if project["paused_until"]:
        print_line(
            f"  paused      for another {format_duration(project['paused_until'] - time.time())}",
            "yellow",
        )
    last_event = project["last_event"]
    print_line(
        f"  last event  {last_event['event']} from {last_event['host']}, "
        f"{format_time_ago(last_event['at'])}"
        if last_event
        else "  last event  none yet"
    )
    print_line(f"  decisions   {_format_counts(project['counts'])}")
    if project["log_error"]:
        print_line(f"  error       {project['log_error']}", "red")


def _format_counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{count} {decision}" for decision, count in counts.items())


COMMAND = show_daemon_status
