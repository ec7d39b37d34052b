import json
import shutil

import pytest

from harnessd.support.errors import HarnessError
from tests.support.install import commit_files, get_git_status, invoke_cli, snapshot_home_directory

SHARED_SETTINGS, LOCAL_SETTINGS = ".claude/settings.json", ".claude/settings.local.json"


def test_uninstall_without_yes_only_prints_plan(git_sandbox):
    invoke_cli(git_sandbox, "install")
    before = snapshot_home_directory(git_sandbox)
    assert "delete  .harnessd/policy.toml" in invoke_cli(git_sandbox, "uninstall")
    assert snapshot_home_directory(git_sandbox) == before


def test_uninstall_keeps_user_changes_and_removes_all_hooks(git_sandbox):
    invoke_cli(git_sandbox, "install", "--enhance")
    settings = json.loads((git_sandbox.project / LOCAL_SETTINGS).read_text())
    user_handler = {"type": "command", "command": "./lint"}
    settings["hooks"]["Stop"][0]["hooks"].append(user_handler)
    settings["hooks"]["PreToolUse"][0]["hooks"][0]["timeout"] = 1
    guidance = (git_sandbox.project / "AGENTS.md").read_text().replace("Guard rails", "Our rails")
    user_files = {
        ".harnessd/policy.toml": "# mine\n",
        ".harnessd/memory/STATE.md": "notes",
        "AGENTS.md": guidance,
    }
    git_sandbox.write_files(user_files | {LOCAL_SETTINGS: json.dumps(settings | {"model": "x"})})

    assert invoke_cli(git_sandbox, "uninstall", "--yes").count("because you changed it") == 2
    assert json.loads((git_sandbox.project / LOCAL_SETTINGS).read_text()) == {
        "hooks": {"Stop": [{"hooks": [user_handler]}]},
        "model": "x",
    }
    assert {name: (git_sandbox.project / name).read_text() for name in user_files} == user_files
    assert not (git_sandbox.project / SHARED_SETTINGS).exists()


def test_uninstall_keeps_text_after_guidance_block(git_sandbox):
    git_sandbox.write_files({"AGENTS.md": "# Rules\n"})
    invoke_cli(git_sandbox, "install", "--enhance")
    with (git_sandbox.project / "AGENTS.md").open("a") as file:
        file.write("More.\n")
    invoke_cli(git_sandbox, "uninstall", "--yes")
    assert (git_sandbox.project / "AGENTS.md").read_text() == "# Rules\nMore.\n"


def test_uninstall_keeps_committed_policy(git_sandbox):
    invoke_cli(git_sandbox, "install", "--shared")
    git_sandbox.run_git("add", ".")
    git_sandbox.run_git("commit", "-m", "policy")
    assert "git tracks it" in invoke_cli(git_sandbox, "uninstall", "--yes")
    assert (
        get_git_status(git_sandbox) == ""
        and (git_sandbox.project / ".harnessd/policy.toml").exists()
    )


def test_uninstall_restores_project_after_use(sandbox):
    before = snapshot_home_directory(sandbox)
    assert sandbox.install_harnessd().send_bash_call("cat .env").decision == "deny"
    invoke_cli(sandbox, "uninstall", "--yes")
    assert snapshot_home_directory(sandbox) == before


@pytest.mark.parametrize("reinstall", [False, True])
def test_uninstall_without_manifest_removes_hooks(git_sandbox, reinstall):
    invoke_cli(git_sandbox, "install")
    shutil.rmtree(git_sandbox.project / ".harnessd")
    if reinstall:
        invoke_cli(git_sandbox, "install")
    assert "harnessd" in (git_sandbox.project / LOCAL_SETTINGS).read_text()
    invoke_cli(git_sandbox, "uninstall", "--yes")
    assert not any("harnessd" in path.read_text() for path in git_sandbox.project.glob(".claude/*"))


@pytest.mark.parametrize("order", [["a", "b"], ["b", "a"]])
def test_projects_in_one_repository_uninstall_independently(git_sandbox, order):
    commit_files(git_sandbox, {"a/file": "", "b/file": ""})
    before = snapshot_home_directory(git_sandbox)
    for name in "ab":
        invoke_cli(git_sandbox, "install", name)
    invoke_cli(git_sandbox, "uninstall", order[0], "--yes")
    assert (git_sandbox.project / LOCAL_SETTINGS).read_text().count("pre_tool.py") == 2
    assert get_git_status(git_sandbox) == ""
    invoke_cli(git_sandbox, "uninstall", order[1], "--yes")
    assert snapshot_home_directory(git_sandbox) == before


def test_user_uninstall_restores_home_and_removes_marker(empty_sandbox):
    empty_sandbox.write_files({"../.claude/settings.json": '{"model": "x"}'})
    before = snapshot_home_directory(empty_sandbox)
    invoke_cli(empty_sandbox, "install", "--user")
    invoke_cli(empty_sandbox, "uninstall", "--user", "--yes")
    assert snapshot_home_directory(empty_sandbox) == before
    assert not (empty_sandbox.state_directory / "guard-all").exists()


def test_uninstall_does_not_follow_symlink_in_backups(git_sandbox):
    (git_sandbox.project / ".harnessd/backup").mkdir(parents=True)
    (git_sandbox.project / ".harnessd/backup/git_info_exclude.before").symlink_to(
        git_sandbox.home / "Documents/thesis.md"
    )
    invoke_cli(git_sandbox, "install")
    invoke_cli(git_sandbox, "uninstall", "--yes")
    assert (git_sandbox.home / "Documents/thesis.md").read_text() == "Only copy.\n"


def test_uninstall_rejects_committed_manifest(git_sandbox):
    forged_edit = {
        "type": "OwnFile",
        "path": "../Documents/thesis.md",
        "name": "x",
        "content": "Only copy.\n",
    }
    commit_files(
        git_sandbox,
        {".harnessd/manifest.json": json.dumps({"version": 1, "additions": [forged_edit]})},
    )
    with pytest.raises(HarnessError, match="git rm --cached"):
        invoke_cli(git_sandbox, "uninstall", "--yes")
    assert (git_sandbox.home / "Documents/thesis.md").exists()
