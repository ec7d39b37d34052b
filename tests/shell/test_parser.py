"""Tests of the shell parser: hidden commands, syntax errors, large input and thread safety."""

import itertools
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from harnessd.model.filesystem import LimitExceededError
from harnessd.shell.limits import MAX_NESTING
from harnessd.shell.syntax import nodes, tree_builder
from harnessd.shell.syntax.bashlex_grammar import parse_skeleton
from harnessd.shell.syntax.parser import parse_shell, parse_valid_prefix
from tests.support.shell_commands import count_commands
from tests.support.shell_generator import generate_script

# Texts in which a third-party parser that receives the source text misses or invents a command.
EXPECTED_COMMANDS_BY_TEXT = {
    "cat <<'EOF'\n$(rm a)\nEOF\nls": ["cat", "ls"],
    "[[ -f a && $(rm b) < c ]] && ls": ["rm b", "ls"],
    "echo $(( 1 << $(rm a) ))\nls": ["echo <<", "rm a", "ls"],
    "case $x in a|b) rm a;; (*) rm b; esac": ["rm a", "rm b"],
    "x=(a $(rm b)\n c); ls": ["", "rm b", "ls"],
    "time -p rm a": ["rm a"],
    "x=$(a && rm b)": ["", "a", "rm b"],
    "x=${x:-$(rm a)}": ["", "rm a"],
    "cat <<EOF\n'$(rm a)'\nEOF": ["cat", "rm a"],
    "x=$(a\nrm b)": ["", "a", "rm b"],
    "x='b'$(rm c)'d'": ["", "rm c"],
    "x='$(rm a)'": [""],
    "a | b | c\nrm x 2>&1": ["a", "b", "c", "rm x"],
    "cat <<EOF\n`rm a`\nEOF": ["cat", "rm a"],
    "r\\\nm a": ["rm a"],
    "x\\\n=1 rm a": ["rm a"],
    "echo a >f b": ["echo a b"],
    "time (rm a)": ["rm a"],
    "! { rm a; }": ["rm a"],
    "cat <<EOF; rm b\nx\nEOF": ["cat", "rm b"],
    "x=$((10#$n)); rm a": ["", "rm a"],
    "cat <<A <<-B\na\nA\n\t$(rm b)\n\tB\nrm c": ["cat", "rm b", "rm c"],
    "cat <<E\na\\\nE\nls\nE\nrm a": ["cat", "rm a"],
    "cat <<E\nE\\\n\nrm a": ["cat", "rm a"],
    "x=$(cat <<E\n)\nE)\nrm a": ["", "cat", "rm a"],
    "x=$(a # it's )\n); rm a": ["", "a", "rm a"],
    "cat <<E\nno last line, as bash allows": ["cat"],
    "echo a#b; rm a # ; rm b": ["echo a#b", "rm a"],
}


def list_commands(node):
    return sorted(" ".join(words) for _, _, words, _ in count_commands(node).elements())


@pytest.mark.parametrize("text", EXPECTED_COMMANDS_BY_TEXT)
def test_parse_shell_ambiguous_text_finds_every_command(text):
    assert list_commands(parse_shell(text)) == sorted(EXPECTED_COMMANDS_BY_TEXT[text])


def test_parse_shell_mixed_quotes_removes_quotes():
    (word,) = parse_shell("""'a'"b"'c'""").words
    assert word.literal == "abc"


def test_parse_shell_pipe_binds_tighter_than_and_operator():
    first, second = parse_shell("a | b | c && d >f | e").commands
    assert len(first.commands) == 3
    assert [len(command.redirects) for command in second.commands] == [1, 0]


def test_parse_shell_case_keeps_patterns_bodies_and_terminators():
    node = parse_shell("case a in a|b) rm b;& c) ;;& *) d; esac")
    assert [(len(arm.patterns), list_commands(arm.body), arm.terminator) for arm in node.arms] == [
        (2, ["rm b"], ";&"),
        (1, [], ";;&"),
        (1, ["d"], ";;"),
    ]


@pytest.mark.parametrize(
    "text",
    [
        "echo 'a",
        'echo "a',
        "echo `a",
        "echo $(a",
        "echo ${a",
        "echo $'a",
        "a &&",
        "| a",
        "a ;; b",
        "a >",
        "(a",
        "a)",
        "{ a }",
        "if a; then b",
        "if a; fi",
        "if a; then fi",
        "for a in b; c; done",
        "while a; done",
        "fi",
        "case a in b) c",
        "[[ a",
        "f() a",
        "a (b)",
        "{ }",
        "x=(a",
        "if a; then b; else c; else d; fi",
        "${ rm a; }",
        "a | ! b",
        "f() g() { a; }",
        "case a in b) c && ;; esac",
        "a && b && c && d && e &&",
        "if a; then b; " + "elif a; then b; " * 6 + "else c; elif d; then e; fi",
    ],
)
def test_parse_shell_invalid_text_raises_syntax_error(text):
    with pytest.raises(nodes.ShellSyntaxError):
        parse_shell(text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a\nif b; then\nc\nfi\nd; echo 'e\nf", ["a", "b", "c"]),
        ("a &\necho 'b", ["a"]),
        ("a\nif b; fi\nc", ["a"]),
        ("a\nb &&\necho 'c", ["a"]),
    ],
)
def test_parse_valid_prefix_returns_statements_before_error(text, expected):
    assert list_commands(parse_valid_prefix(text)) == expected


def test_parse_shell_ignores_byte_order_mark_and_crlf():
    text = "if a; then\ncat <<E\nb\nE\nfi\nrm c\n"
    assert parse_shell("\ufeff" + text.replace("\n", "\r\n")) == parse_shell(text)


@pytest.fixture
def skeletons(monkeypatch):
    """Record the skeletons that the tree builder parses during the test."""
    recorded = []

    def record_skeleton(skeleton):
        recorded.append(skeleton)
        return parse_skeleton(skeleton)

    monkeypatch.setattr(tree_builder, "parse_skeleton", record_skeleton)
    return recorded


@pytest.mark.parametrize(
    ("prefix", "template", "suffix", "attribute"),
    [
        ("", "a{} | b\n", "c", "commands"),
        ("", "a{} | ", "b", "commands"),
        ("", "a{} | b | c && ", "d", "commands"),
        ("case x in ", "a{}) b;; ", "*) c;; esac", "arms"),
        ("if a; then b; ", "elif a{}; then b; ", "fi", "branches"),
    ],
)
def test_parse_shell_large_script_uses_few_short_skeletons(
    prefix, template, suffix, attribute, skeletons
):
    node = parse_shell(prefix + "".join(map(template.format, range(3_000))) + suffix)
    assert len(getattr(node, attribute)) == 3_001
    assert len(set(skeletons)) <= 3
    assert max(map(len, skeletons)) < 250


@pytest.mark.parametrize("count", range(2, 20))
def test_parse_shell_across_segments_preserves_order(count):
    commands = tuple(parse_shell(f"a{index} | b") for index in range(count))
    operators = tuple(itertools.islice(itertools.cycle(["&&", "||", "||"]), count - 1))
    chain = "".join(f" {operator} a{index} | b" for index, operator in enumerate(operators, 1))
    assert parse_shell("a0 | b" + chain) == nodes.Chain(commands, operators)

    branches = "el".join(f"if a{index} | b; then c; " for index in range(count))
    assert parse_shell(branches + "else d; fi") == nodes.If(
        tuple((command, parse_shell("c")) for command in commands), parse_shell("d")
    )


@pytest.mark.parametrize(
    ("opener", "closer"), [("if a; then ", "; fi"), ("( ", " )"), ("case a in a) ", ";; esac")]
)
def test_parse_shell_nesting_raises_only_above_limit(opener, closer):
    assert "b" in list_commands(parse_shell(opener * MAX_NESTING + "b" + closer * MAX_NESTING))
    with pytest.raises(LimitExceededError):
        parse_shell(opener * (MAX_NESTING + 1) + "b" + closer * (MAX_NESTING + 1))


def test_parse_shell_concurrent_threads_build_equal_trees(monkeypatch):
    # Bypass both caches, so that the threads run bashlex concurrently.
    monkeypatch.setattr(tree_builder, "parse_skeleton", parse_skeleton.__wrapped__)
    texts = [generate_script(seed) + "#" * 64_000 for seed in range(60)]
    switch_interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(8) as pool:
            trees = list(pool.map(parse_shell, texts))
    finally:
        sys.setswitchinterval(switch_interval)
    assert trees == list(map(parse_shell, texts))


def test_bashlex_import_writes_no_file_and_prints_nothing():
    script = """if True:
        import os, sys
        def report_write(event, details):
            if event == "open" and details[2] & (os.O_WRONLY | os.O_RDWR):
                print("writes", details[0])
        sys.addaudithook(report_write)
        from harnessd.shell.syntax.parser import parse_shell
        assert "bashlex" not in sys.modules
        parse_shell("a | b"), parse_shell("a $(b)"), parse_shell("case a in esac")
        assert "bashlex" in sys.modules
    """
    process = subprocess.run(
        [sys.executable, "-B", "-c", script], capture_output=True, text=True, check=True
    )
    assert process.stdout + process.stderr == ""
