"""The packaged skills, as files that `install` adds and `uninstall` removes."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from harnessd.install.file_edits import FileEdit, ManagedFile
from harnessd.install.plan import ChangePlan
from harnessd.install.target import InstallTarget
from harnessd.model.hosts import HOST_LAYOUTS
from harnessd.support.files import read_text_verbatim
from harnessd.support.locations import PACKAGE_DIRECTORY

_SKILL_LABEL = "skill"


def iter_skill_files(
    target: InstallTarget,
    hosts: Sequence[str],
    previous_edits: Sequence[FileEdit],
    plan: ChangePlan,
    *,
    for_target: bool,
    for_user: bool,
) -> Iterator[ManagedFile]:
    """Yield the skill files to add for `hosts`, and updates to the skills in `previous_edits`.

    `for_target` and `for_user` request skills for `target` and for the user. The files are copies,
    so they remain valid if the package directory is deleted.
    """
    packaged_skills = {
        path.parent.name: path.read_text(encoding="utf-8")
        for path in sorted(PACKAGE_DIRECTORY.glob("skills/*/SKILL.md"))
    }
    installed_files = {
        edit.path: edit
        for edit in previous_edits
        if isinstance(edit, ManagedFile) and edit.label == _SKILL_LABEL
    }
    directories = [
        _get_skills_directory(target, host, target.is_user_wide or for_user)
        for host in hosts
        if for_target or for_user
    ]
    requested_names = [
        target.format_manifest_path(directory / name / "SKILL.md")
        for directory in directories
        for name in packaged_skills
    ]
    for name in dict.fromkeys([*requested_names, *installed_files]):
        path = target.root / name
        if not (
            target.is_user_wide
            or Path(name).is_absolute()
            or path.resolve().is_relative_to(target.root)
        ):
            plan.notes.append(
                f"{name} was skipped, because a symlink points outside the project. "
                "Try --link-skills."
            )
            continue
        content, current_text = packaged_skills.get(path.parent.name), read_text_verbatim(path)
        if content is None or (current_text is None and name not in requested_names):
            continue
        if current_text is None or (
            name in installed_files
            and current_text == installed_files[name].content
            and not target.is_path_versioned(path)
        ):
            yield ManagedFile(name, _SKILL_LABEL, content)
        elif current_text != content and name in requested_names:
            plan.notes.append(f"{name} stays as it is, although harnessd's differs.")


def _get_skills_directory(target: InstallTarget, host: str, for_user: bool) -> Path:
    """Return the skills directory of `host`. All hosts except Claude Code share one."""
    if host == "claude":
        layout = HOST_LAYOUTS[host]
        if for_user:
            return target.get_user_path(host, layout.user_directory) / "skills"
        return target.root / layout.project_directory / "skills"
    return Path(target.paths.home if for_user else target.root, ".agents/skills")
