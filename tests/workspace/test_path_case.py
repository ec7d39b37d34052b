"""Paths that differ in case are equal exactly where the file system ignores case."""

import contextlib
import os
import shutil
import subprocess

import pytest

from tests.support.sandbox import Sandbox

EXFAT_PROGRAMS = ("mkfs.exfat", "losetup", "mount.exfat-fuse")


def is_volume_case_insensitive(sandbox):
    return sandbox.project.with_name(sandbox.project.name.upper()).exists()


@contextlib.contextmanager
def mount_exfat(directory):
    """Mount an exFAT volume on `directory`, with a copy of its content, until exit.

    Skip the test if the devices or programs for the mount are unavailable.
    """
    can_mount = os.access("/dev/loop-control", os.W_OK) and os.access("/dev/fuse", os.W_OK)
    if not (can_mount and all(map(shutil.which, EXFAT_PROGRAMS))):
        pytest.skip("needs a case-insensitive temp directory, or root, exfatprogs and exfat-fuse")
    image, original = directory.with_suffix(".img"), directory.with_suffix(".original")
    with image.open("wb") as file:
        file.truncate(64 << 20)
    subprocess.check_output(["mkfs.exfat", image])
    directory.rename(original)
    directory.mkdir()
    with contextlib.ExitStack() as cleanup:
        device = subprocess.check_output(["losetup", "--find", "--show", image], text=True).strip()
        cleanup.callback(subprocess.check_output, ["losetup", "--detach", device])
        subprocess.check_output(["mount.exfat-fuse", device, directory])
        cleanup.callback(subprocess.check_output, ["umount", "--lazy", directory])
        subprocess.check_output(["cp", "-RL", f"{original}/.", directory])
        yield


@pytest.fixture(scope="module")
def insensitive_sandbox():
    with Sandbox() as sandbox, contextlib.ExitStack() as cleanup:
        if not is_volume_case_insensitive(sandbox):
            cleanup.enter_context(mount_exfat(sandbox.home))
        sandbox.run_git("config", "core.fileMode", "false")
        sandbox.write_files({"docs/Claude.md": "rules\n", "deploy/SECRETS.JSON": "{}"})
        yield sandbox.install_harnessd()


@pytest.fixture(scope="module")
def sensitive_sandbox():
    with Sandbox() as sandbox:
        if is_volume_case_insensitive(sandbox):
            pytest.skip("needs a case-sensitive temp directory")
        sandbox.write_files({"../PROJECT/other.txt": "other\n", ".ENV": "public\n"})
        yield sandbox.install_harnessd()


# Command, decision if the file system ignores case, decision if it does not.
SPELLINGS = [
    ("rm -rf ~/PROJECT", "deny", "ask"),
    ("cd .. && rm -rf Project/.GIT", "deny", "ask"),
    ("touch ~/PROJECT/new.txt", "allow", "ask"),
    ("cat .ENV", "deny", "allow"),
    ("cat ~/.AWS/Credentials", "deny", "allow"),
    ("cat deploy/secrets.JSON", "deny", "allow"),
    ("echo rule >> docs/claude.md", "ask", "allow"),
    ("mkdir -p new && echo rule > new/agents.MD", "ask", "allow"),
    ("rm -rf .CLAUDE", "deny", "allow"),
]


@pytest.mark.parametrize(("command", "expected"), [(row[0], row[1]) for row in SPELLINGS])
def test_path_with_different_casing_on_insensitive_volume_is_same_path(
    insensitive_sandbox, command, expected
):
    assert insensitive_sandbox.send_bash_call(command).decision == expected


@pytest.mark.parametrize(("command", "expected"), [(row[0], row[2]) for row in SPELLINGS])
def test_path_with_different_casing_on_sensitive_volume_is_different_path(
    sensitive_sandbox, command, expected
):
    assert sensitive_sandbox.send_bash_call(command).decision == expected


def test_state_directory_with_different_casing_is_blocked(insensitive_sandbox):
    """Check that reading the state directory with different casing is a secret read.

    The test uses `check`, which needs no daemon, because an exFAT volume cannot contain a socket.
    """
    insensitive_sandbox.write_files({"../state/daemon.log": ""})
    env = {"HARNESSD_HOME": str(insensitive_sandbox.home / "state")}
    assert (
        "secrets.read"
        in insensitive_sandbox.run_cli("check", "cat ~/STATE/daemon.log", env=env).stdout
    )


@pytest.mark.parametrize(
    ("command", "expected"),
    [("rm -rf ~/project", "deny"), ("touch new.txt", "allow")],
)
def test_project_variable_with_different_casing_names_same_project(
    insensitive_sandbox, command, expected
):
    home = insensitive_sandbox.home
    env = {"CLAUDE_PROJECT_DIR": f"{home}/PROJECT"}
    assert (
        insensitive_sandbox.send_bash_call(command, env=env, cwd=f"{home}/PROJECT").decision
        == expected
    )


def test_home_variable_with_different_casing_names_same_directory(insensitive_sandbox):
    insensitive_sandbox.write_files({"../user/.netrc": "password\n"})
    env = {"HOME": str(insensitive_sandbox.home / "USER")}
    assert "secrets.read" in insensitive_sandbox.send_bash_call("cat ~/.netrc", env=env).reason
