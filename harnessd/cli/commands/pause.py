"""The `harnessd pause` command."""

from typing import Annotated

import typer

from harnessd.cli.output import format_duration, parse_duration, print_line
from harnessd.cli.project_helpers import require_guarded_paths
from harnessd.cli.trail_helpers import record_user_action
from harnessd.engine import overrides
from harnessd.trail.store import Trail


def pause_enforcement(
    duration: Annotated[
        str, typer.Argument(metavar="DURATION", help="Such as 90s, 10m or 2h.")
    ] = "10m",
) -> None:
    """Suspend enforcement in this project for a duration, except for what is never allowed.

    Calls are still logged.
    """
    duration_seconds, paths = parse_duration(duration), require_guarded_paths()
    trail = Trail(paths.state_directory)
    overrides.pause_enforcement(trail, paths.root, duration_seconds)
    record_user_action(
        trail, paths, "pause", f"the user paused the guard for {format_duration(duration_seconds)}"
    )
    print_line(
        f"Paused in {paths.root} for {format_duration(duration_seconds)}. "
        "`harnessd resume` ends it sooner."
    )


COMMAND = pause_enforcement
