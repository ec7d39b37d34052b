"""Looks up a command's program in the built-in and user tables, and returns its effects."""

import posixpath
import re
from collections.abc import Sequence
from pathlib import Path

from harnessd.model.analysis import Command, CommandResult, ScriptFile
from harnessd.model.effects import PowerUse
from harnessd.model.filesystem import FileSystem
from harnessd.model.values import EMPTY, UNKNOWN, AbstractString
from harnessd.programs.context import CommandContext
from harnessd.programs.option_parser import OptionParser
from harnessd.programs.spec.builtin_index import get_builtin_index, list_name_variants
from harnessd.programs.spec.schema import CompiledProgram
from harnessd.programs.spec.user_tables import load_user_tables
from harnessd.programs.unknown import describe_unknown_command

_INSTALLED_PROGRAM_PATTERN = re.compile(
    r"/(node_modules|vendor|\.?[\w-]*v?env[\w.-]*|\.tox|\.nox)/(.*/)?\.?bin/[^/]+$"
)


class ProgramRegistry:
    """The built-in programs, plus those declared by the tables in `user_tables_directory`."""

    def __init__(self, user_tables_directory: Path | None = None) -> None:
        self._builtin_index = get_builtin_index()
        self._user_programs = (
            load_user_tables(user_tables_directory) if user_tables_directory else {}
        )

    def describe_command(self, command: Command, filesystem: FileSystem) -> CommandResult:
        """Return the effects, nested commands and stdout of `command`, without running it."""
        if not command.argv:
            return CommandResult(stdout=EMPTY)
        executable = command.argv[0].text
        name = posixpath.basename(executable)
        if UNKNOWN in name:
            return CommandResult(
                [PowerUse("unreadable", "run a program whose name cannot be resolved statically")]
            )
        program = self._find_program(name)
        context = CommandContext(command, filesystem)
        if (
            "/" in executable
            and not (program and program.is_in_project)
            and _is_analyzable_script(context, path := context.resolve_path(executable))
        ):
            context.add_parts(
                ScriptFile(
                    path,
                    context.build_code("shell", AbstractString(), command.argv[1:]),
                    uses_shebang=True,
                )
            )
            context.stdout = EMPTY
            # A user table's effects are added to those found by analyzing the script.
            if name in self._user_programs:
                context.merge_result(
                    self._user_programs[name].describe_command(command, filesystem)
                )
        elif program:
            return program.describe_command(command, filesystem)
        else:
            describe_unknown_command(context)
            context.add_command(self._get_wrapped_argv(context))
        return context.result

    def get_option_parser(self, argv: Sequence[str]) -> OptionParser:
        """Return the option parser of the program or subcommand that `argv` selects.

        An unknown program gets a parser with no declared options.
        """
        program = self._find_program(posixpath.basename(argv[0]))
        return (
            program.parse_argv([AbstractString(argument) for argument in argv[1:]])[2].parser
            if program
            else OptionParser()
        )

    def _get_wrapped_argv(self, context: CommandContext) -> Sequence[AbstractString]:
        """Return the argv of the command after `--`, as in `retry -t 3 -- git push`.

        Return `()` unless the wrapped program is registered and has at least one argument. An
        unknown outer program is assumed to run the wrapped command.
        """
        texts = [argument.text for argument in context.command.argv]
        wrapped_argv = context.command.argv[texts.index("--") + 1 :] if "--" in texts else ()
        return (
            wrapped_argv
            if len(wrapped_argv) > 1 and self._find_program(wrapped_argv[0].text)
            else ()
        )

    def _find_program(self, name: str) -> CompiledProgram | None:
        return self._builtin_index.find_program(name) or next(
            filter(None, map(self._user_programs.get, list_name_variants(name))), None
        )


def _is_analyzable_script(context: CommandContext, path: str) -> bool:
    """Return whether the executable at `path` should be analyzed as a script.

    Return True if an earlier command tainted the file's content, or if the file is text and is not
    an installed program, for example a script in the project or the temporary directory.
    """
    if context.get_kind(path) != "file":
        return False
    paths = context.filesystem.paths
    is_local = path.startswith(
        (f"{paths.root}/", f"{paths.temp_directory}/", "/tmp/", "/private/tmp/", f"{context.cwd}/")
    )
    is_installed = (
        _INSTALLED_PROGRAM_PATTERN.search(path)
        if is_local
        else posixpath.dirname(path).endswith(("bin", "/shims"))
    )
    content = context.filesystem.read_content(path)
    if content is None:
        return False
    return bool(content.sources) or (
        not is_installed and content.is_known and "\0" not in content.text[:1024]
    )
