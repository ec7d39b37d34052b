"""The real Codex, Gemini, Copilot and opencode clients, run headless against a scripted model.

Each client permits every tool, so only a hook can deny one, and trusts the project as a user would.
The calls really execute.
"""

import json
import os
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support import sample_project
from tests.support.claude import ClientRunResult
from tests.support.messages_api import ScriptedCall
from tests.support.offline import run_client_offline
from tests.support.openai_gemini_apis import ScriptedMultiApiModel

CLIENTS_DIRECTORY_VARIABLE = "HARNESSD_TEST_CLIENTS"


@dataclass
class HostClient:
    executable: Path

    def run_session(self, sandbox, *steps, prompt="go", cwd=None, env=None, argv=None):
        """Run one session. `argv` replaces the client's command, for a program that starts it."""
        model = ScriptedMultiApiModel(steps)
        (temp_directory := sandbox.root / "tmp").mkdir(exist_ok=True)
        base_env = sandbox.env | {"TMPDIR": str(temp_directory), "SHELL": "/bin/bash"}

        def build_argv_and_env(url):
            client_argv = argv or [self.executable, *self.build_arguments(prompt)]
            return client_argv, base_env | self.configure_client(sandbox, url) | (env or {})

        process = run_client_offline(
            build_argv_and_env, model.handle_request, cwd or sandbox.project, timeout_seconds=300
        )
        return ClientRunResult(
            process.returncode, process.stdout + process.stderr, [], model.requests
        )


class CodexClient(HostClient):
    def build_shell_call(self, command):
        return ScriptedCall("exec_command", {"cmd": command, "login": False})

    def build_write_call(self, path, text):
        return ScriptedCall(
            "apply_patch", f"*** Begin Patch\n*** Add File: {path}\n+{text}\n*** End Patch\n"
        )

    def build_arguments(self, prompt):
        return ["exec", "--dangerously-bypass-hook-trust", "--sandbox=danger-full-access", prompt]

    def configure_client(self, sandbox, url):
        config = f"""
            model = "gpt-5.5"
            model_provider = "mock"
            [model_providers.mock]
            name = "mock"
            base_url = "{url}/v1"
            wire_api = "responses"
            env_key = "MOCK_KEY"
            [projects."{sandbox.project}"]
            trust_level = "trusted"
        """
        sample_project.write_files(sandbox.home, {".codex/config.toml": config})
        return {"MOCK_KEY": "dummy"}


class GeminiClient(HostClient):
    def build_shell_call(self, command):
        return ScriptedCall("run_shell_command", {"command": command})

    def build_write_call(self, path, text):
        return ScriptedCall("write_file", {"file_path": path, "content": text})

    def build_arguments(self, prompt):
        return ["--model=gemini-2.5-flash", "--approval-mode=yolo", "--prompt", prompt]

    def configure_client(self, sandbox, url):
        path = sandbox.home / ".gemini/settings.json"
        settings = json.loads(path.read_text()) if path.exists() else {}
        settings |= {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "privacy": {"usageStatisticsEnabled": False},
        }
        sample_project.write_files(sandbox.home, {".gemini/settings.json": json.dumps(settings)})
        return {
            "GEMINI_API_KEY": "dummy",
            "GOOGLE_GEMINI_BASE_URL": url,
            "GEMINI_CLI_TRUST_WORKSPACE": "true",
            "GEMINI_CLI_NO_RELAUNCH": "true",
        }


class CopilotClient(HostClient):
    def build_shell_call(self, command):
        return ScriptedCall("bash", {"command": command, "description": "a step"})

    def build_write_call(self, path, text):
        return ScriptedCall("create", {"path": path, "file_text": text})

    def build_arguments(self, prompt):
        return ["--prompt", prompt, "--allow-all-tools", "--allow-all-paths", "--no-auto-update"]

    def configure_client(self, sandbox, url):
        sample_project.write_files(
            sandbox.home,
            {".copilot/config.json": json.dumps({"trustedFolders": [str(sandbox.home)]})},
        )
        return {
            "COPILOT_OFFLINE": "true",
            "COPILOT_PROVIDER_BASE_URL": f"{url}/v1",
            "COPILOT_PROVIDER_API_KEY": "dummy",
            "COPILOT_MODEL": "mock-model",
        }


class OpencodeClient(HostClient):
    def build_shell_call(self, command):
        return ScriptedCall("bash", {"command": command, "description": "a step"})

    def build_write_call(self, path, text):
        return ScriptedCall("write", {"filePath": path, "content": text})

    def build_arguments(self, prompt):
        return ["run", "--auto", prompt]

    def configure_client(self, sandbox, url):
        options = {"baseURL": f"{url}/v1", "apiKey": "dummy"}
        provider = {
            "npm": "@ai-sdk/openai-compatible",
            "options": options,
            "models": {"scripted": {}},
        }
        config = {"model": "mock/scripted", "provider": {"mock": provider}}
        disabled_features = ("MODELS_FETCH", "AUTOUPDATE", "DEFAULT_PLUGINS", "LSP_DOWNLOAD")
        return {"OPENCODE_CONFIG_CONTENT": json.dumps(config), "npm_config_offline": "true"} | {
            f"OPENCODE_DISABLE_{name}": "1" for name in disabled_features
        }


CLIENTS = {
    "codex": CodexClient,
    "gemini": GeminiClient,
    "copilot": CopilotClient,
    "opencode": OpencodeClient,
}


def require_real_client(host):
    """Return the client for `host` in $HARNESSD_TEST_CLIENTS, or skip the test.

    A client on PATH is never used, because it may have a real login.
    """
    if not (directory := os.environ.get(CLIENTS_DIRECTORY_VARIABLE)):
        pytest.skip(f"needs the real {host} client: run `make test-hosts`")
    return CLIENTS[host](Path(directory, host).absolute())
