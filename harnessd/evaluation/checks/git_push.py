"""Selection of the power that a `git push` requires."""

import fnmatch

from harnessd.evaluation.context import EvaluationContext, matches_glob_list
from harnessd.evaluation.remedies import build_command_remedy
from harnessd.model.effects import GitPush
from harnessd.model.values import UNKNOWN
from harnessd.programs.addresses import is_loopback, parse_host
from harnessd.programs.git.remotes import is_url
from harnessd.support.paths import join_path
from harnessd.support.text import escape_control_characters
from harnessd.workspace.git.push_target import PushTarget

_NEW_BRANCH_REMEDY = build_command_remedy(
    "Push a branch of your own, as in {}.", "git switch -c my-change && git push -u origin HEAD"
)


def check_git_push(context: EvaluationContext, effect: GitPush) -> None:
    """Require the power for each ref that `effect` would change on its remote."""
    push_target = PushTarget(effect, context.filesystem)
    address = push_target.url or push_target.remote
    if _is_temp_remote(context, push_target.directory, address):
        context.require_power("git.push", "push to a temporary repository")
        return
    if not push_target.url and is_url(address) and not is_loopback(host := parse_host(address)):
        context.require_network_power(
            "network.send",
            f"push to {escape_control_characters(host, 80)}, which is not a configured remote",
            host,
        )
    for refspec in push_target.refspecs:
        _check_refspec(context, effect, refspec, push_target.resolve_remote_ref(refspec))


def _is_temp_remote(context: EvaluationContext, directory: str, address: str) -> bool:
    """Return whether `address`, relative to `directory`, is a path in the temp directory."""
    address = address.removeprefix("file://")
    if (
        is_url(address)
        or not address.startswith(("/", "."))
        or (address[0] == "." and UNKNOWN in directory)
    ):
        return False
    path = address if address[0] == "/" else join_path(directory, address)
    return context.get_zone(context.filesystem.resolve_path(path)).kind == "temp"


def _check_refspec(
    context: EvaluationContext, effect: GitPush, refspec: str, remote_ref: str
) -> None:
    branch = remote_ref.removeprefix("refs/heads/")
    protected_branches = context.policy.protected_branches
    is_protected = matches_glob_list(branch, protected_branches)
    is_delete = refspec.startswith(":") and refspec != ":"
    branch_label = escape_control_characters(branch, 80)
    if effect.force == "yes" or refspec.startswith("+"):
        context.require_power(
            "git.force_push", "force-push over a remote's history", remedy=_NEW_BRANCH_REMEDY
        )
    elif is_delete and is_protected:
        context.require_power(
            "git.force_push", f"delete the protected branch {branch_label} on a remote"
        )
    elif is_delete:
        context.require_power("git.publish", "delete a branch or tag on a remote")
    elif effect.force == "lease":
        context.require_power(
            "git.publish", "rewrite a branch on a remote", remedy=_NEW_BRANCH_REMEDY
        )
    elif remote_ref.startswith("refs/tags/"):
        context.require_power("git.publish", "push tags")
    elif is_protected:
        context.require_power(
            "git.publish", f"push to the protected branch {branch_label}", remedy=_NEW_BRANCH_REMEDY
        )
    elif any(
        fnmatch.fnmatchcase(name, branch.replace(UNKNOWN, "*"))
        for name in protected_branches
        if matches_glob_list(name, protected_branches)
    ):
        context.require_power(
            "git.publish",
            "push to a branch that may be protected",
            remedy="Name the branch to push.",
        )
    else:
        context.require_power("git.push", "push commits")
