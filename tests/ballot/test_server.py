import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from harnessd.ballot.schema import read_ballot
from harnessd.ballot.server import MAX_BODY_BYTES, BallotServer
from tests.support.ballots import (
    SAMPLE_BALLOT_PATH,
    build_submission,
    load_sample_ballot,
    send_http_request,
    serve_ballot,
)


@pytest.fixture
def board():
    """Yield a running ballot server that appends each accepted submission to `kept`."""
    kept = []
    with BallotServer(read_ballot(SAMPLE_BALLOT_PATH), kept.append) as server:
        server.kept = kept
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_server_rejects_wrong_token_host_or_origin(board):
    wrong_url = board.url[:-5] + "zzzz/"
    assert (
        send_http_request(board.url).status
        == send_http_request(board.url, Host=f"localhost:{board.port}").status
        == 200
    )
    rejected_requests = [
        send_http_request(wrong_url),
        send_http_request(wrong_url, "page.js"),
        send_http_request(wrong_url, "answers", build_submission()),
        send_http_request(f"http://127.0.0.1:{board.port}/"),
        send_http_request(board.url, Host=f"rebound.example:{board.port}"),
        send_http_request(
            board.url,
            "answers",
            build_submission(),
            Host="other.example",
            Origin="http://other.example",
        ),
        send_http_request(board.url, "ballot.json", Origin="http://other.example"),
        *(
            send_http_request(board.url, "answers", build_submission(), Origin=other)
            for other in (None, "null", "http://127.0.0.1:1")
        ),
    ]
    assert [response.status for response in rejected_requests] == [403] * len(rejected_requests)
    assert not board.kept


def test_content_security_policy_forbids_inline_scripts(board):
    page = send_http_request(board.url).getheader("Content-Security-Policy")
    assert "default-src 'none'" in page
    assert "unsafe" not in page
    preview = (
        send_http_request(board.url, "ballot.json")
        .text.partition('"preview":"')[2]
        .partition('"')[0]
    )
    preview_response = send_http_request(board.url, preview).getheader("Content-Security-Policy")
    assert preview_response.startswith("sandbox")
    assert "script" not in preview_response


def test_server_accepts_one_of_concurrent_submissions(board):
    with ThreadPoolExecutor(8) as pool:
        replies = list(
            pool.map(
                lambda _: send_http_request(board.url, "answers", build_submission()).status,
                range(8),
            )
        )
    assert sorted(replies) == [200, *[409] * 7]
    assert send_http_request(board.url, "answers", build_submission("stream")).status == 409
    assert [answers.answers[2].choice for answers in board.kept] == ["bucket"]


def test_server_rejects_answers_that_do_not_match_ballot(board):
    def build_submission_with_choice(**choice):
        return build_submission() | {"questions": [choice, *build_submission()["questions"][1:]]}

    invalid_bodies = [
        *(
            b"not json",
            b"\xff",
            b"[" * 100_000,
            {},
            build_submission() | {"open": []},
            build_submission() | {"more": 1},
        ),
        *(
            build_submission("other"),
            build_submission_with_choice(choices=["export", "download"]),
            build_submission_with_choice(choices=["export"], note="no notes here"),
        ),
    ]
    assert [send_http_request(board.url, "answers", body).status for body in invalid_bodies] == [
        400
    ] * len(invalid_bodies)
    assert (
        send_http_request(
            board.url, "answers", b"", **{"Content-Length": str(MAX_BODY_BYTES + 1)}
        ).status
        == 413
    )
    assert not board.kept


def test_page_input_resets_idle_timeout(board):
    before = board.last_activity_at
    send_http_request(board.url, "activity", b"")
    assert board.last_activity_at > before


def test_timeout_exits_2_and_removes_earlier_answers(sandbox):
    with serve_ballot(sandbox, None, "--out", "answers.json") as process:
        send_http_request(process.url, "answers", build_submission())
        assert process.wait(20) == 0
    result = sandbox.run_cli(
        "ballot", SAMPLE_BALLOT_PATH, "--out", "answers.json", "--timeout-min", "0.001"
    )
    assert result.returncode == 2
    assert "not consent" in result.stderr
    assert not (sandbox.project / "answers.json").exists()
    assert len(list(sandbox.project.glob(".harnessd/ballots/*/answers.json"))) == 1


def test_out_option_never_overwrites_unrelated_file(installed_sandbox):
    sandbox = installed_sandbox
    sandbox.write_files({"notes.json": "{}"})
    result = sandbox.run_cli("ballot", SAMPLE_BALLOT_PATH, "--out", "notes.json")
    assert (result.returncode, (sandbox.project / "notes.json").read_text()) == (1, "{}")
    assert sandbox.send_bash_call("echo 1 >> notes.json").decision == "allow"


def test_concurrent_ballots_work_without_state_directory(sandbox):
    hidden = {"HARNESSD_HOME": "/dev/null/state"}
    with (
        serve_ballot(sandbox, None, "--out", "a.json", env=hidden) as first,
        serve_ballot(sandbox, env=hidden) as second,
    ):
        assert (
            "already writes"
            in sandbox.run_cli("ballot", SAMPLE_BALLOT_PATH, "--out", "a.json").stderr
        )
        for process, submission in (
            (first, build_submission() | {"overrides": ["no", None]}),
            (second, build_submission("stream")),
        ):
            send_http_request(process.url, "answers", submission)
            assert process.wait(20) == 0
    directories = sorted(sandbox.project.glob(".harnessd/ballots/*-export*"))
    assert [json.loads((directory / "ballot.json").read_bytes()) for directory in directories] == [
        load_sample_ballot()
    ] * 2
    locked = [
        item["answer"] for item in json.loads(sandbox.run_cli("ballot", "--list", "--json").stdout)
    ]
    assert locked == ["Stream, keep nothing", "Export"], (
        "the later answers stand, and withdraw the override"
    )


def test_locked_decisions_appear_in_digest_and_can_be_cited(installed_sandbox):
    with serve_ballot(installed_sandbox) as process:
        send_http_request(process.url, "answers", build_submission())
        assert process.wait(20) == 0
        assert "No option was chosen for: formats" in process.stdout.read()
    digest = installed_sandbox.send_event("SessionStart", source="startup").context
    assert "export/storage: Keep for 30 days" in digest
    assert "export/name: Export (left as preselected)" in digest
    add = ("task", "add", "Export", "--accept", "false", "--json", "--cites")
    assert json.loads(installed_sandbox.run_cli(*add, "Export/Storage").stdout)["cites"] == [
        "export/storage"
    ]
    assert "No ballot has decided" in installed_sandbox.run_cli(*add, "export/formats").stderr
