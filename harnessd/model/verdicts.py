"""Findings, policy results and hook responses."""

from typing import Any, Literal

from msgspec import Struct, field, structs

from harnessd.model.effects import Effect
from harnessd.model.powers import POWERS, STRICTNESS, Decision, Power

FILE_CHANGE_POWERS: frozenset[Power] = frozenset(
    {"files.write", "files.write_outside", "files.delete", "files.lose_work"}
)
SECRET_POWERS: frozenset[Power] = frozenset({"secrets.read", "secrets.use", "secrets.print"})
RUN_POWERS: frozenset[Power] = frozenset({"run.tests", "run.build", "run.install", "run.unknown"})
NETWORK_POWERS: frozenset[Power] = frozenset({"network.fetch", "network.search", "network.send"})
READ_ONLY_POWERS: frozenset[Power] = frozenset(
    {"files.read", "network.fetch", "network.search", *SECRET_POWERS}
)
_POWERS_BY_NAME: dict[str, Power] = {power: power for power in POWERS}


class Finding(Struct, frozen=True, omit_defaults=True):
    """One result of applying the policy or a gate: a decision, its rule and a reason."""

    decision: Decision
    # A power, `protected_paths`, `templates`, `denylist`, `rules.ID`, `scripts.NAME`, `gates.NAME`,
    # `never.KIND`, `undo` or `error`.
    rule: str
    summary: str  # completes "This would …"
    key: str = ""  # the dotted policy key that set the decision; empty for a hard deny
    path: str = ""
    remedy: str = ""  # a sentence that suggests an alternative
    argv: tuple[str, ...] = field(default=(), name="words")  # the command that caused it

    # The remaining fields are not stored in the trail.
    remedy_commands: tuple[str, ...] = ()  # suggested by `remedy`; the policy must allow them
    details: tuple[str, ...] = ()  # appended to `summary` by `copy_with_detail`
    log_summary: str = ""  # `summary` without `details`; empty if there are none

    def copy_with_detail(self, detail: str) -> Finding:
        """Return a copy with `detail` appended to `summary` in parentheses.

        Return this finding if `detail` is empty or already present. A detail may quote the command,
        so gate.log omits it.
        """
        if not detail or detail in self.details:
            return self
        return structs.replace(
            self,
            summary=f"{self.summary} ({detail})",
            details=(*self.details, detail),
            log_summary=self.log_summary or self.summary,
        )

    @property
    def power(self) -> Power | None:
        """The power named by `rule`, or None if `rule` is not the name of a power.

        The value is derived from `rule`, so it is available for rows stored by any release.
        """
        return _POWERS_BY_NAME.get(self.rule)

    @property
    def is_overridable(self) -> bool:
        """Whether `harnessd allow` or `harnessd pause` can override the decision."""
        return not self.rule.startswith("never.") and self.rule != "denylist"


class PolicyResult(Struct):
    """The result of evaluating one call against the policy."""

    findings: list[Finding] = []
    # Resolved paths that the call would create, change or delete.
    written_paths: list[str] = []
    # The `written_paths` whose whole content would be authored by this session.
    authored_paths: list[str] = []
    # Effects that destroy content with no other copy, including content that the session authored.
    data_loss_effects: list[Effect] = []
    is_mutating: bool = False  # the call may change state
    has_unknown_effects: bool = False  # the call may have effects that the analysis did not list
    is_harmless: bool = False  # every step is known, and only reads inside the project

    @property
    def strictest_finding(self) -> Finding | None:
        """The finding that decides the call, or None if there are no findings."""
        return max(
            self.findings,
            key=lambda finding: (STRICTNESS[finding.decision], not finding.is_overridable),
            default=None,
        )


class HookResponse(Struct, frozen=True, kw_only=True):
    """The host-independent response to an event. For a Stop or a prompt, `deny` means block."""

    decision: Decision = "allow"
    rule: str = ""
    reason: str = ""
    context: str = ""  # for the model
    notice: str = ""  # for the user
    should_approve: bool = False  # send an explicit "allow", which skips the host's own prompt
    tool_response: Any = None  # replaces the tool's response


class InspectionResult(Struct, frozen=True):
    """The problems found in a set of items. An empty set is `unknown`, never `pass`."""

    inspected_count: int
    problems: tuple[str, ...] = ()

    @property
    def status(self) -> Literal["pass", "fail", "unknown"]:
        if self.problems:
            return "fail"
        return "pass" if self.inspected_count else "unknown"
