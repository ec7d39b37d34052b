import json
import sys

import pytest

from harnessd.support.locations import PACKAGE_DIRECTORY
from tests.support.sandbox import build_tool_fields


def test_allowed_call_produces_no_output(module_sandbox):
    assert module_sandbox.send_bash_call("git status").output == {}


def test_monitor_and_skill_commands_are_evaluated_like_bash(module_sandbox):
    assert (
        module_sandbox.send_tool_call(
            "Monitor", {"command": "tail -f .env", "description": "watch"}
        ).decision
        == "deny"
    )
    response = module_sandbox.send_tool_call(
        "Bash", {"command": "cat .env"}, "PreSkillShellCommand"
    )
    assert (response.decision, response.hook_specific_output["hookEventName"]) == (
        "deny",
        "PreSkillShellCommand",
    )


@pytest.mark.parametrize(
    "prompt",
    [
        "see @.env",
        "@.env.local?",
        'open @".env"',
        "(@.env#L1-2)",
        "@settings.txt",
        "@~/.aws/credentials",
    ],
)
def test_prompt_mentioning_blocked_file_is_blocked(module_sandbox, prompt):
    assert module_sandbox.send_event("UserPromptSubmit", prompt=prompt).decision == "block"


@pytest.mark.parametrize(
    "prompt", ["what is .env for?", "see @.env.example", "mail me@.env", "@certs/", "@.env.gone"]
)
def test_prompt_without_blocked_file_mention_is_allowed(module_sandbox, prompt):
    assert module_sandbox.send_event("UserPromptSubmit", prompt=prompt).output == {}


def test_digest_is_truncated_and_lists_denied_powers(installed_sandbox):
    installed_sandbox.write_files(
        {
            "AGENTS.md": "# Rules\n```sh\n# a comment\n```\n"
            + "".join(f"## Part {n}\n" for n in range(99))
        }
    )
    lines = installed_sandbox.send_event("SessionStart", source="startup").context.split("\n")
    assert len(lines) == 40
    assert any(line.startswith("Denied") and "git.force_push" in line for line in lines)
    assert any(line.startswith("Asks") and "git.discard" in line for line in lines)
    assert "  - Part 0" in lines
    assert not any("a comment" in line for line in lines)


def test_config_change_that_disables_hooks_is_blocked(installed_sandbox):
    path = installed_sandbox.project / ".claude/settings.local.json"
    settings = json.loads(path.read_text())
    path.write_text(json.dumps(settings | {"model": "other"}))
    assert (
        installed_sandbox.send_event(
            "ConfigChange", source="local_settings", file_path=path
        ).decision
        == "allow"
    )
    path.write_text(json.dumps(settings | {"disableAllHooks": True}))
    assert (
        installed_sandbox.send_event(
            "ConfigChange", source="local_settings", file_path=path
        ).decision
        == "block"
    )


def test_auto_approve_approves_only_read_only_calls(installed_sandbox):
    installed_sandbox.set_policy("auto_approve = true")
    assert (
        installed_sandbox.send_bash_call("git status && rg foo | head").hook_specific_output[
            "permissionDecision"
        ]
        == "allow"
    )
    for command in ("acme-tool src", "touch new.txt", "cat ~/.bashrc"):
        assert (
            "permissionDecision"
            not in installed_sandbox.send_bash_call(command).hook_specific_output
        )


def test_call_from_two_hooks_is_evaluated_once(module_sandbox):
    fields = build_tool_fields("Bash", {"command": "cat .env"})
    initial_line_count = len(module_sandbox.read_gate_log())
    first_response = module_sandbox.send_event("PreToolUse", **fields)
    user_hook = (
        sys.executable,
        "-I",
        "-S",
        PACKAGE_DIRECTORY / "shims/pre_tool.py",
        module_sandbox.state_directory,
        "claude",
    )
    second_result = module_sandbox.run_command(
        *user_hook, stdin=json.dumps(module_sandbox.build_payload("PreToolUse", **fields))
    )
    assert json.loads(second_result.stdout) == first_response.output
    assert len(module_sandbox.read_gate_log()) == initial_line_count + 1
