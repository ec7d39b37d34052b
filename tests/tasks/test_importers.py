import json

import pytest

from tests.support.tasks import get_task_statuses, read_stored_tasks

FEATURES = [
    {
        "id": "log in",
        "priority": 2,
        "description": "Log in",
        "steps": ["Open the page"],
        "passes": True,
    },
    {"id": "log in", "priority": "1", "description": "Log in twice", "passes": "true"},
]
ALPHA_OMEGA = {
    "features": [
        {"id": "FEAT-001", "name": "Cart", "status": "done", "tier": "T3+", "acceptance": ["Adds"]}
    ]
}
CHAIN = {
    "chain_id": "2020-01-01-x-abcd",
    "tasks": [
        {
            "id": "T1",
            "desc": "Parser",
            "acceptance": "npm test -- -t 'it is parsed'",
            "state": "verified",
        },
        {"id": "T2", "desc": "Page", "acceptance": "the page shows a total", "state": "open"},
        {"id": "T3", "desc": "Suite", "acceptance": "npm test passes", "state": "open"},
    ],
}


def test_task_import_with_all_formats_adds_each_task_once_unverified(sandbox):
    sandbox.write_files(
        {
            ".autonomous/FEATURES.json": "\ufeff" + json.dumps(FEATURES),
            ".claude/memory/features.json": json.dumps(ALPHA_OMEGA),
            ".relay/chain-a.json": json.dumps(CHAIN),
            ".relay/chain-b.done.json": json.dumps(
                CHAIN | {"chain_id": "b", "tasks": CHAIN["tasks"][1:2]}
            ),
        }
    )
    sandbox.run_cli("task", "add", "Mine", "--accept", "true")
    sandbox.run_cli("task", "import", check=True)
    assert "Imported 0" in sandbox.run_cli("task", "import").stdout

    tasks, statuses = read_stored_tasks(sandbox), get_task_statuses(sandbox)
    assert [
        (task["title"], statuses[task_id], task.get("accept")) for task_id, task in tasks.items()
    ] == [
        ("Mine", "planned", "true"),
        ("Log in", "claimed", None),
        ("Log in twice", "planned", None),
        ("Parser", "unconfirmed", "npm test -- -t 'it is parsed'"),
        ("Page", "planned", None),
        ("Suite", "planned", None),
        ("Page", "planned", None),
        ("Cart", "claimed", None),
    ]
    assert (tasks["FEAT-001"]["tier"], tasks["log-in-2"]["priority"]) == ("T3+", 1)


@pytest.mark.parametrize("text", ["[]", "[1]", "[{}]", '{"name": "x"}', "[{"])
def test_task_import_without_usable_tasks_exits_1(sandbox, text):
    sandbox.write_files({"list.json": text})
    process = sandbox.run_cli("task", "import", "list.json")
    assert (process.returncode, process.stderr.startswith("harnessd: list.json")) == (1, True)
