"""The `auto_approve` check: whether every step is known and only reads inside the project.

Having no effects is not enough: `docker ps` has none. The program must be listed in this module.
"""

import re

from harnessd.evaluation.context import EvaluationContext
from harnessd.model.analysis import Analysis, Step
from harnessd.model.effects import Effect, GitPatch, PowerUse, Read, Search, Write
from harnessd.model.tool_calls import ListFiles, ReadFile, RunShell, SearchFiles
from harnessd.model.values import UNKNOWN, AbstractString
from harnessd.programs.git.options import parse_git_argv
from harnessd.support.paths import join_path

_READ_ONLY_PROGRAM_NAMES = """
: [ [[ awk basename cat cd cksum cmp column comm cut diff dirname du echo egrep expand false fd
fgrep file find fmt fold grep head hexdump jq ls md5sum nl od paste popd printf pushd pwd readlink
realpath rev rg sed seq sha1sum sha256sum shasum sleep sort stat strings tac tail test tr tree true
type uniq wc which xargs xxd
"""
_READ_ONLY_PROGRAMS = frozenset(_READ_ONLY_PROGRAM_NAMES.split())
_READ_ONLY_GIT_SUBCOMMAND_NAMES = """
blame branch cat-file check-ignore cherry describe diff diff-tree for-each-ref grep log ls-files
ls-tree merge-base name-rev range-diff reflog remote rev-list rev-parse shortlog show show-ref stash
status symbolic-ref tag worktree
"""
_READ_ONLY_GIT_SUBCOMMANDS = frozenset(_READ_ONLY_GIT_SUBCOMMAND_NAMES.split())
_ATTACHED_VALUE_PATTERN = re.compile(r"(?:--[\w-]+=|-[a-zA-Z]+(?=/|\.\./))(.*[^/].*)")
_ECHO_PROGRAMS = ("echo", "printf")
# Options and scripts that make a read-only program run a command or write a file.
_SIDE_EFFECT_PATTERNS = {
    "awk": re.compile(
        r"system|getline|ENVIRON|@load|@include|\bprintf?\b[^;}]*[>|]"
        r"|^-[fiE]|^--(file|include|exec|load)"
    ),
    "sed": re.compile(r"^-f|^--file|(^|[;{}\n\d$/!])\s*[gpiI]*[ewWrR](\s|;|$)"),
    "rg": re.compile(r"^--(pre|hostname-bin)"),
    "sort": re.compile(r"^--compress|^--o|^-[a-zA-Z]*o"),
    "find": re.compile(r"^-(delete|fprint|fls|ok)"),
    "fd": re.compile(r"^-[a-zA-Z]*[xX]|^--exec"),
    "tree": re.compile(r"^-[a-zA-Z]*[oR]"),
    "file": re.compile(r"^-[a-zA-Z]*C|^--compile"),
    "printf": re.compile(r"^-v"),
    "jq": re.compile(r"\benv\b|\$ENV"),
}
# Variables that change the behavior of a known program, and bash's socket paths: a loopback
# connection produces no effect that would reveal it.
_UNSAFE_COMMAND_PATTERN = re.compile(
    r"(?<![\w${])(PATH|IFS|ENV|HOME|CDPATH|(LD|DYLD|GIT|BASH|XDG|RIPGREP|GREP)_\w+"
    r"|\w*PAGER|LESS\w*|EDITOR)\b|/dev/(tcp|udp)/"
)


def can_auto_approve(context: EvaluationContext, analysis: Analysis) -> bool:
    """Return whether the call in `context` only reads inside the project, with known programs."""
    requests = context.call.requests
    if not requests or not all(
        isinstance(request, RunShell | ReadFile | SearchFiles | ListFiles) for request in requests
    ):
        return False
    if any(finding.decision != "allow" for finding in context.result.findings):
        return False
    if _UNSAFE_COMMAND_PATTERN.search(context.command_text):
        return False
    request_paths = (
        request.path
        for request in requests
        if isinstance(request, ReadFile | SearchFiles | ListFiles)
    )
    if not all(_is_inside_project(context, path) for path in request_paths):
        return False
    if context.command_text and not (
        analysis.steps and all(_is_read_only_step(context, step) for step in analysis.steps)
    ):
        return False
    return all(_is_read_only_effect(context, effect) for effect in analysis.effects)


def _is_read_only_step(context: EvaluationContext, step: Step) -> bool:
    if not step.argv:
        return True
    program, *arguments = step.argv
    if (
        step.script
        or not _is_inside_project(context, step.cwd)
        or any(UNKNOWN in argument for argument in step.argv)
    ):
        return False
    is_reader = _is_read_only_git_step(step) if program == "git" else program in _READ_ONLY_PROGRAMS
    if not is_reader or (
        program in _SIDE_EFFECT_PATTERNS
        and any(map(_SIDE_EFFECT_PATTERNS[program].search, arguments))
    ):
        return False
    if program in _ECHO_PROGRAMS:
        return True
    option_values = (
        match[1] for match in map(_ATTACHED_VALUE_PATTERN.fullmatch, arguments) if match
    )
    names = (argument for argument in (*arguments, *option_values) if "\n" not in argument)
    paths = (name if name.startswith("/") else join_path(step.cwd, name) for name in names)
    return all(
        context.filesystem.get_kind(path) == "missing" or _is_inside_project(context, path)
        for path in paths
    )


def _is_read_only_git_step(step: Step) -> bool:
    """Return whether `step` runs one of _READ_ONLY_GIT_SUBCOMMANDS and has a PowerUse effect.

    Some of these subcommands can also write, so the caller must check the effect's power.
    """
    subcommand = parse_git_argv(
        [AbstractString(argument) for argument in step.argv[1:]]
    ).operand_texts[:1]
    return not _READ_ONLY_GIT_SUBCOMMANDS.isdisjoint(subcommand) and any(
        isinstance(effect, PowerUse) for effect in step.effects
    )


def _is_read_only_effect(context: EvaluationContext, effect: Effect) -> bool:
    if isinstance(effect, Read | Search):
        follows_links = effect.tree is not None and effect.tree.follows_links
        uses_content = isinstance(effect, Read) and effect.purpose not in ("show", "inspect")
        return not follows_links and not uses_content and _is_inside_project(context, effect.path)
    if isinstance(effect, GitPatch):
        return _is_inside_project(context, effect.directory)
    if isinstance(effect, Write):
        return effect.path in ("/dev/null", "/dev/stdout", "/dev/stderr")
    return isinstance(effect, PowerUse) and effect.power == "files.read"


def _is_inside_project(context: EvaluationContext, path: str) -> bool:
    return path == "/dev/null" or (
        UNKNOWN not in path
        and context.get_zone(context.filesystem.resolve_path(path)).kind == "project"
    )
