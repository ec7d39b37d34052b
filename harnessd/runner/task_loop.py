"""Run one session for each task, until all are finished or the run stalls."""

from collections import Counter
from dataclasses import dataclass, field

from harnessd.model.tasks import Task
from harnessd.runner.agent_sessions import AgentSessionRunner
from harnessd.runner.prompts import PromptBuilder
from harnessd.runner.repository import RunnerGitError, RunnerRepository
from harnessd.runner.run_log import RunLog
from harnessd.runner.task_verifier import TaskVerifier
from harnessd.support.errors import HarnessError
from harnessd.tasks.acceptance import AcceptanceResult
from harnessd.tasks.changed_files import is_test_file

_EXPECTED_TASK_COUNTS = range(15, 41)


@dataclass
class TaskLoop:
    verifier: TaskVerifier
    agent: AgentSessionRunner
    repository: RunnerRepository
    prompts: PromptBuilder
    run_log: RunLog
    stall_limit: int
    _attempt_counts: Counter[str] = field(default_factory=Counter)
    # By task id: the failure description for the next session's prompt.
    _failure_lines: dict[str, list[str]] = field(default_factory=dict)
    _consecutive_stall_count: int = 0

    def plan_tasks(self) -> None:
        """Run the planning session, stash any product code that it wrote, and commit the plan.

        Raise HarnessError instead of committing if the session fails or adds no task.
        """
        error_message = self.run_log.mask_secrets(
            self.agent.run_session("initializer", self.prompts.build_planning_prompt(), "planning")
        )
        self.verifier.clear_cached_results()
        for task in self.verifier.features_file.import_tasks(self.verifier.ledger):
            task.set_state("planned")
        self.verifier.sync_ledger(new_task_state="planned")
        if stashed_paths := self.repository.stash_changes(
            "harnessd: written while planning", lambda path: not _is_planning_artifact(path)
        ):
            self.run_log.report_progress(
                "  Planning must not write product code. Moved to `git stash`: "
                f"{', '.join(stashed_paths[:10])}"
            )
        if error_message or not (task_count := len(self.verifier.tasks)):
            raise HarnessError(
                f"Planning did not finish: {error_message or 'it added no task'}. "
                f"See {self.run_log.path}."
            )
        self.repository.commit_changes("Plan the work")
        remark = "" if task_count in _EXPECTED_TASK_COUNTS else ", though 15 to 40 were requested"
        self.run_log.report_progress(f"  Planned {task_count} tasks{remark}.")

    def run_tasks(self) -> None:
        self._reverify_done_tasks()
        # Check every task now, because the work on one task may also satisfy another.
        for task in self.verifier.tasks:
            if task.is_open:
                self.agent.require_budget()
                self.run_log.report_heartbeat(f"Trying each acceptance before the work: {task.id}")
                self.verifier.record_acceptance_baseline(task)
        self.verifier.sync_ledger()
        while self._consecutive_stall_count < self.stall_limit and (
            next_task := self._select_next_task()
        ):
            self._process_task(next_task)

    def commit_run_records(self, message: str) -> None:
        try:
            self.repository.commit_changes(message, ledger_files_only=True)
        except RunnerGitError as error:
            self.run_log.report_progress(f"  The ledger is saved, but not committed: {error}")

    def _select_next_task(self) -> Task | None:
        """Return the next ready task, or None if there is none.

        A task in progress comes first, then regressions, then new work. If no task is ready, tasks
        that stalled in an earlier run are reset to `planned`.
        """
        if not self.verifier.ledger.list_ready_tasks():
            for task in self.verifier.tasks:
                if task.is_stalled and not self._attempt_counts[task.id]:
                    task.set_state("planned")
        ready_tasks = self.verifier.ledger.list_ready_tasks()
        return min(
            ready_tasks,
            key=lambda task: (task.state != "in_progress", not task.reason),
            default=None,
        )

    def _process_task(self, task: Task) -> None:
        if blocking_reason := self.verifier.get_blocking_reason(task):
            return self._block_task(task, blocking_reason)
        if self._attempt_counts[task.id] >= self.stall_limit:
            self._consecutive_stall_count += 1
            return self._block_task(
                task,
                f"{self._attempt_counts[task.id]} sessions did not complete it.",
                is_stalled=True,
            )
        self.verifier.record_acceptance_baseline(task)
        if (
            task.acceptance_command
            and not (task.is_hollow or self._attempt_counts[task.id])
            and self.verifier.run_task_acceptance(task).result == "pass"
        ):
            self.verifier.start_task(task)
            return self._finalize_task(
                task,
                self.verifier.run_task_acceptance(task),
                self.verifier.list_changed_files(task),
            )
        self.agent.require_session_quota()
        self.verifier.start_task(task)
        self._attempt_counts[task.id] += 1
        return self._run_task_session(task)

    def _run_task_session(self, task: Task) -> None:
        prompt = self.prompts.build_coding_prompt(
            task, self.repository.read_recent_log(), self._failure_lines.pop(task.id, [])
        )
        initial_token_count = self.agent.token_count
        try:
            error_message = self.agent.run_session("coding", prompt, f"{task.id} {task.title}")
        finally:
            task.token_count += self.agent.token_count - initial_token_count
        self.verifier.clear_cached_results()
        is_marked_passing = self.verifier.features_file.is_task_marked_passing(task)
        reported_task = self.verifier.sync_ledger().get(task.id, task)
        changed_paths = self.verifier.list_changed_files(task)
        if reported_task.state == "blocked":
            self._block_task(task, reported_task.reason or "The agent blocked it.")
        elif error_message:  # the work may be incomplete even if the acceptance command passes
            self._fail_attempt(task, f"the session was aborted: {error_message}")
        elif not task.acceptance_command and not (
            is_marked_passing or reported_task.state == "done"
        ):
            self._fail_attempt(task, "the session did not claim it")
        elif (task.is_hollow or not task.acceptance_command) and not changed_paths:
            self._fail_attempt(task, "no file was changed")
        else:
            self._finalize_task(task, self.verifier.run_task_acceptance(task), changed_paths)

    def _finalize_task(
        self, task: Task, acceptance_result: AcceptanceResult, changed_paths: list[str]
    ) -> None:
        """Record `acceptance_result`, and commit `task` if the result is `pass` or `claimed`.

        Any other result, or a failed commit, is recorded as a failure.
        """
        if acceptance_result.result not in ("pass", "claimed"):
            self.verifier.record_result(task, acceptance_result, changed_paths)
            return self._record_failure(
                task,
                f"its acceptance did not pass: {acceptance_result.reason}",
                acceptance_result.output_tail,
            )
        status = (
            "claimed" if not task.acceptance_command else "hollow" if task.is_hollow else "verified"
        )
        try:
            self.repository.commit_changes(f"{task.title}\n\nTask {task.id}, {status}.")
        except RunnerGitError as error:
            self._attempt_counts[task.id] = self._attempt_counts[task.id] or 1
            return self._fail_attempt(task, str(error))
        self.verifier.record_result(task, acceptance_result, changed_paths)
        self._consecutive_stall_count = 0
        changed_tests = ", ".join(task.receipt.changed_test_files) if task.receipt else ""
        done_count = sum(other_task.state == "done" for other_task in self.verifier.tasks)
        self.run_log.report_progress(
            f"  {task.id} {status} ({done_count} of {len(self.verifier.tasks)})"
            + (f"; test files changed: {changed_tests}" if changed_tests else "")
        )
        self._reverify_done_tasks()
        return self.commit_run_records(f"Record that {task.id} is {status}")

    def _reverify_done_tasks(self) -> None:
        for task, acceptance_result in self.verifier.reverify_done_tasks():
            self._record_failure(
                task,
                f"reopened, since its acceptance does not pass: {acceptance_result.reason}",
                acceptance_result.output_tail,
            )

    def _fail_attempt(self, task: Task, reason: str) -> None:
        task.retry_count += 1
        self._record_failure(task, reason, [])

    def _record_failure(self, task: Task, reason: str, output_lines: list[str]) -> None:
        self._failure_lines[task.id] = self.run_log.mask_secrets(
            "\n".join([reason, *output_lines])
        ).split("\n")
        self.run_log.report_progress(f"  {task.id} is not done: {reason}")
        self.run_log.append_lines(output_lines)

    def _block_task(self, task: Task, reason: str, is_stalled: bool = False) -> None:
        """Set `task` to `blocked` with `reason`, and stash its changes if it is in progress.

        Stashing keeps the partial work out of the next task's commit.
        """
        stash_message = f"harnessd: {task.id}"
        if task.state == "in_progress" and self.repository.stash_changes(stash_message):
            task.notes.append(
                f"Earlier, unfinished work is in `git stash list` as `{stash_message}`."
            )
            self.verifier.clear_cached_results()
        task.set_state("blocked", reason)
        task.is_stalled = is_stalled
        self.verifier.sync_ledger()
        self.run_log.report_progress(f"  {task.id} is blocked: {reason}")


def _is_planning_artifact(path: str) -> bool:
    return is_test_file(path) or path.endswith((".md", "init.sh", ".gitignore"))
