"""The `harnessd uninstall` command."""

import shlex
from typing import Annotated

import typer

from harnessd.cli.install_helpers import (
    DirectoryArgument,
    UserFlag,
    print_plan,
    resolve_install_target,
)
from harnessd.cli.output import print_line
from harnessd.support.locations import get_project_paths
lazy from harnessd.install.stored_data import ProjectData, list_stored_data, purge_stored_data
lazy from harnessd.install.target import InstallTarget
lazy from harnessd.install.uninstaller import plan_uninstall


def uninstall_harnessd(
    directory: DirectoryArgument = None,
    is_user_wide: UserFlag = False,
    should_purge: Annotated[
        bool, typer.Option("--purge", help="Also delete the checkpoints and the trail rows.")
    ] = False,
    is_confirmed: Annotated[bool, typer.Option("--yes", "-y", help="Apply the plan.")] = False,
) -> None:
    """Remove what `install` added, unless you changed it. Without --yes, only print the plan."""
    if should_purge and directory and not is_user_wide and not directory.expanduser().exists():
        target = InstallTarget(get_project_paths(directory.expanduser()))  # a deleted project
    else:
        target = resolve_install_target(directory, is_user_wide)
    plan, projects = plan_uninstall(target), list_stored_data(target)
    installed = [item for item in projects if is_user_wide and item.has_project_install]
    uninstalled = [item for item in projects if item not in installed]
    if is_confirmed:
        plan.apply_changes()
        if should_purge:
            purge_stored_data(target, uninstalled)
    has_changes = print_plan(target, plan)
    if not has_changes:
        print_line(f"harnessd is not installed in {target.root}.")

    state_directory = target.paths.state_directory
    if should_purge:
        verb = "Deleted" if is_confirmed else "To be deleted"
        has_changes |= _print_data_totals(f"{verb} from {state_directory}:", uninstalled)
    elif _print_data_totals(f"This data remains in {state_directory}:", uninstalled):
        argument = "--user" if is_user_wide else shlex.quote(str(target.root))
        print_line(
            "Checkpoints can hold secrets, such as a copy of .env. "
            f"`harnessd uninstall {argument} --purge` deletes this data.",
            "yellow",
        )
    _print_data_totals("These projects have their own install, so their data remains:", installed)
    if has_changes and is_confirmed:
        print_line("Uninstalled.", "green")
    elif has_changes:
        print_line("Nothing was changed. Add --yes to do this.")


def _print_data_totals(heading: str, projects: list[ProjectData]) -> bool:
    """Print `heading` and the checkpoint and trail totals of the non-empty `projects`.

    Return False, without printing, if every project is empty.
    """
    lines = [
        f"  {item.root or item.directory}: {_format_count(item.checkpoint_count, 'checkpoint')} "
        f"({_format_size(item.checkpoint_bytes)}), {_format_count(item.row_count, 'trail row')}"
        for item in projects
        if not item.is_empty
    ]
    for line in [heading, *lines] if lines else ():
        print_line(line)
    return bool(lines)


def _format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _format_size(byte_count: int) -> str:
    if byte_count < 1 << 20:
        return f"{byte_count / 1024:.1f} KB"
    return f"{byte_count / (1 << 20):,.1f} MB"


COMMAND = uninstall_harnessd
