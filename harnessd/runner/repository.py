"""The runner's git operations.

Unlike the daemon's, they run the repository's hooks, as the user's own commits would.
"""

import os
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from harnessd.model.filesystem import ProjectPaths
from harnessd.model.tasks import LEDGER_FILE
from harnessd.support.errors import HarnessError
from harnessd.support.locations import PROJECT_DIRECTORY
from harnessd.support.process import ProcessResult, run_process
from harnessd.support.text import format_truncated_list
from harnessd.workspace.git.command import describe_failure, require_git_executable
from harnessd.workspace.git.discovery import find_checkout
from harnessd.workspace.git.status import STATUS_OPTIONS, parse_status

_GIT_TIMEOUT_SECONDS = 900
_LEDGER_FILE_PREFIXES = (
    ".autonomous/",
    f"{PROJECT_DIRECTORY}/{LEDGER_FILE}",
    f"{PROJECT_DIRECTORY}/memory/",
)
_DEFERRED_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class RunnerGitError(HarnessError):
    pass


def is_run_record_file(path: str) -> bool:
    """Return whether `path` is a runner bookkeeping file (see _LEDGER_FILE_PREFIXES)."""
    return path.startswith(_LEDGER_FILE_PREFIXES)


class RunnerRepository:
    def __init__(
        self, paths: ProjectPaths, directory: str, is_blocked: Callable[[str], bool]
    ) -> None:
        self.directory, self._is_blocked = directory, is_blocked
        self._executable = require_git_executable(paths)
        process = self._run_git_unchecked(
            "rev-parse", "--show-prefix", "--is-inside-work-tree", quiet=True
        )
        if process.exit_code != 0 and find_checkout(directory):
            raise RunnerGitError(
                f"{describe_failure('rev-parse', process)}. Fix the repository, and run again."
            )
        if process.exit_code != 0 or not process.text.endswith("true\n"):
            raise HarnessError(
                f"{directory} is not a git work tree. Run `git init` there, or pass --target."
            )
        self._prefix = os.fsdecode(process.output).split("\n")[0]
        if self._run_git_unchecked("var", "GIT_COMMITTER_IDENT").exit_code != 0:
            raise HarnessError(
                "git has no committer identity. Set user.name and user.email with `git config`."
            )

    def list_uncommitted_files(self) -> list[str]:
        """Return the uncommitted files that the runner may commit, relative to `directory`."""
        output = self._run_git("status", *STATUS_OPTIONS, "--untracked-files=all", ".", quiet=True)
        names = (name.removeprefix(self._prefix) for name in parse_status(output).uncommitted_names)
        return [
            name
            for name in names
            if (is_run_record_file(name) or not name.startswith(f"{PROJECT_DIRECTORY}/"))
            and not self._is_blocked(os.path.join(self.directory, name))
        ]

    def list_work_files(self) -> list[str]:
        """Return the paths from `list_uncommitted_files`, excluding run record files."""
        return [name for name in self.list_uncommitted_files() if not is_run_record_file(name)]

    def check_uncommitted_work(self, last_run_ended_at: float) -> bool:
        """Return whether the last run left uncommitted work, which this run resumes.

        Raise HarnessError if uncommitted work files exist, and either one of those files or HEAD
        changed after `last_run_ended_at`.
        """
        work_files = self.list_work_files()
        since = 0 if self._has_head_moved(last_run_ended_at) else last_run_ended_at
        if foreign_files := [
            name
            for name in work_files
            if _get_change_time(os.path.join(self.directory, name)) > since
        ]:
            raise HarnessError(
                f"The tree is not clean: {format_truncated_list(foreign_files, 3)}. "
                "Commit or stash that first."
            )
        return bool(work_files)

    def _has_head_moved(self, timestamp: float) -> bool:
        """Return whether HEAD's reflog has an entry later than `timestamp`."""
        relative_path = self._run_git("rev-parse", "--git-dir", quiet=True).removesuffix("\n")
        git_directory = os.path.join(self.directory, relative_path)
        if _get_mtime(f"{git_directory}/logs/HEAD") > timestamp:
            return True
        # A reftable changes with any ref, and a reflog entry has only whole seconds: check both.
        if _get_mtime(f"{git_directory}/reftable/tables.list") <= timestamp:
            return False
        if self._run_git_unchecked("reflog", "exists", "HEAD").exit_code != 0:
            return False
        options = ("-1", "--format=%gd", "--date=unix", "--no-show-signature")
        selector = self._run_git("log", "--walk-reflogs", *options, "HEAD", "--", quiet=True)
        return int(selector.strip().removeprefix("HEAD@{").removesuffix("}") or 0) >= int(timestamp)

    def ensure_initial_commit(self) -> None:
        if self._run_git_unchecked("rev-parse", "--verify", "--quiet", "HEAD").exit_code != 0:
            self._run_git(
                "commit", "--quiet", "--allow-empty", "--only", "--message", "Begin the project"
            )

    def commit_changes(self, message: str, ledger_files_only: bool = False) -> None:
        self._run_git("reset", "--quiet", "--", ".")  # the agent may have staged a blocked file
        if names := [
            name
            for name in self.list_uncommitted_files()
            if is_run_record_file(name) or not ledger_files_only
        ]:
            self._run_git_on_paths(names, "add", "--all")
            try:
                self._run_git_on_paths(names, "commit", "--quiet", "--message", message)
            finally:
                self._run_git("reset", "--quiet", "--", ".")

    def stash_changes(
        self, message: str, should_stash: Callable[[str], bool] = lambda _: True
    ) -> list[str]:
        """Stash the work files that satisfy `should_stash`, and return their paths."""
        self._run_git("reset", "--quiet", "--", ".")
        if names := list(filter(should_stash, self.list_work_files())):
            self._run_git_on_paths(
                names, "stash", "push", "--quiet", "--include-untracked", "--message", message
            )
        return names

    def read_recent_log(self) -> str:
        return self._run_git(
            "log", "-15", "--format=%h %<(100,trunc)%s", "--no-show-signature", quiet=True
        )

    def _run_git_on_paths(self, names: list[str], *arguments: str) -> None:
        paths = b"\0".join(b":(literal)" + os.fsencode(name) for name in names)
        self._run_git(*arguments, "--pathspec-from-file=-", "--pathspec-file-nul", stdin=paths)

    def _run_git(self, *arguments: str, stdin: bytes = b"", quiet: bool = False) -> str:
        process = self._run_git_unchecked(*arguments, stdin=stdin, quiet=quiet)
        if process.exit_code != 0 or process.is_truncated:
            detail = " ".join((process.stderr.decode(errors="replace") or process.text).split())[
                -500:
            ]
            raise RunnerGitError(f"git {arguments[0]} failed: {detail}. Fix that, and run again.")
        return os.fsdecode(process.output)

    def _run_git_unchecked(
        self, *arguments: str, stdin: bytes = b"", quiet: bool = False
    ) -> ProcessResult:
        with _defer_signals():
            return run_process(
                [self._executable, *arguments],
                cwd=self.directory,
                timeout_seconds=_GIT_TIMEOUT_SECONDS,
                stdin=stdin,
                max_output_bytes=64 << 20,
                include_stderr=not quiet,
            )


def _get_mtime(path: str) -> float:
    return os.path.getmtime(path) if os.path.exists(path) else 0


def _get_change_time(path: str) -> float:
    """Return the ctime of `path`, or of its nearest existing ancestor if it was deleted."""
    while not os.path.lexists(path):
        path = os.path.dirname(path)
    return os.lstat(path).st_ctime


@contextmanager
def _defer_signals() -> Iterator[None]:
    """Delay SIGINT, SIGTERM and SIGHUP until the context exits.

    A git process that is killed leaves its lock file behind.
    """
    received_signals: list[int] = []
    previous_handlers = {
        signal_number: signal.signal(
            signal_number, lambda received_signal, _: received_signals.append(received_signal)
        )
        for signal_number in _DEFERRED_SIGNALS
    }
    try:
        yield
    finally:
        for signal_number, handler in previous_handlers.items():
            signal.signal(signal_number, handler)
        if received_signals:
            signal.raise_signal(received_signals[0])
