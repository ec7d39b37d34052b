import json
import shutil
import tomllib

import pytest

from harnessd.support.errors import HarnessError
from tests.support.install import commit_files, get_git_status, invoke_cli, snapshot_home_directory
from tests.support.sandbox import Sandbox

SHARED_SETTINGS, LOCAL_SETTINGS, POLICY_FILE = (
    ".claude/settings.json",
    ".claude/settings.local.json",
    ".harnessd/policy.toml",
)


def read_project_file(sandbox, name):
    return (sandbox.project / name).read_bytes().decode()


def test_install_preserves_other_hooks_key_order_and_indentation(git_sandbox):
    existing_entry = {"matcher": "Bash", "hooks": [{"type": "command", "command": "./lint"}]}
    git_sandbox.write_files(
        {
            SHARED_SETTINGS: json.dumps(
                {"model": "x", "hooks": {"PreToolUse": [existing_entry]}, "env": {}}, indent="\t"
            )
        }
    )
    invoke_cli(git_sandbox, "install")
    settings = json.loads(read_project_file(git_sandbox, SHARED_SETTINGS))
    assert list(settings) == ["model", "hooks", "env"]
    assert settings["hooks"]["PreToolUse"][0] == existing_entry
    assert "pre_tool.py" in settings["hooks"]["PreToolUse"][1]["hooks"][0]["command"]
    assert read_project_file(git_sandbox, SHARED_SETTINGS) == json.dumps(settings, indent="\t")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        # The line of the trailing comma, which the user must edit, not of the closing brace.
        ('{\n  "model": "x",\n}\n', r"settings\.json:2: not valid JSON"),
        ("// mine\n{}", r"settings\.json:1: .*comments"),
        ('{\n"hooks": []}', r"settings\.json:2: `hooks` must be an object"),
        ('{"hooks": {"Stop": {}}}', r"`hooks\.Stop` must be a list"),
        ("[]", "not a JSON object"),
        ('{"a": NaN}', "`NaN` is not a value"),
        ("{}".encode("utf-16"), "not UTF-8"),
    ],
)
def test_install_with_invalid_settings_file_changes_nothing(git_sandbox, content, cause):
    git_sandbox.write_files({SHARED_SETTINGS: content})
    before = snapshot_home_directory(git_sandbox)
    with pytest.raises(HarnessError, match=cause):
        invoke_cli(git_sandbox, "install")
    assert snapshot_home_directory(git_sandbox) == before


def test_install_with_invalid_json_prints_one_line_error(git_sandbox):
    git_sandbox.write_files({SHARED_SETTINGS: "{"})
    result = git_sandbox.run_cli("install")
    assert (
        result.returncode and result.stderr.count("\n") == 1 and "settings.json:1" in result.stderr
    )


@pytest.mark.parametrize(
    "files", [{SHARED_SETTINGS: "{}"}, {".gitignore": ".claude/*\n!.claude/settings.json\n"}]
)
def test_install_skips_settings_file_shared_through_git(git_sandbox, files):
    commit_files(git_sandbox, files)
    invoke_cli(git_sandbox, "install")
    assert get_git_status(git_sandbox) == ""
    assert "pre_tool.py" in read_project_file(git_sandbox, LOCAL_SETTINGS)


def test_install_with_both_settings_files_tracked_prints_snippet(git_sandbox):
    commit_files(git_sandbox, {SHARED_SETTINGS: "{}", LOCAL_SETTINGS: "{}"})
    result = git_sandbox.run_cli("install")
    output = result.stdout
    assert result.returncode == 1 and "No hook could be installed" in result.stderr
    assert get_git_status(git_sandbox) == ""
    git_sandbox.write_files({LOCAL_SETTINGS: output[output.index("{\n") : output.rindex("}") + 1]})
    assert git_sandbox.send_bash_call("rm -rf ~").decision == "deny"


def test_install_skips_settings_symlinked_outside_project(git_sandbox):
    git_sandbox.write_files({"../dotfiles/settings.json": "{}", LOCAL_SETTINGS: "{}"})
    (git_sandbox.project / SHARED_SETTINGS).symlink_to(git_sandbox.home / "dotfiles/settings.json")
    invoke_cli(git_sandbox, "install")
    assert read_project_file(
        git_sandbox, SHARED_SETTINGS
    ) == "{}" and "pre_tool.py" in read_project_file(git_sandbox, LOCAL_SETTINGS)


def test_shared_flag_exposes_only_shared_files_to_git(git_sandbox):
    invoke_cli(git_sandbox, "install", "--shared")
    git_sandbox.write_files(
        {".harnessd/tasks.json": "{}", ".harnessd/gate.log": "", ".harnessd/memory/STATE.md": ""}
    )
    invoke_cli(git_sandbox, "install")
    assert get_git_status(git_sandbox) == "?? .harnessd/policy.toml\n?? .harnessd/tasks.json\n"


def test_install_flags_set_policy_keys(empty_sandbox):
    invoke_cli(
        empty_sandbox,
        "install",
        "--preset",
        "Strict",
        "--blocked=a.yml, b/*",
        "--blocked",
        'c"d',
        "--writable=~/notes",
    )
    assert tomllib.loads(read_project_file(empty_sandbox, POLICY_FILE)) == {
        "version": 1,
        "preset": "strict",
        "blocked_files": ["a.yml", "b/*", 'c"d'],
        "writable_paths": ["~/notes"],
    }


def test_workflow_flag_enables_workflow_gates(empty_sandbox):
    invoke_cli(empty_sandbox, "install", "--workflow")
    blocking_gates = ["approval", "budget", "file_size", "closeout"]
    blocking_gates += ["consolidate", "checks", "prior_art"]
    expected = {name: {"mode": "block"} for name in blocking_gates}
    assert tomllib.loads(read_project_file(empty_sandbox, POLICY_FILE))["gates"] == expected
    invoke_cli(empty_sandbox, "policy", "validate")


def test_install_without_preset_flag_keeps_user_preset(empty_sandbox):
    empty_sandbox.write_files({"../.config/harnessd/policy.toml": 'preset = "strict"\n'})
    invoke_cli(empty_sandbox, "install")
    assert "preset" not in tomllib.loads(read_project_file(empty_sandbox, POLICY_FILE))


def test_flags_and_upgrade_preserve_policy_values_and_comments(empty_sandbox):
    invoke_cli(empty_sandbox, "install")
    empty_sandbox.set_policy(
        '# mine\nblocked_files = ["a"]  # why\n\n[powers]\ngit.commit = "deny"\n'
    )
    invoke_cli(empty_sandbox, "install", "--upgrade", "--blocked=b", "--preset=unattended")
    text = read_project_file(empty_sandbox, POLICY_FILE)
    assert "# mine\n" in text and "  # why\n" in text
    assert tomllib.loads(text) == {
        "blocked_files": ["a", "b"],
        "preset": "unattended",
        "powers": {"git": {"commit": "deny"}},
    }


def test_install_never_modifies_preexisting_policy(empty_sandbox):
    empty_sandbox.set_policy('[powers]\ngit.publish = "allow"\n')
    with pytest.raises(HarnessError, match="Set `preset` in it yourself"):
        invoke_cli(empty_sandbox, "install", "--preset=strict")
    assert "git.publish: ask -> allow" in invoke_cli(empty_sandbox, "install")


def test_reinstall_does_not_trust_pulled_policy(git_sandbox):
    commit_files(git_sandbox, {POLICY_FILE: ""})
    invoke_cli(git_sandbox, "install")
    commit_files(git_sandbox, {POLICY_FILE: '[powers]\ngit.force_push = "allow"\n'})
    invoke_cli(git_sandbox, "install", "--upgrade")
    assert git_sandbox.send_bash_call("git push --force origin topic").decision == "deny"


def test_install_repairs_stale_hooks_and_keeps_longer_timeout(git_sandbox):
    invoke_cli(git_sandbox, "install")
    original_text = read_project_file(git_sandbox, LOCAL_SETTINGS)
    git_sandbox.write_files(
        {
            LOCAL_SETTINGS: original_text.replace("/shims/", "/old/shims/"),
            SHARED_SETTINGS: original_text.replace(": 30", ": 90"),
        }
    )
    invoke_cli(git_sandbox, "install")
    assert json.loads(read_project_file(git_sandbox, LOCAL_SETTINGS)) == json.loads(original_text)
    assert read_project_file(git_sandbox, SHARED_SETTINGS) == original_text.replace(": 30", ": 90")


def test_upgrade_removes_hooks_from_newly_tracked_file(git_sandbox):
    invoke_cli(git_sandbox, "install")
    commit_files(git_sandbox, {SHARED_SETTINGS: read_project_file(git_sandbox, SHARED_SETTINGS)})
    invoke_cli(git_sandbox, "install", "--upgrade")
    assert json.loads(
        read_project_file(git_sandbox, SHARED_SETTINGS)
    ) == {} and "pre_tool.py" in read_project_file(git_sandbox, LOCAL_SETTINGS)


def test_no_hooks_flag_installs_no_hooks(git_sandbox):
    invoke_cli(git_sandbox, "install", "--no-hooks")
    assert (git_sandbox.project / POLICY_FILE).exists() and not (
        git_sandbox.project / ".claude"
    ).exists()


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["--preset=lax"], "no preset `lax`"),
        (["--ai-org=emacs"], "Unknown host `emacs`"),
        (["missing"], "not a directory"),
        (["~"], "--user"),
        (["--user", "."], "mutually exclusive"),
        (["--user", "--shared"], "one project"),
    ],
)
def test_install_with_invalid_arguments_writes_nothing(empty_sandbox, args, cause):
    before = snapshot_home_directory(empty_sandbox)
    with pytest.raises(HarnessError, match=cause):
        invoke_cli(empty_sandbox, "install", *args)
    assert snapshot_home_directory(empty_sandbox) == before


def test_project_path_with_special_characters_is_guarded():
    with Sandbox("""my "prøjekt's" $HOME 日本""", empty=True) as sandbox:
        sandbox.write_files({".env": "A=1"})
        sandbox.run_cli("install", sandbox.project, cwd=sandbox.home, check=True)
        assert [sandbox.send_bash_call(command).decision for command in ("ls", "cat .env")] == [
            "allow",
            "deny",
        ]
        assert len(sandbox.read_gate_log()) == 2


def test_project_policy_under_user_install_only_tightens_until_installed(sandbox):
    invoke_cli(sandbox, "install", "--user", "--blocked=README.md")
    sandbox.set_policy('[powers]\ngit.commit = "deny"\ngit.force_push = "allow"\n')
    commands = ["cat README.md", "git commit -m x", "git push --force origin topic"]
    assert [sandbox.send_bash_call(command).decision for command in commands] == [
        "deny",
        "deny",
        "deny",
    ]
    invoke_cli(sandbox, "install")
    assert [sandbox.send_bash_call(command).decision for command in commands] == [
        "deny",
        "deny",
        "allow",
    ]


def test_moved_project_can_be_reinstalled_and_uninstalled(empty_sandbox):
    before = snapshot_home_directory(empty_sandbox)
    invoke_cli(empty_sandbox, "install")
    original_root, empty_sandbox.project = empty_sandbox.project, empty_sandbox.home / "moved"
    shutil.move(original_root, empty_sandbox.project)
    invoke_cli(empty_sandbox, "install")
    assert str(original_root) not in read_project_file(empty_sandbox, SHARED_SETTINGS)
    invoke_cli(empty_sandbox, "uninstall", "--yes")
    shutil.move(empty_sandbox.project, original_root)
    assert snapshot_home_directory(empty_sandbox) == before
