"""`make install` over the released commit on Python 3.14. These tests fetch packages with pip."""

import json
import os
import re
import subprocess
import sys
import tarfile
from io import BytesIO

import pytest

from tests.support import sample_project
from tests.support.install import snapshot_home_directory
from tests.support.messages_api import build_bash_call
from tests.support.packaging import CHECKOUT, build_pip_environment
from tests.support.sandbox import Sandbox, build_tool_fields

RELEASED_COMMIT = "7125359"
ALLOWED_COMMAND = "git push origin main"
HOOK_FILES = (".claude/settings*.json", ".codex/hooks.json", ".opencode/**/*.js")


@pytest.fixture(scope="module")
def old_python():
    if not (path := os.environ.get("HARNESSD_TEST_OLD_PYTHON")):
        pytest.skip("needs Python 3.14: set HARNESSD_TEST_OLD_PYTHON to its absolute path")
    return path


def run_make(sandbox, directory, *arguments, **options):
    argv = ["make", "--no-print-directory", "-C", directory, *arguments]
    return sandbox.run_command(*argv, timeout_seconds=600, **options)


class Installation:
    """The released commit, installed on `old_python`, with hooks in each of `sandboxes`."""

    def __init__(self, old_python, *sandboxes):
        self.sandboxes = sandboxes
        self.sandbox = sandbox = sandboxes[0]
        sandbox.env |= build_pip_environment()
        self.prefix = sandbox.root / "install prefix"
        self.environment = self.prefix / "share/harnessd/venv"
        archive = subprocess.check_output(["git", "-C", CHECKOUT, "archive", RELEASED_COMMIT])
        with tarfile.open(fileobj=BytesIO(archive)) as tree:
            tree.extractall(sandbox.root / "released")
        self.run_make_install(sandbox.root / "released", old_python, check=True)
        for member in sandboxes:
            member.executable = self.prefix / "bin/harnessd"

    def run_make_install(self, source=CHECKOUT, python=sys.executable, **options):
        variables = [f"PYTHON={python}", f"PREFIX={self.prefix}"]
        return run_make(self.sandbox, source, "install", *variables, **options)

    def get_python_version(self):
        query = "import sys; print(*sys.version_info[:2], sep='.')"
        return self.sandbox.run_command(
            self.environment / "bin/python", "-c", query, check=True
        ).stdout.strip()

    def read_hook_files(self):
        projects = [sandbox.project for sandbox in self.sandboxes]
        paths = [path for root in projects for glob in HOOK_FILES for path in root.glob(glob)]
        return {path: path.read_bytes() for path in paths}


def create_stored_state(sandbox):
    """Create a verified task, a pending `allow` and a snapshot; return the snapshot id.

    The snapshot holds notes.txt, which this function deletes.
    """
    sandbox.run_cli("task", "add", "Create a file", "--accept", "test -e created", check=True)
    sandbox.run_cli("task", "start", "T1", check=True)
    sandbox.write_files({"created": ""})
    sandbox.run_cli("task", "verify", "T1", "--record", check=True)

    fields = build_tool_fields("Bash", {"command": "rm notes.txt"})
    reason = sandbox.send_event("PreToolUse", **fields).reason
    (sandbox.project / "notes.txt").unlink()
    sandbox.send_event("PostToolUse", **fields, tool_response={"stdout": ""})

    assert sandbox.send_bash_call(ALLOWED_COMMAND).decision == "ask"
    entry = json.loads(
        sandbox.run_cli("log", "--json", "--decision", "ask").stdout.splitlines()[-1]
    )
    sandbox.run_cli("allow", entry["id"], check=True)
    return re.search(r"harnessd undo (\w+)", reason)[1]


def assert_hook_decisions(sandbox):
    decisions = [
        sandbox.send_bash_call(command).decision
        for command in ("ls", "git reset --hard", "cat .env")
    ]
    assert decisions == ["allow", "ask", "deny"]


@pytest.fixture(scope="module")
def upgraded(old_python):
    """Yield an Installation that was upgraded after one failed attempt.

    `harnessd install` is not run again after the upgrade.
    """
    with Sandbox() as sandbox, Sandbox() as other_hosts, Sandbox() as fast:
        installation = Installation(old_python, sandbox, other_hosts, fast)
        installation.pristine_home = snapshot_home_directory(other_hosts)
        sandbox.install_harnessd()
        other_hosts.install_harnessd("--host=claude", "--host=codex", "--host=opencode")
        fast.install_harnessd("--fast")
        installation.snapshot_id = create_stored_state(sandbox)
        installation.hook_files = installation.read_hook_files()
        assert "/lib/python3.14/" in sandbox.get_hook_command("PreToolUse")

        failure = installation.run_make_install(env={"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": ""})
        assert failure.returncode and "harnessd: cannot install" in failure.stderr
        assert installation.get_python_version() == "3.14"
        sandbox.kill_daemon()
        assert_hook_decisions(sandbox)

        installation.old_daemon_pid = sandbox.find_daemon_pid()
        installation.run_make_install(check=True)
        yield installation


def test_upgrade_rebuilds_environment_at_same_path(upgraded):
    assert upgraded.get_python_version() == "{}.{}".format(*sys.version_info)
    assert os.listdir(upgraded.environment.parent) == ["venv"]
    assert not list(upgraded.environment.rglob("*.cpython-314*"))


def test_old_hooks_after_upgrade_use_new_daemon(upgraded):
    for sandbox in upgraded.sandboxes[:2]:
        assert_hook_decisions(sandbox)
    assert upgraded.old_daemon_pid
    assert upgraded.sandbox.find_daemon_pid() not in (None, upgraded.old_daemon_pid)


def test_old_hooks_after_upgrade_guard_real_client(claude, upgraded):
    for sandbox in (upgraded.sandbox, upgraded.sandboxes[2]):
        claude.run_session(
            sandbox, ordinary := build_bash_call("ls"), secret := build_bash_call("cat .env")
        )
        assert ordinary.has_succeeded and "secrets.read" in secret.result


def test_verified_task_after_upgrade_stays_verified(upgraded):
    task = json.loads(upgraded.sandbox.run_cli("task", "show", "T1", "--json", check=True).stdout)
    assert task["standing"] == "verified"


def test_pending_override_after_upgrade_applies_once(upgraded):
    assert [upgraded.sandbox.send_bash_call(ALLOWED_COMMAND).decision for _ in range(2)] == [
        "allow",
        "ask",
    ]


def test_undo_after_upgrade_restores_old_snapshot(upgraded):
    upgraded.sandbox.run_cli("undo", upgraded.snapshot_id, "--yes", check=True)
    assert (
        upgraded.sandbox.project / "notes.txt"
    ).read_text() == sample_project.UNRECOVERABLE_CONTENT


def test_doctor_after_upgrade_accepts_old_hooks(upgraded):
    for sandbox in upgraded.sandboxes:
        report = sandbox.run_cli("doctor").stdout
        failed_checks = re.findall(r"^fail +(.*)", report, re.MULTILINE)
        # Codex loads no hook until the user trusts it.
        expected = ["the host loads them"] if (sandbox.project / ".codex").exists() else []
        assert failed_checks == expected and "hooks are as installed" in report, report
    assert upgraded.read_hook_files() == upgraded.hook_files


def test_reinstall_after_upgrade_keeps_hook_decisions(upgraded):
    upgraded.run_make_install(check=True)
    assert_hook_decisions(upgraded.sandbox)
    upgraded.sandbox.install_harnessd().run_cli("doctor", check=True)
    assert_hook_decisions(upgraded.sandbox)


def test_uninstall_after_upgrade_restores_every_file(upgraded):
    sandbox = upgraded.sandboxes[1]
    sandbox.run_cli("uninstall", "--yes", check=True)
    assert snapshot_home_directory(sandbox) == upgraded.pristine_home


@pytest.mark.parametrize("target", ["install", "test", "lint", "demo", "bench", "stress", "docs"])
def test_make_with_old_interpreter_fails_with_one_line_error(old_python, target):
    with Sandbox(empty=True) as sandbox:
        sandbox.write_files(
            {name: (CHECKOUT / name).read_bytes() for name in ("Makefile", "pyproject.toml")}
        )
        result = run_make(sandbox, sandbox.project, target, f"PYTHON={old_python}")
        (line,) = (result.stdout + result.stderr).splitlines()
        assert result.returncode and "needs Python 3.15 or later" in line and "is 3.14." in line
        assert not (sandbox.project / ".venv").exists() and not (sandbox.home / ".local").exists()


def test_make_rebuilds_an_old_development_environment(old_python):
    with Sandbox(empty=True) as sandbox:
        sandbox.write_files({"Makefile": (CHECKOUT / "Makefile").read_bytes()})
        sandbox.run_command(old_python, "-m", "venv", ".venv", check=True)
        stamp = sandbox.project / ".venv/.test"
        for is_current in (False, True):
            stamp.touch()
            run_make(
                sandbox, sandbox.project, ".venv/pyvenv.cfg", f"PYTHON={sys.executable}", check=True
            )
            assert stamp.exists() == is_current
        version = sandbox.run_command(sandbox.project / ".venv/bin/python", "--version").stdout
        assert version == sandbox.run_command(sys.executable, "--version").stdout
