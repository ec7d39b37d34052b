"""The `harnessd resume` command."""

from harnessd.cli.output import print_line
from harnessd.cli.project_helpers import require_guarded_paths
from harnessd.cli.trail_helpers import record_user_action
from harnessd.engine import overrides
from harnessd.trail.store import Trail


def resume_enforcement() -> None:
    """Resume enforcement after `pause`."""
    paths = require_guarded_paths()
    trail = Trail(paths.state_directory)
    was_paused = overrides.find_pause_expiry(trail, paths.root)
    overrides.resume_enforcement(trail, paths.root)
    record_user_action(trail, paths, "resume", "the user resumed the guard")
    print_line(
        f"The guard is on again in {paths.root}."
        if was_paused
        else f"The guard was not paused in {paths.root}."
    )


COMMAND = resume_enforcement
