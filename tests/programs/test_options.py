import pytest

from harnessd.model.values import AbstractString, TaintSource
from harnessd.programs.option_parser import OptionParser

DECLARATION = "-f|--force -o|--output= -i? --arg== -chdir= --force-with-lease?"


def parse_argument_line(line, stop_after_operands=None, **parser_options):
    return OptionParser(DECLARATION, **parser_options).parse_argv(
        [AbstractString(word) for word in line.split()], stop_after_operands
    )


@pytest.mark.parametrize(
    ("line", "expected_flags", "expected_operands"),
    [
        ("a --force b", "-f=", "a b"),
        ("-fox a", "-f= -o=x", "a"),
        ("-fo x a", "-f= -o=x", "a"),
        ("--output=x -o=y --output z", "-o=x -o=y -o=z", ""),
        ("-o -f", "-o=-f", ""),
        ("-o", "-o=", ""),
        ("-i.bak -i a", "-i=.bak -i=", "a"),
        ("--arg k v a", "--arg=k --arg=v", "a"),
        ("-chdir=x -chdir y", "-chdir=x -chdir=y", ""),
        ("--force=false --other a", "--other=", "a"),
        ("- -- -f --", "", "- -f --"),
    ],
)
def test_parse_argv_each_spelling_returns_canonical_flags(line, expected_flags, expected_operands):
    parsed = parse_argument_line(line)
    assert [f"{name}={value.text}" for name, value in parsed.flags] == expected_flags.split()
    assert parsed.operand_texts == expected_operands.split()


def test_parse_argv_after_operand_limit_treats_options_as_operands():
    assert parse_argument_line("-f rm -o x", stop_after_operands=1).operand_texts == [
        "rm",
        "-o",
        "x",
    ]


def test_parse_argv_single_dash_mode_does_not_split_option_names():
    parsed = parse_argument_line("-fix -output x", single_dash=True)
    assert (
        parsed.has_option("--fix"),
        parsed.has_option("-f"),
        parsed.find_option_text("--output"),
    ) == (
        True,
        False,
        "x",
    )


def test_parse_argv_greedy_mode_gives_only_undeclared_options_a_value():
    assert parse_argument_line("--name delete --force list", greedy=True).operand_texts == ["list"]


def test_parse_argv_abbreviated_mode_expands_only_unambiguous_prefixes():
    assert parse_argument_line("--out x", abbreviated=True).find_option_text("-o") == "x"
    assert not parse_argument_line("--for", abbreviated=True).has_option("-f")


def test_parse_argv_attached_value_keeps_taint_sources():
    sources = (TaintSource("variable", "TOKEN"),)
    assert OptionParser(DECLARATION).parse_argv([AbstractString("-ox", sources)]).list_values(
        "-o"
    ) == [AbstractString("x", sources)]
