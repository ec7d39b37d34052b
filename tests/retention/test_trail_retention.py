"""The age limit of the trail."""

import contextlib
import json
import time

import pytest

from harnessd.engine.overrides import find_pause_expiry, pause_enforcement
from harnessd.trail.records import DecisionRecord, ToolCallCompleted
from harnessd.trail.session_store import SessionStore
from harnessd.trail.store import Trail

ROOT = "/example/project"


@pytest.fixture
def trail(sandbox):
    trail = Trail(sandbox.state_directory)
    with contextlib.closing(trail.database):
        yield trail


def record_call(trail, session_id, error_days=0):
    timestamp = time.time() + error_days * 86_400
    trail.record_decision(
        DecisionRecord(
            project=ROOT, event="PreToolUse", decision="allow", session=session_id, ts=timestamp
        )
    )
    session = SessionStore(trail, ROOT, session_id)
    session.record_fact(ToolCallCompleted(decision_id="", tool="Bash", recorded_at=timestamp))
    session.mark_file_authored("/example/project/file")


def list_sessions(trail):
    return [record.session for record in trail.iter_decisions(ROOT)]


def test_sweep_with_expired_rows_deletes_them_and_stale_session_state(trail, clock):
    for session_id in ["resumed", *["stale"] * 600]:
        record_call(trail, session_id)
    clock.sweep_at(50, 2)
    record_call(trail, "resumed")
    clock.sweep_at(91, 2)
    assert list_sessions(trail) == ["resumed"]
    assert len(trail.list_facts(ROOT, ToolCallCompleted)) == 1
    assert trail.database.execute_sql("SELECT scope FROM state") == [(f"{ROOT}\nresumed",)]


@pytest.mark.parametrize("error_days", [3650, -200, -20_000])
def test_sweep_with_wrong_reading_or_timestamp_expires_rows_by_real_age(trail, clock, error_days):
    record_call(trail, "correct")
    clock.sweep_at(0, 2)
    record_call(trail, "misdated", error_days)
    clock.sweep_at(error_days)
    clock.sweep_at(2, 2)
    assert list_sessions(trail) == ["misdated", "correct"]
    clock.sweep_at(95, 2)
    assert not list_sessions(trail)


def test_sweep_with_project_limit_keeps_verified_task_and_active_pause(
    installed_sandbox, trail, clock
):
    sandbox, root = installed_sandbox, str(installed_sandbox.project)
    sandbox.set_policy("trail.max_age_days = 5")
    sandbox.run_cli("task", "add", "Create a file", "--accept", "test -e created", check=True)
    sandbox.run_cli("task", "start", "T1", check=True)
    sandbox.write_files({"created": ""})
    sandbox.run_cli("task", "verify", "T1", "--record", check=True)
    sandbox.send_bash_call("ls")
    sandbox.kill_daemon()
    pause_enforcement(trail, root, 10 * 86_400)
    record_call(trail, "default limit")
    baseline_query = "SELECT * FROM state WHERE name GLOB 'task *'"
    baselines = trail.database.execute_sql(baseline_query)

    clock.sweep_at(6, 2)

    assert not list(trail.iter_decisions(root)) and list_sessions(trail) == ["default limit"]
    assert find_pause_expiry(trail, root)
    assert baselines and trail.database.execute_sql(baseline_query) == baselines
    task = json.loads(sandbox.run_cli("task", "show", "T1", "--json", check=True).stdout)
    assert task["standing"] == "verified"
