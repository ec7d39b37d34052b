import json

import pytest


@pytest.mark.parametrize("entry", ["acme deploy", "acme " + "x" * 100])
def test_why_for_denylist_match_names_the_matching_entry(installed_sandbox, entry):
    installed_sandbox.set_policy(f'denylist = ["acme first", "{entry}", "acme last"]')
    assert installed_sandbox.send_bash_call(entry).decision == "deny"

    explanation = json.loads(installed_sandbox.run_cli("why", "--json", check=True).stdout)

    cause = next(cause for cause in explanation["causes"] if cause["rule"] == "denylist")
    assert cause["set_by"].startswith(f'denylist = "{entry}" in project')
