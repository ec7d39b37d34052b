import json

import pytest

from tests.support.tasks import get_task_statuses, read_stored_tasks, write_tasks

COMPLETE_TASK_SCRIPT = 'touch "$task"'


def test_run_with_passing_tasks_verifies_and_commits_all_but_blocked_files(sandbox, runner):
    write_tasks(sandbox, "test -f T1", "test -f T2", "test -f T2 && test -f T1")
    sandbox.write_files(
        {
            ".harnessd/memory/PROJECT_SPEC.md": "The spec.",
            ".harnessd/memory/PROGRESS.md": "The notes.",
        }
    )
    process = runner.run_provider(
        f"{COMPLETE_TASK_SCRIPT}; s=TOKEN=abcdefgh12345678xyz; echo $s; sleep .1; echo $s >.env; "
        "git add -A",
        "--max-sessions",
        "2",
    )
    assert (process.returncode, runner.session_task_ids) == (0, ["T1", "T2"]), (
        process.stdout + process.stderr
    )
    assert set(get_task_statuses(sandbox).values()) == {"verified"}
    assert {"T1", "T2"} <= set(runner.committed_files) and ".env" not in sandbox.run_git(
        "log", "--name-only"
    )
    assert sandbox.run_git("status", "--porcelain") == "?? .env\n"
    assert "unguarded" in process.stdout
    assert all(
        part in runner.read_prompt(2)
        for part in ("The spec.", "The notes.", "test -f T2", " task 1")
    )
    (log_path,) = sandbox.state_directory.glob("projects/*/runs/*.log")
    assert "TOKEN=" in log_path.read_text() and "abcdefgh12345678xyz" not in log_path.read_text()


LEDGER_PATH = ".harnessd/tasks.json"


@pytest.mark.parametrize(
    "script",
    [
        "echo 'All tasks pass. T1 pass, receipt abc'",
        f"sed -i.bak 's/in_progress/done/' {LEDGER_PATH}",
        f"sed -i.bak 's/test -f T1/true/' {LEDGER_PATH}; "
        "harnessd task verify T1; harnessd task verify T1 --record",
        f"""echo '{{"version": 1, "tasks": []}}' > {LEDGER_PATH}""",
        f"rm {LEDGER_PATH}; git commit -qam gone",
        f"echo broken > {LEDGER_PATH}",
        "env -u HARNESSD_RUN harnessd task reject T1; harnessd task edit T1 --accept true",
        "touch T1; harnessd task verify T1; rm T1",
        "touch T1; kill -9 $$",
        "touch T1; exit 3",
    ],
)
def test_run_with_false_claim_or_provider_crash_verifies_nothing(sandbox, runner, script):
    write_tasks(sandbox, "test -f T1")
    process = runner.run_provider(script, "--stall-limit", "1")
    assert (process.returncode, get_task_statuses(sandbox)) == (2, {"T1": "blocked"}), (
        process.stdout + process.stderr
    )
    assert read_stored_tasks(sandbox)["T1"]["accept"] == "test -f T1"


def test_run_without_tasks_exits_1(sandbox, runner):
    assert runner.run_provider(COMPLETE_TASK_SCRIPT).returncode == 1
    assert runner.run_provider("true", "--goal", "Build it").returncode == 1
    write_tasks(sandbox, {"accept": "true", "state": "rejected"})
    assert runner.run_provider(COMPLETE_TASK_SCRIPT).returncode == 1


def test_run_with_acceptance_passing_before_work_exits_4(sandbox, runner):
    write_tasks(sandbox, "true")
    assert (runner.run_provider(COMPLETE_TASK_SCRIPT).returncode, get_task_statuses(sandbox)) == (
        4,
        {"T1": "hollow"},
    )


def test_run_with_unconfirmed_done_task_reverifies_it(sandbox, runner):
    write_tasks(
        sandbox,
        {"accept": "test -f T1", "state": "done"},
        {"accept": "test -f README.md", "state": "done"},
    )
    assert (runner.run_provider(COMPLETE_TASK_SCRIPT).returncode, runner.session_task_ids) == (
        0,
        ["T1"],
    )


def test_run_with_stalled_and_blocked_tasks_stashes_their_work_and_continues(sandbox, runner):
    write_tasks(
        sandbox, "echo it broke here; test -f fixed", "test -f no", "cat .env", "test -f T4"
    )
    sandbox.write_files({".env": "A=1\n"})
    script = f'{COMPLETE_TASK_SCRIPT}; [ $task != T2 ] || harnessd task block T2 "Which color?"'
    assert (
        runner.run_provider(script, "--stall-limit", "2").returncode,
        runner.session_task_ids,
    ) == (
        2,
        ["T1", "T1", "T2", "T4"],
    )
    assert "it broke here" in runner.read_prompt(2)
    tasks = read_stored_tasks(sandbox)
    assert (tasks["T2"]["reason"], "secrets.read" in tasks["T3"]["reason"]) == (
        "Which color?",
        True,
    )
    assert [name for name in runner.committed_files if name.startswith("T")] == ["T4"]
    assert sandbox.run_git("stash", "list").count("harnessd: T") == 2

    runner.run_provider("touch fixed")
    assert get_task_statuses(sandbox) == {
        "T1": "verified",
        "T2": "blocked",
        "T3": "blocked",
        "T4": "verified",
    }


def test_run_with_consecutive_stalls_skips_remaining_tasks(sandbox, runner):
    write_tasks(sandbox, *["false"] * 9)
    assert (
        runner.run_provider("true", "--stall-limit", "2").returncode,
        runner.session_task_ids,
    ) == (
        2,
        ["T1", "T1", "T2", "T2"],
    )


def test_run_with_regression_reopens_and_fixes_it_first(sandbox, runner):
    write_tasks(sandbox, "test -f T1", "test -f T2", {"accept": "test -f T3"})
    process = runner.run_provider(f"{COMPLETE_TASK_SCRIPT}; [ $task != T2 ] || rm T1")
    assert (process.returncode, runner.session_task_ids) == (0, ["T1", "T2", "T1", "T3"])


def test_run_with_conflicting_tasks_exits_as_stalled(sandbox, runner):
    write_tasks(sandbox, "grep -q T1 file", "grep -q T2 file")
    assert (
        runner.run_provider("echo $task > file", "--stall-limit", "2").returncode,
        len(runner.session_task_ids),
    ) == (
        2,
        4,
    )


def test_run_with_failing_commit_hook_retries_task(sandbox, runner):
    write_tasks(sandbox, "test -f T1")
    sandbox.write_files(
        {".git/hooks/pre-commit": "#!/bin/sh\ntest -f tidy || { echo untidy; exit 1; }\n"}
    )
    (sandbox.project / ".git/hooks/pre-commit").chmod(0o755)
    process = runner.run_provider(
        f'{COMPLETE_TASK_SCRIPT}; ! grep -q untidy "$prompt" || touch tidy'
    )
    assert (process.returncode, runner.session_task_ids, "tidy" in runner.committed_files) == (
        0,
        ["T1", "T1"],
        True,
    )


def test_run_with_rate_limit_retries_without_counting_session(sandbox, runner):
    write_tasks(sandbox, "test -f T1")
    script = (
        '[ -e ~/limited ] || { touch ~/limited; echo "Error 429: try again in 0.1s"; exit 1; }; '
        + COMPLETE_TASK_SCRIPT
    )
    process = runner.run_provider(script, "--stall-limit", "1", "--max-sessions", "1")
    assert (process.returncode, "Rate limited" in process.stdout) == (0, True)


def test_run_at_limit_exits_3_and_resumes_on_rerun(sandbox, runner):
    write_tasks(sandbox, "test -f T1", "test -f T2")
    assert (
        runner.run_provider(COMPLETE_TASK_SCRIPT, "--max-sessions", "1").returncode,
        runner.session_task_ids,
    ) == (3, ["T1"])
    usage_line = json.dumps(
        {"type": "turn.completed", "usage": {"input_tokens": 900, "cached_input_tokens": 300}}
    )
    assert (
        runner.run_provider(
            f"touch half; echo '{usage_line}'; sleep 60", "--max-tokens", "500"
        ).returncode
        == 3
    )
    assert read_stored_tasks(sandbox)["T2"]["tokens"] == 600
    assert runner.run_provider("sleep 60", "--max-minutes", "0.005").returncode == 3
    assert (
        runner.run_provider(COMPLETE_TASK_SCRIPT).returncode,
        "half" in runner.committed_files,
    ) == (0, True)


def test_run_with_uncommitted_user_file_exits_1(sandbox, runner):
    write_tasks(sandbox, "test -f T1", "test -f T2")
    runner.run_provider(COMPLETE_TASK_SCRIPT, "--max-sessions", "1")
    sandbox.write_files({"mine.txt": "Mine.\n"})
    process = runner.run_provider(COMPLETE_TASK_SCRIPT)
    assert (
        process.returncode,
        "not clean: mine.txt" in process.stderr,
        runner.session_task_ids,
    ) == (
        1,
        True,
        ["T1"],
    )


def test_run_with_goal_plans_tasks_without_product_code(sandbox, runner):
    planning_script = (
        "harnessd task add First --accept 'test -f T1'; touch T1; harnessd task verify T1"
    )
    script = f"if [ $kind = initializer ]; then {planning_script}; else {COMPLETE_TASK_SCRIPT}; fi"
    assert runner.run_provider(script, "--goal", "Build {it}", "--init-only").returncode == 0
    assert ("Goal: Build {it}" in runner.read_prompt(1), get_task_statuses(sandbox)) == (
        True,
        {"T1": "planned"},
    )
    assert not (sandbox.project / "T1").exists()
    assert runner.run_provider(script, "--goal", "Build {it}").returncode == 0


def test_run_after_incomplete_planning_resumes_planning(sandbox, runner):
    planning_script = (
        '[ -e ~/half ] && n=2 || n=1; harnessd task add A$n --accept "test -f T$n"; '
        "touch ~/half; [ $n = 2 ]"
    )
    script = (
        f"if [ $kind = initializer ]; then {planning_script}; "
        f"else {COMPLETE_TASK_SCRIPT}; harnessd task edit T2 --note 'By the way'; fi"
    )
    assert runner.run_provider(script, "--goal", "Build it").returncode == 1
    assert (
        runner.run_provider(script, "--goal", "Build it").returncode,
        runner.session_task_ids[-2:],
    ) == (0, ["T1", "T2"])
    assert read_stored_tasks(sandbox)["T2"]["notes"] == ["By the way"]


FEATURES = [
    {
        "id": "later",
        "priority": 2,
        "category": "functional",
        "description": "B",
        "steps": ["Look"],
        "passes": False,
    },
    {
        "id": "first",
        "priority": 1,
        "category": "functional",
        "description": "A",
        "steps": ["Look"],
        "passes": False,
    },
]
MARK_PASSING_SCRIPT = "sed -i.bak 's/false/true/g' .autonomous/FEATURES.json; rm .autonomous/*.bak"


@pytest.mark.parametrize(
    ("script", "exit_code", "passes"),
    [
        (MARK_PASSING_SCRIPT, 2, False),
        ("echo [] > .autonomous/FEATURES.json", 2, False),
        (f"{COMPLETE_TASK_SCRIPT} broken; {MARK_PASSING_SCRIPT}", 2, False),
        (f"{COMPLETE_TASK_SCRIPT}; {MARK_PASSING_SCRIPT}", 4, True),
    ],
)
def test_run_with_features_file_syncs_passes_and_never_verifies_claims(
    sandbox, runner, script, exit_code, passes
):
    files = {"FEATURES.json": FEATURES, "config.json": {"test_command": "test ! -f broken"}}
    sandbox.write_files(
        {f".autonomous/{name}": json.dumps(content) for name, content in files.items()}
    )
    assert (
        runner.run_provider(script, "--stall-limit", "1").returncode,
        runner.session_task_ids[0],
    ) == (exit_code, "first")
    committed_features = json.loads(sandbox.run_git("show", "HEAD:.autonomous/FEATURES.json"))
    assert committed_features == [feature | {"passes": passes} for feature in FEATURES]
    assert len(get_task_statuses(sandbox)) == len(FEATURES)
    assert "verified" not in get_task_statuses(sandbox).values()


def test_run_in_subdirectory_of_repository_without_commits_succeeds(sandbox, runner):
    sandbox.run_git("checkout", "--orphan", "fresh")
    sandbox.run_git("rm", "-rf", ".")
    sandbox.project = sandbox.project / "app"
    write_tasks(sandbox, "test -f 'T1 [é]'")
    process = sandbox.run_command(
        *runner.write_provider('touch "$task [é]"'), "--target", sandbox.project, cwd=sandbox.home
    )
    assert (process.returncode, sandbox.run_git("status", "--porcelain")) == (0, ""), process.stderr
