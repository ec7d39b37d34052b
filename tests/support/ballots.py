"""Run `harnessd ballot`, and submit answers as its page does."""

import contextlib
import http.client
import json
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

SAMPLE_BALLOT_PATH = Path(__file__).parents[2] / "docs/examples/ballot.json"


def load_sample_ballot():
    return json.loads(SAMPLE_BALLOT_PATH.read_text())


def build_submission(storage="bucket"):
    """Return a submission for the sample ballot that chooses `storage`."""
    choices = [{"choices": ["export"]}, {"choices": []}, {"choices": [storage], "touched": True}]
    return {"questions": choices, "overrides": [None, None], "open": [""]}


def send_http_request(url, path="", body=None, **headers):
    """Send a GET, or a POST if `body` is given, and return the response.

    The response's `text` attribute holds its body. Headers set to None are omitted.
    """
    parts = urlsplit(url)
    headers = ({} if body is None else {"Origin": f"http://{parts.netloc}"}) | headers
    data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
    with contextlib.closing(http.client.HTTPConnection(parts.netloc, timeout=20)) as connection:
        request_headers = {name: value for name, value in headers.items() if value is not None}
        connection.request(
            "GET" if body is None else "POST", parts.path + path, data, request_headers
        )
        response = connection.getresponse()
        response.text = response.read().decode()
    return response


@contextlib.contextmanager
def serve_ballot(sandbox, ballot=None, *args, env=None):
    """Start `harnessd ballot` and yield its process, with `url` and `port` attributes."""
    sandbox.write_files(
        {".harnessd/memory/ballot.json": json.dumps(ballot or load_sample_ballot())}
    )
    argv = [sandbox.executable, "ballot", ".harnessd/memory/ballot.json", *args]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(
        argv, cwd=sandbox.project, env=sandbox.env | (env or {}), text=True, **pipes
    ) as process:
        try:
            first_line, process.url = process.stdout.readline(), process.stdout.readline().strip()
            assert process.url.startswith("http://127.0.0.1:"), first_line
            process.port = urlsplit(process.url).port
            yield process
        finally:
            process.kill()
