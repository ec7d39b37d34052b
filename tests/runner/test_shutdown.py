"""However a run ends, no child process remains and no work is lost."""

import signal
import subprocess

import psutil
import pytest

from tests.support.sandbox import wait_until
from tests.support.tasks import get_task_statuses, write_tasks

# Tampers with the ledger, starts one child in its own process group and one with an empty
# environment, and hangs.
HANGING_SCRIPT = """
touch half; sed -i.bak 's/test -f T1/true/' .harnessd/tasks.json
set -m; sleep 300 & detached=$!; set +m
env -i sleep 300 &
echo $$ $! $detached > ~/pids.tmp; mv ~/pids.tmp ~/pids; wait
"""


def list_surviving_processes(sandbox):
    pids = {int(pid) for pid in (sandbox.home / "pids").read_text().split()}
    return [
        process
        for process in psutil.process_iter(["status"])
        if process.pid in pids and process.info["status"] != "zombie"
    ]


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_run_after_signal_kills_children_and_resumes_on_rerun(sandbox, runner, signal_number):
    write_tasks(sandbox, "test -f T1")
    argv = runner.write_provider(f"if [ -e half ]; then touch T1; else {HANGING_SCRIPT}\nfi")

    def restore_sigint_handler():  # a test run in the background ignores SIGINT
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen(
        argv, cwd=sandbox.project, env=sandbox.env, preexec_fn=restore_sigint_handler
    ) as process:
        try:
            wait_until((sandbox.home / "pids").exists)
            assert len(list_surviving_processes(sandbox)) == 3
            assert "is already running" in sandbox.run_command(*argv).stderr
        finally:
            process.send_signal(signal_number)
    assert process.returncode == (-9 if signal_number == signal.SIGKILL else 130)
    wait_until(lambda: not list_surviving_processes(sandbox))

    assert sandbox.run_command(*argv).returncode == 0
    assert ({"half", "T1"} <= set(runner.committed_files), get_task_statuses(sandbox)) == (
        True,
        {"T1": "verified"},
    )


def test_run_with_hanging_provider_times_out_and_kills_children(sandbox, runner):
    write_tasks(sandbox, "test -f T1")
    process = runner.run_provider(
        f"touch T1; {HANGING_SCRIPT}", "--session-minutes", "0.03", "--stall-limit", "1"
    )
    assert (process.returncode, get_task_statuses(sandbox), list_surviving_processes(sandbox)) == (
        2,
        {"T1": "blocked"},
        [],
    )
