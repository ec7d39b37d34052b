"""Simulated hosts, which send payloads in their documented formats through the installed hooks."""

import itertools
import json
import re
import uuid
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

_milliseconds = itertools.count(1_800_000_000_123)


@dataclass
class HostResponse:
    """A hook's response as the host interprets it. An unknown format allows the call."""

    decision: str
    reason: str
    context: str


class SimulatedHost:
    can_ask = False
    shell_tool = "Bash"
    env = {}  # noqa: RUF012

    def __init__(self, sandbox):
        self.sandbox, self.session_id = sandbox, str(uuid.uuid4())

    def send_shell_call(self, command, **options):
        return self.send_tool_call(self.shell_tool, {"command": command}, **options)

    def send_tool_call(self, tool, tool_input, **options):
        return self.send_event("pre_tool", self.build_tool_fields(tool, tool_input), **options)

    def send_prompt(self, text):
        return self.send_event("prompt", {"prompt": text})

    def build_tool_fields(self, tool, tool_input):
        return {"tool_name": tool, "tool_input": tool_input, "tool_use_id": uuid.uuid4().hex}

    def build_payload(self, kind, fields):
        return {
            "hook_event_name": self.events[kind],
            "session_id": self.session_id,
            "cwd": str(self.sandbox.project),
        } | fields

    def get_hook_command(self, kind):
        hooks = json.loads((self.sandbox.project / self.hooks_file).read_text())["hooks"]
        handlers = (
            handler for entry in hooks[self.events[kind]] for handler in entry.get("hooks", [entry])
        )
        return next(
            text
            for handler in handlers
            if "/shims/" in (text := handler.get("bash") or handler["command"])
        )

    def send_event(self, kind, fields, **options):
        return self.send_payload(
            kind, json.dumps(self.build_payload(kind, fields), default=str), **options
        )

    def send_payload(self, kind, payload, *, direct=False, hook=None, cwd=None):
        """Send `payload` through the hook, and return the HostResponse.

        With `direct`, send it to the socket of a running daemon instead.
        """
        if direct:
            return self.parse_response(
                kind,
                self.sandbox.send_daemon_request(
                    kind, self.adapter_name, payload.encode(), self.env
                ),
            )
        process = self.run_hook(hook or self.get_hook_command(kind), payload, cwd)
        assert process.returncode in (0, 2), process.stderr
        return (
            HostResponse("deny", process.stderr, "")
            if process.returncode
            else self.parse_response(kind, json.loads(process.stdout or "{}"))
        )

    def run_hook(self, command, payload, cwd):
        return self.sandbox.run_command(
            "/bin/sh", "-c", command, stdin=payload, env=self.env, cwd=cwd
        )

    def parse_response(self, kind, response):
        decision = "deny" if response.get("decision") in ("deny", "block") else "allow"
        return HostResponse(
            decision,
            response.get("reason", ""),
            response.get("hookSpecificOutput", {}).get("additionalContext", ""),
        )


def _build_event_names(*names):
    return dict(
        zip(
            ("session_start", "prompt", "pre_tool", "post_tool", "stop", "other"),
            names,
            strict=False,
        )
    )


_CLAUDE_EVENTS = _build_event_names(
    "SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUse", "Stop"
)


class SimulatedCodex(SimulatedHost):
    adapter_name, hooks_file, events = "codex", ".codex/hooks.json", _CLAUDE_EVENTS

    def send_tool_result(self, fields, output, exit_code):
        return self.send_event("post_tool", fields | {"tool_response": output})

    def send_stop(self, reply):
        return self.send_event("stop", {"last_assistant_message": reply})

    def parse_response(self, kind, response):
        assert response.keys() <= {"hookSpecificOutput", "systemMessage", "decision", "reason"}
        hook_output = response.get("hookSpecificOutput", {})
        if "permissionDecision" not in hook_output:
            return super().parse_response(kind, response)
        assert hook_output["permissionDecision"] == "deny"
        return HostResponse("deny", hook_output["permissionDecisionReason"], "")


class SimulatedGemini(SimulatedHost):
    adapter_name, hooks_file, shell_tool = "gemini", ".gemini/settings.json", "run_shell_command"
    events = _build_event_names(
        "SessionStart", "BeforeAgent", "BeforeTool", "AfterTool", "AfterAgent"
    )
    replies = ()

    def build_tool_fields(self, tool, tool_input):
        return {"tool_name": tool, "tool_input": tool_input}

    def send_tool_result(self, fields, output, exit_code):
        lines = [
            f"Output: {output}",
            *([f"Exit Code: {exit_code}"] if exit_code else []),
            "Process Group PGID: 7",
        ]
        content = "\n".join(["<untrusted_context>", *lines, "</untrusted_context>"])
        return self.send_event("post_tool", fields | {"tool_response": {"llmContent": content}})

    def send_stop(self, reply):
        replies = (*self.replies, reply)
        response = self.send_event(
            "stop", {"prompt_response": "\n".join(replies), "stop_hook_active": bool(self.replies)}
        )
        self.replies = replies if response.decision == "deny" else ()
        return response


class SimulatedCopilot(SimulatedHost):
    adapter_name, hooks_file, shell_tool, can_ask = (
        "copilot",
        ".github/hooks/harnessd.json",
        "bash",
        True,
    )
    events = _build_event_names(
        "sessionStart", "userPromptSubmitted", "preToolUse", "postToolUse", "agentStop"
    )
    env = {"COPILOT_CLI": "1"}  # noqa: RUF012

    def build_tool_fields(self, tool, tool_input):
        return {"toolName": tool, "toolArgs": tool_input}

    def build_payload(self, kind, fields):
        return {
            "sessionId": self.session_id,
            "timestamp": next(_milliseconds),
            "cwd": str(self.sandbox.project),
        } | fields

    def send_tool_result(self, fields, output, exit_code):
        text = f"{output}\n<shellId: 0 completed with exit code {exit_code}>"
        return self.send_event(
            "post_tool",
            fields | {"toolResult": {"resultType": "success", "textResultForLlm": text}},
        )

    def send_stop(self, reply):
        timestamp, path = (
            next(_milliseconds),
            self.sandbox.home / f".copilot/session-state/{self.session_id}/events.jsonl",
        )
        lines = [
            {"type": "assistant.message", "data": {"content": reply}},
            {
                "type": "hook.start",
                "data": {"hookType": "agentStop", "input": {"timestamp": timestamp}},
            },
        ]
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a") as events_file:
            events_file.writelines(json.dumps(line, separators=(",", ":")) + "\n" for line in lines)
        return self.send_event("stop", {"timestamp": timestamp})

    def parse_response(self, kind, response):
        if "permissionDecision" in response:
            return HostResponse(
                response["permissionDecision"], response["permissionDecisionReason"], ""
            )
        return HostResponse(
            super().parse_response(kind, response).decision,
            response.get("reason", ""),
            response.get("additionalContext", ""),
        )


class CopilotViaClaudeHooks(SimulatedCopilot):
    adapter_name, hooks_file, events, shell_tool = (
        "claude",
        ".claude/settings.local.json",
        _CLAUDE_EVENTS,
        "Bash",
    )

    def build_payload(self, kind, fields):
        text = json.dumps(super().build_payload(kind, fields), default=str).replace(
            '"toolArgs"', '"toolInput"'
        )
        names = r'"(?:sessionId|tool[A-Z]\w+|resultType|textResultForLlm)":'
        payload = json.loads(
            re.sub(names, lambda key: re.sub("[A-Z]", r"_\g<0>", key[0]).lower(), text)
        )
        sent_at = datetime.fromtimestamp(0, UTC) + timedelta(milliseconds=payload["timestamp"])
        return payload | {"hook_event_name": self.events[kind], "timestamp": sent_at.isoformat()}

    def parse_response(self, kind, response):
        return super().parse_response(kind, response.get("hookSpecificOutput", response))


class SimulatedOpencode(SimulatedHost):
    adapter_name, hooks_file, shell_tool = "opencode", ".opencode/plugins/harnessd.js", "bash"
    events = _build_event_names(
        "session.created",
        "chat.message",
        "tool.execute.before",
        "tool.execute.after",
        "session.idle",
    )

    def build_tool_fields(self, tool, tool_input):
        return {"input": {"tool": tool, "callID": uuid.uuid4().hex}, "output": {"args": tool_input}}

    def build_payload(self, kind, fields):
        payload = {"hook": self.events[kind], "directory": str(self.sandbox.project)} | fields
        return payload | {"input": {"sessionID": self.session_id} | fields.get("input", {})}

    def get_hook_command(self, kind):
        table = re.search(
            r"const SHIMS = (.*);", (self.sandbox.project / self.hooks_file).read_text()
        )[1]
        return json.loads(table)[kind]["command"]

    def send_prompt(self, text):
        return self.send_event("prompt", {"output": {"parts": [{"type": "text", "text": text}]}})

    def send_tool_result(self, fields, output, exit_code):
        result = {"output": output, "metadata": {"exit": exit_code}}
        return self.send_event(
            "post_tool", {"input": fields["input"] | fields["output"], "output": result}
        )

    def send_stop(self, reply):
        return self.send_event("stop", {"reply": reply})

    def parse_response(self, kind, response):
        return HostResponse(
            response.get("decision", "allow"),
            response.get("reason", ""),
            response.get("context", ""),
        )


class SimulatedCursor(SimulatedHost):
    adapter_name, hooks_file, shell_tool = "cursor", ".cursor/hooks.json", "Shell"
    events = native_event_names = _build_event_names(
        "sessionStart",
        "beforeSubmitPrompt",
        "preToolUse",
        "postToolUse",
        "stop",
        "afterAgentResponse",
    )

    def build_payload(self, kind, fields):
        common = {
            "conversation_id": self.session_id,
            "cursor_version": "3.0",
            "user_email": "someone@example.com",
        }
        return (
            common
            | {
                "hook_event_name": self.native_event_names[kind],
                "cwd": "",
                "workspace_roots": [self.sandbox.project],
            }
            | fields
        )

    def run_hook(self, command, payload, cwd):
        directory = str(cwd or self.sandbox.project)
        script = f"{command} <<'CURSOR_HOOK_EOF'\n{payload}\nCURSOR_HOOK_EOF"
        return self.sandbox.run_command(
            "/bin/sh",
            "-c",
            script,
            env={"CURSOR_PROJECT_DIR": directory, "CLAUDE_PROJECT_DIR": directory},
        )

    def send_tool_result(self, fields, output, exit_code):
        return self.send_event(
            "post_tool",
            fields | {"tool_output": json.dumps({"exitCode": exit_code, "stdout": output})},
        )

    def send_stop(self, reply):
        self.send_event("other", {"text": reply})
        return self.send_event("stop", {"status": "completed", "loop_count": 0})

    def parse_response(self, kind, response):
        if kind == "pre_tool":  # With `failClosed`, an empty response denies.
            return HostResponse(
                response.get("permission", "deny"), response.get("user_message", ""), ""
            )
        reason = response.get("followup_message") or response.get("user_message", "")
        is_blocked = response.get("continue") is False or "followup_message" in response
        return HostResponse(
            "deny" if is_blocked else "allow", reason, response.get("additional_context", "")
        )


class CursorViaClaudeHooks(SimulatedCursor):
    adapter_name, hooks_file, events = "claude", ".claude/settings.local.json", _CLAUDE_EVENTS


NATIVE_HOST_CLASSES = (
    SimulatedCodex,
    SimulatedGemini,
    SimulatedCopilot,
    SimulatedOpencode,
    SimulatedCursor,
)
ALL_HOST_CLASSES = (*NATIVE_HOST_CLASSES, CopilotViaClaudeHooks, CursorViaClaudeHooks)
ALL_HOSTS_ARGUMENTS = ("--host", "claude,codex,gemini,copilot,opencode,cursor")
