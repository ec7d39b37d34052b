import json


def build_transcript(sandbox, *calls):
    def format_line(name, tool_input):
        block = {"type": "tool_use", "id": "t", "name": name, "input": tool_input}
        return json.dumps(
            {"type": "assistant", "cwd": str(sandbox.project), "message": {"content": [block]}}
        )

    return "\n".join(['{"type": "user"}', "half a li", *(format_line(*call) for call in calls)])


def read_all_files(sandbox):
    return {path: path.read_bytes() for path in sandbox.root.rglob("*") if path.is_file()}


def test_replay_before_install_reports_decisions_and_writes_nothing(sandbox):
    commands = ["ls"] * 450 + ["cat .env", "rm notes.txt", "rm notes.txt", "git commit -am x"]
    calls = [("Bash", {"command": command}) for command in commands]
    sandbox.write_files(
        {
            "../.claude/projects/p/one.jsonl": build_transcript(sandbox, *calls, ("Read", {})),
            "../.claude/projects/p/one/subagents/a.jsonl": build_transcript(
                sandbox, ("Read", {"file_path": ".env"})
            ),
            "../tried.toml": 'powers.git.commit = "ask"\npowers.files.lose_work = "allow"',
        }
    )
    initial_files = read_all_files(sandbox)
    result = json.loads(sandbox.run_cli("replay", "--json", cwd=sandbox.home, check=True).stdout)
    assert result["decisions"] == {"allow": 451, "deny": 2, "ask": 2}
    assert result["stopped"]["counts"] == {"deny secrets.read": 2, "ask files.lose_work": 2}
    assert result["malformed"] == 1

    candidate_result = json.loads(
        sandbox.run_cli("replay", "--json", "--policy", "../tried.toml", check=True).stdout
    )
    assert candidate_result["differences"]["counts"] == {
        "ask -> allow files.lose_work": 2,
        "allow -> ask git.commit": 1,
    }
    assert "rm notes.txt" in sandbox.run_cli("replay", "../.claude/projects/p/one.jsonl").stdout
    assert read_all_files(sandbox) == initial_files


def test_replay_without_tool_calls_fails(sandbox):
    assert "does not exist" in sandbox.run_cli("replay").stderr
    process = sandbox.run_cli("replay", "README.md")
    assert process.returncode == 1
    assert "no tool calls" in process.stderr
