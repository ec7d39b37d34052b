"""Run CLI commands in the test's process, for speed, and snapshot the files that they change."""

import contextlib
import os
from unittest import mock

from typer.testing import CliRunner

from harnessd.cli.main import app


@contextlib.contextmanager
def enter_sandbox(sandbox):
    with mock.patch.dict(os.environ, sandbox.env, clear=True), contextlib.chdir(sandbox.project):
        yield


def invoke_cli(sandbox, *args, expected_exit_code=0):
    """Run the CLI in this process with `args`, and return its output.

    Assert that it exits with `expected_exit_code`. Exceptions, including HarnessError, propagate.
    """
    with enter_sandbox(sandbox):
        result = CliRunner().invoke(app, list(map(str, args)), catch_exceptions=False)
    assert result.exit_code == expected_exit_code, result.output
    return result.output


def snapshot_home_directory(sandbox):
    """Return the content and mode of each path under home. Of `.git`, only `info` is included."""
    entries = {}
    for path in sandbox.home.rglob("*"):
        name = str(path.relative_to(sandbox.home))
        if "/.git/" not in name or "/.git/info" in name:
            content = (
                os.readlink(path)
                if path.is_symlink()
                else path.read_bytes()
                if path.is_file()
                else None
            )
            entries[name] = content, path.lstat().st_mode
    return entries


def get_git_status(sandbox):
    return sandbox.run_command("git", "status", "--porcelain", "--untracked-files=all").stdout


def commit_files(sandbox, files):
    sandbox.write_files(files)
    sandbox.run_git("add", "--force", *files)
    sandbox.run_git("commit", "-m", "more")
