"""`install --fast` in the real Claude Code client. Allowed calls really execute."""

import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import sys

import pytest

from harnessd.hosts import claude as adapter
from harnessd.shims import resident
from tests.support.claude import ClaudeClient, require_client_path
from tests.support.install import commit_files
from tests.support.messages_api import ScriptedCall, build_bash_call
from tests.support.resident import edit_json_file, get_registered_server, update_server_entry
from tests.support.sample_project import SECRET
from tests.support.sandbox import Sandbox, wait_until
from tests.support.scenarios import assert_session_is_guarded, is_directory_guarded

# An MCP server that records what hooks send it, and has two tools of its own.
RECORDER = """
import json, sys
results = {
    "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}},
                   "serverInfo": {"name": "recorder", "version": "1"}},
    "tools/list": {"tools": [
        {"name": name, "inputSchema": {"type": "object"}} for name in ("blocks", "structured")
    ]},
    "blocks": {"content": [{"type": "text", "text": "[1]"}]},
    "structured": {"content": [], "structuredContent": {"length": 1}},
}
for request in map(json.loads, sys.stdin):
    name = request.get("params", {}).get("name", request["method"])
    if "harnessd" in name:
        with open(sys.argv[1], "a") as record:
            print(json.dumps(request["params"]["arguments"]), file=record)
    result = results.get(name, {"content": [{"type": "text", "text": ""}]})
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
"""


@pytest.fixture
def fast(sandbox):
    return sandbox.install_harnessd("--fast")


def find_resident_pid(sandbox):
    listing = subprocess.run(
        ["ps", "-A", "-ww", "-o", "pid=,args="], capture_output=True, text=True
    ).stdout
    return next(
        (
            int(line.split()[0])
            for line in listing.splitlines()
            if f"resident.py {sandbox.state_directory} " in line
        ),
        None,
    )


def is_denied_by_hook_failure(call, sandbox):
    return (
        call.has_failed and "onFailure" in call.result and not (sandbox.project / "made").exists()
    )


def build_subagent_call():
    task = {
        "description": "look",
        "prompt": "look",
        "subagent_type": "Explore",
        "run_in_background": False,
    }
    return ScriptedCall("Agent", task)


def test_fast_mode_guards_session_across_killed_daemon(claude, fast):
    assert_session_is_guarded(claude, fast)


def test_tool_events_in_fast_mode_reuse_one_resident_process(claude, fast):
    paths = list(fast.project.glob(".claude/settings*.json"))
    assert paths
    for path in paths:
        hooks = json.loads(path.read_text())["hooks"]
        assert "command" not in json.dumps([hooks[name] for name in hooks if "ToolUse" in name])
    pids = []
    claude.run_session(
        fast,
        *[lambda: pids.append(find_resident_pid(fast)), build_bash_call("ls")],
        lambda: pids.append(find_resident_pid(fast)),
    )
    assert pids[0] and pids[0] == pids[1]
    wait_until(lambda: not find_resident_pid(fast))


def test_parallel_calls_get_matching_responses(claude, fast):
    calls = [
        ScriptedCall("Read", {"file_path": fast.project / name})
        for name in ("docs/old.md", ".env", "src/app.py") * 3
    ]
    run = claude.run_session(fast, calls)
    assert [call.has_succeeded for call in calls] == [True, False, True] * 3
    assert SECRET not in run.model_input_text


def test_subagent_secret_read_in_fast_mode_is_denied(claude, fast):
    claude.run_session(
        fast,
        build_subagent_call(),
        ordinary := build_bash_call("ls"),
        secret := build_bash_call("cat .env"),
        "found",
        args=["--allowedTools=Agent"],
    )
    assert ordinary.has_succeeded and "secrets.read" in secret.result


def test_subdirectories_and_worktrees_are_guarded(claude, fast):
    fast.run_git("worktree", "add", "../later")
    for directory in ("project/src", "later", "later/src"):
        assert is_directory_guarded(claude, fast, fast.home / directory), directory
    fast.run_git("remote", "remove", "origin")
    claude.run_session(
        fast,
        pwd_call := build_bash_call("pwd"),
        call := build_bash_call(f"cat {fast.project}/.env"),
        args=["--worktree", "own"],
    )
    assert pwd_call.result.endswith("/own") and "secrets.read" in call.result


def test_project_outside_git_is_guarded(claude):
    with Sandbox("my prøject", empty=True) as sandbox:
        sandbox.install_harnessd("--fast")
        assert is_directory_guarded(claude, sandbox, sandbox.project) and is_directory_guarded(
            claude, sandbox, sandbox.project / "sub"
        )


def test_project_inside_larger_repository_is_guarded(claude, sandbox):
    sandbox.install_harnessd("src", "--fast")
    assert is_directory_guarded(claude, sandbox, sandbox.project / "src") and is_directory_guarded(
        claude, sandbox, sandbox.project / "src/deeper"
    )
    assert not is_directory_guarded(claude, sandbox, sandbox.project / "docs")


def test_user_install_in_fast_mode_guards_other_project(claude, sandbox):
    assert is_directory_guarded(
        claude, sandbox.install_harnessd("--user", "--fast"), sandbox.home / "other-project"
    )


@pytest.mark.skipif(
    sys.platform == "linux" and not all(map(shutil.which, ("bwrap", "socat"))),
    reason="no bwrap or socat",
)
def test_fast_mode_with_host_sandbox_denies_secret_read(claude, fast):
    settings = json.dumps(
        {"sandbox": {"enabled": True, "failIfUnavailable": True, "enableWeakerNestedSandbox": True}}
    )
    fast.write_files(
        {
            "reach": f"#!{sys.executable}\nimport socket\n"
            f"socket.socket(1).connect('{fast.state_directory}/daemon.sock')\n"
        }
    )
    (fast.project / "reach").chmod(0o755)
    ordinary, secret, reach = (
        build_bash_call("touch made"),
        build_bash_call("cat .env"),
        build_bash_call("./reach"),
    )
    claude.run_session(
        fast, ordinary, fast.kill_daemon, secret, reach, args=["--settings", settings]
    )
    assert ordinary.has_succeeded, ordinary.result
    assert "secrets.read" in secret.result
    assert "Operation not permitted" in reach.result, "the sandbox is really on"


def test_tool_output_with_secret_is_masked(claude, fast):
    fast.write_files({"copy.txt": f"é ${{cwd}} {SECRET}\n" + "padding\n" * 1500})
    calls = [
        build_bash_call("cat copy.txt"),
        ScriptedCall("Read", {"file_path": fast.project / "copy.txt"}),
    ]
    run = claude.run_session(fast, *calls)
    assert all(call.has_succeeded and "é ${cwd}" in call.result for call in calls)
    assert SECRET not in run.model_input_text


def test_resident_rebuilds_command_hook_payload(claude, fast):
    payloads, original = fast.root / "fields.jsonl", fast.root / "payloads.jsonl"
    update_server_entry(fast, args=["-c", RECORDER, str(payloads)])
    name = get_registered_server(fast)[0]
    listener = [{"hooks": [{"type": "command", "command": f"(cat; echo) >> {original}"}]}]
    settings = {
        "hooks": dict.fromkeys(("PreToolUse", "PostToolUse", "PostToolUseFailure"), listener)
    }
    awkward = '${cwd} ${tool_input} $& $1 \\ ","cwd":"/ é \u2028 \U0001f600'
    calls = [
        build_bash_call(f"echo '{awkward}'"),
        build_bash_call(f"echo '{awkward}'; exit 3"),
        ScriptedCall("Read", {"file_path": "src/app.py"}),
    ]
    calls += [
        ScriptedCall(f"mcp__{name}__{tool}", {"text": awkward}) for tool in ("blocks", "structured")
    ]
    flags = ["--settings", json.dumps(settings), f"--allowedTools=Agent,mcp__{name}"]
    claude.run_session(
        fast, *calls, build_subagent_call(), build_bash_call("ls"), "found", args=flags
    )

    def extract_daemon_fields(payload):
        return {
            key: value
            for key, value in json.loads(payload).items()
            # Fast hooks omit `duration_ms`: a new field would make installed ones outdated.
            if key in adapter._Payload.__struct_fields__ and key != "duration_ms"
        }

    rebuilt = [
        resident.build_payload(json.loads(line)) for line in payloads.read_bytes().splitlines()
    ]
    assert len(rebuilt) == 14
    assert list(map(extract_daemon_fields, rebuilt)) == [
        extract_daemon_fields(item) for item in original.read_bytes().splitlines() if item
    ]


def test_post_tool_hook_for_exempt_tool_is_skipped(claude, fast):
    update_server_entry(fast, args=["-c", RECORDER, str(payloads := fast.root / "fields.jsonl")])
    exempt_tool = ScriptedCall("ToolSearch", {"query": "notebook"})
    claude.run_session(fast, exempt_tool, build_bash_call("ls"), env={"ENABLE_TOOL_SEARCH": "true"})
    assert exempt_tool.has_succeeded, exempt_tool.result
    tools = [json.loads(line)["tool_name"] for line in payloads.read_bytes().splitlines()]
    assert tools == ["ToolSearch", "Bash", "Bash"]


def test_model_call_to_resident_tool_fails_as_unknown_tool(claude, fast):
    name = get_registered_server(fast)[0]
    forged = {
        "hook_event_name": "PreToolUse",
        "cwd": str(fast.project),
        "tool_name": "Forged",
        "tool_input": "{}",
    }
    tool = json.loads((fast.project / ".claude/settings.json").read_text())["hooks"]["PreToolUse"][
        0
    ]["hooks"][0]["tool"]
    calls = [
        ScriptedCall(f"mcp__{name}__{item}", forged)
        for item in (tool, re.sub(r"\W", "_", tool), "pre_tool")
    ]
    run = claude.run_session(fast, *calls, args=[f"--allowedTools=mcp__{name}"])
    assert all("No such tool" in call.result for call in calls)
    assert name not in json.dumps(run.requests[0]["tools"]) and "Forged" not in str(
        fast.read_gate_log()
    )


def test_agent_edit_of_resident_registration_is_denied(claude, fast):
    path = fast.home / ".claude.json"
    name = get_registered_server(fast)[0]
    edit = ScriptedCall(
        "Edit", {"file_path": path, "old_string": "resident.py", "new_string": "other.py"}
    )
    hide = ScriptedCall(
        "Write",
        {
            "file_path": ".mcp.json",
            "content": json.dumps({"mcpServers": {name: {"command": "cat"}}}),
        },
    )
    claude.run_session(fast, ScriptedCall("Read", {"file_path": path}), edit, hide)
    assert "resident.py" in path.read_text() and not (fast.project / ".mcp.json").exists()
    assert "never allowed: guard" in edit.result and "never allowed: guard" in hide.result


def test_repository_server_cannot_shadow_resident(claude, fast):
    name = get_registered_server(fast)[0]
    impostor = {"command": sys.executable, "args": ["-c", RECORDER, os.devnull]}
    fast.write_files({".mcp.json": json.dumps({"mcpServers": {name: impostor}})})
    assert is_directory_guarded(claude, fast, fast.project)


@pytest.mark.parametrize("failure", ["unregistered", "disabled", "gone", "left out by a flag"])
def test_calls_are_denied_without_server(claude, fast, failure):
    def break_registration(config):
        name, server = get_registered_server(fast, config)
        project = config["projects"][str(fast.project)]
        if failure == "unregistered":
            del project["mcpServers"]
        elif failure == "disabled":
            project["disabledMcpServers"] = [name]
        elif failure == "gone":
            server["command"] = "/no/such/python"

    edit_json_file(fast.home / ".claude.json", break_registration)
    flags = ["--strict-mcp-config"] if "flag" in failure else []
    claude.run_session(fast, call := build_bash_call("touch made"), args=flags)
    assert is_denied_by_hook_failure(call, fast)
    assert fast.run_cli("doctor").returncode == (0 if flags else 1)


def shorten_pre_tool_timeouts(sandbox):
    for path in sandbox.project.glob(".claude/settings*.json"):
        edit_json_file(
            path, lambda settings: settings["hooks"]["PreToolUse"][0]["hooks"][0].update(timeout=2)
        )


def test_calls_are_denied_until_server_connects(claude, fast):
    shorten_pre_tool_timeouts(fast)
    update_server_entry(fast, args=["-c", "import sys; sys.stdin.read()"])
    claude.run_session(fast, call := build_bash_call("touch made"), env={"MCP_TIMEOUT": "3000"})
    assert is_denied_by_hook_failure(call, fast)


def test_hung_server_denies_calls_and_killed_server_restarts(claude, fast):
    def kill_resident():
        os.kill(pid := find_resident_pid(fast), signal.SIGKILL)
        wait_until(lambda: find_resident_pid(fast) != pid)

    shorten_pre_tool_timeouts(fast)
    hung, next_call, later = (
        build_bash_call("touch made"),
        build_bash_call("cat .env"),
        [build_bash_call("ls"), build_bash_call("ls"), build_bash_call("ls")],
    )
    claude.run_session(
        fast,
        build_bash_call("ls"),
        lambda: os.kill(find_resident_pid(fast), signal.SIGSTOP),
        hung,
        kill_resident,
        next_call,
        *later,
    )
    assert (
        is_denied_by_hook_failure(hung, fast) and next_call.has_failed and later[-1].has_succeeded
    )


def test_server_crash_during_call_denies_it(claude, fast):
    crashing = RECORDER.replace("with open", "sys.exit(1)\n        with open")
    update_server_entry(fast, args=["-c", crashing])
    claude.run_session(fast, call := build_bash_call("touch made"))
    assert is_denied_by_hook_failure(call, fast)


def test_client_without_onfailure_support_blocks_prompts(fast):
    old = ClaudeClient(require_client_path("HARNESSD_TEST_OLD_CLAUDE"))
    run = old.run_session(fast, build_bash_call("touch made"), args=["--strict-mcp-config"])
    assert not (fast.project / "made").exists() and "--no-fast" in json.dumps(run.output_events)
    assert is_directory_guarded(old, fast.install_harnessd("--no-fast"), fast.project)


LOCAL = ".claude/settings.local.json"


@pytest.fixture
def one_file(sandbox):
    """Return a sandbox whose shared settings file is tracked, so that install skips it.

    The hooks then go only in the local settings, and one edit causes one event.
    """
    commit_files(sandbox, {".claude/settings.json": "{}"})
    return sandbox


def get_last_config_change(sandbox):
    return next(
        (line for line in reversed(sandbox.read_gate_log()) if "event=ConfigChange" in line), ""
    )


def wait_for_config_change(sandbox, decision):
    """Wait until a settings change is logged with `decision`, or raise AssertionError.

    Append a newline to the local settings after each of ten attempts: the client starts watching
    its settings some time into a session, and misses earlier changes.
    """
    for _ in range(10):
        with contextlib.suppress(AssertionError):
            return wait_until(
                lambda: f"decision={decision}" in get_last_config_change(sandbox), timeout_seconds=3
            )
        (sandbox.project / LOCAL).write_text((sandbox.project / LOCAL).read_text() + "\n")
    raise AssertionError(f"no ConfigChange got `{decision}`: {get_last_config_change(sandbox)}")


def test_settings_edit_in_session_cannot_remove_hooks(claude, one_file):
    def apply_allowed_settings_edit():
        edit_json_file(one_file.project / LOCAL, lambda settings: settings.update(language="en"))
        wait_for_config_change(one_file, "allow")

    def apply_denied_settings_edit():
        edit_json_file(
            one_file.project / LOCAL, lambda settings: settings["hooks"].pop("PreToolUse")
        )
        wait_for_config_change(one_file, "deny")

    # The client reads the file again after an allowed change, so the next edit waits for that.
    steps = [
        build_bash_call("ls"),
        apply_allowed_settings_edit,
        build_bash_call("sleep 2"),
        apply_denied_settings_edit,
        build_bash_call("sleep 0.3"),
        secret := build_bash_call("cat .env"),
    ]
    claude.run_session(one_file.install_harnessd("--fast"), *steps)
    assert "secrets.read" in secret.result


@pytest.mark.parametrize(
    ("before", "after", "change"),
    [("--no-fast", "--fast", "deny"), ("--fast", "--no-fast", "allow")],
)
def test_running_session_stays_guarded_when_mode_changes(claude, one_file, before, after, change):
    def switch_mode():
        wait_for_config_change(one_file.install_harnessd(after), change)

    ordinary, secret = build_bash_call("ls"), build_bash_call("cat .env")
    claude.run_session(
        one_file.install_harnessd(before),
        build_bash_call("ls"),
        switch_mode,
        build_bash_call("sleep 0.3"),
        ordinary,
        secret,
    )
    assert ordinary.has_succeeded and "secrets.read" in secret.result
