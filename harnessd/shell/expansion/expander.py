"""Expand words in bash's order: braces, tildes, parameters and commands, fields, then globs."""

import re
from collections.abc import Iterable
from typing import Protocol

from harnessd.model.filesystem import FileSystem
from harnessd.model.values import (
    EMPTY,
    UNKNOWN,
    AbstractString,
    TaintSource,
    is_within_path_limits,
    join_strings,
)
from harnessd.shell.expansion.braces import expand_braces
from harnessd.shell.expansion.field_splitting import (
    DEFAULT_SEPARATORS,
    FIELD_BREAK,
    FieldSegment,
    build_glob_pattern,
    join_segments,
    split_fields,
)
from harnessd.shell.expansion.globs import WILDCARD_PATTERN, GlobExpander
from harnessd.shell.expansion.parameter_operators import apply_slice, apply_text_operator
from harnessd.shell.expansion.variables import count_items, select_item_by_key
from harnessd.shell.limits import (
    ITEM_COST,
    MAX_SEPARATORS,
    MAX_WORDS,
    PATTERN_COST,
    AnalysisBudget,
    build_limit_error,
)
from harnessd.shell.state import ShellState, ShellVariable
from harnessd.shell.syntax.nodes import Arithmetic, Parameter, Substitution, Text, Word, WordPart

_TILDE_PATTERN = re.compile(r"^((?:[A-Za-z_]\w*=)?)~([\w.+-]*)(?=/|\Z)")
_ASSIGNMENT_TILDE_PATTERN = re.compile(r"(^|:)~([\w.+-]*)(?=[/:]|\Z)")
_ARITHMETIC_ASSIGNMENT_PATTERN = re.compile(
    r"\b([A-Za-z_]\w*+)\s*+(?:[-+*/%&|^]?=(?!=)|<<=|>>=|\+\+|--)|(?:\+\+|--)\s*+([A-Za-z_]\w*)"
)
_CONDITIONAL_OPERATORS = frozenset({"-", "=", "+", "?"})


class ExpansionEnvironment(Protocol):
    """The command whose words are expanded. Expansions such as `${x:=y}` update `state`."""

    state: ShellState
    filesystem: FileSystem | None  # None for a remote command
    budget: AnalysisBudget
    taint: tuple[TaintSource, ...]  # the sources of the text that the words were parsed from

    def get_variable(self, name: str) -> ShellVariable: ...

    def run_substitution(self, part: Substitution) -> AbstractString:
        """Analyze the command or process substitution `part`, and return its value."""


class WordExpander:
    """Expands the words of one command."""

    def __init__(self, environment: ExpansionEnvironment) -> None:
        self._environment = environment
        self._filesystem = environment.filesystem
        self._budget = environment.budget
        self._taint = environment.taint

    def expand_fields(self, words: Iterable[Word]) -> list[AbstractString]:
        """Return the arguments that `words` produce after all expansions."""
        values: list[AbstractString] = []
        for word in words:
            if word.literal is not None and not self._taint:
                self._budget.text.consume_units(len(word.literal) + ITEM_COST)
                values.append(AbstractString(word.literal))
                continue
            for parts in expand_braces(word.parts, self._budget.text):
                for field in split_fields(self._expand_parts(parts), self.separators):
                    field_values = self._expand_glob(field)
                    self._budget.text.consume_units(ITEM_COST * len(field_values))
                    values += field_values
                if len(values) > MAX_WORDS:
                    raise build_limit_error(MAX_WORDS, "words in one command")
        return values

    def expand_word(self, word: Word, is_assignment: bool = False) -> AbstractString:
        """Return the value of `word` without brace expansion, field splitting or globbing."""
        return join_segments(
            self._expand_parts(
                word.parts, _ASSIGNMENT_TILDE_PATTERN if is_assignment else _TILDE_PATTERN
            )
        )

    def expand_pattern(self, word: Word) -> str:
        """Return `word` as a glob pattern, with its quoted parts escaped."""
        self._budget.text.consume_units(PATTERN_COST)
        return build_glob_pattern(self._expand_parts(word.parts))

    def get_variable_text(self, name: str) -> str:
        items = self._environment.get_variable(name).items
        return items[0].text if items else ""

    @property
    def separators(self) -> str:
        variable = self._environment.state.variables.get("IFS")
        text = variable.items[0].text if variable and variable.items else UNKNOWN
        return DEFAULT_SEPARATORS if len(text) > MAX_SEPARATORS or UNKNOWN in text else text

    def invalidate_assigned_variables(self, expression: str) -> None:
        """Mark each variable assigned in the arithmetic `expression` as unknown.

        `expression` is not evaluated.
        """
        for name in {
            match[1] or match[2] for match in _ARITHMETIC_ASSIGNMENT_PATTERN.finditer(expression)
        }:
            self._environment.state = self._environment.state.assign_variable(
                name, AbstractString()
            )

    def _expand_glob(self, field: list[FieldSegment]) -> list[AbstractString]:
        value = join_segments(field)
        if (
            self._filesystem is None
            or not value.is_known
            or not any(char in value.text for char in "*?[(")
        ):
            return [value]
        unquoted_text = "".join(
            segment.text if segment.kind == "bare" else "x" for segment in field
        )
        if (
            not is_within_path_limits(value.text)
            or not WILDCARD_PATTERN.search(unquoted_text)
            or self._environment.state.has_option("noglob")
        ):
            return [value]
        if UNKNOWN in self._environment.state.cwd and not value.text.startswith("/"):
            return [value]
        paths = GlobExpander(
            self._filesystem, self._environment.state, self._budget.entries
        ).expand_glob(build_glob_pattern(field))
        return [AbstractString(path) for path in paths] or (
            [] if self._environment.state.has_option("nullglob") else [value]
        )

    def _expand_parts(
        self, parts: tuple[WordPart, ...], tilde_pattern: re.Pattern[str] = _TILDE_PATTERN
    ) -> list[FieldSegment]:
        segments: list[FieldSegment] = []
        for part in parts:
            if type(part) is not Text:
                part_segments = self._expand_part(part)
            elif not segments and not part.is_quoted and "~" in part.text:
                part_segments = self._expand_tildes(part.text, tilde_pattern)
            else:
                part_segments = [
                    FieldSegment(
                        part.text,
                        "quoted" if part.is_quoted else "bare",
                        self._get_taint_sources(part.text),
                    )
                ]
            self._budget.text.consume_units(
                sum([len(segment.text) + ITEM_COST for segment in part_segments])
            )
            segments += part_segments
        return segments

    def _get_taint_sources(self, text: str) -> tuple[TaintSource, ...]:
        """Return the taint sources of the literal `text`.

        File sources always apply, because file content can be anywhere in the parsed text. Other
        sources apply only if `text` contains UNKNOWN.
        """
        return (
            self._taint
            if UNKNOWN in text
            else tuple(source for source in self._taint if source.kind == "file")
        )

    def _expand_tildes(self, text: str, tilde_pattern: re.Pattern[str]) -> list[FieldSegment]:
        segments, start = [], 0
        for match in tilde_pattern.finditer(text):
            name = {"": "HOME", "+": "PWD", "-": "OLDPWD"}.get(match[2])
            segments += [
                FieldSegment(text[start : match.end(1)], "bare"),
                FieldSegment(self._resolve_tilde_prefix(name, match[2]), "quoted"),
            ]
            start = match.end()
        return [*segments, FieldSegment(text[start:], "bare", self._get_taint_sources(text))]

    def _resolve_tilde_prefix(self, variable_name: str | None, user: str) -> str:
        if variable_name:
            return self.get_variable_text(variable_name) or (
                self._filesystem.paths.home if self._filesystem else UNKNOWN
            )
        if self._filesystem is None:
            return UNKNOWN
        home_parent, _, current_user = self._filesystem.paths.home.rpartition("/")
        if user == current_user:
            return self._filesystem.paths.home
        return "/root" if user == "root" else f"{home_parent or '/home'}/{user}"

    def _expand_part(self, part: WordPart) -> list[FieldSegment]:
        if isinstance(part, Parameter):
            return self._expand_parameter(part)
        if isinstance(part, Substitution):
            value = self._environment.run_substitution(part)
            return [
                FieldSegment(
                    value.text,
                    "quoted" if part.is_quoted or part.kind != "$" else "expanded",
                    value.sources,
                )
            ]
        assert isinstance(part, Arithmetic)
        self.invalidate_assigned_variables(self.expand_word(part.expression).text)
        return [FieldSegment(UNKNOWN, "quoted")]

    def _expand_parameter(self, part: Parameter) -> list[FieldSegment]:
        items, array_subscript = self._select_parameter_items(part)
        if part.operator.lstrip(":") in _CONDITIONAL_OPERATORS:
            if (segments := self._expand_conditional_operator(part, items)) is not None:
                return segments
        elif part.prefix == "#":
            text = join_strings(items).text
            length = AbstractString(UNKNOWN if UNKNOWN in text else str(len(text)))
            items, array_subscript = (count_items(items) if array_subscript else length,), ""
        elif part.operands:
            items = self._apply_operator(part, items, array_subscript)
        if not array_subscript or (array_subscript == "*" and part.is_quoted):
            items = (join_strings(items, self.separators[:1]),)
        segments = []
        for item in items:
            segments += [
                FIELD_BREAK,
                FieldSegment(item.text, "quoted" if part.is_quoted else "expanded", item.sources),
            ]
        return segments[1:]

    def _select_parameter_items(self, part: Parameter) -> tuple[tuple[AbstractString, ...], str]:
        """Return (items, subscript) for the parameter expansion `part`.

        The subscript is `@` or `*` if `part` selects a whole array, and otherwise an empty string.
        For `${!name[@]}`, the items are the array's keys.
        """
        variable = self._environment.get_variable(part.name)
        if part.index and part.index.source in ("@", "*"):
            if part.prefix != "!":
                return variable.items, part.index.source
            if not count_items(variable.items).is_known:
                return (AbstractString(),), part.index.source
            return tuple(map(AbstractString, variable.items_by_key)), part.index.source
        if part.name in ("@", "*"):
            return variable.items, part.name
        items = select_item_by_key(
            variable, self.expand_word(part.index).text if part.index else "0"
        )
        if part.prefix == "!":
            name = join_strings(items).text
            is_valid_name = name.isidentifier() or name.isdecimal()
            items = (
                self._environment.get_variable(name).items[:1]
                if is_valid_name
                else (AbstractString(),)
            )
        return items, ""

    def _expand_conditional_operator(
        self, part: Parameter, items: tuple[AbstractString, ...]
    ) -> list[FieldSegment] | None:
        """Return the segments that the `-`, `=`, `+` or `?` operator of `part` produces.

        Return None if the caller should use `items`, the parameter's own value.
        """
        text, operator, operand = join_strings(items).text, part.operator[-1], part.operands[0]
        is_unset = not items or (part.operator[0] == ":" and not text)
        is_unknown = bool(text) and not text.strip(UNKNOWN)
        if operator == "+":
            segments = [] if is_unset else self._expand_operand(operand)
            return segments or ([FieldSegment("", "quoted")] if part.is_quoted else [])
        if not (is_unset or is_unknown):
            return None
        # Expand the operand even for an unknown value, to analyze its substitutions.
        segments = self._expand_operand(operand)
        if is_unknown:
            return None
        if operator == "?":
            # The shell exits here, so no command receives an empty value.
            return [FieldSegment(UNKNOWN, "quoted")]
        if operator == "=" and part.name.isidentifier():
            self._environment.state = self._environment.state.assign_variable(
                part.name, join_segments(segments)
            )
        return segments or None

    def _expand_operand(self, operand: Word) -> list[FieldSegment]:
        segments = self._expand_parts(operand.parts)
        return [
            FieldSegment(segment.text, "expanded", segment.sources)
            if segment.kind == "bare"
            else segment
            for segment in segments
        ]

    def _apply_operator(
        self, part: Parameter, items: tuple[AbstractString, ...], array_subscript: str
    ) -> tuple[AbstractString, ...]:
        pattern, other_operands = (
            self.expand_pattern(part.operands[0]),
            [self.expand_word(operand) for operand in part.operands[1:]],
        )
        if array_subscript and part.operator == ":":
            indexed_items = (
                (*self._environment.get_variable("0").items, *items)
                if part.name in ("@", "*")
                else items
            )
            selected_items = apply_slice(indexed_items, pattern)
            if selected_items is not None and (selected_items or count_items(items).is_known):
                return tuple(selected_items)
            return (AbstractString(UNKNOWN, join_strings(items).sources),)
        operands = [pattern, *(operand.text for operand in other_operands)]
        return tuple(
            AbstractString(
                apply_text_operator(item.text, part.operator, operands, self._budget.text),
                join_strings([item, *other_operands]).sources,
            )
            for item in items or (() if array_subscript else (EMPTY,))
        )
