"""The schema of a program's table entry, and its compiled form."""

from collections.abc import Sequence

from msgspec import Struct

from harnessd.model.analysis import Command, CommandResult
from harnessd.model.filesystem import FileSystem
from harnessd.model.values import AbstractString
from harnessd.programs.context import CommandContext
from harnessd.programs.option_parser import OptionParser, ParsedArguments
from harnessd.programs.spec.patterns import RulePattern, build_glob_matcher
from harnessd.programs.spec.verbs import VerbCall, import_handler, parse_verb_calls

_MAX_TITLE_WORDS = 3


class ProgramSpec(Struct, forbid_unknown_fields=True):
    """One table entry. The field names are the keys of the table format."""

    aliases: str = ""
    in_project: bool = False
    reader: str = ""
    options: str = ""
    options_end: int | None = None
    single_dash: bool = False
    greedy: bool = False
    always: dict[str, str] = {}
    rules: dict[str, str] = {}
    does: str = "unknown"
    sub: dict[str, ProgramSpec] = {}
    examples: dict[str, str] = {}

    def list_examples(self) -> list[tuple[str, str]]:
        return [
            *self.examples.items(),
            *(
                example
                for subcommand in self.sub.values()
                for example in subcommand.list_examples()
            ),
        ]


class ProgramRule:
    def __init__(self, pattern: str, effects: str, is_trusted: bool) -> None:
        self.pattern = RulePattern(pattern)
        self.verb_calls: tuple[VerbCall, ...] = parse_verb_calls(effects, is_trusted)
        # Operands that match a wildcard may be secret, so the title includes only literal words.
        self._literal_words = {word for token in pattern.split() for word in token.split("|")}

    def apply_verbs_if_matching(
        self, context: CommandContext, operands: list[str], title: str
    ) -> bool:
        """Apply this rule's verbs to `context` if the rule's pattern matches `operands`.

        Return whether the pattern matched.
        """
        consumed_count = self.pattern.match_command(context, operands)
        if consumed_count is None:
            return False
        context.operands = context.args.operands[consumed_count:]
        context.title = " ".join(
            [
                title,
                *[word for word in operands[:consumed_count] if word in self._literal_words][
                    :_MAX_TITLE_WORDS
                ],
            ]
        )
        for verb_call in self.verb_calls:
            verb_call.apply_verb(context)
        return True


class CompiledProgram:
    """An executable table entry. A subcommand inherits its parent's options and `always` rules.

    The constructor raises ValueError for an invalid entry.
    """

    def __init__(
        self, spec: ProgramSpec, is_trusted: bool, parent: CompiledProgram | None = None
    ) -> None:
        if spec.reader and not is_trusted:
            raise ValueError(
                "only built-in tables may set `reader`; declare the effects with `does` or `rules`"
            )
        if invalid_options := [
            option for option in spec.options.split() if not option.startswith("-")
        ]:
            raise ValueError(
                f"`{invalid_options[0]}` in `options` is not an option; "
                "expected the form `-o|--output=`"
            )
        self.is_in_project = spec.in_project
        self._reader = spec.reader
        self._options_end = spec.options_end
        self._option_declaration: str = (
            f"{parent._option_declaration if parent else ''} {spec.options}"
        )
        self._single_dash: bool = spec.single_dash or bool(parent and parent._single_dash)
        self._greedy: bool = spec.greedy or bool(parent and parent._greedy)
        self._option_parser = OptionParser(
            f"--help {self._option_declaration}", single_dash=self._single_dash, greedy=self._greedy
        )
        own_rules = [
            ProgramRule(pattern, effects, is_trusted) for pattern, effects in spec.always.items()
        ]
        self._always_rules: list[ProgramRule] = (
            [*parent._always_rules, *own_rules] if parent else own_rules
        )
        self._rules = [
            ProgramRule(pattern, effects, is_trusted)
            for pattern, effects in (*spec.rules.items(), ("", spec.does))
        ]
        self._subcommands = [
            (build_glob_matcher(names), CompiledProgram(subcommand, is_trusted, self))
            for names, subcommand in spec.sub.items()
        ]

    def describe_command(self, command: Command, filesystem: FileSystem) -> CommandResult:
        if self._reader:
            result: CommandResult = import_handler(self._reader)(command, filesystem)
            return result
        if len(command.argv) == 2 and command.argv[1].text == "--version":
            return CommandResult()
        program, subcommand_names, args = self.parse_argv(command.argv[1:])
        if args.has_option("--help"):
            return CommandResult()
        context = CommandContext(command, filesystem, args)
        title, operands = " ".join([context.name, *subcommand_names]), args.operand_texts
        for rule in program._always_rules:
            rule.apply_verbs_if_matching(context, operands, title)
        next(
            rule
            for rule in program._rules
            if rule.apply_verbs_if_matching(context, operands, title)
        )
        return context.result

    def parse_argv(
        self, argv: Sequence[AbstractString]
    ) -> tuple[CompiledProgram, list[str], ParsedArguments]:
        """Parse `argv`, and return `(subcommand, subcommand_names, parsed_arguments)`.

        If `argv` selects no subcommand, the first two elements are this program and an empty list.
        """
        if (
            self._subcommands
            and (
                leading_args := self._option_parser.parse_argv(argv, stop_after_operands=1)
            ).operands
        ):
            name, *rest = leading_args.operands
            for matcher, subcommand in self._subcommands:
                if matcher(name.text):
                    program, subcommand_names, args = subcommand.parse_argv(rest)
                    args.flags[:0] = [
                        (args.parser.get_canonical_name(flag), value)
                        for flag, value in leading_args.flags
                    ]
                    return program, [name.text, *subcommand_names], args
        return self, [], self._option_parser.parse_argv(argv, self._options_end)
