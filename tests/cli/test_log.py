import json
import subprocess
import sys

import pytest


def read_log_records(sandbox, *arguments):
    return [
        json.loads(line)
        for line in sandbox.run_cli("log", "--json", *arguments, check=True).stdout.splitlines()
    ]


def test_log_with_filters_prints_matching_records(installed_sandbox):
    installed_sandbox.send_bash_call("ls")
    installed_sandbox.send_bash_call("rm notes.txt")
    installed_sandbox.send_tool_call(
        "Read", {"file_path": str(installed_sandbox.project / ".env")}, session_id="other"
    )
    assert [record["decision"] for record in read_log_records(installed_sandbox)] == [
        "allow",
        "ask",
        "deny",
    ]
    assert [
        record["decision"]
        for record in read_log_records(
            installed_sandbox, "--decision", "Ask, deny", "--since", "5m"
        )
    ] == [
        "ask",
        "deny",
    ]
    for filter_arguments in (
        ["--rule", "secrets.*"],
        ["--tool", "Read"],
        ["--session", "other"],
        ["-n", "1"],
    ):
        assert [
            record["tool"] for record in read_log_records(installed_sandbox, *filter_arguments)
        ] == ["Read"]
    assert "rm notes.txt  [files.lose_work: " in installed_sandbox.run_cli("log").stdout
    assert "not a duration" in installed_sandbox.run_cli("log", "--since", "5").stderr


def test_log_with_follow_prints_new_records(module_sandbox):
    module_sandbox.send_bash_call("echo before")
    argv = [module_sandbox.executable, "log", "--follow", "-n", "1"]
    with subprocess.Popen(
        argv, cwd=module_sandbox.project, env=module_sandbox.env, stdout=subprocess.PIPE, text=True
    ) as follower:
        try:
            assert "echo before" in follower.stdout.readline()
            module_sandbox.send_bash_call("echo after")
            assert "echo after" in follower.stdout.readline()
        finally:
            follower.kill()


@pytest.mark.parametrize(("env", "is_colored"), [({}, True), ({"NO_COLOR": "1"}, False)])
def test_log_in_terminal_uses_color_unless_no_color_is_set(module_sandbox, env, is_colored):
    module_sandbox.send_bash_call("cat .env")
    pty_script = "import pty, sys; pty.spawn(sys.argv[1:])"
    assert (
        "\x1b[31m"
        in module_sandbox.run_command(
            sys.executable, "-c", pty_script, module_sandbox.executable, "log", env=env
        ).stdout
    ) == is_colored
