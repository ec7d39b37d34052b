"""The `harnessd diff` command."""

import json

import pytest

from tests.support.sample_project import PRIVATE_KEY_CONTENT, SECRET

TOKEN = "ghp_" + "a1B2c3D4e5F6" * 3
PASSWORD = "q7Zp2Lw9Xr4Tn8Vb"


def list_changed_names(agent, *args):
    output = agent.sandbox.run_cli("diff", "--json", *args, check=True).stdout
    return [change["name"] for change in json.loads(output)["changes"]]


def test_diff_with_selection_covers_turn_call_session_or_paths(agent):
    assert "No turn has a checkpoint" in agent.sandbox.run_cli("diff").stderr
    agent.start_turn()
    agent.write_file("README.md", "# App\nUsage.")
    agent.start_turn()
    agent.run_command("rm notes.txt")
    agent.sandbox.write_files({"user.txt": "the user's own\n"})
    agent.run_command("echo new > src/new.py")
    first_turn_id = agent.query_json("rewind", "--list")[1]["id"]
    call_id = agent.query_json("undo", "--list")[0]["id"]

    assert list_changed_names(agent) == ["notes.txt", "src/new.py"]
    assert list_changed_names(agent, first_turn_id) == ["README.md"]
    assert list_changed_names(agent, call_id) == ["notes.txt"]
    assert list_changed_names(agent, "--session") == ["README.md", "notes.txt", "src/new.py"]
    assert list_changed_names(agent, "--", "src") == ["src/new.py"]
    assert list_changed_names(agent, call_id, "--", "src") == []
    assert agent.query_json("diff", first_turn_id)["diff"] == (
        "--- a/README.md\n+++ b/README.md\n@@ -1 +1,2 @@\n # App\n+Usage.\n"
        "\\ No newline at end of file\n"
    )
    output = agent.sandbox.run_cli(
        "diff", "--", "app.py", "new.py", cwd=agent.sandbox.project / "src"
    ).stdout
    assert "created      src/new.py\n--- /dev/null\n+++ b/src/new.py\n@@ -0,0 +1 @@\n+new" in output
    assert "Put `--` before paths" in agent.sandbox.run_cli("diff", "notes.txt").stderr


@pytest.mark.parametrize(
    "script",
    [
        "cat README.md .env > both.txt; rm .env .env.local",
        "echo OTHER=short >> .env; ln .env hard.txt; ln -s .env soft.txt",
        "mv certs/server.key key.txt; mv .env env.txt",
        "cp certs/server.key key.txt; sed 's/.*=//' .env > values.txt",
        f"echo {TOKEN} >> README.md; printf '\\033]0;title\\a\\n' > \"$(printf 'a\\033[2Jb')\"",
    ],
)
def test_diff_with_secrets_or_escapes_prints_neither(agent, script):
    agent.sandbox.write_files({".env": f"API_TOKEN={SECRET}\nDB_PASSWORD={PASSWORD}\n"})
    agent.start_turn()
    agent.run_unknown_program(script)
    # The user removes the secrets afterwards, so only the checkpoints identify them.
    agent.sandbox.run_command("rm", "-f", ".env", ".env.local", "certs/server.key")
    for output in (agent.sandbox.run_cli("diff").stdout, agent.invoke_cli("diff", "--json")):
        assert "+++" in output
        for text in (SECRET, PASSWORD, TOKEN, PRIVATE_KEY_CONTENT.strip(), "short", "\x1b", "\a"):
            assert text not in output


def test_diff_with_only_token_replaced_says_so(agent):
    agent.sandbox.write_files({"config.txt": f"{TOKEN}\n"})
    agent.run_unknown_program("sed -i.old s/a1/z9/ config.txt; rm config.txt.old")
    assert "Only masked values changed." in agent.invoke_cli("diff")


def test_diff_with_target_of_blocked_link_changed_withholds_content(agent):
    sandbox = agent.sandbox
    sandbox.write_files({"config/values.txt": f"DB_PASSWORD={PASSWORD}\n"})
    (sandbox.project / ".env.production").symlink_to("config/values.txt")
    agent.start_turn()
    agent.run_unknown_program("echo PIN=4711 > config/values.txt")
    output = agent.invoke_cli("diff")
    assert "+++ b/config/values.txt" in output
    assert PASSWORD not in output
    assert "PIN" not in output
