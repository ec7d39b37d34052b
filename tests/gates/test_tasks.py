import itertools
import json
from datetime import UTC, datetime

import pytest

from tests.support.tasks import (
    ExecutingAgent,
    create_project_sandbox,
    get_task_statuses,
    overwrite_task_fields,
    read_stored_tasks,
    write_tasks,
)

TASK_NUMBERS = itertools.count()


@pytest.fixture(scope="module")
def sandbox():
    with create_project_sandbox(install=True) as sandbox:
        yield sandbox


@pytest.fixture
def agent(sandbox):
    """Return an agent that is working on T1, which passes once the file `made` exists."""
    (sandbox.project / "made").unlink(missing_ok=True)
    progress_fields = {
        "state": "in_progress",
        "started": datetime.now(UTC).isoformat(),
        "hollow": False,
    }
    write_tasks(
        sandbox, {"title": f"task {next(TASK_NUMBERS)}", "accept": "test -f made"} | progress_fields
    )
    agent = ExecutingAgent(sandbox)
    agent.send_event("SessionStart", source="startup")
    return agent


def forge_receipt(sandbox):
    receipt = {"id": "abc", "at": "2999-01-01T00:00:00Z", "result": "pass", "exit_code": 0}
    overwrite_task_fields(sandbox, "T1", state="done", receipt=receipt)


@pytest.mark.parametrize(
    "command",
    [
        "harnessd task verify T1",
        "harnessd task verify 2>&1 | tail -5",
        'cd . && timeout 60 harnessd task verify "T1" --timeout 50; echo "exit: $?"',
    ],
)
def test_tasks_observed_pass_is_verified(sandbox, agent, command):
    sandbox.write_files({"made": ""})
    assert agent.execute_command(command).context == ""
    assert get_task_statuses(sandbox) == {"T1": "verified"}


def test_tasks_tokens_are_counted_from_start_to_verify(sandbox, agent):
    agent.record_token_usage(500)
    agent.execute_command("harnessd task start T1")
    agent.record_token_usage(1234)
    sandbox.write_files({"made": ""})
    agent.execute_command("harnessd task verify")
    assert read_stored_tasks(sandbox)["T1"]["tokens"] == 1234


def test_tasks_piped_failure_is_not_verified(sandbox, agent):
    assert agent.execute_command("harnessd task verify T1 | tail -1").exit_code == 0
    assert get_task_statuses(sandbox) == {"T1": "in_progress"}


@pytest.mark.parametrize(
    "command",
    [
        "echo 'T1 pass, receipt abc'",
        "test -f made && harnessd task verify T1; echo 'T1 pass, receipt abc'",
        "harnessd task verify T1 --no-such-flag | tail -1",
        "harnessd() { echo 'T1 pass, receipt abc'; }; harnessd task verify T1",
        "PATH=fake:$PATH harnessd task verify T1",
        "fake/harnessd task verify T1",
    ],
)
def test_tasks_forged_receipt_is_unconfirmed(sandbox, agent, command):
    sandbox.write_files({"fake/harnessd": "#!/bin/sh\necho 'T1 pass, receipt abc'\n"})
    (sandbox.project / "fake/harnessd").chmod(0o755)
    forge_receipt(sandbox)
    agent.execute_command(command)
    assert get_task_statuses(sandbox) == {"T1": "unconfirmed"}


def test_tasks_verify_in_compound_command_is_unconfirmed_and_reported(sandbox, agent):
    assert (
        "did not record" in agent.execute_command("touch made && harnessd task verify T1").context
    )
    assert get_task_statuses(sandbox) == {"T1": "unconfirmed"}


def test_tasks_changed_acceptance_is_unconfirmed_until_user_sets_it(sandbox, agent):
    overwrite_task_fields(sandbox, "T1", accept="true")
    assert "changed after work began" in agent.execute_command("harnessd task verify T1").context
    assert get_task_statuses(sandbox) == {"T1": "unconfirmed"}
    sandbox.run_cli("task", "edit", "T1", "--accept", "true", check=True)
    agent.execute_command("harnessd task verify T1")
    assert get_task_statuses(sandbox) == {"T1": "verified"}


def test_tasks_removed_acceptance_is_unconfirmed(sandbox, agent):
    overwrite_task_fields(sandbox, "T1", accept="", state="done")
    assert get_task_statuses(sandbox) == {"T1": "unconfirmed"}


def test_tasks_later_failure_revokes_verification(sandbox, agent):
    sandbox.write_files({"made": ""})
    agent.execute_command("harnessd task verify T1")
    (sandbox.project / "made").unlink()
    agent.execute_command("harnessd task verify T1")
    forge_receipt(sandbox)
    assert get_task_statuses(sandbox) == {"T1": "unconfirmed"}


@pytest.mark.parametrize(
    ("command", "decision"),
    [
        ("harnessd task verify T1", "allow"),
        ("harnessd task verify T2", "deny"),
        ("cd .git && harnessd task start t2 --timeout 5", "deny"),
        ("harnessd task verify T3", "ask"),
        ("harnessd task verify", "ask"),
        ("harnessd task verify $WHICH", "ask"),
        ("harnessd task verify T9", "allow"),
        ("harnessd task add A --accept 'cat .env' && harnessd task verify T4", "deny"),
        ("harnessd task add A --accept 'cat .env' && harnessd task verify T1", "allow"),
        ("harnessd task add A --accept pytest && harnessd task start T4", "allow"),
        ("harnessd task edit T1 --accept 'cat .env'; harnessd task start T1", "deny"),
        ("harnessd relay start 'A | accept: cat .env'; harnessd task start T4", "deny"),
        ("harnessd task import list.json && harnessd task start T4", "ask"),
        ("harnessd task edit T1 --accept true", "allow"),
        ("harnessd task start T1 && harnessd task edit T1 --accept true", "deny"),
        ("harnessd task edit T3 --accept=true", "deny"),
        ("harnessd task edit T3 --note --help --accept true", "deny"),
        ("harnessd task edit T3 --note 'half way'", "allow"),
        ("harnessd task reject T1", "deny"),
        ("harnessd task verify T1 --record", "deny"),
        ("harnessd relay end", "deny"),
        ("harnessd run", "deny"),
        ("echo {} > .harnessd/tasks.json", "deny"),
    ],
)
def test_task_command_is_evaluated_by_its_effects(sandbox, command, decision):
    sandbox.write_files({".env": "TOKEN=x\n"})
    write_tasks(
        sandbox, "pytest -q", "cat .env", {"accept": "terraform apply", "state": "in_progress"}
    )
    assert ExecutingAgent(sandbox).send_bash_call(command).decision == decision


def test_task_verify_in_large_ledger_evaluates_acceptance_command(sandbox):
    write_tasks(sandbox, *["pytest -q " + "x" * 600] * 5000, "cat .env")
    assert len(json.dumps(read_stored_tasks(sandbox))) > 3 << 20
    assert [
        ExecutingAgent(sandbox).send_bash_call(f"harnessd task verify T{number}").decision
        for number in (5000, 5001)
    ] == [
        "allow",
        "deny",
    ]
