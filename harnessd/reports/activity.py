"""`harnessd report`: statistics from the trail on a project's calls, gates and rules."""

import re
from collections import Counter

from msgspec import Struct

from harnessd.gates.checks import CheckRunRecord
from harnessd.gates.claims.passing_tests import TestRunRecord
from harnessd.gates.shared.turn_state import TurnEnded
from harnessd.policy.schema import Policy
from harnessd.tasks.store import get_ledger_store
from harnessd.tasks.verification import Verification, VerificationStore
from harnessd.trail.probes import exclude_probes
from harnessd.trail.records import DecisionRecord, Fact, ToolCallCompleted
from harnessd.trail.store import DecisionFilter, Trail

_USER_OVERRIDES = ("allow", "pause")
# Matches each host's name for the PreToolUse event.
_PRE_TOOL_EVENT_PATTERN = re.compile("^pre|before", re.IGNORECASE)


class CallCounts(Struct):
    """Tool calls by outcome. `attempted` is the sum of the other fields."""

    attempted: int = 0
    executed: int = 0  # ran, and succeeded
    partial: int = 0  # ran, and failed
    skipped: int = 0  # allowed, but never ran
    blocked: int = 0  # denied, or asked about and not run


class RuleStatistics(Struct):
    rule: str
    fired: int = 0
    stopped: int = 0
    overridden: int = 0  # the user confirmed the call, or used `allow` or `pause`
    muted: int = 0  # by the gate's mode, `enforce = false`, or the limit on blocked Stop events


class ActivityReport(Struct, kw_only=True):
    sessions: int
    calls: CallCounts
    verified: dict[str, int]  # counts of recorded passes
    test_runs: dict[str, int]
    checks: dict[str, int]
    tasks: dict[str, int]  # counts by current verification status
    files_changed: int
    tokens: int
    seconds: float
    rules: list[RuleStatistics]


def build_activity_report(
    trail: Trail, root: str, policy: Policy, record_filter: DecisionFilter
) -> ActivityReport:
    """Summarize the trail of the project at `root` for the records that match `record_filter`."""
    since, session = record_filter.since, record_filter.session

    def list_facts[F: Fact](kind: type[F], start: float = since) -> list[F]:
        return [
            fact
            for fact in trail.list_facts(root, kind, since=start)
            if fact.session_id.startswith(session)
        ]

    completed_calls = {fact.decision_id: fact for fact in list_facts(ToolCallCompleted)}
    calls, sessions = CallCounts(), set()
    statistics_by_rule = {rule: RuleStatistics(rule) for rule in _list_configured_rules(policy)}
    for record in exclude_probes(trail.iter_decisions(root, record_filter)):
        sessions.add(record.session)
        _update_rule_statistics(statistics_by_rule, record, record.id in completed_calls)
        if record.tool and _PRE_TOOL_EVENT_PATTERN.search(record.event):
            _update_call_counts(calls, record, completed_calls.get(record.id))
    test_counts = Counter(run.status for run in list_facts(TestRunRecord))
    check_counts = Counter(
        "pass" if check.has_passed else "fail" for check in list_facts(CheckRunRecord)
    )
    verified_task_ids = {fact.task_id for fact in list_facts(Verification) if fact.is_verified}
    turns = list_facts(TurnEnded, 0)
    task_statuses = VerificationStore(trail, root).get_statuses(get_ledger_store(root).read_value())
    return ActivityReport(
        sessions=len(sessions - {""}),
        calls=calls,
        verified={
            "tasks": len(verified_task_ids),
            "test_runs": test_counts["pass"],
            "checks": check_counts["pass"],
        },
        test_runs={str(status): count for status, count in test_counts.items()},
        checks=dict(check_counts),
        tasks=dict(Counter(task_statuses.values())),
        files_changed=len(
            {path for fact in completed_calls.values() for path in fact.changed_paths}
        ),
        tokens=_sum_tokens(turns, since),
        seconds=round(sum(turn.duration_seconds for turn in turns if turn.recorded_at >= since), 1),
        rules=sorted(
            statistics_by_rule.values(), key=lambda statistics: (-statistics.fired, statistics.rule)
        ),
    )


def _list_configured_rules(policy: Policy) -> list[str]:
    """Return the rule names of the enabled gates and the rules in `policy`.

    The report also lists rules that never match, so that the user can remove them.
    """
    gates = [f"gates.{name}" for name, table in policy.gates if table.mode != "off"]
    return gates + [f"rules.{rule.id}" for rule in policy.rules]


def _update_call_counts(
    calls: CallCounts, record: DecisionRecord, completed_call: ToolCallCompleted | None
) -> None:
    calls.attempted += 1
    if completed_call:
        calls.partial += completed_call.has_failed
        calls.executed += not completed_call.has_failed
    else:
        calls.skipped += record.decision == "allow"
        calls.blocked += record.decision != "allow"


def _update_rule_statistics(
    statistics_by_rule: dict[str, RuleStatistics], record: DecisionRecord, has_run: bool
) -> None:
    intervening_rules = {finding.rule for finding in record.findings if finding.decision != "allow"}
    configured_rules = {
        finding.rule for finding in record.findings if finding.rule.startswith(("gates.", "rules."))
    }
    for rule in intervening_rules | configured_rules:
        statistics = statistics_by_rule.setdefault(rule, RuleStatistics(rule))
        statistics.fired += 1
        if rule not in intervening_rules:
            continue
        if record.waived_by in _USER_OVERRIDES or (record.decision == "ask" and has_run):
            statistics.overridden += 1
        elif record.decision == "allow":
            statistics.muted += 1
        else:
            statistics.stopped += 1


def _sum_tokens(turns: list[TurnEnded], since: float) -> int:
    """Return the tokens used after `since`. Each of `turns` holds its session's running total."""
    initial_totals = {
        turn.session_id: turn.total_tokens for turn in turns if turn.recorded_at < since
    }
    latest_totals = {turn.session_id: turn.total_tokens for turn in turns}
    return sum(
        max(total - initial_totals.get(session, 0), 0) for session, total in latest_totals.items()
    )
