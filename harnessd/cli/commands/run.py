"""The `harnessd run` command."""

import math
import os
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from harnessd.cli.output import print_line
from harnessd.cli.signals import install_interrupt_handlers
from harnessd.cli.task_helpers import format_status_counts, get_project_root
from harnessd.support.errors import HarnessError
from harnessd.support.locations import get_project_paths
lazy from harnessd.runner import providers
lazy from harnessd.runner.agent_sessions import RunLimits
lazy from harnessd.runner.main import RunOptions, execute_run
lazy from harnessd.tasks.changed_files import get_working_directory

EXIT_STALLED, EXIT_UNVERIFIED, EXIT_INTERRUPTED = 2, 4, 130


def run_tasks(
    target_argument: Annotated[
        Path | None,
        Argument(metavar="TARGET", help="The project directory. Default: the current project."),
    ] = None,
    target_option: Annotated[
        Path | None, Option("--target", metavar="DIR", help="The same as TARGET.")
    ] = None,
    goal: Annotated[
        str,
        Option(
            "--goal", metavar="TEXT", help="What to build. With no tasks, they are planned from it."
        ),
    ] = "",
    provider_name: Annotated[
        str | None,
        Option(
            "--provider",
            metavar="NAME",
            help="claude, codex, kiro-cli, opencode, gemini, custom or a script.",
        ),
    ] = None,
    max_sessions: Annotated[
        str, Option("--max-sessions", metavar="N", help="Maximum agent sessions in this run.")
    ] = "200",
    stall_limit: Annotated[
        str, Option("--stall-limit", metavar="N", help="Sessions on a task before it is blocked.")
    ] = "3",
    max_minutes: Annotated[
        str | None, Option("--max-minutes", metavar="N", help="Time limit for the run.")
    ] = None,
    max_tokens: Annotated[
        str | None,
        Option("--max-tokens", metavar="N", help="Limit on uncached input plus output tokens."),
    ] = None,
    session_minutes: Annotated[
        str, Option("--session-minutes", metavar="N", help="Timeout for one session.")
    ] = "60",
    acceptance_minutes: Annotated[
        str, Option("--accept-minutes", metavar="N", help="Timeout for one acceptance command.")
    ] = "10",
    is_init_only: Annotated[
        bool, Option("--init-only", help="Exit after planning, so that you can review the tasks.")
    ] = False,
    allow_unguarded: Annotated[
        bool, Option("--unguarded", help="Continue even if the agent's hooks send no event.")
    ] = False,
) -> None:
    """Work through the tasks, each in a new agent session.

    Exits 0 when all are verified, 1 on a setup error, 2 when stalled, 3 at a limit, and 4 when all
    are finished but some are only claimed or hollow.
    """
    if not (directory := (target_option or target_argument or Path()).expanduser()).is_dir():
        raise HarnessError(f"{directory} is not a directory. Pass the project directory.")
    limits = RunLimits(
        max_sessions=math.ceil(_parse_positive_number(max_sessions, "--max-sessions")),
        session_timeout_seconds=60 * _parse_positive_number(session_minutes, "--session-minutes"),
        run_timeout_seconds=60 * _parse_positive_number(max_minutes, "--max-minutes"),
        max_tokens=_parse_positive_number(max_tokens, "--max-tokens"),
    )
    max_attempts = math.ceil(_parse_positive_number(stall_limit, "--stall-limit"))
    acceptance_timeout_seconds = 60 * _parse_positive_number(acceptance_minutes, "--accept-minutes")
    options = RunOptions(
        providers.select_provider(provider_name, os.environ),
        limits,
        goal.strip(),
        max_attempts,
        acceptance_timeout_seconds,
        is_init_only,
        allow_unguarded,
    )
    root = get_project_root(str(directory))
    install_interrupt_handlers()
    try:
        statuses = list(
            execute_run(
                get_project_paths(root),
                get_working_directory(root, str(directory)),
                options,
                print_line,
            ).values()
        )
    except KeyboardInterrupt:
        print_line("Interrupted. Rerun the command to continue.", to_stderr=True)
        raise typer.Exit(EXIT_INTERRUPTED) from None
    if is_init_only:
        print_line(
            f"{format_status_counts(statuses)}. "
            "Review them with `harnessd task list`, then run again without --init-only."
        )
    elif set(statuses) == {"verified"}:
        print_line(f"All {len(statuses)} tasks are verified.", "green")
    elif set(statuses) <= {"verified", "claimed", "hollow"}:
        print_line(f"Finished, but not all proven: {format_status_counts(statuses)}.", "yellow")
        raise typer.Exit(EXIT_UNVERIFIED)
    else:
        print_line(
            f"Stalled: {format_status_counts(statuses)}. `harnessd task list` says why.", "red"
        )
        raise typer.Exit(EXIT_STALLED)


def _parse_positive_number(text: str | None, flag: str) -> float:
    """Parse `text` as a positive number, or return infinity if `text` is None.

    Raise HarnessError naming the option `flag` if `text` is invalid. typer's validation is not used
    because a usage error has the same exit code as a stalled command.
    """
    if text is None:
        return math.inf
    try:
        if 0 < (number := float(text)) < 1e15:
            return number
    except ValueError:
        pass
    raise HarnessError(f"{flag} is `{text}`. Use a number above 0.")


COMMAND = run_tasks
