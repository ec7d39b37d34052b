"""The `prior_art` gate: denies a large new source file until prior art has been recorded."""

import contextlib
import time

from msgspec import field

from harnessd.gates.base import GateContext, GateHandlers
from harnessd.gates.shared.exempt_calls import is_memory_path
from harnessd.gates.shared.predicted_content import PredictedContent, list_predicted_contents
from harnessd.model.tasks import Task
from harnessd.model.verdicts import HookResponse
from harnessd.support.errors import HarnessError
from harnessd.support.files import FILE_CLOCK_LAG_SECONDS
from harnessd.support.paths import make_relative_path
from harnessd.tasks.changed_files import is_test_file
from harnessd.tasks.prompt_text import get_harnessd_command
from harnessd.tasks.store import find_current_task
from harnessd.trail.records import SessionState
from harnessd.workflow.prior_art import (
    PriorArtDocument,
    list_prior_art_paths,
    read_prior_art_document,
)
from harnessd.workspace.size_exceptions import get_default_zone
from harnessd.workspace.source_files import count_code_lines, is_source_file
from harnessd.workspace.virtual_filesystem import VirtualFileSystem


class SessionStartState(SessionState):
    storage_key = "SessionStart"

    started_at: float = field(default=0, name="at")


def handle_session_start_event(context: GateContext) -> None:
    with context.session.update_state(SessionStartState) as state:
        state.started_at = state.started_at or time.time() - FILE_CLOCK_LAG_SECONDS


def handle_pre_tool_event(context: GateContext) -> HookResponse | None:
    descriptions = (
        _describe_large_new_file(file, context) for file in list_predicted_contents(context)
    )
    if not (description := next(filter(None, descriptions), None)):
        return None
    root, program = context.paths.root, get_harnessd_command(context.event.env.get("PATH"))
    task = find_current_task(root)
    documents = _load_relevant_documents(context, task)
    if any(document.validate_content().status == "pass" for document in documents):
        return None
    if documents:
        remedy = (
            f"{make_relative_path(str(documents[0].path), root)} is incomplete: "
            f"`{program} prior-art check` says what is missing."
        )
    else:
        remedy = (
            f"Run `{program} prior-art new NAME`, fill in its file, and run `{program} "
            "prior-art check`."
        )
    owner = f"task {task.id}" if task else "this session"
    return HookResponse(
        decision="deny",
        reason=f"{description}, and {owner} has no valid prior-art document "
        f"(gates.prior_art). {remedy}",
    )


def _describe_large_new_file(file: PredictedContent, context: GateContext) -> str | None:
    """Return a description of `file` if it is a new source file longer than `max_lines`.

    Return None if `file` is within the limit, is not new, is a test file, or is not a project
    source file.
    """
    max_lines = context.loaded_policy.policy.gates.prior_art.max_lines
    if file.after.count("\n") < max_lines or is_memory_path(file.path, context.paths.root):
        return None
    project_root = get_default_zone(file.path, context.paths).project_root
    if (
        not project_root
        or not is_source_file(relative_path := make_relative_path(file.path, project_root))
        or is_test_file(relative_path)
    ):
        return None
    if (line_count := count_code_lines(relative_path, file.after)) <= max_lines:
        return None
    # An existing file counts as new if this session created it small and git does not track it.
    if file.before is not None:
        if count_code_lines(
            relative_path, file.before
        ) > max_lines or not context.session.is_file_authored(file.path):
            return None
        if VirtualFileSystem(context.paths).query_git(
            project_root, "ls-files", "--", f":(literal){relative_path}"
        ):
            return None
    return f"{relative_path} would be a new file of {line_count} lines of code, over {max_lines}"


def _load_relevant_documents(context: GateContext, task: Task | None) -> list[PriorArtDocument]:
    """Return the prior-art documents that reference `task`.

    If `task` is None, return the documents modified since the session started.
    """
    documents = []
    for path in list_prior_art_paths(context.paths.root):
        with contextlib.suppress(HarnessError, OSError):
            if (
                task
                or path.stat().st_mtime >= context.session.get_state(SessionStartState).started_at
            ):
                documents.append(read_prior_art_document(path))
    return [
        document for document in documents if not task or task.id.casefold() in document.task_ids
    ]


GATE: GateHandlers = {
    "session_start": handle_session_start_event,
    "pre_tool": handle_pre_tool_event,
}
