import json

from harnessd.trail import claude_transcript
from harnessd.trail.claude_transcript import TokenUsage, iter_tool_uses, read_token_usage


def build_assistant_line(message_id, output_tokens, **extra_fields):
    counts = {"input_tokens": 1, "cache_creation_input_tokens": 10, "cache_read_input_tokens": 1000}
    message = {"id": message_id, "usage": counts | {"output_tokens": output_tokens}}
    return json.dumps({"type": "assistant", "message": message} | extra_fields) + "\n"


def test_read_token_usage_counts_each_message_once_and_excludes_subagents_from_context(tmp_path):
    path = tmp_path / "s.jsonl"
    assert read_token_usage(path) == TokenUsage()
    invalid_lines = (
        '{"usage": broken\n["usage"]\n'
        '{"type":"user","message":{"usage":{"input_tokens":9}}}\n\xff\n'
    )
    path.write_text(
        "\ufeff"
        + build_assistant_line("a", 1)
        + invalid_lines
        + build_assistant_line("a", 100)
        + build_assistant_line("b", 200)
        + build_assistant_line("c", 0, isSidechain=True)
    )
    (tmp_path / "s/subagents").mkdir(parents=True)
    (tmp_path / "s/subagents/agent-1.jsonl").write_text(build_assistant_line("d", 5))
    assert read_token_usage(path) == TokenUsage(
        total_tokens=111 + 211 + 11 + 16, context_tokens=1211
    )


def test_read_token_usage_defers_partial_line_and_recounts_rewritten_file(tmp_path):
    path, second_line = tmp_path / "s.jsonl", build_assistant_line("b", 9)
    path.write_text(build_assistant_line("a", 9) + second_line[:60])
    assert read_token_usage(path).total_tokens == 20
    with path.open("a") as file:
        file.write(
            second_line[60:]
            + '{"type":"system","subtype":"compact_boundary","compactMetadata":{"postTokens":7}}\n'
        )
    assert read_token_usage(path) == TokenUsage(
        total_tokens=40, context_tokens=7, compaction_count=1
    )
    path.write_text(build_assistant_line("c", 0))
    assert read_token_usage(path).total_tokens == 11


def test_read_token_usage_skips_line_over_size_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(claude_transcript, "MAX_LINE_BYTES", 500)
    (tmp_path / "s.jsonl").write_text(
        build_assistant_line("a", 0, text="x" * 2000) + build_assistant_line("b", 0)
    )
    assert read_token_usage(tmp_path / "s.jsonl").total_tokens == 11


def test_iter_tool_uses_yields_only_valid_assistant_calls(tmp_path):
    call = {"type": "tool_use", "id": "t1", "name": "Bash", "input": {"command": "ls"}}
    line = {
        "type": "assistant",
        "cwd": "/p",
        "sessionId": "s",
        "message": {"content": [{"type": "text"}, call]},
    }
    (tmp_path / "s.jsonl").write_text(
        f'"tool_use" {{\n{json.dumps(line | {"type": "user"})}\n{json.dumps(line)}'
    )
    (tool_use,) = iter_tool_uses(tmp_path / "s.jsonl")
    assert (tool_use.name, tool_use.input, tool_use.id, tool_use.cwd, tool_use.session_id) == (
        "Bash",
        {"command": "ls"},
        "t1",
        "/p",
        "s",
    )
