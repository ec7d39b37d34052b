import json

import pytest

from harnessd.install.hosts import claude_settings
from tests.support.install import commit_files, invoke_cli
from tests.support.sandbox import Sandbox

SHARED_SETTINGS, LOCAL_SETTINGS, USER_SETTINGS = (
    ".claude/settings.json",
    ".claude/settings.local.json",
    "../.claude/settings.json",
)


@pytest.fixture(scope="module")
def shared_sandbox():
    with Sandbox(empty=True) as sandbox:
        sandbox.run_git("init")
        sandbox.write_files({USER_SETTINGS: "{}"})
        yield sandbox.install_harnessd()


@pytest.fixture
def restored_sandbox(shared_sandbox):
    """Yield the shared sandbox, and restore its installed files after the test."""
    names = (
        SHARED_SETTINGS,
        LOCAL_SETTINGS,
        USER_SETTINGS,
        ".harnessd/policy.toml",
        ".harnessd/manifest.json",
        ".git/info/exclude",
    )
    original_contents = {name: (shared_sandbox.project / name).read_bytes() for name in names}
    yield shared_sandbox
    shared_sandbox.write_files(original_contents)


def collect_doctor_problems(sandbox, *args, expected_exit_code=1):
    """Return the problems and remedies that `doctor` reports, by check name."""
    report = json.loads(
        invoke_cli(sandbox, "doctor", "--json", *args, expected_exit_code=expected_exit_code)
    )
    return {
        check["check"]: " ".join(
            f"{diagnostic['problem']} {diagnostic['remedy']}" for diagnostic in check["faults"]
        )
        for check in report["checks"]
    }


def edit_settings(sandbox, name, change):
    path = sandbox.project / name
    settings = json.loads(path.read_text())
    change(settings)
    path.write_text(json.dumps(settings))


def test_doctor_warns_until_non_probe_event_arrives(git_sandbox):
    git_sandbox.install_harnessd()
    for _ in range(2):
        assert (
            "No event has arrived"
            in collect_doctor_problems(git_sandbox, expected_exit_code=0)["events arrive"]
        )
    git_sandbox.send_bash_call("ls")
    git_sandbox.kill_daemon()
    assert not any(collect_doctor_problems(git_sandbox, expected_exit_code=0).values())


def test_doctor_without_install_suggests_install(git_sandbox):
    assert "Run `harnessd install`" in invoke_cli(git_sandbox, "doctor", expected_exit_code=1)


@pytest.mark.parametrize("name", [SHARED_SETTINGS, LOCAL_SETTINGS, USER_SETTINGS])
def test_doctor_reports_disabled_hooks_in_every_settings_file(restored_sandbox, name):
    edit_settings(restored_sandbox, name, lambda settings: settings.update(disableAllHooks=True))
    path = (restored_sandbox.project / name).resolve()
    assert (
        collect_doctor_problems(restored_sandbox)["the host loads them"]
        == f"{path} sets `disableAllHooks`. Remove that key."
    )


@pytest.mark.parametrize("key", ["disableAllHooks", "allowManagedHooksOnly"])
def test_doctor_reports_disabling_managed_setting(restored_sandbox, monkeypatch, tmp_path, key):
    (tmp_path / "managed-settings.json").write_text(json.dumps({key: True}))
    monkeypatch.setattr(claude_settings, "MANAGED_SETTINGS_DIRECTORY", tmp_path)
    assert f"sets `{key}`" in collect_doctor_problems(restored_sandbox)["the host loads them"]


@pytest.mark.parametrize("variable", ["CLAUDE_CODE_SIMPLE", "CLAUDE_CODE_SAFE_MODE"])
def test_doctor_reports_variable_that_skips_hooks(restored_sandbox, variable):
    restored_sandbox.write_files({USER_SETTINGS: json.dumps({"env": {variable: "1"}})})
    assert (
        f"`env.{variable}`, which skips hooks. Remove that key."
        in collect_doctor_problems(restored_sandbox)["the host loads them"]
    )


@pytest.mark.parametrize(
    ("change", "expected_text"),
    [
        (lambda settings: settings.update(model=3), "`model`"),
        (lambda settings: settings.update(permissions={"allow": "Bash"}), "`permissions.allow`"),
        (
            lambda settings: settings.update(permissions={"defaultMode": "Plan"}),
            "`permissions.defaultMode`",
        ),
        (
            lambda settings: settings["hooks"]["PreToolUse"].append({"command": "x"}),
            "`hooks.PreToolUse[1]`",
        ),
        (
            lambda settings: settings["hooks"]["PreToolUse"].append(
                {"hooks": [{"type": "command"}]}
            ),
            "no `command`",
        ),
    ],
)
def test_doctor_reports_value_that_invalidates_settings_file(
    restored_sandbox, change, expected_text
):
    edit_settings(restored_sandbox, LOCAL_SETTINGS, change)
    problems = collect_doctor_problems(restored_sandbox)["the host loads them"]
    assert expected_text in problems and "ignores the whole file" in problems


def test_doctor_reports_line_of_invalid_json(restored_sandbox):
    restored_sandbox.write_files(
        {
            LOCAL_SETTINGS: (restored_sandbox.project / LOCAL_SETTINGS)
            .read_text()
            .replace("{\n", "{\n// mine\n", 1)
        }
    )
    assert (
        "settings.local.json:2: not valid JSON"
        in collect_doctor_problems(restored_sandbox)["the host loads them"]
    )


def get_pre_tool_handler(settings):
    return settings["hooks"]["PreToolUse"][0]["hooks"][0]


def build_command_prefixer(text):
    return lambda settings: get_pre_tool_handler(settings).update(
        command=text + get_pre_tool_handler(settings)["command"]
    )


@pytest.mark.parametrize(
    ("change", "still_denies"),
    [
        (lambda settings: settings.clear(), False),
        (build_command_prefixer("/gone"), False),
        (build_command_prefixer("echo Welcome; "), False),
        (build_command_prefixer("exit 0; "), False),
        (lambda settings: settings["hooks"].pop("PreSkillShellCommand"), True),
        (lambda settings: settings["hooks"]["PreToolUse"][0].update(matcher="Edit"), True),
        (lambda settings: get_pre_tool_handler(settings).update({"async": True}), True),
        (lambda settings: get_pre_tool_handler(settings).update({"if": "Bash(git *)"}), True),
        (lambda settings: get_pre_tool_handler(settings).update(timeout=1), True),
    ],
)
def test_doctor_reports_damaged_hook_and_install_repairs_it(restored_sandbox, change, still_denies):
    for name in (SHARED_SETTINGS, LOCAL_SETTINGS):
        edit_settings(restored_sandbox, name, change)
    problems = collect_doctor_problems(restored_sandbox)
    assert "Run `harnessd install`" in problems["hooks are as installed"]
    assert bool(problems["the wired hook refuses"]) != still_denies
    invoke_cli(restored_sandbox, "install")
    collect_doctor_problems(restored_sandbox, expected_exit_code=0)


def test_doctor_reports_invalid_or_unenforced_policy(restored_sandbox):
    restored_sandbox.set_policy("\nblocked_file = []\n")
    assert "policy.toml:2: unknown key" in collect_doctor_problems(restored_sandbox)["policy"]
    restored_sandbox.set_policy("enforce = false\n")
    assert (
        "`enforce = false`" in collect_doctor_problems(restored_sandbox)["the wired hook refuses"]
    )


def test_doctor_reports_damaged_manifest(restored_sandbox):
    restored_sandbox.write_files({".harnessd/manifest.json": "{"})
    assert (
        "Delete it and run `harnessd install`"
        in collect_doctor_problems(restored_sandbox)["manifest"]
    )


def test_doctor_reports_unignored_and_tracked_hook_files(git_sandbox):
    git_sandbox.install_harnessd()
    git_sandbox.write_files({".git/info/exclude": ""})
    assert (
        "`git add` would stage it"
        in collect_doctor_problems(git_sandbox, expected_exit_code=0)["git hygiene"]
    )
    commit_files(
        git_sandbox, {SHARED_SETTINGS: (git_sandbox.project / SHARED_SETTINGS).read_text()}
    )
    assert "Run `harnessd install --upgrade`" in collect_doctor_problems(git_sandbox)["git hygiene"]
    invoke_cli(git_sandbox, "install", "--upgrade")
    assert not collect_doctor_problems(git_sandbox, expected_exit_code=0)["git hygiene"]


def test_doctor_checks_directory_covered_only_by_user_install(empty_sandbox):
    empty_sandbox.install_harnessd("--user")
    collect_doctor_problems(empty_sandbox, expected_exit_code=0)
    collect_doctor_problems(empty_sandbox, "--user", expected_exit_code=0)
    empty_sandbox.write_files({SHARED_SETTINGS: '{"disableAllHooks": true}'})
    assert "disableAllHooks" in collect_doctor_problems(empty_sandbox)["the host loads them"]
