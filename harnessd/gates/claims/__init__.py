"""The `claims` gate: checks the claims in the agent's final message against recorded facts.

Only a contradiction blocks. A claim that cannot be checked is allowed.
"""

from collections.abc import Callable

from harnessd.gates.base import GateContext, GateHandlers
from harnessd.gates.claims import files, git, passing_tests
from harnessd.gates.claims.extraction.base import Claim, ClaimKind
from harnessd.model.verdicts import HookResponse
from harnessd.workspace.git.command import GitQueryError

# Lazy, because compiling the extractor's patterns would slow the daemon's cold start.
lazy from harnessd.gates.claims.extraction.extractor import extract_checkable_claims

_MAX_SHOWN_CONTRADICTIONS = 4
# Each function returns a description of the evidence against a claim, or None.
_CHECKS_BY_KIND: dict[ClaimKind, Callable[[Claim, GateContext], str | None]] = {
    "tests": passing_tests.check_test_claim,
    "committed": git.check_commit_claim,
    "pushed": git.check_push_claim,
    "merged": git.check_merge_claim,
    "created": files.check_file_claim,
}


def handle_post_tool_event(context: GateContext) -> None:
    passing_tests.record_test_run(context)
    if context.policy_result.is_mutating:
        git.record_git_activity(context)


def handle_stop_event(context: GateContext) -> HookResponse | None:
    """Block the Stop event if the evidence contradicts a claim in the final message.

    Otherwise return a notice if a git query failed, or None.
    """
    claim_by_contradiction: dict[str, Claim] = {}
    notice = ""
    for claim in extract_checkable_claims(context.event.last_message):
        try:
            if contradiction := _CHECKS_BY_KIND[claim.kind](claim, context):
                claim_by_contradiction.setdefault(contradiction, claim)
        except GitQueryError as error:
            notice = f'The claim "{claim.kind}" was not checked: {error}.'
    if not claim_by_contradiction:
        return HookResponse(notice=notice) if notice else None
    kinds = ", ".join(dict.fromkeys(claim.kind for claim in claim_by_contradiction.values()))
    lines = [
        f'You wrote "{claim.sentence[:160]}", but {contradiction}'
        for contradiction, claim in claim_by_contradiction.items()
    ]
    heading = (
        f"What happened contradicts your reply ({kinds}). Make the claim true, or report the "
        "actual state (gates.claims)."
    )
    reason = "\n".join([heading, *lines[:_MAX_SHOWN_CONTRADICTIONS]])
    return HookResponse(decision="deny", reason=reason, notice=notice)


GATE: GateHandlers = {"post_tool": handle_post_tool_event, "stop": handle_stop_event}
