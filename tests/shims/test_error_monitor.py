"""The error monitor detects each kind of evidence, so it cannot stop working unnoticed."""

import sys

from tests.support.sandbox import Sandbox


def drain_error_kinds(error_monitor):
    return [error.kind for error in error_monitor.drain_errors()]


def test_monitor_with_policy_decision_reports_no_error(module_sandbox, error_monitor):
    assert module_sandbox.send_bash_call("rm notes.txt").decision == "ask"
    assert module_sandbox.run_cli("check", "rm notes.txt").returncode == 1
    assert drain_error_kinds(error_monitor) == []


def test_monitor_with_trail_error_entry_reports_it_once(module_sandbox, error_monitor):
    assert module_sandbox.send_tool_call("Bash", {}, direct=True).decision == "ask"
    assert drain_error_kinds(error_monitor) == ["fallback"]
    assert drain_error_kinds(error_monitor) == []


def test_monitor_with_shim_fallback_response_reports_fallback(module_sandbox, error_monitor):
    command = module_sandbox.get_hook_command("PreToolUse")
    invalid_state_directory = str(module_sandbox.project / "README.md/state")
    module_sandbox.run_command(
        "/bin/sh",
        "-c",
        command.replace(str(module_sandbox.state_directory), invalid_state_directory),
    )
    assert drain_error_kinds(error_monitor) == ["fallback"]


def test_monitor_with_crashed_command_reports_exception(module_sandbox, error_monitor):
    program = module_sandbox.root / "harnessd"
    source = "from harnessd.cli import main\nmain.app = lambda **options: 1 / 0\nmain.main()\n"
    program.write_text(f"#!{sys.executable}\n{source}")
    program.chmod(0o755)
    assert module_sandbox.run_command(program).returncode == 1
    assert drain_error_kinds(error_monitor) == ["exception"]


def test_monitor_after_sandbox_removal_reports_logged_exception(error_monitor):
    with Sandbox(empty=True) as sandbox:
        sandbox.write_files({sandbox.state_directory / "daemon.log": "ZeroDivisionError\n"})
    assert drain_error_kinds(error_monitor) == ["exception"]
