"""Evaluation of operators on abstract values."""

import operator
import posixpath
import re

from harnessd.inline import ir
from harnessd.inline.values import (
    ANY,
    MAX_ITEMS,
    MAX_TEXT_LENGTH,
    AbstractValue,
    LibraryObject,
    ListValue,
    ObjectValue,
    Scalar,
    StringValue,
    UnionValue,
    build_union,
    collect_origins,
    derive_unknown_value,
    evaluate_truth,
    find_known_text,
    get_text,
    join_values,
    list_alternatives,
)
from harnessd.model.values import UNKNOWN
lazy from harnessd.inline.interpreter import Interpreter

_COMPARISON_OPERATORS = {"<": operator.lt, ">": operator.gt, "<=": operator.le, ">=": operator.ge}
PERCENT_FIELD_PATTERN = re.compile(r"%(?:\((\w+)\))?[-+ #0-9.]*[a-zA-Z]")


def evaluate_operation(interpreter: Interpreter, node: ir.Op) -> AbstractValue:
    if node.operator in ("and", "or"):
        return _evaluate_short_circuit(interpreter, node)
    filter_count = len(interpreter.recorder.variable_filters)
    values = [interpreter.evaluate_node(operand) for operand in node.operands]
    if node.operator == "not":
        # A negated filter excludes some variables, but the others may still be secret.
        del interpreter.recorder.variable_filters[filter_count:]
        return build_boolean(None if (truth := evaluate_truth(values[0])) is None else not truth)
    for index, value in enumerate(values):
        if isinstance(value, UnionValue):
            preceding, following = values[:index], values[index + 1 :]
            return build_union(
                *(
                    _apply_operator(
                        interpreter, node.operator, [*preceding, alternative, *following]
                    )
                    for alternative in value.alternatives
                )
            )
    return _apply_operator(interpreter, node.operator, values)


def build_boolean(truth: bool | None) -> AbstractValue:
    """Return `truth` as a scalar, or an unknown value if it is None."""
    return ANY if truth is None else Scalar(truth)


def _evaluate_short_circuit(interpreter: Interpreter, node: ir.Op) -> AbstractValue:
    left_node, right_node = node.operands
    left = interpreter.evaluate_node(left_node)
    short_circuit_value = node.operator == "or"
    if (truth := evaluate_truth(left)) is not None:
        return left if truth == short_circuit_value else interpreter.evaluate_node(right_node)
    # The branch that skips the second operand evaluates to None, which is discarded.
    right = build_union(
        *(
            alternative
            for alternative in list_alternatives(
                interpreter.evaluate_node(ir.build_optional_branch(right_node))
            )
            if alternative != Scalar(None)
        )
    )
    if isinstance(right, Scalar) and evaluate_truth(right) == short_circuit_value:
        return right
    return build_union(left if short_circuit_value else ANY, right)


def _apply_operator(
    interpreter: Interpreter, symbol: str, values: list[AbstractValue]
) -> AbstractValue:
    match symbol, values:
        case "concat", _:
            return join_values(values)
        case "+", [ListValue() as left, ListValue() as right]:
            items = left.items + right.items
            return ListValue(
                items[:MAX_ITEMS], left.is_exact and right.is_exact and len(items) <= MAX_ITEMS
            )
        case "+", [ListValue() as left, right]:
            return ListValue([*left.items[:MAX_ITEMS], derive_unknown_value(right)], is_exact=False)
        case "+", [StringValue(role="path") as left, right] if (
            interpreter.library.language == "ruby"
        ):
            return join_paths([left, right])
        case ("+", [StringValue(), _]) | ("+", [_, StringValue()]):
            return join_values(values)
        case ("/", [StringValue(), StringValue()]):
            return join_paths(values)
        case "%", [StringValue() as template, arguments]:
            return format_template(
                PERCENT_FIELD_PATTERN,
                template,
                arguments.items if isinstance(arguments, ListValue) else [arguments],
                arguments,
            )
        case "==", [left, right]:
            return build_boolean(_evaluate_equality(left, right))
        case "in", [element, container]:
            return evaluate_membership(interpreter, container, element)
        case _, [Scalar(value=int(low)), Scalar(value=int(high))] if (
            symbol in _COMPARISON_OPERATORS
        ):
            return Scalar(_COMPARISON_OPERATORS[symbol](low, high))
    return (
        ANY
        if symbol == "test" or symbol in _COMPARISON_OPERATORS
        else derive_unknown_value(*values)
    )


def join_paths(components: list[AbstractValue]) -> StringValue:
    if len(components) == 1 and isinstance(component := components[0], StringValue):
        return StringValue(
            component.text or ".", component.origins, "path", component.file_selection
        )
    path = posixpath.join(*map(get_text, components)) if components else "."
    return StringValue(
        path if len(path) < MAX_TEXT_LENGTH else UNKNOWN, collect_origins(*components), "path"
    )


def format_template(
    field_pattern: re.Pattern[str],
    template: StringValue,
    positional: list[AbstractValue],
    named: AbstractValue,
) -> StringValue:
    """Substitute `positional` and `named` values into the fields of `template`.

    `field_pattern` matches a field, and captures its name or index as group 1.
    """
    remaining_values, parts = iter(positional), list[AbstractValue]()
    values_by_field = {str(index): value for index, value in enumerate(positional)}
    values_by_field |= named.members if isinstance(named, ObjectValue) else {}
    for index, part in enumerate(field_pattern.split(template.text)):
        if index % 2 == 0:
            parts.append(StringValue(part))
        else:
            parts.append(values_by_field.get(part, ANY) if part else next(remaining_values, ANY))
    return StringValue(join_values(parts).text, collect_origins(template, named, *positional))


def _evaluate_equality(left: AbstractValue, right: AbstractValue) -> bool | None:
    if isinstance(left, Scalar) and isinstance(right, Scalar):
        return left.value == right.value
    if (left_text := find_known_text(left)) is not None and (
        right_text := find_known_text(right)
    ) is not None:
        if "path" in (getattr(left, "role", ""), getattr(right, "role", "")):
            return posixpath.normpath(left_text) == posixpath.normpath(right_text)
        return left_text == right_text
    if Scalar(None) in (left, right) and (find_known_text(left) or find_known_text(right)):
        return False
    return None


def evaluate_membership(
    interpreter: Interpreter, container: AbstractValue, element: AbstractValue
) -> AbstractValue:
    """Evaluate `element in container`, and record tests on environment variable names."""
    if (
        isinstance(element, StringValue)
        and element.role == "variable_name"
        and isinstance(container, ListValue)
    ):
        interpreter.recorder.variable_filters += [get_text(item) for item in container.items]
    element_text = find_known_text(element)
    if element_text is None or isinstance(container, LibraryObject):
        return ANY
    if isinstance(container, ListValue):
        interpreter.consume_steps(len(container.items) // 20)
        comparisons = {
            _evaluate_equality(alternative, element)
            for item in container.items
            for alternative in list_alternatives(item)
        }
        return build_boolean(
            True in comparisons if container.is_exact and None not in comparisons else None
        )
    if isinstance(container, StringValue) and container.role == "variable_name":
        interpreter.recorder.variable_filters.append(element_text)
    return build_boolean(
        None
        if (container_text := find_known_text(container)) is None
        else element_text in container_text
    )
