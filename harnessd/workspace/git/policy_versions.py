"""The versions of a project's policy file that git stores."""

from harnessd.model.filesystem import ProjectPaths
from harnessd.support.files import BOM
from harnessd.support.locations import PROJECT_DIRECTORY, get_project_policy_path
from harnessd.workspace.git import command as git


def is_policy_in_git(paths: ProjectPaths) -> bool:
    """Return whether git's object database contains the current content of the policy file.

    A file restored from another branch, or merged and then unstaged, is in neither the index nor
    HEAD.
    """
    policy_path = str(get_project_policy_path(paths.root))
    blob_id = git.read_optional_output(paths, paths.root, "hash-object", "--", policy_path)
    if blob_id is None:
        return False
    return (
        git.read_optional_output(paths, paths.root, "cat-file", "-e", blob_id.strip()) is not None
    )


def read_policy_at_revision(paths: ProjectPaths, revision: str) -> str | None:
    """Return the policy text at `revision` ("" is the index), or None if it is absent there."""
    object_name = f"{revision}:./{PROJECT_DIRECTORY}/policy.toml"
    text = git.read_optional_output(paths, paths.root, "cat-file", "blob", object_name)
    return text and text.removeprefix(BOM).replace("\r\n", "\n")
