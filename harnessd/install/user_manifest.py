"""The `doctor` check for user-wide hooks whose manifest was deleted with the state directory."""

from harnessd.hosts.user_install import list_user_wide_hosts
from harnessd.install.doctor import DoctorCheckResult
from harnessd.install.hosts import require_host_installer
from harnessd.install.hosts.base import Diagnostic
from harnessd.install.manifest import get_manifest_path
from harnessd.install.target import InstallTarget


def check_user_manifest(target: InstallTarget) -> DoctorCheckResult | None:
    """Return a failed check if user-wide hooks are installed but their manifest is missing.

    Return None otherwise, or if `target` has its own manifest.
    """
    user_manifest = get_manifest_path(InstallTarget(target.paths, is_user_wide=True))
    if get_manifest_path(target).exists() or user_manifest.exists():
        return None
    if not (hosts := list_user_wide_hosts(target.paths, target.env)):
        return None
    host_names = ", ".join(require_host_installer(host).display_name for host in hosts)
    problem = f"User-wide hooks are installed for {host_names}, but {user_manifest} is missing."
    remedy = "Run `harnessd install --user` to recreate it, or `harnessd uninstall --user`."
    return DoctorCheckResult("manifest", [Diagnostic(problem, remedy)])
