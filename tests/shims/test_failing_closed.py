import json
import socket
import sys
import threading

import pytest

from harnessd.shims import forward
from harnessd.support.locations import PACKAGE_DIRECTORY
from tests.support.sandbox import HookResult, build_tool_fields


def run_shim(sandbox, kind, payload, state_directory=None):
    shim = PACKAGE_DIRECTORY / f"shims/{kind}.py"
    process = sandbox.run_command(
        sys.executable,
        "-I",
        "-S",
        shim,
        state_directory or sandbox.state_directory,
        "claude",
        sandbox.project,
        stdin=payload,
    )
    return HookResult(json.loads(process.stdout or "{}"), process.returncode, process.stderr)


def build_bash_payload(sandbox, **changes):
    return json.dumps(
        sandbox.build_payload(
            "PreToolUse", **build_tool_fields("Bash", {"command": "ls"}) | changes
        )
    )


@pytest.mark.parametrize("payload", ["", "{", "[]", "null", '{"cwd": 1}', "[" * 100_000])
@pytest.mark.allow_errors("fallback")
def test_malformed_payload_asks_for_tool_call_and_allows_stop(module_sandbox, payload):
    result = run_shim(module_sandbox, "pre_tool", payload)
    assert result.decision == "ask"
    assert "malformed" in result.reason
    stop = run_shim(module_sandbox, "stop", payload)
    assert stop.decision == "allow"
    assert "malformed" in stop.system_message


@pytest.mark.parametrize(
    "changes",
    [{"tool_input": {}}, {"tool_input": {"command": ["rm"]}}, {"tool_name": ""}, {"cwd": "."}],
)
@pytest.mark.allow_errors("fallback")
def test_call_with_missing_or_mistyped_fields_asks(module_sandbox, changes):
    line_count = len(module_sandbox.read_gate_log())
    assert (
        run_shim(module_sandbox, "pre_tool", build_bash_payload(module_sandbox, **changes)).decision
        == "ask"
    )
    (line,) = module_sandbox.read_gate_log()[line_count:]
    assert "rule=error" in line


@pytest.mark.allow_errors("fallback")
def test_oversized_payload_asks(module_sandbox):
    result = run_shim(
        module_sandbox,
        "pre_tool",
        build_bash_payload(module_sandbox, padding="x" * forward.MAX_PAYLOAD_BYTES),
    )
    assert result.decision == "ask"
    assert "64 MiB" in result.reason


@pytest.mark.parametrize("kind", ["session_start", "prompt", "post_tool", "stop", "config_change"])
@pytest.mark.allow_errors("fallback")
def test_non_tool_event_without_daemon_is_allowed_with_warning(module_sandbox, kind):
    result = run_shim(
        module_sandbox,
        kind,
        build_bash_payload(module_sandbox),
        state_directory=module_sandbox.project / "notes.txt",
    )
    assert result.decision == "allow"
    assert "harnessd doctor" in result.system_message


@pytest.mark.allow_errors("fallback")
def test_truncated_response_is_not_forwarded(module_sandbox):
    state_directory = module_sandbox.root / "halves"
    state_directory.mkdir()
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(state_directory / forward.SOCKET_FILE))
        server.listen()

        def send_truncated_response():
            while True:
                with server.accept()[0] as connection:
                    request = connection.recv(1 << 16)
                    if not request:
                        return
                    connection.sendall(
                        b"0\n" if b"\0ping\0" in request else b'200\n{"hookSpecificOutput":{"hook'
                    )

        thread = threading.Thread(target=send_truncated_response)
        thread.start()
        result = run_shim(
            module_sandbox, "pre_tool", build_bash_payload(module_sandbox), state_directory
        )
        with socket.socket(socket.AF_UNIX) as last:
            last.connect(str(state_directory / forward.SOCKET_FILE))
        thread.join()
    assert result.decision == "ask"


def test_shim_imports_neither_json_nor_socket(module_sandbox):
    module_sandbox.send_bash_call("ls")
    shim = PACKAGE_DIRECTORY / "shims/pre_tool.py"
    process = module_sandbox.run_command(
        sys.executable,
        "-I",
        "-S",
        "-X",
        "importtime",
        shim,
        module_sandbox.state_directory,
        "claude",
        stdin=build_bash_payload(module_sandbox),
    )
    imported = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert (process.returncode, process.stdout) == (0, "")
    assert "_socket" in imported
    assert not imported & {"json", "socket", "os", "re", "typing"}


def test_lone_surrogate_in_payload_is_accepted(module_sandbox):
    assert module_sandbox.send_bash_call("echo \ud83d").decision == "allow"
    assert module_sandbox.send_bash_call("echo \ud83d; cat .env").decision == "deny"


@pytest.mark.allow_errors("fallback")
def test_shared_directory_is_rejected_as_state_directory(module_sandbox):
    (shared_directory := module_sandbox.root / "common").mkdir()
    shared_directory.chmod(0o1777)
    assert (
        "a dedicated directory"
        in run_shim(
            module_sandbox, "pre_tool", build_bash_payload(module_sandbox), shared_directory
        ).reason
    )
    assert shared_directory.stat().st_mode & 0o7777 == 0o1777


def test_path_with_nul_is_evaluated_as_missing_file(module_sandbox):
    assert module_sandbox.send_tool_call("Write", {"file_path": "a\0b", "content": ""}).output == {}
