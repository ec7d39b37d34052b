"""`install`, `doctor` and `uninstall` for the hosts other than Claude Code."""

import json
import shutil

import pytest

from tests.support import sample_project
from tests.support.hosts import (
    ALL_HOSTS_ARGUMENTS,
    NATIVE_HOST_CLASSES,
    SimulatedCodex,
    SimulatedCopilot,
    SimulatedCursor,
    SimulatedGemini,
)
from tests.support.sandbox import Sandbox

EXISTING_FILES = {
    ".codex/hooks.json": (
        '{"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "true"}]}]}}'
    ),
    ".gemini/settings.json": '\ufeff{\r\n\t"ui": {"theme": "dark"}\r\n}',
    ".cursor/hooks.json": '{"version": 1, "hooks": {}}\n',
}


def snapshot_files(sandbox):
    return {
        path: path.is_file() and path.read_bytes()
        for path in sandbox.home.rglob("*")
        if ".git" not in path.parts
    }


def read_installed_hosts(sandbox):
    return json.loads((sandbox.project / ".harnessd/manifest.json").read_text())["hosts"]


def get_doctor_problems(sandbox, **options):
    checks = json.loads(sandbox.run_cli("doctor", "--json", **options).stdout)["checks"]
    return {diagnostic["problem"] for check in checks for diagnostic in check["faults"]}


def get_doctor_output(sandbox, **options):
    return " ".join(sandbox.run_cli("doctor", **options).stdout.split())


@pytest.mark.parametrize("existing_files", [{}, EXISTING_FILES])
def test_install_is_idempotent_and_uninstall_restores_every_byte(sandbox, existing_files):
    sandbox.write_files(existing_files)
    before, status = snapshot_files(sandbox), sandbox.run_git("status", "--porcelain", "-uall")
    sandbox.install_harnessd(*ALL_HOSTS_ARGUMENTS)
    assert sandbox.run_git("status", "--porcelain", "-uall") == status
    installed = snapshot_files(sandbox)
    assert snapshot_files(sandbox.install_harnessd(*ALL_HOSTS_ARGUMENTS)) == installed
    sandbox.run_cli("uninstall", "--yes", check=True)
    assert snapshot_files(sandbox) == before


def test_uninstall_keeps_required_keys_for_user_added_hooks(sandbox):
    path = sandbox.install_harnessd("--host", "cursor").project / SimulatedCursor.hooks_file
    path.write_text(
        path.read_text().replace('"hooks": {', '"hooks": {"afterFileEdit": [{"command": "true"}],')
    )
    sandbox.run_cli("uninstall", "--yes", check=True)
    assert json.loads(path.read_text()) == {
        "version": 1,
        "hooks": {"afterFileEdit": [{"command": "true"}]},
    }


def test_install_defaults_to_claude_code_and_detected_hosts(sandbox):
    sandbox.write_files({"GEMINI.md": "", "opencode.json": "{}", ".github/workflows/ci.yml": ""})
    assert read_installed_hosts(sandbox.install_harnessd()) == ["claude", "gemini", "opencode"]
    assert read_installed_hosts(sandbox.install_harnessd("--host", "Codex", "--host", "cursor"))[
        3:
    ] == [
        "codex",
        "cursor",
    ]
    assert "harnessd policy digest" in (sandbox.project / ".cursor/rules/harnessd.mdc").read_text()


@pytest.mark.parametrize("host_class", [SimulatedCodex, SimulatedGemini, SimulatedCursor])
def test_install_with_tracked_hooks_file_adds_user_hooks_for_project_only(host_class):
    with Sandbox("it's a project") as sandbox:
        sandbox.write_files({host_class.hooks_file: EXISTING_FILES[host_class.hooks_file]})
        sandbox.run_git("add", host_class.hooks_file)
        host = host_class(sandbox.install_harnessd("--host", host_class.adapter_name))
        assert (sandbox.project / host_class.hooks_file).read_bytes() == EXISTING_FILES[
            host_class.hooks_file
        ].encode()
        host.hooks_file = sandbox.home / host_class.hooks_file
        for directory, decision in (
            (sandbox.project, "deny"),
            (sandbox.project / "src", "deny"),
            (sandbox.home, "allow"),
        ):
            assert host.send_shell_call("git push --force", cwd=directory).decision == decision
        sandbox.run_cli("uninstall", "--yes", check=True)
        assert not host.hooks_file.exists()


def test_install_succeeds_with_comments_in_settings(sandbox):
    commented = {".gemini/settings.json": "// mine\n{}"}
    sandbox.write_files(commented)
    sample_project.write_files(sandbox.home, commented)
    assert "Gemini CLI is not guarded here" in sandbox.run_cli("install", check=True).stdout
    assert sandbox.send_bash_call("cat .env").decision == "deny"
    assert sandbox.run_cli("doctor").returncode


def test_user_install_guards_worktree_outside_project(sandbox):
    sandbox.install_harnessd(*ALL_HOSTS_ARGUMENTS)
    sandbox.run_git("worktree", "add", "-b", "side", worktree := sandbox.home / "side")
    problems = {
        text for text in get_doctor_problems(sandbox, cwd=worktree) if "in the checkout" in text
    }
    assert len(problems) == len(NATIVE_HOST_CLASSES)
    sandbox.install_harnessd("--user", *ALL_HOSTS_ARGUMENTS)
    assert problems.isdisjoint(get_doctor_problems(sandbox, cwd=worktree))
    host = SimulatedCopilot(sandbox)
    host.hooks_file = sandbox.home / ".copilot/hooks/harnessd.json"
    assert (
        host.send_event(
            "pre_tool",
            host.build_tool_fields("bash", {"command": "git push -f"}) | {"cwd": worktree},
        ).decision
        == "deny"
    )


def test_copilot_repository_hooks_guard_only_project_subdirectory(sandbox):
    host = SimulatedCopilot(sandbox.install_harnessd("src", "--host", "copilot"))
    for directory, decision in (("src", "deny"), ("docs", "allow")):
        fields = host.build_tool_fields("bash", {"command": "git push -f"}) | {
            "cwd": sandbox.project / directory
        }
        assert host.send_event("pre_tool", fields).decision == decision
    sandbox.run_cli("uninstall", "src", "--yes", check=True)
    assert not (sandbox.project / SimulatedCopilot.hooks_file).exists()


def test_install_lists_trust_steps_without_performing_them(sandbox):
    output = sandbox.run_cli("install", *ALL_HOSTS_ARGUMENTS, check=True).stdout
    steps = [
        "Start `codex` here",
        "Run `/hooks` in Codex",
        "Start `gemini` here",
        "Start `copilot` here",
    ]
    assert all(step in output for step in [*steps, "`--trust`"])
    assert sandbox.run_cli("doctor").returncode
    trust_files = {
        ".codex/config.toml": f'[projects."{sandbox.project}"]\ntrust_level = "trusted"\n'
        f'[hooks.state."{sandbox.project}/.codex/hooks.json:pre_tool_use:0:0"]\n'
        'trusted_hash = "sha256:0"\n',
        ".gemini/trustedFolders.json": json.dumps({str(sandbox.project): "TRUST_FOLDER"}),
        ".copilot/config.json": "// managed by the client\n"
        + json.dumps({"trustedFolders": [str(sandbox.home)]}),
    }
    assert not any((sandbox.home / name).exists() for name in trust_files)
    sample_project.write_files(sandbox.home, trust_files)
    result = sandbox.run_cli("doctor")
    assert result.returncode == 0, result.stdout
    assert not any(step in result.stdout for step in steps)


def test_doctor_reports_each_host_without_events(sandbox):
    problems_before = get_doctor_problems(sandbox.install_harnessd("--host", "gemini,copilot"))
    SimulatedGemini(sandbox).send_shell_call("ls")
    problems_after = get_doctor_problems(sandbox)
    (resolved_problem,) = problems_before - problems_after
    assert "Gemini CLI" in resolved_problem
    assert resolved_problem.replace("Gemini CLI", "Copilot CLI") in problems_after


def test_doctor_reports_missing_broken_and_disabled_hooks(sandbox):
    sandbox.install_harnessd(*ALL_HOSTS_ARGUMENTS)
    shutil.rmtree(sandbox.project / ".cursor")
    plugin, gemini_settings = (
        sandbox.project / ".opencode/plugins/harnessd.js",
        sandbox.project / SimulatedGemini.hooks_file,
    )
    plugin.write_text(plugin.read_text() + "}")
    gemini_settings.write_text(
        gemini_settings.read_text().replace("{", '{"hooksConfig": {"enabled": false},', 1)
    )
    sandbox.write_files(
        {
            ".codex/config.toml": "features.hooks = false",
            ".github/copilot/settings.json": '{"disableAllHooks": true}',
        }
    )
    output = get_doctor_output(sandbox)
    for expected_problem in (
        "installed for Cursor",
        "opencode skips",
        "disables harnessd's hooks in Gemini",
        "disables Codex's hooks",
        "disables Copilot CLI's hooks",
    ):
        assert expected_problem in output
