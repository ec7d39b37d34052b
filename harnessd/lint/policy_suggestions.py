"""Suggest policy edits that would enforce the prohibitions in an instruction file."""

import os
import re
from collections.abc import Iterator
from typing import Any

from harnessd.engine.call_evaluation import evaluate_call
from harnessd.evaluation.policy_loader import LoadedPolicy
from harnessd.model.tool_calls import EditFile, ReadFile, Request, RunShell, ToolCall
from harnessd.policy.edits import PolicyEdit

_PROHIBITION_PATTERN = re.compile(
    r"\b(?:never|do not|don.t|must not|mustn.t)\b[\s*_]*(.*)", re.IGNORECASE
)
_CONDITION_PATTERN = re.compile(r"\b(unless|without|until|before)\b", re.IGNORECASE)
_ALTERNATIVE_PATTERN = re.compile(
    r"[,;—(]\s*(?:use|run|prefer|instead|always)\b|\binstead\b", re.IGNORECASE
)
_CODE_SPAN_PATTERN = re.compile(r"`([^`]+)`")
_PACKAGE_MANAGERS = "npm|pnpm|yarn|bun|pip|uv|poetry"
_PREFERENCE_PATTERN = re.compile(
    rf"\buse\W+(?:{_PACKAGE_MANAGERS})\W+(?:not|never|instead of|rather than)"
    rf"\W+({_PACKAGE_MANAGERS})\b",
    re.IGNORECASE,
)
# The power for each pattern that the start of a prohibition matches.
_POWER_BY_PATTERN = {
    r"force[- ]push": "git.force_push",
    r"push\b.*\b(main|master)\b": "git.publish",
    r"(commit (or|and) )?push\W*(changes )?(unless|without|until|$)": "git.push",
    r"commit\W*(changes |or push |and push )?(unless|without|until|$)": "git.commit",
    r"(use\W+)?--no-verify|(skip|bypass)\b.*\bhooks?": "git.skip_hooks",
    r"(deploy|publish|release)\b": "deploy.production",
    r"(run|apply)\b.*\bmigrations?": "db.write",
    r"(use|run)\W+sudo\b|install\b.*\bglobal": "system.change",
    r"(install|add)\b.*\b(dependenc|package)": "run.install",
}


def iter_policy_suggestions(
    paragraph: str, root: str, loaded_policy: LoadedPolicy
) -> Iterator[tuple[str, str]]:
    """Yield `(sentence, TOML)` for each rule in `paragraph` that `loaded_policy` lacks.

    The TOML is the policy edit that would enforce the sentence.
    """
    for sentence in re.split(r"(?<=[.!?])\s+", paragraph):
        for edit in _iter_policy_edits(sentence[:500], root, loaded_policy):
            yield sentence[:200], edit.toml_text


def _iter_policy_edits(
    sentence: str, root: str, loaded_policy: LoadedPolicy
) -> Iterator[PolicyEdit]:
    decision = "ask" if _CONDITION_PATTERN.search(sentence) else "deny"

    def is_request_permitted(request: Request) -> bool:
        return evaluate_call(loaded_policy, ToolCall("Bash", root, (request,))).decision not in (
            decision,
            "deny",
        )

    def build_rule_edit(command: str) -> PolicyEdit:
        name = "-".join(re.findall(r"\w+", command.lower()))
        fields: dict[str, Any] = {
            "id": f"no-{name}",
            "command": command,
            "decision": decision,
            "reason": sentence,
        }
        return PolicyEdit(("rules",), [fields])

    if (preference_match := _PREFERENCE_PATTERN.search(sentence)) and is_request_permitted(
        RunShell(command := f"{preference_match[1].lower()} install")
    ):
        yield build_rule_edit(command)
    if preference_match or not (prohibition_match := _PROHIBITION_PATTERN.search(sentence)):
        return
    action = _ALTERNATIVE_PATTERN.split(prohibition_match[1])[0]
    if powers := [
        power
        for pattern, power in _POWER_BY_PATTERN.items()
        if re.match(pattern, action, re.IGNORECASE)
    ]:
        decisions: dict[Any, str] = dict(loaded_policy.policy.powers)
        yield from (
            PolicyEdit(("powers", power), decision)
            for power in powers
            if decisions[power] not in (decision, "deny")
        )
        return
    verb = re.split(r"\W", action.lower())[0]
    for code in _CODE_SPAN_PATTERN.findall(action):
        path = os.path.join(
            root,
            code.replace("**", "any").replace("*", "any") + ("any" if code.endswith("/") else ""),
        )
        if verb in (
            "edit",
            "modify",
            "change",
            "touch",
            "delete",
            "remove",
            "overwrite",
        ) and _is_path_or_glob(code, root):
            if is_request_permitted(EditFile(path)):
                yield PolicyEdit(
                    ("templates" if decision == "deny" else "protected_paths",), [code]
                )
        elif verb in ("read", "open", "print", "show", "log") and _is_path_or_glob(code, root):
            if is_request_permitted(ReadFile(path)):
                yield PolicyEdit(("blocked_files",), [code])
        elif (
            verb in ("run", "use", "execute", "call", "")
            and _is_command(code, root, loaded_policy)
            and is_request_permitted(RunShell(code))
        ):
            yield build_rule_edit(code)


def _is_path_or_glob(code: str, root: str) -> bool:
    return " " not in code and (
        "/" in code or "*" in code or os.path.exists(os.path.join(root, code))
    )


def _is_command(code: str, root: str, loaded_policy: LoadedPolicy) -> bool:
    """Return whether `code` is a command, as opposed to an identifier such as `console.log()`."""
    if not re.fullmatch(r"[\w./-]+( [\w./:=@-]+)*", code):
        return False
    findings = evaluate_call(
        loaded_policy, ToolCall("Bash", root, (RunShell(code.partition(" ")[0]),))
    ).policy_result.findings
    return "/" in code or all(finding.power != "run.unknown" for finding in findings)
