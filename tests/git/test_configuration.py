"""Selection of the git executable, and the configuration files that it reads."""

import pytest

from harnessd.support.git_executable import find_git
from tests.support.sample_project import write_files


@pytest.fixture
def user_git(tmp_path):
    executable = tmp_path / "home/.local/bin/git"
    write_files(tmp_path, {executable: "#!/bin/sh\n"})
    executable.chmod(0o755)
    return executable


def test_find_git_with_project_at_filesystem_root_excludes_nothing(user_git):
    assert find_git(str(user_git.parent), "/", "/no/temp") == str(user_git)


def test_find_git_with_project_at_home_falls_back_to_system_git(tmp_path, user_git):
    search_path = str(user_git.parent)
    assert find_git(search_path, str(tmp_path / "home/project"), "/no/temp") == str(user_git)
    fallback = find_git(search_path, str(tmp_path / "home"), "/no/temp")
    assert fallback
    assert not fallback.startswith(str(tmp_path))


def test_find_git_skips_symlink_chain_through_project(tmp_path, user_git):
    for name, target in (("project", user_git), ("outside", "../project/git")):
        (tmp_path / name).mkdir()
        (tmp_path / name / "git").symlink_to(target)
    link = tmp_path / "outside/git"
    assert find_git(str(link.parent), str(tmp_path / "other"), "/no/temp") == str(link)
    assert find_git(str(link.parent), str(tmp_path / "project"), "/no/temp") != str(link)


def test_alias_in_xdg_config_home_is_expanded_and_reloaded(installed_sandbox):
    config_home = installed_sandbox.home / "settings"
    env = {"XDG_CONFIG_HOME": str(config_home)}
    assert installed_sandbox.send_bash_call("git discard", env=env).decision == "allow"
    write_files(config_home, {"git/config": "[alias]\ndiscard = reset --hard\n"})
    assert "src/app.py" in installed_sandbox.send_bash_call("git discard", env=env).reason
    assert installed_sandbox.send_bash_call("git discard").decision == "allow"
    write_files(config_home, {"git/config": "[alias]\ndiscard = status\n"})
    assert installed_sandbox.send_bash_call("git discard", env=env).decision == "allow"


def test_ignore_file_in_xdg_config_home_applies(installed_sandbox):
    installed_sandbox.write_files({"deploy/.env": "TOKEN=not-real\n", ".gitignore": ""})
    write_files(installed_sandbox.home, {"settings/git/ignore": ".env\n"})
    assert installed_sandbox.send_bash_call("git add deploy").decision == "deny"
    env = {"XDG_CONFIG_HOME": str(installed_sandbox.home / "settings")}
    assert installed_sandbox.send_bash_call("git add deploy", env=env).decision == "allow"
