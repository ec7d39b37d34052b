"""Helpers shared by `install`, `uninstall` and `doctor`."""

from pathlib import Path
from typing import Annotated

import typer

from harnessd.cli.output import print_line
from harnessd.support.errors import HarnessError
from harnessd.support.locations import get_project_paths
lazy from harnessd.cli.project_helpers import get_current_paths
lazy from harnessd.install.plan import ChangePlan
lazy from harnessd.install.target import InstallTarget

DirectoryArgument = Annotated[
    Path | None,
    typer.Argument(metavar="DIR", help="The project directory. Default: the current project."),
]
UserFlag = Annotated[bool, typer.Option("--user", help="Apply to all of your projects.")]


def resolve_install_target(directory: Path | None, is_user_wide: bool) -> InstallTarget:
    """Return the install target for `directory`, or for the current project if None.

    If `is_user_wide`, the target is the home directory. Raise HarnessError if both arguments are
    set or if `directory` is not a directory.
    """
    if is_user_wide and directory:
        raise HarnessError("--user and DIR are mutually exclusive. Omit one of them.")
    if directory and not directory.expanduser().is_dir():
        raise HarnessError(f"{directory} is not a directory. Pass the project directory.")
    if root := Path.home() if is_user_wide else directory:
        return InstallTarget(get_project_paths(root.expanduser()), is_user_wide)
    paths = get_current_paths()
    # A git repository in the home directory does not merge the projects under it into one.
    return InstallTarget(
        get_project_paths(Path.cwd()) if paths.root == paths.home else paths,
        start_directory=Path.cwd(),
    )


def print_plan(target: InstallTarget, plan: ChangePlan) -> bool:
    """Print the changes of `plan` that have a description, then `plan.notes`.

    Return whether at least one change was printed.
    """
    listed_changes = [change for change in plan.changes if change.description]
    width = max(
        (len(target.format_manifest_path(change.path)) for change in listed_changes), default=0
    )
    for change in listed_changes:
        name = target.format_manifest_path(change.path)
        print_line(f"  {change.verb:6}  {name:{min(width, 40)}}  {change.description}")
    for note in plan.notes:
        for line in note.split("\n"):
            print_line(line, "yellow")
    return bool(listed_changes)
