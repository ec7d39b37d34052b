"""Extract the id that `harnessd allow` and `harnessd why` take from a hook response."""

import re


def parse_decision_id(response):
    """Return the decision id in the reason of `response`, which must be an ask or a deny."""
    assert response.decision != "allow"
    return re.search(r"(?:allow|id) ([0-9a-f]{8})\b", response.reason)[1]
