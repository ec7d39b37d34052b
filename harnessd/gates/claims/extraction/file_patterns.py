"""Patterns for claims that a file was created."""

from collections.abc import Iterator

from harnessd.gates.claims.extraction.base import (
    AssertedClause,
    Claim,
    compile_caseless_regex,
    is_agent_action,
    mask_code_and_paths,
)

_PATH_REGEX = r"`?((?:~|\.{1,2})?/?(?:[\w@.\[\]-]+/)*[\w.-]*\w\.[A-Za-z]\w{0,9})(?::\d+)?`?"
_SUBJECT_REGEX = r"\W*(?:(?:I|we)(?:'ve| have)? )?(?:(?:also|just|now|then|successfully|finally) )?"
_FILE_NOUN_REGEX = (
    r"(?:files?|modules?|scripts?|components?|migration|tests?|docs|documentation|guide"
    r"|helper|config)"
)
_FILE_PHRASE_REGEX = (
    rf"(?:(?:an?|the|new|two|three) ){{0,2}}(?:(?:[\w-]+ ){{0,2}}{_FILE_NOUN_REGEX}(?: (?:called"
    r"|named))?[:,]? )?"
)
_PURPOSE_REGEX = (
    r"(?:\W*| (?:file|module|script|for|that|which|containing|covering|to (?:hold|cover|test"
    r"|document))\b.*)"
)
_ACTIVE_CREATION_PATTERN = compile_caseless_regex(
    rf"{_SUBJECT_REGEX}(?:created|wrote|added"
    rf"|generated):? {_FILE_PHRASE_REGEX}{_PATH_REGEX}{_PURPOSE_REGEX}|{_SUBJECT_REGEX}(?:created"
    r"|wrote|written"
    rf"|generated) {_FILE_PHRASE_REGEX}{_PATH_REGEX} .*|{_SUBJECT_REGEX}(?:(?:created|wrote|added"
    rf"|generated) (?:[\w-]+ ){{1,5}}?(?:in|at)"
    rf"|(?:wrote|saved|exported) (?:[\w-]+ ){{1,5}}?(?:to|as)|(?:extracted|moved"
    rf"|split) (?:[\w-]+ ){{1,5}}?into(?: a new"
    rf"(?: {_FILE_NOUN_REGEX})?)?) {_PATH_REGEX}{_PURPOSE_REGEX}"
)
_PASSIVE_CREATION_PATTERN = compile_caseless_regex(
    rf"\W*{_PATH_REGEX} (?:has been|was) created{_PURPOSE_REGEX}"
    rf"|(?:the|a) (?:[\w-]+ ){{1,3}}(?:was|has been) (?:saved|written|created) (?:to|in|at"
    rf"|as) {_PATH_REGEX}\W*"
)
# A path that is a clause by itself: after "New file:" or "Created a.py and", or before "(new)".
_BARE_PATH_PATTERN = compile_caseless_regex(rf"{_PATH_REGEX}{_PURPOSE_REGEX}")
_CREATION_PREFIX_PATTERN = compile_caseless_regex(
    rf"\W*(?:new (?:\w+ )?(?:files?|module)|(?:files? )?created)\W+"
    rf"|{_SUBJECT_REGEX}(?:created|added|wrote|written) (?:{_FILE_PHRASE_REGEX}"
    rf"|(?:{_PATH_REGEX}(?:,|,? and) )+)[ (]*"
    rf"|{_SUBJECT_REGEX}(?:put|moved|extracted) [\w ]+ a new {_FILE_NOUN_REGEX}[, (]+"
)
_NEW_MARKER_PATTERN = compile_caseless_regex(
    rf"\W*{_PATH_REGEX}[ |(\u2014:-]+(?:\u2705 )?(?:new(?: file)?|created)(?: *[|)].*|\W*)"
)
_NON_LOCAL_PATTERN = compile_caseless_regex(
    r"\b(?:server|remote|container|bucket|host|VM|gist|drive|sandbox|branch|(?:git|docker)?ignore"
    r"|list|manifest|entry"
    r"|entries|archive|zip|runtime|by|each|every|during|repo|repository|machine|volume|pod"
    r"|image|wiki)\b"
)


def extract_claims(clause: AssertedClause) -> Iterator[Claim]:
    """Yield the claim in `clause` that a local file was created, if there is one."""
    match = (
        _ACTIVE_CREATION_PATTERN.fullmatch(clause.text)
        if is_agent_action(clause.text, clause.preceding_text)
        else None
    ) or _PASSIVE_CREATION_PATTERN.fullmatch(clause.text)
    if not match and (
        _CREATION_PREFIX_PATTERN.fullmatch(clause.preceding_text + " ")
        or _NEW_MARKER_PATTERN.fullmatch(clause.sentence)
    ):
        match = _BARE_PATH_PATTERN.fullmatch(clause.text)
    if match and not _NON_LOCAL_PATTERN.search(mask_code_and_paths(clause.sentence)):
        yield Claim("created", clause.sentence, next(filter(None, match.groups())))
