import os

import pytest

from harnessd.workflow.prior_art import read_prior_art_document
from tests.support.prior_art import PRIOR_ART_TEXT, build_source
from tests.support.sandbox import build_tool_fields
from tests.support.tasks import ExecutingAgent, create_project_sandbox, write_tasks

CANDIDATE_ROW = "| csv | native | 30% | PSF | - | - | reject: only the quoting |\n"
KEPT_ROW = "| tablib | open-source | 85% | MIT | 2 months | 4k stars | keep |\n"
DOCUMENT_PATH = ".harnessd/memory/prior-art-csv-export.md"


def get_validation_problem_text(tmp_path, *changes):
    text = PRIOR_ART_TEXT
    for old, new in changes:
        assert old in text
        text = text.replace(old, new)
    (path := tmp_path / "ledger.md").write_bytes(text.encode())
    return " ".join(read_prior_art_document(path).validate_content().problems)


@pytest.mark.parametrize(
    "changes",
    [
        [],
        [("# Prior", "\ufeff# Prior"), ("Verdict: BUILD", "**verdict:** Build"), ("\n", "\r\n")],
        [("- Local: ", "- **Local**:\n  - ")],
        [(CANDIDATE_ROW, "\nNo candidates because: the format is our own.\n")],
        [(CANDIDATE_ROW, KEPT_ROW), ("BUILD", "ADOPT\nVersion: 3.8.0\nSecurity: none known")],
    ],
)
def test_validation_accepts_complete_document(tmp_path, changes):
    assert not get_validation_problem_text(tmp_path, *changes)


@pytest.mark.parametrize(
    ("changes", "expected_message"),
    [
        ([("searched for export and writer; nothing.", "")], "local lane"),
        ([("searched for export and writer; nothing.", "Not searched, no time")], "local lane"),
        ([("- Open source: searched", "- Open source: skipped")], "open source lane"),
        ([(CANDIDATE_ROW, "")], "no candidates"),
        ([("| PSF ", "| ")], "no licence"),
        ([("30%", "good")], "percentage"),
        ([("reject: only the quoting", "reject")], "with the reason"),
        ([("BUILD", "maybe")], "must be ADOPT"),
        ([("BUILD", "ADAPT")], "needs a candidate"),
        ([(CANDIDATE_ROW, KEPT_ROW)], "tablib is kept"),
        ([(CANDIDATE_ROW, KEPT_ROW), ("BUILD", "ADOPT")], "`Version:`"),
        ([("the quoting rules.", "TODO")], "`Borrow:`"),
    ],
)
def test_validation_names_missing_content(tmp_path, changes, expected_message):
    assert expected_message in get_validation_problem_text(tmp_path, *changes)


@pytest.fixture
def sandbox():
    with create_project_sandbox(
        install=True, policy='[gates.prior_art]\nmode = "block"\nmax_lines = 20'
    ) as sandbox:
        yield sandbox


def send_source_write(sandbox, name, lines):
    return sandbox.send_tool_call(
        "Write", {"file_path": name, "content": build_source(lines)}, direct=True
    )


def test_gate_requires_valid_document_for_current_task(sandbox):
    agent = ExecutingAgent(sandbox)
    write_tasks(sandbox, {"accept": "false", "state": "in_progress"})
    assert "prior-art new NAME" in send_source_write(sandbox, "export.py", 21).reason
    assert (
        sandbox.send_bash_call(f"cat > export.py <<'E'\n{build_source(21)}E", direct=True).decision
        == "deny"
    )
    assert agent.execute_command("harnessd prior-art check").exit_code == 1
    assert "for T1" in agent.execute_command("harnessd prior-art new 'CSV export'").output
    blank = agent.execute_command("harnessd prior-art check")
    assert (blank.exit_code, blank.output.count("was not searched")) == (1, 3)
    assert f"{DOCUMENT_PATH} is incomplete" in send_source_write(sandbox, "export.py", 21).reason
    sandbox.write_files({DOCUMENT_PATH: PRIOR_ART_TEXT.format(task="T7")})
    assert send_source_write(sandbox, "export.py", 21).decision == "deny"
    sandbox.write_files({DOCUMENT_PATH: PRIOR_ART_TEXT.format(task="T7, t1")})
    assert agent.execute_command("harnessd prior-art new csv-export").exit_code == 1, (
        "it never replaces a ledger"
    )
    assert agent.execute_command("harnessd prior-art check").exit_code == 0
    assert send_source_write(sandbox, "export.py", 21).decision == "allow"


def test_gate_applies_only_to_large_new_source_files(sandbox):
    sandbox.write_files({"old.py": build_source(5)})
    passing = {
        "small.py": 20,
        "old.py": 90,
        "tests/test_new.py": 90,
        "notes.md": 90,
        "/tmp/scratch.py": 90,
    }
    assert {
        send_source_write(sandbox, name, lines).decision for name, lines in passing.items()
    } == {"allow"}
    call = build_tool_fields("Write", {"file_path": "grown.py", "content": build_source(15)})
    sandbox.send_event("PreToolUse", **call)
    sandbox.write_files({"grown.py": build_source(15)})
    sandbox.send_event("PostToolUse", **call, tool_response={})
    assert sandbox.send_bash_call(f"cat >> grown.py <<'E'\n{build_source(15)}E").decision == "deny"


def test_gate_accepts_document_from_this_session_without_task(sandbox):
    sandbox.write_files({DOCUMENT_PATH: PRIOR_ART_TEXT.format(task="none")})
    os.utime(sandbox.project / DOCUMENT_PATH, (1, 1))
    sandbox.send_event("SessionStart", source="startup")
    assert send_source_write(sandbox, "export.py", 21).decision == "deny"
    os.utime(sandbox.project / DOCUMENT_PATH)
    assert send_source_write(sandbox, "export.py", 21).decision == "allow"
