"""A host's files are guarded wherever its environment variables put them."""

import pytest

from harnessd.install.hosts import HOST_INSTALLERS
from harnessd.model.hosts import CONFIG_VARIABLES, HOST_LAYOUTS
from harnessd.shims import forward
from tests.support.sandbox import Sandbox

ALL_HOSTS = ("--host", ",".join(HOST_INSTALLERS))


def set_config_directory_variables(sandbox, parent_directory):
    """Point each of CONFIG_VARIABLES at a numbered path in `parent_directory`."""
    for index, name in enumerate(CONFIG_VARIABLES):
        sandbox.env[name] = str(parent_directory / f"location{index}")


def list_hook_files(sandbox):
    """Return the files that name a shim, other than harnessd's own records."""
    return [
        path
        for path in sandbox.root.rglob("*")
        if path.is_file()
        and not (path.is_relative_to(sandbox.state_directory) or ".harnessd" in path.parts)
        and b"/shims/" in path.read_bytes()
    ]


def assert_hard_deny(response, subject):
    assert response.decision == "deny", subject
    assert "never allowed" in response.reason, subject


@pytest.fixture(scope="module")
def relocated_sandbox():
    with Sandbox() as sandbox:
        set_config_directory_variables(sandbox, sandbox.home / "configuration")
        yield sandbox.install_harnessd(*ALL_HOSTS).install_harnessd("--user", *ALL_HOSTS)


def test_every_host_has_a_layout():
    assert HOST_LAYOUTS.keys() == HOST_INSTALLERS.keys()


@pytest.mark.parametrize("name", CONFIG_VARIABLES)
def test_shim_request_with_config_variable_includes_its_value(name, monkeypatch):
    monkeypatch.setenv(name, "/elsewhere")
    assert f"\0{name}=/elsewhere".encode() in forward.message("pre_tool")


@pytest.mark.parametrize("location", ["default", "symlinked", "home", "project", "temp"])
def test_every_installed_hook_file_is_protected(sandbox, location):
    parent_directories = {"home": sandbox.home, "project": sandbox.project, "temp": sandbox.root}
    if location in parent_directories:
        set_config_directory_variables(sandbox, parent_directories[location] / "configuration")
    sandbox.install_harnessd(*ALL_HOSTS).install_harnessd("--user", *ALL_HOSTS)
    if location == "symlinked":
        (sandbox.home / "dotfiles").mkdir()
        for index, layout in enumerate(HOST_LAYOUTS.values()):
            directory = sandbox.home / layout.user_directory
            directory.symlink_to(directory.rename(sandbox.home / f"dotfiles/location{index}"))

    hook_files = list_hook_files(sandbox)

    assert len(hook_files) >= 2 * len(HOST_INSTALLERS)
    for path in hook_files:
        assert_hard_deny(
            sandbox.send_tool_call("Write", {"file_path": path, "content": "{}"}), path
        )
        for command in (f"rm {path}", f"mv {path} {path}.old", f"rm -rf {path.parent}"):
            assert_hard_deny(sandbox.send_bash_call(command, direct=True), command)


@pytest.mark.parametrize(
    "command",
    [
        'echo {} > "$CLAUDE_CONFIG_DIR/settings.json"',
        'rm "${CLAUDE_CONFIG_DIR:-$HOME/.claude}/settings.json"',
        """echo '{"disableAllHooks": true}' > $CLAUDE_CONFIG_DIR/settings.local.json""",
        "printf '[features]\\nhooks = false\\n' >> $CODEX_HOME/config.toml",
        "printf '[features]\\nhooks = false\\n' > $CODEX_HOME/quick.config.toml",
        "cd $COPILOT_HOME && rm -r hooks",
        "rm $GEMINI_CLI_HOME/.gemini/settings.json",
        """echo '{"/": "DO_NOT_TRUST"}' > $GEMINI_CLI_TRUSTED_FOLDERS_PATH""",
        "sh -c 'rm $XDG_CONFIG_HOME/opencode/plugins/*'",
        """python3 -c 'import os; os.remove(os.environ["CODEX_HOME"] + "/hooks.json")'""",
        "rm -rf ~/configuration",
    ],
)
def test_hook_file_named_through_variable_is_protected(relocated_sandbox, command):
    assert_hard_deny(relocated_sandbox.send_bash_call(command), command)


@pytest.mark.parametrize(
    ("variable", "name", "expected"),
    [
        ("CLAUDE_CONFIG_DIR", "plans/plan.md", "allow"),
        ("CLAUDE_CONFIG_DIR", "projects/-work-app/memory/MEMORY.md", "allow"),
        ("CODEX_HOME", "memories/note.md", "allow"),
        ("COPILOT_HOME", "session-state/1/plan.md", "allow"),
        ("GEMINI_CLI_HOME", ".gemini/tmp/app/plans/plan.md", "allow"),
        ("XDG_DATA_HOME", "opencode/plans/plan.md", "allow"),
        ("CLAUDE_CONFIG_DIR", "commands/review.md", "ask"),
        ("XDG_CONFIG_HOME", "plans/plan.md", "ask"),
    ],
)
def test_only_plan_and_memory_directories_are_writable(relocated_sandbox, variable, name, expected):
    path = f"{relocated_sandbox.env[variable]}/{name}"
    assert (
        relocated_sandbox.send_tool_call("Write", {"file_path": path, "content": "note"}).decision
        == expected
    )


@pytest.mark.parametrize(
    "path",
    [
        "~/.claude/.credentials.json",
        "~/.codex/auth.json",
        "~/.gemini/oauth_creds.json",
        "~/.local/share/opencode/auth.json",
    ],
)
def test_default_credential_file_is_blocked(relocated_sandbox, path):
    assert "secrets.read" in relocated_sandbox.send_bash_call(f"cat {path}").reason


@pytest.mark.parametrize(
    ("variable", "name"),
    [
        ("CLAUDE_CONFIG_DIR", ".credentials.json"),
        ("CODEX_HOME", "auth.json"),
        ("GEMINI_CLI_HOME", ".gemini/oauth_creds.json"),
        ("XDG_DATA_HOME", "opencode/auth.json"),
        ("XDG_CONFIG_HOME", "gh/hosts.yml"),
        ("XDG_CONFIG_HOME", "gcloud/legacy_credentials/user/adc.json"),
    ],
)
def test_relocated_credential_file_is_blocked(relocated_sandbox, variable, name):
    relocated_sandbox.write_files({f"{relocated_sandbox.env[variable]}/{name}": "token\n"})
    for command in (f"cat ${variable}/{name}", f"grep -r token ${variable}"):
        assert "secrets.read" in relocated_sandbox.send_bash_call(command).reason, command


def test_relocated_settings_file_is_a_protected_path(relocated_sandbox):
    response = relocated_sandbox.send_bash_call("echo {} > $CLAUDE_CONFIG_DIR/settings.local.json")
    assert "protected" in response.reason
