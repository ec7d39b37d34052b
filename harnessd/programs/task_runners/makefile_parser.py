"""Parses a Makefile into variables and rules, without running any command."""

import posixpath
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache

from harnessd.model.values import UNKNOWN

MAX_EXPANSIONS = 20_000
MAX_TEXT_LENGTH = 50_000
MAX_FILES = 20
MAX_COMMANDS = 30
_ASSIGNMENT_PATTERN = re.compile(
    r"(?:(export|override)\s+)?([^\s:#=+?!]+)\s*(:{0,3}=|[+?!]=)\s*(.*)", re.DOTALL
)
_RULE_PATTERN = re.compile(
    r"((?:\$\([^)]*\)|[^:#=$]|\$)+?)::?(?!=)([^;#]*)(?:;(.*)|#.*)?", re.DOTALL
)
_CONDITION_PATTERN = re.compile(r"(else\s+)?(ifn?eq|ifn?def)\b\s*(.*)", re.DOTALL)
_BRACKET_OR_COMMA_PATTERN = re.compile(r"[(){},]")


@dataclass
class MakeRule:
    prerequisites: list[str] = field(default_factory=list)
    recipe: list[str] = field(default_factory=list)
    file: str = ""


class Makefile:
    def __init__(
        self,
        directory: str,
        read_text: Callable[[str], str | None],
        inherited: dict[str, str],
        overrides: dict[str, str],
    ):
        self.directory, self._read_text, self._overrides = directory, read_text, overrides
        self.variables = {
            "MAKE": "make",
            "RM": "rm -f",
            "CURDIR": directory,
            "CC": "cc",
            "CXX": "c++",
            **inherited,
        }
        self.rules: dict[str, MakeRule] = {}
        self.first_goal = ""
        self.files: list[str] = []
        self.shell_commands: list[str] = []  # from `$(shell …)` and `!=`, in expansion order
        self._expansion_count = 0

    def parse_file(self, name: str) -> None:
        path = posixpath.normpath(posixpath.join(self.directory, name))
        if (
            path in self.files
            or len(self.files) >= MAX_FILES
            or (text := self._read_text(path)) is None
        ):
            return
        self.files.append(path)
        current_rules: list[MakeRule] = []
        # For each open conditional: whether this branch is taken, and whether an earlier one was.
        branches: list[tuple[bool | None, bool]] = []
        for line in _split_logical_lines(text):
            if not line.startswith("\t") and self._try_apply_conditional(
                line.partition("#")[0].strip(), branches
            ):
                continue
            if any(is_taken is False for is_taken, _ in branches):
                continue
            if line.startswith("\t") and current_rules:
                for rule in current_rules:
                    rule.recipe.append(line[1:])
            else:
                current_rules = self._parse_statement(line.strip(), path) or current_rules

    def _try_apply_conditional(self, line: str, branches: list[tuple[bool | None, bool]]) -> bool:
        """Apply `line` to the stack `branches`; return False if `line` is not a conditional."""
        match = _CONDITION_PATTERN.fullmatch(line)
        if line == "endif":
            del branches[-1:]
        elif branches and (line == "else" or (match and match[1])):
            is_taken, was_taken = branches[-1]
            was_taken |= is_taken is True
            branches[-1] = (
                (
                    False
                    if was_taken
                    else self._evaluate_condition(match[2], match[3])
                    if match
                    else True
                ),
                was_taken,
            )
        elif match:
            branches.append((self._evaluate_condition(match[2], match[3]), False))
        else:
            return False
        return True

    def _evaluate_condition(self, directive: str, subject: str) -> bool | None:
        """Return the result of a conditional `directive`, or None if it cannot be resolved."""
        if directive.endswith("def"):
            operands = [self.expand_text(f"$({subject})"), ""]
        else:
            operands = [
                self.expand_text(operand).strip(" '\"")
                for operand in _split_arguments(subject.strip()[1:-1])
            ]
        if len(operands) != 2 or UNKNOWN in "".join(operands):
            return None
        return (operands[0] == operands[1]) == (directive in ("ifeq", "ifndef"))

    def _parse_statement(self, line: str, path: str) -> list[MakeRule]:
        if match := _ASSIGNMENT_PATTERN.fullmatch(line):
            self._assign_variable(
                match[2], match[3], match[4] if "\n" in line else match[4].partition("#")[0].strip()
            )
        elif line.startswith(("include ", "-include ", "sinclude ")):
            for name in self.expand_text(line).split()[1:]:
                self.parse_file(name)
        elif line.startswith(("$(shell ", "${shell ")):
            self.expand_text(line)
        elif (match := _RULE_PATTERN.fullmatch(line)) and "=" not in match[2]:
            targets = self.expand_text(match[1]).split()
            self.first_goal = self.first_goal or next(
                (target for target in targets if target[0] != "." and "%" not in target), ""
            )
            rules = [self.rules.setdefault(target, MakeRule(file=path)) for target in targets[:100]]
            prerequisites = self.expand_text(match[2]).replace("|", " ").split()
            for rule in rules:
                rule.prerequisites += prerequisites
                rule.recipe += [match[3]] if match[3] else []
            return rules
        return []

    def _assign_variable(self, name: str, operator: str, value: str) -> None:
        if operator == "?=":
            self.variables.setdefault(name, value)
        elif operator == "+=":
            self.variables[name] = f"{self.variables.get(name, '')} {value}".strip()[
                :MAX_TEXT_LENGTH
            ]
        elif operator == "=":
            self.variables[name] = value
        else:
            self.variables[name] = (
                self._expand_shell_command(self.expand_text(value))
                if operator == "!="
                else self.expand_text(value).replace("$", "$$")
            )

    def _expand_shell_command(self, command: str) -> str:
        if command.strip() == "pwd":
            return self.directory
        if command not in self.shell_commands and len(self.shell_commands) < MAX_COMMANDS:
            self.shell_commands.append(command)
        return UNKNOWN

    def expand_text(
        self, text: str, local_variables: dict[str, str] | None = None, depth: int = 0
    ) -> str:
        """Expand the references in `text`, looking up `local_variables` first.

        Return UNKNOWN if the result exceeds `MAX_TEXT_LENGTH`.
        """
        pieces, offset = [], 0
        while (start := text.find("$", offset)) >= 0 and start + 1 < len(text):
            pieces.append(text[offset:start])
            offset = (
                _get_closing_bracket_index(text, start + 1) + 1
                if text[start + 1] in "({"
                else start + 2
            )
            name = text[start + 2 : offset - 1] if text[start + 1] in "({" else text[start + 1]
            pieces.append(
                "$"
                if name == "$"
                else self._expand_reference(name, local_variables or {}, depth + 1)
            )
        result = "".join([*pieces, text[offset:]])
        return result if len(result) <= MAX_TEXT_LENGTH else UNKNOWN

    def _expand_reference(self, name: str, local_variables: dict[str, str], depth: int) -> str:
        self._expansion_count += 1
        if depth > 12 or self._expansion_count > MAX_EXPANSIONS:
            return UNKNOWN
        function, space, rest = name.partition(" ")
        if space and function == "shell":
            return self._expand_shell_command(self.expand_text(rest, local_variables, depth))
        if space:
            return self._expand_function(
                function,
                [
                    self.expand_text(argument, local_variables, depth)
                    for argument in _split_arguments(rest)
                ],
                depth,
            )
        name, _, substitution = self.expand_text(name, local_variables, depth).partition(":")
        # An undefined variable may be inherited, so in a recipe it is left for the shell analysis.
        value = local_variables.get(name, self._overrides.get(name, self.variables.get(name)))
        if value is None:
            return "${" + name + "}" if "@" in local_variables and name.isidentifier() else UNKNOWN
        value = self.expand_text(value, local_variables, depth)
        old_suffix, _, new_suffix = substitution.partition("=")
        return (
            " ".join(
                item.removesuffix(old_suffix) + new_suffix if item.endswith(old_suffix) else item
                for item in value.split()
            )
            if old_suffix
            else value
        )

    def _expand_function(self, name: str, arguments: list[str], depth: int) -> str:
        first, items = arguments[0], arguments[-1].split()
        match name:
            case "wildcard" | "strip" | "sort" | "abspath" | "realpath":
                return first  # the shell expands the same pattern
            case "addprefix":
                return " ".join(first + item for item in items)
            case "addsuffix":
                return " ".join(item + first for item in items)
            case "call":
                call_variables = {str(index): argument for index, argument in enumerate(arguments)}
                return self._expand_reference(first.strip(), call_variables, depth + 1)
        return "" if name in ("info", "warning", "error", "eval") else UNKNOWN


@lru_cache(maxsize=16)
def _split_logical_lines(text: str) -> tuple[str, ...]:
    """Split the makefile `text` into logical lines, joining backslash continuations.

    Each `define` block becomes one assignment. Blank lines and lines that start with `#` are
    dropped.
    """
    lines = iter(
        re.sub(r"\\\n[ \t]*", " ", text.removeprefix("\ufeff").replace("\r\n", "\n")).split("\n")
    )
    logical_lines = []
    for line in lines:
        if line.startswith("define ") and line[7:].strip(" :=") != "":
            body = "\n".join(iter(lambda: next(lines, "endef").strip(), "endef"))
            logical_lines.append(f"{line[7:].strip(' :=')} = {body}")
        elif line.strip() and not line.startswith("#"):
            logical_lines.append(line)
    return tuple(logical_lines)


def _get_closing_bracket_index(text: str, start: int) -> int:
    depth = 0
    for match in _BRACKET_OR_COMMA_PATTERN.finditer(text, start):
        depth += (match[0] in "({") - (match[0] in ")}")
        if depth == 0:
            return match.start()
    return len(text)


def _split_arguments(text: str) -> list[str]:
    depth, comma_offsets = 0, [-1]
    for match in _BRACKET_OR_COMMA_PATTERN.finditer(text):
        depth += (match[0] in "({") - (match[0] in ")}")
        if match[0] == "," and depth == 0:
            comma_offsets.append(match.start())
    return [
        text[start + 1 : end]
        for start, end in zip(comma_offsets, [*comma_offsets[1:], len(text)], strict=True)
    ]
