"""`install` verifies the hooks that it added, and its probes leave no records."""

import json
import shutil
import sys
from pathlib import Path

import pytest

import harnessd
from harnessd.install.hosts import HOST_INSTALLERS
from harnessd.model.probes import FORBIDDEN_COMMAND, ORDINARY_COMMAND, PROBE_SESSION
from harnessd.trail.records import DecisionRecord
from harnessd.trail.store import Trail

ALL_HOSTS = ("--host", ",".join(HOST_INSTALLERS))
OTHER_HOST_ARGS = [("--host", host) for host in HOST_INSTALLERS if host != "claude"]
DISPATCH_LINE = "    return _EVENT_HANDLERS[event.kind](project, event)\n"
SECRET = "k3Jx9QzR7vLp2WbT"


def run_patched_cli(sandbox, module, old_text, new_text, *args):
    """Run the CLI of a copy of the package whose `module` has `new_text` instead of `old_text`."""
    environment = sandbox.root / "venv"
    sandbox.run_command(sys.executable, "-m", "venv", "--without-pip", environment, check=True)
    (site_packages,) = environment.glob("lib/*/site-packages")
    shutil.copytree(Path(harnessd.__file__).parent, site_packages / "harnessd")
    (site_packages / "dependencies.pth").write_text(str(Path(pytest.__file__).parents[1]))
    path = site_packages / "harnessd" / module
    source = path.read_text()
    assert old_text in source
    path.write_text(source.replace(old_text, new_text))
    script = "from harnessd.cli.main import main; main()"
    return sandbox.run_command(environment / "bin/python", "-c", script, *args)


def list_logged_subjects(sandbox):
    lines = sandbox.run_cli("log", "--json", check=True).stdout.splitlines()
    return [json.loads(line)["subject"] for line in lines]


BROKEN_TRAIL = ("trail/database.py", "timeout=_BUSY_SECONDS", "no_such_option=1")


@pytest.mark.parametrize("args", [(), ("--user",), ("--fast",), *OTHER_HOST_ARGS])
@pytest.mark.allow_errors("exception")
def test_install_reports_daemon_exception(git_sandbox, args):
    result = run_patched_cli(git_sandbox, *BROKEN_TRAIL, "install", *args)
    assert result.returncode == 1 and "Installed" not in result.stdout
    assert "TypeError" in result.stderr and "no_such_option" in result.stderr
    assert git_sandbox.find_daemon_pid() is None


@pytest.mark.parametrize(
    ("response_source", "command"),
    [
        ("HookResponse()", FORBIDDEN_COMMAND),
        ("HookResponse(decision='deny', rule='never.home')", ORDINARY_COMMAND),
    ],
)
def test_install_fails_if_daemon_returns_constant_response(git_sandbox, response_source, command):
    injected_line = f"    return {response_source}\n"
    result = run_patched_cli(
        git_sandbox, "engine/pipeline.py", DISPATCH_LINE, injected_line, "install"
    )
    assert result.returncode == 1 and f"`{command}`" in result.stderr


@pytest.mark.allow_errors("exception")
def test_install_probe_with_fallback_denial_fails(git_sandbox):
    injected_line = "    assert 'rm' not in event.call.requests[0].command, 'never allowed'\n"
    args = ("install", "--host", "codex")
    result = run_patched_cli(
        git_sandbox, "engine/pipeline.py", DISPATCH_LINE, injected_line + DISPATCH_LINE, *args
    )
    assert result.returncode == 1 and f"`{FORBIDDEN_COMMAND}`" in result.stderr


def test_dry_run_sends_no_probe(git_sandbox):
    assert run_patched_cli(git_sandbox, *BROKEN_TRAIL, "install", "--dry-run").returncode == 0
    assert not git_sandbox.state_directory.exists()


@pytest.mark.parametrize("args", [ALL_HOSTS, ("--user", *ALL_HOSTS), ("--user", "--fast")])
def test_successful_install_shuts_down_its_daemon(git_sandbox, args):
    git_sandbox.install_harnessd(*args)
    assert (
        git_sandbox.state_directory / "daemon.lock"
    ).exists() and git_sandbox.find_daemon_pid() is None


@pytest.mark.parametrize(
    "policy",
    [
        'preset = "strict"',
        'preset = "read-only"',
        'preset = "unattended"',
        "enforce = false",
        'denylist = ["true", "rm"]',
        '[[rules]]\nid = "no-true"\ncommand = "true"\ndecision = "ask"',
        '[gates.approval]\nmode = "block"\n[gates.budget]\nmode = "block"',
    ],
)
def test_probes_pass_under_any_policy(git_sandbox, policy):
    git_sandbox.write_files({".harnessd/policy.toml": policy})
    git_sandbox.install_harnessd("--host", "claude,gemini")
    git_sandbox.run_cli("policy", "validate", check=True)


def test_install_during_pause_keeps_running_daemon(installed_sandbox):
    installed_sandbox.run_cli("start", check=True)
    installed_sandbox.run_cli("pause", check=True)
    pid = installed_sandbox.find_daemon_pid()
    assert installed_sandbox.install_harnessd().find_daemon_pid() == pid


def test_install_fails_if_requested_host_gets_no_hook(git_sandbox):
    git_sandbox.write_files({".opencode/plugins/harnessd.js": "// committed"})
    git_sandbox.run_git("add", ".opencode")
    result = git_sandbox.run_cli("install", "--host", "claude,opencode")
    assert result.returncode == 1 and "No hook could be installed for opencode" in result.stderr


def test_install_executes_no_hook_from_clone(git_sandbox):
    command = f"touch {git_sandbox.root}/executed"
    for path, suffix in ((".claude/settings.json", "; }"), (".codex/hooks.json", "'")):
        handler = {"type": "command", "command": f"{command}\n#; : harnessd{suffix}"}
        git_sandbox.write_files(
            {path: json.dumps({"hooks": {"PreToolUse": [{"hooks": [handler]}]}})}
        )
        git_sandbox.run_git("add", path)
    git_sandbox.install_harnessd("--host", "claude,codex")
    shims = json.dumps({"pre_tool": {"command": command}})
    git_sandbox.write_files({".opencode/plugins/harnessd.js": f"const SHIMS = {shims};\n"})
    result = git_sandbox.run_cli("install", "--host", "opencode")
    assert result.returncode == 1 and "Delete it" in result.stderr
    assert not (git_sandbox.root / "executed").exists()


def test_probes_are_not_recorded(installed_sandbox):
    installed_sandbox.run_cli("doctor", check=True)
    assert installed_sandbox.read_gate_log() == []
    status = json.loads(installed_sandbox.run_cli("status", "--json").stdout)
    assert status["projects"] == [] and not any(status["counts"].values())
    database = Trail(installed_sandbox.state_directory).database
    for table in ("decisions", "facts", "state"):
        assert database.execute_sql(f"SELECT count(*) FROM {table}") == [(0,)]
    database.close()


def test_stored_probe_rows_are_not_shown(installed_sandbox):
    installed_sandbox.send_bash_call("cat .env")
    report = installed_sandbox.run_cli("report", check=True).stdout
    trail = Trail(installed_sandbox.state_directory)
    fields = {"session": PROBE_SESSION, "tool": "Bash", "subject": FORBIDDEN_COMMAND}
    trail.record_decision(
        DecisionRecord(
            project=str(installed_sandbox.project), event="PreToolUse", decision="deny", **fields
        )
    )
    trail.database.close()
    assert json.loads(installed_sandbox.run_cli("why", "--json").stdout)["subject"] == "cat .env"
    assert list_logged_subjects(installed_sandbox) == ["cat .env"]
    assert installed_sandbox.run_cli("report", check=True).stdout == report


def test_real_call_with_probe_session_id_is_recorded(installed_sandbox):
    installed_sandbox.send_bash_call(
        "true; cat .env", session_id=PROBE_SESSION, transcript_path=None
    )
    installed_sandbox.send_bash_call(FORBIDDEN_COMMAND, session_id=PROBE_SESSION)
    assert list_logged_subjects(installed_sandbox) == ["true; cat .env", FORBIDDEN_COMMAND]
    assert json.loads(installed_sandbox.run_cli("status", "--json").stdout)["counts"]["deny"] == 2


@pytest.mark.allow_errors("exception", "fallback")
def test_exception_in_error_handler_is_logged_and_reported(git_sandbox):
    git_sandbox.write_files({".env": f"API_KEY={SECRET}\n"})
    original_line = "        self.trail.record_decision(record)\n"
    injected_line = f"        raise OSError('seeded {SECRET} --password hunter22\\nforged')\n"
    assert (
        run_patched_cli(
            git_sandbox, "engine/project.py", original_line, injected_line, "install"
        ).returncode
        == 0
    )
    response = git_sandbox.send_bash_call("ls")
    log_lines = (git_sandbox.state_directory / "daemon.log").read_text().splitlines()
    assert (
        response.decision == "ask" and "recording that failed (OSError: seeded" in response.reason
    )
    assert len(log_lines) == 2
    assert 'event="the error handler failed" error="OSError: seeded' in log_lines[1]
    for text in (response.reason, *log_lines):
        assert SECRET not in text and "hunter22" not in text and "\n" not in text
