"""The real Claude Code client, headless, in a sandbox, against a scripted model."""

import json
import os
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support.messages_api import ScriptedAnthropicModel
from tests.support.offline import run_client_offline


def require_client_path(variable):
    """Return the client path in the environment `variable`, or skip the test.

    A client on PATH is never used, because it may have a real login.
    """
    if not (path := os.environ.get(variable)):
        pytest.skip(
            f"needs the real client: run `make clients`, or set {variable} to a local npm install"
        )
    return Path(path).absolute()


@dataclass
class ClientRunResult:
    exit_code: int
    stderr: str
    output_events: list  # the client's output lines
    requests: list  # the requests that the model received

    @property
    def result_event(self):
        return next(line for line in reversed(self.output_events) if line["type"] == "result")

    @property
    def model_input_text(self):
        return json.dumps(self.requests, ensure_ascii=False)


@dataclass
class ClaudeClient:
    executable: Path

    def build_environment(self, sandbox, url):
        (temp_directory := sandbox.root / "tmp").mkdir(exist_ok=True)
        return sandbox.env | {
            "TMPDIR": str(temp_directory),
            "SHELL": "/bin/bash",
            "ANTHROPIC_API_KEY": "sk-ant-dummy",
            "ANTHROPIC_BASE_URL": url,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_MAX_RETRIES": "0",
            "DISABLE_AUTOUPDATER": "1",
            "DISABLE_TELEMETRY": "1",
        }

    def run_session(self, sandbox, *steps, prompt="go", cwd=None, args=(), env=None):
        """Run one session in which the model follows `steps`. The calls really execute.

        The client permits the common tools, so only a hook can deny them.
        """
        argv = [self.executable, "-p", prompt, "--output-format=stream-json", "--verbose"]
        argv += ["--allowedTools=Bash,Read,Write,Edit,Grep,Glob", *args]
        return self.run_command(sandbox, argv, *steps, cwd=cwd, env=env)

    def run_command(self, sandbox, argv, *steps, cwd=None, env=None):
        """Run `argv`, which starts with an absolute path, in the client's environment."""
        model = ScriptedAnthropicModel(steps)
        process = run_client_offline(
            lambda url: (argv, self.build_environment(sandbox, url) | (env or {})),
            model.handle_request,
            cwd or sandbox.project,
        )
        output_events = [
            json.loads(line) for line in process.stdout.split("\n") if line.startswith('{"')
        ]
        return ClientRunResult(process.returncode, process.stderr, output_events, model.requests)
