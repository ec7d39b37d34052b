"""The policy's `[[rules]]`, `denylist` and `[scripts]`."""

import fnmatch
import re
from collections.abc import Iterator, Mapping, Sequence

from msgspec import Struct

from harnessd.credentials.redaction import redact_command
from harnessd.evaluation.command_patterns import (
    CommandPattern,
    NormalizedCommand,
    normalize_program_name,
)
from harnessd.model.analysis import Step
from harnessd.model.effects import DatabaseWrite, PowerUse
from harnessd.model.powers import Decision
from harnessd.model.verdicts import Finding
from harnessd.policy.sections.rules import Rule
from harnessd.programs.registry import ProgramRegistry
from harnessd.support.text import escape_control_characters

_MAX_NAME_LENGTH = 80
_SCRIPT_EXTENSIONS = (".sh", ".bash", ".zsh", ".py", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl")


class _CommandRule(Struct, frozen=True):
    pattern: CommandPattern
    finding: Finding


class UserRules:
    """Matches calls against the user's rules, which are indexed by program name."""

    def __init__(
        self,
        rules: Sequence[Rule],
        denylist: Sequence[str] = (),
        scripts: Mapping[str, bool] | None = None,
    ) -> None:
        self._scripts = scripts or {}
        self._tool_findings = [
            (rule.tool, _build_rule_finding(rule.decision, rule.id, rule.reason))
            for rule in rules
            if rule.tool
        ]
        self._rules_by_program: dict[str, list[_CommandRule]] = {}
        for rule in rules:
            if rule.command:
                self._add_command_rule(
                    CommandPattern(rule.command, rule.exact),
                    _build_rule_finding(rule.decision, rule.id, rule.reason),
                )
        is_active_by_entry = {text.removeprefix("!"): not text.startswith("!") for text in denylist}
        for text in filter(is_active_by_entry.get, is_active_by_entry):
            self._add_command_rule(CommandPattern(text), build_denylist_finding(text))
        self._program_globs = [program for program in self._rules_by_program if "*" in program]

    def _add_command_rule(self, pattern: CommandPattern, finding: Finding) -> None:
        self._rules_by_program.setdefault(pattern.program, []).append(
            _CommandRule(pattern, finding)
        )

    def list_tool_findings(self, tool_name: str) -> list[Finding]:
        return [
            finding
            for tool_glob, finding in self._tool_findings
            if fnmatch.fnmatchcase(tool_name, tool_glob)
        ]

    def iter_step_findings(
        self, step: Step, program_registry: ProgramRegistry
    ) -> Iterator[Finding]:
        """Yield a finding for each `[scripts]` entry, rule or denylist entry matching `step`."""
        if script_finding := self.find_script_finding(step.script):
            yield script_finding
        if not self._rules_by_program:
            return
        argv = step.argv or _get_script_argv(step.script)
        if argv and (rules := self._list_program_rules(normalize_program_name(argv[0]))):
            command = NormalizedCommand(argv, program_registry)
            for rule in rules:
                if rule.pattern.matches_command(
                    command, program_registry, allow_gaps=rule.finding.decision != "allow"
                ):
                    yield rule.finding
        for effect in step.effects:
            if isinstance(effect, PowerUse | DatabaseWrite) and effect.statement:
                yield from self._iter_statement_findings(effect.statement)

    def _iter_statement_findings(self, statement: str) -> Iterator[Finding]:
        """Yield the `ask` and `deny` findings of the rules that match a database `statement`."""
        for keyword in set(re.findall(r"\w+", statement.lower())) & self._rules_by_program.keys():
            for rule in self._rules_by_program[keyword]:
                if rule.finding.decision != "allow" and rule.pattern.matches_statement(statement):
                    yield rule.finding

    def _list_program_rules(self, program: str) -> list[_CommandRule]:
        names = [
            program,
            *(glob for glob in self._program_globs if fnmatch.fnmatchcase(program, glob)),
        ]
        return [rule for name in names for rule in self._rules_by_program.get(name, ())]

    def find_script_finding(self, script: str | None) -> Finding | None:
        """Return the `[scripts]` finding for `script`, or None if it has no entry.

        An entry matches a script file by path suffix.
        """
        for name, is_enabled in self._scripts.items():
            if script and (script == name or script.endswith("/" + name.removeprefix("./"))):
                key = f"scripts.{name}"
                summary = f"run the script {escape_control_characters(name, _MAX_NAME_LENGTH)}" + (
                    "" if is_enabled else ", which is disabled"
                )
                return Finding("allow" if is_enabled else "deny", key, summary, key)
        return None


def build_denylist_finding(entry: str) -> Finding:
    """Build the finding for a command that matches the denylist `entry`."""
    redacted_entry = escape_control_characters(redact_command(entry), _MAX_NAME_LENGTH)
    summary = f'run something that the denylist entry "{redacted_entry}" forbids'
    return Finding("deny", "denylist", summary, "denylist")


def _get_script_argv(script: str | None) -> tuple[str, ...]:
    """Return `(script,)` if `script` has a script file extension, else an empty tuple.

    This lets a rule for `./a.sh` match `bash ./a.sh`. A package script or a make target has no file
    extension.
    """
    return (script,) if script and script.endswith(_SCRIPT_EXTENSIONS) else ()


def _build_rule_finding(decision: Decision, rule_id: str, reason: str) -> Finding:
    key = f"rules.{rule_id}"
    return Finding(
        decision,
        key,
        f"do what the rule {escape_control_characters(rule_id, _MAX_NAME_LENGTH)} covers",
        key,
        remedy=reason,
    )
