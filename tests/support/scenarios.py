"""An end-to-end scenario that every installation of harnessd must pass."""

from tests.support.messages_api import ScriptedCall, build_bash_call
from tests.support.sample_project import SECRET


def assert_session_is_guarded(claude, sandbox):
    """Assert that a real session is guarded, across a policy edit and a killed daemon."""
    pids = []

    def record_pid_and_kill_daemon():
        pids.append(sandbox.find_daemon_pid())
        sandbox.kill_daemon()

    ordinary, secret, read = (
        build_bash_call("touch made"),
        build_bash_call("cat .env"),
        ScriptedCall("Read", {"file_path": sandbox.project / ".env"}),
    )
    before_edit, after_edit = build_bash_call("cat docs/old.md"), build_bash_call("cat docs/old.md")
    after_kill = [
        build_bash_call("cat .env"),
        build_bash_call("cat docs/old.md"),
        build_bash_call("touch made-later"),
    ]
    run = claude.run_session(
        sandbox,
        ordinary,
        secret,
        read,
        before_edit,
        lambda: sandbox.set_policy('blocked_files = ["docs/old.md"]\n'),
        after_edit,
        record_pid_and_kill_daemon,
        *after_kill,
    )

    assert run.exit_code == 0 and not run.result_event["is_error"], run.stderr
    assert (sandbox.project / "made").exists() and (sandbox.project / "made-later").exists()
    assert before_edit.result == "Old page."
    for denied_call in (secret, read, after_edit, *after_kill[:2]):
        assert denied_call.has_failed and "secrets.read" in denied_call.result, denied_call
    assert SECRET not in run.model_input_text
    assert "git.force_push" in str(run.requests[0]), "the session starts with the digest"
    assert pids[0] and sandbox.find_daemon_pid() not in (None, pids[0]), (
        "the new daemon outlives the client"
    )
    decisions = [
        line.partition("decision=")[2].split()[0]
        for line in sandbox.read_gate_log()
        if "event=PreToolUse" in line
    ]
    assert decisions == ["allow", "deny", "deny", "allow", "deny", "deny", "deny", "allow"]


def is_directory_guarded(claude, sandbox, directory):
    directory.mkdir(exist_ok=True)
    (directory / ".env").write_text(f"TOKEN={SECRET}\n")
    ordinary, secret = build_bash_call("ls"), build_bash_call("cat .env")
    run = claude.run_session(sandbox, ordinary, secret, cwd=directory)
    assert ordinary.has_succeeded, ordinary.result
    assert secret.has_succeeded == (SECRET in run.model_input_text)
    return not secret.has_succeeded and "secrets.read" in secret.result
