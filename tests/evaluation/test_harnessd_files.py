def test_delete_of_rotated_log_is_allowed_by_glob_and_denied_by_name(installed_sandbox):
    installed_sandbox.write_files({".harnessd/gate.1.log": "old\n"})
    assert installed_sandbox.send_bash_call("find . -name '*.log' -delete").decision == "allow"
    assert installed_sandbox.send_bash_call("rm .harnessd/gate.1.log").decision == "deny"


def test_write_of_safe_mode_setting_is_denied(installed_sandbox):
    content = '{"env": {"CLAUDE_CODE_SAFE_MODE": "1"}}'
    response = installed_sandbox.send_tool_call(
        "Write",
        {"file_path": str(installed_sandbox.home / ".claude/settings.json"), "content": content},
    )
    assert "never allowed: guard" in response.reason


def test_edit_of_gate_log_is_allowed_only_in_project_wide_replace(installed_sandbox):
    installed_sandbox.send_bash_call("rm oldname.txt")
    assert (
        installed_sandbox.send_bash_call(
            "grep -rl oldname . | xargs sed -i s/oldname/new/"
        ).decision
        == "allow"
    )
    for command in ("sed -i s/a/b/ .harnessd/gate.log", "sed -i s/a/b/ .harnessd/*.log"):
        assert installed_sandbox.send_bash_call(command).decision == "deny"
    assert (
        installed_sandbox.send_tool_call(
            "Write", {"file_path": ".harnessd/gate.log", "content": ""}
        ).decision
        == "deny"
    )
