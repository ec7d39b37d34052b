"""The `harnessd install` command."""

from typing import Annotated

from typer import Option

from harnessd.cli.install_helpers import (
    DirectoryArgument,
    UserFlag,
    print_plan,
    resolve_install_target,
)
from harnessd.cli.output import print_line
lazy from harnessd.install.installer import InstallOptions, plan_install
lazy from harnessd.install.policy_file import PolicyOptions
lazy from harnessd.install.verification import verify_install

_HOST_HELP = (
    "claude, codex, gemini, copilot, opencode or cursor. "
    "Default: claude, and those that the project uses."
)


def install_harnessd(
    directory: DirectoryArgument = None,
    preset: Annotated[
        str | None,
        Option("--preset", metavar="NAME", help="standard, strict, unattended or read-only."),
    ] = None,
    blocked_files: Annotated[
        list[str] | None,
        Option("--blocked", metavar="A,B", help="More files that the agent must not read."),
    ] = None,
    writable_directories: Annotated[
        list[str] | None,
        Option(
            "--writable",
            metavar="A,B",
            help="Directories outside the project that the agent may write to.",
        ),
    ] = None,
    should_enable_workflow: Annotated[
        bool, Option("--workflow", help="Enable the workflow gates, and add the skills.")
    ] = False,
    should_link_skills: Annotated[
        bool, Option("--link-skills", help="Add the skills for all of your projects.")
    ] = False,
    host_names: Annotated[
        list[str] | None, Option("--host", "--ai-org", metavar="NAME", help=_HOST_HELP)
    ] = None,
    is_user_wide: UserFlag = False,
    is_shared: Annotated[
        bool, Option("--shared", help="Let git track the policy and the task ledger.")
    ] = False,
    should_enhance: Annotated[
        bool, Option("--enhance", help="Append a marked block to AGENTS.md.")
    ] = False,
    should_upgrade: Annotated[
        bool, Option("--upgrade", help="Update the files that an earlier version wrote.")
    ] = False,
    is_fast_mode: Annotated[
        bool | None,
        Option("--fast/--no-fast", help="In Claude Code, avoid starting a process for each call."),
    ] = None,
    should_skip_hooks: Annotated[bool, Option("--no-hooks", help="Install no hooks.")] = False,
    should_skip_mcp: Annotated[bool, Option("--no-mcp", help="Register no MCP servers.")] = False,
    is_dry_run: Annotated[
        bool, Option("--dry-run", help="Print the plan and write nothing.")
    ] = False,
) -> None:
    """Install the hooks and a policy in a project. It only adds, and `uninstall` reverts it."""
    target = resolve_install_target(directory, is_user_wide)
    policy_options = PolicyOptions(
        preset and preset.strip().lower(),
        _split_comma_values(blocked_files),
        _split_comma_values(writable_directories),
        should_enable_workflow,
    )
    hosts = tuple(name.lower() for name in _split_comma_values(host_names))
    options = InstallOptions(
        policy_options,
        hosts,
        should_upgrade,
        should_enhance,
        is_shared,
        should_install_hooks=not should_skip_hooks,
        should_register_mcp=not should_skip_mcp,
        should_link_skills=should_link_skills,
        is_fast_mode=is_fast_mode,
    )
    plan = plan_install(target, options)
    if not is_dry_run:
        plan.apply_changes()
    scope = "all your projects" if is_user_wide else target.root
    has_changes = print_plan(target, plan)
    if is_dry_run:
        print_line("This was a dry run: nothing was written.")
        return
    verify_install(target, plan)
    if plan.has_inactive_hooks:
        print_line(
            f"Some hooks will not run for {scope} until you do the above. "
            "`harnessd doctor` checks that.",
            "red",
        )
    elif not has_changes:
        print_line(f"Nothing to change for {scope}.")
    else:
        print_line(
            f"Installed for {scope}. `harnessd doctor` checks that the guard works.", "green"
        )


def _split_comma_values(values: list[str] | None) -> tuple[str, ...]:
    return tuple(
        dict.fromkeys(
            part.strip() for value in values or () for part in value.split(",") if part.strip()
        )
    )


COMMAND = install_harnessd
