"""Run a task's acceptance command, and apply the result to the task as a receipt."""

import os
import re
import time
from collections.abc import Mapping

from msgspec import Struct

from harnessd.model.tasks import Ledger, Receipt, ReceiptResult, Task, get_utc_now
from harnessd.support.process import build_bash_argv, run_process
from harnessd.support.text import escape_control_characters
from harnessd.tasks import changed_files
from harnessd.tasks.result_parser import parse_test_output

_MAX_RECEIPT_TEST_FILES = 50
_OUTPUT_TAIL_LINE_COUNT = 40

# The receipt line is the protocol by which the daemon recognizes `harnessd task verify` in a
# call's output. The command and the daemon may be of different versions, so keep it stable.
_RECEIPT_LINE_FORMAT = "{task_id} {result}, receipt {receipt_id}"
_RECEIPT_LINE_PATTERN = re.compile(
    r"(?P<task_id>[^\s:][^:]*) (?P<result>\w+), receipt (?P<receipt_id>[^\s:]+)\s*(?::.*)?"
)


class AcceptanceResult(Struct, frozen=True):
    result: ReceiptResult
    reason: str = ""
    exit_code: int | None = None
    duration_seconds: float = 0
    output: str = ""  # never stored

    @property
    def output_tail(self) -> list[str]:
        return self.output.expandtabs(4).rstrip().splitlines()[-_OUTPUT_TAIL_LINE_COUNT:]


def run_acceptance(
    command: str, directory: str, timeout_seconds: float, env: Mapping[str, str] | None = None
) -> AcceptanceResult:
    """Run `command` with bash in `directory`, and classify its exit code and test output.

    An empty `command` gives the result `claimed`. If `env` is None, the environment is inherited.
    """
    if not command:
        return AcceptanceResult("claimed", "it has no acceptance command")
    started_at = time.monotonic()
    process = run_process(
        build_bash_argv(command), cwd=directory, timeout_seconds=timeout_seconds, env=env
    )
    test_result = parse_test_output(process.text)
    result: ReceiptResult
    if process.exit_code is None:
        result, reason = "fail", f"it timed out after {timeout_seconds:g} s"
    elif test_result.status == "empty":
        result, reason = "unknown", "it ran no tests"
    elif process.exit_code:
        result, reason = "fail", f"it exited {process.exit_code}"
    elif (
        test_result.status == "fail"
        and not test_result.has_pass_after_failure
        and any(operator in command for operator in "|;\n")
    ):
        result, reason = "fail", "its tests failed, and the command hides their exit code"
    else:
        result, reason = "pass", ""
    return AcceptanceResult(
        result, reason, process.exit_code, round(time.monotonic() - started_at, 2), process.text
    )


def mark_task_started(task: Task, commit: str, initial_result: AcceptanceResult | None) -> None:
    """Set `task` in progress, with `commit` as its base commit if this is its first start.

    `initial_result` is the result of the acceptance command before any work, or None if it was not
    run.
    """
    if not task.started_at:
        task.base_commit = commit
    if initial_result and task.is_hollow is None:
        task.is_hollow = initial_result.result == "pass"
    task.set_state("in_progress")


def list_task_changes(task: Task, directory: str) -> list[str] | None:
    """Return the files changed since `task` started, or None outside a git repository."""
    return changed_files.list_files_changed_since(
        directory, task.base_commit, task.started_at or task.created_at
    )


def build_receipt(
    acceptance_result: AcceptanceResult, commit: str, changed_paths: list[str] | None
) -> Receipt:
    return Receipt(
        id=os.urandom(6).hex(),
        recorded_at=get_utc_now(),
        result=acceptance_result.result,
        exit_code=acceptance_result.exit_code,
        duration_seconds=acceptance_result.duration_seconds,
        commit=commit,
        changed_test_files=[
            escape_control_characters(path)
            for path in changed_paths or ()
            if changed_files.is_test_file(path)
        ][:_MAX_RECEIPT_TEST_FILES],
    )


def apply_receipt(task: Task, receipt: Receipt, is_tree_unchanged: bool = False) -> None:
    """Store `receipt` in `task` and update its state. No other function sets `done`.

    `is_tree_unchanged` means that no file has changed since the task was created.
    """
    task.receipt = receipt
    if receipt.result in ("pass", "claimed"):
        if (
            task.is_hollow is None
            and is_tree_unchanged
            and not task.has_started
            and receipt.result == "pass"
        ):
            task.is_hollow = True
        task.set_state("done")
    elif task.state == "done":
        task.set_state("planned", "Its acceptance command passed before, but no longer does.")
    else:
        task.is_hollow = task.is_hollow or False
        task.retry_count += 1
        task.set_state("in_progress")


def format_receipt_line(task: Task, reason: str = "") -> str:
    """Return the line `TASK_ID RESULT, receipt RECEIPT_ID[: REASON]` for the receipt of `task`."""
    assert task.receipt
    line = _RECEIPT_LINE_FORMAT.format(
        task_id=task.id, result=task.receipt.result, receipt_id=task.receipt.id
    )
    return f"{line}: {reason}" if reason else line


def find_task_by_receipt_line(ledger: Ledger, output: str) -> Task | None:
    """Return the first task whose current receipt has a line in `output`, or None.

    An indented line never matches: `task verify` indents the acceptance command's own output.
    """
    receipt_keys = {
        match.group("task_id", "result", "receipt_id")
        for line in output.split("\n")
        if (match := _RECEIPT_LINE_PATTERN.fullmatch(line))
    }
    for task in ledger.tasks:
        if task.receipt and (task.id, task.receipt.result, task.receipt.id) in receipt_keys:
            return task
    return None
