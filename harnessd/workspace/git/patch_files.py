"""The files in the patch that `git diff`, `git show` or `git log -p` would print."""

from harnessd.model.effects import GitPatch
from harnessd.model.filesystem import ProjectPaths
from harnessd.workspace.git import command as git

_MAX_LOG_COMMITS = 200


class PatchFileQuery:
    """Lists the files of one patch, as paths relative to the repository root."""

    def __init__(self, effect: GitPatch, directory: str, paths: ProjectPaths) -> None:
        self._effect = effect
        self._directory = directory
        self._paths = paths

    def list_committed_files(self) -> list[str]:
        """Return the files changed in a commit-to-commit diff.

        For `git log`, only the latest _MAX_LOG_COMMITS commits are examined.
        """
        limit_options = [f"--max-count={_MAX_LOG_COMMITS}"] if self._effect.verb == "log" else []
        return self._query_git_records(
            self._effect.verb, "--name-only", "--format=", *limit_options
        )

    def list_working_tree_files(self) -> list[str]:
        """Return the files of a patch against the working tree or the index."""
        return [line.split("\t", 2)[-1] for line in self._query_git_records("diff", "--numstat")]

    def list_index_files(self) -> list[str]:
        """Return the files that differ between the patch's commit and the index."""
        return self._query_git_records("diff", "--name-only", "--cached")

    def _query_git_records(self, subcommand: str, *options: str) -> list[str]:
        arguments = ("-z", "--no-renames", "--no-relative", *options, *self._effect.arguments)
        output = git.read_optional_output(self._paths, self._directory, subcommand, *arguments)
        return list(filter(None, (output or "").split("\0")))
