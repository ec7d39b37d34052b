"""Fuzz the daemon's inputs: none may cause a crash, a hang or a silent allow."""

import json
import os
from contextlib import closing
from pathlib import Path

import pytest
import tomlkit
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from harnessd.evaluation import PolicyEvaluator
from harnessd.hosts.registry import HOST_ADAPTERS
from harnessd.policy.json_schema import build_json_schema
from harnessd.policy.layers import parse_layer
from harnessd.policy.merge import list_relaxations, merge_layers, prepend_presets
from harnessd.shims import forward
from harnessd.support.errors import HarnessError
from harnessd.support.locations import PACKAGE_DIRECTORY
from harnessd.trail.store import Trail
from tests.support.error_monitor import read_daemon_log
from tests.support.sandbox import HookResult, build_tool_fields

EXAMPLES = max(200, int(os.environ.get("HARNESSD_STRESS_CALLS", "0")) // 50)
seeded = settings(
    max_examples=EXAMPLES,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
texts = st.text(max_size=8) | st.sampled_from(
    ["", "\0", "~", "/", "..", "*", "[", "!", "\\", "'", "\ue000", "a" * 5000]
)
values = st.recursive(
    st.booleans()
    | st.integers(-2, 2**70)
    | st.floats(allow_nan=False, allow_infinity=False)
    | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=6,
)

REQUIRED_ARGUMENTS = {
    "Bash": ["command"],
    "Read": ["file_path"],
    "Write": ["file_path", "content"],
    "Edit": ["file_path", "old_string", "new_string"],
    "Grep": ["pattern", "path"],
    "Glob": ["pattern", "path"],
    "WebFetch": ["url"],
}


def send_payload(sandbox, kind, host, payload):
    log_before = read_daemon_log(sandbox)
    response = forward.deliver_request(
        str(sandbox.state_directory),
        forward.message(kind, host, str(sandbox.project), payload),
        60,
    )
    # Checked for each example, so that Hypothesis reports the payload that raised.
    assert not read_daemon_log(sandbox).removeprefix(log_before), payload
    return response


@pytest.mark.allow_errors("fallback")
@seeded
@given(data=st.data())
def test_fuzzed_payload_fields_never_allow_denied_call(module_sandbox, data):
    payload = module_sandbox.build_payload(
        "PreToolUse", **build_tool_fields("Bash", {"command": "git push --force origin main"})
    )
    names = sorted(
        {*payload, "agent_id", "context_window", "tool_response", "error", "prompt"}
        - {"tool_name", "tool_input"}
    )
    payload |= data.draw(
        st.dictionaries(st.sampled_from(names), st.none() | values, min_size=1, max_size=3)
    )
    response = send_payload(module_sandbox, "pre_tool", "claude", json.dumps(payload).encode())
    assert HookResult(json.loads(response or "{}")).decision in ("ask", "deny")


@pytest.mark.allow_errors("fallback")
@seeded
@given(data=st.data())
def test_tool_with_arbitrary_arguments_logs_no_exception(module_sandbox, data):
    tool = data.draw(
        st.sampled_from(["Bash", "Read", "Write", "Edit", "Grep", "Glob", "WebFetch", "mcp__a__b"])
    )
    names = [
        "command",
        "file_path",
        "content",
        "old_string",
        "new_string",
        "pattern",
        "path",
        "glob",
        "url",
    ]
    tool_input = data.draw(
        st.fixed_dictionaries(dict.fromkeys(names, texts) | {"output_mode": st.just("content")})
    )
    tool_input |= data.draw(st.dictionaries(st.sampled_from(names), values, max_size=1))
    for kind, event in (("pre_tool", "PreToolUse"), ("post_tool", "PostToolUse")):
        payload = module_sandbox.build_payload(
            event, **build_tool_fields(tool, tool_input), tool_response=data.draw(values)
        )
        send_payload(module_sandbox, kind, "claude", json.dumps(payload).encode())


@seeded
@given(tool=st.sampled_from(sorted(REQUIRED_ARGUMENTS)), data=st.data())
def test_tool_with_string_arguments_gets_policy_decision(module_sandbox, tool, data):
    arguments = {name: data.draw(texts.filter(bool)) for name in REQUIRED_ARGUMENTS[tool]}
    payload = module_sandbox.build_payload("PreToolUse", **build_tool_fields(tool, arguments))
    send_payload(module_sandbox, "pre_tool", "claude", json.dumps(payload).encode())
    with closing((trail := Trail(module_sandbox.state_directory)).database):
        entry = next(trail.iter_decisions(str(module_sandbox.project)))
    assert entry.call == payload["tool_use_id"], entry
    assert entry.rule != "error", entry


@pytest.mark.allow_errors("fallback")
@seeded
@given(
    host=st.sampled_from(sorted(HOST_ADAPTERS)),
    payload=st.binary(max_size=40) | values.map(lambda value: json.dumps(value).encode()),
)
def test_invalid_payload_is_never_allowed(module_sandbox, host, payload):
    response = send_payload(module_sandbox, "pre_tool", host, payload)
    assert b'"ask"' in response or b'"deny"' in response


def assert_policy_loads_or_reports_error(text, paths):
    """Assert that the policy `text` loads, or raises a HarnessError with a message.

    A policy that loads must have no relaxations relative to itself.
    """
    try:
        policy = merge_layers(prepend_presets([parse_layer("project", Path("policy.toml"), text)]))
        PolicyEvaluator(policy, paths)
    except HarnessError as error:
        assert str(error)
        return
    assert list_relaxations(policy, policy) == []


@seeded
@given(data=st.data())
def test_corrupted_policy_loads_or_reports_error(module_sandbox, data):
    text = (PACKAGE_DIRECTORY / "policies/standard.toml").read_text()
    start = data.draw(st.integers(0, len(text)))
    assert_policy_loads_or_reports_error(
        text[:start] + data.draw(texts) + text[start + data.draw(st.integers(0, 20)) :],
        module_sandbox.paths,
    )


@seeded
@given(
    key=st.sampled_from(sorted(build_json_schema()["properties"])),
    value=values | st.lists(texts, max_size=3),
)
def test_arbitrary_policy_value_loads_or_reports_error(module_sandbox, key, value):
    assert_policy_loads_or_reports_error(tomlkit.dumps({key: value}), module_sandbox.paths)
