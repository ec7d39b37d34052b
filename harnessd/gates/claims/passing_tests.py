"""Records a session's test runs, and checks claims that the tests pass."""

import re

from msgspec import field

from harnessd.gates.base import GateContext
from harnessd.gates.claims.extraction.base import Claim
from harnessd.gates.shared.turn_state import format_changed_files, list_changes_since
from harnessd.model.analysis import Step
from harnessd.model.effects import (
    Copy,
    GitRestore,
    GitSwitch,
    GitUnstash,
    PowerUse,
    UnknownEffect,
    Write,
)
from harnessd.model.tool_calls import External
from harnessd.support.lru_cache import LruCache
from harnessd.tasks.result_parser import ParsedTestResult, RunStatus, parse_test_output
from harnessd.trail.records import Fact, SessionState
from harnessd.workspace.source_files import is_source_file

_TEST_NAME_PATTERN = re.compile(r"test|spec\b|\b(?:check|verify|ci|e2e|tox|nox)\b", re.IGNORECASE)
_TEST_SELECTOR_PATTERN = re.compile(
    r"-(?:k|t|m|g|run|-grep|-filter|-lf|-testNamePattern)\b.*|[^-].*(?:::.*|/\w.*|\.\w{1,4})"
)
_CI_QUERY_PATTERN = re.compile(r"gh (?:pr (?:checks|view|status)|run|api)|glab ci")
_LINTERS = frozenset(
    {"ruff", "eslint", "biome", "mypy", "tsc", "prettier", "black", "flake8", "pylint", "cargo"}
)
_UNKNOWN_RUNNER_TAIL_LENGTH = 1500
_MAX_CACHED_SUMMARIES = 200
# Summary lines by decision id. Output is never stored, so a restart of the daemon loses them.
_summary_cache: LruCache[str] = LruCache(_MAX_CACHED_SUMMARIES)


class TestRunRecord(Fact, kw_only=True):
    storage_key = "RanTests"

    decision_id: str = field(name="entry")
    status: RunStatus
    is_subset: bool = field(default=False, name="narrow")  # the command selected specific tests
    # False if only the exit code shows a failure, so the runner may have failed to start.
    has_runner_summary: bool = field(default=False, name="counted")
    # None if the runner's summary has no count.
    passed_count: int | None = field(default=None, name="passed")


class PossibleTestRun(SessionState):
    storage_key = "Unseen"

    # The time of the latest call that could have run tests, or shown a run, undetected.
    occurred_at: float = field(default=0, name="at")


def record_test_run(context: GateContext) -> None:
    """Record the test result if the completed tool call ran tests.

    If the call succeeded and may have run tests indirectly, record only its timestamp in
    `PossibleTestRun`.
    """
    result, completed_call, steps = (
        context.event.result,
        context.completed_call,
        context.analysis.steps,
    )
    if not result or not completed_call:
        return
    test_indexes = [index for index, step in enumerate(steps) if _is_test_step(step)]
    if test_indexes:
        test_result = _compute_test_result(steps, test_indexes, result.text, result.exit_code)
    elif any(_may_run_tests(step) for step in steps):
        test_result = parse_test_output(result.text)
    elif (
        not completed_call.has_unknown_effects
        or (test_result := parse_test_output(result.text[-_UNKNOWN_RUNNER_TAIL_LENGTH:])).status
        == "unknown"
    ):
        if not result.has_failed and _may_hide_test_run(context):
            with context.session.update_state(PossibleTestRun) as state:
                state.occurred_at = completed_call.recorded_at
        return
    context.session.record_fact(
        TestRunRecord(
            decision_id=completed_call.decision_id,
            status=test_result.status,
            is_subset=bool(test_indexes) and _is_subset_run(steps[test_indexes[-1]]),
            has_runner_summary=not test_result.is_from_exit_code,
            passed_count=test_result.passed_count,
        )
    )
    _summary_cache.pop_value(completed_call.decision_id)
    _summary_cache.get_or_create_value(completed_call.decision_id, lambda: test_result.evidence)


def check_test_claim(claim: Claim, context: GateContext) -> str | None:
    """Return the evidence against a `claim` that tests pass, or None if there is none."""
    runs = context.session.list_facts(TestRunRecord)
    source_changes = [
        change for change in list_changes_since(context, 0) if is_source_file(change.relative_path)
    ]
    fresh_runs = [
        run
        for run in runs
        if not source_changes or run.recorded_at >= source_changes[-1].last_call.recorded_at
    ]
    if not fresh_runs:
        if context.session.get_state(PossibleTestRun).occurred_at > (
            source_changes[-1].last_call.recorded_at if source_changes else 0
        ):
            return None
        if not runs:
            return "no tests were run in this session."
        later_changes = [
            change
            for change in source_changes
            if change.last_call.recorded_at > runs[-1].recorded_at
        ]
        return f"no tests were run since {format_changed_files(later_changes)} changed."
    candidate_runs = [run for run in fresh_runs if run.status != "empty"]
    if not candidate_runs:
        return (
            f"{_format_run_command(fresh_runs[-1], context)} ran no "
            f"tests{_format_run_summary(fresh_runs[-1])}"
        )
    named_runs = (
        [
            run
            for run in candidate_runs
            if claim.test_runner in _format_run_command(run, context).lower()
        ]
        if claim.test_runner
        else candidate_runs
    )
    candidate_runs = named_runs or candidate_runs
    if (claim.subject or not named_runs) and any(run.status != "fail" for run in candidate_runs):
        return None
    # A passing subset does not cancel a failure of the whole suite.
    full_runs = [run for run in candidate_runs if not run.is_subset and run.has_runner_summary]
    for run in candidate_runs[-1:] + (full_runs[-1:] if claim.is_universal else []):
        is_partly_true = (
            claim.test_count
            and run.has_runner_summary
            and (run.passed_count is None or claim.test_count <= run.passed_count)
        )
        may_concern_other_tests = claim.subject and run.passed_count and not run.is_subset
        if run.status == "fail" and not (is_partly_true or may_concern_other_tests):
            return f"{_format_run_command(run, context)} failed{_format_run_summary(run)}"
    return None


def _compute_test_result(
    steps: list[Step], test_indexes: list[int], output: str, exit_code: int | None
) -> ParsedTestResult:
    """Return the result of the test steps at `test_indexes`, from the call's `output`.

    `exit_code` is used only if the last test step is the call's last command. A failure becomes
    `unknown` if a later step changes source files, or a later run may have passed.
    """
    later_steps = steps[test_indexes[-1] + 1 :]
    runner_exit_code = exit_code if not any(step.argv for step in later_steps) else None
    test_result = parse_test_output(output, runner_exit_code)
    has_multiple_runs = (
        sum(steps[index].parent_index not in test_indexes for index in test_indexes) > 1
    )
    # `git stash; pytest; git stash pop` shows that a test fails without the change.
    has_later_source_change = any(
        _is_source_change(effect) for step in later_steps for effect in step.effects
    )
    if test_result.status == "fail" and (
        has_later_source_change
        or (test_result.has_pass_after_failure and (has_multiple_runs or runner_exit_code == 0))
    ):
        return ParsedTestResult("unknown")
    return test_result


def _is_test_step(step: Step) -> bool:
    return any(
        isinstance(effect, PowerUse) and effect.power == "run.tests" for effect in step.effects
    )


def _may_run_tests(step: Step) -> bool:
    """Return whether `step` is a script, make target or tool whose name suggests a test run."""
    for effect in step.effects:
        if isinstance(effect, UnknownEffect) or (
            isinstance(effect, PowerUse) and effect.power == "run.build"
        ):
            arguments = [
                argument
                for argument in step.argv[:6]
                if len(argument) < 100 and not argument.startswith("-")
            ]
            names = [effect.name] if isinstance(effect, UnknownEffect) else []
            if _TEST_NAME_PATTERN.search(
                " ".join([*arguments, *names, step.script or ""])
            ) and not _is_linter_step(step):
                return True
    return False


def _may_hide_test_run(context: GateContext) -> bool:
    """Return whether the call runs a script, make target or unknown tool, or queries CI."""
    steps = context.analysis.steps
    return (
        context.policy_result.has_unknown_effects
        or context.has_request_type(External)
        or any(step.script or _CI_QUERY_PATTERN.match(" ".join(step.argv[:3])) for step in steps)
    )


def _is_linter_step(step: Step) -> bool:
    return bool(step.argv) and step.argv[0].rpartition("/")[2] in _LINTERS


def _is_subset_run(step: Step) -> bool:
    return any(_TEST_SELECTOR_PATTERN.fullmatch(argument[:300]) for argument in step.argv[1:])


def _is_source_change(effect: object) -> bool:
    if isinstance(effect, Write | Copy):
        return is_source_file(effect.path if isinstance(effect, Write) else effect.target)
    return isinstance(effect, GitUnstash | GitRestore | GitSwitch)


def _format_run_command(run: TestRunRecord, context: GateContext) -> str:
    record = context.session.trail.find_decision(run.decision_id)
    return (
        f"`{' '.join(record.subject.split())[:120]}`"
        if record and record.subject
        else "the last run"
    )


def _format_run_summary(run: TestRunRecord) -> str:
    return (
        f": {line}" if (line := _summary_cache.get_or_create_value(run.decision_id, str)) else "."
    )
