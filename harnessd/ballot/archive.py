"""Store answers in `.harnessd/ballots/DATE-ID/`, which the agent cannot write, and at `--out`."""

import contextlib
import itertools
from pathlib import Path

from harnessd.ballot.answers import BallotAnswers
from harnessd.ballot.locked_decisions import ANSWERS_FILE, get_archive_directory
from harnessd.support.errors import HarnessError
from harnessd.support.files import write_file_atomically
from harnessd.support.text import build_slug


def prepare_output_file(root: str, output_path: Path) -> None:
    """Delete an existing `output_path`, and create its parent directory.

    The deletion prevents stale answers from remaining after a ballot timeout. Raise HarnessError if
    `output_path` exists and is not a copy of an archived answers file.
    """
    if output_path.exists():
        archived_paths = get_archive_directory(root).glob(f"*/{ANSWERS_FILE}")
        is_copy = output_path.is_file() and not output_path.is_relative_to(
            get_archive_directory(root)
        )
        size = output_path.stat().st_size
        if not (
            is_copy
            and any(
                archived_path.stat().st_size == size
                and archived_path.read_bytes() == output_path.read_bytes()
                for archived_path in archived_paths
            )
        ):
            raise HarnessError(
                f"{output_path} exists and is not a copy of archived answers. Choose another --out."
            )
        output_path.unlink()
    output_path.parent.mkdir(parents=True, exist_ok=True)


def archive_answers(root: str, source: bytes, answers: BallotAnswers) -> Path:
    """Archive the ballot's `source` and `answers`, and return the path of answers.json.

    The answers are written last, because a directory without them is ignored.
    """
    name = f"{answers.submitted_at:%F}-{build_slug(answers.ballot_id or '') or 'ballot'}"
    for number in itertools.count(1):
        directory = get_archive_directory(root) / (name if number == 1 else f"{name}-{number}")
        with contextlib.suppress(FileExistsError):
            directory.mkdir(parents=True)
            break
    write_file_atomically(directory / "ballot.json", source)
    write_file_atomically(directory / ANSWERS_FILE, answers.json_bytes)
    return directory / ANSWERS_FILE
