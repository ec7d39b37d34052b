import json
import sys

import pytest

from harnessd.model.tool_calls import EditFile, Replacement, WriteFile
from harnessd.support.locations import PACKAGE_DIRECTORY

DENY_GUARD = "deny never.guard"
HOOK = {"type": "command", "command": "python /opt/harnessd/shims/pre_tool.py"}
HOOK_FILES = {
    ".codex/hooks.json": json.dumps({"hooks": {"PreToolUse": [{"hooks": [HOOK]}]}}),
    ".gemini/settings.json": json.dumps({"hooks": {"BeforeTool": [{"hooks": [HOOK]}]}}),
    ".github/hooks/guard.json": json.dumps({"version": 1, "hooks": {"preToolUse": [HOOK]}}),
    ".cursor/hooks.json": json.dumps({"version": 1, "hooks": {"preToolUse": [HOOK]}}),
    ".opencode/plugins/guard.js": "const shim = '/opt/harnessd/shims/pre_tool.py'\n",
}


def evaluate_settings_edit(evaluator, old, new):
    return evaluator.get_decision(
        EditFile(evaluator.get_path(".claude/settings.local.json"), (Replacement(old, new),))
    )


def test_settings_edit_that_keeps_hooks_asks(evaluator):
    assert evaluate_settings_edit(evaluator, "{", '{"model": "small",') == "ask protected_paths"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("{", '{"disableAllHooks": true,'),
        ("{", '{"env": {"HARNESSD_HOME": "/tmp/other"},'),
        ("{", "{{"),
        ('"PreToolUse"', '"Later"'),
        ("pre_tool.py", "other.py"),
        ('"type": "command"', '"type": "command", "async": true'),
    ],
)
def test_settings_edit_that_disables_hook_is_denied(evaluator, old, new):
    assert evaluate_settings_edit(evaluator, old, new) == DENY_GUARD


@pytest.mark.parametrize("name", HOOK_FILES)
def test_removal_of_any_host_hook_file_is_denied(isolated_evaluator, name):
    isolated_evaluator.sandbox.write_files({name: HOOK_FILES[name], f"../{name}": HOOK_FILES[name]})
    for command in (
        f"rm {name}",
        f"echo {{}} > {name}",
        f"mv {name.split('/')[0]} away",
        f"rm ~/{name}",
    ):
        assert isolated_evaluator.get_decision(command) == DENY_GUARD, command
    assert isolated_evaluator.get_decision(f"cat {name}") == "allow"


def test_write_to_target_of_symlinked_settings_is_denied(isolated_evaluator):
    isolated_evaluator.sandbox.write_files(
        {"dotfiles/claude.json": HOOK_FILES[".codex/hooks.json"], "../.claude/keep": ""}
    )
    (isolated_evaluator.sandbox.home / ".claude/settings.json").symlink_to(
        isolated_evaluator.get_path("dotfiles/claude.json")
    )
    assert (
        isolated_evaluator.get_decision(
            WriteFile(isolated_evaluator.get_path("dotfiles/claude.json"), "{}")
        )
        == DENY_GUARD
    )


def test_change_to_installation_or_state_directory_is_denied(evaluator):
    for command in (
        f"echo x >> {PACKAGE_DIRECTORY}/__init__.py",
        f"rm {sys.executable}",
        f"rm -rf {evaluator.sandbox.state_directory}",
    ):
        assert evaluator.get_decision(command) == DENY_GUARD, command
    assert (
        evaluator.get_decision(f"cat {evaluator.sandbox.state_directory}/anything")
        == "deny secrets.read"
    )


def test_git_may_stash_tracked_policy_but_not_discard_it(isolated_evaluator):
    isolated_evaluator.sandbox.write_files({".harnessd/policy.toml": "enforce = false\n"})
    assert isolated_evaluator.get_decision("git stash -u") == DENY_GUARD
    isolated_evaluator.sandbox.run_git("add", ".harnessd")
    isolated_evaluator.sandbox.run_git("commit", "-m", "policy")
    isolated_evaluator.sandbox.write_files({".harnessd/policy.toml": "enforce = true\n"})
    assert isolated_evaluator.get_decision("git stash -u && git pull") == "allow"
    assert isolated_evaluator.get_decision("git checkout -- .harnessd") == DENY_GUARD
    assert isolated_evaluator.get_decision("git rm -rf .harnessd") == DENY_GUARD
