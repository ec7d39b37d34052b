"""Print a task's details and the result of its acceptance command."""

from harnessd.cli.output import format_duration, print_line
from harnessd.cli.task_helpers import (
    STATUS_COLORS,
    format_status,
)
from harnessd.model.tasks import Task
from harnessd.tasks.prompt_text import format_task_summary
lazy from harnessd.tasks.acceptance import AcceptanceResult, format_receipt_line
lazy from harnessd.tasks.verification import VerificationStatus


def print_task_details(task: Task, status: VerificationStatus, root: str) -> None:
    for line in format_task_summary(task, root):
        print_line(line)
    print_line(f"  state: {format_status(status)}", STATUS_COLORS.get(status))
    dependencies = ", ".join(task.dependency_ids) or "nothing"
    print_line(f"  priority: {task.priority}, tier: {task.tier or 'none'}, after: {dependencies}")
    print_line(
        f"  measured: {format_duration(task.duration_seconds)}, {task.token_count} tokens, "
        f"{task.retry_count} retries"
    )
    if receipt := task.receipt:
        exit_code_suffix = "" if receipt.exit_code is None else f", exit code {receipt.exit_code}"
        print_line(
            f"  receipt: {receipt.result}{exit_code_suffix}, {receipt.recorded_at:%F %T %Z}, "
            f"commit {receipt.commit[:12] or 'none'}"
        )
        print_line(f"  test files changed: {', '.join(receipt.changed_test_files) or 'none'}")


def print_hollow_warning(task: Task) -> None:
    print_line(
        f"{task.id} is hollow: its acceptance passed before any work, "
        "so it cannot show that the work was done.",
        "yellow",
    )


def print_acceptance_result(
    task: Task, acceptance_result: AcceptanceResult, should_suggest_record: bool
) -> None:
    """Print `acceptance_result.output_tail`, any warnings, and the receipt of `task`."""
    for line in acceptance_result.output_tail:
        print_line(f"  {line[:500]}")  # indented, so that it cannot match as a receipt line
    if task.receipt and task.receipt.changed_test_files:
        print_line(
            "Test files changed since the task started: "
            f"{', '.join(task.receipt.changed_test_files)}"
        )
    if task.is_hollow and acceptance_result.result == "pass":
        print_hollow_warning(task)
    if task.is_hollow is None and acceptance_result.result == "pass":
        print_line(
            f"{task.id} was not started with `task start`, so nothing shows that its acceptance "
            "failed before the work."
        )
    if should_suggest_record and acceptance_result.result == "pass":
        print_line("No hook sees a terminal, so this counts as verified only with --record.")
    print_line(
        format_receipt_line(task, acceptance_result.reason),
        "green" if acceptance_result.result == "pass" else None,
    )
