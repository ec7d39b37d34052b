"""Extracts the arguments that determine which files `git diff`, `show` or `log -p` prints."""

import re

from harnessd.model.effects import GitPatch
from harnessd.model.values import UNKNOWN
from harnessd.programs.git.context import GitCommandContext

# Only these options are forwarded to git, since others can write files or run programs.
_FORWARDED_VALUE_OPTIONS = (
    "-n",
    "-S",
    "-G",
    "--grep",
    "--author",
    "--committer",
    "--since",
    "--until",
    "--skip",
    "--diff-filter",
)
_FORWARDED_FLAG_PATTERN = re.compile(
    r"-\d+|--(all|branches|remotes|tags|first-parent|no-merges|cached|staged|merge-base|follow)"
)


def describe_patch(git: GitCommandContext) -> None:
    """Record a `GitPatch` effect for the patch that the git command prints.

    Nothing is recorded if git cannot be queried safely for the files in the patch.
    """
    args = git.args
    separator_index = (
        len(git.operand_texts) if args.separator_index is None else args.separator_index
    )
    leading_operands, pathspecs = (
        git.operand_texts[:separator_index],
        git.operand_texts[separator_index:],
    )
    revisions = [
        argument
        for argument in leading_operands
        if not argument.startswith(":") and git.get_kind(git.resolve_path(argument)) == "missing"
    ]
    shows_objects = git.subcommand == "show" and any(":" in argument for argument in revisions)
    if (
        shows_objects
        or args.has_option("--no-index", "-L")
        or any(argument.startswith("-") for argument in leading_operands)
    ):
        return
    options = [
        argument.text
        for argument in git.subcommand_argv
        if _FORWARDED_FLAG_PATTERN.fullmatch(argument.text) and argument.text not in pathspecs
    ]
    options += [
        f"{name}{'=' * (len(name) > 2)}{text}"
        for name in _FORWARDED_VALUE_OPTIONS
        for text in args.list_option_texts(name)
        if text
    ]
    arguments = (
        *options,
        *leading_operands,
        *["--"] * (args.separator_index is not None),
        *pathspecs,
    )
    if not _can_query_git(git, arguments):
        return
    if git.subcommand in ("log", "whatchanged", "show"):
        git.add_parts(
            GitPatch(git.directory, "show" if git.subcommand == "show" else "log", arguments)
        )
    elif git.subcommand == "diff-tree" and len(revisions) == 1:
        git.add_parts(GitPatch(git.directory, "show", arguments))
    elif args.has_option("--cached") or len(revisions) > 1 or ".." in "".join(revisions):
        git.add_parts(GitPatch(git.directory, "diff", arguments))
    else:
        git.add_parts(
            GitPatch(
                git.directory,
                "diff",
                arguments,
                "commit and working tree" if revisions else "working tree",
            )
        )


def describe_stash_patch(git: GitCommandContext, name: str) -> None:
    """Record a `GitPatch` effect for the stash `name`, if `name` is safe to pass to git."""
    if not name.startswith("-") and _can_query_git(git, (name,)):
        git.add_parts(GitPatch(git.directory, "diff", (f"{name}^", name)))


def _can_query_git(git: GitCommandContext, arguments: tuple[str, ...]) -> bool:
    return not git.command.is_remote and UNKNOWN not in git.directory + "".join(arguments)
