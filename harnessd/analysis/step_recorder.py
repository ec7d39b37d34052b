"""Recording of a tool call's steps and their effects on the virtual file system."""

import re
from collections.abc import Sequence

from harnessd.model.analysis import Step
from harnessd.model.effects import (
    ChangeMode,
    Copy,
    DatabaseWrite,
    Delete,
    Effect,
    ForbiddenEffect,
    GitClean,
    GitEffect,
    GitPathspecEffect,
    GitRecord,
    GitRemove,
    Link,
    PowerUse,
    Read,
    Search,
    SecretAccess,
    Selection,
    UnknownEffect,
    Write,
)
from harnessd.model.filesystem import FileKind, FileSystem
from harnessd.model.values import UNKNOWN, AbstractString
from harnessd.shell.interpreter.context import CallSite
from harnessd.shell.limits import AnalysisBudget
from harnessd.support.paths import iter_ancestors

_NON_MUTATING_EFFECTS = (Read, Search, SecretAccess, ChangeMode, ForbiddenEffect)
_WILDCARD_PATTERN = re.compile(rf"[*?[{UNKNOWN}]")
_PROGRAM_NAME_PATTERN = re.compile(r"(?:[\w./+-]*/)?[a-z][a-z_.+-]{0,24}[\d.]{0,5}")


class StepRecorder:
    """Holds the steps of one tool call, and applies their effects to `filesystem`."""

    def __init__(self, filesystem: FileSystem) -> None:
        self.filesystem = filesystem
        self.budget = AnalysisBudget()
        self.steps: list[Step] = []
        self.written_paths: set[str] = set()
        self._recorded_effects: set[tuple[int, Effect]] = set()
        # Paths that a conditional step created or deleted.
        self._uncertain_paths: set[str] = set()
        # True after a step whose effects are only partly known.
        self._may_have_created_files = False

    def begin_step(self, argv: Sequence[AbstractString], cwd: str, site: CallSite) -> int:
        """Append a step for `argv`, with possible secrets masked, and return its index."""
        texts = tuple(
            [
                UNKNOWN
                if argument.sources and is_possible_secret(argument, not index)
                else argument.text
                for index, argument in enumerate(argv)
            ]
        )
        self.steps.append(
            Step(texts, cwd, [], site.parent_index, site.script, site.is_unconditional)
        )
        return len(self.steps) - 1

    def add_effect(self, effect: Effect, site: CallSite, step: int) -> None:
        """Add `effect` to the step at index `step`, and simulate it if it is mutating.

        Duplicate non-mutating effects and machine-local effects of a remote `site` are dropped. An
        unresolved effect in a script file becomes an unknown effect. A path mutation gets a new
        step if `step` is not the last one or differs in `is_unconditional`.
        """
        if site.is_remote and isinstance(effect, DatabaseWrite):
            effect = PowerUse(
                "db.write", "change a database on another machine", statement=effect.statement
            )
        elif site.is_remote and _is_machine_local_effect(effect):
            return
        elif site.file and _is_unresolved_effect(effect):
            effect = UnknownEffect(site.script or site.file)
        if isinstance(effect, _NON_MUTATING_EFFECTS):
            if (step, effect) not in self._recorded_effects:
                self._recorded_effects.add((step, effect))
                self.steps[step].effects.append(effect)
            return
        target_step = self.steps[step]
        if _list_effect_paths(effect) and (
            step != len(self.steps) - 1 or target_step.is_unconditional != site.is_unconditional
        ):
            # Steps are replayed in order, so a change after nested steps needs a new step.
            target_step = Step(
                target_step.argv,
                target_step.cwd,
                [],
                target_step.parent_index,
                target_step.script,
                site.is_unconditional,
            )
            self.steps.append(target_step)
        target_step.effects.append(effect)
        self.filesystem.apply_effect(effect, site.is_unconditional)
        self._track_changed_paths(effect, site.is_unconditional)

    def get_known_file_kind(
        self, path: str, site: CallSite, follow_links: bool = True
    ) -> FileKind | None:
        """Return the `FileKind` of `path`, or None if it cannot be determined statically.

        Return None if `path` is remote, unresolved or under `/dev` or `/proc`, or if an earlier
        step may have changed the file. Programs with unknown effects are assumed to create files,
        but not to delete any.
        """
        if site.is_remote or UNKNOWN in path or path.startswith(("/dev/", "/proc/")):
            return None
        if self._uncertain_paths and not self._uncertain_paths.isdisjoint(iter_ancestors(path)):
            return None
        kind = self.filesystem.get_kind(path, follow_links)
        return None if kind == "missing" and self._may_have_created_files else kind

    def _track_changed_paths(self, effect: Effect, is_unconditional: bool) -> None:
        paths = _list_effect_paths(effect)
        if isinstance(effect, Write | Copy):
            self.written_paths.add(paths[-1])
        is_tracked = isinstance(effect, Write | Delete | Copy | Link) and UNKNOWN not in "".join(
            paths
        )
        may_fill_directory = isinstance(effect, Write) and effect.mode == "edit"
        self._may_have_created_files = (
            self._may_have_created_files or not is_tracked or may_fill_directory
        )
        if (is_tracked and not is_unconditional) or _is_partial_delete(effect):
            self._uncertain_paths.update(paths)
        elif isinstance(effect, GitRemove):
            # `git rm` rejects some files, so any of them may still exist.
            has_literal_paths = effect.paths and not _WILDCARD_PATTERN.search("".join(effect.paths))
            self._uncertain_paths.update(effect.paths if has_literal_paths else paths)


def is_possible_secret(argument: AbstractString, is_program_name: bool) -> bool:
    """Return whether `argument` comes from a file and must be masked.

    Arguments are stored and displayed, so file content is kept only if it is a plausible program
    name.
    """
    is_from_file = any(source.kind == "file" for source in argument.sources)
    return is_from_file and not (is_program_name and _PROGRAM_NAME_PATTERN.fullmatch(argument.text))


def _list_effect_paths(effect: Effect) -> tuple[str, ...]:
    if isinstance(effect, Read | Search | Write | Delete | Link | ChangeMode | DatabaseWrite):
        return (effect.path,)
    if isinstance(effect, Copy):
        return effect.source, effect.target
    if isinstance(effect, GitPathspecEffect):
        return effect.directory, *effect.paths
    return (effect.directory,) if isinstance(effect, GitEffect) else ()


def _is_partial_delete(effect: Effect) -> bool:
    """Return whether `effect` deletes an unspecified subset of the files under its paths."""
    if isinstance(effect, GitRecord):
        return effect.operation == "stash" and effect.includes_untracked
    return isinstance(effect, GitClean) or (
        isinstance(effect, Delete) and effect.tree not in (None, Selection())
    )


def _is_machine_local_effect(effect: Effect) -> bool:
    if isinstance(effect, ForbiddenEffect):
        return effect.kind in ("guard", "device")
    return (
        effect.power == "system.change"
        if isinstance(effect, PowerUse)
        else bool(_list_effect_paths(effect))
    )


def _is_unresolved_effect(effect: Effect) -> bool:
    if isinstance(effect, PowerUse):
        return effect.power == "unreadable"
    return not isinstance(effect, Write | Read | Search) and any(
        UNKNOWN in path for path in _list_effect_paths(effect)
    )
