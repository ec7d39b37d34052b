"""Matching of a rule's `command` against a parsed command, independent of option spelling."""

import fnmatch
import re
import shlex
from collections.abc import Container, Sequence

from harnessd.model.values import AbstractString
from harnessd.programs.git.options import parse_git_argv
from harnessd.programs.option_parser import ParsedArguments
from harnessd.programs.registry import ProgramRegistry
from harnessd.programs.spec.builtin_index import list_name_variants
from harnessd.support.errors import HarnessError
from harnessd.support.paths import get_basename

_SUBCOMMAND_ALIASES = {
    "npm": {
        "i": "install",
        "add": "install",
        "run-script": "run",
        "t": "test",
        "un": "uninstall",
        "rm": "uninstall",
    },
    "pnpm": {"i": "install", "rm": "remove", "t": "test"},
    "bun": {"i": "install", "rm": "remove"},
}
_PROGRAM_ALIASES = {
    "docker-compose": ("docker", "compose"),
    "podman-compose": ("podman", "compose"),
}
_SCRIPTS_WITH_SUBCOMMAND = ("test", "start")  # `npm run test` is `npm test`
_PROGRAMS_WITHOUT_SUBCOMMANDS = frozenset(
    {"cat", "chmod", "chown", "cp", "killall", "mkdir", "mv", "pkill", "rm", "rmdir", "touch"}
)
_OPERATORS = frozenset({"|", "||", "&&", ";", ">", ">>", "<"})
_LONG_OPTION_PATTERN = re.compile(r"--[\w-]+")
_LONG_OPTION_WITH_VALUE_PATTERN = re.compile(r"--[\w-]+=")
_STATEMENT_WORD_PATTERN = re.compile(r"\w+")


def normalize_program_name(program: str) -> str:
    """Return the canonical name of `program`: `pip` for `/usr/bin/pip3`."""
    name = list_name_variants(get_basename(program))[-1] or program
    return _PROGRAM_ALIASES.get(name, (name,))[0]


class NormalizedCommand:
    """A command with canonical option spellings. Its operands start with the subcommands."""

    def __init__(self, argv: Sequence[str], program_registry: ProgramRegistry) -> None:
        self.argv = argv = (*_PROGRAM_ALIASES.get(get_basename(argv[0]), argv[:1]), *argv[1:])
        program = normalize_program_name(argv[0])
        values = [AbstractString(argument) for argument in argv[1:]]
        self.arguments = parsed = (
            parse_git_argv(values)
            if program == "git"
            else program_registry.get_option_parser(argv).parse_argv(values)
        )
        if parsed.operands and (
            subcommand := _SUBCOMMAND_ALIASES.get(program, {}).get(parsed.operands[0].text)
        ):
            parsed.operands[0] = AbstractString(subcommand)
        if (
            program in _SUBCOMMAND_ALIASES
            and parsed.operand_texts[:1] == ["run"]
            and "".join(parsed.operand_texts[1:2]) in _SCRIPTS_WITH_SUBCOMMAND
        ):
            del parsed.operands[0]
        self.operand_set = frozenset(map(_normalize_operand, parsed.operand_texts))


class CommandPattern:
    """The parsed `command` of a rule, or an entry of the denylist."""

    def __init__(self, text: str, is_exact: bool = False) -> None:
        try:
            self.argv = shlex.split(text)
        except ValueError as error:
            raise HarnessError(
                f"the command pattern {text!r} cannot be parsed ({error}). Close its quotes."
            ) from None
        if not self.argv:
            raise HarnessError("a command pattern is empty. Name a program, or remove the entry.")
        if not _OPERATORS.isdisjoint(text.split()):
            raise HarnessError(
                f"{text!r} is more than one command, so it would never match. "
                "Name a single command."
            )
        if self.argv[0].startswith("-"):
            self.argv.insert(0, "*")
        self.program = normalize_program_name(self.argv[0])
        self.is_statement_only = self.argv[0].isupper()  # `TRUNCATE` is not the program `truncate`
        self._is_exact = is_exact
        self._statement_words = _STATEMENT_WORD_PATTERN.findall(text.upper())
        self._value_options = {
            argument.partition("=")[0]
            for argument in _attach_option_values(self.argv)
            if _LONG_OPTION_WITH_VALUE_PATTERN.match(argument)
        }
        self._parsed_arguments: ParsedArguments | None = None
        self._attached_arguments: ParsedArguments | None = None
        self._required_operands: frozenset[str] = frozenset()

    def matches_command(
        self, command: NormalizedCommand, program_registry: ProgramRegistry, allow_gaps: bool
    ) -> bool:
        """Return whether `command`, which runs this pattern's program, matches the pattern.

        With `allow_gaps`, other operands may appear between those of the pattern.
        """
        if self._parsed_arguments is None:
            parsed = NormalizedCommand(self.argv, program_registry)
            self._required_operands = frozenset(
                argument for argument in parsed.operand_set if "*" not in argument
            )
            self._parsed_arguments = parsed.arguments
        if self.is_statement_only:
            return False
        if self._required_operands <= command.operand_set and self._matches_arguments(
            self._parsed_arguments, command.arguments, allow_gaps
        ):
            return True
        if not any(argument.partition("=")[0] in self._value_options for argument in command.argv):
            return False
        # The program's table may not declare that the option takes a value, so `--env prod` is also
        # matched as `--env=prod`.
        self._attached_arguments = (
            self._attached_arguments
            or NormalizedCommand(_attach_option_values(self.argv), program_registry).arguments
        )
        attached_arguments = NormalizedCommand(
            _attach_option_values(command.argv, self._value_options), program_registry
        ).arguments
        return self._matches_arguments(self._attached_arguments, attached_arguments, allow_gaps)

    def _matches_arguments(
        self, expected: ParsedArguments, actual: ParsedArguments, allow_gaps: bool
    ) -> bool:
        for name, value in expected.flags:
            if not any(
                not value.text or _matches_operand(text.lower(), value.text.lower())
                for text in actual.list_option_texts(name)
            ):
                return False
        if self._is_exact and (len(actual.operands), len(actual.flags)) != (
            len(expected.operands),
            len(expected.flags),
        ):
            return False
        operands, patterns = actual.operand_texts, expected.operand_texts
        if (
            not allow_gaps
            and self.program == "git"
            and _is_destructive_push(actual)
            and not _is_destructive_push(expected)
        ):
            return False
        if not allow_gaps or not patterns:
            return len(operands) >= len(patterns) and all(
                map(_matches_operand, operands, patterns, strict=False)
            )
        # The subcommand is the first operand, unless values of undeclared options precede it.
        has_subcommand = (
            self.program not in _PROGRAMS_WITHOUT_SUBCOMMANDS
            and patterns[0].replace("-", "").isalpha()
        )
        valueless_option_count = (
            sum(not value.text for _, value in actual.flags) if self.program != "git" else 0
        )
        if has_subcommand and not any(
            _matches_operand(operand, patterns[0])
            for operand in operands[: 1 + valueless_option_count]
        ):
            return False
        remaining_operands = iter(operands)
        return all(
            any(_matches_operand(operand, pattern) for operand in remaining_operands)
            for pattern in patterns
        )

    def matches_statement(self, statement: str) -> bool:
        """Return whether the SQL `statement` starts with this pattern's keywords.

        Nested clauses, such as those in a `WITH` query or a `BEGIN` block, are also matched.
        """
        expected_words = self._statement_words
        text = re.sub(r"'[^']*'", "''", statement.upper())
        clauses = re.split(r"[();]|\bBEGIN\b|\bTHEN\b", text)
        return bool(expected_words) and any(
            _STATEMENT_WORD_PATTERN.findall(clause)[: len(expected_words)] == expected_words
            for clause in clauses
        )


def _attach_option_values(argv: Sequence[str], options: Container[str] | None = None) -> list[str]:
    """Return `argv` with `--name value` joined as `--name=value` for each of `options`.

    If `options` is None, every long option is joined.
    """
    joined_argv = [argv[0]]
    for argument in argv[1:]:
        previous_argument = joined_argv[-1]
        takes_value = (
            _LONG_OPTION_PATTERN.fullmatch(previous_argument) is not None
            if options is None
            else previous_argument in options
        )
        if takes_value and not argument.startswith("-"):
            joined_argv[-1] = f"{previous_argument}={argument}"
        else:
            joined_argv.append(argument)
    return joined_argv


def _is_destructive_push(arguments: ParsedArguments) -> bool:
    """Return whether the git `arguments` are a force push, mirror push or ref deletion.

    An `allow` rule matches a destructive push only if the rule's pattern is also destructive.
    """
    is_destructive = arguments.has_option("-f", "--mirror", "-d") or any(
        operand.startswith(("+", ":")) for operand in arguments.operand_texts
    )
    return arguments.operand_texts[:1] == ["push"] and is_destructive


def _normalize_operand(operand: str) -> str:
    """Return `operand` without a leading `./` or trailing slashes."""
    return operand.rstrip("/").removeprefix("./") or operand


def _matches_operand(operand: str, pattern: str) -> bool:
    return _normalize_operand(operand) == _normalize_operand(pattern) or (
        "*" in pattern
        and fnmatch.fnmatchcase(_normalize_operand(operand), _normalize_operand(pattern))
    )
