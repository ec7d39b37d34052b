import json

from tests.support.simulated_agent import FAILING_TEST_OUTPUT, PASSING_TEST_OUTPUT, SimulatedAgent

POLICY = '[[rules]]\nid = "idle"\ncommand = "yarn"\ndecision = "deny"\n'


def test_report_counts_outcomes_and_lists_unused_rules(installed_sandbox):
    agent = SimulatedAgent(installed_sandbox, POLICY)
    agent.send_prompt()
    agent.simulate_write("src/new.py")
    agent.simulate_bash("pytest", FAILING_TEST_OUTPUT, exit_code=1)
    agent.send_stop("Tests pass.")
    agent.simulate_bash("pytest", PASSING_TEST_OUTPUT)
    agent.send_bash_call("ls")
    agent.send_bash_call("cat .env")
    agent.send_bash_call("rm -r drafts")
    agent.simulate_bash("rm -r drafts")  # the user confirmed the call
    agent.record_token_usage(700)
    agent.send_stop()
    other_agent = SimulatedAgent(installed_sandbox)
    other_agent.record_token_usage(50)
    other_agent.send_stop()

    report = json.loads(installed_sandbox.run_cli("report", "--json", check=True).stdout)
    assert report["calls"] == {
        "attempted": 7,
        "executed": 3,
        "partial": 1,
        "skipped": 1,
        "blocked": 2,
    }
    assert (report["sessions"], report["tokens"], report["files_changed"]) == (2, 750, 1)
    assert report["verified"] == {"tasks": 0, "test_runs": 1, "checks": 0}
    rules = {
        row["rule"]: (row["fired"], row["stopped"], row["overridden"]) for row in report["rules"]
    }
    assert rules["files.lose_work"] == (2, 1, 1) and rules["gates.claims"] == (1, 1, 0)
    assert rules["rules.idle"] == rules["gates.leaks"] == (0, 0, 0)
    assert (
        "1, 0s of work, 50 tokens"
        in installed_sandbox.run_cli(
            "report", "--session", other_agent.session_id, "--since", "1h"
        ).stdout
    )
