"""Evaluate `test`, `[` and `[[` statically. A result of None means unknown."""

import operator
import re
from collections.abc import Callable
from itertools import accumulate

from harnessd.model.values import UNKNOWN
from harnessd.shell.expansion.globs import build_glob_matcher, escape_glob
from harnessd.shell.interpreter.invocation import ShellInvocation
from harnessd.shell.limits import MAX_NESTING
from harnessd.shell.syntax.nodes import Test

_FILE_KINDS_BY_FLAG = {"-f": "file", "-d": "directory", "-L": "link", "-h": "link"}
_FILE_TEST_FLAGS = frozenset({"-e", "-s", "-r", "-w", "-x", "-S", "-p", *_FILE_KINDS_BY_FLAG})
_COMPARISONS: dict[str, Callable[[int, int], bool]] = {
    f"-{name}": getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")
}
_EQUALITY_OPERATORS = ("=", "==", "!=")
_INTEGER_PATTERN = re.compile(r"-?(?:0|[1-9]\d{0,17})")


def evaluate_double_brackets(test: Test, invocation: ShellInvocation) -> bool | None:
    """Return the result of the `[[ … ]]` command `test`, or None if it is unknown."""
    words: list[str] = []
    for word in test.words:
        is_pattern = bool(words) and words[-1] in _EQUALITY_OPERATORS
        words.append(
            invocation.expander.expand_pattern(word)
            if is_pattern
            else invocation.expander.expand_word(word).text
        )
    return _evaluate_expression(words, invocation, "&&", "||")


def evaluate_single_brackets(words: list[str], invocation: ShellInvocation) -> bool | None:
    """Return the result of `test` or `[` with the arguments `words`, or None if it is unknown."""
    words = [
        escape_glob(word) if index and words[index - 1] in _EQUALITY_OPERATORS else word
        for index, word in enumerate(words)
    ]
    return _evaluate_expression(words, invocation, "-a", "-o")


def _evaluate_expression(
    words: list[str], invocation: ShellInvocation, and_operator: str, or_operator: str
) -> bool | None:
    if len(words) > MAX_NESTING:
        return None
    depths = list(accumulate((word == "(") - (word == ")") for word in words))
    for logical_operator, short_circuit_result in ((or_operator, True), (and_operator, False)):
        if index := next(
            (
                index
                for index in range(1, len(words) - 1)
                if words[index] == logical_operator and not depths[index]
            ),
            0,
        ):
            results = [
                _evaluate_expression(operand, invocation, and_operator, or_operator)
                for operand in (words[:index], words[index + 1 :])
            ]
            return (
                short_circuit_result
                if short_circuit_result in results
                else None
                if None in results
                else not short_circuit_result
            )
    match words:
        case ["!", "(", *_]:
            return _negate_result(
                _evaluate_expression(words[1:], invocation, and_operator, or_operator)
            )
        case ["(", *inner, ")"]:
            return _evaluate_expression(inner, invocation, and_operator, or_operator)
    return _evaluate_primary(words, invocation)


def _evaluate_primary(words: list[str], invocation: ShellInvocation) -> bool | None:
    match words:
        case []:
            return False
        case [text] | ["-n", text]:
            return None if text and not text.strip(UNKNOWN) else bool(text)
        case ["-z", text]:
            return _negate_result(_evaluate_primary([text], invocation))
        case [left, "=" | "==" | "!=" as comparison, right]:
            matcher = build_glob_matcher(right)
            return (
                None
                if matcher is None or UNKNOWN in left
                else bool(matcher(left)) != (comparison == "!=")
            )
        case ["!", *rest]:
            return _negate_result(_evaluate_primary(rest, invocation))
        case [flag, name] if flag in _FILE_TEST_FLAGS:
            return _evaluate_file_test(flag, name, invocation) if name else False
        case [left, comparison, right] if (
            comparison in _COMPARISONS
            and _INTEGER_PATTERN.fullmatch(left)
            and _INTEGER_PATTERN.fullmatch(right)
        ):
            return _COMPARISONS[comparison](int(left), int(right))
    return None


def _negate_result(result: bool | None) -> bool | None:
    return None if result is None else not result


def _evaluate_file_test(flag: str, name: str, invocation: ShellInvocation) -> bool | None:
    expected_kind = _FILE_KINDS_BY_FLAG.get(flag)
    kind = invocation.visitor.get_known_file_kind(
        invocation.resolve_path(name), invocation.context.site, follow_links=expected_kind != "link"
    )
    if kind is None:
        return None
    if kind == "missing" or expected_kind:
        return kind == expected_kind
    if flag == "-s" and (
        content := invocation.visitor.filesystem.read_content(invocation.resolve_path(name))
    ):
        invocation.budget.text.consume_units(len(content.text))
        return True if content.text.strip(UNKNOWN) else None
    return True if flag in ("-e", "-r") else None
