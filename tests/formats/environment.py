"""A temporary home, state directory and project, driven only through the CLI and the shims.

`released/` holds data that commit 7125359 wrote on Python 3.14, with its root directory replaced
by `/example`. Users have such data on disk, so never regenerate or edit these files.
"""

import base64
import contextlib
import hashlib
import http.client
import importlib.resources
import json
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

RELEASED_DIRECTORY = Path(__file__).with_name("released")
EXECUTABLE = Path(sys.executable).with_name("harnessd")
TIMEOUT_SECONDS = 120
# Fixed values make commit ids reproducible. The released snapshots refer to them.
GIT_VARIABLES = {
    f"GIT_{role}_{name}": value
    for role in ("AUTHOR", "COMMITTER")
    for name, value in {
        "NAME": "test",
        "EMAIL": "test@example.invalid",
        "DATE": "2020-01-01T00:00:00Z",
    }.items()
}
PROJECT_PATHS = {
    "manifest.json": ".harnessd/manifest.json",
    "tasks.json": ".harnessd/tasks.json",
    "relay.json": ".harnessd/relay.json",
    "ballot.json": ".harnessd/ballots/2020-01-01-export/ballot.json",
    "answers.json": ".harnessd/ballots/2020-01-01-export/answers.json",
    "served.json": ".harnessd/ballots/.served/served.json",
}


def read_released_text(name, root="/example"):
    text = (RELEASED_DIRECTORY / name).read_text(encoding="utf-8")
    return text.replace("/example/", f"{root}/")


def read_released_json(name, root="/example"):
    return json.loads(read_released_text(name, root))


def write_file(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())


class Environment:
    def __init__(self, root):
        self.root = root
        self.home = root / "home"
        self.state_directory = root / "state"
        self.project = self.home / "project"
        project_hash = hashlib.sha256(bytes(self.project)).hexdigest()[:16]
        self.project_state_directory = self.state_directory / "projects" / project_hash
        self.variables = GIT_VARIABLES | {
            "PATH": f"{Path(shutil.which('git')).parent}:{os.defpath}",
            "LANG": "C.UTF-8",
            "HOME": str(self.home),
            "HARNESSD_HOME": str(self.state_directory),
            "GIT_CONFIG_NOSYSTEM": "1",
        }
        self.state_directory.mkdir(mode=0o700)
        write_file(self.project / "tracked.txt", "first version\n")
        self.run_git("init", "--initial-branch=main", "--object-format=sha1")
        self.run_git("add", "tracked.txt")
        self.run_git("commit", "--message=First commit")

    def run_process(self, *argv, stdin="", variables=None, exit_codes=(0,)):
        result = subprocess.run(
            argv,
            cwd=self.project,
            env=self.variables | (variables or {}),
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            timeout=TIMEOUT_SECONDS,
        )
        assert result.returncode in exit_codes, f"{argv}: {result.stdout}{result.stderr}"
        return result.stdout

    def run_git(self, *arguments):
        return self.run_process("git", *arguments).strip()

    def run_cli(self, *arguments, exit_codes=(0,)):
        return self.run_process(EXECUTABLE, *arguments, exit_codes=exit_codes)

    def run_cli_json(self, *arguments, exit_codes=(0,)):
        output = self.run_cli(*arguments, "--json", exit_codes=exit_codes)
        if arguments[0] == "log":
            return [json.loads(line) for line in output.splitlines()]
        return json.loads(output)

    def send_event(self, shim_name, payload, host="claude", variables=None):
        """Run a shim with the arguments that released hook configurations pass to it."""
        shim_path = importlib.resources.files("harnessd") / f"shims/{shim_name}.py"
        argv = [sys.executable, "-I", "-S", shim_path, self.state_directory, host, self.project]
        payload = {"session_id": "new-session", "cwd": str(self.project)} | payload
        output = self.run_process(*argv, stdin=json.dumps(payload), variables=variables)
        return json.loads(output or "{}")

    def get_decision(self, tool_name, tool_input, variables=None, **payload):
        payload |= {"hook_event_name": "PreToolUse"}
        payload |= {"tool_name": tool_name, "tool_input": tool_input}
        response = self.send_event("pre_tool", payload, variables=variables)
        return response.get("hookSpecificOutput", {}).get("permissionDecision", "allow")

    def query_trail(self, statement, *parameters):
        database_path = self.state_directory / "trail.db"
        with contextlib.closing(sqlite3.connect(database_path)) as connection, connection:
            return connection.execute(statement, parameters).fetchall()

    def submit_ballot(self, ballot_path, submission):
        """Serve a ballot, submit to it as its page does, and return the `--json` output."""
        with subprocess.Popen(
            [EXECUTABLE, "ballot", ballot_path, "--json"],
            cwd=self.project,
            env=self.variables,
            text=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        ) as process:
            try:
                url = urlsplit(next(line for line in process.stderr if line.startswith("http")))
                connection = http.client.HTTPConnection(url.netloc, timeout=TIMEOUT_SECONDS)
                with contextlib.closing(connection):
                    headers = {"Origin": f"http://{url.netloc}"}
                    body = json.dumps(submission)
                    connection.request("POST", f"{url.path}answers", body, headers)
                    assert connection.getresponse().status == 200
                return json.loads(process.communicate(timeout=TIMEOUT_SECONDS)[0])
            finally:
                process.kill()

    def load_released_data(self):
        """Write every file of `released/` to the path at which that commit stored it."""
        for name, content in read_released_json("installed_files.json", self.root).items():
            write_file(self.home / name, content)
        for name, path in PROJECT_PATHS.items():
            write_file(self.project / path, read_released_text(name, self.root))
        policy_text = read_released_text("policy.json", self.root)
        write_file(self.project_state_directory / "policy.json", policy_text)
        undo_directory = self.project_state_directory / "undo"
        for name, snapshot in read_released_json("snapshots.json", self.root).items():
            write_file(undo_directory / "snapshots" / name, json.dumps(snapshot))
        for name, encoded_content in read_released_json("snapshot_objects.json").items():
            write_file(undo_directory / "objects" / name, base64.b64decode(encoded_content))
        with contextlib.closing(sqlite3.connect(self.state_directory / "trail.db")) as connection:
            connection.executescript(read_released_text("trail.sql", self.root))


@contextlib.contextmanager
def create_environment():
    # pytest's tmp_path can exceed the length limit of a Unix socket path.
    with tempfile.TemporaryDirectory(prefix="hd", ignore_cleanup_errors=True) as directory:
        environment = Environment(Path(directory).resolve())
        try:
            yield environment
        finally:
            environment.run_cli("stop")
