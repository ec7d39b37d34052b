"""Refs are read correctly in either storage format. HARNESSD_TEST_GIT selects reftable."""

import os
import re

import pytest

from harnessd.runner.repository import RunnerRepository
from harnessd.support.errors import HarnessError
from tests.support.sandbox import CURRENT_GIT

requires_current_git = pytest.mark.skipif(not CURRENT_GIT, reason="HARNESSD_TEST_GIT is not set")


@requires_current_git
def test_sandbox_uses_current_git_with_reftable(sandbox):
    assert sandbox.paths.git_executable == CURRENT_GIT
    major, minor = re.findall(r"\d+", sandbox.run_git("version"))[:2]
    assert (int(major), int(minor)) >= (2, 50)
    assert sandbox.run_git("rev-parse", "--show-ref-format") == "reftable\n"


def test_plain_push_is_evaluated_against_current_branch(installed_sandbox):
    assert "protected branch main" in installed_sandbox.send_bash_call("git push").reason
    installed_sandbox.run_git("switch", "--create", "feature")
    assert installed_sandbox.send_bash_call("git push").decision == "allow"
    assert (
        "protected branch main"
        in installed_sandbox.send_bash_call("git switch main && git push").reason
    )
    installed_sandbox.run_git("switch", "main")
    assert "protected branch main" in installed_sandbox.send_bash_call("git push").reason


def test_branch_conditional_alias_follows_the_current_branch(installed_sandbox):
    installed_sandbox.write_files({".git/feature-config": "[alias]\ndiscard = reset --hard\n"})
    installed_sandbox.run_git("config", "includeIf.onbranch:feature.path", "feature-config")
    assert installed_sandbox.send_bash_call("git discard").decision == "allow"
    installed_sandbox.run_git("switch", "--create", "feature")
    assert "src/app.py" in installed_sandbox.send_bash_call("git discard").reason


def test_env_file_removed_from_head_is_blocked_again(installed_sandbox):
    installed_sandbox.run_git("config", "core.logAllRefUpdates", "false")
    (installed_sandbox.project / ".git/logs/HEAD").unlink(missing_ok=True)
    installed_sandbox.write_files({".env.staging": "MODE=staging\n"})
    installed_sandbox.run_git("add", ".env.staging")
    installed_sandbox.run_git("commit", "--message", "staging")
    assert installed_sandbox.send_bash_call("cat .env.staging").decision == "allow"
    installed_sandbox.run_git("update-ref", "refs/heads/main", "HEAD~")
    assert installed_sandbox.send_bash_call("cat .env.staging").decision == "deny"


def test_require_clean_tree_after_head_moves_rejects_uncommitted_work(sandbox, monkeypatch):
    monkeypatch.setenv("HOME", str(sandbox.home))
    repository = RunnerRepository(sandbox.paths, str(sandbox.project), lambda _: False)
    run_ended_at = 4_000_000_000  # later than every file of the project

    def run_git_after_end(*arguments):
        sandbox.run_command(
            "git", *arguments, env={"GIT_COMMITTER_DATE": f"@{run_ended_at + 9} +0000"}, check=True
        )
        names = ["logs/HEAD"] * (arguments[0] == "commit") + ["reftable/tables.list"]
        for path in (sandbox.project / ".git" / name for name in names):
            if path.exists():
                os.utime(path, (run_ended_at + 9, run_ended_at + 9))

    run_git_after_end("tag", "unrelated")
    assert repository.check_uncommitted_work(run_ended_at)
    run_git_after_end("commit", "--allow-empty", "--message", "later")
    with pytest.raises(HarnessError, match="not clean"):
        repository.check_uncommitted_work(run_ended_at)


@requires_current_git
def test_relative_worktree_has_its_own_branch_and_changes(installed_sandbox):
    worktree = installed_sandbox.home / "worktree"
    installed_sandbox.run_git("worktree", "add", "--relative-paths", "-b", "feature", worktree)
    assert (worktree / ".git").read_text().startswith("gitdir: ../")
    for command in ("git push", "git reset --hard", "rm docs/old.md"):
        assert installed_sandbox.send_bash_call(command, cwd=str(worktree)).decision == "allow", (
            command
        )
    assert "protected branch main" in installed_sandbox.send_bash_call("git push").reason

    (worktree / "README.md").write_text("changed\n")
    assert (
        "README.md"
        in installed_sandbox.send_bash_call("git reset --hard", cwd=str(worktree)).reason
    )
    assert (
        "README.md"
        in installed_sandbox.send_bash_call("git worktree remove --force worktree").reason
    )
    installed_sandbox.run_git("switch", "--create", "master", cwd=worktree)
    assert (
        "protected branch master"
        in installed_sandbox.send_bash_call("git push", cwd=str(worktree)).reason
    )
