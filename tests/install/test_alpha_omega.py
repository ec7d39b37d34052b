import json
import tomllib

import pytest

from harnessd.install import alpha_omega_keys
from harnessd.policy.layers import flatten_table
from harnessd.support.errors import HarnessError
from tests.support.install import invoke_cli

CONFIG_FILE = ".alpha-omega/config.json"


def build_boolean_table(true_keys="", false_keys=""):
    return dict.fromkeys(true_keys.split(), True) | dict.fromkeys(false_keys.split(), False)


DEFAULT_ACTIONS = {
    "power_git": build_boolean_table("create_branch switch_branch", "commit push"),
    "power_files": build_boolean_table("read write edit", "delete"),
    "power_execution": build_boolean_table(
        "read_only_search run_tests build install_dependencies",
        "mutating_fs network_egress db_write vcs_write",
    )
    | {"_model": "A comment.", "denylist": ["rm -rf", "dd", "DELETE FROM", "git clean"]},
    "power_network": build_boolean_table(false_keys="fetch web_search"),
    "power_deploy": build_boolean_table(false_keys="deploy_staging deploy_production rollback"),
}
FULL_CONFIG = {
    "name": "alpha-omega",
    "version": "1.0.0",
    "ai_org": "claude",
    "language": "es",
    "language_policy": "force_config",
    "_language_policy": "A comment.",
    "switch": build_boolean_table("metrics feature_registry", "meta_prompting")
    | {"stacks": ["nestjs"], "neurons": ["judge"]},
    "mcp": {"servers": ["Docs"], "message": "Ask the team."},
    "blocked_files": [".env", "prod.yml"],
    "templates": {"files": ["specs/TEMPLATE.md"], "rule": "Prose."},
    "scripts": build_boolean_table("test", "lint metrics") | {"_authority": "A comment."},
    "budget": {
        "session_tokens": 24000,
        "tier_tokens": {"T1": 512, "T3+": 16384},
        "max_active_neurons": 3,
    },
    "actions": DEFAULT_ACTIONS,
    "writable_paths": ["~/notes"],
    "gate": {
        "enforce": True,
        "protected_paths": ["schema.sql"],
        "approval": {"required_for": "always", "scope": "prompt"},
        "consolidate_on_stop": False,
        "remind_each_prompt": True,
    },
    "color": "blue",
}


def convert_config_via_install(sandbox, config, *args):
    sandbox.write_files({CONFIG_FILE: json.dumps(config) if isinstance(config, dict) else config})
    output = invoke_cli(sandbox, "install", "--no-hooks", *args)
    policy = tomllib.loads((sandbox.project / ".harnessd/policy.toml").read_text())
    invoke_cli(sandbox, "uninstall", "--yes")
    return policy, output


def test_conversion_converts_or_reports_every_key(empty_sandbox):
    policy, output = convert_config_via_install(empty_sandbox, FULL_CONFIG)
    assert policy["preset"] == "strict" and "powers" not in policy
    assert policy["blocked_files"] == [".env", "prod.yml"]
    assert policy["denylist"] == DEFAULT_ACTIONS["power_execution"]["denylist"]
    assert policy["mcp"] == FULL_CONFIG["mcp"]
    assert policy["scripts"] == build_boolean_table(
        "scripts/test.js", "scripts/lint-patterns.js scripts/metrics.js"
    )
    assert policy["gates"] == {
        "approval": {
            "mode": "off",
            "required_for": "always",
            "scope": "prompt",
            "remind_each_prompt": True,
        },
        "budget": {
            "mode": "warn",
            "session_tokens": 24000,
            "tier_tokens": {"T1": 512, "T3+": 16384},
        },
        "consolidate": {"mode": "off"},
    }
    assert (
        "(unknown key): color." in output
        and "`switch.metrics` is on while `scripts.metrics` is off" in output
    )
    assert "_authority" not in output

    written = dict(flatten_table(policy))
    for key, value in flatten_table(FULL_CONFIG):
        if target := alpha_omega_keys.RENAMED_KEYS.get(key):
            assert written.get(target) == value or key in output


@pytest.mark.parametrize(
    ("actions", "powers", "note"),
    [
        (
            {"power_git": build_boolean_table("commit push")},
            {"git.commit": "allow", "git.push": "allow", "git.publish": "ask"},
            "",
        ),
        (
            {
                "power_git": build_boolean_table("commit"),
                "power_execution": build_boolean_table(false_keys="vcs_write"),
            },
            {},
            "`git.commit` is denied",
        ),
        (
            {
                "power_execution": build_boolean_table(false_keys="tests"),
                "power_deploy": build_boolean_table("staging"),
            },
            {"run.tests": "deny", "deploy.staging": "ask"},
            "",
        ),
        (
            {"power_execution": build_boolean_table(false_keys="bash")},
            dict.fromkeys(["run.tests", "run.build", "run.install", "run.unknown"], "deny"),
            "",
        ),
        (
            {"power_git": {"commit": "maybe"}},
            {},
            "(neither true nor false): actions.power_git.commit",
        ),
    ],
)
def test_conversion_maps_actions_to_powers(empty_sandbox, actions, powers, note):
    policy, output = convert_config_via_install(empty_sandbox, {"actions": actions})
    assert policy.get("powers", {}) == powers and note in output


def test_conversion_accepts_bom_crlf_and_mixed_case(empty_sandbox):
    config = FULL_CONFIG | {
        "actions": {"power_git": build_boolean_table("commit", "create_branch")}
    }
    text = (
        json.dumps(config, indent=2).replace(": true", ': "True"').replace(": false", ': "FALSE"')
    )
    text = (
        text.replace('"claude"', '"Claude"')
        .replace("force_config", "Force_Config")
        .replace("always", "Always")
    )
    assert convert_config_via_install(
        empty_sandbox, "\ufeff" + text.replace("\n", "\r\n")
    ) == convert_config_via_install(empty_sandbox, config)


def test_install_fails_on_invalid_config_file(empty_sandbox):
    with pytest.raises(HarnessError, match=r"config\.json:1: not valid JSON"):
        convert_config_via_install(empty_sandbox, '{"name": "x",\n}')
    with pytest.raises(HarnessError, match="not UTF-8"):
        convert_config_via_install(empty_sandbox, '{"blocked_files": ["clé"]}'.encode("cp1252"))
    assert not (empty_sandbox.project / ".harnessd").exists()


def test_converted_policy_is_enforced(sandbox):
    sandbox.write_files(
        {CONFIG_FILE: json.dumps({"blocked_files": ["README.md"], "actions": DEFAULT_ACTIONS})}
    )
    sandbox.install_harnessd()
    decisions = {
        command: sandbox.send_bash_call(command).decision
        for command in ("git add src", "cat README.md", "rm -rf dist")
    }
    assert decisions == {"git add src": "allow", "cat README.md": "deny", "rm -rf dist": "deny"}
