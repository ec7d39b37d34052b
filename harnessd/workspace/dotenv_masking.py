"""Mask a blocked file's values before the analysis reads it."""

import re

from harnessd.model.values import UNKNOWN

_ASSIGNMENT_PATTERN = re.compile(
    r"""^[ \t]*(?:export[ \t]+)?([A-Z_][A-Z0-9_]{0,63}=)(?!=)"""
    r"""["']?(https?://(?:localhost|127\.0\.0\.1)(?=(?::\d+)?(?:[/"'\s]|$)))?""",
    re.MULTILINE,
)


def mask_dotenv_values(text: str) -> str:
    """Return the dotenv assignments in `text`, with each value replaced by UNKNOWN.

    The origin of a loopback URL is kept. Return UNKNOWN if `text` has no assignments.
    """
    assignments = (
        f"{name}{loopback_origin and loopback_origin + '/'}{UNKNOWN}\n"
        for name, loopback_origin in _ASSIGNMENT_PATTERN.findall(text)
    )
    return "".join(assignments) or UNKNOWN
