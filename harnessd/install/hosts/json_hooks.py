"""The base installer for hosts that read hooks from a project-level and a user-level JSON file."""

import shlex
from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harnessd.install.file_edits import FileEdit, HookEntries
from harnessd.install.hosts.base import Diagnostic, HookInstallPlan
from harnessd.install.hosts.hook_command import (
    build_hook_command,
    build_project_marker,
    get_hook_timeout_seconds,
)
from harnessd.install.hosts.hook_probe import run_hook_probe
from harnessd.install.target import InstallTarget
from harnessd.model.hosts import HOOK_MARKER, HOST_LAYOUTS, USER_HOOK_MARKER
from harnessd.support.errors import HarnessError
from harnessd.support.files import read_text_verbatim
from harnessd.support.json_objects import (
    InvalidJsonError,
    load_json_object,
    parse_json_object,
)
from harnessd.workspace.git.discovery import find_checkout


class JsonHooksInstaller(ABC):
    """Installs hooks in the project's file, or in the user's file restricted to the project.

    Hooks contain paths on this machine, so a project file that is shared cannot hold them.
    """

    host: str
    display_name: str
    events: tuple[tuple[str, str], ...]  # pairs of the host's event name and a shim name
    required_keys: tuple[tuple[str, Any], ...] = ()
    start_directory_expression = "$(pwd -P)"  # a shell expression for the session's start directory
    searches_parent_directories = True
    allow_output = ""  # what a hook must print to allow a tool call

    def get_project_hooks_path(self, target: InstallTarget) -> Path:
        return self.get_config_root(target) / HOST_LAYOUTS[self.host].project_install_file

    def get_config_root(self, target: InstallTarget) -> Path:
        """Return the directory in which the host looks for the project's hooks file."""
        return target.root

    @abstractmethod
    def build_hook_entry(
        self, command: str, timeout_seconds: int, *, fail_closed: bool
    ) -> dict[str, Any]:
        """Return the host's JSON hook entry that runs `command` with `timeout_seconds`.

        If `fail_closed` is true, a hook error denies the tool call.
        """

    @abstractmethod
    def build_shell_payload(self, command: str, cwd: str, session_id: str) -> dict[str, Any]:
        """Return the host's pre-tool payload for the shell `command`."""

    def iter_host_diagnostics(self, target: InstallTarget) -> Iterator[Diagnostic]:
        """Yield a diagnostic for each host-specific setting that disables `target`'s hooks."""
        yield from ()

    def is_host_detected(self, target: InstallTarget) -> bool:
        return target.uses_host(self.host)

    def plan_hooks(self, target: InstallTarget) -> HookInstallPlan:
        if target.is_user_wide:
            return HookInstallPlan([self.build_user_wide_hooks(target)])
        project_hooks = self._build_project_hooks(target)
        path = self.get_project_hooks_path(target)
        edits: list[FileEdit] = []
        if target.is_path_private(
            path, self.get_config_root(target)
        ) and not _describe_json_load_error(path):
            edits.append(project_hooks)
            if self.searches_parent_directories:
                return HookInstallPlan(edits)
        if error := _describe_json_load_error(target.get_user_hooks_path(self.host)):
            scope = "in subdirectories" if edits else "here"
            note = f"{self.display_name} is not guarded {scope}: {error} Then install again."
            return HookInstallPlan(edits, [note])
        return HookInstallPlan(
            [*edits, self._build_directory_hooks(target, "?*" if edits else "*")]
        )

    def list_possible_hooks(self, target: InstallTarget) -> list[FileEdit]:
        return (
            [self.build_user_wide_hooks(target)]
            if target.is_user_wide
            else [self._build_project_hooks(target), self._build_directory_hooks(target, "*")]
        )

    def iter_diagnostics(self, target: InstallTarget) -> Iterator[Diagnostic]:
        yield from self.iter_host_diagnostics(target)
        if (other_checkout := find_other_checkout(target)) and not self.is_installed_user_wide(
            target
        ):
            directory_handler = other_checkout.is_relative_to(
                target.root
            ) and self.get_installed_handler(target, [self._build_directory_hooks(target, "*")])
            if not directory_handler:
                yield build_checkout_diagnostic(other_checkout, self.host, self.display_name)

    def is_installed_user_wide(self, target: InstallTarget) -> bool:
        return bool(self.get_installed_handler(target, [self.build_user_wide_hooks(target)]))

    def probe_hook(self, target: InstallTarget, command: str) -> Diagnostic | None:
        # `install` must probe its own hook, not one from a clone.
        candidates = [*self.plan_hooks(target).edits, *self.list_possible_hooks(target)]
        handler = self.get_installed_handler(
            target, [*candidates, self.build_user_wide_hooks(target)]
        )
        script = handler.get("bash") or handler.get("command")
        return run_hook_probe(
            target, self.host, self.display_name, script, command, self.build_shell_payload
        )

    def get_installed_handler(
        self, target: InstallTarget, candidates: list[FileEdit]
    ) -> dict[str, Any]:
        """Return the first pre-tool handler installed in the files of `candidates`, or {}."""
        event = next(event for event, shim in self.events if shim == "pre_tool")
        for hooks in candidates:
            if isinstance(hooks, HookEntries) and not _describe_json_load_error(
                path := target.root / hooks.path
            ):
                for _, handler in hooks.iter_handlers(load_json_object(path), event):
                    return handler
        return {}

    def build_hook_script(self, target: InstallTarget, shim: str) -> str:
        return build_hook_command(target, self.host, shim)

    def _build_project_hooks(self, target: InstallTarget) -> HookEntries:
        config_root = self.get_config_root(target)
        return self._build_hook_entries(
            target,
            self.get_project_hooks_path(target),
            HOOK_MARKER if config_root == target.root else build_project_marker(target),
        )

    def build_user_wide_hooks(self, target: InstallTarget) -> HookEntries:
        return self._build_hook_entries(
            target, target.get_user_hooks_path(self.host), USER_HOOK_MARKER
        )

    def _build_directory_hooks(self, target: InstallTarget, subpath_pattern: str) -> HookEntries:
        """Return user-level hooks for start directories that match `ROOT/subpath_pattern`."""
        return self._build_hook_entries(
            target,
            target.get_user_hooks_path(self.host),
            build_project_marker(target),
            f"{shlex.quote(target.paths.root)}/{subpath_pattern}",
        )

    def _build_hook_entries(
        self, target: InstallTarget, path: Path, marker: str, directory_pattern: str = ""
    ) -> HookEntries:
        entries = {}
        for event, shim in self.events:
            allow_command = (
                f"echo '{self.allow_output}'; " if self.allow_output and shim == "pre_tool" else ""
            )
            condition = directory_pattern and (
                f'case "{self.start_directory_expression}/" in {directory_pattern}) ;; '
                f"*) {allow_command}exit 0;; esac; "
            )
            # A simple command works in any login shell, and with anything that the host appends.
            command = shlex.join(
                ["/bin/sh", "-c", condition + self.build_hook_script(target, shim) + marker]
            )
            entries[event] = self.build_hook_entry(
                command, get_hook_timeout_seconds(shim), fail_closed=shim == "pre_tool"
            )
        return HookEntries(
            target.format_manifest_path(path),
            f"{self.display_name} hooks",
            f"{marker}'",
            entries,
            dict(self.required_keys),
        )


def find_other_checkout(target: InstallTarget) -> Path | None:
    """Return the root of the worktree or submodule that contains `target.start_directory`.

    Return None if there is none, or if it is `target`'s own worktree. The project's untracked hook
    files do not exist in another checkout.
    """
    checkout = target.start_directory and find_checkout(str(target.start_directory.resolve()))
    return (
        Path(checkout.root)
        if checkout and target.repository and Path(checkout.root) != target.repository.worktree_root
        else None
    )


def build_checkout_diagnostic(checkout_root: Path, host: str, display_name: str) -> Diagnostic:
    return Diagnostic(
        f"{display_name} finds no hooks in the checkout {checkout_root}.",
        f"Run `harnessd install --user --host {host}`.",
    )


def read_host_settings(path: Path) -> dict[str, Any]:
    """Return the JSON object in `path`, ignoring `//` comment lines, or {} if it is invalid."""
    lines = (read_text_verbatim(path) or "").split("\n")
    try:
        return parse_json_object(
            "\n".join(line for line in lines if not line.lstrip().startswith("//"))
        )
    except InvalidJsonError:
        return {}


def _describe_json_load_error(path: Path) -> str:
    """Return the error message from loading the JSON file `path`, or "" if it loads."""
    try:
        load_json_object(path)
    except HarnessError as error:
        return str(error)
    return ""
