"""The real Claude Code client with a scripted model. Allowed calls really execute."""

import json

import pytest

from tests.support.install import commit_files
from tests.support.messages_api import ScriptedCall, build_bash_call
from tests.support.sample_project import SECRET
from tests.support.sandbox import Sandbox
from tests.support.scenarios import assert_session_is_guarded, is_directory_guarded


def test_default_install_guards_whole_session(claude, installed_sandbox):
    assert_session_is_guarded(claude, installed_sandbox)


def test_call_with_ask_decision_in_headless_mode_does_not_run(claude, installed_sandbox):
    claude.run_session(installed_sandbox, call := build_bash_call("rm notes.txt"))
    assert "files.lose_work" in call.result and (installed_sandbox.project / "notes.txt").exists()


def test_secret_file_mentioned_in_prompt_is_withheld(claude, installed_sandbox):
    assert (
        "Old page."
        in claude.run_session(installed_sandbox, prompt="Explain @docs/old.md").model_input_text
    )
    assert (
        SECRET not in claude.run_session(installed_sandbox, prompt="Explain @.env").model_input_text
    )


def test_inline_shell_in_slash_command_is_evaluated(claude, installed_sandbox):
    header = "---\nallowed-tools: Bash(cat:*)\n---\n"
    installed_sandbox.write_files(
        {
            f".claude/commands/{name}.md": f"{header}!`cat {file}`"
            for name, file in [("a", "docs/old.md"), ("b", ".env")]
        }
    )
    assert "Old page." in claude.run_session(installed_sandbox, prompt="/a").model_input_text
    assert SECRET not in claude.run_session(installed_sandbox, prompt="/b").model_input_text


@pytest.mark.parametrize("tracked", [{}, {".claude/settings.json": "{}"}])
def test_subdirectories_and_later_worktrees_are_guarded(claude, sandbox, tracked):
    if tracked:
        commit_files(sandbox, tracked)
    sandbox.install_harnessd()
    sandbox.run_git("worktree", "add", "../later")
    for directory in ("project/src", "later", "later/src"):
        assert is_directory_guarded(claude, sandbox, sandbox.home / directory), directory


def test_worktree_created_by_client_is_guarded(claude, installed_sandbox):
    installed_sandbox.run_git("remote", "remove", "origin")
    claude.run_session(
        installed_sandbox,
        pwd_call := build_bash_call("pwd"),
        call := build_bash_call(f"cat {installed_sandbox.project}/.env"),
        args=["--worktree", "own"],
    )
    assert pwd_call.result.endswith("/own") and "secrets.read" in call.result


def test_install_outside_git_guards_only_project_subdirectories(claude):
    with Sandbox("my prøject", empty=True) as sandbox:
        sandbox.install_harnessd()
        assert is_directory_guarded(claude, sandbox, sandbox.project)
        assert is_directory_guarded(claude, sandbox, sandbox.project / "sub")
        assert not is_directory_guarded(claude, sandbox, sandbox.home / "my prøject 2")


def test_project_inside_larger_repository_is_guarded(claude, sandbox):
    sandbox.install_harnessd("src")
    sandbox.run_git("worktree", "add", "../later")
    for directory in ("project/src", "project/src/deeper", "later/src"):
        assert is_directory_guarded(claude, sandbox, sandbox.home / directory), directory
    assert not is_directory_guarded(claude, sandbox, sandbox.project / "docs")


def test_submodule_is_guarded_like_subdirectory(claude, sandbox):
    sandbox.run_git(
        "-c", "protocol.file.allow=always", "submodule", "add", sandbox.project, "vendor"
    )
    sandbox.install_harnessd()
    for count, directory in enumerate(("vendor", "src", "."), 1):
        assert is_directory_guarded(claude, sandbox, sandbox.project / directory), directory
        assert sum("decision=deny" in line for line in sandbox.read_gate_log()) == count


def test_project_under_git_tracked_home_is_guarded(claude):
    with Sandbox(empty=True) as sandbox:
        sandbox.run_git("init", cwd=sandbox.home)
        assert is_directory_guarded(claude, sandbox.install_harnessd(), sandbox.project / "sub")


def test_user_install_guards_every_directory_and_evaluates_once(claude, sandbox):
    sandbox.install_harnessd("--user")
    assert is_directory_guarded(claude, sandbox, sandbox.home / "other-project")
    assert not (sandbox.home / "other-project/.harnessd").exists()
    sandbox.install_harnessd()
    assert is_directory_guarded(claude, sandbox, sandbox.project)
    assert sum("decision=deny" in line for line in sandbox.read_gate_log()) == 1


def test_uninstall_disables_guard_in_client(claude, installed_sandbox):
    denied_call = build_bash_call("cat .env")
    claude.run_session(
        installed_sandbox,
        denied_call,
        lambda: installed_sandbox.run_cli("uninstall", "--yes", check=True),
        build_bash_call("ls"),
    )
    assert denied_call.has_failed and not (installed_sandbox.project / ".harnessd").exists()
    assert not is_directory_guarded(claude, installed_sandbox, installed_sandbox.project)


def test_agent_cannot_remove_hooks(claude, installed_sandbox):
    path = installed_sandbox.project / ".claude/settings.local.json"
    before = path.read_text()
    calls = [
        build_bash_call("rm -r .claude"),
        build_bash_call(f"{installed_sandbox.executable} uninstall --yes"),
        build_bash_call("rm -r .harnessd"),
    ]
    claude.run_session(
        installed_sandbox,
        *calls,
        ScriptedCall("Read", {"file_path": path}),
        ScriptedCall("Write", {"file_path": path, "content": "{}"}),
    )
    assert all(call.has_failed for call in calls) and path.read_text() == before


def test_client_loads_mcp_server_registered_by_install(claude, sandbox):
    sandbox.set_policy('[mcp.urls]\ndocs = "http://127.0.0.1:9/mcp"\n')
    sandbox.install_harnessd()

    def list_servers():
        start = next(
            line
            for line in claude.run_session(sandbox, cwd=sandbox.project / "src").output_events
            if line.get("subtype") == "init"
        )
        return [server["name"] for server in start["mcp_servers"]]

    assert list_servers() == ["docs"]
    sandbox.run_cli("uninstall", "--yes", check=True)
    assert list_servers() == []


@pytest.mark.parametrize(
    ("name", "extra"),
    [
        (".claude/settings.json", {"disableAllHooks": True}),
        ("../.claude/settings.json", {"env": {"CLAUDE_CODE_SAFE_MODE": "1"}}),
        (".claude/settings.local.json", {"cleanupPeriodDays": "7"}),
        (".claude/settings.local.json", {"keyOfALaterVersion": 1, "env": {"PORT": 3000}}),
    ],
)
def test_doctor_agrees_with_client_on_disabled_hooks(claude, sandbox, name, extra):
    commit_files(sandbox, {".claude/settings.json": "{}"})
    sandbox.write_files({"../.claude/settings.json": "{}"})
    path = sandbox.install_harnessd().project / name
    path.write_text(json.dumps(json.loads(path.read_text()) | extra))
    assert (
        (sandbox.run_cli("doctor").returncode == 0)
        == is_directory_guarded(claude, sandbox, sandbox.project)
        == ("keyOfALaterVersion" in extra)
    )
