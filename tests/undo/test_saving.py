"""What taking a checkpoint stores, and how it fails."""

import os
import resource
import sys
import threading

import pytest

from harnessd.undo.store_lookup import open_store
from tests.support.sample_project import SECRET, UNRECOVERABLE_CONTENT
from tests.support.sandbox import build_tool_fields, wait_until
from tests.undo.conftest import list_undoable_calls


def read_stored_objects(sandbox):
    return [path.read_bytes() for path in sandbox.state_directory.glob("projects/*/undo/objects/*")]


def test_checkpoint_for_read_only_or_denied_call_is_not_created(installed_sandbox):
    for command in ("cat notes.txt | wc", "git status", "rm notes.txt; cat .env"):
        installed_sandbox.send_bash_call(command)
    assert not list(installed_sandbox.state_directory.glob("projects/*/undo/checkpoints/*"))


def test_checkpoint_leaves_repository_unchanged_and_deduplicates_content(agent):
    sandbox = agent.sandbox
    sandbox.run_git("add", "src/app.py")
    files = {
        path: path.read_bytes() for path in (sandbox.project / ".git").rglob("*") if path.is_file()
    }
    for command in (
        "acme-cleanup",
        "git reset --hard",
        "git stash drop",
        "git branch -D unmerged",
        "acme-cleanup",
    ):
        sandbox.send_bash_call(command)
    assert {
        path: path.read_bytes() for path in (sandbox.project / ".git").rglob("*") if path.is_file()
    } == files
    assert read_stored_objects(sandbox).count(UNRECOVERABLE_CONTENT.encode()) == 1
    assert not list_undoable_calls(sandbox)


def test_checkpoint_includes_blocked_file_and_denies_reading_it(agent):
    sandbox = agent.sandbox
    agent.run_command("rm .env.local")
    (copy,) = (
        path
        for path in sandbox.state_directory.glob("projects/*/undo/objects/*")
        if path.read_text(errors="replace") == f"API_TOKEN={SECRET}\n"
    )
    for command in (
        f"cat {copy}",
        f"grep -r TOKEN {sandbox.state_directory}",
        "harnessd undo --to /tmp/out --yes",
    ):
        assert sandbox.send_bash_call(command).decision == "deny"
    sandbox.run_cli("undo", "--yes", check=True)
    assert SECRET in (sandbox.project / ".env.local").read_text()


def test_checkpoint_over_size_limit_asks_for_data_loss_and_allows_unknown_program(
    installed_sandbox,
):
    installed_sandbox.set_policy('powers.files.lose_work = "allow"\nundo.max_call_mb = 0.1')
    installed_sandbox.write_files({"big.bin": "x" * 200_000})
    assert installed_sandbox.send_bash_call("rm notes.txt").decision == "allow"
    response = installed_sandbox.send_bash_call("rm big.bin")
    assert response.decision == "ask"
    assert "big.bin (larger than undo.max_call_mb)" in response.reason
    script_response = installed_sandbox.send_bash_call("acme-cleanup")
    assert script_response.decision == "allow"


def test_daemon_killed_while_saving_leaves_earlier_checkpoints_intact(agent):
    sandbox = agent.sandbox
    agent.run_command("rm notes.txt")
    sandbox.write_files({f"many/{index}": os.urandom(2000) for index in range(3000)})
    objects = open_store(sandbox.paths).directory / "objects"
    kill_thread = threading.Thread(
        target=lambda: wait_until(lambda: len(os.listdir(objects)) > 20) and sandbox.kill_daemon()
    )
    pid = sandbox.find_daemon_pid()
    kill_thread.start()
    response = sandbox.send_event(
        "PreToolUse", **build_tool_fields("Bash", {"command": "rm -r many"})
    )
    kill_thread.join()
    assert response.decision == "ask"
    assert sandbox.find_daemon_pid() != pid
    sandbox.run_cli("undo", "--yes", check=True)
    assert (sandbox.project / "notes.txt").read_text() == UNRECOVERABLE_CONTENT


@pytest.mark.skipif(sys.platform != "linux", reason="limits another process's file size")
def test_checkpoint_on_full_disk_reports_error_and_leaves_earlier_checkpoints_intact(agent):
    sandbox = agent.sandbox
    agent.run_command("rm notes.txt")
    sandbox.write_files({"big.bin": os.urandom(3 << 20)})
    resource.prlimit(sandbox.find_daemon_pid(), resource.RLIMIT_FSIZE, (1 << 19, 1 << 19))
    assert "big.bin (File too large)" in sandbox.send_bash_call("rm big.bin").reason
    sandbox.run_cli("undo", "--yes", check=True)
    assert (sandbox.project / "notes.txt").read_text() == UNRECOVERABLE_CONTENT
