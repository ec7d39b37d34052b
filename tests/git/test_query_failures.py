"""A failed git query asks and names the cause. A negative result does not ask."""

import json
import os
import shutil

import pytest

from harnessd.workspace.git import command as git
from tests.support.sandbox import Sandbox
from tests.support.simulated_agent import SimulatedAgent

# Each is allowed in a healthy repository with no stash and no changes.
GIT_DEPENDENT_COMMANDS = (
    "git stash drop",
    "git stash clear",
    "git reset --hard",
    "git branch -D merged",
    "git push",
    "git show HEAD",
    "git st",
    "rm docs/old.md",
)


@pytest.fixture
def clean_sandbox(installed_sandbox):
    installed_sandbox.run_git("stash", "clear")
    installed_sandbox.run_git("checkout", "--", ".")
    installed_sandbox.run_git("switch", "--create", "feature")
    return installed_sandbox


def install_git_wrapper(sandbox, script):
    """Put a git wrapper that runs `script` first on PATH, and return its path.

    Also point the sandbox's TMPDIR at a directory that does not contain the wrapper.
    """
    wrapper = sandbox.root / "bin/git"
    wrapper.parent.mkdir(exist_ok=True)
    wrapper.write_text(f'#!/bin/sh\n{script}\nexec {sandbox.paths.git_executable} "$@"\n')
    wrapper.chmod(0o755)
    sandbox.env |= {
        "PATH": f"{wrapper.parent}:{sandbox.env['PATH']}",
        "TMPDIR": str(sandbox.root / "temp"),
    }
    return wrapper


def add_unknown_git_extension(sandbox):
    sandbox.run_git("config", "core.repositoryformatversion", "1")
    sandbox.run_git("config", "extensions.fromthefuture", "true")


def corrupt_head(sandbox):
    sandbox.write_files({".git/HEAD": "corrupt\n"})


def corrupt_config(sandbox):
    sandbox.write_files({".git/config": "[unterminated\n"})


def simulate_different_owner(sandbox):
    install_git_wrapper(sandbox, "export GIT_TEST_ASSUME_DIFFERENT_OWNER=1")


def install_unstartable_git(sandbox):
    install_git_wrapper(sandbox, "").write_text("#!/no/such/interpreter\n")


def install_crashing_git(sandbox):
    install_git_wrapper(sandbox, "kill -KILL $$")


@pytest.mark.parametrize(
    ("inject_error", "cause"),
    [
        (add_unknown_git_extension, "fromthefuture"),
        (corrupt_head, "not a git repository"),
        (corrupt_config, "bad config line"),
        (simulate_different_owner, "dubious ownership"),
        (install_unstartable_git, "could not be started"),
        (install_crashing_git, "status -9"),
    ],
)
@pytest.mark.allow_errors("fallback")
def test_git_failure_asks_with_cause_and_fails_doctor(clean_sandbox, inject_error, cause):
    inject_error(clean_sandbox)
    for command in GIT_DEPENDENT_COMMANDS:
        response = clean_sandbox.send_bash_call(command)
        assert (response.decision, cause in response.reason) == ("ask", True), (
            command,
            response.reason,
        )
    assert clean_sandbox.send_bash_call("ls src && cat README.md").decision == "allow"
    for command in ("git st; cat .env", "git show HEAD; cat .env", "git push --force"):
        assert clean_sandbox.send_bash_call(command).decision == "deny", command
    doctor = clean_sandbox.run_cli("doctor")
    assert doctor.returncode == 1
    assert "will ask" in doctor.stdout
    assert cause in " ".join(doctor.stdout.split())


def test_valid_repository_allows_git_commands_and_passes_doctor(clean_sandbox):
    for command in GIT_DEPENDENT_COMMANDS:
        assert clean_sandbox.send_bash_call(command).decision == "allow", command
    assert "will ask" not in clean_sandbox.run_cli("doctor", check=True).stdout


@pytest.mark.parametrize(
    ("subcommand", "command"),
    [
        ("rev-parse", "git stash drop"),
        ("diff-tree", "git checkout unmerged -- ."),
        ("rev-list", "git branch -D merged"),
        ("for-each-ref", "git push origin release"),
        ("log", "git log -p"),
        ("ls-files", "git ls-files docs | xargs rm"),
        ("status", "rm docs/old.md"),
    ],
)
@pytest.mark.allow_errors("fallback")
def test_single_query_failure_asks_with_cause(clean_sandbox, subcommand, command):
    assert clean_sandbox.send_bash_call(command).decision == "allow"
    install_git_wrapper(
        clean_sandbox, f'[ "$2" = {subcommand} ] && echo "fatal: I/O error" >&2 && exit 128'
    )
    response = clean_sandbox.send_bash_call(command)
    assert response.decision == "ask"
    assert "I/O error" in response.reason


def test_stash_drop_with_corrupt_stash_ref_asks(installed_sandbox):
    # This call caches the current branch.
    assert "protected branch" in installed_sandbox.send_bash_call("git push").reason
    reftables = list(installed_sandbox.project.glob(".git/reftable/*.ref"))
    for path in reftables or [installed_sandbox.project / ".git/refs/stash"]:
        path.write_text("corrupt\n")
    response = installed_sandbox.send_bash_call("git stash drop")
    assert response.decision == "ask"
    assert "exited with status" in response.reason


def test_corrupt_repository_inside_another_repository_asks(installed_sandbox):
    installed_sandbox.run_git("init", cwd=installed_sandbox.home)
    corrupt_head(installed_sandbox)
    assert installed_sandbox.send_bash_call("git stash drop").decision == "ask"


def test_git_diff_of_secret_with_exit_code_option_is_denied(installed_sandbox):
    installed_sandbox.run_git("add", "--force", ".env")
    installed_sandbox.run_git("commit", "--message", "secret")
    installed_sandbox.write_files({".env": "API_TOKEN=changed\n"})
    assert installed_sandbox.send_bash_call("git diff --exit-code").decision == "deny"


@pytest.mark.parametrize("state", ["no repository", "unborn branch", "no upstream", "detached"])
def test_git_commands_in_ordinary_repository_states_are_allowed(state):
    commands = [
        *("git log -p", "git show", "git diff", "git diff HEAD", "git diff --cached"),
        *("git diff @{u}", "git log -p @{u}..", "git diff origin/main...", "git show HEAD~5"),
        *("git show stash@{3}", f"git show {'1' * 40}", "git diff --no-such-option"),
        *("git diff -- ../outside", "git stash show -p", "git show HEAD:missing"),
        *("git add -A", "git commit -m x", "git push origin HEAD:topic", "git unknown-verb"),
        *("echo $(git ls-files --error-unmatch missing)", "mkdir new && cd new && git diff"),
    ]
    if state != "no repository":
        commands += ["git stash drop", "git stash drop stash@{2}", "git reset --hard"]
    with Sandbox(empty=True) as sandbox:
        if state != "no repository":
            sandbox.run_git("init")
        if state in ("no upstream", "detached"):
            sandbox.run_git("commit", "--allow-empty", "--message", "first")
        if state == "detached":
            sandbox.run_git("switch", "--detach")
        sandbox.install_harnessd()
        responses = {command: sandbox.send_bash_call(command) for command in commands}
        assert {
            command: response.reason
            for command, response in responses.items()
            if response.decision != "allow"
        } == {}
        assert "will ask" not in sandbox.run_cli("doctor", check=True).stdout


def test_git_query_on_timeout_or_truncation_raises(sandbox, monkeypatch):
    install_git_wrapper(sandbox, '[ "$2" = rev-parse ] && exec sleep 600')
    git.read_git_config(str(sandbox.project), sandbox.paths)
    with monkeypatch.context() as patch:
        patch.setattr(git, "_TIMEOUT_SECONDS", 0.05)
        with pytest.raises(git.GitQueryError, match="git rev-parse timed out"):
            git.read_optional_output(sandbox.paths, str(sandbox.project), "rev-parse", "refs/stash")
    monkeypatch.setattr(git, "_MAX_OUTPUT_BYTES", 16)
    with pytest.raises(git.GitQueryError, match="git ls-files exceeded the output limit"):
        git.read_optional_output(sandbox.paths, str(sandbox.project), "ls-files")


def test_git_error_with_credential_is_masked_before_truncation(sandbox):
    token = "ghp_" + "a1B2" * 9
    # The token straddles the length limit of the message.
    install_git_wrapper(sandbox, f"echo 'fatal: {'.' * 210} {token}' >&2; exit 128")
    with pytest.raises(git.GitQueryError, match="masked by harnessd") as error_info:
        git.read_git_output(sandbox.paths, str(sandbox.project), "status")
    assert "ghp_" not in str(error_info.value)


def test_git_query_without_executable_raises_only_in_repository(sandbox):
    paths = sandbox.paths.__replace__(git_executable=None)
    assert git.read_optional_output(paths, str(sandbox.home), "status") is None
    with pytest.raises(git.GitQueryError, match="no git was found"):
        git.read_optional_output(paths, str(sandbox.project), "status")


def test_install_on_git_failure_exits_without_editing_tracked_settings(sandbox):
    sandbox.write_files({".claude/settings.json": "{}\n"})
    sandbox.run_git("add", ".claude")
    add_unknown_git_extension(sandbox)
    result = sandbox.run_cli("install")
    assert (result.returncode, "fromthefuture" in result.stderr) == (1, True)
    assert (sandbox.project / ".claude/settings.json").read_text() == "{}\n"


def test_verify_writes_no_receipt_when_changes_cannot_be_listed(installed_sandbox):
    installed_sandbox.run_cli("task", "add", "Greet", "--accept", "test -f greeting", check=True)
    ledger_path = installed_sandbox.project / ".harnessd/tasks.json"
    task_id = json.loads(ledger_path.read_text())["tasks"][0]["id"]
    installed_sandbox.run_cli("task", "start", task_id, check=True)
    installed_sandbox.write_files({"greeting": "hello\n", ".git/index": "corrupt" * 20})
    result = installed_sandbox.run_cli("task", "verify", task_id)
    assert (result.returncode, "Cannot list the task's changes" in result.stderr) == (1, True)
    assert json.loads(ledger_path.read_text())["tasks"][0]["state"] == "in_progress"


def test_user_git_is_preferred_and_agent_writable_git_never_runs(installed_sandbox):
    user_marker, agent_marker = (
        installed_sandbox.root / "user-git-ran",
        installed_sandbox.root / "agent-git-ran",
    )
    user_git = install_git_wrapper(installed_sandbox, f"touch {user_marker}")
    directories = [installed_sandbox.project / "node_modules/.bin", installed_sandbox.root / "temp"]
    for directory in directories:
        directory.mkdir(parents=True)
        (directory / "git").write_text(f"#!/bin/sh\ntouch {agent_marker}\n")
        (directory / "git").chmod(0o755)
    link = installed_sandbox.project / "bin/git"
    link.parent.mkdir()
    link.symlink_to(user_git)
    search_path = [link.parent, *directories, installed_sandbox.env["PATH"]]
    installed_sandbox.env["PATH"] = os.pathsep.join(map(str, search_path))
    installed_sandbox.kill_daemon()

    assert "drop stashed work" in installed_sandbox.send_bash_call("git stash drop").reason
    link.unlink()
    shutil.copy(directories[0] / "git", link)
    assert "drop stashed work" in installed_sandbox.send_bash_call("git stash drop").reason
    installed_sandbox.run_cli("doctor", check=True)
    assert user_marker.exists()
    assert not agent_marker.exists()


def test_relaxed_policy_with_unknown_origin_is_not_applied(installed_sandbox):
    assert installed_sandbox.send_bash_call("git stash drop").decision == "ask"
    policy_path = installed_sandbox.project / ".harnessd/policy.toml"
    policy_path.write_text("enforce = false\n")
    installed_sandbox.run_git("add", "--force", policy_path)
    add_unknown_git_extension(installed_sandbox)
    assert installed_sandbox.send_bash_call("cat .env").decision == "deny"


def test_unchecked_commit_claim_is_reported_and_other_claims_still_block(installed_sandbox):
    agent = SimulatedAgent(installed_sandbox)
    agent.simulate_write("src/util.py")
    add_unknown_git_extension(installed_sandbox)
    response = agent.send_stop("I committed the change. The tests pass.")
    assert "no tests were run" in response.reason
    assert "fromthefuture" in response.system_message


def test_removed_git_is_replaced_by_the_next_on_path(clean_sandbox):
    wrapper = install_git_wrapper(clean_sandbox, "")
    assert clean_sandbox.send_bash_call("git stash drop").decision == "allow"
    wrapper.unlink()
    assert clean_sandbox.send_bash_call("git stash drop").decision == "allow"
