"""Handlers for git subcommands that read or export the repository."""

import re

from harnessd.model.effects import Read, UnknownEffect, Write
from harnessd.model.values import UNKNOWN, AbstractString, TaintSource, make_absolute_path
from harnessd.programs.git.context import GitCommandContext
from harnessd.programs.git.diff import describe_patch

_READ_ONLY_SUBCOMMANDS = (
    "status shortlog describe rev-list ls-tree show-ref show-branch for-each-ref merge-base "
    "name-rev cherry range-diff count-objects fsck check-ignore check-attr check-ref-format "
    "check-mailmap verify-commit verify-tag verify-pack var version help patch-id "
    "merge-tree show-index stripspace request-pull get-tar-commit-id"
)
_SUMMARY_OPTIONS = (
    "--stat",
    "--numstat",
    "--shortstat",
    "--name-only",
    "--name-status",
    "--quiet",
    "--summary",
    "--raw",
    "-s",
)
_LISTING_FLAGS = {"-z", "--name-only", "--cached", "--diff-filter", "--relative", "--no-renames"}
_FILE_IN_REVISION_PATTERN = re.compile(r"(?::\d|[^:{]*(?:\{[^}]*\}[^:{]*)?):(?!/)(.+)")


def _describe_diff_or_log(git: GitCommandContext) -> None:
    """Describe `diff`, `log`, `show`, `whatchanged` and the `diff-*` plumbing commands."""
    git.record_repository_read()
    args = git.args
    prints_patch = git.subcommand in ("diff", "show") or args.has_option("-p", "-L")
    if prints_patch and (args.has_option("-p") or not args.has_option(*_SUMMARY_OPTIONS)):
        _record_named_file_reads(git)
        describe_patch(git)
    if (
        git.subcommand == "diff"
        and args.has_option("--name-only")
        and {name for name, _ in args.flags} <= _LISTING_FLAGS
    ):
        _emit_file_listing(git, [operand.text for operand in git.subcommand_argv])
    if args.has_option("--ext-diff"):
        git.add_parts(UnknownEffect("git with an external diff program"))
    git.redirect_stdout(args.find_option_text("--output"))


def _record_named_file_reads(git: GitCommandContext) -> None:
    """Record a read of each file that an operand names, directly or as `REVISION:path`."""
    separator_index = (
        len(git.operand_texts) if git.args.separator_index is None else git.args.separator_index
    )
    for index, operand in enumerate(git.operand_texts):
        if index < separator_index and (match := _FILE_IN_REVISION_PATTERN.fullmatch(operand)):
            git.add_parts(
                Read(
                    make_absolute_path(
                        git.cwd
                        if match[1].startswith(("./", "../"))
                        else git.get_repository_root(),
                        match[1],
                    )
                )
            )
        elif not operand.startswith(":") and (
            index >= separator_index or git.get_kind(git.resolve_path(operand)) != "missing"
        ):
            path = git.resolve_path(operand)
            git.add_parts(
                Read(
                    path,
                    tree=git.find_tree_selection(path)
                    if git.args.has_option("--no-index")
                    else None,
                )
            )


def _describe_blame_or_cat_file(git: GitCommandContext) -> None:
    git.record_repository_read()
    if not (git.subcommand == "cat-file" and git.args.has_option("-e", "-t", "-s")):
        _record_named_file_reads(git)
    if git.args.has_option("--filters", "--textconv"):
        git.add_parts(UnknownEffect("git with a filter"))


def _emit_file_listing(git: GitCommandContext, arguments: list[str]) -> None:
    if (
        git.command.is_output_consumed
        and (listing := git.run_query(git.subcommand, *arguments)) is not None
    ):
        git.stdout = AbstractString(listing)


def _describe_ls_files(git: GitCommandContext) -> None:
    git.record_repository_read()
    if not git.args.has_option("--recurse-submodules", "-X"):
        _emit_file_listing(
            git,
            ["--others"] * git.args.has_option("-o")
            + [operand.text for operand in git.subcommand_argv],
        )


def emit_current_branch(git: GitCommandContext) -> None:
    git.stdout = AbstractString(git.run_query("branch", "--show-current") or UNKNOWN)


def _describe_rev_parse(git: GitCommandContext) -> None:
    git.record_repository_read()
    match [operand.text for operand in git.subcommand_argv]:
        case ["--show-toplevel"]:
            git.stdout = AbstractString(git.get_repository_root() + "\n")
        case ["--abbrev-ref", "HEAD"]:
            emit_current_branch(git)
        case ["--git-dir" | "--absolute-git-dir" | "--git-common-dir"] if (
            git.get_kind(git.get_repository_root() + "/.git") == "directory"
        ):
            git.stdout = AbstractString(git.get_repository_root() + "/.git\n")


def _describe_archive(git: GitCommandContext) -> None:
    git.record_repository_read()
    git.record_reads(git.args.list_values("--add-file"), "archive")
    git.redirect_stdout(git.args.find_option_text("-o"))


def _describe_bundle(git: GitCommandContext) -> None:
    git.record_repository_read()
    if git.operand_texts[:1] == ["create"] and len(git.operand_texts) > 1:
        git.redirect_stdout(git.operand_texts[1])
    elif git.operand_texts[:1] == ["unbundle"]:
        git.record_power("git.branch", "take in commits from a bundle")


def _describe_format_patch(git: GitCommandContext) -> None:
    git.record_repository_read()
    if not git.args.has_option("--stdout"):
        git.add_parts(Write(git.resolve_path(git.args.find_option_text("-o") or "."), "directory"))


def _describe_hash_object(git: GitCommandContext) -> None:
    git.record_reads(git.args.operands, "stage" if git.args.has_option("-w") else "inspect")
    git.record_power("git.branch" if git.args.has_option("-w") else "files.read", "hash an object")


def _describe_credential(git: GitCommandContext) -> None:
    if {"fill", "get"} & set(git.operand_texts):
        git.emit_sources(TaintSource("credential", "git"))
    else:
        git.record_power("secrets.use", "change git's stored credentials")


SUBCOMMAND_HANDLERS = {
    **dict.fromkeys(_READ_ONLY_SUBCOMMANDS.split(), GitCommandContext.record_repository_read),
    **dict.fromkeys(
        ("diff", "log", "show", "whatchanged", "diff-index", "diff-files", "diff-tree"),
        _describe_diff_or_log,
    ),
    **dict.fromkeys(("blame", "annotate", "cat-file"), _describe_blame_or_cat_file),
    **dict.fromkeys(
        ("credential", "credential-store", "credential-cache", "credential-osxkeychain"),
        _describe_credential,
    ),
    "credential-manager": _describe_credential,
    "ls-files": _describe_ls_files,
    "rev-parse": _describe_rev_parse,
    "archive": _describe_archive,
    "bundle": _describe_bundle,
    "format-patch": _describe_format_patch,
    "hash-object": _describe_hash_object,
}
