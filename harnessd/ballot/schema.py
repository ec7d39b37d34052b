"""The schema and validation of a ballot file. Unknown keys are ignored."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Literal, get_args

import msgspec
from msgspec import Meta, Struct, field

from harnessd.support.errors import HarnessError
from harnessd.support.hashing import compute_hash
from harnessd.support.json_store import read_json
from harnessd.support.text import format_truncated_list

MAX_BALLOT_BYTES = 4 << 20
_MAX_ITEMS = 200
_MAX_LISTED_PROBLEMS = 5

NonBlankText = Annotated[str, Meta(pattern=r"\S")]
ItemId = Annotated[str, Meta(pattern=r"\S", max_length=200)]
BlastRadius = Literal["high", "med", "low"]
QuestionKind = Literal[
    "scope",
    "irreversibility",
    "naming",
    "placement",
    "tradeoff",
    "spend",
    "outward",
    "locked",
    "ceremony",
    "blast",
]


class BallotMetadata(Struct):
    id: ItemId
    title: NonBlankText
    task: NonBlankText
    rail: Literal["frontload", "spec", "gsd", "auto"]
    created: NonBlankText
    repo: str | None = None


class BallotOption(Struct):
    id: ItemId
    label: NonBlankText
    tradeoff: NonBlankText
    recommended: bool = False
    preview_html: str | None = None


class BallotQuestion(Struct):
    id: ItemId
    kind: QuestionKind = field(name="class")
    question: NonBlankText
    blast_radius: BlastRadius
    options: Annotated[list[BallotOption], Meta(min_length=2, max_length=_MAX_ITEMS)]
    multi: bool = False
    allow_note: bool = True
    gates: list[NonBlankText] = []

    @property
    def recommended_ids(self) -> list[str]:
        return [option.id for option in self.options if option.recommended]


class BallotDefault(Struct):
    id: ItemId
    assumption: NonBlankText
    rationale: NonBlankText


class OpenQuestion(Struct):
    id: ItemId
    question: NonBlankText
    why_open: NonBlankText


class Ballot(Struct):
    meta: BallotMetadata
    questions: Annotated[list[BallotQuestion], Meta(max_length=_MAX_ITEMS)] = []
    defaults: Annotated[list[BallotDefault], Meta(max_length=_MAX_ITEMS)] = []
    open: Annotated[list[OpenQuestion], Meta(max_length=_MAX_ITEMS)] = []
    custom_html: str | None = None

    @property
    def questions_by_impact(self) -> list[BallotQuestion]:
        radii, kinds = get_args(BlastRadius), get_args(QuestionKind)
        return sorted(
            self.questions,
            key=lambda question: (radii.index(question.blast_radius), kinds.index(question.kind)),
        )

    @property
    def content_hash(self) -> str:
        return compute_hash(msgspec.json.encode(self), 32)


def read_ballot(path: Path) -> Ballot:
    ballot = read_json(path, Ballot, MAX_BALLOT_BYTES)
    raise_for_problems(path, list(_iter_problems(ballot)))
    return ballot


def raise_for_problems(path: Path, problems: list[str]) -> None:
    if problems:
        summary = format_truncated_list(problems, _MAX_LISTED_PROBLEMS, "; ")
        raise HarnessError(f"{path}: {summary}. Fix the ballot.")


def _iter_problems(ballot: Ballot) -> Iterator[str]:
    if bool(ballot.questions) == bool((ballot.custom_html or "").strip()):
        yield "it needs either `questions` or `custom_html`, and not both"
    for key, items in (
        ("questions", ballot.questions),
        ("defaults", ballot.defaults),
        ("open", ballot.open),
    ):
        yield from (
            f"`{key}` has the id `{name}` twice"
            for name in _list_duplicates(item.id for item in items)
        )
    for question in ballot.questions:
        for name in _list_duplicates(option.id for option in question.options):
            yield f"question `{question.id}` has the option `{name}` twice"
        if len(question.recommended_ids) > 1:
            yield f"question `{question.id}` recommends more than one option"


def _list_duplicates(names: Iterable[str]) -> list[str]:
    return [name for name, count in Counter(name.casefold() for name in names).items() if count > 1]
