import json
import os
import shutil
import sys
import time

import pytest

from tests.support.messages_api import build_bash_call
from tests.support.sample_project import SECRET, UNRECOVERABLE_CONTENT
from tests.undo.conftest import list_undoable_calls


def get_newer_names(sandbox):
    """Return the names that `undo` would overwrite although they changed after the snapshot."""
    losses = json.loads(sandbox.run_cli("undo", "--force", "--json", check=True).stdout)["losses"]
    assert losses
    return [loss["name"] for loss in losses if loss["newer"]]


def test_ask_reason_states_whether_call_can_be_undone(module_sandbox):
    assert (
        "It can be undone with `harnessd undo "
        in module_sandbox.send_bash_call("rm notes.txt").reason
    )
    assert "It cannot be undone" in module_sandbox.send_bash_call("git push origin main").reason
    assert (
        "restores only its changes to this project's files"
        in module_sandbox.send_bash_call("rm notes.txt && npm publish").reason
    )


def test_undo_restores_overwritten_session_authored_and_outside_files(agent):
    sandbox = agent.sandbox
    sandbox.send_tool_call(
        "Write", {"file_path": str(sandbox.project / "notes.txt"), "content": "new"}
    )
    sandbox.write_files({"notes.txt": "new"})
    sandbox.run_cli("undo", "--yes", check=True)
    assert (sandbox.project / "notes.txt").read_text() == UNRECOVERABLE_CONTENT

    agent.run_command("echo mine > mine.txt")
    assert agent.run_command("rm mine.txt").decision == "allow"
    agent.run_command("rm ~/Documents/thesis.md")
    for call in list_undoable_calls(sandbox)[:2]:
        sandbox.run_cli("undo", call["id"], "--yes", check=True)
    assert (sandbox.project / "mine.txt").read_text() == "mine\n"
    assert (sandbox.home / "Documents/thesis.md").read_text() == UNRECOVERABLE_CONTENT


def test_undo_with_newer_edits_requires_confirmation_and_preserves_them(agent):
    sandbox, notes = agent.sandbox, agent.sandbox.project / "notes.txt"
    agent.run_command("echo short > notes.txt")
    time.sleep(0.05)
    sandbox.write_files({"notes.txt": "newer work", "drafts/plan.md": "newer too"})
    assert "Left alone" in sandbox.run_cli("undo", "--yes").stdout
    declined_result = sandbox.run_cli("undo", "--force")
    assert declined_result.returncode == 1
    assert "notes.txt  (changed since" in declined_result.stdout
    assert notes.read_text() == "newer work"

    sandbox.run_cli("undo", "--force", stdin="y\n", check=True)
    assert (notes.read_text(), (sandbox.project / "drafts/plan.md").read_text()) == (
        UNRECOVERABLE_CONTENT,
        "newer too",
    )
    sandbox.run_cli("redo", "--yes", check=True)
    assert notes.read_text() == "newer work"


def test_undo_skips_declined_and_background_calls(agent):
    sandbox = agent.sandbox
    agent.run_command("rm notes.txt")
    agent.run_command("acme-serve 2>/dev/null &")
    assert sandbox.send_bash_call("git reset --hard").decision == "ask"
    sandbox.write_files({"src/app.py": "the user's own"})
    assert "No completion event was seen" in sandbox.run_cli("undo", "--list").stdout
    assert "Skipped `git reset --hard`" in sandbox.run_cli("undo", "--yes", check=True).stderr
    assert (sandbox.project / "src/app.py").read_text() == "the user's own"
    assert (sandbox.project / "notes.txt").read_text() == UNRECOVERABLE_CONTENT


@pytest.mark.parametrize("command", ["rm -r drafts", "git stash drop", "git branch -D unmerged"])
def test_undo_after_interrupted_call_restores_its_checkpoint(agent, command):
    before = agent.read_state()
    assert agent.run_command(command, send_post_event=False).decision == "ask"
    agent.sandbox.run_cli("undo", "--yes", check=True)
    assert agent.read_state() == before


def test_undo_marks_newer_commits_and_edits_as_changed(agent):
    sandbox = agent.sandbox
    sandbox.run_git("commit", "-am", "second")
    agent.run_command("git reset --hard HEAD~1")
    assert get_newer_names(sandbox) == []
    sandbox.run_git("commit", "--allow-empty", "-m", "newer")
    assert get_newer_names(sandbox) == ["main"]
    sandbox.write_files({"src/app.py": "newer work"})
    assert "src/app.py  (changed since" in sandbox.run_cli("undo", "--force").stdout


@pytest.mark.parametrize(
    "command",
    [
        "mv drafts new && rm new/plan.md",
        "mv drafts new && echo x > new/plan.md",
        "mv drafts new && mv new newer && rm -r newer",
        "mv drafts new && git add new && git reset --hard -q",
    ],
)
def test_undo_restores_file_moved_then_destroyed(agent, command):
    assert "It can be undone" in agent.run_command(command).reason
    agent.sandbox.run_cli("undo", "--yes", check=True)
    assert (agent.sandbox.project / "drafts/plan.md").read_text() == UNRECOVERABLE_CONTENT


def test_undo_restores_modified_file_after_git_mv_and_hard_reset(agent):
    sandbox = agent.sandbox
    assert (
        sandbox.send_bash_call(
            "git mv src/app.py src/b.py && git commit -am moved && git reset --hard"
        ).decision
        == "allow"
    )
    assert agent.run_command("git mv src/app.py src/b.py && git reset --hard").decision == "ask"
    sandbox.run_cli("undo", "--yes", check=True)
    assert "42" in (sandbox.project / "src/app.py").read_text()


def test_undo_restores_files_moved_to_disposable_directory_then_deleted(agent):
    assert (
        agent.run_command("mv drafts notes.txt dist/").decision
        == agent.run_command("rm -r dist").decision
        == "allow"
    )
    agent.sandbox.run_cli("undo", "--yes", check=True)
    assert (agent.sandbox.project / "dist/notes.txt").read_text() == UNRECOVERABLE_CONTENT
    agent.sandbox.run_cli("undo", "--yes", check=True)
    assert (agent.sandbox.project / "drafts/plan.md").read_text() == UNRECOVERABLE_CONTENT
    assert (agent.sandbox.project / "notes.txt").read_text() == UNRECOVERABLE_CONTENT


@pytest.mark.parametrize("command", ["git merge --abort", "git checkout --theirs idea.txt"])
def test_undo_restores_discarded_conflict_resolution(agent, command):
    sandbox = agent.sandbox
    sandbox.write_files({"idea.txt": "another\n"})
    sandbox.run_git("add", "idea.txt")
    sandbox.run_git("commit", "-m", "another")
    assert sandbox.run_command("git", "merge", "unmerged").returncode
    sandbox.write_files({"idea.txt": "resolved\n"})
    assert agent.run_command(command).decision == "allow"
    sandbox.run_cli("undo", "--yes", check=True)
    assert (sandbox.project / "idea.txt").read_text() == "resolved\n"


def test_undo_with_corrupt_index_restores_uncommitted_files(agent):
    sandbox = agent.sandbox
    sandbox.send_bash_call("acme-cleanup")
    sandbox.write_files({".git/index": "junk", "notes.txt": "junk"})
    assert "not restorable: .git" in sandbox.run_cli("undo", "--yes", check=True).stdout
    assert (sandbox.project / "notes.txt").read_text() == UNRECOVERABLE_CONTENT


def test_undo_restores_secret_from_dropped_stash(agent):
    agent.sandbox.write_files({".env.production": SECRET})
    agent.run_command("git stash -u && git stash drop")
    agent.sandbox.run_cli("undo", "--yes", check=True)
    assert (agent.sandbox.project / ".env.production").read_text() == SECRET


@pytest.mark.parametrize("command", ["rm -rf drafts", "git clean -ffd drafts"])
def test_undo_restores_nested_repository_branch_named_like_build_directory(agent, command):
    sandbox = agent.sandbox
    sandbox.run_command(
        "sh",
        "-c",
        "git init && git add . && git commit -m plan && git branch dist/x",
        cwd=sandbox.project / "drafts",
    )
    assert agent.run_command(command).decision == "ask"
    sandbox.run_cli("undo", "--yes", check=True)
    assert "dist/x" in sandbox.run_git("-C", "drafts", "branch")


@pytest.mark.skipif(sys.platform != "linux", reason="needs a file system that takes any bytes")
def test_non_utf8_file_name_is_evaluated_logged_and_restored(agent):
    sandbox, name = agent.sandbox, os.fsdecode(b"drafts/\xff.txt")
    sandbox.write_files({name: UNRECOVERABLE_CONTENT})
    assert "It can be undone" in agent.run_command("rm drafts/*.txt").reason
    sandbox.run_cli("undo", "--yes", check=True)
    assert (sandbox.project / name).read_text() == UNRECOVERABLE_CONTENT
    assert "files.lose_work" in sandbox.run_cli("why", check=True).stdout
    assert json.loads(sandbox.run_cli("status", "--json", check=True).stdout)["trail_error"] is None


def test_undo_after_unknown_program_restores_only_its_changes(agent):
    sandbox = agent.sandbox
    sandbox.write_files(
        {"../bin/acme-cleanup": "#!/bin/sh\nrm notes.txt src/util.py data/local.db\n"}
    )
    (sandbox.home / "bin/acme-cleanup").chmod(0o755)
    sandbox.env["PATH"] += f":{sandbox.home}/bin"
    assert agent.run_command("acme-cleanup").decision == "allow"
    sandbox.write_files({"drafts/plan.md": "later", "README.md": "later"})
    assert [loss["name"] for loss in list_undoable_calls(sandbox)[0]["losses"]] == [
        "data/local.db",
        "notes.txt",
        "src/util.py",
    ]
    sandbox.run_cli("undo", "--yes", check=True)
    assert (sandbox.project / "data/local.db").read_text() == UNRECOVERABLE_CONTENT
    assert (sandbox.project / "src/util.py").exists()
    assert (sandbox.project / "README.md").read_text() == "later"


def test_undo_without_repository_restores_files_deleted_by_unknown_program(agent):
    sandbox = agent.sandbox
    shutil.rmtree(sandbox.project / ".git")
    sandbox.send_bash_call("acme-cleanup")
    shutil.rmtree(sandbox.project / "src")
    sandbox.run_cli("undo", "--yes", check=True)
    assert "42" in (sandbox.project / "src/app.py").read_text()


def test_undo_to_directory_leaves_project_unchanged_and_never_overwrites(agent):
    sandbox = agent.sandbox
    agent.run_command("rm -r drafts")
    sandbox.run_cli("undo", "--to", "../saved", "--yes", check=True)
    assert (sandbox.home / "saved/drafts/plan.md").read_text() == UNRECOVERABLE_CONTENT
    assert not (sandbox.project / "drafts").exists()
    assert "exists" in sandbox.run_cli("undo", "--to", "../saved", "--yes").stderr


def test_undo_with_directory_replaced_by_symlink_does_not_write_through_it(agent):
    sandbox = agent.sandbox
    agent.run_command("rm drafts/plan.md")
    (sandbox.project / "drafts").rmdir()
    (sandbox.project / "drafts").symlink_to(sandbox.home / "Documents")
    assert "no longer a directory" in sandbox.run_cli("undo", "--yes").stderr
    assert not (sandbox.home / "Documents/plan.md").exists()


def test_undo_restores_work_destroyed_through_real_client(agent, claude):
    sandbox = agent.sandbox
    sandbox.set_policy('powers.files.lose_work = "allow"\npowers.git.discard = "allow"')
    before = agent.read_state()
    call = build_bash_call(
        "rm -r drafts && git reset --hard && git stash drop && git branch -D unmerged"
    )
    claude.run_session(sandbox, call)
    assert call.has_succeeded
    assert not (sandbox.project / "drafts").exists()
    sandbox.run_cli("undo", "--yes", check=True)
    assert agent.read_state() == before
