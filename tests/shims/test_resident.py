"""The resident shim, driven over its pipes as the client drives it."""

import contextlib
import json
import os
import signal
import subprocess

import pytest

from harnessd.shims import resident
from tests.support.resident import get_registered_server
from tests.support.sandbox import HookResult, Sandbox, build_tool_fields


class ResidentClient:
    def __init__(self, sandbox, process):
        self.box, self.process = sandbox, process

    def send_request(self, request_id, method, params=None):
        print(
            json.dumps({"id": request_id, "method": method, "params": params}),
            file=self.process.stdin,
            flush=True,
        )

    def send_hook_call(self, request_id, command, event="PreToolUse", **changes):
        fields = (
            self.box.build_payload(
                event, **build_tool_fields("Bash", json.dumps({"command": command}))
            )
            | changes
        )
        self.send_request(request_id, "tools/call", {"name": "any", "arguments": fields})

    def read_reply(self):
        return json.loads(self.process.stdout.readline())

    def read_hook_result(self):
        reply = self.read_reply()
        return reply["id"], HookResult(json.loads(reply["result"]["content"][0]["text"] or "{}"))


@contextlib.contextmanager
def start_resident_client(sandbox):
    server = get_registered_server(sandbox)[1]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [server["command"], *server["args"]], cwd=sandbox.project, env=sandbox.env, **pipes
    ) as process:
        yield ResidentClient(sandbox, process)
    assert process.returncode == 0, "it ends with its input"


@pytest.fixture(scope="module")
def client():
    with Sandbox() as sandbox, start_resident_client(sandbox.install_harnessd("--fast")) as client:
        yield client


def test_resident_lists_no_tools_and_rejects_unknown_methods(client):
    client.send_request(1, "tools/list")
    assert client.read_reply()["result"] == {"tools": []}
    client.send_request("probe", "server/discover")
    assert client.read_reply() == {
        "jsonrpc": "2.0",
        "id": "probe",
        "error": {"code": -32601, "message": "Method not found"},
    }


def assert_parallel_call_decisions(client):
    for request_id in range(60):
        client.send_hook_call(request_id, "cat .env" if request_id % 2 else "ls")
    decisions = {
        request_id: result.decision
        for request_id, result in (client.read_hook_result() for _ in range(60))
    }
    assert decisions == {
        request_id: "deny" if request_id % 2 else "allow" for request_id in range(60)
    }


def test_parallel_calls_restart_daemon_and_get_matching_responses(client):
    client.box.kill_daemon()
    assert_parallel_call_decisions(client)


def test_parallel_calls_with_long_state_path_get_matching_responses(sandbox):
    sandbox.state_directory = sandbox.root / ("long" * 30)
    sandbox.env["HARNESSD_HOME"] = str(sandbox.state_directory)
    with start_resident_client(sandbox.install_harnessd("--fast")) as client:
        assert_parallel_call_decisions(client)


def test_pending_call_does_not_block_other_requests(client):
    client.send_hook_call(0, "ls")
    client.read_hook_result()
    os.kill(daemon := client.box.find_daemon_pid(), signal.SIGSTOP)
    try:
        client.send_hook_call(1, "cat .env")
        client.send_request(2, "ping")
        assert client.read_reply()["id"] == 2
    finally:
        os.kill(daemon, signal.SIGCONT)
    assert client.read_hook_result()[1].decision == "deny"


@pytest.mark.parametrize(
    "changes",
    [
        {"tool_input": ""},
        {"tool_input": "[" * 100_000},
        {"tool_input": '{"command": "cat .env"}, "tool_input": {"command": "ls"}'},
        {"tool_input": {"command": "ls"}},
        {"hook_event_name": None},
        {"cwd": ""},
    ],
)
@pytest.mark.allow_errors("fallback")
def test_malformed_call_asks(client, changes):
    client.send_hook_call(1, "ls", **changes)
    assert client.read_hook_result()[1].decision == "ask"


def test_resident_without_daemon_asks_before_call_and_warns_after(sandbox):
    sandbox.install_harnessd("--fast")
    (sandbox.state_directory / "start.lock").unlink()
    (sandbox.state_directory / "start.lock").mkdir()
    with start_resident_client(sandbox) as client:
        client.send_hook_call(1, "ls")
        assert client.read_hook_result()[1].decision == "ask"
        client.send_hook_call(2, "ls", "PostToolUseFailure", error="Exit code 1")
        result = client.read_hook_result()[1]
    assert result.decision == "allow" and "harnessd doctor" in result.system_message


@pytest.mark.parametrize(
    ("tool", "text", "length", "response"),
    [
        ("Bash", '{"stdout": "a"}', "", {"stdout": "a"}),
        ("Other", "{plain text", "", "{plain text"),
        ("mcp__db__query", "[]", "0", []),
        ("mcp__db__query", "[]", "", "[]"),
        ("mcp__db__query", '{"rows": 1}', "", '{"rows": 1}'),
    ],
)
def test_tool_response_keeps_its_type(tool, text, length, response):
    fields = {"hook_event_name": "PostToolUse", "tool_name": tool, "tool_response": text}
    assert (
        json.loads(resident.build_payload(fields | {"tool_response.length": length}))[
            "tool_response"
        ]
        == response
    )
