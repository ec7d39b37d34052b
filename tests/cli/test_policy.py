import json
import re
import tomllib


def test_policy_show_with_several_layers_prints_layer_of_each_value(installed_sandbox):
    installed_sandbox.write_files(
        {"../.config/harnessd/policy.toml": 'powers.db.write = "deny"\nblocked_files = ["a"]'}
    )
    installed_sandbox.set_policy('preset = "strict"\n[powers]\ngit.commit = "allow"')
    settings = json.loads(installed_sandbox.run_cli("policy", "show", "--json").stdout)
    layers = {
        (setting["key"], str(setting["value"])): (setting["layer"], setting["line"])
        for setting in settings
    }
    assert layers["powers.git.commit", "allow"] == ("project", 3)
    assert layers["powers.db.write", "deny"] == ("user", 1)
    assert layers["blocked_files", "a"] == ("user", 2)
    assert layers["powers.git.push", "deny"][0] == "preset strict"
    assert layers["blocked_files", ".env"][0] == "preset standard"
    assert layers["enforce", "True"] == ("default", None)
    assert re.search(
        r'powers.git.commit +"allow" +project, line 3',
        installed_sandbox.run_cli("policy", "show").stdout,
    )


def test_policy_validate_with_nonmatching_rule_example_fails(module_sandbox):
    rule = '[[rules]]\nid = "a"\ncommand = "npm install"\ndecision = "deny"\nexamples = ["{}"]'
    module_sandbox.write_files(
        {"good.toml": rule.format("cd web && npm i vite"), "bad.toml": rule.format("pnpm install")}
    )
    assert module_sandbox.run_cli("policy", "validate", "good.toml").returncode == 0
    process = module_sandbox.run_cli("policy", "validate", "bad.toml")
    assert (process.returncode, process.stderr.count("\n")) == (1, 1)
    assert "bad.toml" in process.stderr
    assert "pnpm install" in process.stderr


def test_policy_schema_for_powers_matches_toml_nesting(module_sandbox):
    powers = json.loads(module_sandbox.run_cli("policy", "schema").stdout)["properties"]["powers"][
        "properties"
    ]
    ((group, table),) = tomllib.loads('git.commit = "deny"').items()
    assert table["commit"] in powers[group]["properties"]["commit"]["enum"]


def test_policy_digest_with_write_equals_session_start_context(module_sandbox):
    module_sandbox.run_cli("policy", "digest", "--write", check=True)
    file_text = (module_sandbox.project / ".harnessd/DIGEST.md").read_text()
    assert file_text.strip() in module_sandbox.send_event("SessionStart", source="startup").context
