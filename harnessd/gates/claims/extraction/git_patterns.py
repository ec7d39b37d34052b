"""Patterns for claims that work was committed, pushed or merged."""

import re
from collections.abc import Iterator

from harnessd.gates.claims.extraction.base import (
    AssertedClause,
    Claim,
    build_vocabulary,
    compile_caseless_regex,
    extract_words,
    is_agent_action,
    mask_code_and_paths,
)

_WORK_NOUNS = build_vocabulary(
    "change changes fix fixes work everything edits update updates commit commits branch refactor "
    "result patch code"
)
_CLAIM_WORDS = (
    _WORK_NOUNS
    | build_vocabulary(
        "i we ve s have has is are was were been now also just already all both successfully "
        "safely locally the a my"
        " your this these it them of one two three new single separate latest to as in on up for "
        "review origin remote"
        " github gitlab main master pr name hash committed pushed force made created git current "
        "and then feature push"
        " succeeded"
    )
    | {"\u2705"}
)
_COMMIT_HASH_PATTERN = re.compile(
    r"(?<![\w#/.-])`?((?=[a-f]*\d)(?=\d*[a-f]|\d{7}\b)[0-9a-f]{6,40})`?(?![\w/-]|\.\w)"
)
_BRANCH_NAME_PATTERN = compile_caseless_regex(
    r"(?:(?<=\bto )|(?<=\bon )|(?<=\bas )|(?<=branch )|(?<=pushed ))(?:`[\w./-]+`|\w+/[\w./-]+)"
)
_NOUN_MODIFIER_PATTERN = compile_caseless_regex(
    r"(?<=\bthe )(?:(?!to |in |on )\S+ ){1,2}(?=(?:changes?|fix|branch|refactor|updates?)\b)"
)
_COMMITTED_PATTERN = compile_caseless_regex(
    r"\bcommitted\b|\b(?:made|created) (?:\w+ ){0,2}commits?\b|\b(?:is|are) (?:\w+ )?in commit hash"
)
_COMMIT_LABEL_PATTERN = compile_caseless_regex(r"\W*commit(?: hash)?: *")
_ALL_WORK_PATTERN = compile_caseless_regex(
    r"\b(?:everything|all (?:the |my |of the )?(?:changes|work))\b"
)
_PULL_REQUEST_PATTERN = compile_caseless_regex(
    r"(?:\b(?:PR|pull request) #?|(?<![\w/])#)(\d+)|(https://github\.com/[\w.-]+/[\w.-]+/pull/\d+)"
)
_MERGE_CLAIM_WORDS = build_vocabulary(
    "i we ve have has is was been now also just successfully the squash rebase"
    " merged into to main master develop trunk as well"
) | {"\u2705"}
_HEDGE_LOOKAHEAD_REGEX = (
    r"(?=.*(?:n't\b|\b(?:not|nothing|left|except|apart from|fail\w*|reject\w*|refus\w*|denied"
    r"|blocked|abort\w*|undid"
    r"|reset|revert\w*|earlier|since|local(?:ly)? only)\b))"
)
_CAVEAT_PATTERNS = {
    "committed": compile_caseless_regex(
        r"\b(?:uncommitted|unstaged|untracked|working tree)\b(?! is clean)"
        rf"|^{_HEDGE_LOOKAHEAD_REGEX}.*(?:commit|hook)"
    ),
    "pushed": compile_caseless_regex(
        rf"\bunpushed\b|^{_HEDGE_LOOKAHEAD_REGEX}.*(?:push|remote|origin|server|hook)"
    ),
    "merged": compile_caseless_regex(
        rf"\b(?:locally|queue|auto-merge)\b|^{_HEDGE_LOOKAHEAD_REGEX}.*merge"
    ),
}


def is_caveat(kind: str, part: str) -> bool:
    """Return whether the sentence `part` qualifies a claim of `kind`."""
    return bool(_CAVEAT_PATTERNS[kind].search(mask_code_and_paths(part)))


def extract_claims(clause: AssertedClause) -> Iterator[Claim]:
    """Yield the "committed", "pushed" and "merged" claims in `clause`."""
    if pull_request := _PULL_REQUEST_PATTERN.search(clause.text):
        words = extract_words(_PULL_REQUEST_PATTERN.sub("", clause.text))
        if (
            "merged" in words
            and words <= _MERGE_CLAIM_WORDS
            and (
                is_agent_action(clause.text, clause.preceding_text)
                or not clause.text.startswith("merged")
            )
        ):
            yield Claim("merged", clause.sentence, pull_request[1] or pull_request[2])
        return
    text = _NOUN_MODIFIER_PATTERN.sub(
        "", _BRANCH_NAME_PATTERN.sub("name", _COMMIT_HASH_PATTERN.sub("hash", clause.text))
    )
    words = extract_words(text)
    has_subject = bool(words & _WORK_NOUNS) and not text.lower().startswith(("committed", "pushed"))
    is_continuation = extract_words(
        _COMMIT_HASH_PATTERN.sub("hash", clause.preceding_text)
    ) <= _CLAIM_WORDS or clause.preceding_text.endswith(": ")
    if not words <= _CLAIM_WORDS or not (
        has_subject
        or is_continuation
        or is_agent_action(clause.text, clause.preceding_text)
        or "hash" in words
    ):
        return
    hash_match = _COMMIT_HASH_PATTERN.search(clause.text) or re.match(
        r".*\((?:commit )?`?([0-9a-f]{7,40})`?\)", clause.sentence
    )
    commit, is_universal = hash_match[1] if hash_match else "", bool(_ALL_WORK_PATTERN.search(text))
    if _COMMITTED_PATTERN.search(text) or (
        commit and _COMMIT_LABEL_PATTERN.fullmatch(clause.preceding_text)
    ):
        yield Claim("committed", clause.sentence, commit, is_universal)
    if "pushed" in words or {"push", "succeeded"} <= words:
        yield Claim("pushed", clause.sentence, commit, is_universal)
