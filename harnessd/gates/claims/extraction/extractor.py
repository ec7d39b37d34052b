"""Combines the claim extractors, and drops claims that the message qualifies."""

from harnessd.gates.claims.extraction import file_patterns, git_patterns, passing_test_patterns
from harnessd.gates.claims.extraction.base import Claim
from harnessd.gates.claims.extraction.clauses import (
    iter_asserted_clauses,
    iter_sentence_parts,
    split_message_at_sentence,
    strip_code_and_quotes,
)

_MAX_CHECKED_CLAIMS = 20


def extract_checkable_claims(message: str) -> list[Claim]:
    """Return the distinct claims in `message` that no caveat qualifies or retracts.

    Only the first `_MAX_CHECKED_CLAIMS` distinct claims are considered.
    """
    text = strip_code_and_quotes(message)
    claims: dict[tuple[object, ...], Claim] = {}
    for clause in iter_asserted_clauses(text):
        for extractor in (passing_test_patterns, git_patterns, file_patterns):
            for claim in extractor.extract_claims(clause):
                claims.setdefault((claim.kind, claim.subject, claim.is_universal), claim)
    checkable = list(claims.values())[:_MAX_CHECKED_CLAIMS]
    return [claim for claim in checkable if not _has_caveats(claim, text)]


def _has_caveats(claim: Claim, text: str) -> bool:
    """Return whether another part of `text` qualifies or retracts `claim`."""
    if claim.kind == "tests":
        paragraph, later_text = split_message_at_sentence(text, claim.sentence)
        related_parts = [
            *iter_sentence_parts(paragraph),
            *filter(passing_test_patterns.mentions_tests, iter_sentence_parts(later_text)),
        ]
        return any(map(passing_test_patterns.is_caveat, related_parts)) or any(
            map(passing_test_patterns.is_failure_report, iter_sentence_parts(text))
        )
    return claim.kind != "created" and any(
        git_patterns.is_caveat(claim.kind, part) for part in iter_sentence_parts(text)
    )
