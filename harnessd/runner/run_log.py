"""A run's log file and progress output, with secrets masked."""

import sys
import time
from collections.abc import Callable
from pathlib import Path

from harnessd.credentials.redaction import mask_credentials
from harnessd.support.files import write_file_atomically
from harnessd.support.text import escape_control_characters
from harnessd.workspace.known_secrets import KnownSecrets

_MAX_LOG_BYTES = 100 << 20
_HEARTBEAT_INTERVAL_SECONDS = 30


class RunLog:
    def __init__(
        self, path: Path, secrets: KnownSecrets, print_progress: Callable[[str], None]
    ) -> None:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.touch(0o600)
        self.path, self._secrets, self._print_progress = path, secrets, print_progress
        self._masked_values = secrets.get_values()
        self._reported_at = time.monotonic()

    def mask_secrets(self, text: str) -> str:
        return mask_credentials(text, self._secrets.get_values())

    def mask_new_secrets(self) -> None:
        """Rewrite the log if new secret values have become known.

        A session may print a secret before storing it in a blocked file.
        """
        self._secrets.invalidate_cache()
        if not self._secrets.get_values() <= self._masked_values:
            self._masked_values = self._secrets.get_values()
            write_file_atomically(
                self.path, self.mask_secrets(self.path.read_text(encoding="utf-8")).encode()
            )

    def report_progress(self, text: str) -> None:
        self._print_progress(text := self.mask_secrets(text))
        sys.stdout.flush()
        self._reported_at = time.monotonic()
        self.append_lines([f"== {time.strftime('%F %T')} {text}"])

    def report_heartbeat(self, text: str) -> None:
        """Report `text` only if nothing was reported during the heartbeat interval."""
        if time.monotonic() - self._reported_at > _HEARTBEAT_INTERVAL_SECONDS:
            self.report_progress(text)

    def append_lines(self, lines: list[str]) -> None:
        with self.path.open("a", encoding="utf-8") as file:
            if file.tell() < _MAX_LOG_BYTES:
                file.writelines(
                    f"{escape_control_characters(line)}\n"
                    for line in self.mask_secrets("\n".join(lines)).split("\n")
                    if line
                )
