"""The guard after the state directory or the trail is deleted or replaced."""

import json
import shutil

import pytest

from harnessd.install.hosts import HOST_INSTALLERS
from harnessd.trail.store import Trail
from tests.support.install import snapshot_home_directory

ASKING_COMMAND = "git push --force origin main"


@pytest.fixture
def user_install(sandbox):
    """Install user-wide, then delete the state directory while the daemon runs."""
    sandbox.install_harnessd("--user")
    assert sandbox.send_bash_call("cat .env").decision == "deny"
    shutil.rmtree(sandbox.state_directory)
    return sandbox


def test_user_hooks_after_state_deletion_deny_secret_read(user_install):
    assert user_install.send_bash_call("cat .env").decision == "deny"
    assert user_install.send_bash_call("ls").decision == "allow"
    status = json.loads(user_install.run_cli("status", "--json", check=True).stdout)
    assert [project["root"] for project in status["projects"]] == [str(user_install.project)]


def test_pause_applies_after_state_deletion(user_install):
    assert user_install.run_cli("pause").returncode == 0
    assert user_install.send_bash_call(ASKING_COMMAND).decision == "allow"
    user_install.run_cli("resume", check=True)
    assert user_install.send_bash_call(ASKING_COMMAND).decision != "allow"


def test_check_after_state_deletion_does_not_trust_project_policy(user_install):
    user_install.set_policy("enforce = false")
    assert "policy trust" in user_install.run_cli("check", "ls").stderr


def test_doctor_remedy_repairs_deleted_state(user_install):
    result = user_install.run_cli("doctor")
    assert result.returncode == 1 and "harnessd install --user" in result.stdout
    user_install.install_harnessd("--user").run_cli("doctor", check=True)


def test_uninstall_after_state_deletion_removes_hooks_of_every_host(sandbox):
    sandbox.install_harnessd("--user", "--host", ",".join(HOST_INSTALLERS))
    shutil.rmtree(sandbox.state_directory)
    assert sandbox.send_bash_call("cat .env").decision == "deny"
    sandbox.run_cli("uninstall", "--user", "--yes", check=True)
    for name, (content, _) in snapshot_home_directory(sandbox).items():
        assert "/shims/" not in str(content) and not name.endswith("harnessd.json")
    assert "not in a guarded project" in sandbox.run_cli("pause").stderr


def test_uninstall_with_edited_plugin_reports_that_it_is_kept(sandbox):
    sandbox.install_harnessd("--user", "--host", "opencode")
    shutil.rmtree(sandbox.state_directory)
    plugin_path = sandbox.home / ".config/opencode/plugins/harnessd.js"
    plugin_path.write_text(plugin_path.read_text() + "// edited")
    assert "harnessd.js stays" in sandbox.run_cli("uninstall", "--user", "--yes").stdout


@pytest.mark.parametrize("daemon_is_first", [False, True])
@pytest.mark.parametrize("change", ["delete", "delete_with_wal", "replace"])
def test_overrides_apply_after_trail_is_deleted_or_replaced(
    installed_sandbox, change, daemon_is_first
):
    assert installed_sandbox.send_bash_call(ASKING_COMMAND).decision != "allow"
    pid = installed_sandbox.find_daemon_pid()
    if change == "replace":
        backup = Trail(installed_sandbox.root / "backup")
        backup.put_state("scope", "name", "from the backup")
        backup.database.close()
        backup.database.path.replace(installed_sandbox.state_directory / "trail.db")
    else:
        for path in list(
            installed_sandbox.state_directory.glob(
                "trail.db" if change == "delete" else "trail.db*"
            )
        ):
            path.unlink()
    if daemon_is_first:
        installed_sandbox.send_bash_call("ls")
    installed_sandbox.run_cli("pause", check=True)
    assert installed_sandbox.send_bash_call(ASKING_COMMAND).decision == "allow"
    installed_sandbox.run_cli("resume", check=True)
    assert installed_sandbox.send_bash_call(ASKING_COMMAND).decision != "allow"
    installed_sandbox.run_cli(
        "allow", json.loads(installed_sandbox.run_cli("why", "--json").stdout)["id"], check=True
    )
    assert installed_sandbox.send_bash_call(ASKING_COMMAND).decision == "allow"
    assert installed_sandbox.find_daemon_pid() == pid
    trail = Trail(installed_sandbox.state_directory)
    assert trail.find_state("scope", "name", str) == (
        "from the backup" if change == "replace" else None
    )
    assert trail.database.execute_sql("PRAGMA integrity_check") == [("ok",)]
    trail.database.close()
