"""Prior-art documents: Markdown notes that record what the agent searched before building."""

import re
from dataclasses import dataclass
from pathlib import Path

from harnessd.model.verdicts import InspectionResult
from harnessd.support.errors import HarnessError
from harnessd.support.files import read_text_lossy
from harnessd.support.locations import get_project_file_path
from harnessd.support.text import build_slug, escape_control_characters

LANES = ("native", "local", "open source")
_COLUMNS = ("candidate", "lane", "fit", "licence", "last push", "adoption", "decision")
_MAX_BYTES = 1 << 18
_COMMENT_PATTERN = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)
_FIELD_NAMES = (
    "format|task|native|local|open[ -]source|no candidates because|verdict|reason|version|borrow"
    "|security"
)
_FIELD_PATTERN = re.compile(
    rf"[-*+_ \t]{{0,8}}({_FIELD_NAMES})[*_ ]{{0,4}}:[*_]{{0,2}}(.*)", re.IGNORECASE
)
_PLACEHOLDER_PATTERN = re.compile(r"\W*(?:todo|tbd|n/?a|pending|later)?\W*", re.IGNORECASE)
_NOT_SEARCHED_PATTERN = re.compile(
    r"\W*(?:todo|tbd|n/a|skip(?:ped)?"
    r"|(?:did ?n[o']t|not)(?: yet)? (?:search|check|look|need|done|applic)\w*)\b",
    re.IGNORECASE,
)
_TEMPLATE = """\
# Prior art: {name}

Format: 1
Task: {task}

## Lanes

<!-- For each lane: where you searched, with which terms, and what you found.
Without a network, write from memory and add [Inferred]. -->

- Native: <!-- the language, the framework and the tools in use -->
- Local: <!-- this repository and its dependencies -->
- Open source: <!-- registries, code hosts, discussions, papers -->

## Scorecard

<!-- Score the best three to five. Pass / flag / fail:
fit: 80% or more / 50 to 80% / less.
licence: MIT, Apache-2.0, BSD, ISC, MPL / LGPL or custom / GPL in a product, none.
last push: within 6 months / 18 months / older or archived.
adoption: 500 stars or 10,000 downloads a month pass.
decision: `keep` or `reject`, and why (footprint, advisories, cost of integration).
Write - for no answer. -->

| {columns} |
|{rule}

No candidates because: <!-- only if the table is empty -->

## Outcome

Verdict: <!-- ADOPT (use as is), ADAPT (wrap, fork or vendor) or BUILD; in a tie, the first -->
Reason:
Version: <!-- to pin, when an open-source candidate is kept -->
Security: <!-- known advisories, when an open-source candidate is kept -->
Borrow: <!-- for BUILD: the ideas that you take, or `nothing` -->
"""


@dataclass
class PriorArtDocument:
    path: Path
    fields: dict[str, str]
    candidates: list[dict[str, str]]

    @property
    def task_ids(self) -> set[str]:
        return set(re.findall(r"[\w.+-]+", self.fields.get("task", "").casefold())) - {"none"}

    def validate_content(self) -> InspectionResult:
        if self.fields.get("format", "1") != "1":
            return InspectionResult(0, ("Its `Format:` is not 1. Upgrade harnessd.",))
        problems = [
            f"The {lane} lane was not searched. "
            f"After `{lane.capitalize()}:`, say what you searched and found."
            for lane in LANES
            if not self._is_field_filled(lane) or _NOT_SEARCHED_PATTERN.match(self.fields[lane])
        ]
        if not self.candidates and not self._is_field_filled("no candidates because"):
            problems.append(
                "There are no candidates. Score some, or say why after `No candidates because:`."
            )
        problems += filter(None, map(_find_row_problem, self.candidates))
        return InspectionResult(
            len(LANES) + len(self.candidates), (*problems, *self._list_outcome_problems())
        )

    def _list_outcome_problems(self) -> list[str]:
        verdict_match = re.match(
            r"\W*(adopt|adapt|build)\b(?! *[|/])", self.fields.get("verdict", "").lower()
        )
        if not verdict_match:
            return ["`Verdict:` must be ADOPT, ADAPT or BUILD."]
        kept_rows = [row for row in self.candidates if _parse_decision(row) == "keep"]
        required_keys = ["reason", "borrow"] if verdict_match[1] == "build" else ["reason"]
        if verdict_match[1] != "build" and any(
            _parse_lane(row) == "open source" for row in kept_rows
        ):
            required_keys += ["version", "security"]
        problems = [
            f"`{key.capitalize()}:` is empty. Fill it in."
            for key in required_keys
            if not self._is_field_filled(key)
        ]
        if verdict_match[1] == "build" and (
            fitting_names := [
                row["candidate"] for row in kept_rows if (_parse_fit_percent(row) or 0) >= 50
            ]
        ):
            problems.append(
                f"BUILD, though {fitting_names[0]} is kept and fits. "
                "Adopt or adapt it, or say why it is rejected."
            )
        elif verdict_match[1] != "build" and not kept_rows:
            problems.append(f"{verdict_match[1].upper()} needs a candidate marked `keep`.")
        return problems

    def _is_field_filled(self, key: str) -> bool:
        return not _PLACEHOLDER_PATTERN.fullmatch(self.fields.get(key, "")[:200])


def _find_row_problem(row: dict[str, str]) -> str | None:
    name = escape_control_characters(row.get("candidate", ""), 60) or "A row"
    if missing_columns := [column for column in _COLUMNS if not row.get(column)]:
        return f"{name} has no {', '.join(missing_columns)}. Fill in every column."
    if _parse_lane(row) not in LANES:
        return f"The lane of {name} must be native, local or open source."
    if _parse_fit_percent(row) is None:
        return f"The fit of {name} must be a percentage from 0 to 100."
    if not _parse_decision(row):
        return f"The decision on {name} must be `keep`, or `reject` with the reason."
    return None


def _parse_lane(row: dict[str, str]) -> str:
    return row.get("lane", "").lower().replace("-", " ")


def _parse_fit_percent(row: dict[str, str]) -> int | None:
    match = re.match(r"[~≈<>≥ ]*(\d{1,3})(?:\.\d+ *%|(?![\d.]))", row.get("fit", ""))
    return int(match[1]) if match and int(match[1]) <= 100 else None


def _parse_decision(row: dict[str, str]) -> str:
    match = re.match(r"(keep)\b|(reject)(?:ed)?\W+\w", row.get("decision", "").lower())
    return match[1] or match[2] if match else ""


def read_prior_art_document(path: Path) -> PriorArtDocument:
    if not path.is_file() or path.stat().st_size > _MAX_BYTES:
        raise HarnessError(
            f"{path} is not a file of at most {_MAX_BYTES >> 10} KiB. "
            "`harnessd prior-art new NAME` creates one."
        )
    fields: dict[str, list[str]] = {}
    rows, current_field_lines = [], None
    for line in _COMMENT_PATTERN.sub("", read_text_lossy(path)).splitlines():
        if line.lstrip().startswith("|"):
            rows.append([cell.strip(" \t*`") for cell in re.split(r"(?<!\\)\|", line.strip())[1:]])
        elif match := _FIELD_PATTERN.match(line):
            current_field_lines = fields.setdefault(match[1].lower().replace("-", " "), [])
            current_field_lines.append(match[2])
        elif line.startswith("#") or not line.strip():
            current_field_lines = None
        elif current_field_lines is not None:
            current_field_lines.append(line)
    candidate_rows = [
        row for row in rows if "".join(row).strip("-: ") and row[0].lower() != _COLUMNS[0]
    ]
    candidates = [dict(zip(_COLUMNS, row, strict=False)) for row in candidate_rows]
    return PriorArtDocument(
        path, {key: " ".join(lines).strip() for key, lines in fields.items()}, candidates
    )


def get_prior_art_path(root: str, name: str) -> Path:
    if not (slug := build_slug(name)):
        raise HarnessError(
            "The name needs a letter or a digit. Name what you mean to build, such as `csv export`."
        )
    return get_project_file_path(root, f"memory/prior-art-{slug}.md")


def list_prior_art_paths(root: str) -> list[Path]:
    return sorted(get_project_file_path(root, "memory").glob("prior-art-*.md"))


def create_prior_art_file(root: str, name: str, task_id: str | None) -> Path:
    path = get_prior_art_path(root, name)
    text = _TEMPLATE.format(
        name=escape_control_characters(name.strip(), 200).replace("<!--", ""),
        task=task_id or "none",
        columns=" | ".join(_COLUMNS),
        rule=" --- |" * len(_COLUMNS),
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        raise HarnessError(
            f"{path} exists. Edit it (its `Task:` line may name several), or choose another name."
        ) from None
    return path
