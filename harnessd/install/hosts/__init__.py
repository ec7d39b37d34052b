"""The hook installer of each host. To add a host, implement `HostInstaller` and list it here."""

from harnessd.install.hosts.base import HostInstaller
from harnessd.install.hosts.claude import ClaudeCodeInstaller
from harnessd.install.hosts.codex import CodexInstaller
from harnessd.install.hosts.copilot import CopilotInstaller
from harnessd.install.hosts.cursor import CursorInstaller
from harnessd.install.hosts.gemini import GeminiInstaller
from harnessd.install.hosts.opencode import OpencodeInstaller
from harnessd.support.errors import HarnessError

HOST_INSTALLERS: dict[str, HostInstaller] = {
    "claude": ClaudeCodeInstaller(),
    "codex": CodexInstaller(),
    "gemini": GeminiInstaller(),
    "copilot": CopilotInstaller(),
    "opencode": OpencodeInstaller(),
    "cursor": CursorInstaller(),
}


def require_host_installer(host: str) -> HostInstaller:
    if host not in HOST_INSTALLERS:
        raise HarnessError(f"Unknown host `{host}`. Choose from: {', '.join(HOST_INSTALLERS)}.")
    return HOST_INSTALLERS[host]
