"""Validate a submission against its ballot, and convert it to the content of answers.json."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Literal

import msgspec
from msgspec import UNSET, Struct, UnsetType

from harnessd.ballot.locked_decisions import LockedDecision, format_default_citation
from harnessd.ballot.schema import Ballot, BallotQuestion


class SubmittedChoice(Struct, forbid_unknown_fields=True):
    choices: list[str]
    touched: bool = False
    note: str = ""


class Submission(Struct, forbid_unknown_fields=True):
    """The page's request body. Each list has one entry per ballot item, in file order."""

    questions: list[SubmittedChoice] = []
    overrides: list[str | None] = []  # None keeps the default
    open: list[str] = []


class QuestionAnswer(Struct, kw_only=True, omit_defaults=True):
    id: str
    choice: str | UnsetType | None = UNSET
    choices: list[str] | UnsetType = UNSET
    how: Literal["chosen", "preselected", "unanswered"]
    changed_from_recommended: bool
    note: str = ""


class DefaultOverride(Struct, kw_only=True):
    id: str
    stance: Literal["overridden"] = "overridden"
    note: str


class OpenAnswer(Struct):
    id: str
    text: str


class BallotAnswers(Struct, kw_only=True):
    version: Literal[1] = 1
    ballot_id: str | None  # None for a display-only ballot
    submitted_at: datetime
    answers: list[QuestionAnswer] = []
    defaults_overridden: list[DefaultOverride] = []
    defaults_kept: list[str] = []
    open_answers: list[OpenAnswer] = []
    decisions: list[LockedDecision] = []

    @property
    def json_bytes(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self), indent=2) + b"\n"


def parse_submission(ballot: Ballot, body: bytes) -> BallotAnswers:
    """Return the answers in the request `body`. Raise ValueError if they do not match `ballot`."""
    submission = msgspec.json.decode(body, type=Submission)
    result = BallotAnswers(
        ballot_id=ballot.meta.id if ballot.questions else None, submitted_at=datetime.now(UTC)
    )
    if not ballot.questions:
        return result
    expected_counts = len(ballot.questions), len(ballot.defaults), len(ballot.open)
    if (
        len(submission.questions),
        len(submission.overrides),
        len(submission.open),
    ) != expected_counts:
        raise ValueError(
            f"the submission must have {expected_counts} questions, overrides and open answers"
        )
    pairs = zip(ballot.questions, submission.questions, strict=True)
    answers = {question.id: _build_answer(question, choice) for question, choice in pairs}
    result.answers = list(answers.values())
    result.decisions = list(_iter_locked_decisions(ballot, answers))
    for default, note in zip(ballot.defaults, submission.overrides, strict=True):
        if note is None:
            result.defaults_kept.append(default.id)
        else:
            result.defaults_overridden.append(DefaultOverride(id=default.id, note=note.strip()))
            cite = format_default_citation(ballot.meta.id, default.id)
            replacement = note.strip() or "Do not assume this"
            result.decisions.append(
                LockedDecision(cite, default.assumption, replacement, "overridden")
            )
    for open_question, text in zip(ballot.open, map(str.strip, submission.open), strict=True):
        if text:
            result.open_answers.append(OpenAnswer(open_question.id, text))
            result.decisions.append(
                LockedDecision(
                    f"{ballot.meta.id}/open/{open_question.id}",
                    open_question.question,
                    text,
                    "written",
                )
            )
    return result


def _build_answer(question: BallotQuestion, choice: SubmittedChoice) -> QuestionAnswer:
    chosen_ids = [option.id for option in question.options if option.id in choice.choices]
    if len(chosen_ids) != len(choice.choices) or (len(chosen_ids) > 1 and not question.multi):
        raise ValueError(f"`choices` is not a valid selection for question `{question.id}`")
    if choice.note and not question.allow_note:
        raise ValueError(f"question `{question.id}` does not allow a note")
    differs_from_recommended = chosen_ids != question.recommended_ids
    return QuestionAnswer(
        id=question.id,
        choice=UNSET if question.multi else next(iter(chosen_ids), None),
        choices=chosen_ids if question.multi else UNSET,
        how="unanswered"
        if not chosen_ids
        else "chosen"
        if choice.touched or differs_from_recommended
        else "preselected",
        changed_from_recommended=differs_from_recommended and bool(question.recommended_ids),
        note=choice.note.strip(),
    )


def _iter_locked_decisions(
    ballot: Ballot, answers: dict[str, QuestionAnswer]
) -> Iterable[LockedDecision]:
    for question in ballot.questions_by_impact:
        answer, cite = answers[question.id], f"{ballot.meta.id}/{question.id}"
        if answer.how != "unanswered":
            chosen_ids = answer.choices or ()
            labels = [
                option.label
                for option in question.options
                if option.id in (answer.choice, *chosen_ids)
            ]
            yield LockedDecision(
                cite, question.question, " + ".join(labels), answer.how, answer.note
            )
        elif answer.note:
            yield LockedDecision(cite, question.question, answer.note, "written")
