"""The interface that `install`, `uninstall` and `doctor` use for each host."""

from collections.abc import Iterator
from typing import Protocol

from msgspec import Struct

from harnessd.install.file_edits import FileEdit
from harnessd.install.target import InstallTarget


class HookInstallPlan(Struct, frozen=True):
    edits: list[FileEdit]
    notes: list[str] = []  # manual steps that remain for the user


class Diagnostic(Struct, frozen=True):
    """A problem and its fix. The field names are keys of `doctor --json`."""

    problem: str
    remedy: str
    fatal: bool = True  # if False, the hooks work despite the problem


class HostInstaller(Protocol):
    display_name: str

    def is_host_detected(self, target: InstallTarget) -> bool:
        """Return whether `install` without `--host` selects this host for `target`."""

    def plan_hooks(self, target: InstallTarget) -> HookInstallPlan:
        """Return the edits that install the hooks for `target`."""

    def list_possible_hooks(self, target: InstallTarget) -> list[FileEdit]:
        """Return a hook edit for every file that may contain `target`'s hooks, for `uninstall`."""

    def iter_diagnostics(self, target: InstallTarget) -> Iterator[Diagnostic]:
        """Yield a diagnostic for each host setting that prevents `target`'s hooks from running."""

    def probe_hook(self, target: InstallTarget, command: str) -> Diagnostic | None:
        """Send `command` through the installed hook; return a diagnostic, or None on success."""
