import json

import pytest

from harnessd.support.errors import HarnessError
from tests.support.install import invoke_cli
from tests.support.sandbox import Sandbox
from tests.support.tasks import (
    ExecutingAgent,
    create_project_sandbox,
    overwrite_task_fields,
    write_tasks,
)

TIER_BY_COMPLEXITY = {
    "trivial": "T1",
    "simple": "T2",
    "moderate": "T3",
    "complex": "T3+",
    "expert": "T4",
}


@pytest.fixture
def sandbox():
    with Sandbox(empty=True) as sandbox:
        yield sandbox


def invoke_route_command(sandbox, *args, code=0):
    return json.loads(invoke_cli(sandbox, "route", *args, "--json", expected_exit_code=code))


def test_route_table_covers_every_intent_and_complexity(sandbox):
    table = invoke_route_command(sandbox)
    assert len({row["route"] for row in table}) == 35
    assert all(row["tier"] == TIER_BY_COMPLEXITY[row["route"].split("/")[1]] for row in table)
    assert "--tier T2 --route code/simple/harnessd-loop" in invoke_cli(
        sandbox, "route", "Code", "SIMPLE"
    )
    for args in (("cook", "simple"), ("code", "easy")):
        with pytest.raises(HarnessError, match="Choose from"):
            invoke_route_command(sandbox, *args)


def test_route_with_policy_overrides_defaults_and_adds_intents(sandbox):
    sandbox.set_policy(
        "[gates.budget.tier_tokens]\nT3 = 777\n"
        '[routes.code.simple]\ntier = "t3"\nskills = ["django"]\n'
        "[routes.Design.expert]\ntokens = 5\n"
    )
    cell = invoke_route_command(sandbox, "code", "simple")
    assert (cell["tier"], cell["tokens"], cell["skill"]) == ("T3", 777, "django")
    assert [row["tokens"] for row in invoke_route_command(sandbox, "design")] == [
        20_000,
        60_000,
        777,
        300_000,
        5,
    ]


def test_route_selects_skill_with_highest_verified_success_rate():
    with create_project_sandbox(
        install=True, policy='[routes.code.simple]\nskills = ["first", "Second"]'
    ) as sandbox:
        agent = ExecutingAgent(sandbox)
        assert invoke_route_command(sandbox, "code", "simple")["skill"] == "first"
        first, second = (
            {"intent": "code", "complexity": "simple", "skill": name}
            for name in ("first", "second")
        )
        write_tasks(
            sandbox,
            {"accept": "false", "route": first},
            {"accept": "test -f made", "route": second},
        )
        agent.execute_command("harnessd task start T2")
        agent.record_token_usage(500)
        agent.execute_command("harnessd task verify T2")
        sandbox.write_files({"made": ""})
        agent.execute_command("harnessd task verify T2")
        agent.execute_command("harnessd task verify T1")
        assert "skill Second" in agent.execute_command("harnessd route code simple").output
        assert "unconfirmed" in agent.execute_command("harnessd route stats").output
        overwrite_task_fields(
            sandbox,
            "T1",
            state="done",
            receipt={"id": "x", "at": "2020-01-01T00:00:00Z", "result": "pass"},
        )
        assert invoke_route_command(sandbox, "code", "simple")["skill"] == "Second"
        stats = [
            (row["route"], row["wins"], row["total"], row["mean_tokens"])
            for row in invoke_route_command(sandbox, "stats")
        ]
        assert stats == [("code/simple/second", 1, 1, 500), ("code/simple/first", 0, 1, None)]


def test_route_stats_with_invalid_line_reports_it_and_reads_others(sandbox):
    runs = '\ufeff{"route": "a", "score": 0.7, "tokens": 100}\r\n{oops\n\n'
    runs += '{"ruta": "a", "score": 0.2, "estimated_tokens": 300}'
    sandbox.write_files({".claude/memory/routes.jsonl": runs.encode()})
    process = sandbox.run_cli("route", "stats", "--json")
    (row,) = json.loads(process.stdout)
    assert (row["source"], row["success_rate"], row["mean_tokens"]) == ("self-reported", 0.5, 200)
    assert "routes.jsonl:2" in process.stderr


def test_budget_compares_plan_with_session_limit(sandbox):
    with pytest.raises(HarnessError, match="nothing was checked"):
        invoke_route_command(sandbox, "budget")
    routed = {"intent": "code", "complexity": "simple"}
    write_tasks(sandbox, {"tier": "T1"}, {"route": routed}, {"tier": "T4", "state": "done"})
    assert "sets no limit" in invoke_cli(sandbox, "route", "budget")
    sandbox.set_policy("[gates.budget]\nsession_tokens = 80_000")
    assert invoke_route_command(sandbox, "budget")["total"] == 80_000
    assert "1 over the limit" in invoke_cli(
        sandbox, "route", "budget", "--session", "79999", expected_exit_code=1
    )
    assert not invoke_route_command(sandbox, "budget", "--budgets", "80000, 1", code=1)["fits"]
    sandbox.write_files(
        {
            "plan.jsonl": '{"id": "a", "budget": 5}\n{"id": 2, "budget": 6}\n',
            "bad.jsonl": '{"id": "a"}',
        }
    )
    assert invoke_route_command(sandbox, "budget", "plan.jsonl")["total"] == 11
    write_tasks(sandbox, "true")
    for args, expected_message in (
        (["bad.jsonl"], "bad.jsonl:1"),
        (["--budgets", "60,000"], "whole"),
        ([], "T1 has no budget"),
    ):
        with pytest.raises(HarnessError, match=expected_message):
            invoke_route_command(sandbox, "budget", *args)
