"""The `tasks` gate: records the `harnessd task verify` runs that the hooks observe.

The daemon never runs an acceptance command itself.
"""

import os
import re
import shutil

import msgspec
from msgspec import field

from harnessd.gates.base import GateContext, GateHandlers
from harnessd.gates.shared.steps import get_harnessd_steps
from harnessd.model.analysis import Step
from harnessd.model.tasks import Ledger, Task
from harnessd.model.tool_calls import RunShell
from harnessd.model.verdicts import HookResponse
from harnessd.support.paths import is_within_directory
from harnessd.tasks.acceptance import find_task_by_receipt_line
from harnessd.tasks.prompt_text import get_harnessd_command, get_harnessd_executable
from harnessd.tasks.run_lock import is_runner_session
from harnessd.tasks.store import get_ledger_store
from harnessd.tasks.verification import VerificationStore, format_acceptance_warning
from harnessd.trail.claude_transcript import read_token_usage
from harnessd.trail.records import SessionState
from harnessd.workspace.git.discovery import find_project_root

_PATH_REGEX = r"""(?:[\w./~+@-]+|'[^'\n]+'|"[^"$`\\\n]+")"""
# In a call of this form, only harnessd can print a receipt, and nothing can alter how the
# acceptance command runs.
_STANDALONE_VERIFY_PATTERN = re.compile(
    rf"\s*(?:cd {_PATH_REGEX} *&& *)?(?:timeout \d+[smh]? +)?{_PATH_REGEX} +task +verify"
    r"""(?: +[\w.+=-]+| +'[\w.+-]+'| +"[\w.+-]+")*"""
    r"(?: +2>&1)?(?: *\| *(?:tail|head)(?: +-n *\d+| +-\d+)?)?"
    r"""(?: *; *echo +(?:[\w:= ]*\$\?|"[\w:= ]*\$\?"))?\s*"""
)


class TaskTokenState(SessionState):
    storage_key = "TaskTokens"

    # By task: the session's token total when the task's usage was last updated.
    baseline_by_task: dict[str, int] = field(default_factory=dict, name="counted")


def handle_session_start_event(context: GateContext) -> None:
    _record_active_baselines(context)


def handle_pre_tool_event(context: GateContext) -> None:
    if get_harnessd_steps(context, "task"):
        _record_active_baselines(context)


def handle_post_tool_event(context: GateContext) -> HookResponse | None:
    """Record the token baseline of a started task, and the result of a verification."""
    commands = get_harnessd_steps(context, "task")
    if not commands or is_runner_session(
        context.session.trail, context.paths.root, context.event.env
    ):
        return None  # `harnessd run` records its own verifications
    if not (ledger := _record_active_baselines(context)):
        return None
    if "start" in commands and (active_tasks := ledger.list_in_progress_tasks()):
        with context.session.update_state(TaskTokenState) as state:
            state.baseline_by_task = {
                active_tasks[0].id: read_token_usage(context.event.transcript).total_tokens
            } | state.baseline_by_task
    return (
        _record_verification(context, ledger, commands["verify"]) if "verify" in commands else None
    )


def _record_active_baselines(context: GateContext) -> Ledger | None:
    """Record the acceptance baseline of each task in progress, and return the ledger.

    Returns None if no ledger can be read.
    """
    ledger = get_ledger_store(context.paths.root).read_cached_value()
    for task in ledger.list_in_progress_tasks() if ledger else ():
        VerificationStore(context.session.trail, context.paths.root).ensure_baseline(task)
    return ledger


def _record_verification(context: GateContext, ledger: Ledger, step: Step) -> HookResponse | None:
    """Record the verification receipt printed by the `harnessd task verify` `step`.

    Return a response with the reason if the verification is invalid. Return None if the receipt is
    recorded, if `step` requests help or runs in another project, or if the call failed and cannot
    be recorded.
    """
    if (
        "--help" in step.argv
        or "-h" in step.argv
        or find_project_root(step.cwd) != context.paths.root
    ):
        return None
    result = context.event.result
    task = find_task_by_receipt_line(ledger, result.text) if result else None
    if not (task and _is_trusted_standalone_verify(context, step)):
        if result and result.has_failed and not (task and task.state == "done"):
            return None
        return HookResponse(
            context="harnessd did not record this verification. It counts only when `"
            f"{get_harnessd_command(context.event.env.get('PATH'))} task verify ID` is the whole "
            "call, runs in the foreground "
            "(raise the call's timeout if necessary) and its last line is shown."
        )
    verifications = VerificationStore(context.session.trail, context.paths.root)
    if verifications.has_acceptance_changed(task):
        return HookResponse(
            context=format_acceptance_warning(task), notice=format_acceptance_warning(task)
        )
    verifications.record_verification(
        _add_task_tokens(context, task), "daemon", context.session.session_id
    )
    return None


def _is_trusted_standalone_verify(context: GateContext, step: Step) -> bool:
    """Return whether `step` is the call's only command and runs a trusted harnessd executable."""
    requests = context.event.call.requests if context.event.call else ()
    if (
        len(requests) != 1
        or not isinstance(requests[0], RunShell)
        or not _STANDALONE_VERIFY_PATTERN.fullmatch(requests[0].command)
    ):
        return False
    name, steps = step.argv[0], context.analysis.steps
    if step.parent_index is not None and steps[step.parent_index].argv[:1] != ("timeout",):
        return False
    program_path = (
        os.path.join(step.cwd, name)
        if "/" in name
        else shutil.which(name, path=context.event.env.get("PATH"))
    )
    resolved_program = os.path.realpath(program_path or get_harnessd_executable())
    # Accept another installation of harnessd, but not a program that the agent could have written.
    is_agent_writable = any(
        is_within_directory(path, directory)
        for path in (resolved_program, program_path or "/")
        for directory in (context.paths.root, context.paths.temp_directory)
    )
    return resolved_program == os.path.realpath(get_harnessd_executable()) or not is_agent_writable


def _add_task_tokens(context: GateContext, task: Task) -> Task:
    """Add the tokens used since the baseline to the `token_count` of `task` in the ledger.

    Return a copy of `task` with the new count. The baseline is reset to the session's current token
    total, or removed if `task` is done.
    """
    total_tokens = read_token_usage(context.event.transcript).total_tokens
    with context.session.update_state(TaskTokenState) as state:
        used_tokens = max(total_tokens - state.baseline_by_task.pop(task.id, total_tokens), 0)
        if task.state != "done":
            state.baseline_by_task[task.id] = total_tokens
    if used_tokens:
        with get_ledger_store(context.paths.root).edit_value() as ledger:
            if stored_task := ledger.find_task(task.id):
                stored_task.token_count += used_tokens
    return msgspec.structs.replace(task, token_count=task.token_count + used_tokens)


GATE: GateHandlers = {
    "session_start": handle_session_start_event,
    "pre_tool": handle_pre_tool_event,
    "post_tool": handle_post_tool_event,
}
