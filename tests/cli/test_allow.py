import pytest

from tests.support.decision_ids import parse_decision_id


def test_allow_by_default_overrides_call_once_and_is_logged(module_sandbox):
    decision_id = parse_decision_id(module_sandbox.send_bash_call("rm notes.txt"))
    module_sandbox.run_cli("allow", decision_id, check=True)
    assert f"the user allowed {decision_id} once" in module_sandbox.read_gate_log()[-1]
    module_sandbox.kill_daemon()
    assert module_sandbox.send_bash_call("rm notes.txt data/local.db").decision == "ask"
    assert module_sandbox.send_bash_call("rm notes.txt").decision == "allow"
    assert "waived_by=allow" in module_sandbox.read_gate_log()[-1]
    assert module_sandbox.send_bash_call("rm notes.txt").decision == "ask"


def test_allow_with_duration_overrides_call_until_expiry(module_sandbox):
    decision_id = parse_decision_id(module_sandbox.send_bash_call("git push --force"))
    module_sandbox.run_cli("allow", decision_id, "--for", "30m", check=True)
    assert [module_sandbox.send_bash_call("git push --force").decision for _ in range(2)] == [
        "allow",
        "allow",
    ]
    module_sandbox.run_cli("allow", decision_id, "--for", "0s", check=True)
    assert module_sandbox.send_bash_call("git push --force").decision == "deny"


@pytest.mark.parametrize(
    ("tool", "tool_input", "similar_input"),
    [
        (
            "Bash",
            {"command": "cd src && git push origin main"},
            {"command": "git push origin main --tags"},
        ),
        ("Bash", {"command": "echo x > notes.txt"}, {"command": "echo x > drafts/plan.md"}),
        ("Bash", {"command": "cat .env.local"}, {"command": "cat .env"}),
        (
            "Write",
            {"file_path": "~/Documents/a.md", "content": ""},
            {"file_path": "~/Documents/b.md", "content": ""},
        ),
        (
            "Write",
            {"file_path": "CLAUDE.md", "content": ""},
            {"file_path": "AGENTS.md", "content": ""},
        ),
        ("WebFetch", {"url": "https://docs.example.com/a"}, {"url": "https://example.com/a"}),
    ],
)
def test_allow_with_always_writes_narrowest_rule_and_preserves_file(
    module_sandbox, tool, tool_input, similar_input
):
    policy = '\ufeff# ours\r\n[powers]\r\nnetwork.fetch = "ask"  # for now\r\n'
    module_sandbox.set_policy(policy)
    module_sandbox.run_cli(
        "allow",
        parse_decision_id(module_sandbox.send_tool_call(tool, tool_input)),
        "--always",
        check=True,
    )
    assert module_sandbox.send_tool_call(tool, tool_input).decision == "allow"
    assert module_sandbox.send_tool_call(tool, similar_input).decision != "allow"
    file_text = (module_sandbox.project / ".harnessd/policy.toml").read_bytes().decode()
    assert file_text.startswith("\ufeff")
    assert all(line in file_text for line in policy[1:].splitlines(keepends=True))
    module_sandbox.set_policy("version = 1")
