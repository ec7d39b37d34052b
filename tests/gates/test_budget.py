import json

from tests.support.simulated_agent import SimulatedAgent, build_gate_policy

AGENT_INPUT = {"description": "look", "prompt": "look"}


def test_budget_by_default_has_no_token_limit(module_sandbox):
    agent = SimulatedAgent(module_sandbox, build_gate_policy("budget"))
    agent.record_token_usage(10**9)
    assert agent.send_write_call("src/new.py").output == {}


def test_budget_session_limit_warns_once_then_allows_only_handoff(module_sandbox):
    agent = SimulatedAgent(
        module_sandbox, build_gate_policy("closeout", "budget", session_tokens=1000)
    )
    agent.record_token_usage(799, cached_tokens=50_000)
    assert not agent.simulate_write("src/new.py").context and not agent.send_bash_call("ls").context
    agent.record_token_usage(1)
    assert "800 of its 1,000" in agent.send_bash_call("ls").context
    assert not agent.send_bash_call("ls").context
    agent.record_token_usage(200)
    assert (
        agent.send_write_call("src/other.py").decision
        == agent.send_tool_call("Agent", AGENT_INPUT).decision
        == "deny"
    )
    assert agent.send_write_call(".harnessd/memory/HANDOFF.md").decision == "allow"
    assert agent.send_bash_call("git status; harnessd task list").decision == "allow"
    assert agent.send_stop("All tests pass.").decision == "allow"


def test_budget_warn_mode_reports_limit_once(module_sandbox):
    agent = SimulatedAgent(
        module_sandbox, build_gate_policy("budget", mode="warn", session_tokens=10)
    )
    agent.record_token_usage(50)
    first, second = agent.send_write_call("src/a.py"), agent.send_write_call("src/a.py")
    assert first.decision == "allow" and "50 of its 10" in first.context and not second.context


def test_budget_task_at_tier_limit_is_denied(installed_sandbox):
    agent = SimulatedAgent(
        installed_sandbox, build_gate_policy("budget", tier_tokens="{ t1 = 100 }")
    )
    agent.record_token_usage(5000)
    add_result = installed_sandbox.run_cli(
        "task", "add", "Small", "--accept", "false", "--tier", "T1", "--json", check=True
    )
    installed_sandbox.run_cli("task", "start", json.loads(add_result.stdout)["id"], check=True)
    assert agent.send_write_call("src/a.py").decision == "allow"
    agent.record_token_usage(100)
    assert "tier_tokens.T1" in agent.send_write_call("src/a.py").reason


def test_budget_subagent_violating_model_concurrency_or_count_is_denied(module_sandbox):
    agent = SimulatedAgent(
        module_sandbox,
        build_gate_policy(
            "budget", max_subagents=2, max_concurrent_subagents=1, subagent_models='["haiku"]'
        ),
    )
    haiku_input = AGENT_INPUT | {"model": "haiku"}
    assert "subagent_models" in agent.send_tool_call("Agent", AGENT_INPUT).reason
    assert (
        "subagent_models" in agent.send_tool_call("Agent", AGENT_INPUT | {"model": "opus"}).reason
    )
    agent.simulate_tool_call("Agent", haiku_input, {"status": "async_launched", "agentId": "a1"})
    agent.send_event("SubagentStop", agent_id="compaction", agent_type="")
    assert "max_concurrent_subagents" in agent.send_tool_call("Agent", haiku_input).reason
    agent.send_event("SubagentStop", agent_id="a1")
    agent.simulate_tool_call("Agent", haiku_input, {"status": "completed", "agentId": "a2"})
    assert "max_subagents" in agent.send_tool_call("Agent", haiku_input).reason


def test_budget_pending_subagent_counts_until_stop_event(module_sandbox):
    agent = SimulatedAgent(module_sandbox, build_gate_policy("budget", max_concurrent_subagents=1))
    assert [agent.send_tool_call("Agent", AGENT_INPUT).decision for _ in range(2)] == [
        "allow",
        "deny",
    ]
    agent.send_stop()
    assert agent.send_tool_call("Agent", AGENT_INPUT).decision == "allow"


def test_budget_interrupted_subagent_start_is_not_counted(module_sandbox):
    agent = SimulatedAgent(module_sandbox, build_gate_policy("budget", max_concurrent_subagents=1))
    agent.send_tool_call("Agent", AGENT_INPUT)
    agent.send_prompt()
    assert agent.send_tool_call("Agent", AGENT_INPUT).decision == "allow"


def test_budget_repeated_failure_is_denied_until_file_changes(module_sandbox):
    agent = SimulatedAgent(module_sandbox, build_gate_policy("budget"))
    for cause in ("no module a", "no module b", "no module c"):
        agent.simulate_bash("pytest", cause, exit_code=1)
    for seconds in (0.1, 0.25):
        agent.simulate_bash("cat src/util.py")
        agent.simulate_bash("pytest", f"no module c{seconds}", exit_code=1)
    assert "failed 3 times" in agent.send_bash_call("pytest").reason
    agent.simulate_write("src/util.py")
    assert agent.send_bash_call("pytest").decision == "allow"
