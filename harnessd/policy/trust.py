"""Stores the policy text that the user has trusted, and the last valid policy texts."""

from pathlib import Path

import msgspec

from harnessd.model.filesystem import ProjectPaths
from harnessd.policy.layers import parse_layer, read_optional_text
from harnessd.support.files import write_file_atomically
from harnessd.support.hashing import compute_hash
from harnessd.support.locations import (
    create_private_directory,
    get_project_policy_path,
    get_project_state_directory,
)

_TRUST_STATE_FILE = "policy.json"
_MAX_TRUSTED_HASHES = 100


class TrustState(msgspec.Struct, frozen=True):
    version: int = 1
    project_root: str = msgspec.field(default="", name="root")
    # The latest project policy that the user wrote or trusted.
    trusted_text: str | None = msgspec.field(default=None, name="trusted")
    # Hashes of that text and of the earlier trusted texts.
    trusted_hashes: tuple[str, ...] = msgspec.field(default=(), name="earlier")
    last_valid_project_text: str | None = msgspec.field(default=None, name="good_project")
    last_valid_user_text: str | None = msgspec.field(default=None, name="good_user")

    def add_trusted_text(self, text: str) -> TrustState:
        """Return a copy of this state in which `text` is the trusted policy."""
        hashes = tuple(dict.fromkeys([*self.trusted_hashes, _hash_text(text)]))[
            -_MAX_TRUSTED_HASHES:
        ]
        return msgspec.structs.replace(self, trusted_text=text, trusted_hashes=hashes)

    def was_ever_trusted(self, text: str) -> bool:
        return _hash_text(text) in self.trusted_hashes


def get_trust_state_path(paths: ProjectPaths) -> Path:
    return get_project_state_directory(paths) / _TRUST_STATE_FILE


def load_trust_state(paths: ProjectPaths) -> TrustState:
    """Load the trust state of the project at `paths`.

    Return an empty state, with no trusted policy, if the file is unreadable or invalid.
    """
    try:
        return msgspec.json.decode(get_trust_state_path(paths).read_bytes(), type=TrustState)
    except OSError, ValueError:
        return TrustState(project_root=paths.root)


def read_trust_state(project_state_directory: Path) -> TrustState:
    """Return the trust state in `project_state_directory`; an empty one if missing or invalid."""
    try:
        data = (project_state_directory / _TRUST_STATE_FILE).read_bytes()
        return msgspec.json.decode(data, type=TrustState)
    except FileNotFoundError, ValueError:
        return TrustState()


def save_trust_state(paths: ProjectPaths, state: TrustState) -> None:
    create_private_directory(Path(paths.state_directory))
    write_file_atomically(get_trust_state_path(paths), msgspec.json.encode(state), 0o600)


def trust_project_policy(paths: ProjectPaths) -> None:
    """Validate the policy file of the project at `paths`, and save it as trusted.

    Every setting of a trusted policy takes effect.
    """
    path = get_project_policy_path(paths.root)
    text = read_optional_text(path)
    parse_layer("project", path, text or "")
    save_trust_state(
        paths,
        msgspec.structs.replace(
            load_trust_state(paths).add_trusted_text(text or ""), last_valid_project_text=text
        ),
    )


def delete_trust_state(paths: ProjectPaths) -> None:
    get_trust_state_path(paths).unlink(missing_ok=True)


def _hash_text(text: str) -> str:
    return compute_hash(text.encode())
