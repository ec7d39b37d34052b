import json

import pytest

from harnessd.credentials.redaction import MASK, mask_credentials
from harnessd.workspace.known_secrets import extract_secret_values
from tests.support.sample_project import SECRET
from tests.support.simulated_agent import SimulatedAgent, build_gate_policy

TOKEN = "ghp_" + "Zq7" * 12
KEY_BODY = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASC" * 2
PRIVATE_KEY = (
    f"-----BEGIN {'PRIVATE'} KEY-----\n{KEY_BODY}\n{KEY_BODY}\nQUJD\n-----END PRIVATE KEY-----"
)


@pytest.fixture
def agent(module_sandbox):
    return SimulatedAgent(module_sandbox, "")


def simulate_output_masking(agent, output):
    updated_output = agent.simulate_bash("./report", output).hook_specific_output.get(
        "updatedToolOutput"
    )
    return updated_output["stdout"] if updated_output else output


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        (f"token={TOKEN} ok", f"token={MASK} ok"),
        (f"using {SECRET}.", f"using {MASK}."),
        (f"\x1b[32m{TOKEN}\x1b[0m", f"\x1b[32m{MASK}\x1b[0m"),
        (f"-{TOKEN}\n+gone", f"-{MASK}\n+gone"),
        (f"?next=token%3D{TOKEN}", f"?next=token%3D{MASK}"),
        (json.dumps(f"a\n{TOKEN}"), f'"a\\n{MASK}"'),
        (f"{PRIVATE_KEY}\nthe next line stays", f"{MASK}\nthe next line stays"),
        (PRIVATE_KEY.partition("\nQUJD")[0] + "\ncut off here", f"{MASK}\ncut off here"),
    ],
)
def test_leaks_credential_in_output_is_masked(agent, output, expected):
    assert simulate_output_masking(agent, output) == expected


@pytest.mark.parametrize(
    "output",
    [
        "AKIAIOSFODNN7EXAMPLE ghp_" + "x" * 36,
        "sk-ant-your-api-key-goes-here task-" + "a1" * 20,
        'if line == "-----BEGIN PRIVATE KEY-----":\n    return parse the rest of this file as a '
        "key, then check it",
        "sk-ant-api03-test-key-for-unit-tests .sk-proj-dashboard-header-container {",
        "commit 2fd4e1c67a2d28fced849ee1bb76e7391b93eb12",
    ],
)
def test_leaks_example_token_or_plain_text_is_not_masked(agent, output):
    assert simulate_output_masking(agent, output) == output


def test_leaks_nested_blocked_file_masks_only_secret_values(agent):
    non_secret_values = {
        "DEBUG": "true",
        "PORT": "3000",
        "HOST": "localhost",
        "DB_PASSWORD": "postgres",
        "AUTH_DOMAIN": "app.firebaseapp.com",
        "CACHE_KEY_PREFIX": "myapp_dev",
        "AUTHOR": "Some One",
        "SECRET_KEY": "change-me-please",
        "TLS_KEY": "./certs/server.key",
        "SHARED_TOKEN": "local-dev-token",
    }
    lines = [f"{name}={value}" for name, value in non_secret_values.items()]
    lines += [
        'export STRIPE_SECRET="k3J9-fh27-Qp"',
        "DATABASE_URL=postgres://app:Tr0ub4dor3@db/app",
    ]
    agent.sandbox.write_files(
        {
            "apps/web/.env": "\ufeff" + "\r\n".join(lines),
            "apps/web/.env.example": "SHARED_TOKEN=local-dev-token\n",
        }
    )
    agent.send_prompt()
    text = " ".join(non_secret_values.values())
    assert (
        simulate_output_masking(agent, f"{text} k3J9-fh27-Qp Tr0ub4dor3") == f"{text} {MASK} {MASK}"
    )


@pytest.mark.parametrize(
    "line",
    [
        "SORT_KEY=created_at",
        "PARTITION_KEY=tenantId",
        "USE_AUTH=DISABLED",
        "MAX_TOKEN=1_000_000",
        "JWT_SECRET=development-secret",
        "DATABASE_URL=postgres://app:app_password@db/app",
        "IMAGE=registry/team1/backendservice2",
        "SENTRY_RELEASE=2fd4e1c67a2d28fced849ee1bb76e7391b93eb12",
    ],
)
def test_extract_secret_values_common_value_is_ignored(line):
    assert not extract_secret_values(line)


@pytest.mark.parametrize(
    ("line", "value"),
    [
        ("PASSWORD={}", "correct-horse-battery-staple"),
        ("TOKEN={}", "qwhdkzmvnxbtrpl"),
        ("SECRET={}", "8473629104857362910485"),
        ("AWS_SECRET_ACCESS_KEY={}", "/JalrXUtnFEMI/K7MDENG/bPxRfiCYQ8sk2Ld9wQ"),
        ("DSN=https://{}@errors.invalid/2", "9f8e7d6c5b4a39281706f5e4d3c2b1a0"),
        ("ALERTS=https://chat.invalid/api/webhooks/123/{}", "Ab3dEf9hIjK1mNoPqRsTuVwXyZ012345"),
    ],
)
def test_extract_secret_values_unusual_format_is_extracted(line, value):
    assert extract_secret_values(line.format(value)) == {value}


def test_leaks_mask_written_by_notebook_or_mcp_tool_is_denied(agent):
    cell = {"notebook_path": str(agent.sandbox.project / "study.ipynb")}
    assert (
        agent.send_tool_call("NotebookEdit", cell | {"new_source": f"key = '{MASK}'"}).decision
        == "deny"
    )
    assert (
        agent.send_tool_call("NotebookEdit", cell | {"new_source": f"key = '{TOKEN}'"}).decision
        == "ask"
    )
    assert (
        agent.send_tool_call(
            "mcp__files__write_file", {"path": "src/util.py", "content": MASK}
        ).decision
        == "deny"
    )
    assert agent.send_tool_call("mcp__files__search", {"text": MASK}).decision == "allow"


def test_leaks_write_to_tracked_notes_is_allowed(installed_sandbox):
    installed_sandbox.write_files({".harnessd/memory/STATE.md": ""})
    installed_sandbox.run_git("add", "--force", ".harnessd/memory/STATE.md")
    assert (
        SimulatedAgent(installed_sandbox)
        .send_write_call(".harnessd/memory/STATE.md", f"{TOKEN} {MASK}")
        .decision
        == "allow"
    )


def test_leaks_credential_as_object_key_is_masked(agent):
    assert agent.simulate_tool_call("mcp__vault__list", {}, {TOKEN: 1}).hook_specific_output[
        "updatedToolOutput"
    ] == {MASK: 1}


def test_leaks_masking_preserves_response_structure(agent):
    image = {"type": "image", "data": f"/{TOKEN}"}
    response = agent.simulate_tool_call(
        "mcp__vault__get", {}, [{"type": "text", "text": TOKEN, "n": 1}, image]
    )
    assert response.hook_specific_output["updatedToolOutput"] == [
        {"type": "text", "text": MASK, "n": 1},
        image,
    ]


def test_leaks_unmaskable_output_warns_user_and_is_not_stored(agent):
    assert (
        "Rotate it"
        in agent.simulate_bash(
            "./report", f"bad token {TOKEN} {SECRET}", exit_code=1
        ).system_message
    )
    agent.send_write_call("src/keys.py", f"A = '{TOKEN}'\nB = '{SECRET}'")
    files = [
        *agent.sandbox.state_directory.rglob("*"),
        agent.sandbox.project / ".harnessd/gate.log",
    ]
    stored = b"".join(path.read_bytes() for path in files if path.is_file())
    # A checkpoint holds exact copies of the dotenv files, which are the source of SECRET.
    for name in (".env", ".env.local"):
        stored = stored.replace((agent.sandbox.project / name).read_bytes(), b"")
    assert b"gates.leaks" in stored
    assert TOKEN.encode() not in stored
    assert SECRET.encode() not in stored


@pytest.mark.parametrize(
    ("command", "decision"),
    [
        (f"echo 'T = \"{TOKEN}\"' >> src/util.py", "ask"),
        (f"cat > src/new.py <<EOF\nT = '{SECRET}'\nEOF", "ask"),
        (f"sed -i 's/2/\"{TOKEN}\"/' src/util.py", "ask"),
        (f"echo {TOKEN} > /tmp/draft-of-key && cp /tmp/draft-of-key src/key.txt", "ask"),
        (f"echo {TOKEN} > data/ignored.txt", "allow"),
        (f"echo {TOKEN} > /tmp/token-for-a-test", "allow"),
        (f"curl -H 'Authorization: token {TOKEN}' -o out.json https://example.com", "allow"),
        (f"echo 'T={MASK}' > data/ignored.txt", "deny"),
        (f"grep -c '{MASK}' src/util.py", "allow"),
    ],
)
def test_leaks_shell_write_is_decided_by_content_and_destination(agent, command, decision):
    assert agent.send_bash_call(command).decision == decision


def test_leaks_credential_already_in_file_is_ignored(agent):
    agent.sandbox.write_files({"src/old.py": f"T = '{TOKEN}'\nM = '{MASK}'\nx = 1\n"})
    path = str(agent.sandbox.project / "src/old.py")
    assert (
        agent.send_tool_call(
            "Edit", {"file_path": path, "old_string": "x = 1", "new_string": "x = 2"}
        ).decision
        == "allow"
    )
    assert agent.send_write_call("src/old.py", f"T = '{MASK}'\nM = '{MASK}'\n").decision == "deny"


def test_leaks_warn_mode_reports_without_masking(module_sandbox):
    response = SimulatedAgent(
        module_sandbox, build_gate_policy("leaks", mode="warn")
    ).simulate_bash("./report", TOKEN)
    assert (
        "updatedToolOutput" not in response.hook_specific_output
        and "holds a credential" in response.context
    )


def test_mask_credentials_overlapping_secrets_become_one_mask():
    assert mask_credentials("<abcdefgh12345678>", ["abcdefgh1234", "gh12345678"]) == f"<{MASK}>"
