"""Handlers for git subcommands that access another repository."""

import posixpath
import re
from typing import Literal

from harnessd.model.effects import GitCheckoutCreate, GitConfigSet, GitDrop, GitPush, Write
from harnessd.model.values import UNKNOWN
from harnessd.programs.addresses import build_network_effects
from harnessd.programs.git.context import GitCommandContext

_URL_PATTERN = re.compile(r"(?!file:)[^/]+:")


def is_url(address: str) -> bool:
    """Return whether `address` is a network URL rather than a remote name or a local path."""
    return _URL_PATTERN.match(address) is not None


def _record_download(git: GitCommandContext, address: str) -> None:
    if is_url(address) or address.startswith(UNKNOWN):
        git.add_parts(*build_network_effects("network.fetch", address))


def _describe_push(git: GitCommandContext) -> None:
    args = git.args
    if args.has_option("-n"):
        git.record_power("git.branch", "ask a remote what a push would do")
        return
    remote, *refspecs = git.operand_texts or [args.find_option_text("--repo") or ""]
    if refspecs[:1] == ["tag"]:
        refspecs = [f"refs/tags/{name}" for name in refspecs[1:]]
    if args.has_option("-d"):
        refspecs = [f":{name}" for name in refspecs]
    if args.has_option("--all", "--mirror", "--prune"):
        refspecs.append("refs/heads/*")
    if args.has_option("--tags", "--follow-tags"):
        refspecs += ["HEAD"] * (not refspecs and not args.has_option("--tags")) + ["refs/tags/*"]
    force: Literal["no", "lease", "yes"] = (
        "lease" if args.has_option("--force-with-lease") else "no"
    )
    force = "yes" if args.has_option("-f", "--mirror") else force
    if git.command.is_remote:
        is_forced = force == "yes" or any(refspec.startswith("+") for refspec in refspecs)
        git.record_power(
            "git.force_push" if is_forced else "git.publish",
            "push from a repository that harnessd cannot see",
        )
    else:
        git.add_parts(GitPush(git.directory, remote, tuple(refspecs), force))


def _describe_fetch_or_pull(git: GitCommandContext) -> None:
    """Describe `fetch` and `pull`."""
    git.record_power("git.branch", "fetch from a remote")
    if git.operand_texts and is_url(git.operand_texts[0]):
        _record_download(git, git.operand_texts[0])
    for refspec in git.operand_texts[1:] if not git.args.has_option("--dry-run") else ():
        source, _, target = refspec.removeprefix("+").partition(":")
        branch = target.removeprefix("refs/heads/")
        if (
            (refspec.startswith("+") or git.args.has_option("-f"))
            and branch
            and not branch.startswith("refs/")
        ):
            git.add_parts(
                GitDrop(
                    git.directory,
                    "branch",
                    branch.replace("*", UNKNOWN),
                    new_revision=f"{git.operand_texts[0]}/{source}",
                )
            )


def _describe_ls_remote(git: GitCommandContext) -> None:
    remote = next(iter(git.operand_texts), "origin")
    if git.args.has_option("--get-url"):
        git.record_repository_read()
    else:
        _record_download(
            git,
            remote
            if is_url(remote) or "/" in remote
            else git.find_config_value(f"remote.{remote}.url") or UNKNOWN,
        )


def _describe_clone(git: GitCommandContext) -> None:
    if not git.operand_texts:
        return
    address, *directories = git.operand_texts
    path = git.resolve_path(
        directories[0]
        if directories
        else posixpath.basename(address.rstrip("/").rpartition(":")[2]).removesuffix(".git")
    )
    _record_download(git, address)
    git.add_parts(
        Write(path, "directory"),
        GitCheckoutCreate(git.directory, path, branch=git.args.find_option_text("-b") or ""),
    )
    git.add_parts(
        GitConfigSet(
            path,
            f"remote.{git.args.find_option_text('-o') or 'origin'}.url",
            _resolve_remote_address(git, address),
        )
    )


def _resolve_remote_address(git: GitCommandContext, address: str) -> str:
    return address if ":" in address else git.resolve_path(address)


def _describe_remote(git: GitCommandContext) -> None:
    match git.operand_texts:
        case [] | ["get-url", *_] | ["show"]:
            git.record_repository_read()
        case ["show", *_]:
            git.record_power("network.fetch", "ask a remote about its branches")
        case ["add" | "set-url", name, address, *_]:
            git.record_power("git.branch", "change the remotes")
            git.add_parts(
                GitConfigSet(
                    git.directory, f"remote.{name}.url", _resolve_remote_address(git, address)
                )
            )
        case _:
            git.record_power("git.branch", "change the remotes")


def _describe_subtree(git: GitCommandContext) -> None:
    match git.operand_texts:
        case ["push", remote, ref, *_]:
            git.add_parts(GitPush(git.directory, remote, (ref,)))
        case _:
            git.record_power("git.branch", "merge or split a subtree")


def _describe_lfs(git: GitCommandContext) -> None:
    action = next(iter(git.operand_texts), "status")
    if action in ("status", "ls-files", "env", "version", "locks") or git.args.has_option(
        "--dry-run"
    ):
        git.record_repository_read()
    elif (
        action == "migrate"
        and git.operand_texts[1:2] != ["info"]
        and not git.args.has_option("--no-rewrite")
    ):
        git.add_parts(GitDrop(git.directory, "history"))
    else:
        git.record_power(
            "git.push" if action == "push" else "git.branch", "change or transfer large files"
        )


def _describe_commit_transfer(git: GitCommandContext) -> None:
    """Describe `send-email`, `imap-send`, `send-pack`, and the `svn` and `p4` bridges."""
    is_upload = git.subcommand in ("send-email", "imap-send", "send-pack") or {
        "dcommit",
        "submit",
    } & set(git.operand_texts)
    if git.args.has_option("--dry-run"):
        git.record_repository_read()
    else:
        git.record_power(
            "network.send" if is_upload else "git.branch", "exchange commits with another machine"
        )


SUBCOMMAND_HANDLERS = {
    **dict.fromkeys(
        ("send-email", "imap-send", "send-pack", "svn", "p4"), _describe_commit_transfer
    ),
    "push": _describe_push,
    "fetch": _describe_fetch_or_pull,
    "pull": _describe_fetch_or_pull,
    "ls-remote": _describe_ls_remote,
    "clone": _describe_clone,
    "remote": _describe_remote,
    "subtree": _describe_subtree,
    "lfs": _describe_lfs,
}
