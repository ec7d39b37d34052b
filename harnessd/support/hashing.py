"""SHA-256 hashes for identifiers and change detection."""

import hashlib


def compute_hash(data: bytes, length: int | None = None) -> str:
    """Return the first `length` hex digits of the SHA-256 of `data`, or all if `length` is None."""
    return hashlib.sha256(data).hexdigest()[:length]
