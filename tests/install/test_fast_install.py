import json
import re

import pytest

from harnessd.support.errors import HarnessError
from tests.support.install import get_git_status, invoke_cli, snapshot_home_directory
from tests.support.resident import edit_json_file, get_registered_server, update_server_entry
from tests.support.sandbox import Sandbox

CONFIG_TEXT = '{\n  "theme": "dark",\n  "mcpServers": {"docs": {"command": "docs"}}\n}\n'


def read_hooks(sandbox):
    return json.loads((sandbox.project / ".claude/settings.json").read_text())["hooks"]


@pytest.mark.parametrize("files", [{}, {"../.claude.json": CONFIG_TEXT}])
@pytest.mark.parametrize("scope", [[], ["--user"]])
@pytest.mark.parametrize("installs", [["--fast"], ["--no-fast", "--fast"], ["--fast", "--no-fast"]])
def test_uninstall_after_mode_changes_restores_every_file(git_sandbox, files, scope, installs):
    git_sandbox.write_files(files)
    before = snapshot_home_directory(git_sandbox)
    for flag in installs:
        invoke_cli(git_sandbox, "install", flag, *scope)
    assert get_git_status(git_sandbox) == ""
    invoke_cli(git_sandbox, "uninstall", "--yes", *scope)
    assert snapshot_home_directory(git_sandbox) == before


def test_fast_mode_persists_until_no_fast_flag(git_sandbox):
    git_sandbox.write_files({"../.claude.json": CONFIG_TEXT})
    invoke_cli(git_sandbox, "install")
    default_hooks = read_hooks(git_sandbox)
    invoke_cli(git_sandbox, "install", "--fast")
    fast_snapshot = snapshot_home_directory(git_sandbox)
    assert read_hooks(git_sandbox) != default_hooks
    for flags in ([], ["--upgrade"], ["--fast"]):
        invoke_cli(git_sandbox, "install", *flags)
        assert snapshot_home_directory(git_sandbox) == fast_snapshot
    invoke_cli(git_sandbox, "install", "--no-fast")
    assert (
        read_hooks(git_sandbox) == default_hooks
        and (git_sandbox.home / ".claude.json").read_text() == CONFIG_TEXT
    )


def test_doctor_reports_changed_server_and_install_repairs_it(git_sandbox):
    invoke_cli(git_sandbox, "install", "--fast")
    server = get_registered_server(git_sandbox)
    invoke_cli(git_sandbox, "doctor")
    update_server_entry(git_sandbox, args=["-c", "pass"])
    assert "resident shim is missing or changed" in " ".join(
        invoke_cli(git_sandbox, "doctor", expected_exit_code=1).split()
    )
    invoke_cli(git_sandbox, "install")
    assert get_registered_server(git_sandbox) == server


def test_uninstall_without_manifest_removes_changed_server(git_sandbox):
    git_sandbox.write_files({"../.claude.json": CONFIG_TEXT})
    invoke_cli(git_sandbox, "install", "--fast")
    update_server_entry(git_sandbox, env={})
    (git_sandbox.project / ".harnessd/manifest.json").unlink()
    invoke_cli(git_sandbox, "uninstall", "--yes")
    assert json.loads((git_sandbox.home / ".claude.json").read_text()) == json.loads(CONFIG_TEXT)


def test_doctor_reports_hook_that_would_fail_open(git_sandbox):
    invoke_cli(git_sandbox, "install", "--fast")
    edit_json_file(
        git_sandbox.project / ".claude/settings.json",
        lambda settings: settings["hooks"]["PreToolUse"][0]["hooks"][0].pop("onFailure"),
    )
    assert "PreToolUse" in invoke_cli(git_sandbox, "doctor", expected_exit_code=1)


@pytest.mark.parametrize("flags", [["--no-hooks"], ["--no-mcp"], ["--host", "codex"]])
def test_fast_flag_with_conflicting_flag_is_rejected(git_sandbox, flags):
    with pytest.raises(HarnessError, match="--fast"):
        invoke_cli(git_sandbox, "install", "--fast", *flags)


def test_fast_install_rejects_path_with_variable_syntax():
    with (
        Sandbox("a${HOME}b", empty=True) as sandbox,
        pytest.raises(HarnessError, match="as a variable"),
    ):
        invoke_cli(sandbox, "install", "--fast")


def test_prompt_is_allowed_only_in_clients_that_fail_closed(git_sandbox):
    invoke_cli(git_sandbox, "install", "--fast")

    def is_prompt_allowed(agent):
        env = {"CLAUDE_CODE_ENTRYPOINT": "cli", "AI_AGENT": agent}
        return git_sandbox.send_event("UserPromptSubmit", prompt="go", env=env).decision == "allow"

    for version in ("2-1-358", "2-1-360", "2-1-400", "2-1-1000", "2-2-0", "2-10-0", "3-0-0"):
        assert is_prompt_allowed(f"claude-code_{version}_harness"), version
    for version in ("1-0-300", "2-0-300", "2-1-9", "2-1-30", "2-1-126", "2-1-295", "2-1-357"):
        assert not is_prompt_allowed(f"claude-code_{version}_harness"), version
    assert not is_prompt_allowed("")


@pytest.mark.parametrize("flag", ["--fast", "--no-fast"])
def test_post_tool_matcher_skips_only_tools_without_outcome(git_sandbox, flag):
    invoke_cli(git_sandbox, "install", flag)
    assert "matcher" not in read_hooks(git_sandbox)["PreToolUse"][0]
    for event in ("PostToolUse", "PostToolUseFailure"):
        matcher = read_hooks(git_sandbox)[event][0]["matcher"]
        for tool in (
            "Read",
            "Bash",
            "Agent",
            "ExitPlanMode",
            "TaskOutput",
            "mcp__a__TodoWrite",
            "TodoWriteLater",
        ):
            assert re.fullmatch(matcher, tool)
        assert not re.search(matcher, "TodoWrite")
