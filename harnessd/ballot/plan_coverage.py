"""Check that every gated plan, one that waits for the user, has a question on the ballot."""

import re
from pathlib import Path

from harnessd.ballot.schema import Ballot
from harnessd.model.verdicts import InspectionResult
from harnessd.support.errors import HarnessError
from harnessd.support.files import read_text_lossy

_PLAN_SUFFIX = "plan.md"
_FRONT_MATTER_PATTERN = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)
_GATE_KEY_PATTERN = re.compile(
    r"""^[ \t-]*["']?(autonomous|checkpoints?|gate)["']?[ \t]*:([^#\n]*)""", re.MULTILINE
)
_CHECKPOINT_TASK_PATTERN = re.compile(r"""<task\b[^<>]*\btype=["']checkpoint""")
_FALSE_VALUES = ("false", "no", "off", "none", "null", "[]")


def check_plan_coverage(ballot: Ballot, directory: Path) -> InspectionResult:
    if not directory.is_dir():
        raise HarnessError(
            f"`--phase-dir` {directory} is not a directory. Name the one with the plans."
        )
    paths = [
        path
        for pattern in ("*", "*/*")
        for path in directory.glob(pattern)
        if path.name.lower().endswith(_PLAN_SUFFIX)
    ]
    plans = [
        (_get_plan_id(path), _has_checkpoint(path)) for path in sorted(paths) if path.is_file()
    ]
    gated_ids = {name for name, is_gated in plans if is_gated}
    listed_ids = {name.strip() for question in ballot.questions for name in question.gates}
    plan_ids = {name for name, _ in plans}
    problems = [
        f"plan `{name}` is gated, but no question lists it in `gates`"
        for name in sorted(gated_ids - listed_ids)
    ]
    problems += [
        f"`gates` lists `{name}`, which is "
        + ("not gated" if name in plan_ids else f"no plan in {directory}")
        for name in sorted(listed_ids - gated_ids)
    ]
    return InspectionResult(len(plans), tuple(problems))


def _get_plan_id(path: Path) -> str:
    return path.name[: -len(_PLAN_SUFFIX)].rstrip("-_. ") or path.absolute().parent.name


def _has_checkpoint(path: Path) -> bool:
    text = read_text_lossy(path).lower()
    if "\0" in text:
        raise HarnessError(f"{path} is not UTF-8 text. Save it as UTF-8.")
    front_matter = _FRONT_MATTER_PATTERN.match(text)
    values = [
        (key, value.strip(" \t\"'"))
        for key, value in _GATE_KEY_PATTERN.findall(front_matter[1] if front_matter else "")
    ]
    return bool(_CHECKPOINT_TASK_PATTERN.search(text)) or any(
        value in _FALSE_VALUES
        if key == "autonomous"
        else value != "auto"
        if key == "gate"
        else value not in _FALSE_VALUES
        for key, value in values
    )
