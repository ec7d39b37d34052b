"""Provider selection and output parsing. Detection sees only a PATH that the test built."""

import json
import time

import pytest

from harnessd.runner.output_parser import AgentOutputParser
from harnessd.runner.providers import BUILTIN_PROVIDERS, SessionRequest, select_provider
from harnessd.support.errors import HarnessError
from tests.support.tasks import create_project_sandbox, write_tasks

SESSION_REQUEST = SessionRequest("/p", "the prompt", "/tmp/f", "coding", 2)


def build_env_with_executables(directory, *names, body="exit 0"):
    for name in names:
        (directory / name).write_text(f"#!/bin/sh\n{body}\n")
        (directory / name).chmod(0o755)
    return {"PATH": str(directory)}


def test_select_provider_with_explicit_choice_overrides_installed_agents(tmp_path):
    env = build_env_with_executables(tmp_path, "codex", "gemini", "my-opencode")
    assert select_provider(None, env).name == "codex"
    env["OPENCODE_BIN"] = "my-opencode"
    assert select_provider(None, env).program == str(tmp_path / "my-opencode")
    env["HARNESS_AI_COMMAND"] = "x"
    assert select_provider(None, env).name == "custom"
    env["HARNESS_PROVIDER"] = "Gemini"
    assert (select_provider(None, env).name, select_provider("codex", env).name) == (
        "gemini",
        "codex",
    )


@pytest.mark.parametrize(
    ("choice", "expected_message"),
    [
        (None, "No agent"),
        ("claude", "CLAUDE_BIN"),
        ("custom", "not set"),
        ("x.sh", "not an executable"),
    ],
)
def test_select_provider_with_missing_agent_raises_specific_error(
    tmp_path, choice, expected_message
):
    with pytest.raises(HarnessError, match=expected_message):
        select_provider(choice, build_env_with_executables(tmp_path))


@pytest.mark.parametrize(
    ("name", "env", "expected_arguments"),
    [
        (
            "codex",
            {"CODEX_MODEL": "m", "CODEX_SKIP_GIT_REPO_CHECK": "1", "CODEX_EXTRA_ARGS": "-c 'a b'"},
            "--ask-for-approval|never|exec|--json|--cd|/p|--sandbox|workspace-write|--model|m"
            "|--skip-git-repo-check|-c|a b|-",
        ),
        ("kiro-cli", {}, "chat|--no-interactive|--trust-all-tools|the prompt"),
        (
            "kiro-cli",
            {"KIRO_TRUST_TOOLS": "read"},
            "chat|--no-interactive|--trust-tools|read|the prompt",
        ),
        (
            "opencode",
            {"OPENCODE_PASSWORD": "pw", "OPENCODE_AGENT": "a"},
            "run|--auto|--format|json|--dir|/p|--agent|a",
        ),
    ],
)
def test_launch_command_with_provider_variables_includes_their_arguments(
    name, env, expected_arguments
):
    assert (
        "|".join(BUILTIN_PROVIDERS[name].build_launch_command(SESSION_REQUEST, env).argv[1:])
        == expected_arguments
    )


def test_custom_provider_with_shell_characters_in_path_treats_it_as_literal():
    with create_project_sandbox('it\'s a $(touch pwned) "dir"') as sandbox:
        write_tasks(sandbox, "grep -q 'coding 1' out && grep -q T1 copy")
        template = (
            "cd {{TARGET}} && cp '{{PROMPT_FILE}}' copy && "
            """sh -c 'echo {{SESSION_KIND}} {{SESSION_NUM}} > "{{TARGET}}/out"'"""
        )
        process = sandbox.run_cli(
            "run", "--provider", "custom", env={"HARNESS_AI_COMMAND": template}
        )
        assert (process.returncode, list(sandbox.root.rglob("pwned"))) == (0, []), process.stdout


def test_run_without_hook_events_fails_unless_unguarded(sandbox):
    write_tasks(sandbox, "test -f T1")
    build_env_with_executables(sandbox.root / "bin", "claude", body="touch T1")
    env = {"CLAUDE_BIN": str(sandbox.root / "bin/claude")}
    assert "harnessd install" in sandbox.run_cli("run", "--provider", "claude", env=env).stderr
    process = sandbox.install_harnessd().run_cli("run", "--provider", "claude", env=env)
    assert (process.returncode, "no event" in process.stderr) == (1, True)
    assert sandbox.run_cli("run", "--provider", "claude", "--unguarded", env=env).returncode == 0


def parse_output_lines(*lines):
    """Return a parser that was fed `lines` (text or JSON values) in 7-byte chunks."""
    parser = AgentOutputParser()
    data = "".join(
        (line if isinstance(line, str) else json.dumps(line)) + "\n" for line in lines
    ).encode()
    for offset in range(0, len(data), 7):
        parser.feed_chunk(data[offset : offset + 7])
    return parser


def test_token_count_for_each_host_sums_uncached_input_and_output():
    usage = {"input_tokens": 5, "cache_read_input_tokens": 900, "output_tokens": 2}
    assert (
        parse_output_lines(
            *[{"type": "assistant", "message": {"id": "a", "usage": usage}}] * 2
        ).token_count
        == 7
    )
    step = {
        "type": "step_finish",
        "part": {"tokens": {"input": 5, "output": 2, "cache": {"read": 9, "write": 1}}},
    }
    assert (
        parse_output_lines(step, "[1]", {"type": "turn.completed", "usage": None}, step).token_count
        == 16
    )
    assert (
        parse_output_lines(
            {"type": "result", "stats": {"input_tokens": 9, "cached": 4, "output_tokens": 2}}
        ).token_count
        == 7
    )


def test_retry_delay_for_agent_output_detects_only_rate_limit_errors():
    assert (
        parse_output_lines(
            {"type": "result", "is_error": True, "result": "API Error: 429 rate_limit_error"}
        ).find_retry_delay_seconds()
        == 0
    )
    assert (
        parse_output_lines(
            {"type": "error", "message": "Rate limit reached. Try again in 2m."}
        ).find_retry_delay_seconds()
        == 120
    )
    info = {"status": "rejected", "resetsAt": int(time.time()) + 5000}
    assert (
        4000
        < parse_output_lines(
            {"type": "rate_limit_event", "rate_limit_info": info}
        ).find_retry_delay_seconds()
        <= 5000
    )
    assert (
        parse_output_lines(
            {"type": "user", "text": "429 Too Many Requests"}, "adding a rate limiter", "Segfault"
        ).find_retry_delay_seconds()
        is None
    )
