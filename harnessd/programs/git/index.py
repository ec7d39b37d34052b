"""Handlers for git subcommands that stage, commit or stash changes."""

import posixpath

from harnessd.model.effects import (
    Copy,
    GitDrop,
    GitRecord,
    GitRemove,
    GitUnstash,
)
from harnessd.programs.git.context import GitCommandContext
from harnessd.programs.git.diff import describe_stash_patch


def _describe_add(git: GitCommandContext) -> None:
    args = git.args
    if args.has_option("-n"):
        git.record_repository_read()
        return
    git.record_power("git.branch", "stage changes")
    paths, excluded = git.resolve_pathspecs(git.operand_texts)
    if (paths or excluded or args.has_option("-A", "-u")) and not args.has_option("-N"):
        includes_untracked = not args.has_option("-u", "-p")
        git.add_parts(
            GitRecord(
                git.directory,
                paths,
                excluded,
                "stage",
                includes_untracked=includes_untracked,
                includes_ignored=includes_untracked and args.has_option("-f"),
            )
        )


def _describe_update_index(git: GitCommandContext) -> None:
    git.record_power("git.branch", "stage changes")
    if git.args.has_option("--add") and git.operand_texts:
        git.add_parts(
            GitRecord(
                git.directory,
                *git.resolve_pathspecs(git.operand_texts),
                "stage",
                includes_untracked=True,
                includes_ignored=True,
            )
        )


def _describe_commit(git: GitCommandContext) -> None:
    if git.args.has_option("--dry-run"):
        git.record_repository_read()
        return
    git.record_power("git.commit", "make a commit")
    git.record_reads(git.args.list_values("-F"), "stage")
    paths, excluded = git.resolve_pathspecs(git.operand_texts)
    git.add_parts(
        GitRecord(
            git.directory,
            paths,
            excluded,
            "commit",
            includes_unstaged=bool(paths) or git.args.has_option("-a"),
        )
    )


def _describe_stash(git: GitCommandContext) -> None:
    args = git.args
    action, *rest = (
        git.operand_texts
        if git.operand_texts and args.separator_index != 0
        else ["push", *git.operand_texts]
    )
    name = (
        f"stash@{{{rest[0]}}}" if rest and rest[0].isdigit() else rest[0] if rest else "stash@{0}"
    )
    if action in ("list", "show"):
        git.record_repository_read()
        if action == "show" and args.has_option("-p"):
            describe_stash_patch(git, name)
    elif action in ("drop", "clear"):
        git.add_parts(GitDrop(git.directory, "stash", name if action == "drop" else ""))
    else:
        git.record_power("git.branch", "stash or restore changes")
        if action in ("pop", "branch") or (action == "apply" and name == "stash@{0}"):
            git.add_parts(
                GitUnstash(
                    git.directory,
                    "stash@{0}" if action == "branch" else name,
                    drops_stash=action != "apply",
                )
            )
        elif action in ("push", "save") and not args.has_option("-p"):
            paths, excluded = git.resolve_pathspecs(rest if action == "push" else [])
            git.add_parts(
                GitRecord(
                    git.directory,
                    paths,
                    excluded,
                    "stash",
                    not args.has_option("-S"),
                    args.has_option("-u", "-a"),
                    args.has_option("-a"),
                )
            )


def _describe_rm(git: GitCommandContext) -> None:
    if git.args.has_option("-n"):
        git.record_repository_read()
        return
    git.record_power("git.branch", "stage a removal")
    if not git.args.has_option("--cached"):
        git.add_parts(
            GitRemove(
                git.directory, *git.resolve_pathspecs(git.operand_texts), git.args.has_option("-f")
            )
        )


def _describe_mv(git: GitCommandContext) -> None:
    if git.args.has_option("-n") or len(git.operand_texts) < 2:
        git.record_repository_read()
        return
    git.record_power("git.branch", "stage a move")
    *sources, target = map(git.resolve_path, git.operand_texts)
    is_target_directory = len(sources) > 1 or git.get_kind(target) == "directory"
    for source in sources:
        name = posixpath.join(target, posixpath.basename(source)) if is_target_directory else target
        git.add_parts(
            Copy(
                source,
                name,
                git.find_tree_selection(source),
                is_move=True,
                can_overwrite=git.args.has_option("-f"),
            )
        )
        git.add_parts(
            GitRecord(git.directory, (name,), includes_unstaged=False, includes_untracked=True)
        )


SUBCOMMAND_HANDLERS = {
    "add": _describe_add,
    "stage": _describe_add,
    "update-index": _describe_update_index,
    "commit": _describe_commit,
    "stash": _describe_stash,
    "rm": _describe_rm,
    "mv": _describe_mv,
}
