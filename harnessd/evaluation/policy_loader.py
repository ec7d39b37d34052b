"""Loading of a project's active policy, and reloading when its files change."""

import contextlib
import os
import threading
import time
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import msgspec

from harnessd.evaluation import PolicyEvaluator
from harnessd.model.filesystem import ProjectPaths
from harnessd.policy.layers import PolicyLayer, parse_layer, read_optional_text
from harnessd.policy.merge import (
    apply_stricter_changes,
    list_relaxations,
    merge_layers,
    prepend_presets,
)
from harnessd.policy.schema import Policy
from harnessd.policy.trust import (
    TrustState,
    get_trust_state_path,
    load_trust_state,
    save_trust_state,
)
from harnessd.programs.registry import ProgramRegistry
from harnessd.support.errors import HarnessError
from harnessd.support.files import FileStamp, find_file_stamp
from harnessd.support.locations import (
    get_project_file_path,
    get_project_policy_path,
    get_user_policy_path,
    is_guard_all_enabled,
)
from harnessd.support.text import format_truncated_list
from harnessd.workspace.git.command import GitQueryError
from harnessd.workspace.git.discovery import find_checkout
from harnessd.workspace.git.policy_versions import is_policy_in_git, read_policy_at_revision
from harnessd.workspace.known_secrets import KnownSecrets

# An editor that writes in place leaves the file empty for up to this long.
_MAX_SAVE_NANOSECONDS = 200_000_000
_MAX_LISTED_CHANGES = 8


def build_preset_policy(name: str, overrides: dict[str, Any] | None = None) -> Policy:
    """Return the preset `name` as a policy, with `overrides` applied as the project layer."""
    return merge_layers(
        prepend_presets([PolicyLayer("project", Path(), "", {"preset": name, **(overrides or {})})])
    )


@dataclass(frozen=True)
class LoadedPolicy:
    """A merged policy with its evaluator, program registry and known secrets."""

    policy: Policy
    evaluator: PolicyEvaluator
    program_registry: ProgramRegistry
    secrets: KnownSecrets
    layers: list[PolicyLayer]  # lowest precedence first
    # Relaxations that do not apply until `harnessd policy trust`.
    untrusted_changes: list[str] = field(default_factory=list)
    error: str | None = None  # why the files on disk are not the active policy
    loaded_at: float = field(default_factory=time.time)

    @property
    def warnings(self) -> list[str]:
        warnings = [f"{self.error} The last valid policy stays active."] if self.error else []
        if self.untrusted_changes:
            changes = _format_changes(self.untrusted_changes)
            warnings.append(f"These policy changes wait for `harnessd policy trust`: {changes}.")
        return warnings


class PolicyLoader:
    """Loads and caches one project's policy.

    Only the daemon sets `persist_state`: it stores the last valid policy, and notifies the user of
    changes.
    """

    def __init__(self, paths: ProjectPaths, persist_state: bool = False) -> None:
        self.paths = paths
        self.project_path = get_project_policy_path(paths.root)
        self.user_path = get_user_policy_path(paths.home)
        self.programs_directory = get_project_file_path(paths.root, "programs")
        self._trust_state_path = get_trust_state_path(paths)
        self._persist_state = persist_state
        self._lock = threading.Lock()
        self._file_stamps: list[FileStamp | None] = []
        self._loaded_policy: LoadedPolicy | None = None
        self._notices: list[str] = []

    def load_current_policy(self) -> LoadedPolicy:
        """Return the active policy, reloading it if one of its files has changed."""
        with self._lock:
            file_stamps = self._read_file_stamps()
            if self._loaded_policy is None or (
                file_stamps != self._file_stamps
                and not any(map(_is_recently_truncated_file, file_stamps[:2]))
            ):
                previous_warnings = self._loaded_policy.warnings if self._loaded_policy else []
                self._loaded_policy, self._file_stamps = self._reload_policy(), file_stamps
                self._notices += [
                    warning
                    for warning in self._loaded_policy.warnings
                    if warning not in previous_warnings
                ]
            return self._loaded_policy

    def pop_notices(self) -> list[str]:
        """Return and clear the notices that have not been shown to the user."""
        with self._lock:
            notices, self._notices = self._notices, []
        return notices

    def load_policy_file(self, path: Path) -> LoadedPolicy:
        """Load `path` as if it were the project's trusted policy. Raise HarnessError if invalid."""
        if (text := read_optional_text(path)) is None:
            raise HarnessError(f"{path} does not exist. `harnessd install` writes a policy.")
        user_text = read_optional_text(self.user_path)
        loaded_policy = self._compile_policy(text, user_text, project_path=path)
        return replace(loaded_policy, program_registry=ProgramRegistry(self.programs_directory))

    def _compile_policy(
        self,
        project_text: str | None,
        user_text: str | None,
        trusted_text: str | None = None,
        project_path: Path | None = None,
    ) -> LoadedPolicy:
        """Merge and compile `project_text` and `user_text`. A text is None for a missing file.

        If `trusted_text` is given, only the settings in `project_text` that are at least as strict
        as those in `trusted_text` apply. Error messages name `project_path`, which defaults to the
        project's policy file.
        """
        layers = self._build_layers(project_text, user_text, project_path)
        policy, untrusted_changes = merge_layers(layers), []
        if trusted_text is not None:
            baseline = merge_layers(self._build_layers(trusted_text, user_text))
            untrusted_changes = list_relaxations(baseline, policy)
            policy = apply_stricter_changes(baseline, policy)
        try:
            evaluator = PolicyEvaluator(policy, self.paths)
        except HarnessError as error:
            raise HarnessError(f"{layers[-1].path}: {error}") from None
        return LoadedPolicy(
            policy,
            evaluator,
            ProgramRegistry(),
            KnownSecrets(self.paths.root, evaluator.is_blocked_path, policy.blocked_files),
            layers,
            untrusted_changes,
        )

    def _read_file_stamps(self) -> list[FileStamp | None]:
        directory_stamp = find_file_stamp(self.programs_directory)
        table_paths = sorted(self.programs_directory.glob("*.toml")) if directory_stamp else []
        paths = (self.project_path, self.user_path, self._trust_state_path, *table_paths)
        return [*map(find_file_stamp, paths), directory_stamp]

    def _build_layers(
        self, project_text: str | None, user_text: str | None, project_path: Path | None = None
    ) -> list[PolicyLayer]:
        project_path = project_path or self.project_path
        files = (("user", self.user_path, user_text), ("project", project_path, project_text))
        return prepend_presets(
            [parse_layer(name, path, text) for name, path, text in files if text is not None]
        )

    def _reload_policy(self) -> LoadedPolicy:
        trust_state = load_trust_state(self.paths)
        errors: list[str] = []
        user_text = self._read_valid_text(
            "user", self.user_path, trust_state.last_valid_user_text, errors
        )
        project_text = self._read_valid_text(
            "project", self.project_path, trust_state.last_valid_project_text, errors
        )
        try:
            loaded_policy = self._compile_policy_and_update_trust(
                trust_state, project_text, user_text
            )
        except HarnessError as error:
            errors.append(str(error))
            loaded_policy = self._load_last_valid_policy(trust_state)
        try:
            program_registry = ProgramRegistry(self.programs_directory)
        except HarnessError as error:
            errors.append(str(error))
            program_registry = (self._loaded_policy or loaded_policy).program_registry
        return replace(
            loaded_policy, program_registry=program_registry, error=" ".join(errors) or None
        )

    def _read_valid_text(
        self, name: str, path: Path, last_valid_text: str | None, errors: list[str]
    ) -> str | None:
        """Return the valid policy text at `path`, or None if there is no file.

        If the file is invalid, or was deleted while `last_valid_text` is not empty, append the
        error to `errors` and return `last_valid_text`.
        """
        try:
            text = read_optional_text(path)
            if text is None and last_valid_text:
                raise HarnessError(f"{path} no longer exists. Restore it, or create it empty.")
            parse_layer(name, path, text or "")
        except HarnessError as error:
            errors.append(str(error))
            return last_valid_text
        return text

    def _load_last_valid_policy(self, trust_state: TrustState) -> LoadedPolicy:
        with contextlib.suppress(HarnessError):
            return self._loaded_policy or self._compile_policy(
                trust_state.last_valid_project_text,
                trust_state.last_valid_user_text,
                trust_state.trusted_text or "",
            )
        return self._compile_policy(None, None)

    def _compile_policy_and_update_trust(
        self, trust_state: TrustState, project_text: str | None, user_text: str | None
    ) -> LoadedPolicy:
        is_user_authored = self._is_user_authored(trust_state, project_text or "", user_text)
        loaded_policy = self._compile_policy(
            project_text, user_text, None if is_user_authored else trust_state.trusted_text or ""
        )
        if not self._persist_state:
            return loaded_policy
        updated_state = msgspec.structs.replace(
            trust_state, last_valid_project_text=project_text, last_valid_user_text=user_text
        )
        if trust_state.trusted_text is not None and not loaded_policy.untrusted_changes:
            updated_state = updated_state.add_trusted_text(project_text or "")
        if updated_state != trust_state:
            with contextlib.suppress(HarnessError):
                self._report_relaxations(trust_state, loaded_policy.policy)
            with contextlib.suppress(OSError):  # on a full disk the policy still applies
                save_trust_state(self.paths, updated_state)
        return loaded_policy

    def _report_relaxations(self, trust_state: TrustState, policy: Policy) -> None:
        """Add a notice that lists the settings that `policy` relaxes from the previous policy.

        Do nothing if there are none, or if `trust_state.trusted_text` is None.
        """
        if trust_state.trusted_text is None:
            return
        if self._loaded_policy:
            previous_policy = self._loaded_policy.policy
        else:
            layers = self._build_layers(trust_state.trusted_text, trust_state.last_valid_user_text)
            previous_policy = merge_layers(layers)
        if changes := list_relaxations(previous_policy, policy):
            self._notices.append(f"Your edit loosened the policy: {_format_changes(changes)}.")

    def _is_user_authored(self, trust_state: TrustState, text: str, user_text: str | None) -> bool:
        """Return whether the project policy `text` is trusted as written by the user.

        Return True for `trust_state.trusted_text` and for a local edit, and False for a version
        that came from git.
        """
        if trust_state.trusted_text is None:
            # A read-only command may run in a sandbox that hides the trust state.
            return (
                not self._persist_state
                and trust_state.last_valid_project_text is None
                and not is_guard_all_enabled(self.paths.state_directory)
            )
        if text == trust_state.trusted_text:
            return True
        if text == trust_state.last_valid_project_text:  # already loaded once as untrusted
            return False
        if not (checkout := find_checkout(self.paths.root)):
            return True
        # Git writes the files first, then the index, and moves HEAD last.
        if os.path.exists(f"{checkout.git_directory}/index.lock"):
            return False
        try:
            if text and not trust_state.was_ever_trusted(text) and is_policy_in_git(self.paths):
                return False
            versions = {read_policy_at_revision(self.paths, revision) for revision in ("", "HEAD")}
        except GitQueryError:  # the text may have come from git
            return False
        # A user's edit on top of a version from git does not make that version trusted.
        return text not in versions and not any(
            self._is_awaiting_trust(trust_state, version_text, user_text)
            for version_text in versions
            if version_text
        )

    def _is_awaiting_trust(self, trust_state: TrustState, text: str, user_text: str | None) -> bool:
        """Return whether `text` is invalid, or was never trusted and relaxes the trusted policy."""
        with contextlib.suppress(HarnessError):
            trusted_policy, incoming_policy = (
                merge_layers(self._build_layers(version_text, user_text))
                for version_text in (trust_state.trusted_text, text)
            )
            return not trust_state.was_ever_trusted(text) and bool(
                list_relaxations(trusted_policy, incoming_policy)
            )
        return True


def _is_recently_truncated_file(stamp: FileStamp | None) -> bool:
    """Return whether `stamp` describes an empty file modified within _MAX_SAVE_NANOSECONDS."""
    return (
        stamp is not None
        and stamp[1] == 0
        and 0 <= time.time_ns() - stamp[2] < _MAX_SAVE_NANOSECONDS
    )


def _format_changes(changes: list[str]) -> str:
    return format_truncated_list(changes, _MAX_LISTED_CHANGES, "; ")
