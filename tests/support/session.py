"""A simulated Claude Code session: its events and its transcript."""

import json
import uuid

from tests.support.sandbox import build_tool_fields


class SimulatedSession:
    def __init__(self, sandbox, **common_fields):
        """Start a session that adds `common_fields` to each event."""
        self.sandbox, self.session_id = sandbox, str(uuid.uuid4())
        self.transcript_path = sandbox.home / f".claude/{self.session_id}.jsonl"
        self.transcript_path.parent.mkdir(exist_ok=True)
        self._common_fields = {
            "session_id": self.session_id,
            "transcript_path": str(self.transcript_path),
        } | common_fields

    def send_event(self, event, **fields):
        return self.sandbox.send_event(
            event, direct="env" not in fields, **self._common_fields | fields
        )

    def send_prompt(self, text="go"):
        return self.send_event("UserPromptSubmit", prompt=text)

    def send_stop(self, message="Finished.", **fields):
        return self.send_event("Stop", last_assistant_message=message, **fields)

    def send_tool_call(self, tool, tool_input, **fields):
        """Send a PreToolUse event without executing the call."""
        return self.send_event("PreToolUse", **build_tool_fields(tool, tool_input) | fields)

    def send_bash_call(self, command, **fields):
        return self.send_tool_call("Bash", {"command": command}, **fields)

    def record_token_usage(self, tokens, cached_tokens=0):
        usage = {
            "input_tokens": tokens,
            "output_tokens": 0,
            "cache_read_input_tokens": cached_tokens,
        }
        self.append_transcript_line(
            {"type": "assistant", "message": {"id": uuid.uuid4().hex, "usage": usage}}
        )

    def append_transcript_line(self, line):
        with self.transcript_path.open("a") as file:
            file.write(json.dumps(line) + "\n")
