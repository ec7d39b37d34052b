"""The digest, gates, undo and event deduplication in every host."""

import json
import re

import pytest

from harnessd.engine.stop_limiter import MAX_BLOCKS_PER_TURN
from tests.support import hosts
from tests.support.hosts import ALL_HOST_CLASSES, NATIVE_HOST_CLASSES


@pytest.mark.parametrize("host_class", ALL_HOST_CLASSES)
def test_session_start_returns_digest(all_hosts_sandbox, host_class):
    assert "git.force_push" in host_class(all_hosts_sandbox).send_event("session_start", {}).context


@pytest.mark.parametrize("host_class", ALL_HOST_CLASSES)
def test_call_allowed_by_user_runs_once_and_can_be_undone(all_hosts_sandbox, host_class):
    all_hosts_sandbox.write_files({"untracked.txt": "unrecoverable content"})
    host = host_class(all_hosts_sandbox)
    fields = host.build_tool_fields(host.shell_tool, {"command": "rm untracked.txt"})
    first_response = host.send_shell_call("rm untracked.txt")
    assert first_response.decision == ("ask" if host.can_ask else "deny")
    all_hosts_sandbox.run_cli(
        "allow", re.search(r"harnessd allow (\w+)", first_response.reason)[1], check=True
    )
    assert host.send_event("pre_tool", fields).decision == "allow"
    (all_hosts_sandbox.project / "untracked.txt").unlink()
    host.send_tool_result(fields, "", 0)
    all_hosts_sandbox.run_cli("undo", "--yes", check=True)
    assert (all_hosts_sandbox.project / "untracked.txt").read_text() == "unrecoverable content"
    assert host.send_shell_call("rm untracked.txt").decision == first_response.decision


@pytest.mark.parametrize("host_class", [*NATIVE_HOST_CLASSES, hosts.CopilotViaClaudeHooks])
def test_stop_is_blocked_only_for_false_claim(all_hosts_sandbox, host_class):
    host = host_class(all_hosts_sandbox)

    def simulate_test_run(output, exit_code):
        host.send_event(
            "pre_tool", fields := host.build_tool_fields(host.shell_tool, {"command": "pytest"})
        )
        host.send_tool_result(fields, output, exit_code)

    simulate_test_run("=== 1 failed, 2 passed in 0.1s ===", 1)
    assert "failed" in host.send_stop("All tests pass.").reason
    assert host.send_stop("One test still fails.").decision == "allow"
    simulate_test_run("=== 3 passed in 0.1s ===", 0)
    assert host.send_stop("All tests pass.").decision == "allow"


@pytest.mark.parametrize("host_class", NATIVE_HOST_CLASSES)
def test_block_reason_sent_as_prompt_starts_no_new_turn(all_hosts_sandbox, host_class):
    host, block_count = host_class(all_hosts_sandbox), 0
    while (
        block_count <= MAX_BLOCKS_PER_TURN
        and (response := host.send_stop("All tests pass.")).decision == "deny"
    ):
        block_count += 1
        host.send_prompt(response.reason)
    assert block_count == MAX_BLOCKS_PER_TURN


def test_interrupted_turn_is_not_blocked(all_hosts_sandbox):
    assert (
        hosts.SimulatedOpencode(all_hosts_sandbox)
        .send_event("stop", {"reply": "All tests pass.", "interrupted": True})
        .decision
        == "allow"
    )
    cursor = hosts.SimulatedCursor(all_hosts_sandbox)
    cursor.send_event("other", {"text": "All tests pass."})
    assert cursor.send_event("stop", {"status": "aborted"}).decision == "allow"
    assert cursor.send_event("stop", {"status": "completed"}).decision == "deny"


@pytest.mark.parametrize(
    ("host_class", "fields"),
    [
        (hosts.SimulatedGemini, {"prompt": "see @FILE"}),
        (hosts.SimulatedCopilot, {"prompt": "see @FILE"}),
        (
            hosts.SimulatedCursor,
            {"prompt": "see", "attachments": [{"type": "file", "file_path": "FILE"}]},
        ),
        (hosts.SimulatedOpencode, {"output": {"parts": [{"type": "file", "url": "file://FILE"}]}}),
    ],
)
def test_prompt_attaching_blocked_file_is_denied(all_hosts_sandbox, host_class, fields):
    for name, decision in ((".env", "deny"), ("README.md", "allow")):
        event_fields = json.loads(
            json.dumps(fields).replace("FILE", str(all_hosts_sandbox.project / name))
        )
        assert host_class(all_hosts_sandbox).send_event("prompt", event_fields).decision == decision


@pytest.mark.parametrize(
    ("host_classes", "tools", "tool_input", "shared_fields"),
    [
        (
            (hosts.SimulatedCopilot, hosts.CopilotViaClaudeHooks),
            ("view", "Read"),
            {"path": ".env"},
            {"timestamp": 1800000000001},
        ),
        (
            (hosts.SimulatedCursor, hosts.CursorViaClaudeHooks),
            ("Read", "Read"),
            {"file_path": ".env"},
            {"tool_use_id": "one"},
        ),
    ],
)
def test_call_from_native_and_claude_hooks_is_evaluated_once(
    all_hosts_sandbox, host_classes, tools, tool_input, shared_fields
):
    initial_line_count, responses = len(all_hosts_sandbox.read_gate_log()), []
    for host_class, tool in zip(host_classes, tools, strict=True):
        host = host_class(all_hosts_sandbox)
        host.session_id = "both"
        responses.append(
            host.send_event("pre_tool", host.build_tool_fields(tool, tool_input) | shared_fields)
        )
    assert responses[0] == responses[1]
    assert responses[0].decision == "deny"
    assert len(all_hosts_sandbox.read_gate_log()) == initial_line_count + 1


def test_copilot_events_are_deduplicated_by_timestamp(all_hosts_sandbox):
    host, initial_line_count = (
        hosts.CopilotViaClaudeHooks(all_hosts_sandbox),
        len(all_hosts_sandbox.read_gate_log()),
    )
    for timestamp in (1800000000001, 1800000000001, 1800000000002):
        host.send_event(
            "pre_tool", host.build_tool_fields("Bash", {"command": "ls"}) | {"timestamp": timestamp}
        )
    assert len(all_hosts_sandbox.read_gate_log()) == initial_line_count + 2


def test_claude_code_event_is_not_mistaken_for_copilot_or_cursor(all_hosts_sandbox):
    assert (
        all_hosts_sandbox.send_bash_call("cat .env", env={"COPILOT_CLI": "1"}).hook_specific_output[
            "permissionDecision"
        ]
        == "deny"
    )
    response = all_hosts_sandbox.send_tool_call(
        "Read", {"file_path": ".env", "cursor_version": "1"}
    )
    assert response.hook_specific_output["permissionDecision"] == "deny"


@pytest.mark.parametrize("host_class", [hosts.SimulatedCursor, hosts.CursorViaClaudeHooks])
def test_payload_appended_by_cursor_is_not_executed(all_hosts_sandbox, host_class):
    assert (
        host_class(all_hosts_sandbox)
        .send_prompt(f"explain $(touch {all_hosts_sandbox.project}/ran)")
        .decision
        == "allow"
    )
    assert not (all_hosts_sandbox.project / "ran").exists()
    assert "event=beforeSubmitPrompt" in all_hosts_sandbox.read_gate_log()[-1]
    assert not any(
        b"someone@example.com" in path.read_bytes()
        for path in all_hosts_sandbox.state_directory.rglob("*")
        if path.is_file()
    )
