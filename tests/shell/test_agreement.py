"""Seeded property tests: the parser and shfmt find the same commands in valid and mutated text."""

import shutil

import pytest

from harnessd.shell.syntax.nodes import ShellSyntaxError
from harnessd.shell.syntax.parser import parse_shell
from tests.support.shell_commands import (
    compare_commands_with_shfmt,
    count_commands,
    count_shfmt_commands,
)
from tests.support.shell_generator import generate_script, mutate_script

requires_shfmt = pytest.mark.skipif(not shutil.which("shfmt"), reason="shfmt is not on PATH")


@pytest.mark.parametrize("is_plain", [True, False])
def test_parse_shell_accepts_every_generated_script(is_plain):
    for seed in range(300):
        parse_shell(generate_script(seed, is_plain))


@requires_shfmt
@pytest.mark.parametrize(("is_plain", "seed_count"), [(True, 300), (False, 200)])
def test_parse_shell_generated_script_matches_shfmt(is_plain, seed_count):
    texts = [generate_script(seed, is_plain) for seed in range(seed_count)]
    outcomes = {text: compare_commands_with_shfmt(text) for text in texts}
    assert {text: outcome for text, outcome in outcomes.items() if outcome != "same"} == {}


def has_missed_command(text):
    """Return whether shfmt finds more `rm` commands in `text`, or None if a parser rejects it.

    Rejected text makes harnessd ask the user, so no command in it runs unnoticed.
    """
    try:
        actual = count_commands(parse_shell(text))
    except ShellSyntaxError:
        return None
    expected = count_shfmt_commands(text)
    return None if expected is None else count_rm_commands(actual) < count_rm_commands(expected)


def count_rm_commands(commands):
    return sum(words[:1] == ("rm",) for _, _, words, _ in commands.elements())


@requires_shfmt
def test_parse_shell_mutated_script_misses_no_command():
    texts = [mutate_script(generate_script(seed) + "rm z", seed) for seed in range(400)]
    results = {text: has_missed_command(text) for text in texts}
    assert [text for text, is_missed in results.items() if is_missed] == []
    assert sum(is_missed is False for is_missed in results.values()) > 100
