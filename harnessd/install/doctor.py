"""The checks of `harnessd doctor`, which verify that a project is guarded."""

import dataclasses
import itertools
import shlex
import time
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path

from msgspec import Struct

from harnessd.daemon import client
from harnessd.engine.overrides import find_pause_expiry
from harnessd.evaluation.policy_loader import PolicyLoader
from harnessd.hosts.claude_config import MCP_HOST, read_mcp_servers
from harnessd.hosts.user_install import MARKER_FILES, rename_stale_marker_file
from harnessd.install.file_edits import HookEntries, JsonKeyEdit, ManagedFile
from harnessd.install.hosts import require_host_installer
from harnessd.install.hosts.base import Diagnostic
from harnessd.install.hosts.hook_command import FAIL_OPEN_MARKER
from harnessd.install.manifest import Manifest, build_marker_edit, get_manifest_path, load_manifest
from harnessd.install.mcp_probe import probe_mcp_server
from harnessd.install.target import InstallTarget
from harnessd.model.probes import FORBIDDEN_COMMAND, PROBE_SESSION
from harnessd.shims.forward import __version__
from harnessd.support.errors import HarnessError
from harnessd.support.json_objects import (
    load_json_object,
)
from harnessd.support.locations import get_gate_log_path, get_project_paths, is_guard_all_enabled
from harnessd.trail.store import Trail
from harnessd.workspace.git import command as git
from harnessd.workspace.git.discovery import find_checkout

_MAX_SCANNED_EVENTS = 5000


class DoctorCheckResult(Struct, frozen=True):
    check_name: str
    diagnostics: list[Diagnostic]

    @property
    def status(self) -> str:
        if any(diagnostic.fatal for diagnostic in self.diagnostics):
            return "fail"
        return "warn" if self.diagnostics else "ok"


def run_doctor_checks(
    target: InstallTarget, *, contact_servers: bool = False
) -> list[DoctorCheckResult]:
    """Return the result of each check on `target`, or one failure if it has no manifest.

    First rename a stale marker file of a user-wide install. If `contact_servers` is true, also
    connect to the required MCP servers.
    """
    rename_stale_marker_file(target.paths, target.env)
    doctor = _DoctorChecks(target, contact_servers)
    if not get_manifest_path(doctor.installed_target).exists():
        problem = f"harnessd is not installed in {target.root}."
        return [DoctorCheckResult("manifest", [Diagnostic(problem, "Run `harnessd install`.")])]
    # The keys are values of `doctor --json`.
    checks = {
        "the wired hook refuses": doctor.check_hook_denial,
        "hooks are as installed": doctor.check_installed_hooks,
        "the host loads them": doctor.check_host_settings,
        "policy": doctor.check_policy,
        "daemon": doctor.check_daemon,
        "manifest": doctor.check_manifest,
        "git queries": doctor.check_git_queries,
        "git hygiene": doctor.check_git_exclusions,
        "events arrive": doctor.check_event_delivery,
        "MCP servers": doctor.check_mcp_servers,
    }
    return [DoctorCheckResult(name, _collect_diagnostics(check)) for name, check in checks.items()]


def _collect_diagnostics(check: Callable[[], Iterator[Diagnostic]]) -> list[Diagnostic]:
    """Return the distinct diagnostics of `check`, or its HarnessError as a diagnostic."""
    try:
        return list(dict.fromkeys(check()))
    except HarnessError as error:
        return [Diagnostic(str(error), "")]


class _DoctorChecks:
    """The checks for one target. `installed_target` is the install that covers it."""

    def __init__(self, target: InstallTarget, contact_servers: bool) -> None:
        self.target = target
        self._contact_servers = contact_servers
        is_covered_by_user_install = not get_manifest_path(
            target
        ).exists() and is_guard_all_enabled(target.paths.state_directory)
        self.installed_target = (
            InstallTarget(get_project_paths(target.paths.home), is_user_wide=True)
            if is_covered_by_user_install
            else target
        )
        self._install_command = (
            "harnessd install --user" if self.installed_target.is_user_wide else "harnessd install"
        )
        self._loaded_policy = PolicyLoader(target.paths).load_current_policy()

    @cached_property
    def _manifest(self) -> Manifest:
        return load_manifest(self.installed_target) or Manifest()

    def _apply_installed_fast_mode(self, target: InstallTarget) -> InstallTarget:
        return dataclasses.replace(target, is_fast_mode=self._manifest.is_fast_mode)

    def check_hook_denial(self) -> Iterator[Diagnostic]:
        if not self._loaded_policy.policy.enforce:
            yield Diagnostic(
                "The policy sets `enforce = false`, so no call is denied.", "Remove that line."
            )
            return
        yield from filter(
            None,
            (
                require_host_installer(host).probe_hook(self.target, FORBIDDEN_COMMAND)
                for host in self._manifest.hosts
            ),
        )

    def check_installed_hooks(self) -> Iterator[Diagnostic]:
        for host in self._manifest.hosts:
            for edit in (
                require_host_installer(host)
                .plan_hooks(self._apply_installed_fast_mode(self.installed_target))
                .edits
            ):
                path = self.installed_target.root / edit.path
                if (
                    isinstance(edit, JsonKeyEdit)
                    and edit.is_managed
                    and not edit.is_applied_in_document(load_json_object(path))
                ):
                    yield Diagnostic(
                        f"{path}: the {edit.label} is missing or changed.",
                        f"Run `{self._install_command}`.",
                    )
                if isinstance(edit, HookEntries) and (
                    events := edit.list_outdated_events(load_json_object(path))
                ):
                    problem = (
                        f"{path}: harnessd's hook is missing, changed or stale "
                        f"for {', '.join(events)}."
                    )
                    yield Diagnostic(problem, f"Run `{self._install_command}`.")
        if (marker := Path(self.target.paths.home, FAIL_OPEN_MARKER)).exists():
            yield Diagnostic(
                "All calls are allowed if harnessd cannot run.", f"Delete {marker}.", fatal=False
            )

    def check_host_settings(self) -> Iterator[Diagnostic]:
        for host in self._manifest.hosts:
            yield from require_host_installer(host).iter_diagnostics(
                self._apply_installed_fast_mode(self.target)
            )

    def check_policy(self) -> Iterator[Diagnostic]:
        if self._loaded_policy.error:
            yield Diagnostic(
                self._loaded_policy.error, "Fix the file; until then the last valid policy applies."
            )
        if self._loaded_policy.untrusted_changes:
            changes = "; ".join(self._loaded_policy.untrusted_changes)
            problem = f"These changes are not trusted yet: {changes}."
            yield Diagnostic(problem, "Run `harnessd policy trust` if you want them.", fatal=False)
        if (
            expires_at := find_pause_expiry(
                Trail(self.target.paths.state_directory), self.target.paths.root
            )
        ) and expires_at > time.time():
            yield Diagnostic("The guard is paused.", "Run `harnessd resume`.")

    def check_daemon(self) -> Iterator[Diagnostic]:
        status = client.start_daemon()
        if status["version"] != __version__:
            problem = (
                f"The daemon is version {status['version']}, and this command is {__version__}."
            )
            yield Diagnostic(
                problem, "Keep one installation of harnessd, then run `harnessd stop`."
            )
        log_errors = [
            project["log_error"]
            for project in status["projects"]
            if project["root"] == self.target.paths.root
        ]
        for error in filter(None, [status["trail_error"], *log_errors]):
            yield Diagnostic(
                error, "Free disk space or fix the permissions, then run `harnessd stop`."
            )

    def check_manifest(self) -> Iterator[Diagnostic]:
        if (installed_version := self._manifest.harnessd_version) != __version__:
            yield Diagnostic(
                f"harnessd {installed_version} made this install.",
                f"Run `{self._install_command} --upgrade`.",
                fatal=False,
            )
        markers = [build_marker_edit(self.installed_target, name) for name in MARKER_FILES]
        for edit in self._manifest.edits:
            if edit in markers and is_guard_all_enabled(self.target.paths.state_directory):
                continue  # `rename_stale_marker_file` may have renamed it
            if (
                isinstance(edit, ManagedFile)
                and not (path := self.installed_target.root / edit.path).exists()
            ):
                yield Diagnostic(f"{path} is missing.", f"Run `{self._install_command}`.")

    def check_git_queries(self) -> Iterator[Diagnostic]:
        """Yield a diagnostic if git cannot read the configuration, the index or the refs."""
        paths = self.target.paths
        checkout = find_checkout(paths.root)
        try:
            git.read_git_config(paths.root, paths)
            if checkout:
                git.read_branch(paths, checkout)
                git.read_git_output(paths, checkout.root, "status", "--porcelain", "-uno")
                git.read_optional_output(paths, checkout.root, "log", "-1", "refs/stash", "--")
        except git.GitQueryError as error:
            subject = paths.git_executable or "git"
            problem = f"Calls that depend on {subject} will ask, because {error}."
            remedy = "Repair the repository, or put a git that can read it first on PATH."
            yield Diagnostic(problem, remedy, fatal=checkout is not None)

    def check_git_exclusions(self) -> Iterator[Diagnostic]:
        target = self.installed_target
        if not target.repository:
            return
        hook_paths = [
            target.root / edit.path
            for edit in self._manifest.edits
            if isinstance(edit, HookEntries)
        ]
        for path in [get_manifest_path(target), get_gate_log_path(target.paths), *hook_paths]:
            if not path.exists() or not path.is_relative_to(target.root):
                continue
            name = shlex.quote(target.format_manifest_path(path))
            if target.is_path_versioned(path):
                remedy = (
                    "harnessd install --upgrade"
                    if path in hook_paths
                    else f"git rm --cached {name}"
                )
                yield Diagnostic(
                    f"git tracks {name}, which holds machine-specific data.",
                    f"Run `{remedy}`.",
                )
            elif not target.is_path_ignored(path):
                problem = f"{name} holds machine-specific data, and `git add` would stage it."
                yield Diagnostic(problem, "List it in .git/info/exclude.", fatal=False)

    def check_event_delivery(self) -> Iterator[Diagnostic]:
        if self.target.is_user_wide:
            return
        entries = itertools.islice(
            Trail(self.target.paths.state_directory).iter_decisions(self.target.paths.root),
            _MAX_SCANNED_EVENTS,
        )
        active_hosts = {entry.host for entry in entries if entry.session != PROBE_SESSION}
        for host in self._manifest.hosts:
            if host not in active_hosts:
                problem = (
                    f"No event has arrived from {require_host_installer(host).display_name} yet."
                )
                remedy = (
                    "Start it here and run doctor again. "
                    "If this warning persists, it is not loading the hooks."
                )
                yield Diagnostic(problem, remedy, fatal=False)

    def check_mcp_servers(self) -> Iterator[Diagnostic]:
        mcp = self._loaded_policy.policy.mcp
        if MCP_HOST not in self._manifest.hosts or not mcp.required_servers:
            return
        servers = read_mcp_servers(self.target.paths, self.target.env)
        display_name = require_host_installer(MCP_HOST).display_name
        for name in mcp.required_servers:
            if name not in servers:
                advice = mcp.message or "Register it."
                remedy = "Run `harnessd install`." if name in mcp.urls else advice
                yield Diagnostic(f"{display_name} has no MCP server `{name}`.", remedy)
        for name in mcp.required_servers if self._contact_servers else ():
            if name in servers and (problem := probe_mcp_server(servers[name])):
                yield Diagnostic(
                    f"The MCP server `{name}` {problem}.",
                    mcp.message or "Start it, or fix its registration.",
                )
