import json

from tests.support.decision_ids import parse_decision_id


def test_why_after_deny_prints_policy_line_and_edit_that_allows_call(installed_sandbox):
    policy = '# ours\n\n[powers]\ngit.commit = "deny"\n'
    installed_sandbox.set_policy(policy)
    decision_id = parse_decision_id(installed_sandbox.send_bash_call("git commit -am wip"))
    installed_sandbox.send_bash_call("ls")
    output = installed_sandbox.run_cli("why", check=True).stdout
    assert decision_id in output
    assert f"{installed_sandbox.project}/.harnessd/policy.toml:4" in output
    (cause,) = json.loads(installed_sandbox.run_cli("why", decision_id, "--json").stdout)["causes"]
    installed_sandbox.set_policy(policy + cause["edit"])
    assert installed_sandbox.send_bash_call("git commit -am wip").decision == "allow"
    assert "No decision has the id" in installed_sandbox.run_cli("why", "00000000").stderr


def test_why_with_blocked_file_prints_line_of_list_entry(installed_sandbox):
    installed_sandbox.set_policy('blocked_files = [\n  "notes.txt",\n  "other.txt",\n]\n')
    installed_sandbox.send_bash_call("cat notes.txt")
    assert "policy.toml:2" in installed_sandbox.run_cli("why").stdout
