"""Run git for the daemon, without taking the index lock or starting a configured program."""

import os
import re
import threading
from collections.abc import Mapping, Sequence
from functools import lru_cache

from msgspec import Struct

from harnessd.credentials.redaction import mask_credentials
from harnessd.model.filesystem import ProjectPaths
from harnessd.support.errors import HarnessError
from harnessd.support.files import FileStamp, find_file_stamp
from harnessd.support.git_executable import SYSTEM_DIRECTORIES
from harnessd.support.paths import expand_home, get_parent_directory, join_path
from harnessd.support.process import ProcessResult, run_process
from harnessd.support.text import decode_text, escape_control_characters
from harnessd.workspace.git.discovery import Checkout, find_checkout, read_first_line

_TIMEOUT_SECONDS = 5.0
_MAX_OUTPUT_BYTES = 64 << 20
_MAX_BULK_OUTPUT_BYTES = 2 << 30
_MAX_CACHED_CONFIGS = 256

_SAFE_CONFIG = {
    "core.fsmonitor": "false",
    "core.hooksPath": os.devnull,
    "core.alternateRefsCommand": "true",
    "log.showSignature": "false",
    "commit.gpgSign": "false",
    "submodule.recurse": "false",
    "status.submoduleSummary": "false",
    "diff.autoRefreshIndex": "false",  # would rewrite the index despite GIT_OPTIONAL_LOCKS
    "gc.auto": "0",
    "maintenance.auto": "false",
    "color.ui": "false",
}
_NO_DRIVER_OPTIONS = ("--no-ext-diff", "--no-textconv", "--ignore-submodules=all")
_SAFE_OPTIONS = {
    "status": ("--ignore-submodules=all",),
    **dict.fromkeys(
        ("diff", "diff-files", "diff-index", "diff-tree", "log", "show"), _NO_DRIVER_OPTIONS
    ),
}

# A reftable repository stores HEAD with its other refs. This file content only makes older git
# versions fail.
_REFTABLE_HEAD = "ref: refs/heads/.invalid"
_USAGE_STATUS = 129
_NEGATIVE_STATUSES = (1, 2, 128)
# Git exits with 128 both for an error and for a rejected argument. These are the rejections.
_REJECTED_ARGUMENT_PATTERN = re.compile(
    r"ambiguous argument|bad revision|bad default revision|needed a single revision"
    r"|(not a valid|invalid|malformed) (object|commit) name|no such (branch|commit|path)"
    r"|invalid (revision range|symmetric difference|option|regular expression)|no merge base"
    r"|path '.*' (does not exist|exists on disk|exists, but|is in the index)|did not match any file"
    r"|no upstream configured|not stored as a remote-tracking branch|does not point to a branch"
    r"|does not have any commits yet|log for .* (only has|is empty)|outside repository"
    r"|unrecognized argument|cannot be used together|must come before non-option arguments"
    r"|requires exactly one pathspec|must be run in a work tree|beyond a symbolic link"
    r"|is in submodule|could not access|did you forget to 'git add'",
    re.IGNORECASE,
)
_HARMLESS_DIAGNOSTIC_PATTERN = re.compile(r"hint:|warning:(?! ignoring broken ref)")


class GitQueryError(HarnessError):
    """A git query failed, so nothing may be assumed to be safe. The message is the cause."""


class _CachedGitConfig(Struct, frozen=True):
    values: dict[str, list[str]]
    sources: dict[str, FileStamp | None]


_config_cache: dict[tuple[str, ProjectPaths], _CachedGitConfig] = {}
_config_cache_lock = threading.Lock()


def read_git_output(paths: ProjectPaths, cwd: str, *arguments: str, stdin: bytes = b"") -> str:
    """Return git's stdout, decoded with `os.fsdecode`. Raise GitQueryError if git fails."""
    return _decode_output(arguments[0], _run_git_with_safe_config(paths, cwd, arguments, stdin))


def read_bulk_output(
    paths: ProjectPaths, cwd: str, arguments: Sequence[str], stdin: bytes, timeout_seconds: float
) -> bytes:
    """Run git with `arguments`, and return up to 2 GiB of stdout as bytes.

    Intended for operations that do not block a hook. Raise GitQueryError if git fails or exceeds
    `timeout_seconds`.
    """
    limits = timeout_seconds, _MAX_BULK_OUTPUT_BYTES
    result = _run_git_with_safe_config(paths, cwd, arguments, stdin, limits)
    _require_success(arguments[0], result)
    return result.output


def read_optional_output(paths: ProjectPaths, cwd: str, *arguments: str) -> str | None:
    """Run git with `arguments` in `cwd`. Return stdout, or None for a negative result.

    A result is negative if `cwd` is outside a repository, a predicate is false, or git rejects an
    argument, such as an unknown revision. If a negative result has stdout and no diagnostics,
    return the stdout. Any other error raises GitQueryError.
    """
    if not os.path.isdir(cwd) or any("\0" in argument for argument in arguments):
        return None
    checkout = find_checkout(cwd)
    if not (checkout or paths.git_executable):
        return None
    result = _run_git_with_safe_config(paths, cwd, arguments, b"")
    if (
        result.exit_code == 0
        or result.is_truncated
        or not _is_negative_result(result, arguments, checkout)
    ):
        return _decode_output(arguments[0], result)
    if checkout and read_first_line(join_path(checkout.git_directory, "HEAD")) == _REFTABLE_HEAD:
        # Git reports the refs of an unreadable reftable as absent, but fails on its HEAD.
        read_git_output(paths, cwd, "branch", "--show-current")
    # `git diff --exit-code` lists the differences and exits with 1.
    return os.fsdecode(result.output) if result.output and not _list_diagnostics(result) else None


def read_branch(paths: ProjectPaths, checkout: Checkout) -> str | None:
    """Return the current branch of `checkout`, or None if HEAD is detached.

    Only a reftable repository requires running git. Raise GitQueryError if git fails.
    """
    head = read_first_line(join_path(checkout.git_directory, "HEAD"))
    if head == _REFTABLE_HEAD:
        head = _query_head(paths, checkout.root, checkout.read_head_file_stamps())
    return head.removeprefix("ref: refs/heads/") if head.startswith("ref: refs/heads/") else None


@lru_cache(maxsize=256)
def _query_head(paths: ProjectPaths, root: str, _head_stamps: object) -> str:
    """Return "ref: refs/heads/BRANCH" for the branch at `root`, or "" if HEAD is detached."""
    branch = read_git_output(paths, root, "branch", "--show-current").removesuffix("\n")
    return branch and f"ref: refs/heads/{branch}"


def get_user_config_directory(paths: ProjectPaths) -> str:
    """Return the directory of the user's `config` and `ignore` files."""
    config_home = paths.config_variables.get("XDG_CONFIG_HOME", join_path(paths.home, ".config"))
    return os.path.join(paths.root, config_home, "git")


def read_git_config(cwd: str, paths: ProjectPaths) -> dict[str, list[str]]:
    """Return all values of each git config key that applies in `cwd`.

    The result is cached until one of its source files changes. Raise GitQueryError if git fails.
    """
    checkout = find_checkout(cwd)
    directory, home = checkout.root if checkout else "/", paths.home
    cached = _config_cache.get((directory, paths))
    if cached and all(find_file_stamp(path) == stamp for path, stamp in cached.sources.items()):
        return cached.values
    files = [join_path(home, ".gitconfig"), join_path(get_user_config_directory(paths), "config")]
    files += ["/etc/gitconfig", *filter(None, [paths.git_executable])]
    if checkout:
        files.append(join_path(checkout.common_directory, "config"))
        # An include can depend on the branch.
        names = ("config.worktree", "HEAD", "reftable/tables.list")
        files += [join_path(checkout.git_directory, name) for name in names]
    sources = {path: find_file_stamp(path) for path in files}
    listing = _run_git(paths, directory, ["config", "--list", "--show-origin", "-z"])
    values: dict[str, list[str]] = {}
    fields = _decode_output("config", listing).split("\0")
    for origin, setting in zip(fields[::2], fields[1::2], strict=False):
        key, _, value = setting.partition("\n")
        values.setdefault(key, []).append(value)
        source_path = os.path.join(directory, origin.removeprefix("file:"))
        if source_path not in sources:  # each build of git has its own system file
            sources[source_path] = find_file_stamp(source_path)
        if key.startswith("include") and key.endswith(".path"):
            include_path = expand_home(value, home)
            path = os.path.join(get_parent_directory(source_path), include_path)
            sources[path] = find_file_stamp(path)
    if checkout and "core.repositoryformatversion" not in values:
        # `git config` succeeds without the local settings in a repository that git cannot open.
        _decode_output("rev-parse", _run_git(paths, directory, ["rev-parse", "--git-dir"]))
    with _config_cache_lock:
        if len(_config_cache) >= _MAX_CACHED_CONFIGS:
            _config_cache.clear()
        _config_cache[directory, paths] = _CachedGitConfig(values, sources)
    return values


def require_git_executable(paths: ProjectPaths) -> str:
    """Return `paths.git_executable`. Raise GitQueryError if it is None."""
    if paths.git_executable is None:
        raise GitQueryError("no git was found on PATH outside the project and the temp directory")
    return paths.git_executable


def describe_failure(subcommand: str, result: ProcessResult) -> str:
    """Return the cause of an unsuccessful `git SUBCOMMAND`, as one line with credentials masked."""
    if result.exit_code is None:
        return f"git {subcommand} timed out"
    if result.is_truncated:
        return f"git {subcommand} exceeded the output limit"
    diagnostics = _list_diagnostics(result)
    if result.exit_code == 127 and not diagnostics:
        return f"git could not be started: {escape_control_characters(result.text, 200)}"
    detail = escape_control_characters(mask_credentials(" ".join(diagnostics[:2])), 240)
    return f"git {subcommand} exited with status {result.exit_code}{': ' * bool(detail)}{detail}"


def _require_success(subcommand: str, result: ProcessResult) -> None:
    if result.exit_code != 0 or result.is_truncated:
        raise GitQueryError(describe_failure(subcommand, result))


def _decode_output(subcommand: str, result: ProcessResult) -> str:
    _require_success(subcommand, result)
    return os.fsdecode(result.output)


def _list_diagnostics(result: ProcessResult) -> list[str]:
    lines = map(str.strip, decode_text(result.stderr).splitlines())
    return [line for line in lines if line and not _HARMLESS_DIAGNOSTIC_PATTERN.match(line)]


def _is_negative_result(
    result: ProcessResult, arguments: Sequence[str], checkout: Checkout | None
) -> bool:
    """Return whether the non-zero exit status of `result` is an expected negative result.

    Examples are a false predicate, an unknown revision and a directory outside any repository.
    """
    if result.exit_code not in _NEGATIVE_STATUSES:
        return result.exit_code == _USAGE_STATUS
    if not (diagnostics := _list_diagnostics(result)):
        return True
    message = diagnostics[0]
    if message.startswith("fatal: not a git repository (or any"):
        return checkout is None
    if unknown_object := re.fullmatch(r"fatal: bad object ([0-9a-f]{40,64})", message):
        # An object that no argument names is missing from a corrupt repository.
        return any(unknown_object[1] in argument for argument in arguments)
    return _REJECTED_ARGUMENT_PATTERN.search(message) is not None


def _run_git_with_safe_config(
    paths: ProjectPaths,
    cwd: str,
    arguments: Sequence[str],
    stdin: bytes,
    limits: tuple[float, int] | None = None,
) -> ProcessResult:
    settings = dict(_SAFE_CONFIG)
    for key in read_git_config(cwd, paths):
        if key.startswith("filter."):
            driver = key.rpartition(".")[0]
            settings |= {f"{driver}.{step}": "" for step in ("clean", "smudge", "process")}
            settings[f"{driver}.required"] = "false"
    variables = {"GIT_CONFIG_COUNT": str(len(settings))}
    for index, (key, value) in enumerate(settings.items()):
        variables |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
    subcommand, *other_arguments = arguments
    return _run_git(
        paths,
        cwd,
        [subcommand, *_SAFE_OPTIONS.get(subcommand, ()), *other_arguments],
        variables,
        stdin,
        limits,
    )


def _run_git(
    paths: ProjectPaths,
    cwd: str,
    arguments: list[str],
    variables: Mapping[str, str] = frozendict(),
    stdin: bytes = b"",
    limits: tuple[float, int] | None = None,
) -> ProcessResult:
    """Run git. `limits` replaces the default timeout in seconds and output limit in bytes."""
    timeout_seconds, max_output_bytes = limits or (_TIMEOUT_SECONDS, _MAX_OUTPUT_BYTES)
    executable = require_git_executable(paths)
    if any("\0" in argument for argument in arguments):
        raise GitQueryError(f"an argument of git {arguments[0]} contains a NUL byte")
    env = {
        "PATH": os.pathsep.join((get_parent_directory(executable), *SYSTEM_DIRECTORIES)),
        "HOME": paths.home,
        "XDG_CONFIG_HOME": get_parent_directory(get_user_config_directory(paths)),
        "LC_ALL": "C",
        "GIT_OPTIONAL_LOCKS": "0",
        "GIT_TERMINAL_PROMPT": "0",
        "GIT_ALLOW_PROTOCOL": "none",  # a partial clone would fetch what it lacks
        "GIT_NO_LAZY_FETCH": "1",
        **variables,
    }
    if (checkout := find_checkout(cwd)) and checkout.root != "/":
        # Otherwise git would skip a corrupt repository and use one that encloses it.
        env["GIT_CEILING_DIRECTORIES"] = get_parent_directory(checkout.root)
    return run_process(
        [executable, "--no-pager", *arguments],
        cwd=cwd,
        env=env,
        stdin=stdin,
        timeout_seconds=timeout_seconds,
        max_output_bytes=max_output_bytes,
        include_stderr=False,
    )
