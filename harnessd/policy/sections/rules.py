"""The `[[rules]]` tables: user-defined rules for commands and tools."""

import re
from typing import Self

from pydantic import Field, model_validator

from harnessd.model.powers import STRICTNESS
from harnessd.policy.sections.base import DecisionField, PolicySection

_QUOTED_PATTERN = re.compile(r"'[^']*'|\"[^\"]*\"")


class Rule(PolicySection):
    id: str = Field(min_length=1)
    """The rule's name in the log. A project rule replaces a user rule with the same id."""
    command: str | None = None
    """The program and arguments that a command must have, also inside a wrapper or script."""
    tool: str | None = None
    """A tool name, with `*` as a wildcard."""
    exact: bool = False
    """Match only a command with exactly these arguments."""
    decision: DecisionField
    """The decision for a match. `allow` applies only to the matching command, not to the rest of
    the call."""
    reason: str = ""
    """The explanation that is shown when the rule asks or denies."""
    examples: list[str] = Field(default_factory=list)
    """Commands that the rule must match. They are checked when the policy loads."""
    counterexamples: list[str] = Field(default_factory=list)
    """Commands that the rule must not match."""

    @model_validator(mode="after")
    def _validate_matcher(self) -> Self:
        if bool(self.command) == bool(self.tool):
            raise ValueError("a rule needs either `command` or `tool`")
        unquoted = _QUOTED_PATTERN.sub("", self.command or "")
        if space := re.search(r"[^\S \t\r\n]", unquoted):
            raise ValueError(
                f"`command` contains the whitespace character U+{ord(space[0]):04X}; "
                "replace it with an ASCII space, or quote it"
            )
        return self

    def is_subsumed_by(self, other: Rule) -> bool:
        """Return whether `other` matches the same calls and is at least as strict."""
        matcher = (self.command, self.tool, self.exact)
        has_same_matcher = matcher == (other.command, other.tool, other.exact)
        return has_same_matcher and STRICTNESS[other.decision] >= STRICTNESS[self.decision]
