from pathlib import Path

import pytest

from harnessd.evaluation.policy_loader import build_preset_policy
from harnessd.model.powers import POWERS
from harnessd.policy.layers import parse_layer, read_optional_text
from harnessd.policy.merge import (
    apply_stricter_changes,
    list_relaxations,
    merge_layers,
    prepend_presets,
)
from harnessd.support.errors import HarnessError


def parse_test_layer(text, name="project"):
    return parse_layer(name, Path("policy.toml"), text)


def build_policy(*texts):
    return merge_layers(prepend_presets([parse_test_layer(text) for text in texts]))


@pytest.mark.parametrize("preset", ["standard", "strict", "unattended", "read-only"])
def test_preset_sets_every_power(preset):
    assert set(build_preset_policy(preset).powers) == set(POWERS)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "\nblocked_file = []",
            "policy.toml:2: unknown key `blocked_file`. Did you mean `blocked_files`?",
        ),
        (
            '[powers]\n\ngit.comit = "deny"',
            ":3: unknown key `powers.git.comit`. Did you mean `git.commit`?",
        ),
        (
            '[powers]\ngit.commit = "never"',
            ":2: `powers.git.commit`: Input should be 'allow', 'ask' or 'deny'",
        ),
        ('[powers]\nblocked_files = ["a"]', "belongs at the top of the file"),
        (
            '[[rules]]\nid = "a"\ntool = "x"\ndecision = "ask"\n[[rules]]\nid = "b"\ncomand = "x"',
            ":7: unknown key",
        ),
        ('[[rules]]\nid = "a"\ndecision = "ask"', ":1: `rules.0`: a rule needs either"),
        ('[[rules]]\nid = "a"\ntool = "x"\ndecision = "ask"\n' * 2, "2 rules have the id `a`"),
        ('preset = "standard"\nenforce = tru', ":2: not valid TOML"),
        ('blocked_files = ".env"', ":1: `blocked_files`: Input should be a valid list"),
        ('writable_paths = ["a\\u0000"]', "cannot contain a NUL character"),
        ("version = 2", ":1: `version`"),
    ],
)
def test_parse_layer_invalid_policy_reports_error_and_line(text, message):
    with pytest.raises(HarnessError) as raised:
        parse_test_layer(text)
    assert message in str(raised.value)


def test_policy_file_accepts_bom_crlf_and_mixed_case_but_not_utf16(tmp_path):
    path = tmp_path / "policy.toml"
    path.write_bytes(b'\xef\xbb\xbfpreset = "Strict"\r\n[powers]\r\n"git.commit" = " ALLOW"\r\n')
    assert build_policy(read_optional_text(path)) == build_policy(
        'preset = "strict"\npowers.git.commit = "allow"'
    )
    path.write_text('preset = "strict"', encoding="utf-16")
    with pytest.raises(HarnessError, match="Save it as UTF-8"):
        read_optional_text(path)


def test_merge_layers_project_overrides_user_overrides_preset():
    rule = '[[rules]]\nid = "a"\ntool = "x"\ndecision = "{}"'
    merged = build_policy(
        'preset = "strict"\nblocked_files = ["a"]\npowers.git.push = "ask"\n'
        'powers.db.write = "ask"\n' + rule.format("ask"),
        'blocked_files = ["b"]\npowers.git.push = "allow"\n' + rule.format("deny"),
    )
    assert [merged.powers[name] for name in ("git.push", "db.write", "git.commit")] == [
        "allow",
        "ask",
        "deny",
    ]
    assert merged.blocked_files == [*build_preset_policy("strict").blocked_files, "a", "b"]
    assert [rule.decision for rule in merged.rules] == ["deny"]


@pytest.mark.parametrize(
    "text",
    [
        "enforce = false",
        "auto_approve = true",
        'blocked_files = ["!.env"]',
        'writable_paths = ["~"]',
        'disposable = ["*"]',
        'allowed_hosts = ["example.com"]',
        'powers.git.force_push = "ask"',
        "scripts.wipe = true",
        '[[rules]]\nid = "a"\ncommand = "rm"\ndecision = "allow"',
    ],
)
def test_untrusted_relaxation_is_withheld_and_its_reversal_applies(text):
    assert apply_stricter_changes(build_policy(""), build_policy(text)) == build_policy("")
    assert len(list_relaxations(build_policy(""), build_policy(text))) == 1
    assert apply_stricter_changes(build_policy(text), build_policy("")) == build_policy("")
    assert not list_relaxations(build_policy(text), build_policy(""))


@pytest.mark.parametrize(
    "text",
    [
        'preset = "strict"',
        'preset = "unattended"',
        'denylist = ["ssh"]',
        "scripts.test = false",
        '[[rules]]\nid = "a"\ncommand = "rm"\ndecision = "deny"',
    ],
)
def test_untrusted_restriction_applies_and_its_removal_is_withheld(text):
    assert apply_stricter_changes(build_policy(""), build_policy(text)) == build_policy(text)
    assert list_relaxations(build_policy(text), build_policy(""))
