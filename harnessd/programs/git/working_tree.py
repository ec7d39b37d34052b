"""Handlers for git subcommands that overwrite or delete files in the working tree."""

import re

from harnessd.model.effects import (
    GitAbort,
    GitClean,
    GitDrop,
    GitRefCreate,
    GitRestore,
    GitSwitch,
    GitUnstage,
    Write,
)
from harnessd.model.values import UNKNOWN, AbstractString
from harnessd.programs.git.context import GitCommandContext

_PATCHED_FILE_PATTERN = re.compile(r"^(?:\+\+\+|---) [ab]/([^\t\r\n]+)", re.MULTILINE)


def _describe_checkout(git: GitCommandContext) -> None:
    operands, revision_count = git.operand_texts, git.args.separator_index
    if revision_count is None:
        revision_count = (
            0
            if operands
            and not git.args.has_option("-b", "-B")
            and _is_path_operand(git, operands[0])
            else 1
        )
    revision, files = next(iter(operands[:revision_count]), None), operands[revision_count:]
    if not files and not git.args.has_option("--pathspec-from-file", "-p"):
        _record_branch_switch(
            git,
            revision,
            git.args.find_option_text("-b", "--orphan"),
            git.args.find_option_text("-B"),
        )
    elif git.args.has_option("--ours", "--theirs"):
        git.record_power("git.branch", "resolve a conflict with one side")
        git.add_parts(GitAbort(git.directory))
    else:
        git.add_parts(GitRestore(git.directory, *git.resolve_pathspecs(files), revision))


def _is_path_operand(git: GitCommandContext, operand: str) -> bool:
    """Return whether `git checkout` would treat `operand` as a path.

    A glob, or an operand that starts with `.`, `/` or `:`, is a path. Any other operand is a path
    if it exists and is not a valid revision.
    """
    if operand.startswith((".", "/", ":")) or "*" in operand:
        return True
    return (
        git.get_kind(git.resolve_path(operand), follow_links=False) != "missing"
        and git.run_query("rev-parse", "--verify", "--quiet", operand) is None
    )


def _describe_switch(git: GitCommandContext) -> None:
    _record_branch_switch(
        git,
        next(iter(git.operand_texts), None),
        git.args.find_option_text("-c", "--orphan"),
        git.args.find_option_text("-C"),
    )


def _record_branch_switch(
    git: GitCommandContext,
    revision: str | None,
    created_branch: str | None,
    reset_branch: str | None,
) -> None:
    git.record_power("git.branch", "switch branches")
    if git.args.has_option("-f"):
        git.add_parts(GitRestore(git.directory, source=revision or "HEAD"))
    if reset_branch:
        git.add_parts(
            GitDrop(git.directory, "branch", reset_branch, new_revision=revision or "HEAD")
        )
    if created_branch:
        git.add_parts(GitRefCreate(git.directory, revision or "HEAD"))
    if revision and git.args.has_option("-t"):
        revision = revision.partition("/")[2] or revision
    if git.args.has_option("--detach"):
        git.add_parts(GitSwitch(git.directory, "HEAD"))
    elif branch := created_branch or reset_branch or (revision != "HEAD" and revision):
        git.add_parts(GitSwitch(git.directory, branch))


def _describe_restore(git: GitCommandContext) -> None:
    args = git.args
    if args.has_option("--ours", "--theirs") or (
        args.has_option("-S") and not args.has_option("-W")
    ):
        git.record_power("git.branch", "unstage changes or resolve a conflict with one side")
        git.add_parts(
            GitUnstage(git.directory, *git.resolve_pathspecs(git.operand_texts))
            if args.has_option("-S")
            else GitAbort(git.directory)
        )
    elif git.operand_texts or args.has_option("--pathspec-from-file", "-p"):
        source = args.find_option_text("-s") or ("HEAD" if args.has_option("-S") else None)
        git.add_parts(GitRestore(git.directory, *git.resolve_pathspecs(git.operand_texts), source))


def _describe_reset(git: GitCommandContext) -> None:
    if git.args.has_option("--hard"):
        git.add_parts(
            GitRestore(
                git.directory, source=next(iter(git.operand_texts), "HEAD"), moves_branch=True
            )
        )
        return
    git.record_power("git.branch", "unstage changes or move the branch")
    operands = git.operand_texts
    has_revision = (
        bool(operands)
        and git.args.separator_index != 0
        and git.get_kind(git.resolve_path(operands[0])) == "missing"
    )
    moves_branch = (
        has_revision
        and len(operands) == 1
        and operands[0] != "HEAD"
        and not git.args.has_option("--keep", "--merge")
    )
    git.add_parts(
        GitUnstage(
            git.directory,
            *git.resolve_pathspecs(operands[has_revision:]),
            operands[0] if moves_branch else "",
        )
    )


def _describe_read_tree(git: GitCommandContext) -> None:
    git.record_power("git.branch", "change the index")
    if (
        git.args.has_option("-u")
        and git.args.has_option("--reset")
        and not git.args.has_option("-n", "--dry-run")
    ):
        git.add_parts(GitRestore(git.directory, source=next(iter(git.operand_texts), "HEAD")))


def _describe_checkout_index(git: GitCommandContext) -> None:
    if prefix := git.args.find_option_text("--prefix"):
        git.add_parts(Write(git.resolve_path(prefix), "directory"))
    elif git.args.has_option("-f"):
        git.add_parts(GitRestore(git.directory, *git.resolve_pathspecs(git.operand_texts)))
    else:
        git.record_power("git.branch", "restore missing files")


def _describe_clean(git: GitCommandContext) -> None:
    args = git.args
    is_forced = args.has_option("-f", "-i") or git.find_config_value("clean.requireforce") in (
        "false",
        "no",
        "off",
        "0",
    )
    if args.has_option("-n") or not is_forced:
        git.record_repository_read()
        return
    paths, excluded = git.resolve_pathspecs(git.operand_texts)
    includes_directories = args.has_option("-d") or bool(paths)
    exclude_patterns = tuple(args.list_option_texts("-e"))
    includes_untracked, includes_ignored, includes_nested_repositories = (
        not args.has_option("-X"),
        args.has_option("-x", "-X"),
        len(args.list_option_texts("-f")) > 1,
    )
    git.add_parts(
        GitClean(
            git.directory,
            paths or (git.cwd,),
            excluded,
            includes_directories,
            includes_untracked,
            includes_ignored,
            exclude_patterns,
            includes_nested_repositories,
        )
    )


def _describe_apply(git: GitCommandContext) -> None:
    if git.args.has_option(
        "--check", "--stat", "--numstat", "--summary"
    ) and not git.args.has_option("--apply"):
        git.record_repository_read()
    elif git.args.has_option("--cached"):
        git.record_power("git.branch", "stage changes")
    else:
        for patch in map(git.read_content, git.args.operands or [AbstractString("-")]):
            names = dict.fromkeys(_PATCHED_FILE_PATTERN.findall(patch.text)) or [UNKNOWN]
            git.add_parts(*(Write(git.resolve_path(name), "edit") for name in names))


SUBCOMMAND_HANDLERS = {
    "checkout": _describe_checkout,
    "switch": _describe_switch,
    "restore": _describe_restore,
    "reset": _describe_reset,
    "read-tree": _describe_read_tree,
    "checkout-index": _describe_checkout_index,
    "clean": _describe_clean,
    "apply": _describe_apply,
}
