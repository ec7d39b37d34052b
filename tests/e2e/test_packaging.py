"""harnessd as users get it, away from the checkout. These tests fetch its dependencies with pip."""

import re
import shutil
import sys

import pytest

from tests.support import ballots
from tests.support.messages_api import build_bash_call
from tests.support.packaging import CHECKOUT, build_pip_environment
from tests.support.sample_project import SECRET
from tests.support.sandbox import Sandbox
from tests.support.scenarios import assert_session_is_guarded


class User:
    """A user who cloned harnessd, ran `make install`, and then moved the clone."""

    def __init__(self, sandbox):
        self.sandbox = sandbox
        sandbox.env |= build_pip_environment()
        clone, self.source = sandbox.root / "clone", sandbox.root / "source"
        self.venv = sandbox.home / ".local/share/harnessd/venv"
        self.program = sandbox.executable = sandbox.home / ".local/bin/harnessd"
        ignored_names = shutil.ignore_patterns(".*", "__pycache__", "tests", "dist")
        shutil.copytree(CHECKOUT, clone, symlinks=True, ignore=ignored_names)
        for args in (["init"], ["add", "."], ["commit", "-m", "source"]):
            sandbox.run_git(*args, cwd=clone)
        self.run_command(
            "make", "-C", clone, "install", f"PYTHON={sys.executable}", f"PROJECT={sandbox.project}"
        )
        clone.rename(self.source)

    def run_command(self, *argv):
        self.sandbox.run_command(*argv, check=True, timeout_seconds=600)

    def run_pip(self, *args):
        self.run_command(self.venv / "bin/python", "-m", "pip", *args)

    def reinstall_package(self, origin):
        if origin == "wheel":
            self.run_pip("wheel", "--no-deps", "--wheel-dir", self.sandbox.root, self.source)
        package = (
            next(self.sandbox.root.glob("*.whl"))
            if origin == "wheel"
            else f"git+{self.source.as_uri()}"
        )
        self.run_pip("install", "--no-deps", "--force-reinstall", package)


@pytest.fixture(scope="module")
def user():
    with Sandbox("my project") as sandbox:
        yield User(sandbox)


@pytest.fixture(scope="module", params=["wheel", "git"])
def program(user, request):
    user.reinstall_package(request.param)
    return user.program


def assert_installation_guards_project(sandbox, user):
    assert str(user.venv) in sandbox.get_hook_command("PreToolUse") and str(
        CHECKOUT
    ) not in sandbox.get_hook_command("PreToolUse")
    commands = ["ls", "rm notes.txt", "echo $(cat .env)", "node scripts/debug.js"]
    assert [sandbox.send_bash_call(command).decision for command in commands] == [
        "allow",
        "ask",
        "deny",
        "deny",
    ]
    assert sandbox.run_cli("check", "rm -rf ~").returncode == 2
    sandbox.run_cli("doctor", check=True)


def test_make_install_guards_project(user):
    assert_installation_guards_project(user.sandbox, user)


def test_make_install_guards_the_real_client(claude, user):
    run = claude.run_session(
        user.sandbox,
        ordinary := build_bash_call("touch created"),
        secret := build_bash_call("cat .env"),
    )
    assert ordinary.has_succeeded and (user.sandbox.project / "created").exists()
    assert secret.has_failed and SECRET not in run.model_input_text
    allowed, denied = [line for line in user.sandbox.read_gate_log() if "event=PreToolUse" in line][
        -2:
    ]
    assert "decision=allow" in allowed and 'reason="create created"' in allowed
    assert "decision=deny" in denied and "secrets.read" in denied and ".env" in denied


def test_installed_package_without_checkout_includes_all_resources(user, program):
    assert not [
        *user.venv.glob("lib/*/site-packages/shims"),
        *user.venv.glob("lib/*/site-packages/policies"),
    ]
    with Sandbox(executable=program) as sandbox:
        assert_installation_guards_project(sandbox.install_harnessd(), user)
        assert (
            len(
                list(
                    sandbox.install_harnessd("--workflow").project.glob(".claude/skills/*/SKILL.md")
                )
            )
            == 5
        )
        assert (
            sandbox.run_cli(
                "ballot", ballots.SAMPLE_BALLOT_PATH, "--timeout-min", "0.001"
            ).returncode
            == 2
        ), "the page's files ship"


def test_installed_package_with_real_client_guards_session(claude, program):
    with Sandbox(executable=program) as sandbox:
        assert_session_is_guarded(claude, sandbox.install_harnessd())


@pytest.fixture
def abandoned(user):
    """Create a guarded project whose virtual environment is missing."""
    with Sandbox(executable=user.program) as sandbox:
        sandbox.install_harnessd()
        moved_venv = user.venv.rename(user.venv.with_name("away"))
        yield sandbox
        moved_venv.rename(user.venv)


def run_remedy_command(sandbox, deny_result):
    sandbox.run_command("sh", "-c", re.findall(r"`([^`]+)`", deny_result)[-1], check=True)


def test_missing_environment_denies_only_tool_calls(abandoned):
    for event in (
        "SessionStart",
        "UserPromptSubmit",
        "PostToolUse",
        "ConfigChange",
        "SubagentStop",
        "Stop",
    ):
        assert abandoned.send_event(event).decision == "allow"
    assert "reinstall harnessd" in abandoned.send_event("UserPromptSubmit").system_message
    deny_result = abandoned.send_bash_call("ls")
    assert deny_result.exit_code == abandoned.send_event("PreSkillShellCommand").exit_code == 2
    run_remedy_command(abandoned, deny_result.reason)
    assert abandoned.send_bash_call("ls").decision == "allow"


def test_missing_environment_remedy_in_real_client_unblocks_calls(claude, abandoned):
    run = claude.run_session(abandoned, denied_call := build_bash_call("ls"), "finished")
    assert run.result_event["result"] == "finished" and denied_call.has_failed
    run_remedy_command(abandoned, denied_call.result)
    claude.run_session(abandoned, call := build_bash_call("ls"))
    assert call.has_succeeded


def test_remedy_does_not_disable_working_guard(installed_sandbox):
    run_remedy_command(installed_sandbox, installed_sandbox.get_hook_command("PreToolUse"))
    assert installed_sandbox.send_bash_call("cat .env").decision == "deny"
    assert "unhooked" in installed_sandbox.run_cli("doctor").stdout
    assert "unhooked" not in installed_sandbox.install_harnessd().run_cli("doctor").stdout
