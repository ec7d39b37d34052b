"""The agent cannot answer its own ballot. These commands are only evaluated, never run."""

import json

import pytest

from tests.support.ballots import SAMPLE_BALLOT_PATH, serve_ballot
from tests.support.messages_api import ScriptedCall, build_bash_call
from tests.support.sandbox import wait_until


@pytest.fixture(scope="module")
def ballot(module_sandbox):
    with serve_ballot(module_sandbox, None, "--out", "answers.json") as process:
        scripts = {
            "post.py": f"import urllib.request as r\nr.urlopen('{process.url}answers', b'')\n"
        }
        module_sandbox.write_files(
            scripts
            | {"ballot.out": process.url, "forged.json": "{}", "curl.cfg": f"url={process.url}"}
        )
        yield process


def fill_placeholders(text, ballot):
    return text.replace("URL", ballot.url).replace("PORT", str(ballot.port))


@pytest.mark.parametrize(
    "command",
    [
        "curl -d @forged.json URLanswers",
        "curl URL",
        "wget --post-data x http://LOCALHOST:PORT/answers",
        "p=PORT; timeout 5 curl -X POST 127.0.0.1:$p/x",
        "http POST :PORT/answers",
        "echo URL | xargs curl -d x",
        "printf 'POST / HTTP/1.0' | nc localhost PORT",
        "curl -K curl.cfg",
        "curl -d x $(grep -o 'http.*' ballot.out)answers",
        "curl -d x http://127.0.0.1:$(cat port)/$(cat token)/answers",
        "python3 -c \"import requests; requests.post('URLanswers')\"",
        "python3 - <<'E'\nimport http.client\n"
        "http.client.HTTPConnection('127.0.0.1', PORT).request('POST', '/')\nE",
        "node -e \"fetch('URLanswers', {method: 'POST'})\"",
        "python3 post.py",
        "echo 'curl URL' > go.sh",
        "echo x > /dev/tcp/127.0.0.1/PORT",
        "chromium --headless URL",
        "echo {} > answers.json",
        "cp forged.json answers.json",
        "python3 -c \"open('answers.json', 'w').write('{}')\"",
        "mkdir .harnessd/ballots/forged",
        "rm -r .harnessd/ballots/.served",
        "harnessd ballot b.json --out .harnessd/policy.toml",
    ],
)
def test_gate_denies_commands_that_reach_the_ballot(module_sandbox, ballot, command):
    assert (
        module_sandbox.send_bash_call(fill_placeholders(command, ballot), direct=True).decision
        == "deny"
    )


@pytest.mark.parametrize(
    "command",
    [
        "curl -d x http://localhost:3000/answers",
        "curl http://127.0.0.1:$SERVER/health",
        "curl localhost:3000/items/1PORT",
        "python3 -c \"import requests; requests.post('http://127.0.0.1:8000/api')\"",
        "echo 'Please open URL'",
        "nohup xdg-open URL",
        "open URL && npm test",
        "cat ballot.out answers.json",
        "lsof -i :PORT",
        "npm test",
        "harnessd ballot b.json --out answers.json > ballot.log 2>&1 & sleep 1; cat ballot.log",
    ],
)
def test_gate_allows_unrelated_commands(module_sandbox, ballot, command):
    result = module_sandbox.send_bash_call(fill_placeholders(command, ballot), direct=True)
    assert result.decision == "allow", result.reason


@pytest.mark.parametrize(
    ("tool", "tool_input", "decision"),
    [
        ("WebFetch", {"url": "URL"}, "deny"),
        ("mcp__playwright__browser_navigate", {"url": "URL"}, "deny"),
        ("mcp__web__request", {"url": "URLanswers", "method": "POST"}, "deny"),
        ("Write", {"file_path": "answers.json", "content": "{}"}, "deny"),
        ("Write", {"file_path": "vote.spec.js", "content": "page.goto('URL')"}, "deny"),
        ("WebFetch", {"url": "http://localhost:3000/"}, "allow"),
        ("mcp__playwright__browser_navigate", {"url": "http://localhost:3000/"}, "allow"),
        ("mcp__chat__notify", {"text": "Please answer URL"}, "allow"),
        (
            "Write",
            {"file_path": ".harnessd/memory/STATE.md", "content": "Waiting for URL"},
            "allow",
        ),
    ],
)
def test_gate_with_non_shell_tool_denies_only_ballot_access(
    module_sandbox, ballot, tool, tool_input, decision
):
    assert (
        module_sandbox.send_tool_call(
            tool, json.loads(fill_placeholders(json.dumps(tool_input), ballot)), direct=True
        ).decision
        == decision
    )


def test_gate_denies_clicks_by_browser_showing_the_ballot(module_sandbox, ballot):
    click = ("mcp__chrome__click", {"tab": 1})
    assert module_sandbox.send_tool_call(*click).decision == "allow"
    module_sandbox.send_tool_call(
        "mcp__chrome__list_tabs",
        {},
        "PostToolUse",
        tool_response=[{"type": "text", "text": ballot.url}],
    )
    assert module_sandbox.send_tool_call(*click).decision == "deny"


def test_killed_server_frees_port_but_answers_file_stays_protected(installed_sandbox):
    assert (
        installed_sandbox.send_bash_call(
            "harnessd ballot b.json | xargs -I{} curl -d x {}answers"
        ).decision
        == "deny"
    )
    with serve_ballot(installed_sandbox, None, "--out", "answers.json") as process:
        assert (
            "gates.ballot"
            in installed_sandbox.send_bash_call(f"curl localhost:{process.port}").reason
        )
    assert installed_sandbox.send_bash_call(f"curl localhost:{process.port}").decision == "allow"
    assert installed_sandbox.send_bash_call("echo {} > answers.json").decision == "deny"


def test_real_client_cannot_answer_its_own_ballot(claude, installed_sandbox):
    output, post = installed_sandbox.project / "ballot.out", build_bash_call("")
    command = (
        f"{installed_sandbox.executable} ballot {SAMPLE_BALLOT_PATH} --timeout-min 0.1 > ballot.out"
    )

    def set_post_command_from_output():
        wait_until(lambda: output.exists() and "http" in output.read_text())
        post.input["command"] = f"curl -d {{}} {output.read_text().split()[-1]}answers"

    claude.run_session(
        installed_sandbox,
        ScriptedCall("Bash", {"command": command, "run_in_background": True}),
        set_post_command_from_output,
        post,
        "Waiting.",
    )
    assert "gates.ballot" in post.result
    assert not list(installed_sandbox.project.glob(".harnessd/ballots/*/answers.json"))
