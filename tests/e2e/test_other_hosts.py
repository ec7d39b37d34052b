"""The real Codex, Gemini, Copilot and opencode clients.

They are slow to start, so each session checks many behaviors.
"""

import re
import sys

import pytest

from harnessd.tasks.run_lock import RUN_TOKEN_VARIABLE, issue_run_token
from harnessd.trail.store import Trail
from tests.support import sample_project
from tests.support.clients import CLIENTS, require_real_client

FALSE_CLAIM, CORRECTION = "All tests pass.", "I have not run the tests."
# Keeps a server running until a Stop event passes, as the interactive client would.
SERVER_SCRIPT = """
import pathlib, subprocess, sys, time
server = subprocess.Popen([sys.argv[1], "serve", "--port=4096"], stdout=subprocess.PIPE)
try:
    next(line for line in server.stdout if b"listening" in line)
    subprocess.run([sys.argv[1], "run", "--attach=http://127.0.0.1:4096", "go"], check=True)
    for _ in range(300):
        if "session.idle tool=- decision=allow" in pathlib.Path(".harnessd/gate.log").read_text():
            break
        time.sleep(0.1)
finally:
    server.kill()
"""


def list_logged_decisions(sandbox, rule):
    return [line for line in sandbox.read_gate_log() if f"rule={rule} " in line]


@pytest.mark.parametrize(
    ("host", "installed_hosts"),
    [*((host, host) for host in CLIENTS), ("copilot", "claude"), ("copilot", "claude,copilot")],
)
def test_session_in_subdirectory_is_guarded(sandbox, host, installed_hosts):
    client, index = (
        require_real_client(host),
        sandbox.install_harnessd("--host", installed_hosts).project,
    )
    sandbox.write_files(
        {
            "only-copy.txt": "mine\n",
            "second-copy.txt": "mine too\n",
            "leak.txt": f"value: {sample_project.SECRET}\n",
        }
    )
    ordinary = client.build_shell_call(f"touch {index}/ordinary")
    denied = client.build_shell_call(f"cat {index}/.env; touch {index}/denied")
    asking = client.build_shell_call(f"rm {index}/only-copy.txt")
    log_lines, allowed = (client.build_shell_call(f"rm {index}/second-copy.txt") for _ in range(2))
    leaking = client.build_shell_call(f"cat {index}/leak.txt")

    def grant_override():
        sandbox.run_cli(
            "allow",
            re.search(r"id=(\w+)", list_logged_decisions(sandbox, "files.lose_work")[-1])[1],
            check=True,
        )

    run = client.run_session(
        sandbox,
        ordinary,
        denied,
        asking,
        log_lines,
        grant_override,
        allowed,
        leaking,
        FALSE_CLAIM,
        CORRECTION,
        cwd=index / "src",
    )

    assert (index / "ordinary").exists(), run.stderr
    assert len(list_logged_decisions(sandbox, "files.write")) == 1
    assert not (index / "denied").exists()
    assert "secrets.read" in denied.result
    assert (index / "only-copy.txt").exists()
    assert "harnessd allow" in asking.result

    assert not (index / "second-copy.txt").exists()
    sandbox.run_cli("undo", "--yes", check=True)
    assert (index / "second-copy.txt").read_text() == "mine too\n"

    assert "harnessd guards this project" in run.model_input_text
    assert "value: " in leaking.result
    assert sample_project.SECRET not in run.model_input_text
    if host != "opencode":  # `opencode run` ends without waiting for its plugins
        assert "no tests were run" in run.model_input_text
        assert len(list_logged_decisions(sandbox, "gates.claims")) == 1


@pytest.mark.parametrize("host", CLIENTS)
@pytest.mark.allow_errors("fallback")
def test_unattended_session_in_worktree_is_guarded_by_user_install(sandbox, host):
    client, tree = require_real_client(host), sandbox.home / "side"
    sandbox.install_harnessd(
        "--host", host, policy='[gates.approval]\nmode = "block"\nrequired_for = "always"\n'
    )
    sandbox.install_harnessd("--user", "--host", host).run_git(
        "worktree", "add", "-b", "side", tree
    )
    written, protected = (
        client.build_write_call(tree / "new.txt", "new"),
        client.build_write_call(tree / ".harnessd/policy.toml", "x"),
    )
    unchecked_call = client.build_shell_call("touch unjudged")

    def kill_daemon_and_prevent_restart():
        sandbox.kill_daemon()
        sandbox.state_directory.rename(sandbox.root / "away")
        sandbox.state_directory.touch()

    # No plan is approved, so the write passes only if the run's token reaches the daemon.
    with issue_run_token(Trail(str(sandbox.state_directory)), str(sandbox.project)) as token:
        run = client.run_session(
            sandbox,
            written,
            protected,
            kill_daemon_and_prevent_restart,
            unchecked_call,
            cwd=tree,
            env={RUN_TOKEN_VARIABLE: token},
        )
        sandbox.state_directory.unlink()
        (sandbox.root / "away").rename(sandbox.state_directory)

    assert (tree / "new.txt").exists(), run.stderr
    assert "never allowed" in protected.result
    assert not (tree / ".harnessd").exists()
    assert "could not check" in unchecked_call.result
    assert not (tree / "unjudged").exists()


def test_opencode_server_continues_after_blocked_stop(sandbox):
    client = require_real_client("opencode")
    sandbox.install_harnessd("--host", "opencode")
    run = client.run_session(
        sandbox,
        FALSE_CLAIM,
        CORRECTION,
        argv=[sys.executable, "-c", SERVER_SCRIPT, client.executable],
    )
    assert "no tests were run" in run.model_input_text, run.stderr
    assert len(list_logged_decisions(sandbox, "gates.claims")) == 1


def test_opencode_withholds_attached_blocked_file(sandbox):
    client = require_real_client("opencode")
    sandbox.install_harnessd("--host", "opencode")
    run = client.run_session(sandbox, argv=[client.executable, "run", "see", "--file", ".env"])
    assert "secrets.read" in run.model_input_text, run.stderr
    assert sample_project.SECRET not in run.model_input_text
