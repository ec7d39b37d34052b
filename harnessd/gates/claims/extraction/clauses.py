"""Finds the clauses that a message states as facts.

Quotations, questions, plans, conditions and negations are excluded.
"""

import re
import unicodedata
from collections.abc import Iterator

from harnessd.gates.claims.extraction.base import (
    AssertedClause,
    build_vocabulary,
    compile_caseless_regex,
    extract_words,
    is_agent_action,
    mask_code_and_paths,
)

_MAX_MESSAGE_LENGTH = 40_000
_MAX_SENTENCE_LENGTH = 600
_CODE_BLOCK_PATTERN = re.compile(r"^ *(```|~~~).*?(?:^ *\1|\Z)", re.MULTILINE | re.DOTALL)
_QUOTATION_PATTERN = re.compile(
    r"\"[^\"\n]{1,300}\"|\u201c[^\u201d\n]{1,300}\u201d|(?<!\w)'[^'\n]{1,300}'(?!\w)"
    r"|~~[^~\n]{1,300}~~"
)
_LINK_PATTERN = re.compile(r"\[([^\]\n]{1,200})\]\([^)\s]{1,500}\)")
_CHECK_MARK_PATTERN = re.compile("[\u2713\u2714\u2611\U0001f7e2]")
_DECORATION_PATTERN = re.compile("\\*\\*|[\ufe0f\u2728\U0001f389\U0001f680]")
_NO_ERRORS_PATTERN = compile_caseless_regex(
    r"\b(?:with )?(?:no|zero|0|without(?: any)?) (?:\w+ )?(?:regressions?|fail\w*|errors?"
    r"|warnings?|issues|skip\w+"
    r"|modifications?)\b(?: remains?)?"
)
_NO_TEST_FAILURES_PATTERN = compile_caseless_regex(
    r"\bno (?:test failures|failing tests|tests (?:fail|are failing))\b"
)
_LIST_ITEM_PATTERN = re.compile(r"\s*(?:[-*+\u2022]|\d{1,3}[.)])\s+(?:\[[xX]\] )?")
_HEADING_PATTERN = re.compile(r"#+ .*|\*\*[^*.]+\*\*")
_SENTENCE_END_PATTERN = re.compile(r"(?<=[.!?])(?<!\be\.g\.)(?<!\bi\.e\.)\s+")
_PART_END_PATTERN = compile_caseless_regex(
    r";|, (?=and\b|so\b|then\b|which\b|including\b)|,? (?=but\b|though\b|although\b|while\b)"
)
_CLAUSE_END_PATTERN = compile_caseless_regex(
    r"[,:|()](?!\w)|\(|\s[-\u2013]+\s|\u2014|\u2192|\s[&+]\s|\b(?:and|so|then|with|after|via)\b"
)
# After a match, neither that part of the sentence nor the later parts are assertions.
_NON_ASSERTION_PATTERN = compile_caseless_regex(
    r"\b(?:if|once(?! more| again)|when(?:ever)?|until|unless|whether|assuming|provided|as (?:soon"
    r"|long) as|before"
    r"|prior|only|that(?= (?:the|all|tests)\b)(?<!ed that)|will|would|should|shall|could|might|may"
    r"|must|can(?! confirm)"
    r"|ought|going to|let|please|needs?|to (?:be|make|get|ensure|confirm|verify|check|see|keep"
    r"|have)|(?:make"
    r"|making) sure|ensures?|requires?|expect(?:s|ing)?|expected to|think|believe|assume|suspect"
    r"|guess|hope\w*|probably"
    r"|presumably|likely|supposedly|apparently|in theory|next (?:up|step)|getting|option|approach"
    r"|alternative\w*|says?"
    r"|said|claim\w*|state[sd]|mention\w*|told|reports|reported|according|per|you"
    r"|your (?:machine|side|end|run|log"
    r"|output|paste)|their|CI|pipeline|upstream|staging|production|earlier|previous|originally"
    r"|initially|at first"
    r"|yesterday|ago|as of|old (?:code|version)|usually|normally|always|sometimes|automatically"
    r"|every time|each time)\b"
    r"|'ll\b|'d\b|^\W*(?:run|verify|confirm|check|try|re-?run|commit (?!\w*\d)(?!hash)|get|make"
    r"|keep|wait|in|on|at|for"
    r"|under|from)\b"
)
_NEGATION_PATTERN = compile_caseless_regex(
    r"\b(?:not|never|no|none|nothing|neither|nor|cannot|unable|without|pending|todo|tbd)\b|n't\b"
)
_PLAN_HEADING_PATTERN = compile_caseless_regex(
    r"\b(?:plan|next|to.?do|remaining|left|follow-?ups?|goals?(?! achieved| met)"
    r"|optional|expected|criteria|definition|propos\w+"
    r"|suggest\w+|options?|steps|baseline|checklist|requirements?|draft|template|example|history"
    r"|log|message|how|flow"
    r"|workflow|target|outstanding)\b"
)
_REPORT_WORDS = build_vocabulary(
    "summary done did made change changes changed created added new file files result results "
    "status state verified"
    " verification validation confirmed test tests testing tested suite suites check checks run "
    "pytest jest fix fixed"
    " commit commits committed pushed merged git pr complete finished news good green pass passes "
    "passing everything"
)
_FILLER_WORDS = build_vocabulary(
    "here s is are what the a of i we ve re all and final following these now it this"
)
_NEW_FILES_LABEL_PATTERN = compile_caseless_regex(
    r"\W*(?:I )?(?:new files?|files? (?:created|added)|(?:created"
    r"|added)(?: \w+){0,3} files?|created)\W*"
)


def strip_code_and_quotes(message: str) -> str:
    """Return `message` without code blocks, quotations and link targets.

    Only the last `_MAX_MESSAGE_LENGTH` characters are kept. Line endings, apostrophes and check
    marks are normalized.
    """
    text = _CODE_BLOCK_PATTERN.sub(
        "", message[-_MAX_MESSAGE_LENGTH:].replace("\r\n", "\n").replace("\u2019", "'")
    )
    return _CHECK_MARK_PATTERN.sub(
        "\u2705", _QUOTATION_PATTERN.sub("\u2026", _LINK_PATTERN.sub(r"\1", text))
    )


def iter_sentence_parts(message: str) -> Iterator[str]:
    """Yield every independent clause of `message`, asserted or not.

    `message` is a result of `strip_code_and_quotes`.
    """
    for line in message.splitlines():
        for sentence in _iter_sentences(_DECORATION_PATTERN.sub("", line)):
            yield from (
                part
                for _, part in _iter_segments_with_offsets(
                    _normalize_negated_failures(sentence), _PART_END_PATTERN
                )
            )


def split_message_at_sentence(message: str, sentence: str) -> tuple[str, str]:
    """Split `message` into the paragraph text starting at `sentence` and all later text.

    If `sentence` is not found, the first item is the first paragraph.
    """
    text = _DECORATION_PATTERN.sub("", message)
    paragraph, _, later_text = text[max(text.find(sentence), 0) :].partition("\n\n")
    return paragraph, later_text


def iter_asserted_clauses(message: str) -> Iterator[AssertedClause]:
    """Yield the clauses that `message`, a result of `strip_code_and_quotes`, states as facts."""
    for sentence in (
        sentence for line in _iter_asserted_lines(message) for sentence in _iter_sentences(line)
    ):
        text = _normalize_negated_failures(sentence)
        label, colon, _ = mask_code_and_paths(text).partition(": ")
        if sentence.endswith("?") or (
            colon and not _is_report_label(_CLAUSE_END_PATTERN.split(label)[-1])
        ):
            continue
        for start, part in _iter_segments_with_offsets(text, _PART_END_PATTERN):
            if _NON_ASSERTION_PATTERN.search(mask_code_and_paths(part)):
                break
            if not _NEGATION_PATTERN.search(mask_code_and_paths(part)):
                for offset, clause in _iter_segments_with_offsets(part, _CLAUSE_END_PATTERN):
                    yield AssertedClause(
                        clause.strip(),
                        text[: start + offset],
                        part[offset + len(clause) :],
                        sentence,
                    )


def has_warning_symbol(text: str) -> bool:
    """Return whether `text` has a symbol other than a check mark, such as a cross or a box."""
    return "[ ]" in text or any(
        unicodedata.category(character) == "So" for character in set(text) - {"\u2705"}
    )


def _normalize_negated_failures(sentence: str) -> str:
    """Return `sentence` with "no test failures" replaced by "tests pass".

    Phrases like "no errors" are removed, so that their "no" is not read as negating a claim.
    """
    return _NO_ERRORS_PATTERN.sub("", _NO_TEST_FAILURES_PATTERN.sub("tests pass", sentence))


def _iter_sentences(line: str) -> Iterator[str]:
    return (
        sentence[:_MAX_SENTENCE_LENGTH].strip() for sentence in _SENTENCE_END_PATTERN.split(line)
    )


def _iter_segments_with_offsets(text: str, separator: re.Pattern[str]) -> Iterator[tuple[int, str]]:
    start = 0
    for match in separator.finditer(mask_code_and_paths(text)):
        yield start, text[start : match.start()]
        start = match.end()
    yield start, text[start:]


def _is_non_assertive_heading(title: str) -> bool:
    return any(
        pattern.search(mask_code_and_paths(title))
        for pattern in (_PLAN_HEADING_PATTERN, _NON_ASSERTION_PATTERN, _NEGATION_PATTERN)
    )


def _is_report_label(label: str) -> bool:
    """Return whether `label` introduces a report of completed work.

    Text after any other label could be a plan, a description or a quotation.
    """
    words = extract_words(re.sub(r"_{2,}", " ", mask_code_and_paths(label))) - {"\u2705"}
    is_report = not words or (
        words & _REPORT_WORDS and len(words - _REPORT_WORDS - _FILLER_WORDS) < 2
    )
    return bool(is_report or is_agent_action(label)) and not _is_non_assertive_heading(label)


def _iter_asserted_lines(message: str) -> Iterator[str]:
    """Yield the lines of `message` that can state facts about completed work.

    Skip plan sections, block quotes, lines with a warning symbol, and lists whose label does not
    introduce a report.
    """
    is_report_section = is_report_list = True
    is_new_file_list = False
    for line in filter(str.strip, message.splitlines()):
        item_match = _LIST_ITEM_PATTERN.match(line)
        text = _DECORATION_PATTERN.sub("", line[item_match.end() if item_match else 0 :]).strip()
        is_list_line = bool(item_match) or line[0] in " \t|"
        if not is_list_line:
            is_new_file_list = bool(_NEW_FILES_LABEL_PATTERN.fullmatch(text[:80]))
            is_report_list = not text.endswith(":") or _is_report_label(
                _SENTENCE_END_PATTERN.split(text)[-1][:_MAX_SENTENCE_LENGTH]
            )
            if _HEADING_PATTERN.fullmatch(line.strip()):
                is_report_section = not _is_non_assertive_heading(
                    text[:_MAX_SENTENCE_LENGTH].lstrip("# ")
                )
        if (
            is_report_section
            and (is_report_list or not is_list_line)
            and not text.startswith(">")
            and not has_warning_symbol(text)
        ):
            yield (
                f"Created {text}" if item_match and is_new_file_list else re.sub(r"^#+ ", "", text)
            )
