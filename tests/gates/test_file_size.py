import pytest

from harnessd.workspace.source_files import count_code_lines
from tests.support.simulated_agent import SimulatedAgent, build_gate_policy


def build_source(line_count):
    return "".join(f"x{number} = 1\n" for number in range(line_count))


@pytest.fixture
def agent(module_sandbox):
    module_sandbox.write_files({"src/full.py": build_source(10), "src/huge.py": build_source(30)})
    return SimulatedAgent(module_sandbox, build_gate_policy("file_size", max_lines=10))


def send_edit_call(agent, name, old, new):
    return agent.send_tool_call(
        "Edit",
        {"file_path": str(agent.sandbox.project / name), "old_string": old, "new_string": new},
    )


def test_file_size_write_edit_or_heredoc_over_limit_is_denied(agent):
    assert (
        agent.send_write_call("src/new.py", "# note\n\n" * 20 + build_source(10)).decision
        == "allow"
    )
    assert "src/new.py to 11 lines" in agent.send_write_call("src/new.py", build_source(11)).reason
    assert send_edit_call(agent, "src/full.py", "x0 = 1", "x0 = 1\ny = 2").decision == "deny"
    assert (
        agent.send_bash_call(f"cat > src/new.py <<EOF\n{build_source(10)}y = '$USER'\nEOF").decision
        == "deny"
    )
    assert agent.send_bash_call("cd src && echo 'y = 2' >> full.py").decision == "deny"


def test_file_size_oversized_file_may_shrink_change_or_move_but_not_grow(agent):
    assert send_edit_call(agent, "src/huge.py", "x0 = 1\n", "").decision == "allow"
    assert send_edit_call(agent, "src/huge.py", "x0 = 1", "x0 = 2").decision == "allow"
    assert agent.send_bash_call("mv src/huge.py src/big.py").decision == "allow"
    assert send_edit_call(agent, "src/huge.py", "x0 = 1", "x0 = 1\ny = 2").decision == "deny"


@pytest.mark.parametrize(
    ("name", "decision"),
    [
        (name, "allow")
        for name in (
            "a.md",
            "dist/a.js",
            "src/a.generated.ts",
            "/tmp/a-draft.py",
            ".harnessd/memory/a.py",
        )
    ]
    + [("src/build/a.py", "deny"), ("src/A.PY", "deny")],
)
def test_file_size_limit_applies_only_to_project_source(agent, name, decision):
    assert agent.send_write_call(name, build_source(11)).decision == decision


def test_file_size_exceptions_file_is_applied_and_protected(agent):
    agent.sandbox.write_files(
        {
            "lib/.loc-exceptions": "\ufeff# why\r\ntables/*.py\r\n**/[id].ts\r\n"
            "app/[slug].ts # a route\r\n"
        }
    )
    assert agent.send_write_call("lib/tables/a.py", build_source(11)).decision == "allow"
    assert agent.send_write_call("lib/app/[slug].ts", build_source(11)).decision == "allow"
    assert agent.send_write_call("lib/tables/deep/a.py", build_source(11)).decision == "deny"
    assert agent.send_bash_call("echo '*' >> lib/.loc-exceptions").decision == "ask"
    assert agent.send_write_call("src/.loc-exceptions", "*\n").decision == "ask"
    assert agent.send_write_call("lib/.loc-exceptions", "*\n").decision == "deny"


@pytest.mark.parametrize(
    ("name", "text", "line_count"),
    [
        ("a.py", '"""Doc.\n\nMore."""\ndef f():\n    r"""Doc."""\n    # note\n    return "#"\n', 2),
        ("a.py", 'x = """\n# text\n"""\ny = (\n    "a"\n    "b"\n)\n', 7),
        ("a.py", "\ufeff'''Doc.'''\r\n\r\nx = 1  # note\r\n", 1),
        ("a.ts", "/**\n * Doc\n */\nconst a = '/*'\n// note\nconst b = `\n// text\n`\n", 4),
        ("a.js", "const a = /\\/*/\nconst b = 1 /* x\n */\n", 2),
        ("a.rs", "fn f<'a>(x: &'a str) { // note\n/* x */\n}\n", 2),
        ("a.sh", "#!/bin/sh\necho $#\n  # note\n", 1),
        ("a.sql", "-- note\nSELECT '--';\n", 1),
    ],
)
def test_count_code_lines_excludes_blanks_comments_and_docstrings(name, text, line_count):
    assert count_code_lines(name, text) == line_count
