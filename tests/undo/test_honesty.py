"""What a question says about undoing a call, and how omissions are reported."""

import os
import re
import resource
import sys
import time

import pytest

from harnessd.undo.store_lookup import open_store
from tests.support.sample_project import UNRECOVERABLE_CONTENT
from tests.support.sandbox import build_tool_fields, wait_until

SIZE_LIMIT_POLICY = 'powers.files.lose_work = "allow"\nundo.max_call_mb = 0.1'
LARGE_CONTENT = "x" * 200_000
OMISSION = "data/big.bin (larger than undo.max_call_mb)"


@pytest.mark.parametrize(
    "command",
    [
        "git reset --hard",
        "rm -r ~/Documents",
        "echo x > ~/Documents/thesis.md",
        "rm notes.txt; chmod 600 ~/Documents/thesis.md",
        "mkdir ~/new && echo x > ~/new/file.txt",
        "git -C ../other-project reset --hard",
    ],
)
def test_hint_promising_undo_names_command_that_reverts_call(agent, command):
    sandbox = agent.sandbox
    setup = "git init && git add . && git commit -m first && echo work >> main.py"
    sandbox.run_command("sh", "-c", setup, cwd=sandbox.home / "other-project", check=True)

    def read_home():
        paths = (path for path in sandbox.home.rglob("*") if path.is_file())
        return {
            path: (path.stat().st_mode, path.read_bytes())
            for path in paths
            if {".git", ".harnessd"}.isdisjoint(path.parts)
        }

    expected_files = read_home()
    reason = agent.run_command(command).reason
    assert read_home() != expected_files
    match = re.search(r"It can be undone with `harnessd (\w+) (\w+)`", reason)
    assert match, reason
    agent.invoke_cli(*match.groups(), "--yes")
    assert read_home() == expected_files


@pytest.mark.parametrize(
    "command",
    [
        "rm notes.txt; git push origin main",
        "rm notes.txt; acme-cleanup",
        "rm notes.txt; npm test",
        "rm notes.txt; curl -X DELETE https://example.com/items/1",
        "rm notes.txt; psql -c 'DROP TABLE users'",
        "rm notes.txt; rm -r /tmp/acme-scratch",
        "rm notes.txt; chmod -R 700 ~/Documents",
        "rm notes.txt; rm -r node_modules",
        'rm notes.txt; echo x >> "$(hostname)"',
        "rm notes.txt; git -C ../other-project rebase main",
        "rm notes.txt; kill 4194000",
        "git reflog expire --expire=now --all && git gc --prune=now",
    ],
)
def test_hint_for_call_with_unsaved_effects_does_not_promise_undo(module_sandbox, command):
    response = module_sandbox.send_bash_call(command, direct=True)
    assert response.decision == "ask"
    assert "can be undone" not in response.reason
    assert re.search("cannot be undone|restores only", response.reason)


@pytest.mark.parametrize("command", ["rm -r data", "rm data/big.bin", "echo x > data/big.bin"])
def test_omission_destroyed_by_call_is_named_in_question_list_and_undo(agent, command):
    sandbox = agent.sandbox
    sandbox.set_policy(SIZE_LIMIT_POLICY)
    sandbox.write_files({"data/big.bin": LARGE_CONTENT})
    agent.start_turn()
    assert agent.run_command("rm notes.txt").decision == "allow"
    response = agent.run_command(command)
    assert response.decision == "ask"
    assert OMISSION in response.reason
    assert "can be undone" not in response.reason
    for arguments in (["undo", "--list"], ["rewind", "--list"], ["diff"]):
        assert OMISSION in agent.invoke_cli(*arguments)
    result = sandbox.run_cli("undo", "--yes")
    assert OMISSION in result.stdout
    assert not result.returncode or "undoes the earlier `rm notes.txt`" in result.stderr
    assert agent.read_file("data/local.db") == UNRECOVERABLE_CONTENT
    assert agent.read_file("notes.txt") is None


def test_hint_with_omission_out_of_reach_promises_undo(agent):
    sandbox = agent.sandbox
    sandbox.set_policy("undo.max_call_mb = 0.1")
    sandbox.write_files({"data/big.bin": LARGE_CONTENT})
    for command in ("rm notes.txt", "git reset --hard", "git clean -fd"):
        assert "It can be undone" in sandbox.send_bash_call(command).reason
    for command in ("git clean -fdx data", "rm notes.txt; acme-cleanup"):
        assert OMISSION in sandbox.send_bash_call(command).reason


def test_undo_after_deleting_dependencies_reports_them_and_restores_earlier_call(agent):
    agent.run_command("rm notes.txt")
    assert agent.run_command("rm -r node_modules").decision == "allow"
    assert "Skipped `rm -r node_modules`" in agent.invoke_cli("undo", "--yes")
    assert agent.read_file("notes.txt") == UNRECOVERABLE_CONTENT


@pytest.mark.skipif(sys.platform != "linux", reason="limits another process's file size")
def test_checkpoint_after_failed_save_covers_next_call(agent):
    sandbox = agent.sandbox
    sandbox.set_policy('powers.files.lose_work = "allow"')
    agent.start_turn()
    pid, content = sandbox.find_daemon_pid(), os.urandom(900_000)
    sandbox.write_files({"big.bin": content})
    limits = resource.prlimit(pid, resource.RLIMIT_FSIZE)
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (1 << 19, limits[1]))
    assert sandbox.send_bash_call("rm big.bin").decision == "ask"
    assert agent.run_command("rm notes.txt").decision == "allow"
    agent.invoke_cli("undo", "--yes")
    assert agent.read_file("notes.txt") == UNRECOVERABLE_CONTENT

    resource.prlimit(pid, resource.RLIMIT_FSIZE, limits)
    assert agent.run_command("rm big.bin").decision == "allow"
    agent.invoke_cli("undo", "--yes")
    assert (sandbox.project / "big.bin").read_bytes() == content


@pytest.mark.parametrize("has_duration", [True, False])
@pytest.mark.parametrize("command", ["rm -r drafts", "git reset --hard && git clean -fdq drafts"])
def test_undo_restores_files_saved_while_question_was_open(agent, command, has_duration):
    sandbox, fields = agent.sandbox, build_tool_fields("Bash", {"command": command})
    assert sandbox.send_event("PreToolUse", **fields).decision == "ask"
    saved_files = {"drafts/plan.md": "revised", "drafts/new.md": "new", "notes.txt": "unrelated"}
    sandbox.write_files(saved_files)
    saved_at, store = time.time(), open_store(sandbox.paths)
    wait_until(
        lambda: any(item[0] > saved_at for item in store.list_checkpoints()[-1].interim_states)
    )
    time.sleep(0.5)
    started_at = time.time()
    sandbox.run_command("bash", "-c", command, check=True)
    duration = {"duration_ms": (time.time() - started_at) * 1000} if has_duration else {}
    sandbox.send_event("PostToolUse", **fields, **duration, tool_response={"stdout": ""})
    output = agent.invoke_cli("undo", "--yes")
    if command.startswith("git") and not has_duration:
        # Without a start time, an unpredicted call's first changes look like the user's.
        assert "another session's changes to: notes.txt" in output
        del saved_files["notes.txt"]
    assert {name: agent.read_file(name) for name in saved_files} == saved_files, output


def test_hint_for_remote_effect_allowed_by_policy_does_not_promise_undo(installed_sandbox):
    installed_sandbox.set_policy(
        '[[rules]]\nid = "publish"\ncommand = "npm publish"\ndecision = "allow"'
    )
    assert installed_sandbox.send_bash_call("npm publish").decision == "allow"
    assert "restores only" in installed_sandbox.send_bash_call("rm notes.txt; npm publish").reason
