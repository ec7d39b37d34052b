"""A pytest plugin that fails a test if harnessd handled an internal error during it.

After an error harnessd answers `ask` or `deny`, passes the event, or exits with status 1. Many
tests expect exactly those results, so their own assertions cannot distinguish a crash.

A test that causes an error on purpose declares its kind: `@pytest.mark.allow_errors("fallback")`.

- `exception`: the daemon wrote to daemon.log, or a command printed a traceback.
- `fallback`: an event was answered without a policy decision. The trail has an entry with the rule
  `error`, or a shim printed its fallback response.
"""

import json
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Literal, NamedTuple

import pytest

from harnessd.shims import fallback
from tests.support.sandbox import Sandbox

TRACEBACK_HEADER = "Traceback (most recent call last)"


class ObservedError(NamedTuple):
    kind: Literal["exception", "fallback"]
    detail: str


def get_fallback_prefix():
    """Return the text that precedes the cause in a shim's fallback response, as JSON encodes it."""
    response = json.loads(
        fallback.build_error_response("stop", "claude", b"", RuntimeError("<cause>"))
    )
    prefix, cause, _ = response["systemMessage"].partition("<cause>")
    assert prefix and cause, f"no text precedes the cause in the fallback response {response}"
    return json.dumps(prefix)[1:-1]


def read_daemon_log(sandbox):
    path = sandbox.state_directory / "daemon.log"
    return path.read_text(errors="replace") if path.is_file() else ""


def read_error_entries(sandbox):
    """Return the JSON of each trail entry whose rule is `error`, for all projects.

    Return an empty list if the trail is missing or corrupt.
    """
    path = sandbox.state_directory / "trail.db"
    if not path.is_file():
        return []
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as connection:
            rows = connection.execute("SELECT entry FROM decisions WHERE rule = 'error'")
            return [entry for (entry,) in rows]
    except sqlite3.DatabaseError:  # Some tests corrupt the trail on purpose.
        return []


class ErrorMonitor:
    """Collects errors from every open sandbox, whatever the scope of the fixture that made it."""

    def __init__(self):
        self._errors = []
        self._seen_by_sandbox = {}
        self._fallback_prefix = get_fallback_prefix()

    def instrument_sandboxes(self, monkeypatch):
        original_init, original_exit, original_run = (
            Sandbox.__init__,
            Sandbox.__exit__,
            Sandbox.run_command,
        )

        def init_and_register_sandbox(sandbox, *args, **options):
            original_init(sandbox, *args, **options)
            # Without it, a command that crashes exits like one that rejects its input.
            sandbox.env["HARNESSD_DEBUG"] = "1"
            self._seen_by_sandbox[sandbox] = ("", [])

        def scan_and_close_sandbox(sandbox, *exception_info):
            try:
                self._scan_state(sandbox)
            finally:
                del self._seen_by_sandbox[sandbox]
                original_exit(sandbox, *exception_info)

        def run_command_and_scan_output(sandbox, *argv, **options):
            process = original_run(sandbox, *argv, **options)
            self._scan_output(process)
            return process

        monkeypatch.setattr(Sandbox, "__init__", init_and_register_sandbox)
        monkeypatch.setattr(Sandbox, "__exit__", scan_and_close_sandbox)
        monkeypatch.setattr(Sandbox, "run_command", run_command_and_scan_output)

    def drain_errors(self):
        """Return the errors observed since the previous call."""
        for sandbox in list(self._seen_by_sandbox):
            self._scan_state(sandbox)
        errors, self._errors = self._errors, []
        return errors

    def _scan_state(self, sandbox):
        seen_log, seen_entries = self._seen_by_sandbox[sandbox]
        log, entries = read_daemon_log(sandbox), read_error_entries(sandbox)
        self._seen_by_sandbox[sandbox] = (log, entries)
        if appended := log.removeprefix(seen_log):
            self._errors.append(ObservedError("exception", f"daemon.log: {appended[-3000:]}"))
        for entry in set(entries) - set(seen_entries):
            self._errors.append(ObservedError("fallback", f"trail.db: {entry}"))

    def _scan_output(self, process):
        output = f"{process.stdout}{process.stderr}"
        is_cli = Path(process.args[0]).name == "harnessd"
        if not is_cli and not any("/shims/" in argument for argument in process.args):
            return
        if TRACEBACK_HEADER in process.stderr:
            self._errors.append(ObservedError("exception", f"{process.args}: {output[-3000:]}"))
        elif not is_cli and self._fallback_prefix in process.stdout:
            self._errors.append(ObservedError("fallback", f"hook output: {output}"))


_MONITOR = pytest.StashKey[ErrorMonitor]()


def pytest_configure(config):
    config.addinivalue_line("markers", "allow_errors(*kinds): `exception` or `fallback` may occur")
    monkeypatch = pytest.MonkeyPatch()
    config.add_cleanup(monkeypatch.undo)
    config.stash[_MONITOR] = ErrorMonitor()
    config.stash[_MONITOR].instrument_sandboxes(monkeypatch)


@pytest.fixture
def error_monitor(request):
    return request.config.stash[_MONITOR]


def fail_on_undeclared_errors(item):
    allowed_kinds = {kind for marker in item.iter_markers("allow_errors") for kind in marker.args}
    errors = item.config.stash[_MONITOR].drain_errors()
    undeclared = [f"{kind} in {detail}" for kind, detail in errors if kind not in allowed_kinds]
    if undeclared:
        summary = f"harnessd handled {len(undeclared)} error(s) not declared with `allow_errors`:"
        pytest.fail("\n".join([summary, *undeclared[:5]]), pytrace=False)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    result = yield
    fail_on_undeclared_errors(item)
    return result


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown(item):
    """Fail the test if errors that it did not declare remain after teardown.

    They come from fixture finalizers, or from a test that failed an assertion before its errors
    were checked.
    """
    result = yield
    fail_on_undeclared_errors(item)
    return result
