"""The summary of the policy that the agent receives when a session starts."""

import re
from collections.abc import Sequence
from pathlib import Path

from harnessd.ballot.locked_decisions import load_locked_decisions
from harnessd.model.powers import Decision, resolve_ask_decision
from harnessd.policy.schema import Policy
from harnessd.support.files import open_text_file
from harnessd.support.text import escape_control_characters

MAX_DIGEST_LINES = 40
_MAX_ITEMS = 24
_MAX_RULES = 8
_MAX_DECISIONS = 8
_SKILL_DIRECTORIES = ("skills", ".claude/skills", ".agents/skills", "")
_MAX_LINE_LENGTH = 600
_MAX_READ_LENGTH = 1 << 18
_CODE_FENCE_PATTERN = re.compile(r"^(```|~~~).*?^\1", re.MULTILINE | re.DOTALL)
_HEADING_PATTERN = re.compile(r"^(#{1,3}) +(.+)$", re.MULTILINE)


def build_policy_digest(policy: Policy, root: str) -> str:
    """Return the digest of `policy` for the project at `root`, in at most MAX_DIGEST_LINES."""
    rules = [rule for rule in policy.rules if rule.decision != "allow"]
    enforcement_note = "" if policy.enforce else ", logging only"
    lines = [
        f"# harnessd guards this project (preset {policy.preset}{enforcement_note})",
        "Every tool call is evaluated by its effects. "
        "Never work around a denial: follow its advice, or ask the user.",
        *_format_list_line("Denied", _list_powers(policy, "deny")),
        *_format_list_line("Asks the user first", _list_powers(policy, "ask")),
        *_format_list_line(
            "Never allowed",
            ["changing .harnessd/ or its hooks", "piping a download to a shell", *policy.denylist],
        ),
        *_format_list_line("Never read or print", policy.blocked_files),
        *_format_list_line("Protected", policy.protected_paths),
        *_format_list_line("Read-only", policy.templates),
        *_format_list_line(
            "Disabled scripts",
            [name for name, is_enabled in policy.scripts.items() if not is_enabled],
        ),
        *_format_list_line(
            "Gates", [name for name, gate in policy.gates if gate.mode in ("warn", "block")]
        ),
        *(
            f"Rule ({rule.decision}) `{rule.command or rule.tool}`: {rule.reason}"
            for rule in rules[:_MAX_RULES]
        ),
        "`harnessd check 'COMMAND'` previews the decision. Keep notes in .harnessd/memory/.",
        *(
            [f"Reply in this language, whichever the user writes in: {policy.language}"]
            if policy.language
            else []
        ),
        *_format_list_line(
            "Before work on this stack, read its skills in",
            _list_skill_directories(policy.stacks, Path(root)),
        ),
        *_format_locked_decisions(root),
        *_format_heading_outline(Path(root, "AGENTS.md")),
    ]
    return "\n".join(
        " ".join(line.splitlines())[:_MAX_LINE_LENGTH] for line in lines[:MAX_DIGEST_LINES]
    )


def _list_powers(policy: Policy, decision: Decision) -> list[str]:
    """Return the powers whose effective decision is `decision`, those set to `deny` first."""
    return [
        power
        for setting in ("deny", "ask")
        if resolve_ask_decision(setting, policy.can_ask) == decision
        for power, power_decision in policy.powers.items()
        if power_decision == setting
    ]


def _format_list_line(title: str, items: Sequence[str]) -> list[str]:
    """Return a one-element list with the line `title: items`, or [] if `items` is empty.

    Only the last _MAX_ITEMS items are included.
    """
    if not items:
        return []
    # Truncate at the start, because the user's own entries come last.
    ellipsis = "…, " if len(items) > _MAX_ITEMS else ""
    return [f"{title}: {ellipsis}{', '.join(items[-_MAX_ITEMS:])}"]


def _list_skill_directories(stacks: list[str], root: Path) -> list[str]:
    candidates = (Path(directory, stack) for stack in stacks for directory in _SKILL_DIRECTORIES)
    # A bare stack name in the project root is more likely a source directory.
    return [
        f"{path}/"
        for path in dict.fromkeys(candidates)
        if len(path.parts) > 1 and (root / path).is_dir()
    ]


def _format_locked_decisions(root: str) -> list[str]:
    if not (decisions := list(load_locked_decisions(root).values())):
        return []
    truncation_note = (
        f", the latest {_MAX_DECISIONS} of {len(decisions)}"
        if len(decisions) > _MAX_DECISIONS
        else ""
    )
    lines = [
        f"- {escape_control_characters(decision.summary_line, 240)}"
        for decision in decisions[:_MAX_DECISIONS]
    ]
    return [
        f"Locked decisions{truncation_note} (.harnessd/ballots/); only a new ballot changes one:",
        *lines,
    ]


def _format_heading_outline(path: Path) -> list[str]:
    # A symlink could point to a blocked file.
    if not path.is_file() or path.resolve().suffix != ".md":
        return []
    try:
        with open_text_file(path) as file:
            text = _CODE_FENCE_PATTERN.sub("", file.read(_MAX_READ_LENGTH))
    except OSError:
        return []
    headings = [
        f"{'  ' * (len(level) - 1)}- {title[:100]}"
        for level, title in _HEADING_PATTERN.findall(text)
    ]
    return [f"Outline of {path.name}:", *headings] if headings else []
