"""The `harnessd rewind` command, and repeated `undo` and `redo`."""

import shutil

import pytest

from harnessd.support.locations import build_project_paths
from harnessd.undo.store_lookup import open_store
from tests.support.hosts import ALL_HOST_CLASSES, ALL_HOSTS_ARGUMENTS
from tests.support.messages_api import ScriptedCall, build_bash_call
from tests.support.sample_project import UNRECOVERABLE_CONTENT
from tests.support.sandbox import Sandbox
from tests.undo.conftest import ShellAgent


def test_rewind_repeated_reverts_earlier_turns_and_redo_reverses_each(agent):
    states = [agent.read_state()]
    for command in ("git commit -qam work && git tag v1", "mkdir new && mv notes.txt new"):
        agent.start_turn()
        agent.write_file("README.md", command)
        agent.run_command(command)
        states.append(agent.read_state())
    turn = agent.query_json("rewind", "--list")[0]
    assert (turn["created"], turn["modified"], turn["deleted"]) == (1, 1, 1)
    assert agent.sandbox.run_cli("rewind", stdin="n\n").returncode == 1
    assert not agent.query_json("rewind")["restored"]
    assert agent.read_state() == states[2]

    for expected_state in (states[1], states[0]):
        agent.invoke_cli("rewind", "--yes")
        assert agent.read_state() == expected_state
    assert all(turn["rewound"] for turn in agent.query_json("rewind", "--list"))
    assert "no turn to rewind" in agent.sandbox.run_cli("rewind", "--yes").stderr
    for expected_state in states[1:]:
        agent.invoke_cli("redo", "--yes")
        assert agent.read_state() == expected_state
    assert "no undo or rewind" in agent.sandbox.run_cli("redo", "--yes").stderr
    agent.invoke_cli("rewind", agent.query_json("rewind", "--list")[1]["id"], "--yes")
    assert agent.read_state() == states[0]


def test_rewind_with_paths_or_call_id_reverts_only_those(agent):
    expected_state = agent.read_state()
    agent.start_turn()
    agent.run_command("rm -r drafts && echo new > src/new.py")
    agent.run_command("rm notes.txt")
    agent.write_file("later.txt", "later")
    agent.invoke_cli("rewind", agent.query_json("undo", "--list")[0]["id"], "--yes")
    assert agent.read_file("notes.txt") == UNRECOVERABLE_CONTENT
    assert agent.read_file("later.txt") is agent.read_file("drafts/plan.md") is None
    agent.sandbox.run_cli("rewind", "--yes", "--", "src", check=True)
    assert agent.read_file("src/new.py") is agent.read_file("drafts/plan.md") is None
    assert "partly rewound" in agent.invoke_cli("rewind", "--list")
    agent.invoke_cli("rewind", "--yes")
    assert agent.read_state() == expected_state


def test_undo_repeated_goes_further_back_and_redo_repeated_returns(agent):
    contents = [UNRECOVERABLE_CONTENT, "1\n", "2\n", "3\n"]
    for content in contents[1:]:
        agent.run_command(f"echo {content.strip()} > notes.txt")
    for _ in range(2):
        for expected_content in contents[-2::-1]:
            agent.invoke_cli("undo", "--yes")
            assert agent.read_file("notes.txt") == expected_content
        assert agent.sandbox.run_cli("undo", "--yes").returncode == 1
        for expected_content in contents[1:]:
            agent.invoke_cli("redo", "--yes")
            assert agent.read_file("notes.txt") == expected_content


def test_rewind_leaves_changes_of_user_and_other_session_and_marks_shared_file(agent):
    sandbox, session_id = agent.sandbox, agent.sandbox.session_id
    agent.start_turn()
    turn_id = agent.query_json("rewind", "--list")[0]["id"]
    agent.write_file("README.md", "agent\n")
    sandbox.write_files({"user.txt": "user", "README.md": "agent\nuser\n"})
    sandbox.session_id = "other-session"
    agent.start_turn()
    agent.write_file("other.txt", "other")
    sandbox.session_id = session_id
    agent.run_command("rm notes.txt; echo agent >> README.md")

    output = agent.invoke_cli("rewind", turn_id, "--yes")
    assert "README.md  (may include changes from elsewhere)" in output
    assert "another session's changes to: README.md" in output
    assert "changed elsewhere: other.txt, user.txt" in output
    assert (agent.read_file("user.txt"), agent.read_file("other.txt")) == ("user", "other")
    assert agent.read_file("notes.txt") == UNRECOVERABLE_CONTENT
    agent.invoke_cli("redo", "--yes")
    assert agent.read_file("README.md") == "agent\nuser\nagent\n"


@pytest.mark.parametrize("has_repository", [True, False])
def test_rewind_after_project_rename_restores_files(agent, has_repository):
    sandbox = agent.sandbox
    if not has_repository:
        shutil.rmtree(sandbox.project / ".git")
    agent.start_turn()
    agent.run_command("rm -r drafts && echo new > new.txt")
    sandbox.project = sandbox.project.rename(sandbox.home / "renamed")
    agent.run_command("rm notes.txt")
    agent.invoke_cli("rewind", "--yes")
    assert (
        agent.read_file("drafts/plan.md") == agent.read_file("notes.txt") == UNRECOVERABLE_CONTENT
    )
    assert agent.read_file("new.txt") is None
    assert not (sandbox.home / "project").exists()


def test_open_store_for_new_project_with_reused_inode_is_empty(agent):
    sandbox = agent.sandbox
    agent.run_command("rm notes.txt")
    for path in sandbox.project.iterdir():
        shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
    sandbox.project = sandbox.project.rename(sandbox.home / "unrelated")
    sandbox.write_files({"README.md": "# App\n"})
    paths = build_project_paths(sandbox.project, str(sandbox.state_directory), sandbox.env)
    assert not open_store(paths).list_checkpoints()


@pytest.mark.parametrize("host_class", ALL_HOST_CLASSES)
def test_rewind_on_each_host_reverts_latest_turn(host_class):
    with Sandbox() as sandbox:
        is_native = host_class.adapter_name != "claude"
        sandbox.install_harnessd(
            *(ALL_HOSTS_ARGUMENTS if is_native else ()), policy='powers.files.lose_work = "allow"'
        )
        host, agent = host_class(sandbox), ShellAgent(sandbox)
        for command in ("echo first > first.txt", "rm -r drafts; echo second > second.txt"):
            expected_state = agent.read_state()
            host.send_prompt("Continue.")
            fields = host.build_tool_fields(host.shell_tool, {"command": command})
            assert host.send_event("pre_tool", fields).decision == "allow"
            sandbox.run_command("bash", "-c", command, check=True)
            host.send_tool_result(fields, "", 0)
        assert "elsewhere" not in agent.invoke_cli("rewind", "--yes")
        assert agent.read_state() == expected_state


def test_rewind_reverts_whole_turn_of_real_client(agent, claude):
    sandbox = agent.sandbox
    sandbox.set_policy('powers.files.lose_work = "allow"')
    expected_state, readme = agent.read_state(), str(sandbox.project / "README.md")
    calls = [
        ScriptedCall("Read", {"file_path": readme}),
        ScriptedCall("Edit", {"file_path": readme, "old_string": "App", "new_string": "Tool"}),
        ScriptedCall("Write", {"file_path": f"{sandbox.project}/new/a.py", "content": "x = 1\n"}),
        build_bash_call("git add new && git commit -qam work && rm -r drafts"),
    ]
    failing_call = build_bash_call("rm notes.txt; false")
    claude.run_session(sandbox, *calls, failing_call)
    assert all(call.has_succeeded for call in calls)
    assert failing_call.has_failed
    checkpoints = open_store(sandbox.paths).list_checkpoints()
    assert [item.kind for item in checkpoints] == ["turn", *["call"] * 4]
    assert all(item.started_at for item in checkpoints[1:]), "the client sent no duration_ms"
    assert "-# App\n+# Tool" in agent.invoke_cli("diff")
    agent.invoke_cli("rewind", "--yes")
    assert agent.read_state() == expected_state
