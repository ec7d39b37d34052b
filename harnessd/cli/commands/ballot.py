"""The `harnessd ballot` command."""

import math
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from harnessd.cli.output import JsonFlag, print_json, print_line
from harnessd.cli.project_helpers import get_current_paths
from harnessd.cli.signals import install_interrupt_handlers
from harnessd.support.errors import HarnessError
lazy from harnessd.ballot.answers import BallotAnswers
lazy from harnessd.ballot.archive import archive_answers, prepare_output_file
lazy from harnessd.ballot.locked_decisions import load_locked_decisions
lazy from harnessd.ballot.plan_coverage import check_plan_coverage
lazy from harnessd.ballot.schema import Ballot, raise_for_problems, read_ballot
lazy from harnessd.ballot.server import BallotServer
lazy from harnessd.ballot.server_registry import register_ballot_server
lazy from harnessd.support.files import write_file_atomically

_EXIT_TIMEOUT = 2
_MAX_TIMEOUT_MINUTES = 7 * 24 * 60


def run_ballot(
    ballot_path: Annotated[Path | None, Argument(metavar="FILE", help="A ballot.json.")] = None,
    output_path: Annotated[
        Path | None, Option("--out", metavar="FILE", help="Also write the answers here.")
    ] = None,
    # A string, because typer's usage error has the same exit code as a timeout.
    timeout_minutes: Annotated[
        str,
        Option(
            "--timeout-min", metavar="N", help="Time out after this many minutes without input."
        ),
    ] = "30",
    is_check_only: Annotated[bool, Option("--check", help="Only validate the file.")] = False,
    phase_directory: Annotated[
        Path | None,
        Option("--phase-dir", metavar="DIR", help="Require a question for each gated plan in DIR."),
    ] = None,
    should_list: Annotated[bool, Option("--list", help="List the locked decisions.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Ask the user questions on a local web page. Exits 0 when answered and 2 on a timeout.

    A timeout never counts as consent.
    """
    if should_list == bool(ballot_path):
        raise HarnessError("Pass either a ballot FILE or --list.")
    if not ballot_path:
        _print_locked_decisions(as_json)
        return
    timeout_seconds, ballot = _parse_timeout_seconds(timeout_minutes), read_ballot(ballot_path)
    plan_count = (
        _require_plan_coverage(ballot_path, ballot, phase_directory) if phase_directory else None
    )
    if not is_check_only:
        _serve_ballot(
            ballot,
            ballot_path.read_bytes(),
            output_path and output_path.resolve(),
            timeout_seconds,
            as_json,
        )
    elif as_json:
        print_json({"valid": True, "questions": len(ballot.questions), "plans": plan_count})
    else:
        coverage = f", checked against {plan_count} plans" if plan_count else ""
        print_line(f"{ballot_path} is valid: {len(ballot.questions)} questions{coverage}.")


def _parse_timeout_seconds(minutes: str) -> float:
    try:
        number = float(minutes)
    except ValueError:
        number = math.nan
    if not 0 < number <= _MAX_TIMEOUT_MINUTES:
        raise HarnessError(
            f"--timeout-min cannot be `{minutes}`. "
            f"Use a number above 0 and at most {_MAX_TIMEOUT_MINUTES}."
        )
    return number * 60


def _require_plan_coverage(ballot_path: Path, ballot: Ballot, directory: Path) -> int:
    """Check that `ballot` covers the gated plans in `directory`; return the plan count.

    Raise HarnessError if `directory` contains no plan or if the coverage check reports a problem.
    """
    result = check_plan_coverage(ballot, directory)
    if not result.inspected_count:
        raise HarnessError(
            f"{directory} contains no *PLAN.md, so nothing was checked. "
            "Pass the directory of the plans."
        )
    raise_for_problems(ballot_path, list(result.problems))
    return result.inspected_count


def _print_locked_decisions(as_json: bool) -> None:
    decisions = list(load_locked_decisions(get_current_paths().root).values())
    if as_json:
        print_json(decisions)
        return
    for line in [decision.summary_line for decision in decisions] or [
        "No ballot has been answered in this project."
    ]:
        print_line(line)


def _serve_ballot(
    ballot: Ballot, source: bytes, output_path: Path | None, timeout_seconds: float, as_json: bool
) -> None:
    root, archive_paths = get_current_paths().root, list[Path]()

    def save_answers(answers: BallotAnswers) -> None:
        if answers.ballot_id:
            archive_paths.append(archive_answers(root, source, answers))

    install_interrupt_handlers()
    if output_path:  # before registering, since the gate keeps guarding a registered file
        prepare_output_file(root, output_path)
    with (
        BallotServer(ballot, save_answers) as server,
        register_ballot_server(root, server.port, output_path),
    ):
        print_line(f"Open this page to answer `{ballot.meta.title}`:", to_stderr=as_json)
        print_line(server.url, to_stderr=as_json)
        answers = server.serve_until_submission(timeout_seconds)
    if not answers:
        print_line(
            "Nobody answered in time. That is not consent: nothing was decided. "
            "Ask the user how to continue.",
            to_stderr=True,
        )
        raise typer.Exit(_EXIT_TIMEOUT)
    print_json(answers) if as_json else _print_answers(answers, archive_paths)
    if output_path:
        write_file_atomically(output_path, answers.json_bytes)


def _print_answers(answers: BallotAnswers, archive_paths: list[Path]) -> None:
    if not archive_paths:
        print_line("The page was read. It is informational, so nothing was decided.")
        return
    for decision in answers.decisions:
        print_line(decision.summary_line)
    if unanswered_ids := [answer.id for answer in answers.answers if answer.how == "unanswered"]:
        print_line(f"No option was chosen for: {', '.join(unanswered_ids)}.", "yellow")
    print_line(
        f"Locked in {archive_paths[0]}. "
        "Cite one with `harnessd task add … --cites BALLOT/QUESTION`.",
        "green",
    )


COMMAND = run_ballot
