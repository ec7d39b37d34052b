"""`harnessd replay`: evaluation of the calls in past transcripts under a policy.

Calls are evaluated against the current file system, and never executed.
"""

import os
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from functools import lru_cache
from itertools import batched
from pathlib import Path

from msgspec import Struct, field

from harnessd.engine.call_evaluation import evaluate_call
from harnessd.engine.call_identity import format_call_subject
from harnessd.evaluation.policy_loader import LoadedPolicy, PolicyLoader
from harnessd.hosts import claude_tools
from harnessd.hosts.base import HookMetadata
from harnessd.model.tool_calls import ToolCall
from harnessd.support.locations import get_project_paths
from harnessd.trail.claude_transcript import ToolUse, iter_tool_uses
from harnessd.workspace.git.discovery import infer_project_root

_BATCH_SIZE = 200
_MAX_WORKERS = 8
_MAX_EXAMPLES = 3


class LabelCounts(Struct):
    """Call counts by label, with the first few distinct calls as examples."""

    counts: dict[str, int] = {}
    examples: dict[str, list[str]] = {}

    def record_calls(self, label: str, examples: Iterable[str], count: int = 1) -> None:
        self.counts[label] = self.counts.get(label, 0) + count
        distinct_examples = dict.fromkeys([*self.examples.get(label, ()), *examples])
        self.examples[label] = list(distinct_examples)[:_MAX_EXAMPLES]

    def merge_counts(self, other: LabelCounts) -> None:
        for label, count in other.counts.items():
            self.record_calls(label, other.examples[label], count)


class ReplayResult(Struct):
    decisions: Counter[str] = field(default_factory=Counter)
    malformed: int = 0  # the host would have rejected these before any hook
    stopped: LabelCounts = field(default_factory=LabelCounts)  # by "DECISION RULE"
    differences: LabelCounts = field(default_factory=LabelCounts)  # by "ACTIVE -> CANDIDATE RULE"

    def merge_result(self, other: ReplayResult) -> None:
        self.decisions += other.decisions
        self.malformed += other.malformed
        self.stopped.merge_counts(other.stopped)
        self.differences.merge_counts(other.differences)


def replay_transcripts(
    transcripts: list[Path],
    candidate_path: Path | None,
    report_progress: Callable[[int, int], None],
) -> ReplayResult:
    """Evaluate every call in `transcripts`, in parallel.

    `candidate_path` is a policy file to compare with the active policy; if it is None, only the
    active policy is used. `report_progress` receives the counts of files read and calls evaluated.
    """
    result, worker_count = ReplayResult(), min(os.cpu_count() or 1, _MAX_WORKERS)
    pending_futures: deque[Future[ReplayResult]] = deque()
    with ProcessPoolExecutor(worker_count) as pool:
        calls = _iter_transcript_calls(
            transcripts, lambda file_count: report_progress(file_count, result.decisions.total())
        )
        for batch in batched(calls, _BATCH_SIZE, strict=False):
            pending_futures.append(pool.submit(_evaluate_batch, batch, candidate_path))
            if len(pending_futures) > 2 * worker_count:
                result.merge_result(pending_futures.popleft().result())
        for future in pending_futures:
            result.merge_result(future.result())
    return result


def _iter_transcript_calls(
    transcripts: list[Path], report_progress: Callable[[int], None]
) -> Iterator[tuple[str, ToolUse]]:
    """Yield each tool use in `transcripts`, with its session's initial working directory."""
    for file_index, path in enumerate(transcripts):
        initial_directory = ""
        for call_index, tool_use in enumerate(iter_tool_uses(path)):
            initial_directory = initial_directory or tool_use.cwd or os.getcwd()
            if not call_index % _BATCH_SIZE:
                report_progress(file_index)
            yield initial_directory, tool_use
    report_progress(len(transcripts))


@lru_cache(maxsize=16)
def _load_policies(
    initial_directory: str, candidate_path: Path | None
) -> tuple[LoadedPolicy, LoadedPolicy | None]:
    """Return (policy to evaluate, baseline) for the project of `initial_directory`.

    With `candidate_path`, these are the candidate policy and the active policy. Otherwise they are
    the active policy and None.
    """
    loader = PolicyLoader(get_project_paths(infer_project_root(initial_directory)))
    return (
        (loader.load_policy_file(candidate_path), loader.load_current_policy())
        if candidate_path
        else (loader.load_current_policy(), None)
    )


def _evaluate_batch(
    batch: Iterable[tuple[str, ToolUse]], candidate_path: Path | None
) -> ReplayResult:
    result = ReplayResult()
    hook = HookMetadata("pre_tool", "claude", "", {"HOME": str(Path.home())})
    for initial_directory, tool_use in batch:
        cwd = tool_use.cwd or initial_directory
        try:
            call = ToolCall(
                tool_use.name,
                cwd,
                claude_tools.parse_tool_requests(tool_use.name, tool_use.input, cwd, hook),
            )
        except ValueError:
            result.malformed += 1
            continue
        policy, active_policy = _load_policies(initial_directory, candidate_path)
        evaluation = evaluate_call(policy, call)
        baseline = evaluate_call(active_policy, call) if active_policy else evaluation
        result.decisions[evaluation.decision] += 1
        if intervention := next(
            (candidate for candidate in (evaluation, baseline) if candidate.decision != "allow"),
            None,
        ):
            assert intervention.policy_result.strictest_finding
            rule = intervention.policy_result.strictest_finding.rule
            subject = format_call_subject(call, policy.secrets.get_values()) or call.name
            if evaluation.decision != "allow":
                result.stopped.record_calls(f"{evaluation.decision} {rule}", [subject])
            if evaluation.decision != baseline.decision:
                result.differences.record_calls(
                    f"{baseline.decision} -> {evaluation.decision} {rule}", [subject]
                )
    return result
