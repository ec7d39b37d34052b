"""Set up and clean up `harnessd run`, so that rerunning the command resumes the work."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from harnessd.evaluation.policy_loader import PolicyLoader
from harnessd.model.filesystem import ProjectPaths
from harnessd.relay.state import find_active_chain
from harnessd.runner import process_reaper
from harnessd.runner.agent_sessions import AgentSessionRunner, RunLimits
from harnessd.runner.prompts import PromptBuilder
from harnessd.runner.providers import Provider
from harnessd.runner.repository import RunnerRepository
from harnessd.runner.run_log import RunLog
from harnessd.runner.task_loop import TaskLoop
from harnessd.runner.task_verifier import TaskVerifier
from harnessd.support.errors import HarnessError
from harnessd.support.locations import (
    create_private_directory,
    get_project_state_directory,
    is_installed_for_project,
)
from harnessd.tasks import ledger_backup
from harnessd.tasks.run_lock import RUN_TOKEN_VARIABLE, acquire_run_lock, issue_run_token
from harnessd.tasks.verification import VerificationStatus
from harnessd.trail.store import Trail


@dataclass(frozen=True)
class RunOptions:
    provider: Provider
    limits: RunLimits
    goal: str
    stall_limit: int
    acceptance_timeout_seconds: float
    is_init_only: bool
    allow_unguarded: bool


def execute_run(
    paths: ProjectPaths, directory: str, options: RunOptions, print_progress: Callable[[str], None]
) -> dict[str, VerificationStatus]:
    """Run the project's tasks in `directory`, and return their final statuses by task id."""
    loaded_policy = PolicyLoader(paths).load_current_policy()
    repository = RunnerRepository(paths, directory, loaded_policy.evaluator.is_blocked_path)
    _require_preconditions(paths, options)
    create_private_directory(Path(paths.state_directory))
    trail, state_directory = Trail(paths.state_directory), get_project_state_directory(paths)
    with acquire_run_lock(paths), issue_run_token(trail, paths.root) as token:
        if trail.database.last_error:
            raise HarnessError(
                f"{trail.database.last_error}. Nothing can be verified without the trail; "
                "fix it first."
            )
        has_uncommitted_work = repository.check_uncommitted_work(
            process_reaper.read_last_run_end_time(state_directory / "run-ended")
        )
        verifier = TaskVerifier(
            paths, repository, loaded_policy, trail, options.acceptance_timeout_seconds
        )
        if not (verifier.tasks or options.goal):
            raise HarnessError(
                "There are no tasks. Pass --goal, or add some with `harnessd task add`."
            )
        run_log = RunLog(
            state_directory / "runs" / f"{time.strftime('%Y%m%d-%H%M%S')}.log",
            loaded_policy.secrets,
            print_progress,
        )
        for line in [
            *loaded_policy.warnings,
            *_format_startup_notices(options, has_uncommitted_work),
            f"Log: {run_log.path}",
        ]:
            run_log.report_progress(line)
        verifier.env = os.environ | {RUN_TOKEN_VARIABLE: token}
        requires_hook_events = options.provider.has_hooks and not options.allow_unguarded
        agent = AgentSessionRunner(
            options.provider,
            paths,
            directory,
            trail,
            run_log,
            options.limits,
            verifier.env,
            requires_hook_events,
        )
        prompts = PromptBuilder(
            paths.root, directory, options.goal, loaded_policy.evaluator.is_blocked_path
        )
        loop = TaskLoop(verifier, agent, repository, prompts, run_log, options.stall_limit)
        with process_reaper.run_reaper_process(token, state_directory / "run-ended"):
            try:
                return _plan_and_run_tasks(loop, options, state_directory / "planning")
            finally:
                process_reaper.kill_run_processes(token)
                for task in verifier.ledger.list_in_progress_tasks():
                    task.set_state("in_progress", task.reason)
                    task.resumed_at = None  # exclude the time until the next run
                verifier.sync_ledger()
                ledger_backup.delete_ledger_backup(paths)
                loop.commit_run_records("Update the task ledger")


def _plan_and_run_tasks(
    loop: TaskLoop, options: RunOptions, planning_marker_path: Path
) -> dict[str, VerificationStatus]:
    """Plan tasks if necessary, run them unless `is_init_only`, and return statuses by id.

    Tasks that are added during the run are omitted. `planning_marker_path` exists while planning is
    incomplete, so that a partial plan is not mistaken for the whole goal.
    """
    verifier = loop.verifier
    loop.repository.ensure_initial_commit()
    for task in verifier.tasks:
        if task.state == "proposed":
            task.set_state("planned")
    verifier.sync_ledger()
    if not verifier.tasks or (options.goal and planning_marker_path.exists()):
        planning_marker_path.touch()
        loop.plan_tasks()
    planning_marker_path.unlink(missing_ok=True)
    initial_task_ids = [task.id for task in verifier.tasks]
    if not options.is_init_only:
        loop.run_tasks()
    if added_count := len(verifier.tasks) - len(initial_task_ids):
        loop.run_log.report_progress(
            f"{added_count} tasks that were added during the run are proposed; "
            "the next run includes them."
        )
    statuses = verifier.get_statuses()
    return {task_id: statuses[task_id] for task_id in initial_task_ids}


def _require_preconditions(paths: ProjectPaths, options: RunOptions) -> None:
    if options.provider.has_hooks and not (
        is_installed_for_project(paths) or options.allow_unguarded
    ):
        provider_name = options.provider.name
        raise HarnessError(
            f"{provider_name} would run unguarded here. "
            f"Run `harnessd install --host {provider_name}`, or pass --unguarded."
        )
    if chain := find_active_chain(paths.root):
        raise HarnessError(
            f"The relay {chain.id} is working on these tasks. "
            "Finish it, or run `harnessd relay end`."
        )


def _format_startup_notices(options: RunOptions, has_uncommitted_work: bool) -> list[str]:
    provider_name, lines = options.provider.name, []
    if not options.provider.has_hooks:
        lines.append(f"This run is unguarded: harnessd has no hooks in {provider_name}.")
    elif options.allow_unguarded:
        lines.append(
            f"This run may be unguarded: it continues even if {provider_name} sends no event."
        )
    if not options.provider.has_hooks and options.limits.max_tokens < float("inf"):
        lines.append(
            f"--max-tokens counts only what {provider_name} prints in the JSON of claude, codex, "
            "gemini or opencode."
        )
    return lines + (
        ["Resuming from the last run's uncommitted work."] if has_uncommitted_work else []
    )
