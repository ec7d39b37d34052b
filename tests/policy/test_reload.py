import json
import shutil
import time

from tests.support.sandbox import wait_until

DENY_COMMITS = '[powers]\ngit.commit = "deny"\n'
COMMIT = "git commit -am x"
SUDO = "sudo true"


def get_project_status(sandbox):
    return json.loads(sandbox.run_cli("status", "--json").stdout)["projects"][0]


def commit_policy(sandbox, text):
    sandbox.set_policy(text)
    sandbox.run_git("add", "--force", ".harnessd/policy.toml")
    sandbox.run_git("commit", "-m", "policy")


def test_reload_after_write_rename_or_recreate_applies_to_next_call(installed_sandbox):
    directory = installed_sandbox.project / ".harnessd"
    assert installed_sandbox.send_bash_call(COMMIT).decision == "allow"
    pid = installed_sandbox.find_daemon_pid()

    installed_sandbox.set_policy(DENY_COMMITS)
    assert installed_sandbox.send_bash_call(COMMIT).decision == "deny"

    (directory / "draft").write_text(DENY_COMMITS.replace("deny", "ask"))
    (directory / "draft").rename(directory / "policy.toml")
    assert installed_sandbox.send_bash_call(COMMIT).decision == "ask"

    shutil.rmtree(directory)
    installed_sandbox.set_policy(DENY_COMMITS)
    assert installed_sandbox.send_bash_call(COMMIT).decision == "deny"
    assert installed_sandbox.find_daemon_pid() == pid


def test_reload_after_edit_needs_no_tool_call(installed_sandbox):
    installed_sandbox.send_bash_call("ls")
    (trust_state_path,) = installed_sandbox.state_directory.glob("projects/*/policy.json")

    def write_policy_and_check_reload():  # the watcher starts shortly after the first call
        installed_sandbox.set_policy(DENY_COMMITS)
        time.sleep(0.5)
        return json.loads(trust_state_path.read_text())["good_project"] == DENY_COMMITS

    assert wait_until(write_policy_and_check_reload)


def test_reload_project_policy_overrides_user_policy(installed_sandbox):
    installed_sandbox.send_bash_call("ls")
    installed_sandbox.write_files({"../.config/harnessd/policy.toml": DENY_COMMITS})
    assert installed_sandbox.send_bash_call(COMMIT).decision == "deny"
    installed_sandbox.set_policy(DENY_COMMITS.replace("deny", "ask"))
    assert installed_sandbox.send_bash_call(COMMIT).decision == "ask"


def test_reload_last_valid_policy_survives_invalid_file_deletion_and_restart(
    installed_sandbox,
):
    installed_sandbox.set_policy(DENY_COMMITS)
    installed_sandbox.send_bash_call("ls")
    installed_sandbox.set_policy('[powers]\ngit.comit = "allow"\n')
    response = installed_sandbox.send_bash_call(COMMIT)
    assert response.decision == "deny"
    assert "policy.toml:2: unknown key" in response.system_message
    assert not installed_sandbox.send_bash_call(COMMIT).system_message
    assert "policy.toml:2" in get_project_status(installed_sandbox)["reload_error"]
    assert (
        "policy.toml:2"
        in installed_sandbox.send_event("SessionStart", source="startup").system_message
    )

    installed_sandbox.kill_daemon()
    assert installed_sandbox.send_bash_call(COMMIT).decision == "deny"

    (installed_sandbox.project / ".harnessd/policy.toml").unlink()
    installed_sandbox.kill_daemon()
    response = installed_sandbox.send_bash_call(COMMIT)
    assert response.decision == "deny"
    assert "no longer exists" in response.system_message

    installed_sandbox.set_policy('preset = "standard"')
    assert installed_sandbox.send_bash_call(COMMIT).decision == "allow"
    assert get_project_status(installed_sandbox)["reload_error"] is None


def test_reload_without_any_valid_policy_uses_standard_preset(installed_sandbox):
    installed_sandbox.run_cli("stop")
    shutil.rmtree(installed_sandbox.state_directory / "projects")
    installed_sandbox.set_policy("preset = ")
    assert [
        installed_sandbox.send_bash_call(command).decision for command in (COMMIT, SUDO, "cat .env")
    ] == [
        "allow",
        "ask",
        "deny",
    ]


def test_reload_relaxation_by_user_applies_and_is_reported(installed_sandbox):
    installed_sandbox.send_bash_call("ls")
    installed_sandbox.set_policy('powers.system.change = "allow"')
    response = installed_sandbox.send_bash_call(SUDO)
    assert response.decision == "allow"
    assert "powers.system.change: ask -> allow" in response.system_message


def test_reload_policy_from_git_only_tightens_until_trusted(installed_sandbox):
    installed_sandbox.send_bash_call("ls")
    installed_sandbox.run_cli("stop")
    commit_policy(installed_sandbox, DENY_COMMITS + 'system.change = "allow"\n')

    response = installed_sandbox.send_bash_call(SUDO)
    assert response.decision == "ask"
    assert "harnessd policy trust" in response.system_message
    assert installed_sandbox.send_bash_call(COMMIT).decision == "deny"

    installed_sandbox.set_policy(DENY_COMMITS + 'system.change = "allow"\n# an unrelated edit\n')
    assert installed_sandbox.send_bash_call(SUDO).decision == "ask"
    assert get_project_status(installed_sandbox)["waiting_for_trust"] == [
        "powers.system.change: ask -> allow"
    ]

    installed_sandbox.run_cli("policy", "trust", check=True)
    assert installed_sandbox.send_bash_call(SUDO).decision == "allow"


def test_reload_switch_to_branch_with_looser_policy_does_not_relax(installed_sandbox):
    commit_policy(installed_sandbox, 'preset = "standard"\n')
    installed_sandbox.send_bash_call("ls")
    installed_sandbox.run_git("branch", "old")
    commit_policy(installed_sandbox, DENY_COMMITS)
    assert installed_sandbox.send_bash_call(COMMIT).decision == "deny"
    installed_sandbox.run_git("switch", "old")
    assert installed_sandbox.send_bash_call(COMMIT).decision == "deny"


def test_reload_unstaged_policy_from_other_branch_requires_trust(installed_sandbox):
    commit_policy(installed_sandbox, 'preset = "standard"\n')
    installed_sandbox.send_bash_call("ls")
    installed_sandbox.run_cli("stop")
    installed_sandbox.run_git("switch", "--create", "loose")
    commit_policy(installed_sandbox, "enforce = false\n")
    installed_sandbox.run_git("switch", "main")
    installed_sandbox.run_git("restore", "--source=loose", ".harnessd/policy.toml")
    assert installed_sandbox.send_bash_call(SUDO).decision == "ask"


def test_check_after_trust_state_is_lost_agrees_with_daemon(installed_sandbox):
    installed_sandbox.run_cli("stop")
    shutil.rmtree(installed_sandbox.state_directory)
    installed_sandbox.set_policy('powers.system.change = "allow"')
    assert installed_sandbox.send_bash_call(SUDO).decision == "ask"
    assert installed_sandbox.run_cli("check", SUDO).returncode == 1


def test_policy_validate_rule_with_no_break_space_is_reported(
    installed_sandbox,
):
    installed_sandbox.set_policy(
        '[[rules]]\nid = "pnpm"\ncommand = "npm\N{NO-BREAK SPACE}install"\ndecision = "deny"'
    )
    assert "U+00A0" in installed_sandbox.run_cli("policy", "validate").stderr


def test_enforce_false_logs_denial_and_allows_call(installed_sandbox):
    installed_sandbox.set_policy("enforce = false")
    assert installed_sandbox.send_bash_call("cat .env").decision == "allow"
    assert "decision=deny rule=secrets.read" in installed_sandbox.read_gate_log()[-1]
    assert "waived_by=enforce" in installed_sandbox.read_gate_log()[-1]


def test_reload_during_git_operation_withholds_relaxation(installed_sandbox):
    installed_sandbox.send_bash_call("ls")
    installed_sandbox.write_files({".git/index.lock": ""})
    installed_sandbox.set_policy('powers.system.change = "allow"')
    assert installed_sandbox.send_bash_call(SUDO).decision == "ask"

    installed_sandbox.run_cli("stop")
    (installed_sandbox.project / ".git/index.lock").unlink()
    installed_sandbox.set_policy(
        'powers.system.change = "allow"  # as in a merge that has stopped at a conflict'
    )
    installed_sandbox.run_git("add", "--force", ".harnessd/policy.toml")
    assert installed_sandbox.send_bash_call(SUDO).decision == "ask"
