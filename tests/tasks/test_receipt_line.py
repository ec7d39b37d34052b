"""The receipt line, by which the daemon recognizes a verification in a call's output."""

import pytest

from harnessd.model.tasks import Ledger, Task
from harnessd.tasks.acceptance import (
    AcceptanceResult,
    build_receipt,
    find_task_by_receipt_line,
    format_receipt_line,
)


@pytest.fixture
def ledger():
    tasks = [Task(id=task_id, title="A", state="planned") for task_id in ("T1", "T2", "T3")]
    for task in tasks[1:]:
        task.receipt = build_receipt(AcceptanceResult("fail"), "", [])
    return Ledger(version=1, tasks=tasks)


@pytest.mark.parametrize("line_ending", ["", "\n", "\r\n"])
@pytest.mark.parametrize("reason", ["", "it exited 1", "a: T1 pass, receipt 0"])
def test_find_task_with_formatted_receipt_line_returns_task(ledger, reason, line_ending):
    task = ledger.tasks[2]
    output = f"  earlier output\n{format_receipt_line(task, reason)}{line_ending}"
    assert find_task_by_receipt_line(ledger, output) is task


def test_format_receipt_line_with_reason_keeps_released_format(ledger):
    task = ledger.tasks[1]
    assert format_receipt_line(task, "reason") == f"T2 fail, receipt {task.receipt.id}: reason"


@pytest.mark.parametrize(
    "template",
    [
        "",
        "  T2 fail, receipt {receipt_id}",
        "echo: T2 fail, receipt {receipt_id}",
        "T2 fail, receipt {receipt_id} and more",
        "T2 fail, receipt {receipt_id}0",
        "T2 pass, receipt {receipt_id}",
        "T3 fail, receipt {receipt_id}",
    ],
)
def test_find_task_with_altered_receipt_line_returns_none(ledger, template):
    output = template.format(receipt_id=ledger.tasks[1].receipt.id)
    assert find_task_by_receipt_line(ledger, output) is None
