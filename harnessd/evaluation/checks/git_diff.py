"""Detection of patches that would print a blocked file which the command does not name."""

import shlex

from harnessd.evaluation.context import EvaluationContext
from harnessd.model.effects import GitPatch
from harnessd.support.paths import get_basename, make_relative_path
from harnessd.support.text import escape_control_characters
from harnessd.workspace.git.patch_files import PatchFileQuery
from harnessd.workspace.git.simulated_state import SimulatedGitState
from harnessd.workspace.git.tracked_files import GitFileList


def check_git_diff(context: EvaluationContext, effect: GitPatch) -> None:
    """Require `secrets.read` if the patch that `effect` prints includes a blocked file."""
    filesystem, blocked_files = context.filesystem, context.compiled_policy.blocked_files
    directory = filesystem.resolve_path(effect.directory)
    git_state = filesystem.find_git_state(directory)
    if git_state is None or git_state.is_new:
        return
    root = git_state.checkout.root
    patch_files = dict.fromkeys(_list_patch_files(context, effect, directory, git_state))
    for path in blocked_files.filter_candidate_files(GitFileList(root, patch_files), filesystem):
        # A committed `.env.*` is not blocked, and a missing one in a patch was committed.
        is_committed_env_file = (
            get_basename(path).startswith(".env.") and filesystem.get_kind(path) == "missing"
        )
        if not is_committed_env_file and blocked_files.is_blocked_path(path, filesystem):
            pathspec = shlex.quote(f":(top,exclude){make_relative_path(path, root)}")
            separator = "" if "--" in effect.arguments else "-- "
            suffix = separator + escape_control_characters(pathspec)
            remedy = f"Exclude it: end the command with `{suffix}`."
            summary = "show the secret file {} in a patch"
            context.require_power("secrets.read", summary, path, remedy)
            return


def _list_patch_files(
    context: EvaluationContext, effect: GitPatch, directory: str, git_state: SimulatedGitState
) -> list[str]:
    """Return paths that include every blocked file in the patch that `effect` prints.

    The paths are relative to the repository root. The working tree is compared only if git tracks a
    file that matches a blocked pattern.
    """
    query = PatchFileQuery(effect, directory, context.paths)
    if effect.comparison == "commits":
        return query.list_committed_files()
    if context.compiled_policy.blocked_files.list_tracked_candidates(git_state, context.filesystem):
        return query.list_working_tree_files()
    # A file that was removed from the index appears in the patch as deleted.
    return query.list_index_files() if effect.comparison == "commit and working tree" else []
