"""The adapter of each host, by host name."""

from harnessd.hosts import claude, codex, copilot, cursor, gemini, opencode
from harnessd.hosts.base import HostAdapter

HOST_ADAPTERS: dict[str, HostAdapter] = {
    "claude": claude,
    "codex": codex,
    "gemini": gemini,
    "copilot": copilot,
    "opencode": opencode,
    "cursor": cursor,
}
