"""`harnessd ballot --check`."""

import json

import pytest

from harnessd.support.errors import HarnessError
from tests.support.ballots import SAMPLE_BALLOT_PATH, load_sample_ballot
from tests.support.install import invoke_cli
from tests.support.sandbox import Sandbox

GATED = "---\nautonomous: false\n---\n"


@pytest.fixture
def sandbox():
    with Sandbox(empty=True) as sandbox:
        yield sandbox


def test_check_with_bom_and_crlf_accepts_ballot(sandbox):
    sandbox.write_files(
        {"b.json": b"\xef\xbb\xbf" + SAMPLE_BALLOT_PATH.read_bytes().replace(b"\n", b"\r\n")}
    )
    assert "is valid: 3 questions" in invoke_cli(sandbox, "ballot", "b.json", "--check")
    assert not (sandbox.project / ".harnessd").exists()


@pytest.mark.parametrize(
    ("corrupt_ballot", "expected_message"),
    [
        (lambda ballot: ballot["meta"].update(title=" "), "meta.title"),
        (lambda ballot: ballot.pop("meta"), "`meta`"),
        (lambda ballot: ballot["questions"][1].update({"class": "big"}), r"questions\[1\].class"),
        (lambda ballot: ballot["questions"][1].update(id="name"), "id `name` twice"),
        (lambda ballot: ballot["questions"][0]["options"].pop(), "length >= 2"),
        (
            lambda ballot: ballot["questions"][0]["options"][1].update(id="export"),
            "option `export` twice",
        ),
        (
            lambda ballot: ballot["questions"][0]["options"][1].update(recommended=True),
            "more than one",
        ),
        (lambda ballot: ballot.update(custom_html="<p>x"), "not both"),
        (lambda ballot: ballot.update(questions=[]), "either"),
        (lambda ballot: ballot.update(padding="x" * (4 << 20)), "the limit is 4 MiB"),
    ],
)
def test_check_names_the_error_in_invalid_ballot(sandbox, corrupt_ballot, expected_message):
    corrupt_ballot(ballot := load_sample_ballot())
    sandbox.write_files({"b.json": json.dumps(ballot)})
    with pytest.raises(HarnessError, match=expected_message):
        invoke_cli(sandbox, "ballot", "b.json", "--check")


@pytest.mark.parametrize("minutes", ["soon", "0", "-1", "nan", "inf"])
def test_invalid_timeout_is_reported_as_error(sandbox, minutes):
    with pytest.raises(HarnessError, match="--timeout-min"):
        invoke_cli(sandbox, "ballot", SAMPLE_BALLOT_PATH, "--timeout-min", minutes)


@pytest.mark.parametrize(
    "gated",
    [
        GATED,
        "\ufeff---\r\nAutonomous: False # asks\r\n---\r\n",
        "---\ncheckpoint: human-verify\n---\n",
        "---\ngate: 'HUMAN'\n---\n",
        '---\nautonomous: true\n---\n<task type="checkpoint:decision">',
    ],
)
def test_check_with_checkpoint_plan_requires_matching_question(sandbox, gated):
    free = "---\nautonomous: true\ngate: AUTO\n---\nautonomous: false\n"
    sandbox.write_files({"phase/12-01-PLAN.md": free, "phase/12-02-PLAN.md": gated.encode()})
    assert "against 2 plans" in invoke_cli(
        sandbox, "ballot", SAMPLE_BALLOT_PATH, "--check", "--phase-dir", "phase"
    )
    sandbox.write_files({"phase/later/12-03-PLAN.md": gated.encode()})
    with pytest.raises(HarnessError, match="`12-03` is gated"):
        invoke_cli(sandbox, "ballot", SAMPLE_BALLOT_PATH, "--phase-dir", "phase")


@pytest.mark.parametrize(
    ("files", "expected_message"),
    [
        ({"phase/notes.md": GATED}, "contains no"),
        ({"phase/12-02-PLAN.md": "# Plan"}, "not gated"),
        ({}, "not a directory"),
    ],
)
def test_check_fails_for_phase_directory_without_matching_plans(sandbox, files, expected_message):
    sandbox.write_files(files)
    with pytest.raises(HarnessError, match=expected_message):
        invoke_cli(sandbox, "ballot", SAMPLE_BALLOT_PATH, "--check", "--phase-dir", "phase")
