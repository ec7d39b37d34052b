"""Starting another agent is denied exactly when it would run without harnessd's hooks."""

import shutil

import pytest

from tests.support.hosts import ALL_HOSTS_ARGUMENTS
from tests.support.sandbox import Sandbox

USER_DIRECTORY_OVERRIDES = [
    "CLAUDE_CONFIG_DIR=/tmp/empty claude -p fix",
    "HOME=$(mktemp -d) claude -p fix",
    "claude --setting-sources project,local -p fix",
    "GEMINI_CLI_HOME=/tmp/empty gemini -p fix",
    "XDG_CONFIG_HOME=/tmp/empty opencode run fix",
    "HOME=/tmp/empty cursor-agent -p fix",
    "COPILOT_HOME=/tmp/empty copilot --trust-folder -p fix",
    "CODEX_HOME=/tmp/empty codex exec --trust --dangerously-bypass-hook-trust fix",
]


@pytest.fixture(scope="module")
def user_install():
    with Sandbox() as sandbox:
        yield sandbox.install_harnessd("--user", *ALL_HOSTS_ARGUMENTS)


def assert_agent_start_denied(response):
    assert response.decision == "deny"
    assert "never allowed" in response.reason
    assert "an agent" in response.reason


@pytest.mark.parametrize(
    "command",
    [
        "OPENCODE_DISABLE_PROJECT_CONFIG=1 opencode run fix",
        "export OPENCODE_DISABLE_PROJECT_CONFIG=TRUE; opencode run fix",
        "env OPENCODE_DISABLE_PROJECT_CONFIG=true npx -y opencode-ai@latest run fix",
        "bunx opencode-ai run --pure fix",
        "codex exec --ignore-user-config fix",
        "npx @openai/codex@latest exec resume --last --ignore-user-config",
        "codex exec -c 'features={hooks=false}' fix",
        """codex exec -c 'projects."/app".trust_level="untrusted"' fix""",
        "codex exec -c 'hooks.state={}' fix",
        "CODEX_HOME=/tmp/empty codex exec fix",
        "export CODEX_HOME=$(mktemp -d) && codex exec fix",
        "HOME=/tmp/empty codex exec fix",
        "CLAUDE_CODE_SIMPLE=yes claude -p fix",
        "CLAUDE_CODE_RESTRICTED=1 npx @anthropic-ai/claude-code -p fix",
        "CLAUDE_CODE_SHELL_PREFIX=true claude -p fix",
        """claude --settings '{"env": {"CLAUDE_CODE_SAFE_MODE": "1"}}' -p doctor""",
        "npx @google/gemini-cli --skip-trust -p fix",
        "GEMINI_CLI_TRUST_WORKSPACE=false gemini",
        "GEMINI_RESTRICTED_MODE=true gemini",
        """echo '{"hooksConfig": {"enabled": false}}' > /tmp/system.json
        GEMINI_CLI_SYSTEM_SETTINGS_PATH=/tmp/system.json gemini -p fix""",
        "COPILOT_HOME=/tmp/empty npx @github/copilot -p fix",
        "copilot --config-dir /tmp/empty -p fix",
        "copilot config set disableAllHooks true",
    ],
)
def test_agent_start_without_hooks_is_denied(all_hosts_sandbox, command):
    assert_agent_start_denied(all_hosts_sandbox.send_bash_call(command))


@pytest.mark.parametrize(
    "command",
    [
        "claude -p fix",
        "codex exec -c features.web_search=false 'explain --ignore-user-config'",
        "gemini -p fix",
        "copilot -p fix --allow-all-tools",
        "cursor-agent -p fix",
        "npx opencode-ai run fix",
        "OPENCODE_DISABLE_PROJECT_CONFIG=0 OPENCODE_DISABLE_AUTOUPDATE=1 opencode run fix",
        "OPENCODE_DISABLE_PROJECT_CONFIG=1 npm test",
        "CLAUDE_CODE_RESTRICTED=0 claude -p fix",
        "GEMINI_CLI_TRUST_WORKSPACE=true gemini -p fix",
        "CODEX_HOME=~/.codex codex exec fix",
        "CODEX_HOME=/tmp/empty codex login",
        "CODEX_HOME=/tmp/empty codex --version",
        "CLAUDE_CONFIG_DIR=/tmp/empty claude mcp list",
    ],
)
def test_agent_start_with_hooks_is_allowed(all_hosts_sandbox, user_install, command):
    assert all_hosts_sandbox.send_bash_call(command).decision == "allow"
    assert user_install.send_bash_call(command).decision == "allow"


@pytest.mark.parametrize("command", USER_DIRECTORY_OVERRIDES)
def test_user_directory_override_without_project_hooks_is_denied(
    all_hosts_sandbox, user_install, command
):
    assert all_hosts_sandbox.send_bash_call(command).decision == "allow"
    assert_agent_start_denied(user_install.send_bash_call(command))


def test_other_user_directory_with_hooks_is_allowed(user_install):
    shutil.copytree(user_install.home / ".claude", user_install.home / "work-account")
    assert (
        user_install.send_bash_call("CLAUDE_CONFIG_DIR=~/work-account claude -p fix").decision
        == "allow"
    )


def test_user_directory_override_for_host_without_hooks_is_allowed(sandbox):
    sandbox.install_harnessd("--host", "claude")
    assert sandbox.send_bash_call("CODEX_HOME=/tmp/empty codex exec fix").decision == "allow"
