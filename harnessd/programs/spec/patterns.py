"""The left side of a rule: a pattern over a command's operands, options and environment."""

import fnmatch
import re
from collections.abc import Callable, Sequence

from harnessd.programs.context import CommandContext

type Matcher = Callable[[str], object]
type Condition = Callable[[CommandContext], bool]


def build_glob_matcher(alternatives: str, flags: int = 0) -> Matcher:
    """Return a function that tests a string against the globs in `alternatives`, as in `a|b*`."""
    globs = alternatives.split("|")
    if not flags and not any(character in alternatives for character in "*?["):
        return frozenset(globs).__contains__
    return re.compile("|".join(map(fnmatch.translate, globs)), flags).match


def _compile_condition(token: str) -> Condition:
    if token == "!":
        raise ValueError("`!` must directly precede the pattern token that it negates")
    if token.startswith("!"):
        negated_condition = _compile_condition(token[1:])
        return lambda context: not negated_condition(context)
    if token == "<":
        return lambda context: context.command.stdin is not None
    subject, equals, values = token.partition("=")
    matcher = (
        build_glob_matcher(values if equals else "*", re.IGNORECASE) if token[0] in "-$" else None
    )
    if matcher and token[0] == "-":
        names = subject.split("|")
        return lambda context: any(map(matcher, context.args.list_option_texts(*names)))
    if matcher:
        return lambda context: (
            subject[1:] in context.command.env
            and bool(matcher(context.command.env[subject[1:]].text))
        )
    if token.startswith("exists:"):
        return lambda context: (
            context.get_kind(context.resolve_path(token.removeprefix("exists:"))) != "missing"
        )
    operand_matcher = build_glob_matcher(token)
    return lambda context: any(map(operand_matcher, context.args.operand_texts))


class RulePattern:
    def __init__(self, text: str) -> None:
        self._operand_matchers: list[Matcher | None] = []  # None skips any number of operands
        self._conditions: list[Condition] = []
        self._is_end_anchored = False
        for token in text.split():
            if token == "$":
                self._is_end_anchored = True
            elif token == "...":
                self._operand_matchers.append(None)
            elif token[0] in "-!$<" or token.startswith("exists:"):
                self._conditions.append(_compile_condition(token))
            else:
                self._operand_matchers.append(build_glob_matcher(token))

    def match_command(self, context: CommandContext, operands: Sequence[str]) -> int | None:
        """Return how many `operands` the pattern consumes, or None if it does not match."""
        consumed_count = self._match_operands(0, operands, 0)
        return (
            consumed_count
            if consumed_count is not None
            and all(condition(context) for condition in self._conditions)
            else None
        )

    def _match_operands(
        self, matcher_index: int, operands: Sequence[str], operand_index: int
    ) -> int | None:
        if matcher_index == len(self._operand_matchers):
            return (
                None if self._is_end_anchored and operand_index < len(operands) else operand_index
            )
        matcher = self._operand_matchers[matcher_index]
        if matcher:
            return (
                self._match_operands(matcher_index + 1, operands, operand_index + 1)
                if operand_index < len(operands) and matcher(operands[operand_index])
                else None
            )
        ends = (
            self._match_operands(matcher_index + 1, operands, start)
            for start in range(operand_index, len(operands) + 1)
        )
        return next((end for end in ends if end is not None), None)
