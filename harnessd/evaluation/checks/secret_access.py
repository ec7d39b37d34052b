"""Checks for file reads, and for the flow of secrets into output and other files."""

import shlex
from collections.abc import Iterable, Iterator

from harnessd.credentials import variable_names
from harnessd.evaluation.context import EvaluationContext
from harnessd.evaluation.remedies import build_command_remedy
from harnessd.model.effects import Copy, Read, Search, SecretAccess, Selection
from harnessd.model.values import UNKNOWN, TaintSource
from harnessd.support.paths import get_basename, is_proc_environ_path, join_path, make_relative_path
from harnessd.support.text import escape_control_characters
from harnessd.workspace.virtual_filesystem import ALL_FILES

_REMEDIES_BY_PURPOSE = {
    "show": "Ask the user for what you need from it; a program may load it without showing it.",
    "archive": "Leave it out of the archive.",
    "stage": "Stage the other files by name, and add this one to .gitignore.",
}
_MAX_FILES_IN_REMEDY = 8


def check_read(context: EvaluationContext, effect: Read) -> None:
    """Require `files.read` for `effect.path`, or a secrets power if it reads a blocked file.

    `effect.purpose` determines which secrets power is required.
    """
    path, purpose = effect.path, effect.purpose
    if is_proc_environ_path(path):
        check_secret_access(context, SecretAccess(TaintSource("environment"), purpose))
        return
    secret_path = (
        None
        if purpose == "inspect"
        else next(_iter_blocked_files(context, path, effect.tree), None)
    )
    if secret_path is None:
        context.require_power("files.read", "read {}", path)
    elif purpose == "use":
        context.require_power("secrets.use", "use the secret file {}", secret_path)
    elif purpose != "argument":
        context.require_power(
            "secrets.read",
            f"{purpose} the secret file {{}}",
            secret_path,
            _REMEDIES_BY_PURPOSE.get(purpose, ""),
        )
    elif (
        UNKNOWN not in secret_path
        and context.filesystem.get_kind(secret_path) == "file"
        and context.policy.powers["secrets.read"] != "allow"
    ):
        summary = "pass the secret file {} to a program that harnessd does not know"
        context.add_finding("ask", "secrets.read", summary, "blocked_files", secret_path)


def _iter_blocked_files(
    context: EvaluationContext, path: str, tree: Selection | None
) -> Iterator[str]:
    filesystem, blocked_files = context.filesystem, context.compiled_policy.blocked_files
    if UNKNOWN in path or filesystem.get_kind(path) != "directory":
        return iter([path] if blocked_files.is_blocked_path(path, filesystem) else [])
    return (
        blocked_files.iter_blocked_files(filesystem.resolve_path(path), tree, filesystem)
        if tree
        else iter(())
    )


def check_search(context: EvaluationContext, effect: Search) -> None:
    """Require `secrets.read` if the search could print a line of a blocked file."""
    filesystem, blocked_files = context.filesystem, context.compiled_policy.blocked_files
    if UNKNOWN in effect.path or filesystem.get_kind(effect.path) != "directory":
        is_secret = blocked_files.is_blocked_path(effect.path, filesystem)
        prints_secret = is_secret and (
            UNKNOWN in effect.path or _may_print_match(context, effect, effect.path)
        )
        check_read(context, Read(effect.path, "show" if prints_secret else "inspect"))
        return
    printed_files: list[str] = []
    for file in (
        blocked_files.iter_candidate_files(
            filesystem.resolve_path(effect.path), effect.tree, filesystem
        )
        if effect.tree
        else ()
    ):
        if (
            _may_print_match(context, effect, file)
            and blocked_files.is_blocked_path(file, filesystem)
            and _is_file_searched(context, effect, file)
        ):
            printed_files.append(file)
            if len(printed_files) > _MAX_FILES_IN_REMEDY:
                break
    if printed_files:
        context.require_power(
            "secrets.read",
            "print lines of the secret file {}",
            printed_files[0],
            _format_search_remedy(effect, printed_files),
        )
    else:
        context.require_power("files.read", "search {}", effect.path)


def _may_print_match(context: EvaluationContext, effect: Search, file: str) -> bool:
    content = context.filesystem.read_content(file)
    if effect.patterns is None or content is None or not content.is_known:
        return True
    lines = content.text.splitlines()
    return any(
        UNKNOWN in pattern or variable_names.may_match_lines(pattern, lines)
        for pattern in effect.patterns
    )


def _is_file_searched(context: EvaluationContext, effect: Search, file: str) -> bool:
    return (
        not effect.tree
        or effect.tree.includes_untracked
        or context.recoverability.get_git_status(file) not in ("untracked", "ignored")
    )


def _format_search_remedy(effect: Search, files: list[str]) -> str:
    if not effect.remedy or len(files) > _MAX_FILES_IN_REMEDY:
        return "Search a narrower directory, or list only the names of the files that match."
    names = dict.fromkeys(escape_control_characters(get_basename(file)) for file in files)
    is_quoted = "'" in effect.remedy or '"' in effect.remedy
    exclude_options = " ".join(
        effect.remedy.replace("{}", name if is_quoted else shlex.quote(name)) for name in names
    )
    return (
        f"Add `{exclude_options}` to the {'glob' if exclude_options.startswith('!') else 'search'}."
    )


def check_secret_access(context: EvaluationContext, effect: SecretAccess) -> None:
    """Require `secrets.use` or `secrets.print` if `effect.source` may contain a secret.

    `effect.purpose` selects the power. A source that is a file is passed to `check_read` instead.
    """
    source = effect.source
    if source.kind == "file":
        check_read(context, Read(source.name, effect.purpose, ALL_FILES))
        return
    description = _describe_credential(source)
    if description is None or effect.purpose == "inspect":
        return
    if effect.purpose in ("use", "argument") or (
        effect.purpose == "send" and source.kind != "environment"
    ):
        context.require_power("secrets.use", f"use {description}")
    elif source.kind == "environment":
        remedy = build_command_remedy("Name the variables you need, as in {}.", "printenv PATH")
        context.require_power("secrets.print", f"print {description}", remedy=remedy)
    elif source.kind == "variable":
        command = f'test -n "${{{escape_control_characters(source.name, 80)}:+set}}"'
        remedy = build_command_remedy("To learn whether it is set, run {}.", command)
        context.require_power("secrets.print", f"print {description}", remedy=remedy)
    else:
        context.require_power(
            "secrets.print",
            f"print {description}",
            remedy="Pass it directly to the program that needs it.",
        )


def _describe_credential(source: TaintSource) -> str | None:
    """Return a description of the credential in `source`, or None if it holds none."""
    if source.kind == "variable" and variable_names.is_secret_name(source.name):
        return f"the secret in ${escape_control_characters(source.name, 80)}"
    if source.kind == "environment" and variable_names.may_match_secret_name(source.name):
        return "the environment, which may hold credentials"
    return "a credential" if source.kind == "credential" else None


def check_data_flow(
    context: EvaluationContext, sources: Iterable[TaintSource], target: str
) -> None:
    """Add findings for each secret in `sources` that is written to the file `target`.

    A secret stays protected only if `target` matches a blocked file pattern.
    """
    for source in sources:
        if source.kind == "file":
            if secret_path := next(_iter_blocked_files(context, source.name, ALL_FILES), None):
                _check_secret_destination(context, secret_path, target)
        elif _describe_credential(source):
            stays_protected = source.kind == "variable" or _is_blocked_name(context, target)
            check_secret_access(context, SecretAccess(source, "use" if stays_protected else "show"))


def check_copied_secrets(
    context: EvaluationContext, effect: Copy, source: str, target: str, is_directory: bool
) -> None:
    """Check the destination of each blocked file that is copied or moved to `target`."""
    if is_directory:
        for secret_path in context.compiled_policy.blocked_files.iter_blocked_files(
            source, effect.tree or ALL_FILES, context.filesystem
        ):
            _check_secret_destination(
                context, secret_path, join_path(target, make_relative_path(secret_path, source))
            )
    elif (
        effect.is_move
        and UNKNOWN not in source
        and context.filesystem.get_kind(source, follow_links=False) == "link"
    ):
        return
    elif context.compiled_policy.blocked_files.is_blocked_path(effect.source, context.filesystem):
        _check_secret_destination(context, source, target)


def _check_secret_destination(context: EvaluationContext, secret_path: str, target: str) -> None:
    if _is_blocked_name(context, target):
        context.require_power("secrets.use", "copy the secret file {}", secret_path)
    else:
        remedy = "Keep a name that is blocked too, such as .env.bak."
        context.require_power(
            "secrets.read",
            "put the secret file {} under a name that is not blocked",
            secret_path,
            remedy,
        )


def _is_blocked_name(context: EvaluationContext, target: str) -> bool:
    return context.compiled_policy.blocked_files.is_blocked_name(
        target if target[0] == "/" else join_path("/", target), context.filesystem
    )
