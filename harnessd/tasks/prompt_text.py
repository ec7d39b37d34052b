"""Format tasks and the harnessd command name for an agent's prompt."""

import os
import shlex
import shutil
import sys

from harnessd.ballot.locked_decisions import load_locked_decisions
from harnessd.model.tasks import Task

_MAX_SUMMARY_NOTES = 5


def get_harnessd_executable() -> str:
    return os.path.join(os.path.dirname(sys.executable), "harnessd")


def get_harnessd_command(search_path: str | None) -> str:
    """Return `harnessd` if it is on `search_path`, or else the executable's quoted path.

    If that executable does not exist either, return `harnessd`. If `search_path` is None, use this
    process's PATH.
    """
    resolved_path = shutil.which("harnessd", path=search_path)
    return (
        "harnessd"
        if resolved_path or not os.path.exists(get_harnessd_executable())
        else shlex.quote(get_harnessd_executable())
    )


def format_task_summary(task: Task, root: str) -> list[str]:
    summary_by_citation = (
        {name: decision.summary_line for name, decision in load_locked_decisions(root).items()}
        if task.cited_decisions
        else {}
    )
    return [
        f"{task.id}: {task.title}",
        *([f"  acceptance: {task.acceptance_command}"] if task.acceptance_command else []),
        *(f"  criterion: {line}" for line in task.criteria),
        *(
            f"  decision: {summary_by_citation.get(citation.casefold(), citation)}"
            for citation in task.cited_decisions
        ),
        *(f"  note: {line}" for line in task.notes[-_MAX_SUMMARY_NOTES:]),
        *([f"  reason: {task.reason}"] if task.reason else []),
    ]
