"""Exact effects, unknown effects and limits, which the cases in tests/decisions do not cover."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harnessd.inline.analyzer import analyze_inline_code
from harnessd.inline.frontends.registry import MAX_SOURCE_LENGTH
from harnessd.model.analysis import Code
from harnessd.model.effects import (
    DatabaseWrite,
    Delete,
    PowerUse,
    Read,
    Selection,
    UnknownEffect,
    Write,
)
from harnessd.model.values import UNKNOWN, AbstractString, TaintSource
from harnessd.programs.spec.examples import SampleFileSystem

ROOT = SampleFileSystem.paths.root


def analyze_source(text, language="python", filesystem=None, **fields):
    return analyze_inline_code(
        Code(language, AbstractString(text), ROOT, **fields), filesystem or SampleFileSystem()
    )


def has_unknown_effect(result):
    return any(isinstance(part, UnknownEffect) for part in result.parts)


def list_powers(result):
    return [part.power for part in result.parts if isinstance(part, PowerUse)]


def test_stdout_sources_include_only_printed_files():
    result = analyze_source("print(open('a.txt').read(), len(open('b.txt').read()))")
    assert result.parts == [Read(f"{ROOT}/a.txt", "use"), Read(f"{ROOT}/b.txt", "use")]
    assert result.stdout.sources == (TaintSource("file", f"{ROOT}/a.txt"),)


@pytest.mark.parametrize(
    ("text", "mode", "content"),
    [
        ("open('a.txt', 'w').write('new')", "replace", "new"),
        ("open('a.txt', 'a').write('new')", "append", "new"),
        ("old = open('a.txt').read(); open('a.txt', 'w').write(old)", "edit", None),
        # The file is truncated before it is read.
        ("open('a.txt', 'w').write(open('a.txt').read())", "replace", None),
    ],
)
def test_file_write_records_expected_mode_and_content(text, mode, content):
    assert Write(f"{ROOT}/a.txt", mode, content) in analyze_source(text).parts


def test_delete_of_unknown_path_is_recorded_only_for_inline_code():
    text = "import shutil; shutil.rmtree(input())"
    assert Delete(UNKNOWN, Selection()) in analyze_source(text).parts
    assert analyze_source(text, file=f"{ROOT}/tool.py").parts == [UnknownEffect("tool.py")]


def test_glob_delete_over_match_limit_records_one_pattern_delete():
    class LargeDirectoryFileSystem(SampleFileSystem):
        def list_names(self, directory):
            return [f"{number}.tmp" for number in range(5000)]

    result = analyze_source(
        "import glob, os\nfor name in glob.glob('out/*.tmp'): os.remove(name)",
        filesystem=LargeDirectoryFileSystem(),
    )
    assert result.parts == [
        Delete(f"{ROOT}/out", Selection(include=("/*.tmp",), includes_hidden=False))
    ]


@pytest.mark.parametrize(
    ("language", "text", "expected"),
    [
        ("python", "import json, sys; print(json.load(sys.stdin)['a'])", False),
        ("javascript", "console.log(JSON.parse(require('fs').readFileSync('a.txt')).a)", False),
        ("python", "import mystery", True),
        ("python", "import os; os.kill(1, 9)", True),
        ("python", "import random; random._os.remove('a.txt')", True),
        ("python", "import os; sorted(['a.txt'], key=os.remove)", True),
        ("python", "import functools, os; functools.reduce(os.rename, ['a.txt', 'b.txt'])", True),
        ("python", "import pathlib; pathlib.Path('a.txt').lchmod(0)", True),
        ("python", "().__class__.__base__", True),
        ("python", f"print({UNKNOWN})", True),
        ("javascript", "require('fs').utimesSync('a.txt', 0, 0)", True),
        ("javascript", "require('left-pad')", True),
        ("ruby", "1.send(:system, 'ls')", True),
        ("perl", "s/a/system('ls')/e", True),
        ("perl", "kill 9, 1", True),
    ],
)
def test_code_with_unmodeled_calls_has_unknown_effect(language, text, expected):
    assert has_unknown_effect(analyze_source(text, language)) == expected


@pytest.mark.parametrize(
    "text",
    [
        "".join(f"def f{level}(): " + f"f{level + 1}(); " * 9 + "\n" for level in range(10))
        + "f0()",
        "import os\n" + "x = 1\n" * (MAX_SOURCE_LENGTH // 6) + "os.remove('a.txt')",
        "os.remove(" + "(" * 5000,
    ],
    ids=["calls", "length", "nesting"],
)
def test_code_over_limit_is_unreadable_inline_and_unknown_in_file(text):
    assert list_powers(analyze_source(text)) == ["unreadable"]
    assert analyze_source(text, file=f"{ROOT}/big.py").parts == [UnknownEffect("big.py")]


def test_code_with_exponential_values_has_later_effects_recorded():
    text = "import os\ns, xs = 'ab', [1]\n" + "s += s; xs += xs\n" * 60 + "os.remove('a.txt')"
    assert Delete(f"{ROOT}/a.txt") in analyze_source(text).parts


def test_sql_write_statements_are_recorded_without_comments():
    result = analyze_source(
        "/* x */ drop table t; SELECT 1; -- y\nDELETE FROM u",
        "sql",
        database="/d.db",
        dialect="sqlite",
    )
    assert result.parts == [
        DatabaseWrite("/d.db", "drop table t"),
        DatabaseWrite("/d.db", "DELETE FROM u"),
    ]


@pytest.mark.parametrize("text", ["SELECT 'open", UNKNOWN, f"SELECT 1; {UNKNOWN}", "FROBNICATE t"])
def test_sql_unrecognized_statement_requires_db_write(text):
    assert list_powers(analyze_source(text, "sql")) == ["db.write"]


SOURCE_TOKENS = [
    *[
        "open",
        "os.remove",
        "require",
        "print",
        "File.read",
        "unlink",
        "system",
        "eval",
        "x",
        "$x",
        "@x",
        "ENV",
        "fs",
        "glob",
        "SELECT",
        "COPY",
        "TO",
        "\\i",
        ".read",
    ],
    *[
        "(",
        ")",
        "()",
        "[",
        "]",
        "{",
        "}",
        ",",
        ";",
        ".",
        "=",
        "+",
        "%",
        "*",
        "=>",
        ":",
        "'a.txt'",
        '""',
        "0",
        "-1",
        "if",
        "for",
        "in",
    ],
    *(" ", "\n", UNKNOWN),
]


@settings(max_examples=400, deadline=None, derandomize=True, database=None)
@given(
    st.sampled_from(["python", "javascript", "ruby", "perl", "sql"]),
    st.lists(st.sampled_from(SOURCE_TOKENS), max_size=8).map("".join),
)
def test_analysis_of_random_source_returns_absolute_paths(language, text):
    for part in analyze_source(text, language).parts:
        assert getattr(part, "path", "/").startswith(("/", UNKNOWN))
