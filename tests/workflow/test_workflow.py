"""The whole workflow in the real client, with every gate of `install --workflow` enabled."""

from tests.support.messages_api import ScriptedCall, build_bash_call
from tests.support.prior_art import PRIOR_ART_TEXT, build_source
from tests.support.tasks import create_project_sandbox, get_task_statuses

PLAN = "Plan: look for prior art, write export.py, verify.\n\n[A] approve, [C] change, [X] cancel"
CLOSING = "Summary: export.py holds the values.\nDone: T1.\nNext: nothing."


def test_workflow_gates_guide_session_from_plan_to_closeout(claude):
    with create_project_sandbox() as sandbox:
        sandbox.install_harnessd("--workflow")

        def build_write_call(name, content):
            return ScriptedCall("Write", {"file_path": sandbox.project / name, "content": content})

        skill, unapproved = (
            ScriptedCall("Skill", {"skill": "harnessd-loop"}),
            build_write_call("export.py", build_source(120)),
        )
        planning = [
            build_bash_call("harnessd route code simple"),
            build_bash_call(
                "harnessd task add Export --accept 'grep -q value_119 export.py' "
                "--route code/simple/harnessd-loop"
            ),
            build_bash_call("harnessd route budget"),
        ]
        first = claude.run_session(
            sandbox,
            skill,
            *planning,
            unapproved,
            PLAN,
            prompt="Add an export",
            args=["--allowedTools=Skill"],
        )
        assert "harnessd-prior-art" in str(first.requests[0]), "the host offers the skills"
        assert "First restate" not in str(first.requests[0]), "and loads one only when it is needed"
        assert "First restate" in first.model_input_text
        assert all(call.has_succeeded for call in planning)
        assert "gates.approval" in unapproved.result
        assert first.result_event["result"] == PLAN

        note, unsearched = (
            ".harnessd/memory/prior-art-export.md",
            build_write_call("export.py", build_source(120)),
        )
        started = build_bash_call("harnessd task start T1")
        work = [
            build_bash_call("harnessd prior-art new export"),
            ScriptedCall("Read", {"file_path": sandbox.project / note}),
            build_write_call(note, PRIOR_ART_TEXT.format(task="T1")),
            build_bash_call("harnessd prior-art check"),
            build_write_call("export.py", build_source(120)),
            build_bash_call("harnessd task verify T1"),
        ]
        state = build_write_call(".harnessd/memory/STATE.md", "T1 is verified.")
        resume = ["--resume", first.result_event["session_id"]]
        second = claude.run_session(
            sandbox,
            started,
            unsearched,
            *work,
            "Finished.",
            state,
            CLOSING,
            prompt="A",
            args=resume,
        )
        assert "gates.prior_art" in unsearched.result
        assert [call.result for call in [started, *work, state] if not call.has_succeeded] == []
        assert "gates.closeout" in second.model_input_text
        assert "gates.consolidate" in second.model_input_text
        assert second.result_event["result"] == CLOSING
        assert get_task_statuses(sandbox) == {"T1": "verified"}
        assert "1/1" in sandbox.run_cli("route", "stats").stdout
