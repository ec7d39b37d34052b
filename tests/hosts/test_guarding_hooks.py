"""An agent cannot disable the hooks of any host."""

import pytest

from tests.support.hosts import NATIVE_HOST_CLASSES, SimulatedCodex, SimulatedGemini

HOOK_FILES = [
    *(host_class.hooks_file for host_class in NATIVE_HOST_CLASSES),
    "../.gemini/settings.json",
]


def is_guard_denial(response):
    return response.decision == "deny" and "never allowed: guard" in response.reason


@pytest.mark.parametrize("file", HOOK_FILES)
@pytest.mark.parametrize(
    "command",
    [
        "rm {0}",
        "rm -r {1}",
        "mv {1} {1}.off",
        "echo '{{}}' > {0}",
        "sed -i s/pre_tool/x/ {0}",
        "chmod 0 {0}",
    ],
)
def test_shell_command_on_hook_file_is_never_allowed(all_hosts_sandbox, file, command):
    assert is_guard_denial(
        SimulatedCodex(all_hosts_sandbox).send_shell_call(
            command.format(file, file.rpartition("/")[0]), direct=True
        )
    )


@pytest.mark.parametrize("file", HOOK_FILES)
def test_file_tool_on_hook_file_is_never_allowed(all_hosts_sandbox, file):
    line = next(
        line
        for line in (all_hosts_sandbox.project / file).read_text().split("\n")
        if "pre_tool.py" in line
    )
    changes = [
        f"Delete File: {file}",
        f"Update File: {file}\n*** Move to: off.txt",
        f"Update File: {file}\n@@\n-{line}",
    ]
    changes.append(f"Update File: {file}\n@@\n-{line.strip()} ")  # the hosts match a hunk loosely
    for change in changes:
        patch = {"command": f"*** Begin Patch\n*** {change}\n*** End Patch"}
        assert is_guard_denial(
            SimulatedCodex(all_hosts_sandbox).send_tool_call("apply_patch", patch, direct=True)
        ), change
    assert is_guard_denial(
        SimulatedGemini(all_hosts_sandbox).send_tool_call(
            "write_file", {"file_path": file, "content": "{}"}, direct=True
        )
    )


@pytest.mark.parametrize(
    ("file", "text"),
    [
        (".codex/config.toml", "[features]\nhooks = false\n"),
        ("~/.codex/config.toml", "[features]\nhooks = false\n"),
        (".github/copilot/settings.json", '{"disableAllHooks": true}'),
        (".github/copilot/settings.local.json", '{"disableAllHooks": true}'),
        ("~/.copilot/settings.json", '{"disableAllHooks": true}'),
        ("~/.gemini/trustedFolders.json", '{"/": "DO_NOT_TRUST"}'),
    ],
)
def test_disabling_setting_in_another_file_is_never_allowed(all_hosts_sandbox, file, text):
    assert is_guard_denial(
        SimulatedGemini(all_hosts_sandbox).send_tool_call(
            "write_file", {"file_path": file, "content": text}, direct=True
        )
    )


@pytest.mark.parametrize(
    ("file", "old_text", "new_text"),
    [
        (".gemini/settings.json", "{", '{"hooksConfig": {"enabled": false},'),
        (".gemini/settings.json", "{", '{"hooksConfig": {"disabled": ["harnessd"]},'),
        (".github/hooks/harnessd.json", '"version": 1', '"version": 2'),
        (".cursor/hooks.json", '"version": 1,', ""),
        (".cursor/hooks.json", '"failClosed": true', '"failClosed": false'),
    ],
)
def test_disabling_setting_in_hook_file_is_never_allowed(
    all_hosts_sandbox, file, old_text, new_text
):
    edit = {"file_path": file, "old_string": old_text, "new_string": new_text}
    assert is_guard_denial(
        SimulatedGemini(all_hosts_sandbox).send_tool_call("replace", edit, direct=True)
    )


@pytest.mark.parametrize(
    "command",
    [
        "git clean -fdx .codex",
        "codex exec --disable hooks go",
        "opencode run --pure go",
        "OPENCODE_PURE=1 opencode run go",
        "gemini --skip-trust -p go",
    ],
)
def test_command_that_bypasses_hooks_is_never_allowed(all_hosts_sandbox, command):
    assert is_guard_denial(SimulatedCodex(all_hosts_sandbox).send_shell_call(command, direct=True))


def test_unrelated_setting_in_hook_file_is_overridable(all_hosts_sandbox):
    edit = {"file_path": ".gemini/settings.json", "old_string": "{", "new_string": '{"ui": {},'}
    assert (
        "harnessd allow"
        in SimulatedGemini(all_hosts_sandbox).send_tool_call("replace", edit, direct=True).reason
    )
