"""Compiles a `find` expression into a predicate over one file."""

import fnmatch
import math
import posixpath
import re
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from harnessd.model.filesystem import FileKind, LimitExceededError
from harnessd.model.values import UNKNOWN, AbstractString
from harnessd.programs.context import CommandContext
from harnessd.programs.local.regex_translation import is_cheap_regex, translate_regex

_TYPE_LETTER_BY_KIND = {"file": "f", "directory": "d", "link": "l"}
_ALWAYS_TRUE_PRIMARIES = {
    "-true",
    "-depth",
    "-d",
    "-xdev",
    "-mount",
    "-follow",
    "-daystart",
    "-noleaf",
    "-ignore_readdir_race",
    "-quit",
}
_PRIMARIES_WITHOUT_VALUE = {
    "-readable",
    "-writable",
    "-executable",
    "-nouser",
    "-nogroup",
    "-false",
}
_ACTION_BY_PRINTF_FORMAT = {r"%p\n": "-print", r"%p\0": "-print0"}
_SIZE_PATTERN = re.compile(r"([+-]?)(\d{1,15})([bcwkMG]?)")
_BYTES_BY_UNIT = {"": 512, "b": 512, "c": 1, "w": 2, "k": 1 << 10, "M": 1 << 20, "G": 1 << 30}
_MAX_NESTING_DEPTH = 50
_UNLIMITED_DEPTH = 1000


@dataclass(slots=True)
class FindEntry:
    name: str  # as find prints it
    path: str
    kind: FileKind
    is_pruned: bool = False


@dataclass(slots=True)
class FindAction:
    """An action of the expression, and the names of the files that it applies to."""

    verb: str
    argv: list[AbstractString] = field(default_factory=list)
    matched_names: list[str] = field(default_factory=list)


# Takes an entry and whether the predicate is evaluated unconditionally. Returns None for "may
# match", since age and owner are not looked up.
type FindPredicate = Callable[[FindEntry, bool], bool | None]


def _combine_predicates(
    predicates: list[FindPredicate], short_circuit_value: bool
) -> FindPredicate:
    """Return the OR of `predicates` if `short_circuit_value` is True, otherwise their AND."""

    def evaluate_predicates(entry: FindEntry, is_unconditional: bool) -> bool | None:
        result: bool | None = not short_circuit_value
        for predicate in predicates:
            is_match = predicate(entry, is_unconditional and result is not None)
            if is_match is short_circuit_value:
                return short_circuit_value
            result = None if is_match is None else result
        return result

    return predicates[0] if len(predicates) == 1 else evaluate_predicates


def _prune_entry(entry: FindEntry, is_unconditional: bool) -> bool:
    entry.is_pruned |= is_unconditional
    return True


class FindExpression:
    def __init__(self, context: CommandContext, argv: Sequence[AbstractString]) -> None:
        self._context, self._tokens = context, deque(argv)
        self.actions: list[FindAction] = []
        self.depths = {"-mindepth": 0, "-maxdepth": _UNLIMITED_DEPTH}
        self.globs: list[str] = []  # from `-name` tests that are not negated
        self.matches_only_empty = False
        self.is_selective = False  # whether the expression may exclude a file
        self.predicate = self._parse_alternatives(0)
        self.is_selective |= (
            self.depths["-mindepth"] > 0 or self.depths["-maxdepth"] < _UNLIMITED_DEPTH
        )
        if not self.actions:
            self.predicate = _combine_predicates(
                [self.predicate, self._parse_action("-print")], False
            )

    def _pop_token(self) -> str:
        return self._tokens.popleft().text if self._tokens else ""

    def _parse_alternatives(self, depth: int, is_negated: bool = False) -> FindPredicate:
        groups: list[list[FindPredicate]] = [[]]
        while self._tokens and (token := self._pop_token()) != ")":
            if token in ("-o", "-or"):
                groups.append([])
            elif token not in ("-a", "-and", ","):
                groups[-1].append(self._parse_term(token, depth, is_negated))
        return _combine_predicates([_combine_predicates(group, False) for group in groups], True)

    def _parse_term(self, token: str, depth: int, is_negated: bool) -> FindPredicate:
        if depth > _MAX_NESTING_DEPTH:
            raise LimitExceededError(
                f"a find expression nested more than {_MAX_NESTING_DEPTH} deep"
            )
        if token in ("!", "-not"):
            operand = self._parse_term(self._pop_token(), depth + 1, not is_negated)
            return lambda entry, is_unconditional: (
                None if (is_match := operand(entry, is_unconditional)) is None else not is_match
            )
        if token == "(":
            return self._parse_alternatives(depth + 1, is_negated)
        if token in ("-delete", "-ls", "-exec", "-execdir", "-ok", "-okdir") or token.startswith(
            ("-print", "-fprint", "-fls")
        ):
            return self._parse_action(token)
        if token in self.depths or token in _ALWAYS_TRUE_PRIMARIES or token == "-regextype":
            if token not in _ALWAYS_TRUE_PRIMARIES and (value := self._pop_token()).isdecimal():
                self.depths[token] = int(value[:9])
            return lambda entry, is_unconditional: True
        self.is_selective |= (
            is_negated or token != "-type" or not self._tokens or self._tokens[0].text != "f"
        )
        if token == "-prune":
            return _prune_entry
        if token == "-empty":
            self.matches_only_empty = not is_negated
            return self._is_entry_empty
        return self._build_predicate(
            token,
            ""
            if token in _PRIMARIES_WITHOUT_VALUE or not token.startswith("-")
            else self._pop_token(),
            is_negated,
        )

    def _build_predicate(self, token: str, value: str, is_negated: bool) -> FindPredicate:
        regex_flags = re.IGNORECASE if token.startswith("-i") else re.NOFLAG
        if UNKNOWN in value:
            return lambda entry, is_unconditional: None
        if token in ("-name", "-iname"):
            self.globs += [] if is_negated else [value]
            match_name = re.compile(fnmatch.translate(value), regex_flags).match
            return lambda entry, is_unconditional: bool(
                match_name(posixpath.basename(entry.name.rstrip("/")))
            )
        if token in ("-path", "-ipath", "-wholename", "-iwholename"):
            match_path = re.compile(fnmatch.translate(value), regex_flags).match
            return lambda entry, is_unconditional: bool(match_path(entry.name))
        if token in ("-regex", "-iregex"):
            expression = translate_regex(value, "basic" if "\\(" in value else "extended")
            if expression and is_cheap_regex(expression):
                match_regex = re.compile(expression, regex_flags).fullmatch
                return lambda entry, is_unconditional: bool(match_regex(entry.name))
        if token == "-size" and (size_match := _SIZE_PATTERN.fullmatch(value)):
            return lambda entry, is_unconditional: self._matches_size(entry, size_match)
        if token == "-type":
            return lambda entry, is_unconditional: (
                _TYPE_LETTER_BY_KIND.get(entry.kind, "s") in value
            )
        return lambda entry, is_unconditional: None

    def _matches_size(self, entry: FindEntry, size_match: re.Match[str]) -> bool | None:
        if entry.kind != "file":  # a link or a directory has a small nonzero size
            return None if size_match[1] == "-" or size_match[0] == "+0" else False
        if (size := self._context.filesystem.get_size(entry.path)) is None:
            return None
        excess = math.ceil(size / _BYTES_BY_UNIT[size_match[3]]) - int(size_match[2])
        return {"+": excess > 0, "-": excess < 0, "": excess == 0}[size_match[1]]

    def _is_entry_empty(self, entry: FindEntry, is_unconditional: bool) -> bool:
        if entry.kind == "directory":
            return not self._context.filesystem.list_names(entry.path)
        return (
            entry.kind == "file"
            and (self._context.filesystem.read_content(entry.path) or AbstractString()).text == ""
        )

    def _parse_action(self, verb: str) -> FindPredicate:
        action = FindAction(verb)
        self.actions.append(action)
        if runs_command := verb.startswith(("-exec", "-ok")):
            while self._tokens and self._tokens[0].text != ";":
                if self._tokens[0].text == "+" and action.argv and action.argv[-1].text == "{}":
                    break
                action.argv.append(self._tokens.popleft())
            self._pop_token()
        else:
            action.argv = [
                AbstractString(self._pop_token())
                for _ in range(verb.startswith("-f") + verb.endswith("printf"))
            ]

        if verb == "-printf" and action.argv[0].text in _ACTION_BY_PRINTF_FORMAT:
            action.verb = _ACTION_BY_PRINTF_FORMAT[action.argv[0].text]

        def record_match(entry: FindEntry, is_unconditional: bool) -> bool | None:
            action.matched_names.append(entry.name)
            return None if runs_command else True

        return record_match
