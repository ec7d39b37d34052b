"""Handlers for toolchain wrappers whose nested command does not start at a fixed index."""

import re

from harnessd.model.values import AbstractString
from harnessd.programs.context import CommandContext

_VERSION_PATTERN = re.compile(r"-.*|v?\d[\w.]*|lts/.*|default|system|stable")


def describe_python_launcher(context: CommandContext) -> None:
    """Add the nested command, prefixed with `python` for a script, as in `uv run app.py`."""
    first_operand = context.operands[0].text if context.operands else ""
    context.add_command(
        [AbstractString("python"), *context.operands]
        if first_operand.endswith(".py") or first_operand == "-"
        else context.operands
    )


def describe_version_manager_exec(context: CommandContext) -> None:
    start_index = next(
        (
            index
            for index, argument in enumerate(context.operands)
            if not _VERSION_PATTERN.fullmatch(argument.text)
        ),
        None,
    )
    if start_index is not None:
        context.add_command(context.operands[start_index:])


def describe_command_option_wrapper(context: CommandContext) -> None:
    argv = context.command.argv
    context.add_command(
        next(
            (
                argv[index + 1 :]
                for index, argument in enumerate(argv)
                if argument.text in ("-c", "--command")
            ),
            (),
        )
    )
