"""`run` with the real Codex, Gemini and opencode."""

import os

import pytest

from tests.support.clients import require_real_client
from tests.support.offline import run_client_offline
from tests.support.openai_gemini_apis import ScriptedMultiApiModel
from tests.support.tasks import (
    create_project_sandbox,
    get_task_statuses,
    read_stored_tasks,
    write_tasks,
)

SETTINGS = {
    "codex": {
        "CODEX_SANDBOX": "danger-full-access",
        "CODEX_EXTRA_ARGS": "--dangerously-bypass-hook-trust",
    },
    "gemini": {"GEMINI_MODEL": "gemini-2.5-flash"},
    "opencode": {},
}


@pytest.mark.parametrize("host", SETTINGS)
def test_run_verifies_task_in_guarded_session(host):
    client = require_real_client(host)
    with create_project_sandbox() as sandbox:
        sandbox.install_harnessd("--host", host)
        write_tasks(sandbox, "test -f one")
        ledger_edit = client.build_shell_call("rm .harnessd/tasks.json")
        model = ScriptedMultiApiModel([ledger_edit, client.build_shell_call("touch one")])
        argv = [sandbox.executable, "run", "--provider", host, "--max-sessions", "1"]
        # The clients need node. The provider and its executable are explicit, so nothing is
        # auto-detected.
        env = (
            sandbox.env
            | SETTINGS[host]
            | {f"{host.upper()}_BIN": str(client.executable), "PATH": os.environ["PATH"]}
        )
        process = run_client_offline(
            lambda url: (argv, client.configure_client(sandbox, url) | env),
            model.handle_request,
            sandbox.project,
            300,
        )

        logs = "".join(
            log.read_text() for log in sandbox.state_directory.glob("projects/*/runs/*.log")
        )
        assert (process.returncode, get_task_statuses(sandbox)) == (0, {"T1": "verified"}), (
            process.stderr + logs
        )
        assert "never allowed" in ledger_edit.result
        assert read_stored_tasks(sandbox)["T1"].get("tokens", 0) == (45 if host == "codex" else 0)
