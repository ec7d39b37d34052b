"""The text of reasons and notices in a hook response."""

from collections.abc import Iterable

from harnessd.model.hosts import MESSAGE_PREFIX
from harnessd.model.verdicts import Finding
from harnessd.support.text import escape_control_characters, escape_multiline_text
from harnessd.trail.records import DecisionRecord

_MAX_REASON_LENGTH = 1000


def format_finding(finding: Finding) -> str:
    """Return one line with the effect, the policy key or rule, and the remedy of `finding`."""
    cause = finding.key or finding.rule
    if not finding.is_overridable:
        cause = f"never allowed: {cause.removeprefix('never.')}"
    text = f"This would {finding.summary} ({cause}). {finding.remedy}"
    return escape_control_characters(text.strip(), _MAX_REASON_LENGTH)


def format_host_reason(reason: str, record: DecisionRecord) -> str:
    """Return `reason` followed by advice on `record`, or "" if `reason` is empty.

    The advice names `harnessd allow`, unless `record` is a hard deny.
    """
    if not reason:
        return ""
    allow_command = f"`harnessd allow {record.id}`"
    if record.decision == "ask":
        # A headless host shows this to the agent, as a denial.
        advice = f"If it is denied, do not work around it; the user can run {allow_command}."
    elif all(finding.is_overridable for finding in record.findings):
        advice = f"Do not work around this; the user can allow it once with {allow_command}."
    else:
        advice = f"Do not work around this; tell the user (id {record.id})."
    return f"{MESSAGE_PREFIX}{reason} {advice}"


def format_stop_reason(findings: Iterable[Finding]) -> str:
    """Return the reason for blocking a Stop event, with the full summary of each of `findings`."""
    return escape_multiline_text(
        "\n".join(f"{MESSAGE_PREFIX}{finding.summary}" for finding in findings)
    )


def format_notices(notices: Iterable[str]) -> str:
    """Return the non-empty `notices`, escaped, one on each line."""
    return "\n".join(
        f"{MESSAGE_PREFIX}{escape_control_characters(notice)}" for notice in notices if notice
    )
