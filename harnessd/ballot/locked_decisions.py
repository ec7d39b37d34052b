"""The decisions that the user has locked by answering a ballot."""

from datetime import datetime
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from harnessd.support.errors import HarnessError
from harnessd.support.json_store import read_json
from harnessd.support.locations import get_project_file_path

ANSWERS_FILE = "answers.json"
_MAX_BYTES = 16 << 20


class LockedDecision(msgspec.Struct, frozen=True, omit_defaults=True):
    cite: str  # BALLOT/QUESTION
    question: str
    answer: str
    how: Literal["chosen", "preselected", "overridden", "written"]
    note: str = ""

    @property
    def summary_line(self) -> str:
        suffixes = {"preselected": " (left as preselected)", "overridden": " (default overridden)"}
        note = f" Note: {self.note}" if self.note else ""
        return f"{self.cite}: {self.answer}{suffixes.get(self.how, '')} <- {self.question}{note}"


class _ArchivedAnswers(msgspec.Struct):
    version: Literal[1]
    ballot_id: str
    submitted_at: Annotated[datetime, msgspec.Meta(tz=True)]
    decisions: list[LockedDecision]
    defaults_kept: list[str] = []


def get_archive_directory(root: str) -> Path:
    return get_project_file_path(root, "ballots")


def load_locked_decisions(root: str) -> dict[str, LockedDecision]:
    """Return the archived decisions, keyed by case-folded citation, latest ballot first.

    If several ballots answer the same citation, the latest answer takes precedence.
    """
    ballots = filter(
        None, map(_read_archived_answers, get_archive_directory(root).glob(f"*/{ANSWERS_FILE}"))
    )
    decisions: dict[str, LockedDecision | None] = {}
    for ballot in sorted(ballots, key=lambda answers: answers.submitted_at, reverse=True):
        for decision in ballot.decisions:
            decisions.setdefault(decision.cite.casefold(), decision)
        for default_id in ballot.defaults_kept:
            decisions.setdefault(
                format_default_citation(ballot.ballot_id, default_id).casefold(), None
            )
    return {cite: decision for cite, decision in decisions.items() if decision}


def format_default_citation(ballot_id: str, default_id: str) -> str:
    return f"{ballot_id}/default/{default_id}"


def require_locked_decision(root: str, citation: str) -> LockedDecision:
    if decision := load_locked_decisions(root).get(citation.strip().casefold()):
        return decision
    raise HarnessError(
        f"No ballot has decided `{citation}`. "
        "Cite BALLOT/QUESTION, as `harnessd ballot --list` shows them."
    )


def _read_archived_answers(path: Path) -> _ArchivedAnswers | None:
    try:
        return read_json(path, _ArchivedAnswers, _MAX_BYTES)
    except HarnessError, OSError:
        return None
