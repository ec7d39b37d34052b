from tests.support.decision_ids import parse_decision_id


def test_pause_until_resume_overrides_all_but_hard_denies(installed_sandbox):
    installed_sandbox.set_policy('denylist = ["nc"]')
    installed_sandbox.run_cli("pause", "10m", check=True)
    assert "event=pause" in installed_sandbox.read_gate_log()[-1]
    assert installed_sandbox.send_bash_call("git push --force").decision == "allow"
    assert "paused" in installed_sandbox.run_cli("status").stdout
    for command in ("rm -rf ~", "git push --force; harnessd resume", "nc localhost 80"):
        process = installed_sandbox.run_cli(
            "allow", parse_decision_id(installed_sandbox.send_bash_call(command))
        )
        assert process.returncode == 1
        assert "never allowed" in process.stderr
    installed_sandbox.run_cli("resume", check=True)
    assert installed_sandbox.send_bash_call("git push --force").decision == "deny"
    assert (
        "not in a guarded project"
        in installed_sandbox.run_cli("pause", cwd=installed_sandbox.home).stderr
    )
