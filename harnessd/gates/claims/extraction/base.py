"""Types and text helpers shared by the claim extractors."""

import re
from typing import Literal

from msgspec import Struct

ClaimKind = Literal["tests", "committed", "pushed", "merged", "created"]


class AssertedClause(Struct, frozen=True):
    """A clause that the agent states as a fact."""

    text: str
    preceding_text: str  # the text of the sentence before the clause
    following_text: str  # the text after the clause, up to the next independent clause
    sentence: str


class Claim(Struct, frozen=True):
    kind: ClaimKind
    sentence: str
    subject: str = ""  # a commit, a pull request, a path, or "some" for a subset of tests
    is_universal: bool = False  # the claim covers all tests, or all changes
    test_count: int = 0  # if nonzero, the claim is only that this many tests pass
    test_runner: str = ""  # the test runner that the claim names


def compile_caseless_regex(regex: str) -> re.Pattern[str]:
    return re.compile(regex, re.IGNORECASE)


_AGENT_ACTION_PATTERN = compile_caseless_regex(
    r"\W*(?:(?:also|then|just|now|finally|successfully|all),? )?(?:I|we|[\w-]+ed|done|made|wrote"
    r"|ran|built|put)\b"
)
_WORD_PATTERN = compile_caseless_regex(r"[a-z_]\w*|\u2705")


def is_agent_action(text: str, preceding_text: str = "") -> bool:
    """Return whether the agent is the subject of `text`: "I", "we", or an omitted subject."""
    return bool(
        _AGENT_ACTION_PATTERN.match(preceding_text + text) or re.match(r"(?:I|[Ww]e)\b", text)
    )


def extract_words(text: str) -> set[str]:
    return set(_WORD_PATTERN.findall(text.lower()))


def build_vocabulary(words: str) -> frozenset[str]:
    """Split `words` on whitespace and return the words as a frozenset.

    A clause counts as a claim only if all its words are in a vocabulary, because an unknown word
    could change the clause's meaning.
    """
    return frozenset(words.split())


def mask_code_and_paths(text: str) -> str:
    """Return `text` with code spans and paths replaced by underscores of the same length.

    Code spans and paths can contain any word, so they must not be matched as prose.
    """
    return re.sub(
        r"`[^`]*`|(?<!\S)[^\s(]*[A-Za-z_][./]\w[^\s),:;]*", lambda match: "_" * len(match[0]), text
    )
