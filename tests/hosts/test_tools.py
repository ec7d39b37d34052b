"""The built-in tools of each host, and the `apply_patch` format."""

import json

import pytest

from harnessd.hosts.apply_patch import parse_patch
from tests.support import sample_project
from tests.support.hosts import (
    CopilotViaClaudeHooks,
    CursorViaClaudeHooks,
    SimulatedCodex,
    SimulatedCopilot,
    SimulatedCursor,
    SimulatedGemini,
    SimulatedOpencode,
)

ALLOWED_FILE, BLOCKED_FILE = "README.md", ".env"
# FILE is replaced with an allowed file, and then with a blocked one.
FILE_TOOLS = [
    (SimulatedCodex, "view_image", {"path": "FILE"}),
    (SimulatedGemini, "read_file", {"file_path": "FILE"}),
    (SimulatedGemini, "read_many_files", {"include": ["src", "FILE"]}),
    (SimulatedGemini, "write_file", {"file_path": "FILE", "content": "x"}),
    (SimulatedGemini, "replace", {"file_path": "FILE", "old_string": "a", "new_string": "b"}),
    (SimulatedGemini, "grep_search", {"pattern": ".", "include_pattern": "FILE"}),
    (SimulatedCopilot, "view", {"path": "FILE"}),
    (SimulatedCopilot, "create", {"path": "FILE", "file_text": "x"}),
    (SimulatedCopilot, "edit", {"path": "FILE", "old_str": "a", "new_str": "b"}),
    (SimulatedCopilot, "rg", {"pattern": ".", "paths": ["src", "FILE"], "output_mode": "content"}),
    (SimulatedCopilot, "view", '{"path": "FILE"}'),
    (CopilotViaClaudeHooks, "Read", {"path": "FILE"}),
    (CopilotViaClaudeHooks, "Write", {"path": "FILE", "file_text": "x"}),
    (CopilotViaClaudeHooks, "Edit", {"path": "FILE", "old_str": "a", "new_str": "b"}),
    (CopilotViaClaudeHooks, "Grep", {"pattern": ".", "paths": "FILE", "output_mode": "content"}),
    (SimulatedOpencode, "read", {"filePath": "FILE"}),
    (SimulatedOpencode, "write", {"filePath": "FILE", "content": "x"}),
    (SimulatedOpencode, "edit", {"filePath": "FILE", "oldString": "a", "newString": "b"}),
    (SimulatedOpencode, "grep", {"pattern": ".", "include": "FILE"}),
    (SimulatedCursor, "Read", {"file_path": "FILE"}),
    (SimulatedCursor, "Write", {"file_path": "FILE", "content": "x"}),
    (SimulatedCursor, "Delete", {"file_path": "FILE"}),
    (SimulatedCursor, "Grep", {"pattern": ".", "path": "FILE"}),
    (CursorViaClaudeHooks, "Read", {"file_path": "FILE"}),
]
PATCH_TOOLS = {
    SimulatedCodex: lambda text: ("apply_patch", {"command": text}),
    SimulatedCopilot: lambda text: ("apply_patch", text),
    CopilotViaClaudeHooks: lambda text: ("Edit", text),
    SimulatedOpencode: lambda text: ("apply_patch", {"patchText": text}),
}


def build_patch(body):
    return f"*** Begin Patch\n{body}\n*** End Patch\n"


@pytest.mark.parametrize(("host_class", "tool", "tool_input"), FILE_TOOLS)
def test_file_tool_decision_depends_on_path(all_hosts_sandbox, host_class, tool, tool_input):
    def send_call(name):
        return host_class(all_hosts_sandbox).send_tool_call(
            tool, json.loads(json.dumps(tool_input).replace("FILE", name)), direct=True
        )

    assert (response := send_call(ALLOWED_FILE)).decision == "allow", response.reason
    assert send_call(BLOCKED_FILE).decision == "deny"
    assert ".env" in send_call(BLOCKED_FILE).reason


@pytest.mark.parametrize("host_class", PATCH_TOOLS)
@pytest.mark.parametrize(
    ("last_section", "is_allowed"),
    [
        ("*** Update File: README.md\n*** Move to: docs/README.md\n@@\n+more", True),
        ("*** Add File: docs/patches.md\n+*** Delete File: .env", True),
        ("*** Update File: README.md\n@@\n *** Delete File: .env\n+more", True),
        ("*** Update File: .env\n@@\n+A=1", False),
        ("  *** Delete File: .harnessd/policy.toml  ", False),
        ("*** Add File: ../outside.txt\r\n+x\r", False),
        ("*** Update File: README.md\n*** Move to: .harnessd/policy.toml", False),
        ("*** Update File: .env\n*** Move to: plain.txt", False),
    ],
)
def test_patch_decision_covers_every_path(all_hosts_sandbox, host_class, last_section, is_allowed):
    response = host_class(all_hosts_sandbox).send_tool_call(
        *PATCH_TOOLS[host_class](build_patch(f"*** Add File: new.txt\n+hello\n{last_section}")),
        direct=True,
    )
    assert (response.decision == "allow") == is_allowed, response.reason
    assert "rule=error" not in all_hosts_sandbox.read_gate_log()[-1]


@pytest.mark.parametrize(
    ("hunks", "expected_text"),
    [
        ("@@\n-x = 1\n+x = 2", "def a():\nx = 2\ndef b():\nx = 1\n"),
        ("@@ def b():\n-x = 1\n+x = 2", "def a():\nx = 1\ndef b():\nx = 2\n"),
        ("@@\n-x = 1\n\n@@\n-x = 1\n+y\n*** End of File", "def a():\ndef b():\ny\n"),
        ("@@\n+last", "def a():\nx = 1\ndef b():\nx = 1\nlast\n"),
        ("@@\n-= 1\n+= 2", None),
    ],
)
def test_patch_hunks_produce_expected_text(hunks, expected_text):
    (edit,) = parse_patch(build_patch(f"*** Update File: f\n{hunks}"), str)
    assert edit.apply_replacements("def a():\nx = 1\ndef b():\nx = 1") == expected_text


@pytest.mark.parametrize(
    ("host_class", "key"),
    [
        (SimulatedGemini, "dir_path"),
        (SimulatedOpencode, "workdir"),
        (SimulatedCursor, "working_directory"),
    ],
)
def test_shell_call_is_evaluated_in_its_working_directory(all_hosts_sandbox, host_class, key):
    host = host_class(all_hosts_sandbox)
    assert host.send_shell_call("cat credentials").decision == "allow"
    assert (
        host.send_tool_call(
            host.shell_tool, {"command": "cat credentials", key: "../.aws"}
        ).decision
        == "deny"
    )


def test_codex_call_in_another_project_counts_as_outside_write(all_hosts_sandbox):
    sample_project.write_files(all_hosts_sandbox.home, {"other/.harnessd/policy.toml": ""})
    host = SimulatedCodex(all_hosts_sandbox)
    response = host.send_event(
        "pre_tool",
        host.build_tool_fields("Bash", {"command": "touch x"})
        | {"cwd": all_hosts_sandbox.home / "other"},
    )
    assert "files.write_outside" in response.reason


def test_mcp_rule_matches_tool_in_every_host(installed_sandbox):
    installed_sandbox.set_policy(
        '[[rules]]\nid = "db"\ntool = "mcp__my-db__drop*"\n'
        'decision = "deny"\nreason = "Not that."\n'
    )
    installed_sandbox.write_files({".mcp.json": '{"mcpServers": {"my-db": {}}}'})
    installed_sandbox.run_cli("start", check=True)
    calls = [
        (SimulatedCodex, "mcp__my-db__{}", {}),
        (SimulatedCopilot, "my-db-{}", {}),
        (SimulatedOpencode, "my-db_{}", {"servers": ["my", "my-db"]}),
        (
            SimulatedGemini,
            "mcp_my-db_{}",
            {"mcp_context": {"server_name": "my-db", "tool_name": "{}"}},
        ),
    ]
    for host_class, tool, extra_fields in calls:
        for name, decision in (("drop-all_rows", "deny"), ("list", "allow")):
            host = host_class(installed_sandbox)
            fields = host.build_tool_fields(tool.format(name), {}) | json.loads(
                json.dumps(extra_fields).replace('"{}"', f'"{name}"')
            )
            assert host.send_event("pre_tool", fields, direct=True).decision == decision, host_class


def test_fetch_tool_requires_network_power_in_every_host(installed_sandbox):
    installed_sandbox.set_policy('[powers]\nnetwork.fetch = "deny"')
    installed_sandbox.run_cli("start", check=True)
    url = "https://example.com/page"
    calls = [
        (SimulatedGemini, "web_fetch", {"prompt": f"compare http://localhost:3000 with {url}"})
    ]
    calls += [
        (SimulatedCopilot, "web_fetch", {"url": url}),
        (SimulatedOpencode, "webfetch", {"url": url}),
    ]
    for host_class, tool, tool_input in calls:
        assert (
            "network.fetch"
            in host_class(installed_sandbox).send_tool_call(tool, tool_input, direct=True).reason
        )
