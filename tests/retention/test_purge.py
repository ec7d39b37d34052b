"""What `uninstall` reports about stored data, and `uninstall --purge`."""

import re
import shutil

from tests.support.checkpoints import record_deletions


def assert_no_data(sandbox):
    assert not list(sandbox.state_directory.glob("projects/*"))
    for path in sandbox.state_directory.glob("trail.db*"):
        assert b"0.bin" not in path.read_bytes()


def test_uninstall_without_purge_reports_data_that_later_purge_deletes(installed_sandbox):
    sandbox = installed_sandbox
    store = record_deletions(sandbox, 2)
    output = sandbox.run_cli("uninstall", "--yes", check=True).stdout
    assert re.search(r"2 checkpoints \([\d.]+ KB\), \d+ trail rows", output)
    assert "secrets" in output and "--purge" in output

    output = sandbox.run_cli("uninstall", "--purge", check=True).stdout
    assert "To be deleted" in output and "Add --yes" in output
    assert len(store.list_checkpoints()) == 2 and sandbox.find_daemon_pid()

    assert "Deleted" in sandbox.run_cli("uninstall", "--purge", "--yes", check=True).stdout
    assert_no_data(sandbox)
    assert "remains" not in sandbox.run_cli("uninstall", check=True).stdout


def test_purge_of_deleted_project_deletes_its_data(installed_sandbox):
    sandbox = installed_sandbox
    record_deletions(sandbox, 1)
    shutil.rmtree(sandbox.project)
    sandbox.run_cli("uninstall", sandbox.project, "--purge", "-y", cwd=sandbox.home, check=True)
    assert_no_data(sandbox)


def test_purge_with_user_flag_deletes_data_of_all_projects(sandbox):
    record_deletions(sandbox.install_harnessd("--user"), 1)
    sandbox.run_cli("uninstall", "--user", "--purge", "--yes", check=True)
    assert_no_data(sandbox)


def test_purge_of_other_scope_keeps_data_of_installed_project(installed_sandbox):
    sandbox = installed_sandbox
    store = record_deletions(sandbox, 1)
    output = sandbox.run_cli("uninstall", "--user", "--purge", "--yes", check=True).stdout
    assert "their own install" in output
    sandbox.run_cli("uninstall", str(sandbox.project)[:-1], "--purge", "--yes", check=True)
    assert store.list_checkpoints() and "rm 0.bin" in sandbox.run_cli("log").stdout
