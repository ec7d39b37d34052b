"""Build the prompts for a run's planning and coding sessions."""

import os
from collections.abc import Callable
from pathlib import Path

from harnessd.model.tasks import Task
from harnessd.support.locations import get_project_file_path
from harnessd.support.text import decode_text
from harnessd.tasks.prompt_text import format_task_summary, get_harnessd_command

_MAX_EXCERPT_BYTES = 12_000

_PLANNING_TEMPLATE = """\
You are planning a project in {directory}. Later sessions, each starting with no memory, \
will build it one task at a time.
This run is unattended, so decide for yourself. Write no product code, and do not commit.

Goal: {goal}

1. Look at what the project already has. `{program} task list` shows any tasks of an \
interrupted plan; complete it.
2. Write {spec}: summary, stack, architecture, constraints, and how the work is validated.
3. Write {init}: a non-interactive, idempotent setup script.
4. Add 15 to 40 small tasks, foundations first: \
`{program} task add TITLE --accept COMMAND [--after ID]`.
   COMMAND runs from the project root. It must fail now, exit 0 once the task is done, and start
   and stop any server that it needs. You may write the tests that it runs.
5. Begin {progress} with what the next session should know.
"""

_CODING_TEMPLATE = """\
You are one of many sessions that build the project in {directory}. \
Do this one task, and no other. This run is unattended.

{task}

1. Run {init} if it exists.
2. Do the task. {finish}
3. Add a few lines to {progress} for the next session.

Do not commit, and do not weaken a test. When you end your turn, harnessd checks this task and \
the earlier ones, and commits.
If only the user can take the task further, run `{program} task block {id} 'your question'` \
and end your turn.
"""
_ACCEPTANCE_INSTRUCTION = "Run its acceptance until it passes."
_CLAIM_INSTRUCTION = (
    "Check each criterion yourself; once all hold, run `{program} task verify {id}`."
)


class PromptBuilder:
    def __init__(
        self, root: str, directory: str, goal: str, is_blocked: Callable[[str], bool]
    ) -> None:
        notes_directory = Path(directory, ".autonomous")
        notes_directory = (
            notes_directory if notes_directory.is_dir() else get_project_file_path(root, "memory")
        )
        self._spec_path, self._progress_path = (
            notes_directory / "PROJECT_SPEC.md",
            notes_directory / "PROGRESS.md",
        )
        self._root, self._goal, self._is_blocked = root, goal, is_blocked
        self._path_fields = {
            "directory": directory,
            "spec": self._spec_path,
            "progress": self._progress_path,
            "init": notes_directory / "init.sh",
        }
        self._program = get_harnessd_command(os.environ.get("PATH"))

    def build_planning_prompt(self) -> str:
        self._spec_path.parent.mkdir(parents=True, exist_ok=True)
        return _PLANNING_TEMPLATE.format(
            goal=self._goal, program=self._program, **self._path_fields
        )

    def build_coding_prompt(self, task: Task, git_log: str, failure_lines: list[str]) -> str:
        task_fields = {"id": task.id, "program": self._program}
        completion_instruction = (
            _ACCEPTANCE_INSTRUCTION if task.acceptance_command else _CLAIM_INSTRUCTION
        ).format(**task_fields)
        sections = {
            "Why the last attempt did not count": "\n".join(line[:300] for line in failure_lines),
            "Goal": self._goal,
            f"The spec ({self._spec_path})": self._read_excerpt(self._spec_path, from_end=False),
            f"Progress notes ({self._progress_path})": self._read_excerpt(
                self._progress_path, from_end=True
            ),
            "Recent commits": "\n".join(line.rstrip() for line in git_log.splitlines()),
        }
        text = _CODING_TEMPLATE.format(
            task="\n".join(format_task_summary(task, self._root)),
            finish=completion_instruction,
            **task_fields,
            **self._path_fields,
        )
        return (
            text + "".join(f"\n## {title}\n{body}\n" for title, body in sections.items() if body)
        ).replace("\0", "")

    def _read_excerpt(self, path: Path, from_end: bool) -> str:
        """Return the first `_MAX_EXCERPT_BYTES` of `path`, or the last if `from_end`.

        A truncated excerpt ends with a notice. A missing or blocked file gives an empty string.
        """
        if not path.is_file() or self._is_blocked(str(path.resolve())):
            return ""
        size = path.stat().st_size
        with path.open("rb") as file:
            file.seek(max(size - _MAX_EXCERPT_BYTES, 0) if from_end else 0)
            text = decode_text(file.read(_MAX_EXCERPT_BYTES)).strip()
        return text + (
            "\n(This is only a part; the file has the rest.)" if size > _MAX_EXCERPT_BYTES else ""
        )
