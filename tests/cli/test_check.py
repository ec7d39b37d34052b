import json

import pytest


@pytest.mark.parametrize(
    ("command", "exit_code", "rule"),
    [
        ("rm -rf dist", 0, "files.delete"),
        ("rm notes.txt", 1, "files.lose_work"),
        ("cat .env", 2, "secrets.read"),
    ],
)
def test_check_with_command_prints_decision_effects_and_rule(
    module_sandbox, command, exit_code, rule
):
    process = module_sandbox.run_cli("check", command)
    assert process.returncode == exit_code
    assert process.stdout.startswith(("allow", "ask", "deny")[exit_code])
    assert rule in process.stdout
    effects = json.loads(module_sandbox.run_cli("check", "--json", command).stdout)["effects"]
    assert rule in [effect["rule"] for effect in effects]


def test_check_without_daemon_or_state_directory_evaluates_command(installed_sandbox):
    installed_sandbox.set_policy('powers.git.commit = "deny"')
    missing_directory = installed_sandbox.root / "hidden"
    process = installed_sandbox.run_cli(
        "check",
        "git commit -m x",
        cwd=installed_sandbox.project / "src",
        env={"HARNESSD_HOME": str(missing_directory)},
    )
    assert process.returncode == 2
    assert not missing_directory.exists()


def test_check_with_enforce_false_prints_warning(installed_sandbox):
    installed_sandbox.set_policy("enforce = false")
    assert "logged and allowed" in installed_sandbox.run_cli("check", "cat .env").stderr
