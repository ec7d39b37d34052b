"""Whole `harnessd task` commands on a ledger of 5,000 tasks, of which 4,000 are verified."""

from functools import partial

from benchmarks.timing import Figure, time_interleaved
from harnessd.model.tasks import Task
from harnessd.tasks import acceptance
from harnessd.tasks.store import get_ledger_store
from harnessd.tasks.verification import VerificationStore
from harnessd.trail.store import Trail
from tests.support.tasks import create_project_sandbox

COMMANDS = {
    "add": ["add", "One more", "--accept", "true"],
    "list": ["list"],
    "list --json": ["list", "--json"],
    "show": ["show", "T3999"],
    "next": ["next"],
    "start": ["start", "T4500"],
    "verify": ["verify", "T4600"],
    "block": ["block", "T4700", "It waits."],
    "reject": ["reject", "T4800"],
}


def run_benchmark():
    with create_project_sandbox() as sandbox:
        verifications = VerificationStore(Trail(sandbox.state_directory), str(sandbox.project))
        with get_ledger_store(sandbox.project).edit_value() as ledger:
            for number in range(1, 5001):
                task = Task(
                    id=f"T{number}",
                    title=f"Build part {number} of it",
                    state="planned",
                    acceptance_command="true",
                )
                ledger.tasks.append(task)
                if number <= 4000:
                    acceptance.mark_task_started(task, "a" * 40, None)
                    receipt = acceptance.build_receipt(
                        acceptance.AcceptanceResult("pass", exit_code=0),
                        "b" * 40,
                        ["tests/test_a.py"],
                    )
                    acceptance.apply_receipt(task, receipt)
                    verifications.record_verification(task, "runner")
        actions = {
            name: partial(sandbox.run_cli, "task", *arguments, check=True)
            for name, arguments in COMMANDS.items()
        }
        times = time_interleaved(actions, rounds=7, warm_up=1)
    for name, milliseconds in times.items():
        yield Figure(f"task {name}, 5,000 tasks", milliseconds, "ms", limit=400)
