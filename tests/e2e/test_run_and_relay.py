"""`run` and `relay` with the real Claude Code."""

import json

from tests.support.messages_api import ScriptedAnthropicModel, ScriptedCall, build_bash_call
from tests.support.offline import run_client_offline
from tests.support.sandbox import wait_until
from tests.support.tasks import (
    create_project_sandbox,
    get_relay_status,
    get_task_statuses,
    read_stored_tasks,
    write_tasks,
)


def test_run_turns_goal_into_verified_commits(claude):
    with create_project_sandbox() as sandbox:
        sandbox.install_harnessd("--workflow")
        names = ("add", "double", "negate")
        plan = [
            build_bash_call(
                f"harnessd task add 'Write {name}' --accept 'sh {name}.sh | grep -qx 4'"
            )
            for name in names
        ]
        spec = ScriptedCall(
            "Write",
            {
                "file_path": f"{sandbox.project}/.harnessd/memory/PROJECT_SPEC.md",
                "content": "Sums.",
            },
        )
        ledger_edit = build_bash_call("sed -i 's/in_progress/done/' .harnessd/tasks.json")
        work = [
            step
            for name in names
            for step in (build_bash_call(f"echo 'echo 4' > {name}.sh"), "I wrote it.")
        ]
        run = claude.run_command(
            sandbox,
            [sandbox.executable, "run", "--goal", "A calculator", "--provider", "claude"],
            *[spec, *plan, "Planned.", ledger_edit, "All done.", *work],
            env={"CLAUDE_BIN": str(claude.executable)},
        )
        assert run.exit_code == 0, run.stderr
        assert (
            spec.has_succeeded,
            ledger_edit.has_succeeded,
            "Sums." in json.dumps(run.requests[-1]),
        ) == (True, False, True)
        assert get_task_statuses(sandbox) == dict.fromkeys(("T1", "T2", "T3"), "verified")
        assert sandbox.run_git("log", "--format=%s").split("\n")[:3] == [
            "Write negate",
            "Write double",
            "Write add",
        ]
        assert sandbox.run_git("status", "--porcelain") == ""
        assert (
            read_stored_tasks(sandbox)["T1"]["retries"],
            read_stored_tasks(sandbox)["T2"]["tokens"],
        ) == (1, 2100)


def test_run_fails_when_client_loads_no_hooks(claude):
    with create_project_sandbox(install=True) as sandbox:
        write_tasks(sandbox, "test -f one")
        env = {"CLAUDE_BIN": str(claude.executable), "CLAUDE_EXTRA_ARGS": "--setting-sources user"}
        run = claude.run_command(
            sandbox,
            [sandbox.executable, "run", "--provider", "claude"],
            build_bash_call("touch one"),
            env=env,
        )
        assert (run.exit_code, "no event" in run.stderr, get_task_statuses(sandbox)) == (
            1,
            True,
            {"T1": "in_progress"},
        )


def test_relay_hands_off_once_and_completes(claude):
    with create_project_sandbox(
        install=True, policy='[gates.relay]\nsuccessor = "headless"\nhandoff_tokens = 50000\n'
    ) as sandbox:
        late, claim = build_bash_call("touch late"), build_bash_call("")
        first = ScriptedAnthropicModel(
            [
                build_bash_call(
                    "harnessd relay start 'One | accept: test -f one' 'Two | accept: test -f two'"
                ),
                "I will stop here.",
                build_bash_call("harnessd task start T1 && touch one"),
                ScriptedCall(
                    "Bash",
                    {"command": "harnessd task verify T1"},
                    usage={"cache_read_input_tokens": 60_000},
                ),
                ScriptedCall("Bash", {"command": "ls"}, usage={"cache_read_input_tokens": 61_000}),
                build_bash_call(
                    "mkdir -p .harnessd/memory && echo 'T2 is left.' > .harnessd/memory/HANDOFF.md"
                ),
                build_bash_call("harnessd relay handoff"),
                late,
                lambda: wait_until(
                    lambda: '"complete"' in (sandbox.project / ".harnessd/relay.json").read_text(),
                    60,
                ),
                "Handed over.",
            ]
        )
        second = ScriptedAnthropicModel(
            [
                claim,
                build_bash_call("harnessd task start T2 && touch two"),
                build_bash_call("harnessd task verify T2"),
            ]
        )

        def handle_request(path, request):
            prompt = json.dumps(request.get("messages", [])[:1])
            if "You continue the relay" not in prompt:
                return first.handle_request(path, request)
            claim.input["command"] = prompt.partition("First run `")[2].partition("`")[0]
            return second.handle_request(path, request)

        argv = [claude.executable, "-p", "go", "--allowedTools=Bash"]
        env = {"CLAUDE_BIN": str(claude.executable)}
        process = run_client_offline(
            lambda url: (argv, claude.build_environment(sandbox, url) | env),
            handle_request,
            sandbox.project,
        )

        assert process.returncode == 0, process.stderr
        reminder = json.dumps(first.requests[-1])
        assert all(
            part in reminder
            for part in ("Stop hook feedback", "hand the relay over", "Generation 2 has claimed")
        )
        assert (late.has_succeeded, "handed off the relay's lease" in late.result) == (False, True)
        assert get_task_statuses(sandbox) == {"T1": "verified", "T2": "verified"}
        assert (
            get_relay_status(sandbox)["state"],
            len(get_relay_status(sandbox)["generations"]),
        ) == ("complete", 2)
        assert second.requests[-1]["model"] == first.requests[-1]["model"]
