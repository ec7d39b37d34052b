"""Loads the tables in `.harnessd/programs/` and validates them, including their examples."""

import re
from pathlib import Path

from harnessd.programs.spec.builtin_index import get_builtin_index, parse_program_specs
from harnessd.programs.spec.examples import format_example_effects, has_same_effects
from harnessd.programs.spec.schema import CompiledProgram, ProgramSpec
from harnessd.support.errors import HarnessError

_MAX_TABLE_BYTES = 256 * 1024


def load_user_tables(directory: Path) -> dict[str, CompiledProgram]:
    """Return the programs that the tables in `directory` declare, by name and alias.

    Raises HarnessError, with the file's path, for an invalid table.
    """
    programs: dict[str, CompiledProgram] = {}
    for table_path in sorted(directory.glob("*.[tT][oO][mM][lL]")):
        try:
            if not table_path.is_file() or table_path.stat().st_size > _MAX_TABLE_BYTES:
                raise ValueError(f"a table must be a file of at most {_MAX_TABLE_BYTES // 1024} KB")
            for name, spec in parse_program_specs(table_path.read_text("utf-8-sig")).items():
                _validate_and_register_program(programs, name, spec)
        except (OSError, ValueError) as error:
            raise HarnessError(
                f"{table_path}: {str(error).rstrip('.')}. Fix or remove the file."
            ) from error
    return programs


def _validate_and_register_program(
    programs: dict[str, CompiledProgram], name: str, spec: ProgramSpec
) -> None:
    try:
        program = CompiledProgram(spec, is_trusted=False)
        for alias in (name, *spec.aliases.split()):
            if get_builtin_index().find_program(alias):
                raise ValueError(f"`{alias}` is built in, and a table may only add programs")
            if alias in programs:
                raise ValueError(f"`{alias}` is declared twice")
            programs[alias] = program
        for line, expected in spec.list_examples():
            if not line.strip():
                raise ValueError("an example has no command")
            actual = format_example_effects(line, program.describe_command)
            if not has_same_effects(actual, expected):
                raise ValueError(f"the example `{line}` gives `{actual}`, not `{expected}`")
    except (ValueError, re.error) as error:
        raise ValueError(f"[{name}]: {error}") from error
