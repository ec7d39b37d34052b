"""Every built-in entry compiles, has examples with the stated effects, and names real handlers."""

import inspect
import re
from collections import Counter

import pytest

from harnessd.programs.registry import ProgramRegistry
from harnessd.programs.spec.builtin_index import (
    TABLES_DIRECTORY,
    get_builtin_index,
    parse_program_specs,
)
from harnessd.programs.spec.examples import format_example_effects, has_same_effects
from harnessd.programs.spec.verbs import import_handler

TABLE_PATHS = sorted(TABLES_DIRECTORY.rglob("*.toml"))


@pytest.mark.parametrize("table", TABLE_PATHS, ids=lambda table: table.stem)
def test_builtin_table_examples_produce_expected_effects(table):
    describe_command = ProgramRegistry().describe_command
    errors = []
    entries = parse_program_specs(table.read_text())
    assert entries
    for name, entry in entries.items():
        errors += [
            f"{alias} is not found"
            for alias in (name, *entry.aliases.split())
            if not get_builtin_index().find_program(alias)
        ]
        examples = entry.list_examples()
        if not examples:
            errors.append(f"{name} has no example")
        for line, expected in examples:
            if not has_same_effects(
                actual := format_example_effects(line, describe_command), expected
            ):
                errors.append(f"{line}: expected `{expected}`, got `{actual}`")
    if errors:
        pytest.fail("\n".join(errors), pytrace=False)


def test_builtin_tables_names_and_aliases_are_unique():
    entries = [
        item for table in TABLE_PATHS for item in parse_program_specs(table.read_text()).items()
    ]
    names = Counter(alias for name, entry in entries for alias in (name, *entry.aliases.split()))
    assert [name for name, count in names.items() if count > 1] == []


def iter_handler_references(spec):
    """Yield each `module:function` in `spec` with the parameter count that its caller passes."""
    if spec.reader:
        yield spec.reader, 2
    for effects in (*spec.always.values(), *spec.rules.values(), spec.does):
        for reference in re.findall(r"(?:^|;)\s*call\s+([^\s;]+)", effects):
            yield reference, 1
    for subcommand in spec.sub.values():
        yield from iter_handler_references(subcommand)


def test_import_handler_every_table_reference_resolves_to_matching_signature():
    references = {
        reference
        for table in TABLE_PATHS
        for spec in parse_program_specs(table.read_text()).values()
        for reference in iter_handler_references(spec)
    }
    assert len(references) > 90
    for reference, parameter_count in references:
        parameters = inspect.signature(import_handler(reference)).parameters
        assert len(parameters) == parameter_count, reference
