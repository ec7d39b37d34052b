"""The `[gates.NAME]` tables."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from harnessd.policy.sections.base import (
    AlwaysTrusted,
    CaseInsensitive,
    FalseIsStricter,
    GateModeField,
    GateSection,
    LowerIsStricter,
    PolicySection,
    TierField,
    UntrustedMergeRule,
    build_ranked_merge_rule,
)


def _merge_lower_limits(trusted: dict[str, int], untrusted: dict[str, int]) -> dict[str, int]:
    return untrusted | {
        tier: min(limit, untrusted.get(tier, limit)) for tier, limit in trusted.items()
    }


def _merge_stricter_models(trusted: list[str], untrusted: list[str]) -> list[str]:
    return [model for model in untrusted if not trusted or model in trusted] or trusted


class OnByDefault(GateSection):
    mode: GateModeField = "block"
    """`off`, `observe` (log only), `warn` (tell the agent) or `block`."""


class TasksGate(GateSection):
    mode: GateModeField = "block"
    """With `off`, the daemon records no verifications; only `harnessd run` and the user can."""


class RelayGate(GateSection):
    mode: GateModeField = "block"
    """`off`, `observe` (log only), `warn` (tell the agent) or `block`. The gate has no effect
    until a chain is started."""
    max_stops: Annotated[int, LowerIsStricter] = Field(default=30, ge=0)
    """The maximum number of Stop events that are blocked in one session of a chain."""
    max_generations: Annotated[int, LowerIsStricter] = Field(default=3, ge=1)
    """The maximum number of sessions in one chain."""
    chains_per_day: Annotated[int, LowerIsStricter] = Field(default=3, ge=1)
    """The maximum number of chains that the project may start in one UTC day."""
    handoff_at: Annotated[float, AlwaysTrusted] = Field(default=0.6, gt=0, le=1)
    """The fraction of the context window at which the agent is told to hand off."""
    handoff_tokens: Annotated[int, AlwaysTrusted] = Field(default=300_000, ge=1)
    """The context size, in tokens, at which the agent is told to hand off, if that is reached
    before `handoff_at`."""
    lease_minutes: Annotated[float, AlwaysTrusted] = Field(default=30, gt=0, le=10_000)
    """Minutes of inactivity after which the lease expires and another session can claim it."""
    offer_seconds: Annotated[float, AlwaysTrusted] = Field(default=300, gt=0, le=100_000)
    """Seconds that a successor session has to claim the lease."""
    successor: Annotated[Literal["auto", "tmux", "headless", "print"], CaseInsensitive] = "auto"
    """How a successor session is started. `auto` means `tmux` inside tmux, otherwise `print`."""
    next_enabled: Annotated[bool, FalseIsStricter] = False
    """Allow `harnessd relay next` to start a chain from the backlog."""
    backlog: str = "DOCs/found-issues.md"
    """A file of `- [open] …` lines. `harnessd relay next` reads it when the ledger has no
    proposed task."""


class Approval(GateSection):
    required_for: Annotated[
        Literal["mutating", "always", "never"],
        CaseInsensitive,
        build_ranked_merge_rule("never", "mutating", "always"),
    ] = "mutating"
    """Which calls require an approved plan: those that change something (`mutating`), all
    (`always`) or none (`never`)."""
    scope: Annotated[
        Literal["plan", "prompt"], CaseInsensitive, build_ranked_merge_rule("plan", "prompt")
    ] = "plan"
    """When an approval expires: at the next `plan`, or at the user's next `prompt`."""
    remind_each_prompt: Annotated[bool, AlwaysTrusted] = False
    """Add a one-line reminder to each prompt while no plan is approved."""


class Budget(GateSection):
    session_tokens: Annotated[PositiveInt | None, LowerIsStricter] = None
    """The maximum number of tokens per session: uncached input plus output, including subagents."""
    tier_tokens: Annotated[
        dict[TierField, PositiveInt], UntrustedMergeRule(_merge_lower_limits)
    ] = Field(default_factory=dict)
    """The maximum number of tokens that a session may use on one task, by the task's tier."""
    max_subagents: Annotated[NonNegativeInt | None, LowerIsStricter] = None
    """The maximum number of subagents that a session may start."""
    max_concurrent_subagents: Annotated[PositiveInt | None, LowerIsStricter] = None
    """The maximum number of subagents that may run at the same time."""
    subagent_models: Annotated[list[str], UntrustedMergeRule(_merge_stricter_models)] = Field(
        default_factory=list
    )
    """The models that a subagent may use, such as `haiku`. An empty list allows any model."""
    max_repeats: Annotated[PositiveInt, LowerIsStricter] = 3
    """Deny a call once it has failed this many times in the same way, with no change in between."""


class FileSize(GateSection):
    max_lines: Annotated[PositiveInt, LowerIsStricter] = 200
    """The maximum number of lines of code in a source file. Blank lines, comments and docstrings
    do not count."""


class Closeout(GateSection):
    sections: list[Annotated[str, Field(min_length=1)]] = Field(
        default_factory=lambda: ["Summary", "Done", "Next"]
    )
    """The labels that the agent's final message must contain, in this order."""


class Consolidate(GateSection):
    context_share: Annotated[float, Field(gt=0, le=1), LowerIsStricter] = 0.7
    """The fraction of the context window at which the agent is told to update `STATE.md`."""


class CheckCommand(PolicySection):
    run: str = Field(min_length=1)
    """A shell command. It runs in the project root."""
    when: list[str] = Field(default_factory=list)
    """Run the command only if a changed file matches one of these gitignore patterns. An empty
    list matches any file."""
    timeout: float = Field(default=60, gt=0, le=500)
    """The command's timeout, in seconds."""


class Checks(GateSection):
    commands: list[CheckCommand] = Field(default_factory=list)
    """Commands that must pass before a turn that changed files can end. A command that arrives
    through git does not run until `harnessd policy trust`."""


class PriorArt(GateSection):
    max_lines: Annotated[PositiveInt, LowerIsStricter] = 100
    """The maximum number of lines of code in a new source file without a prior-art document."""


class Gates(PolicySection):
    """One table per gate. The gates run in the order listed."""

    # Each field name is also the name of a module in `harnessd.gates`.
    tasks: TasksGate = Field(default_factory=TasksGate)
    """Records in the trail each `harnessd task verify` run that the hooks observe."""
    relay: RelayGate = Field(default_factory=RelayGate)
    """Keeps the session that holds the lease working, and denies changes by former holders."""
    leaks: OnByDefault = Field(default_factory=OnByDefault)
    """Masks credentials in tool output, and asks before one is written to a file that git would
    track."""
    claims: OnByDefault = Field(default_factory=OnByDefault)
    """Checks the claims in the agent's final message against test runs, git and the file system."""
    approval: Approval = Field(default_factory=Approval)
    """Denies changes until the user has approved a plan."""
    budget: Budget = Field(default_factory=Budget)
    """Limits tokens, subagents and repeated failures."""
    file_size: FileSize = Field(default_factory=FileSize)
    """Denies a write that would make a source file longer than `max_lines`."""
    closeout: Closeout = Field(default_factory=Closeout)
    """Requires a summary at the end of a turn that changed files."""
    consolidate: Consolidate = Field(default_factory=Consolidate)
    """Requires the agent to keep `.harnessd/memory/STATE.md` and the current task up to date."""
    checks: Checks = Field(default_factory=Checks)
    """Runs the project's check commands before a turn that changed files ends."""
    ballot: OnByDefault = Field(default_factory=OnByDefault)
    """Prevents the agent from answering its own ballot."""
    prior_art: PriorArt = Field(default_factory=PriorArt)
    """Denies a large new source file until the current task has a valid prior-art document."""
