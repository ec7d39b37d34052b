"""Undo and rewind open databases, destroyed repositories, blob references and shared projects."""

import os
import sqlite3
from contextlib import closing

import pytest

from harnessd.undo.observation import StateReader
from harnessd.undo.store_lookup import open_store
from tests.support.sandbox import CURRENT_GIT, build_tool_fields
from tests.undo.project_model import assert_same_state, read_project_state

NESTED_SETUP = "git init -q inner && echo a > inner/a && git -C inner add a && "
NESTED_SETUP += "git -C inner commit -qm a"
# The setup script, the checkout's root, and the script that destroys it.
CHECKOUT_CASES = {
    "git_directory": (":", ".", "rm -rf .git"),
    "nested_repository": (NESTED_SETUP, "inner", "rm -rf inner"),
    "submodule": (
        f"{NESTED_SETUP} && git submodule -q add ./inner inner && git submodule -q absorbgitdirs",
        "inner",
        "rm -rf inner .git/modules",
    ),
    "submodule_checkout": (
        f"{NESTED_SETUP} && git submodule -q add ./inner inner && git submodule -q absorbgitdirs",
        "inner",
        "rm -rf inner",
    ),
    "linked_worktree": (
        "git worktree add -q -b linked ../linked",
        "../linked",
        "git worktree remove --force ../linked && git branch -D linked",
    ),
}
LOCAL_WORK_SCRIPT = """
    echo committed > work && git add work && git commit -qm work work && git tag local-tag
    echo staged > work && git add work && echo modified > work && echo SECRET=1 > .env
"""


def start_call(sandbox, command="opaque-program", **fields):
    """Send PreToolUse, and return the fields for `finish_call`."""
    fields |= build_tool_fields("Bash", {"command": command})
    assert sandbox.send_event("PreToolUse", **fields).decision != "deny"
    return fields


def finish_call(sandbox, fields):
    sandbox.send_event("PostToolUse", **fields, tool_response={})


def run_script(sandbox, script, cwd=None):
    sandbox.run_command("sh", "-ec", script, cwd=cwd, check=True)


def run_opaque_call(sandbox, script, **fields):
    """Run `script` as the effect of a program that the analysis cannot read."""
    fields = start_call(sandbox, **fields)
    run_script(sandbox, script)
    finish_call(sandbox, fields)


@pytest.mark.parametrize("statement", ["DELETE FROM users", "DROP TABLE users"])
def test_undo_with_open_wal_database_shows_rows_to_open_connection(installed_sandbox, statement):
    sandbox, path = installed_sandbox, installed_sandbox.project / "data/live.db"
    with closing(sqlite3.connect(path, autocommit=True)) as connection:
        connection.executescript(
            "PRAGMA journal_mode=WAL; CREATE TABLE users(id); INSERT INTO users VALUES (1), (2)"
        )
        assert os.path.getsize(f"{path}-wal")
        fields = start_call(sandbox)
        with closing(sqlite3.connect(path, autocommit=True)) as writer:
            writer.execute(statement)
        finish_call(sandbox, fields)

        sandbox.run_cli("undo", "--yes", check=True)

        assert connection.execute("SELECT id FROM users").fetchall() == [(1,), (2,)]
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def test_undo_after_script_and_gc_restores_refs_stashes_and_commits(installed_sandbox):
    sandbox = installed_sandbox
    run_script(sandbox, LOCAL_WORK_SCRIPT + "git tag -a -m annotation annotated unmerged")
    expected, commit = read_project_state(sandbox), sandbox.run_git("rev-parse", "unmerged").strip()
    run_opaque_call(
        sandbox,
        """git tag -d annotated local-tag; git branch -D unmerged; git stash clear
        git reset --hard HEAD~1; git reflog expire --expire=now --all; git gc --prune=now""",
    )
    assert sandbox.run_command("git", "cat-file", "-e", commit).returncode

    sandbox.run_cli("undo", "--yes", check=True)

    assert_same_state(read_project_state(sandbox), expected)
    sandbox.run_git("fsck", "--full")


@pytest.mark.parametrize("command", ["undo", "rewind"])
@pytest.mark.parametrize("case", CHECKOUT_CASES)
def test_restore_of_deleted_checkout_recreates_it_and_is_reversible(
    installed_sandbox, case, command
):
    sandbox, (setup_script, name, script) = installed_sandbox, CHECKOUT_CASES[case]
    roots = [sandbox.project, (sandbox.project / name).resolve()]
    run_script(sandbox, setup_script)
    run_script(sandbox, LOCAL_WORK_SCRIPT, roots[1])
    expected_states = [read_project_state(sandbox, root) for root in roots]
    run_opaque_call(sandbox, script)

    sandbox.run_cli(command, "--yes", check=True)

    for root, expected in zip(roots, expected_states, strict=True):
        assert_same_state(read_project_state(sandbox, root), expected)
        sandbox.run_git("fsck", "--full", cwd=root)
    if command == "rewind":
        sandbox.run_cli("redo", "--yes", check=True)
        assert not os.path.lexists(roots[1] / ".git")
        sandbox.run_cli(command, "--yes", check=True)
        assert_same_state(read_project_state(sandbox, roots[1]), expected_states[1])


def test_rewind_in_large_repository_restores_blob_references_and_filtered_bytes(sandbox):
    sandbox.write_files({f"many/{index}.txt": f"{index}\n" for index in range(2100)})
    sandbox.write_files(
        {"many/asset.rot": "real bytes\n", ".gitattributes": "*.rot filter=rot13\n"}
    )
    for step in ("clean", "smudge"):  # it preserves the size, unlike Git LFS
        sandbox.run_git("config", f"filter.rot13.{step}", "tr a-z n-za-m")
    run_script(sandbox, "touch -t 202001010000 many/*; git add -A; git commit -qm many")
    expected = read_project_state(sandbox.install_harnessd())
    run_opaque_call(
        sandbox,
        "git reset --hard HEAD~1; git reflog expire --expire=now --all; git gc --prune=now",
    )
    reader = StateReader(sandbox.paths, store := open_store(sandbox.paths))
    observation = reader.load_observation(store.list_checkpoints()[0].before)
    assert reader.find_path_state(observation, f"{sandbox.project}/many/7.txt").kind == "blob"

    sandbox.run_cli("rewind", "--yes", check=True)

    assert_same_state(read_project_state(sandbox), expected)


def test_rewind_with_concurrent_session_keeps_its_changes(installed_sandbox):
    sandbox, other_session = installed_sandbox, {"session_id": "other"}
    sandbox.send_event("UserPromptSubmit", prompt="Continue.", **other_session)
    sandbox.send_event("UserPromptSubmit", prompt="Continue.")
    expected = read_project_state(sandbox)
    run_opaque_call(sandbox, "echo between > between.txt", **other_session)
    own_fields = start_call(sandbox)
    other_fields = start_call(sandbox, "echo during > during.txt", **other_session)
    run_script(sandbox, "echo during > during.txt; rm notes.txt; echo own > own.txt")
    finish_call(sandbox, other_fields)
    finish_call(sandbox, own_fields)
    present = read_project_state(sandbox)
    expected |= {("file", name): present["file", name] for name in ("between.txt", "during.txt")}

    sandbox.run_cli("rewind", "--yes", check=True)

    assert_same_state(read_project_state(sandbox), expected)


def test_rewind_after_interrupted_attempt_completes_and_one_redo_reverts_both(installed_sandbox):
    sandbox = installed_sandbox
    expected = read_project_state(sandbox)
    run_opaque_call(sandbox, LOCAL_WORK_SCRIPT)
    present = read_project_state(sandbox)
    lock_name = "reftable/tables.list.lock" if CURRENT_GIT else "refs/heads/main.lock"
    (lock_path := sandbox.project / ".git" / lock_name).touch()
    assert sandbox.run_cli("rewind", "--yes").returncode
    assert read_project_state(sandbox) not in (expected, present)
    lock_path.unlink()

    sandbox.run_cli("rewind", "--yes", check=True)
    assert_same_state(read_project_state(sandbox), expected)

    sandbox.run_cli("redo", "--yes", check=True)
    assert_same_state(read_project_state(sandbox), present)
