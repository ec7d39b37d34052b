"""Base classes, field types and merge rules shared by all policy tables."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Literal, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict

from harnessd.model.powers import Decision
from harnessd.model.tasks import Tier


class PolicySection(BaseModel):
    """A policy table.

    The docstring under a field is its description in the policy reference and in the JSON Schema.
    """

    model_config = ConfigDict(
        extra="forbid", frozen=True, use_attribute_docstrings=True, defer_build=True
    )


@dataclass(frozen=True)
class UntrustedMergeRule:
    """A field annotation that defines how much of an untrusted value applies.

    A change to a field without this annotation does not apply until the policy is trusted.
    """

    # (trusted value, untrusted value) -> effective value
    merge: Callable[[Any, Any], Any]


def _build_list_merge_rule(is_strict: Callable[[str], bool]) -> UntrustedMergeRule:
    """Return a rule for merging an untrusted list into a trusted list.

    The untrusted list may add only entries that satisfy `is_strict`, and may remove only entries
    that do not.
    """

    def merge_lists(trusted: list[str], untrusted: list[str]) -> list[str]:
        accepted = [entry for entry in untrusted if is_strict(entry) or entry in trusted]
        return accepted + [
            entry for entry in trusted if is_strict(entry) and entry not in untrusted
        ]

    return UntrustedMergeRule(merge_lists)


def build_ranked_merge_rule(*loosest_first: str) -> UntrustedMergeRule:
    """Return a merge rule that selects the strictest value.

    `loosest_first` lists the allowed values in ascending order of strictness.
    """
    return UntrustedMergeRule(lambda *values: max(values, key=loosest_first.index))


TrueIsStricter = UntrustedMergeRule(max)
FalseIsStricter = UntrustedMergeRule(min)
LowerIsStricter = UntrustedMergeRule(
    lambda *values: min((limit for limit in values if limit is not None), default=None)
)
MoreIsStricter = _build_list_merge_rule(lambda entry: not entry.startswith("!"))
FewerIsStricter = _build_list_merge_rule(lambda entry: entry.startswith("!"))
AlwaysTrusted = UntrustedMergeRule(lambda _, untrusted: untrusted)

CaseInsensitive = BeforeValidator(
    lambda value: value.strip().lower() if isinstance(value, str) else value
)
DecisionField = Annotated[Decision, CaseInsensitive]
GateMode = Literal["off", "observe", "warn", "block"]
GateModeField = Annotated[GateMode, CaseInsensitive, build_ranked_merge_rule(*get_args(GateMode))]
TierField = Annotated[
    Tier, BeforeValidator(lambda name: name.strip().upper() if isinstance(name, str) else name)
]


class GateSection(PolicySection):
    mode: GateModeField = "off"
    """`off`, `observe` (log only), `warn` (tell the agent) or `block`."""
