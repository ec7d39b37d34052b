"""Handlers for the scripts, binaries and side effects of package manager commands."""

import sys

from msgspec.structs import replace

from harnessd.model.analysis import Code, Command, ScriptFile
from harnessd.model.effects import PowerUse
from harnessd.model.values import UNKNOWN, AbstractString
from harnessd.programs.context import CommandContext
from harnessd.programs.task_runners.npm_workspaces import list_package_script_parts


def describe_package_scripts(context: CommandContext) -> None:
    context.add_parts(*list_package_script_parts(context.command, context.filesystem))


def describe_package_binary(context: CommandContext) -> None:
    """Add the operands as a command if they did not resolve to a package script."""
    if not any(isinstance(part, Code | Command | ScriptFile) for part in context.parts):
        context.add_command(context.operands)


def describe_npm_run_all(context: CommandContext) -> None:
    for name in context.operands:
        context.add_command(
            [AbstractString("npm"), AbstractString("run"), *map(AbstractString, name.text.split())]
        )


def describe_monorepo_run(context: CommandContext) -> None:
    """Describe Turborepo or Lerna, which run a script in each workspace package that defines it."""
    filter_options = [
        f"--filter={name}" for name in context.args.list_option_texts("--filter", "--scope")
    ] or ["--recursive"]
    for name in context.args.operand_texts[: context.args.separator_index]:
        argv = tuple(map(AbstractString, ("pnpm", *filter_options, "run", name)))
        context.add_parts(
            *list_package_script_parts(replace(context.command, argv=argv), context.filesystem)
        )


def describe_pip_uninstall(context: CommandContext) -> None:
    """Record `system.change` if `pip uninstall` has statically unresolved package names.

    For example, `pip freeze | xargs pip uninstall` removes every package. The project's virtual
    environment is exempt, unless harnessd is installed in the project.
    """
    names = [
        *context.args.operand_texts,
        *(context.read_content(name).text for name in context.args.list_values("-r")),
    ]
    root, program = context.filesystem.paths.root + "/", context.command.argv[0].text
    is_project_environment = "VIRTUAL_ENV" in context.command.env or (
        "/" in program and context.resolve_path(program).startswith(root)
    )
    if UNKNOWN in "".join(names) and (not is_project_environment or sys.prefix.startswith(root)):
        context.add_parts(
            PowerUse("system.change", "remove unidentified packages, possibly including harnessd")
        )
