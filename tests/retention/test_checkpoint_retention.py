"""The age and size limits of checkpoint stores."""

import json
import math
import os
import shutil
import threading
import time

import pytest

from harnessd.daemon.retention_sweeper import RetentionSweeper
from harnessd.undo.pruning import prune_store
from harnessd.undo.schema import Checkpoint, PathState, ProjectState
from harnessd.undo.store import CheckpointStore
from tests.formats.environment import create_environment
from tests.support.checkpoints import record_deletions
from tests.support.sandbox import wait_until


@pytest.fixture
def store(installed_sandbox):
    """Return a store with three checkpoints, after killing the daemon."""
    store = record_deletions(installed_sandbox, 3, 100_000)
    installed_sandbox.kill_daemon()
    return store


def list_subjects(store):
    return [checkpoint.subject for checkpoint in store.list_checkpoints()]


def test_daemon_with_expired_store_of_deleted_project_removes_it(installed_sandbox):
    installed_sandbox.set_policy("undo.max_age_days = 1e-5")
    store = record_deletions(installed_sandbox, 1)
    installed_sandbox.kill_daemon()
    assert store.directory.exists()
    shutil.rmtree(installed_sandbox.project)
    installed_sandbox.run_cli("start", cwd=installed_sandbox.home, check=True)
    wait_until(lambda: not store.directory.exists())


@pytest.mark.parametrize("error_days", [3650, 20, -20, -20_000])
def test_sweep_with_one_wrong_reading_keeps_checkpoints(store, clock, error_days):
    clock.sweep_at(0, 2)
    clock.sweep_at(error_days)
    clock.sweep_at(1, 3)
    assert len(list_subjects(store)) == 3
    clock.sweep_at(30, 2)
    assert not list_subjects(store)


def test_sweep_after_one_month_expires_everything_at_second_reading(store, clock):
    clock.sweep_at(30)
    assert len(list_subjects(store)) == 3
    clock.sweep_at(30.05)
    assert not list_subjects(store) and not os.listdir(store.objects_directory)


@pytest.mark.parametrize("error_days", [3650, -100, -20_000])
def test_sweep_with_wrong_timestamp_expires_checkpoint_by_real_age(store, clock, error_days):
    clock.sweep_at(0, 2)
    checkpoint = store.list_checkpoints()[0]
    checkpoint.id, checkpoint.sequence = "misdated", store.allocate_sequence()
    checkpoint.created_at += error_days * 86_400
    store.save_checkpoint(checkpoint)
    for offset_days in (1, 13):
        clock.sweep_at(offset_days, 2)
    assert len(list_subjects(store)) == 4
    clock.sweep_at(16, 2)
    assert not list_subjects(store)


def test_sweep_with_project_age_limit_applies_it_after_deletion(installed_sandbox, clock):
    installed_sandbox.set_policy("undo.max_age_days = 60")
    store = record_deletions(installed_sandbox, 1)
    installed_sandbox.kill_daemon()
    shutil.rmtree(installed_sandbox.project)
    clock.sweep_at(30, 2)
    assert list_subjects(store)
    clock.sweep_at(61, 2)
    assert not store.directory.exists()


def test_sweep_of_released_store_without_policy_applies_defaults_once_confirmed(monkeypatch):
    with create_environment() as environment:
        environment.load_released_data()
        (environment.project_state_directory / "policy.json").unlink()
        directory = environment.project_state_directory / "undo"
        paths = set(directory.glob("*/*"))
        rows = environment.query_trail("SELECT * FROM decisions")
        sweeper, reading = RetentionSweeper(environment.state_directory), time.time() + 1e8
        monkeypatch.setattr(time, "time", lambda: reading)
        sweeper.sweep_stores()
        sweeper.sweep_trail()
        assert set(directory.glob("*/*")) == paths
        assert environment.query_trail("SELECT * FROM decisions") == rows
        reading += 3600
        sweeper.sweep_stores()
        assert not list(directory.glob("*/*"))


def test_prune_over_size_limit_keeps_newest_checkpoint_restorable(store, sandbox):
    prune_store(store, -math.inf, 1)
    assert list_subjects(store) == ["rm 2.bin"]
    sandbox.run_cli("undo", "--yes", check=True)
    assert (sandbox.project / "2.bin").stat().st_size == 100_000


def test_prune_with_file_equal_to_tree_object_keeps_children(tmp_path):
    store = CheckpointStore(tmp_path)
    with store.acquire_lock():
        chunk_hash = store.add_object(b"content")
        tree_hash = store.add_entries({b"name": PathState("file", (chunk_hash,))})
        for sequence, kind in enumerate(["directory", "file"]):
            state = store.add_value(ProjectState(roots={"": PathState(kind, (tree_hash,))}))
            store.save_checkpoint(
                Checkpoint(version=1, id=kind, kind="turn", sequence=sequence, before=state)
            )
    prune_store(store, -math.inf, math.inf)
    assert store.read_object(chunk_hash) == b"content"


def test_prune_with_checkpoint_of_newer_version_keeps_objects(store):
    object_hashes = set(os.listdir(store.objects_directory))
    for path in store.checkpoints_directory.iterdir():
        path.write_text(json.dumps(json.loads(path.read_text()) | {"version": 2}))
    prune_store(store, -math.inf, math.inf)
    assert set(os.listdir(store.objects_directory)) == object_hashes


def test_prune_with_shared_lock_held_waits_for_its_release(store):
    results = []
    thread = threading.Thread(target=lambda: results.append(prune_store(store, -math.inf, 1, 20)))
    with store.acquire_lock():
        assert prune_store(store, -math.inf, 1) is None
        thread.start()
        assert len(list_subjects(store)) == 3
    thread.join()
    assert results[0] and len(list_subjects(store)) == 1
