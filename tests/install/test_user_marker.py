"""A user-wide install without Claude Code hooks leaves its subdirectory hooks active."""

import json
import shutil
import sys

import pytest

from tests.support.hosts import SimulatedCodex, SimulatedGemini
from tests.support.install import snapshot_home_directory

FORBIDDEN_COMMAND = "rm -rf ~"


@pytest.fixture
def project_sandbox(empty_sandbox):
    """Return a project outside git, whose subdirectories only user-level hooks can cover."""
    empty_sandbox.write_files({"src/main.py": ""})
    return empty_sandbox.install_harnessd()


def list_subdirectory_decisions(sandbox):
    """Return the decision of each hook that responds in a Claude Code session started in src/."""
    directory = str(sandbox.project / "src")
    payload = sandbox.build_payload(
        "PreToolUse", cwd=directory, tool_name="Bash", tool_input={"command": FORBIDDEN_COMMAND}
    )
    settings = json.loads((sandbox.home / ".claude/settings.json").read_text())
    options = {"stdin": json.dumps(payload), "env": {"CLAUDE_PROJECT_DIR": directory}}
    outputs = [
        sandbox.run_command("/bin/sh", "-c", handler["command"], check=True, **options).stdout
        for group in settings["hooks"]["PreToolUse"]
        for handler in group["hooks"]
    ]
    return [
        json.loads(output)["hookSpecificOutput"]["permissionDecision"]
        for output in outputs
        if output
    ]


def create_user_level_codex_host(sandbox):
    host = SimulatedCodex(sandbox)
    host.hooks_file = sandbox.home / SimulatedCodex.hooks_file
    return host


def simulate_released_install(sandbox):
    """Install for Codex only, with the marker and manifest that version 0.1.0 wrote."""
    sandbox.install_harnessd("--user", "--host", "codex")
    (sandbox.state_directory / "user-install").rename(sandbox.state_directory / "guard-all")
    manifest_path = sandbox.state_directory / "user/manifest.json"
    manifest_path.write_text(manifest_path.read_text().replace('/user-install"', '/guard-all"'))
    assert list_subdirectory_decisions(sandbox) == []


@pytest.mark.parametrize("flags", [("--host", "codex"), ("--no-hooks",)])
def test_user_install_without_claude_hooks_keeps_subdirectory_guarded(project_sandbox, flags):
    project_sandbox.install_harnessd("--user", *flags)
    assert list_subdirectory_decisions(project_sandbox) == ["deny"]


def test_user_install_with_claude_hooks_runs_one_hook_in_subdirectory(project_sandbox):
    for flags in (("--host", "codex"), ("--host", "claude"), ("--no-hooks",)):
        project_sandbox.install_harnessd("--user", *flags)
        assert list_subdirectory_decisions(project_sandbox) == ["deny"], flags


def test_recreated_marker_keeps_subdirectory_guarded(project_sandbox):
    project_sandbox.install_harnessd("--user", "--host", "codex")
    shutil.rmtree(project_sandbox.state_directory)
    assert (
        create_user_level_codex_host(project_sandbox).send_shell_call(FORBIDDEN_COMMAND).decision
        == "deny"
    )
    assert (project_sandbox.state_directory / "user-install").exists()
    assert list_subdirectory_decisions(project_sandbox) == ["deny"]


@pytest.mark.parametrize(
    "trigger",
    [
        lambda sandbox: sandbox.run_command(
            sys.executable, "-I", "-m", "harnessd.hosts.user_install", check=True
        ),
        lambda sandbox: sandbox.install_harnessd(),
        lambda sandbox: sandbox.install_harnessd("--user"),
        lambda sandbox: sandbox.run_cli("doctor"),
        lambda sandbox: create_user_level_codex_host(sandbox).send_event("session_start", {}),
    ],
    ids=["make install", "install", "install --user", "doctor", "session start"],
)
def test_user_marker_from_released_version_is_migrated(project_sandbox, trigger):
    original_files = snapshot_home_directory(project_sandbox)
    simulate_released_install(project_sandbox)

    trigger(project_sandbox)

    assert list_subdirectory_decisions(project_sandbox) == ["deny"]
    checks = json.loads(project_sandbox.run_cli("doctor", "--user", "--json").stdout)["checks"]
    assert [check["status"] for check in checks if check["check"] == "manifest"] == ["ok"]
    project_sandbox.run_cli("uninstall", "--user", "--yes", check=True)
    assert not {"guard-all", "user-install"} & {
        path.name for path in project_sandbox.state_directory.iterdir()
    }
    assert snapshot_home_directory(project_sandbox).keys() - original_files.keys() <= {
        "project/.harnessd/gate.log"
    }


def test_user_install_for_another_host_keeps_gemini_subdirectory_guarded(empty_sandbox):
    empty_sandbox.write_files({"src/main.py": ""})
    empty_sandbox.install_harnessd("--host", "gemini").install_harnessd("--user", "--host", "codex")
    host = SimulatedGemini(empty_sandbox)
    host.hooks_file = empty_sandbox.home / SimulatedGemini.hooks_file
    response = host.send_shell_call(FORBIDDEN_COMMAND, cwd=empty_sandbox.project / "src")
    assert response.decision == "deny"
