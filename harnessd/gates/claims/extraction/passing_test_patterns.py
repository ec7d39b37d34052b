"""Patterns for claims that tests pass."""

from collections.abc import Iterator

from harnessd.gates.claims.extraction.base import (
    AssertedClause,
    Claim,
    build_vocabulary,
    compile_caseless_regex,
    extract_words,
    mask_code_and_paths,
)
from harnessd.gates.claims.extraction.clauses import has_warning_symbol

_TEST_NOUNS = build_vocabulary("test tests specs suite suites")
_SUCCESS_WORDS = build_vocabulary(
    "pass passes passed passing green succeed succeeds succeeded successful successfully cleanly ok"
)
_NUMERALS = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_PRONOUNS = build_vocabulary("they them it everything all which")
_SUITE_MODIFIERS = build_vocabulary(
    "all of the every full whole entire complete existing unit our your test project s"
)
_FILLER_WORDS = build_vocabulary(
    "i we ve re is are was were has have been got now still also both again fully do remain "
    "remains stay stays continue"
    " continues continuing unchanged clean end on new to back came comes run runs ran rerun reran "
    "results result cases"
    " confirmed can confirm verified checked that locally completed finished across in total as "
    "expected including this"
    " change fix code refactor implementation \u2705"
)
_CLAIM_WORDS = (
    _TEST_NOUNS | _SUCCESS_WORDS | _PRONOUNS | _SUITE_MODIFIERS | _FILLER_WORDS | {*_NUMERALS}
)
_OTHER_CHECK_WORDS = build_vocabulary(
    "lint linter ruff mypy eslint types type typecheck check checks build builds and plus ones too "
    "ready for review"
    " merge skipped coverage at warnings"
)
# Any other continuation of the clause may narrow the claim.
_NEUTRAL_CONTINUATION_PATTERN = compile_caseless_regex(
    r"and\b|so\b|after\b|with (?:the|this|these|my)\b| [-\u2013] |\u2014"
)
_RUNNER_REGEX = (
    r"pytest|jest|vitest|rspec|mocha|phpunit|unittest|(?:npm|pnpm|yarn|bun|cargo|go|make|mvn"
    r"|dotnet)(?: run)? test"
)
_TEST_COMMAND_PATTERN = compile_caseless_regex(
    rf"`(?:[\w./-]+ ){{0,3}}(?:{_RUNNER_REGEX})\b[^`]*`|\b(?:{_RUNNER_REGEX})\b"
)
_RUNNER_NAME_PATTERN = compile_caseless_regex(rf"\b(?:{_RUNNER_REGEX})\b")
# Examples: "the parser tests", "the tests in a.py", "test_main".
_SUBSET_PATTERN = compile_caseless_regex(
    r"(?:^\W*|\b(?:the|all|both|my|\d+) )(?!(?:most|some|few|several|many|these|those|other"
    r"|remaining|(?!relat|target"
    r"|affect|updat)\w+ed)\b)(?:(?!(?:manual|smoke|load|the"
    r"|all)\b)[`\w./-]+(?<![^s]s) ){1,2}(?=tests?\b|specs\b"
    r"|suite\b)|(?<=tests )(?:in|for|under) (?:the )?\S+(?: module| file)?|`?\btest_[\w.]+`?"
)
_TESTS_AND_PATTERN = compile_caseless_regex(r"^\W*(?:all |the )?tests,? (?:\w+,? )?and ?$")
_RUNNER_SUMMARY_PATTERN = compile_caseless_regex(r"\W*\d+ passed, 0 failed\W*")
_PAST_STATE_PATTERN = compile_caseless_regex(r"\b(?:was|were) (?:\w+ )?(?:green|passing)")
_UNIVERSAL_PATTERN = compile_caseless_regex(r"\b(?:all|every|full|whole|entire|complete)\b")
_NUMBER_PATTERN = compile_caseless_regex(rf"\b(?:(\d{{1,9}})|({'|'.join(_NUMERALS)}))\b")
# "Pass" as a transitive verb, as in "the test passes the token".
_TRANSITIVE_PASS_PATTERN = compile_caseless_regex(
    r"\bpass(?:es|ed|ing)? (?:(?:it|them|this|that)\b|(?:in )?the (?!full|whole|entire|test|exist))"
)

_TEST_TOPIC_PATTERN = compile_caseless_regex(
    r"test|\b(?:specs?|suites?|run|ran|re-?r[au]n|pass\w*|green|assertions?|snapshots?|them)\b"
)
_HEDGE_PATTERN = compile_caseless_regex(
    r"n't\b|\b(?:not|never|cannot|needs?|requires?|broke\w*|breaks?|fail\w*|errors? out|red|since"
    r"|before|prior|earlier"
    r"|yet|stale|outdated|out of date|crash\w*|hangs?|time[sd]? out|predates?|expects?|most|rest"
    r"|other|remaining"
    r"|another|again after|should|worth|CI|after (?:that|the (?:last )?(?:test )?run))\b"
)
_EXPLICIT_CAVEAT_PATTERN = compile_caseless_regex(
    r"\b(?:pre-?existing|unrelated|except\w*(?<!exception)(?<!exceptions)|(?:one|only"
    r"|sole) exception|exception of|apart from|other than|aside from"
    r"|flak[ey]|untested|unverified|afterwards?|after running|(?:I then|then I|I later) (?!r[ae]"
    r"|verified|confirmed)\w+"
    r"|since then|ve since|have since|(?:nearly|almost) all|still (?:\w+ )?(?:fail\w*|red"
    r"|broken)|(?:is|are"
    r"|keeps?) (?:failing|red))\b|(?<!\d)(\d+) ?(?:/|of) ?(?!\1\b)\d+\b|(?<![\d.])\d\d?% of"
    r"|^(?:but|though|although) "
)
_FAILURE_PATTERN = compile_caseless_regex(
    r"\b(?:(?<!that )(?<!which )fails|failures?|(?:is|are) broken|(?:[1-9]\d*|one|two"
    r"|three) (?:\w+ )?(?:fail\w*"
    r"|errors?|do(?:es)?(?:n't| not)))\b"
)
_FAILURE_REPORT_PATTERN = compile_caseless_regex(
    r"\b(?:pre-?existing|untested|unverified|still (?:\w+ )?(?:fail\w*|red|broken)"
    r"|[1-9]\d* fail(?:ed|ing|ures?)"
    r"|(?:known|remaining|unrelated|one|two) failures?)\b|(?:n't|\bnot) (?:\w+ ){0,2}(?:re-?r[au]n"
    r"|run (?:the|any))"
)
_TEST_PROBLEM_PATTERN = compile_caseless_regex(
    r"\b(?:(?<!that )(?<!which )fail(?:s|ed|ing|ures?)?(?! (?:case|path|mode))|red"
    r"|broken|flak[ey]|CI|needs?|requires?)\b"
    r"|(?:n't|\bnot|\bunable) (?:\w+ ){0,2}(?:run|pass)|\u274c"
)
_FIXED_PATTERN = compile_caseless_regex(
    r"\b(?:fix(?:ed|es)|resolved|corrected|addressed|repaired|no longer|previously|(?:was"
    r"|were) (?:failing|caused)"
    r"|root cause|traced|tracked down|now pass\w*|updated)\b"
)


def mentions_tests(part: str) -> bool:
    return bool(_TEST_TOPIC_PATTERN.search(_replace_test_commands(part)))


def is_failure_report(part: str) -> bool:
    """Return whether the sentence `part`, anywhere in a message, reports an unfixed test failure.

    The wording must be explicit, because most mentions of failure describe the code's behavior.
    """
    text = mask_code_and_paths(_replace_test_commands(part)) + (" test" if "test_" in part else "")
    mentions_failure = _FAILURE_REPORT_PATTERN.search(text) or (
        extract_words(text) & _TEST_NOUNS and _TEST_PROBLEM_PATTERN.search(text)
    )
    return bool(mentions_failure) and not _FIXED_PATTERN.search(text)


def is_caveat(part: str) -> bool:
    """Return whether the sentence `part`, which follows a claim, hedges or narrows that claim."""
    text = mask_code_and_paths(_replace_test_commands(part))
    is_hedged = mentions_tests(part) and (_HEDGE_PATTERN.search(text) or has_warning_symbol(text))
    return bool(
        _EXPLICIT_CAVEAT_PATTERN.search(text)
        or ((is_hedged or _FAILURE_PATTERN.search(text)) and not _FIXED_PATTERN.search(text))
    )


def extract_claims(clause: AssertedClause) -> Iterator[Claim]:
    """Yield the claim in `clause` that tests pass, if there is one."""
    text, preceding_text = (
        _replace_test_commands(clause.text),
        _replace_test_commands(clause.preceding_text),
    )
    is_subset = "new test" in text.lower() or not extract_words(text) <= _CLAIM_WORDS
    words = extract_words(_SUBSET_PATTERN.sub(" tests ", text) if is_subset else text)
    is_label = (
        bool(extract_words(preceding_text) & _TEST_NOUNS)
        and extract_words(preceding_text) <= _CLAIM_WORDS
    )
    if _TESTS_AND_PATTERN.search(preceding_text):  # "Tests and lint pass"
        words, is_subset = extract_words(text) - _OTHER_CHECK_WORDS | {"tests"}, False
    if (
        not words <= _CLAIM_WORDS
        or _TRANSITIVE_PASS_PATTERN.search(text)
        or _PAST_STATE_PATTERN.search(text)
    ):
        return
    if not (
        _NEUTRAL_CONTINUATION_PATTERN.match(clause.following_text)
        or extract_words(_replace_test_commands(clause.following_text))
        <= _CLAIM_WORDS | _OTHER_CHECK_WORDS
    ):
        return
    if not (
        words & _SUCCESS_WORDS
        or ("\u2705" in words and (is_label or words <= _TEST_NOUNS | {"\u2705"}))
    ):
        return
    number_match = _NUMBER_PATTERN.search(mask_code_and_paths(text))
    if not words & _TEST_NOUNS and not _RUNNER_SUMMARY_PATTERN.fullmatch(clause.sentence):
        if not (
            is_label
            or ((number_match or words & _PRONOUNS) and extract_words(preceding_text) & _TEST_NOUNS)
        ):
            return
        is_subset = bool(_SUBSET_PATTERN.search(preceding_text)) and not is_label
    is_universal = bool(_UNIVERSAL_PATTERN.search(text)) and not is_subset
    test_count = (
        0
        if is_universal or not number_match
        else int(number_match[1] or _NUMERALS.index(number_match[2].lower()) + 1)
    )
    runner_match = _RUNNER_NAME_PATTERN.search(clause.preceding_text + clause.text)
    yield Claim(
        "tests",
        clause.sentence,
        "some" if is_subset else "",
        is_universal,
        test_count,
        runner_match[0].lower() if runner_match else "",
    )


def _replace_test_commands(text: str) -> str:
    return _TEST_COMMAND_PATTERN.sub("tests", text)
