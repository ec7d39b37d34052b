"""Run acceptance commands for the runner, and keep its authoritative ledger."""

import os
from collections.abc import Mapping

from harnessd.engine.call_evaluation import evaluate_call
from harnessd.engine.messages import format_finding
from harnessd.evaluation.policy_loader import LoadedPolicy
from harnessd.model.filesystem import ProjectPaths
from harnessd.model.tasks import Task, TaskState
from harnessd.model.tool_calls import RunShell, ToolCall
from harnessd.runner.features_file import FeaturesFile
from harnessd.runner.repository import RunnerRepository, is_run_record_file
from harnessd.tasks import acceptance, changed_files, ledger_backup
from harnessd.tasks.acceptance import AcceptanceResult
from harnessd.tasks.store import get_ledger_store
from harnessd.tasks.verification import (
    VerificationStatus,
    VerificationStore,
    format_acceptance_warning,
)
from harnessd.trail.store import Trail


class TaskVerifier:
    def __init__(
        self,
        paths: ProjectPaths,
        repository: RunnerRepository,
        loaded_policy: LoadedPolicy,
        trail: Trail,
        timeout_seconds: float,
    ) -> None:
        self._paths = paths
        self._repository = repository
        self._loaded_policy = loaded_policy
        self._timeout_seconds = timeout_seconds
        self._verification_store = VerificationStore(trail, paths.root)
        # By command. Valid until the working tree changes.
        self._result_by_command: dict[str, AcceptanceResult] = {}
        self.env: Mapping[str, str] = os.environ
        self.features_file = FeaturesFile(repository.directory)
        ledger_backup.restore_ledger_backup(paths)
        self.ledger = get_ledger_store(paths.root).read_value()
        self.features_file.import_tasks(self.ledger)
        self._test_command = self.features_file.read_test_command()

    @property
    def tasks(self) -> list[Task]:
        return [task for task in self.ledger.tasks if task.state != "rejected"]

    def get_statuses(self) -> dict[str, VerificationStatus]:
        return self._verification_store.get_statuses(self.ledger)

    def sync_ledger(self, new_task_state: TaskState = "proposed") -> dict[str, Task]:
        """Write the ledger, and return the tasks that the project's ledger held before.

        The returned tasks include any edits by the agent. Newly added tasks get `new_task_state`.
        """
        project_tasks = ledger_backup.sync_ledger_backup(self._paths, self.ledger, new_task_state)
        self.features_file.sync_from_ledger(self.ledger)
        return project_tasks

    def clear_cached_results(self) -> None:
        self._result_by_command.clear()

    def get_blocking_reason(self, task: Task) -> str:
        """Return why the acceptance command of `task` must not run, or an empty string."""
        if task.has_started and self._verification_store.has_acceptance_changed(task):
            return format_acceptance_warning(task)
        return self._get_denial_reason(task.acceptance_command) if task.acceptance_command else ""

    def run_task_acceptance(self, task: Task) -> AcceptanceResult:
        """Run the acceptance command of `task`, and return the possibly cached result.

        If `task` has no acceptance command, the result is `fail` if the project's test command
        fails, and otherwise `claimed`.
        """
        if task.acceptance_command:
            return self._run_cached_acceptance(task.acceptance_command)
        if (
            self._test_command
            and (test_result := self._run_cached_acceptance(self._test_command)).result == "fail"
        ):
            return AcceptanceResult(
                "fail",
                f"the project's test command failed: {test_result.reason}",
                test_result.exit_code,
                output=test_result.output,
            )
        return self._run_cached_acceptance("")

    def record_acceptance_baseline(self, task: Task) -> None:
        """Set `task.is_hollow`, if it is None, to whether the acceptance command passes.

        Do nothing if `task` has no acceptance command, or if `get_blocking_reason` returns a
        reason.
        """
        if (
            task.acceptance_command
            and task.is_hollow is None
            and not self.get_blocking_reason(task)
        ):
            task.is_hollow = self.run_task_acceptance(task).result == "pass"

    def start_task(self, task: Task) -> None:
        acceptance.mark_task_started(
            task, changed_files.get_head_commit(self._repository.directory), None
        )
        self._verification_store.ensure_baseline(task)
        self.sync_ledger()

    def list_changed_files(self, task: Task) -> list[str]:
        return [
            path
            for path in acceptance.list_task_changes(task, self._repository.directory) or ()
            if not is_run_record_file(path)
        ]

    def record_result(
        self, task: Task, acceptance_result: AcceptanceResult, changed_paths: list[str]
    ) -> None:
        acceptance.apply_receipt(
            task,
            acceptance.build_receipt(
                acceptance_result,
                changed_files.get_head_commit(self._repository.directory),
                changed_paths,
            ),
        )
        self._verification_store.record_verification(task, "runner")
        self.sync_ledger()

    def reverify_done_tasks(self) -> list[tuple[Task, AcceptanceResult]]:
        """Rerun the acceptance commands of done tasks, and reopen those that do not pass.

        Return a (task, result) pair for each reopened task. A task whose command must not run is
        reopened with the result `unknown`.
        """
        reopened, statuses = [], self.get_statuses()
        for task in (
            task for task in self.tasks if task.state == "done" and task.acceptance_command
        ):
            blocking_reason = self.get_blocking_reason(task)
            acceptance_result = (
                AcceptanceResult("unknown", blocking_reason)
                if blocking_reason
                else self.run_task_acceptance(task)
            )
            if acceptance_result.result != "pass" or statuses[task.id] == "unconfirmed":
                self.record_result(task, acceptance_result, self.list_changed_files(task))
            if acceptance_result.result != "pass":
                reopened.append((task, acceptance_result))
        return reopened

    def _run_cached_acceptance(self, command: str) -> AcceptanceResult:
        if command not in self._result_by_command:
            if command and (denial_reason := self._get_denial_reason(command)):
                return AcceptanceResult("unknown", denial_reason)
            self._result_by_command[command] = acceptance.run_acceptance(
                command, self._repository.directory, self._timeout_seconds, self.env
            )
        return self._result_by_command[command]

    def _get_denial_reason(self, command: str) -> str:
        """Return why the enforced policy does not allow `command`, or else an empty string.

        An agent may have written the command or a script that it runs, and no hook sees the
        runner's processes.
        """
        directory = self._repository.directory

        def is_uncommitted_work_file(path: str) -> bool:
            return os.path.relpath(path, directory) in self._repository.list_work_files()

        evaluation = evaluate_call(
            self._loaded_policy,
            ToolCall("Bash", directory, (RunShell(command),)),
            is_uncommitted_work_file,
        )
        finding = evaluation.policy_result.strictest_finding
        if evaluation.decision == "allow" or not self._loaded_policy.policy.enforce or not finding:
            return ""
        return f"The policy does not allow its acceptance: {format_finding(finding)}"
