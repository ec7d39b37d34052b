import json
import os
import shutil
import signal
import socket
import stat
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harnessd.shims import forward
from harnessd.support.locations import PACKAGE_DIRECTORY
from tests.support.sandbox import build_tool_fields, wait_until


def get_status(sandbox):
    return json.loads(sandbox.run_cli("status", "--json").stdout)


def test_cli_starts_reports_and_stops_daemon(sandbox):
    assert sandbox.run_cli("status").returncode == 1
    assert get_status(sandbox)["pid"] is None
    sandbox.run_cli("start", check=True)
    pid = get_status(sandbox)["pid"]
    assert str(pid) in sandbox.run_cli("start", check=True).stdout
    assert str(pid) in sandbox.run_cli("stop", check=True).stdout
    assert get_status(sandbox)["pid"] is None
    assert "not running" in sandbox.run_cli("stop", check=True).stdout


def test_status_shows_each_project_and_its_decisions(installed_sandbox):
    for command in ("ls", "ls", "rm notes.txt", "cat .env"):
        installed_sandbox.send_bash_call(command)
    project_status = get_status(installed_sandbox)
    (project,) = project_status["projects"]
    assert project_status["counts"] == project["counts"] == {"allow": 2, "ask": 1, "deny": 1}
    assert project_status["latency_ms"]["median"] > 0
    assert project["policy"] == str(installed_sandbox.project / ".harnessd/policy.toml")
    assert project["last_event"]["event"] == "PreToolUse"
    assert "2 allow, 1 ask, 1 deny" in installed_sandbox.run_cli("status").stdout


def test_concurrent_hooks_start_one_daemon_and_get_decisions(installed_sandbox):
    installed_sandbox.run_cli("stop")
    with ThreadPoolExecutor(8) as pool:
        decisions = [
            result.decision
            for result in pool.map(installed_sandbox.send_bash_call, ["cat .env", "ls"] * 4)
        ]
    assert decisions == ["deny", "allow"] * 4
    assert get_status(installed_sandbox)["counts"] == {"allow": 4, "ask": 0, "deny": 4}


def test_hook_restarts_killed_daemon_despite_stale_socket(installed_sandbox):
    installed_sandbox.send_bash_call("ls")
    installed_sandbox.kill_daemon()
    assert (installed_sandbox.state_directory / forward.SOCKET_FILE).exists()
    assert installed_sandbox.send_bash_call("cat .env").decision == "deny"


def test_daemon_with_two_projects_applies_each_project_policy(installed_sandbox):
    other = installed_sandbox.home / "other-project"
    installed_sandbox.run_cli("install", other, "--preset", "strict", check=True)
    assert installed_sandbox.send_bash_call("curl https://example.com").decision == "allow"
    installed_sandbox.project = other
    assert installed_sandbox.send_bash_call("curl https://example.com").decision == "deny"
    assert sorted(project["preset"] for project in get_status(installed_sandbox)["projects"]) == [
        "standard",
        "strict",
    ]


def test_only_newer_shim_replaces_daemon(
    installed_sandbox,
):
    installed_sandbox.send_bash_call("ls")
    first = installed_sandbox.find_daemon_pid()
    shims = shutil.copytree(PACKAGE_DIRECTORY / "shims", installed_sandbox.root / "shims")
    payload = json.dumps(
        installed_sandbox.build_payload(
            "PreToolUse", **build_tool_fields("Bash", {"command": "cat .env"})
        )
    )
    hook = (
        sys.executable,
        "-I",
        "-S",
        shims / "pre_tool.py",
        installed_sandbox.state_directory,
        "claude",
        installed_sandbox.project,
    )

    os.utime(shims / "forward.py", (1, 1))
    assert '"deny"' in installed_sandbox.run_command(*hook, stdin=payload).stdout
    assert installed_sandbox.find_daemon_pid() == first

    later = forward.get_build_id().replace(forward.__version__, "999.0.0").encode()
    header = b"\0".join([later, b"ping", b"", b""])
    with pytest.raises(ConnectionError):
        forward.exchange(
            str(installed_sandbox.state_directory), b"%d 0\n%s" % (len(header), header), 10
        )
    assert installed_sandbox.send_bash_call("cat .env").decision == "deny"
    assert installed_sandbox.find_daemon_pid() != first


def test_daemon_with_state_path_over_socket_limit_evaluates_calls(sandbox):
    sandbox.state_directory = sandbox.root / ("long" * 30) / ("é" * 50)
    sandbox.env["HARNESSD_HOME"] = str(sandbox.state_directory)
    assert sandbox.install_harnessd().send_bash_call("cat .env").decision == "deny"
    assert get_status(sandbox)["counts"]["deny"] == 1


def test_state_directory_and_socket_are_private(installed_sandbox):
    installed_sandbox.send_bash_call("ls")
    assert stat.S_IMODE(installed_sandbox.state_directory.stat().st_mode) == 0o700
    assert (
        stat.S_IMODE((installed_sandbox.state_directory / forward.SOCKET_FILE).stat().st_mode)
        == 0o600
    )


@pytest.mark.skipif(os.getuid() != 0, reason="becoming another user needs root")
def test_daemon_with_world_writable_socket_rejects_other_user(installed_sandbox):
    installed_sandbox.send_bash_call("ls")
    for path in (
        installed_sandbox.root,
        installed_sandbox.state_directory,
        installed_sandbox.state_directory / forward.SOCKET_FILE,
    ):
        path.chmod(0o777)
    program = (
        "import os, sys; from harnessd.shims import forward; request = forward.message('status')\n"
        "os.setuid(int(sys.argv[2])); print(forward.exchange(sys.argv[1], request, 10))"
    )
    assert (
        "pid"
        in installed_sandbox.run_command(
            sys.executable, "-c", program, installed_sandbox.state_directory, 0
        ).stdout
    )
    other_user = installed_sandbox.run_command(
        sys.executable, "-c", program, installed_sandbox.state_directory, 65534
    )
    assert not other_user.stdout
    assert "ConnectionResetError" in other_user.stderr or "BrokenPipeError" in other_user.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_daemon_inherits_no_host_environment_or_session(installed_sandbox):
    installed_sandbox.run_cli("stop")
    installed_sandbox.send_bash_call(
        "ls", env={"ANTHROPIC_API_KEY": "dummy-key", "PYTHONPATH": "/nowhere"}
    )
    pid = installed_sandbox.find_daemon_pid()
    environment = Path(f"/proc/{pid}/environ").read_text()
    assert "dummy-key" not in environment
    assert "PYTHONPATH" not in environment
    assert os.getsid(pid) != os.getsid(0)


def test_stalled_or_malformed_clients_do_not_block_others(installed_sandbox):
    installed_sandbox.send_bash_call("ls")
    clients = [socket.socket(socket.AF_UNIX) for _ in range(4)]
    for client, request in zip(
        clients, (b"", b"50 5000\nhalf", b"\xff\xfe\n", b"1 999999999999\n"), strict=True
    ):
        client.connect(str(installed_sandbox.state_directory / forward.SOCKET_FILE))
        client.sendall(request)
    assert installed_sandbox.send_bash_call("cat .env").decision == "deny"
    for client in clients:
        client.close()


@pytest.mark.allow_errors("fallback")
def test_suspended_daemon_causes_ask_and_stop_terminates_it(installed_sandbox):
    installed_sandbox.send_bash_call("ls")
    frozen = installed_sandbox.find_daemon_pid()
    os.kill(frozen, signal.SIGSTOP)
    result = installed_sandbox.send_bash_call("ls")
    assert result.decision == "ask"
    assert "`harnessd stop`" in result.reason
    installed_sandbox.run_cli("stop", check=True)
    assert installed_sandbox.send_bash_call("ls").decision == "allow"
    assert installed_sandbox.find_daemon_pid() != frozen


def test_daemon_is_replaced_after_socket_is_removed(installed_sandbox):
    installed_sandbox.send_bash_call("ls")
    (installed_sandbox.state_directory / forward.SOCKET_FILE).unlink()
    assert installed_sandbox.send_bash_call("cat .env").decision == "deny"


def test_daemon_after_project_deletion_keeps_running_and_reports_error(installed_sandbox):
    installed_sandbox.send_bash_call("ls")
    pid = installed_sandbox.find_daemon_pid()
    shutil.rmtree(installed_sandbox.project)
    project_status = wait_until(
        lambda: json.loads(
            installed_sandbox.run_cli("status", "--json", cwd=installed_sandbox.home).stdout
        )
    )
    assert project_status["pid"] == pid
    assert "no longer exists" in project_status["projects"][0]["reload_error"]
    assert not installed_sandbox.project.exists()
