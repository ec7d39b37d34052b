"""Host parsing and network effects for URLs and SSH-style addresses."""

import re

from harnessd.model.effects import PowerUse
from harnessd.model.powers import Power
from harnessd.model.values import UNKNOWN

_HOST_PATTERN = re.compile(r"(?:[\w+.-]+://)?(?:[^/?#]*@)?(\[[^\]]*\]|[^/:?#]*)")
_LOOPBACK_PATTERN = re.compile(
    r"(?:.+\.)?localhost\.?|127(?:\.\d+){1,3}|0\.0\.0\.0|0|::1?|host\.docker\.internal|"
)


def parse_host(address: str) -> str:
    """Return the lowercase host of `address`: a URL, `user@host:path` or a bare host name."""
    match = _HOST_PATTERN.match(address)
    return match[1].strip("[]").lower() if match else UNKNOWN


def is_loopback(host: str) -> bool:
    return _LOOPBACK_PATTERN.fullmatch(host) is not None


def build_network_effects(power: Power, address: str, summary: str = "") -> list[PowerUse]:
    """Return a list with one `PowerUse` of `power` for a connection to `address`.

    Return an empty list for a loopback address. `{}` in `summary` is replaced with the host.
    """
    host = parse_host(address)
    if is_loopback(host):
        return []
    known_host = None if UNKNOWN in host else host
    verb = "download from" if power == "network.fetch" else "send data to"
    return [
        PowerUse(
            power,
            (summary or verb + " {}").replace("{}", known_host or "another machine"),
            known_host,
        )
    ]
