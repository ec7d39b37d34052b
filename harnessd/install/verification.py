"""Verify that an install added hooks, and that they decide correctly."""

from collections.abc import Sequence

from harnessd.daemon import client
from harnessd.install.file_edits import ManagedFile
from harnessd.install.hosts import require_host_installer
from harnessd.install.plan import ChangePlan
from harnessd.install.target import InstallTarget
from harnessd.model.probes import FORBIDDEN_COMMAND, ORDINARY_COMMAND
from harnessd.support.errors import HarnessError
from harnessd.support.files import read_text_verbatim


def verify_install(target: InstallTarget, plan: ChangePlan) -> None:
    """Raise HarnessError unless the applied `plan` guards every requested host."""
    for host in plan.installed_hosts:
        _require_unmodified_plugin(target, host)
    _probe_hooks(target, plan.installed_hosts)
    if plan.failed_hosts:
        host_names = ", ".join(
            require_host_installer(host).display_name for host in plan.failed_hosts
        )
        raise HarnessError(f"No hook could be installed for {host_names}. See the note above.")


def _require_unmodified_plugin(target: InstallTarget, host: str) -> None:
    """Raise HarnessError if the plugin file of `host` differs from the generated plugin.

    `install` keeps an existing plugin file, and a probe must not execute commands from a modified
    plugin.
    """
    for edit in require_host_installer(host).list_possible_hooks(target):
        path = target.root / edit.path
        if isinstance(edit, ManagedFile) and read_text_verbatim(path) != edit.content:
            raise HarnessError(
                f"{path} differs from harnessd's plugin. Delete it and install again."
            )


def _probe_hooks(target: InstallTarget, hosts: Sequence[str]) -> None:
    """Probe the hook of each of `hosts`, and raise HarnessError if a probe fails.

    The probes send ORDINARY_COMMAND and FORBIDDEN_COMMAND. If they start the daemon, stop it
    afterwards, because the daemon would keep the installer's environment.
    """
    was_running = client.is_daemon_running()
    try:
        for host in hosts:
            for command in (ORDINARY_COMMAND, FORBIDDEN_COMMAND):
                if diagnostic := require_host_installer(host).probe_hook(target, command):
                    cause = diagnostic.problem.removesuffix(".")
                    raise HarnessError(f"{cause}. Fix that and install again.")
    finally:
        if not was_running:
            client.stop_daemon()
