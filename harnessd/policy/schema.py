"""The schema of a policy: its top-level keys."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from harnessd.model.powers import Decision, Power, get_strictest_decision
from harnessd.policy.sections.base import (
    AlwaysTrusted,
    CaseInsensitive,
    DecisionField,
    FalseIsStricter,
    FewerIsStricter,
    MoreIsStricter,
    PolicySection,
    TrueIsStricter,
    UntrustedMergeRule,
)
from harnessd.policy.sections.gates import Gates
from harnessd.policy.sections.mcp import Mcp
from harnessd.policy.sections.routes import ReplyLanguage, Routes, SkillName
from harnessd.policy.sections.rules import Rule
from harnessd.policy.sections.trail import Trail
from harnessd.policy.sections.undo import Undo

PresetName = Literal["standard", "strict", "unattended", "read-only"]


def _merge_stricter_powers(
    trusted: dict[Power, Decision], untrusted: dict[Power, Decision]
) -> dict[Power, Decision]:
    return {
        power: get_strictest_decision([decision, untrusted[power]])
        for power, decision in trusted.items()
    }


def _merge_stricter_scripts(
    trusted: dict[str, bool], untrusted: dict[str, bool]
) -> dict[str, bool]:
    accepted = {
        name: is_allowed
        for name, is_allowed in untrusted.items()
        if not is_allowed or trusted.get(name)
    }
    return accepted | {name: is_allowed for name, is_allowed in trusted.items() if not is_allowed}


def _merge_stricter_rules(trusted: list[Rule], untrusted: list[Rule]) -> list[Rule]:
    accepted = [rule for rule in untrusted if rule.decision != "allow" or rule in trusted]
    return accepted + [
        rule
        for rule in trusted
        if rule.decision != "allow" and not any(map(rule.is_subsumed_by, untrusted))
    ]


def _validate_path(path: str) -> str:
    if "\0" in path:
        raise ValueError("a path cannot contain a NUL character. Remove it")
    return path


class Policy(PolicySection):
    version: Literal[1] = 1
    """The version of this file format."""
    preset: Annotated[PresetName, CaseInsensitive, AlwaysTrusted] = "standard"
    """The built-in policy that the other keys extend."""
    enforce: Annotated[bool, TrueIsStricter] = True
    """With `false`, calls are evaluated and logged, but no decision is enforced."""
    can_ask: Annotated[bool, FalseIsStricter] = True
    """With `false`, every `ask` becomes `deny`. Use it for unattended runs."""
    auto_approve: Annotated[bool, FalseIsStricter] = False
    """Skip the host's permission prompt for a call that is fully analyzed and only reads inside
    the project."""
    measure_loss: Annotated[bool, FalseIsStricter] = True
    """Require `git.discard` only if the command would actually lose work."""
    blocked_files: Annotated[list[str], MoreIsStricter] = Field(default_factory=list)
    """Files whose content the agent must not see, in gitignore syntax; `!` negates a pattern."""
    protected_paths: Annotated[list[str], MoreIsStricter] = Field(default_factory=list)
    """Paths for which a delete or overwrite is denied, and an edit or creation asks."""
    templates: Annotated[list[str], MoreIsStricter] = Field(default_factory=list)
    """Read-only files: no tool or command may change them."""
    disposable: Annotated[list[str], FewerIsStricter] = Field(default_factory=list)
    """Paths that can be regenerated, so deleting them loses no work."""
    writable_paths: Annotated[
        list[Annotated[str, AfterValidator(_validate_path)]], FewerIsStricter
    ] = Field(default_factory=list)
    """Directories outside the project that the agent may write to."""
    protected_branches: Annotated[list[str], MoreIsStricter] = Field(default_factory=list)
    """Branches to which a push requires `git.publish`."""
    allowed_hosts: Annotated[list[str], FewerIsStricter] = Field(default_factory=list)
    """Host names for which the network powers are allowed; `*.example.com` covers subdomains."""
    denylist: Annotated[list[str], MoreIsStricter] = Field(default_factory=list)
    """Commands and SQL statements that are never allowed, matched like a rule's `command`."""
    stacks: Annotated[list[SkillName], AlwaysTrusted] = Field(default_factory=list)
    """The project's skill directories, which the digest lists: a name under `skills/`, or a
    path."""
    language: ReplyLanguage | None = None
    """The language of the agent's replies. If unset, the agent uses the user's language."""
    powers: Annotated[dict[Power, DecisionField], UntrustedMergeRule(_merge_stricter_powers)] = (
        Field(default_factory=dict)
    )
    """The decision for each power: `allow`, `ask` or `deny`."""
    scripts: Annotated[dict[str, bool], UntrustedMergeRule(_merge_stricter_scripts)] = Field(
        default_factory=dict
    )
    """Allows (`true`) or denies (`false`) a package script, make target or script file,
    regardless of `powers`."""
    rules: Annotated[list[Rule], UntrustedMergeRule(_merge_stricter_rules)] = Field(
        default_factory=list
    )
    """Custom rules for commands and tools."""
    gates: Gates = Field(default_factory=Gates)
    """Checks on how the agent works."""
    routes: Annotated[Routes, AlwaysTrusted] = Field(default_factory=dict)
    """Entries that replace the defaults of `harnessd route`, as `[routes.INTENT.COMPLEXITY]`."""
    undo: Undo = Field(default_factory=Undo)
    """Checkpoints, for `harnessd undo` and `harnessd rewind`."""
    trail: Trail = Field(default_factory=Trail)
    """The record of decisions and outcomes."""
    mcp: Mcp = Field(default_factory=Mcp)
    """The MCP servers that the project requires."""
