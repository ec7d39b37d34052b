import json
import signal
import subprocess

import psutil
import pytest

from harnessd.tasks.acceptance import run_acceptance
from harnessd.tasks.store import find_current_task
from tests.support.sandbox import wait_until
from tests.support.tasks import get_task_statuses, read_stored_tasks, write_tasks


def test_task_verify_after_start_marks_done_only_when_acceptance_passes(sandbox):
    decision = {"cite": "b/Color", "question": "Which?", "answer": "Deep blue", "how": "chosen"}
    answers = {
        "version": 1,
        "ballot_id": "b",
        "submitted_at": "2020-01-01T00:00:00Z",
        "decisions": [decision],
    }
    sandbox.write_files({".harnessd/ballots/b/answers.json": json.dumps(answers)})
    sandbox.run_cli(
        "task",
        "add",
        "Greet",
        "--accept",
        "cat hello",
        "--tier",
        "t2",
        "--route",
        "Code/Simple",
        "--cites",
        "B/color",
    )
    assert "Deep blue" in sandbox.run_cli("task", "start", "t1").stdout
    assert find_current_task(str(sandbox.project)).tier == "T2"
    assert sandbox.run_cli("task", "verify").returncode == 1
    sandbox.write_files({"hello": "some private output", "tests/test_new.py": ""})
    assert sandbox.run_cli("task", "verify").returncode == 0

    task = read_stored_tasks(sandbox)["T1"]
    assert (task["state"], task["retries"], task["cites"]) == ("done", 1, ["b/Color"])
    assert task["route"] == {"intent": "code", "complexity": "simple"}
    assert task["receipt"]["commit"] == sandbox.run_git("rev-parse", "HEAD").strip()
    assert (task["receipt"]["exit_code"], task["receipt"]["tests_changed"]) == (
        0,
        ["tests/test_new.py"],
    )
    assert "private" not in json.dumps(task)
    assert find_current_task(str(sandbox.project)) is None
    assert "tests/test_new.py" in sandbox.run_cli("task", "show", "T1").stdout
    assert {path.name for path in (sandbox.project / ".harnessd").iterdir()} == {
        "ballots",
        "tasks.json",
    }


def test_task_verify_unobserved_by_hooks_is_unconfirmed_until_recorded(sandbox):
    write_tasks(sandbox, {"accept": "true", "hollow": False}, {"criteria": ["It looks right"]})
    sandbox.run_cli("task", "verify", "T1", check=True)
    sandbox.run_cli("task", "verify", "T2", "--record", check=True)
    assert get_task_statuses(sandbox) == {"T1": "unconfirmed", "T2": "claimed"}
    sandbox.run_cli("task", "verify", "T1", "--record", check=True)
    assert get_task_statuses(sandbox) == {"T1": "verified", "T2": "claimed"}
    assert (
        "not known to be verified"
        in sandbox.run_cli("task", "list", env={"HARNESSD_HOME": "/dev/null/x"}).stdout
    )


def test_task_with_acceptance_passing_before_work_is_hollow(sandbox):
    write_tasks(sandbox, "true")
    assert "hollow" in sandbox.run_cli("task", "start", "T1").stdout
    sandbox.run_cli("task", "add", "Never started", "--accept", "test -f README.md")
    for task_id in ("T1", "T2"):
        assert "hollow" in sandbox.run_cli("task", "verify", task_id, "--record").stdout
    assert get_task_statuses(sandbox) == {"T1": "hollow", "T2": "hollow"}


@pytest.mark.parametrize(
    ("command", "expected_result"),
    [
        ("echo '3 passed in 0.1s'", "pass"),
        ("echo 'no tests ran in 0.1s'", "unknown"),
        ("echo 'no tests ran in 0.1s'; exit 5", "unknown"),
        ("(echo '1 failed, 2 passed in 0.1s'; exit 1) | tail -1", "fail"),
        ("echo 'a failed login is refused'", "pass"),
        ("sleep 30", "fail"),
        ("exit 2", "fail"),
    ],
)
def test_run_acceptance_for_exit_code_and_output_returns_expected_result(
    command, expected_result, tmp_path
):
    assert (
        run_acceptance(command, str(tmp_path), 0.2 if "sleep" in command else 30).result
        == expected_result
    )


def test_task_next_with_dependencies_and_priorities_selects_ready_task(sandbox):
    write_tasks(
        sandbox,
        "true",
        {"accept": "true", "priority": 1, "after": ["T3"]},
        {"accept": "true", "priority": 5},
    )
    assert sandbox.run_cli("task", "next").stdout.startswith("T3")
    assert "waits for T3" in sandbox.run_cli("task", "verify", "T2").stderr
    assert "dependency cycle" in sandbox.run_cli("task", "edit", "T3", "--after", "T2").stderr
    sandbox.run_cli("task", "block", "T3", "Which color?", check=True)
    sandbox.run_cli("task", "reject", "T1", check=True)
    assert sandbox.run_cli("task", "next").returncode == 1


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["add", " ", "--accept", "true"], "title"),
        (["add", "A"], "needs an acceptance"),
        (["add", "A", "--accept", "true", "--after", "T9"], "no task T9"),
        (["add", "A", "--accept", "true", "--tier", "T9"], "no tier"),
        (["add", "A", "--accept", "true", "--cites", "b/x"], "No ballot"),
        (["verify"], "Name one"),
    ],
)
def test_task_command_with_invalid_input_changes_nothing(sandbox, arguments, expected_message):
    process = sandbox.run_cli("task", *arguments)
    assert (
        process.returncode,
        expected_message in process.stderr,
        len(process.stderr.splitlines()),
    ) == (1, True, 1)
    assert not (sandbox.project / ".harnessd/tasks.json").exists()


TASK_JSON = '{"id": "T1", "title": "A\\u001b[2J", "state": "planned"}'


@pytest.mark.parametrize(
    "text",
    [
        "{",
        '{"version": 2, "tasks": []}',
        f'{{"version": 1, "tasks": [{TASK_JSON}, {TASK_JSON}]}}',
        '{"version": 1, "task": []}',
    ],
)
def test_task_add_with_invalid_ledger_reports_it_and_preserves_file(sandbox, text):
    sandbox.write_files({".harnessd/tasks.json": text})
    assert (
        "tasks.json cannot be read"
        in sandbox.run_cli("task", "add", "A", "--accept", "true").stderr
    )
    assert (sandbox.project / ".harnessd/tasks.json").read_text() == text


def test_task_list_with_bom_and_crlf_reads_ledger_and_escapes_titles(sandbox):
    sandbox.write_files(
        {".harnessd/tasks.json": f'\ufeff{{"version": 1,\r\n"tasks": [{TASK_JSON}]}}\r\n'}
    )
    assert "A\\x1b[2J" in sandbox.run_cli("task", "list", check=True).stdout


def test_task_verify_in_worktree_runs_acceptance_there(sandbox):
    write_tasks(sandbox, "test -f only-here")
    sandbox.run_git("worktree", "add", worktree := sandbox.root / "other")
    (worktree / "only-here").touch()
    assert sandbox.run_cli("task", "verify", "T1", cwd=worktree).returncode == 0
    assert read_stored_tasks(sandbox)["T1"]["state"] == "done"


def test_task_verify_on_sigterm_kills_acceptance_process(sandbox):
    write_tasks(sandbox, "echo $$ > pid.tmp; mv pid.tmp pid; exec sleep 60")
    with subprocess.Popen(
        [sandbox.executable, "task", "verify", "T1"], cwd=sandbox.project, env=sandbox.env
    ) as process:
        wait_until((sandbox.project / "pid").exists)
        process.send_signal(signal.SIGTERM)
    assert not psutil.pid_exists(int((sandbox.project / "pid").read_text()))
