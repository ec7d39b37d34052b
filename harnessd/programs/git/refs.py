"""Handlers for git subcommands that change branches, tags, worktrees and history."""

import posixpath

from harnessd.model.effects import (
    GitCheckoutCreate,
    GitDrop,
    GitRefCreate,
    GitSwitch,
    UnknownEffect,
    Write,
)
from harnessd.model.values import UNKNOWN, AbstractString, join_strings
from harnessd.programs.git.context import GitCommandContext
from harnessd.programs.git.options import parse_subcommand
from harnessd.programs.git.read_only import emit_current_branch

_LIST_OPTIONS = ("-l", "--contains", "--no-contains", "--merged", "--no-merged", "--points-at")
_BRANCH_CHANGE_OPTIONS = ("-d", "-D", "-u", "--unset-upstream", "--edit-description")
_RENAME_OPTIONS = ("-m", "-M", "-c", "-C")
_MAINTENANCE_SUBCOMMANDS = (
    "repack pack-refs maintenance commit-graph multi-pack-index rerere sparse-checkout "
    "write-tree mktree replace"
)


def _describe_branch(git: GitCommandContext) -> None:
    args, operands = git.args, git.operand_texts
    if not args.has_option(*_BRANCH_CHANGE_OPTIONS, *_RENAME_OPTIONS) and (
        not operands or args.has_option(*_LIST_OPTIONS, "-a", "-r")
    ):
        git.record_repository_read()
        if args.has_option("--show-current"):
            emit_current_branch(git)
    elif (
        args.has_option("-D") or (args.has_option("-d") and args.has_option("-f"))
    ) and not args.has_option("-r"):
        git.add_parts(*(GitDrop(git.directory, "branch", name) for name in operands))
    else:
        git.record_power("git.branch", "change branches")
        if operands and args.has_option(*_RENAME_OPTIONS):
            _describe_branch_rename(git)
        elif operands and not args.has_option(*_BRANCH_CHANGE_OPTIONS):
            start_point = operands[1] if len(operands) > 1 else "HEAD"
            git.add_parts(
                GitDrop(git.directory, "branch", operands[0], start_point)
                if args.has_option("-f")
                else GitRefCreate(git.directory, start_point)
            )


def _describe_branch_rename(git: GitCommandContext) -> None:
    old_name, new_name = ["HEAD", *git.operand_texts][-2:]
    if git.args.has_option("-M", "-C", "-f"):
        git.add_parts(GitDrop(git.directory, "branch", new_name, new_revision=old_name))
    if git.args.has_option("-m", "-M") and (
        old_name == "HEAD" or git.run_query("branch", "--show-current") == f"{old_name}\n"
    ):
        git.add_parts(GitSwitch(git.directory, new_name))


def _describe_tag(git: GitCommandContext) -> None:
    if not git.operand_texts or git.args.has_option(*_LIST_OPTIONS, "-n", "-v"):
        git.record_repository_read()
        return
    git.record_power("git.commit", "change tags")
    if not git.args.has_option("-d"):
        git.add_parts(
            GitRefCreate(
                git.directory,
                git.operand_texts[1] if len(git.operand_texts) > 1 else "HEAD",
                tag=git.operand_texts[0],
            )
        )


def _describe_merge(git: GitCommandContext) -> None:
    git.record_power("git.branch", "merge branches")
    git.add_parts(*(GitRefCreate(git.directory, revision) for revision in git.operand_texts))


def _describe_rebase(git: GitCommandContext) -> None:
    git.record_power("git.branch", "rebase a branch")
    if len(git.operand_texts) > 1:
        git.add_parts(GitSwitch(git.directory, git.operand_texts[1]))
    for script in git.args.list_values("-x"):
        git.add_shell_code(script)


def _describe_commit_creation(git: GitCommandContext) -> None:
    """Describe `cherry-pick`, `revert`, `am` and `commit-tree`."""
    creates_commits = not git.args.has_option(
        "--no-commit", "--abort", "--quit", "--show-current-patch"
    )
    git.record_power(
        "git.commit" if creates_commits else "git.branch",
        "make commits" if creates_commits else "change the working tree",
    )


def _describe_notes(git: GitCommandContext) -> None:
    if git.operand_texts[:1] in ([], ["list"], ["show"], ["get-ref"]):
        git.record_repository_read()
    else:
        git.record_power("git.commit", "change notes")


def _describe_bisect(git: GitCommandContext) -> None:
    git.record_power("git.branch", "bisect")
    if git.subcommand_argv and git.subcommand_argv[0].text == "run":
        git.add_command(git.subcommand_argv[1:])


def _describe_worktree(git: GitCommandContext) -> None:
    action, *rest = git.operand_texts or ["list"]
    if action == "list" or git.args.has_option("-n"):
        git.record_repository_read()
        return
    git.record_power("git.branch", "change worktrees")
    if action == "add" and rest:
        branch = git.args.find_option_text("-b", "-B") or (
            rest[1] if len(rest) > 1 else posixpath.basename(rest[0])
        )
        if git.args.has_option("-B"):
            git.add_parts(
                GitDrop(
                    git.directory,
                    "branch",
                    branch,
                    new_revision=rest[1] if len(rest) > 1 else "HEAD",
                )
            )
        git.add_parts(
            GitCheckoutCreate(
                git.directory, git.resolve_path(rest[0]), is_worktree=True, branch=branch
            )
        )
    elif action == "remove" and rest and git.args.has_option("-f"):
        git.add_parts(GitDrop(git.directory, "worktree", git.resolve_path(rest[0])))


def _describe_init(git: GitCommandContext) -> None:
    git.record_power("git.branch", "make a repository")
    path = git.resolve_path(next(iter(git.operand_texts), "."))
    git.add_parts(
        *[Write(path, "directory")] * bool(git.operand_texts),
        GitCheckoutCreate(git.directory, path, branch=git.args.find_option_text("-b") or ""),
    )


def _describe_reflog(git: GitCommandContext) -> None:
    if git.operand_texts[:1] not in (["expire"], ["delete"], ["drop"]) or git.args.has_option("-n"):
        git.record_repository_read()
    else:
        git.add_parts(GitDrop(git.directory, "history"))


def _describe_gc_or_prune(git: GitCommandContext) -> None:
    """Describe `gc` and `prune`."""
    if git.args.has_option("-n", "--dry-run"):
        git.record_repository_read()
    elif git.subcommand == "prune" or git.args.find_option_text("--prune") in ("now", "all"):
        git.add_parts(GitDrop(git.directory, "history"))
    else:
        _describe_maintenance(git)


def _describe_history_filter(git: GitCommandContext) -> None:
    if git.args.has_option("--analyze", "--dry-run", "--version"):
        git.record_repository_read()
    else:
        git.add_parts(GitDrop(git.directory, "history"))


def _describe_update_ref(git: GitCommandContext) -> None:
    git.record_power("git.branch", "change a ref")
    ref, *values = git.operand_texts or [""]
    if ref == "refs/stash":
        git.add_parts(GitDrop(git.directory, "stash"))
    elif ref.startswith("refs/heads/"):
        new_revision = None if git.args.has_option("-d") or not values else values[0]
        git.add_parts(
            GitDrop(git.directory, "branch", ref.removeprefix("refs/heads/"), new_revision)
        )


def _describe_symbolic_ref(git: GitCommandContext) -> None:
    if len(git.operand_texts) > 1 or git.args.has_option("-d", "--delete"):
        git.record_power("git.branch", "change a ref")
        return
    git.record_repository_read()
    if git.operand_texts == ["HEAD"] and git.args.has_option("--short"):
        emit_current_branch(git)


def _describe_submodule(git: GitCommandContext) -> None:
    action, *rest = parse_subcommand(
        "submodule", git.subcommand_argv, stop_after_operands=2
    ).operands or [AbstractString("status")]
    if action.text in ("status", "summary"):
        git.record_repository_read()
    elif action.text == "foreach":
        git.cwd = f"{git.get_repository_root()}/{UNKNOWN}"
        git.add_shell_code(join_strings(rest))
    else:
        git.record_power("git.branch", "change submodules")
        if action.text == "add":
            git.record_power("network.fetch", "download a repository")
        elif (
            action.text in ("deinit", "update")
            and git.args.has_option("-f")
            and git.get_kind(git.get_repository_root() + "/.gitmodules") == "file"
        ):
            git.record_power("git.discard", "discard the changes in submodules")


def _describe_maintenance(git: GitCommandContext) -> None:
    git.record_power("git.branch", "change the repository's metadata")


def _describe_external_tool(git: GitCommandContext) -> None:
    git.add_parts(UnknownEffect(git.title))


SUBCOMMAND_HANDLERS = {
    **dict.fromkeys(_MAINTENANCE_SUBCOMMANDS.split(), _describe_maintenance),
    **dict.fromkeys(("cherry-pick", "revert", "am", "commit-tree"), _describe_commit_creation),
    **dict.fromkeys(("filter-branch", "filter-repo"), _describe_history_filter),
    **dict.fromkeys(("difftool", "mergetool", "gui"), _describe_external_tool),
    "branch": _describe_branch,
    "tag": _describe_tag,
    "merge": _describe_merge,
    "rebase": _describe_rebase,
    "notes": _describe_notes,
    "bisect": _describe_bisect,
    "worktree": _describe_worktree,
    "init": _describe_init,
    "reflog": _describe_reflog,
    "gc": _describe_gc_or_prune,
    "prune": _describe_gc_or_prune,
    "update-ref": _describe_update_ref,
    "symbolic-ref": _describe_symbolic_ref,
    "submodule": _describe_submodule,
}
