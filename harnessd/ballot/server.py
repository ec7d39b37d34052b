"""Serve one ballot on loopback until it is answered or its idle timeout expires."""

import re
import secrets
import socket
import socketserver
import sys
import threading
import time
import traceback
from collections.abc import Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import override

from harnessd.ballot.answers import BallotAnswers, parse_submission
from harnessd.ballot.page import HttpResource, build_resources
from harnessd.ballot.schema import Ballot
from harnessd.ballot.server_registry import BALLOT_URL_PREFIX

MAX_BODY_BYTES = 1 << 20
_DYNAMIC_PORTS = range(49152, 65536)


class BallotServer(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, ballot: Ballot, save_answers: Callable[[BallotAnswers], None]) -> None:
        """Bind an HTTP server for `ballot` to a loopback port.

        `save_answers` is called to store each submission. If the callback raises OSError, the page
        shows the error and the user can submit again.
        """
        super().__init__(("127.0.0.1", 0), _BallotRequestHandler, bind_and_activate=False)
        self.ballot, self.resources, self._save_answers = (
            ballot,
            build_resources(ballot),
            save_answers,
        )
        self.url_prefix = f"/{BALLOT_URL_PREFIX}/{secrets.token_hex(16)}/"
        self.last_activity_at = time.monotonic()
        self.answered_event = threading.Event()
        self._answers: BallotAnswers | None = None
        self._is_closed = False
        self._lock = threading.Lock()
        self.socket.close()
        try:  # A browser stores unsent answers per port, so the same ballot requests the same port.
            self.socket = socket.create_server(
                ("127.0.0.1", _DYNAMIC_PORTS[int(ballot.content_hash, 16) % len(_DYNAMIC_PORTS)])
            )
        except OSError:
            self.socket = socket.create_server(("127.0.0.1", 0))
        self.port: int = self.socket.getsockname()[1]

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}{self.url_prefix}"

    def serve_until_submission(self, idle_timeout_seconds: float) -> BallotAnswers | None:
        """Serve the ballot until it is submitted, then shut down and return the answers.

        Return None after `idle_timeout_seconds` without input on the page.
        """
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()
        try:
            while (
                remaining_seconds := self.last_activity_at + idle_timeout_seconds - time.monotonic()
            ) > 0 and not self.answered_event.wait(remaining_seconds):
                pass
        finally:
            with self._lock:
                self._is_closed = True
            self.shutdown()
        return self._answers

    def submit_answers(self, body: bytes) -> tuple[HTTPStatus, str]:
        try:
            answers = parse_submission(self.ballot, body)
        except (ValueError, RecursionError) as error:
            return HTTPStatus.BAD_REQUEST, f"These answers do not fit the ballot: {error}."
        with self._lock:
            if self._is_closed:
                return HTTPStatus.CONFLICT, "This ballot is closed, so nothing was changed."
            try:
                self._save_answers(answers)
            except OSError as error:
                return (
                    HTTPStatus.INSUFFICIENT_STORAGE,
                    f"The answers could not be saved: {error.strerror}.",
                )
            self._answers, self._is_closed = answers, True
        return HTTPStatus.OK, "Recorded."

    @override
    def handle_error(self, request: object, client_address: object) -> None:
        if not isinstance(sys.exception(), OSError):  # A browser may disconnect at any time.
            traceback.print_exc()


class _BallotRequestHandler(BaseHTTPRequestHandler):
    server: BallotServer
    timeout = 30

    def do_GET(self) -> None:
        if (path := self._authorize_request()) is None:
            return
        if resource := self.server.resources.get(path):
            self._send_resource(HTTPStatus.OK, resource)
        else:
            self._send_text(HTTPStatus.NOT_FOUND, "There is no such page.")

    def do_POST(self) -> None:
        if (path := self._authorize_request()) is None:
            return
        length = self.headers.get("Content-Length", "")
        if path == "activity":
            self.server.last_activity_at = time.monotonic()
            self._send_text(HTTPStatus.OK, "Still open.")
        elif path != "answers" or not re.fullmatch(r"[0-9]{1,20}", length):
            self._send_text(HTTPStatus.BAD_REQUEST, "That is not a submission.")
        elif int(length) > MAX_BODY_BYTES:
            self._send_text(
                HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
                "The answers are over 1 MiB. Shorten the notes.",
            )
        else:
            status, message = self.server.submit_answers(self.rfile.read(int(length)))
            try:
                self._send_text(status, message)
            finally:
                if status == HTTPStatus.OK:
                    self.server.answered_event.set()

    def _authorize_request(self) -> str | None:
        """Validate the Host header, Origin header and URL token of the request.

        Return the request path without the token prefix, or send 403 and return None if a check
        fails.
        """
        host, prefix = self.headers.get("Host", "").lower(), self.server.url_prefix
        origin = self.headers.get("Origin", None if self.command == "POST" else f"http://{host}")
        if (
            host in (f"127.0.0.1:{self.server.port}", f"localhost:{self.server.port}")
            and origin == f"http://{host}"
            and secrets.compare_digest(self.path[: len(prefix)].encode(), prefix.encode())
        ):
            return self.path[len(prefix) :].partition("?")[0]
        self._send_text(
            HTTPStatus.FORBIDDEN, "Open the whole address that `harnessd ballot` printed last."
        )
        return None

    def _send_text(self, status: HTTPStatus, message: str) -> None:
        self._send_resource(status, HttpResource(message.encode()))

    def _send_resource(self, status: HTTPStatus, resource: HttpResource) -> None:
        self.send_response(status)
        self.send_header("Content-Type", f"{resource.content_type}; charset=utf-8")
        self.send_header("Content-Length", str(len(resource.body)))
        self.send_header("Content-Security-Policy", resource.content_security_policy)
        self.send_header("X-Content-Type-Options", "nosniff")
        # With `no-referrer`, Firefox and Safari send `Origin: null`.
        self.send_header("Referrer-Policy", "same-origin")
        self.send_header("Cross-Origin-Resource-Policy", "same-origin")
        self.send_header("Cache-Control", "no-store")
        self.end_headers()
        self.wfile.write(resource.body)

    @override
    def log_message(self, format: str, *args: object) -> None:
        """Log nothing, because the request line contains the token."""
