"""Interpret a command once for each combination of the possible values of its variables."""

from collections.abc import Callable, Iterable, Iterator
from itertools import product

from harnessd.shell.interpreter.context import ExitStates, ShellContext, merge_exit_states
from harnessd.shell.limits import ITEM_COST, MAX_COMBINATIONS, AnalysisBudget
from harnessd.shell.state import ARGUMENTS, CWD, ShellState, ShellVariable
from harnessd.shell.syntax import nodes
from harnessd.shell.syntax.nodes import Node, Parameter, Word

_ASSUMED_UNSET = ShellVariable(())
_ALWAYS_SET_VARIABLES = frozenset({"HOME", "PWD", "TMPDIR", "IFS", "BASH_SOURCE"})


def run_for_each_state(
    node: Node,
    state: ShellState,
    context: ShellContext,
    budget: AnalysisBudget,
    run_node: Callable[[ShellState, ShellContext], ExitStates],
) -> ExitStates:
    """Call `run_node` for each combination of possible values of the variables in `node`.

    Return the merged exit states. A variable's values are not enumerated if the combination count
    would exceed MAX_COMBINATIONS. If an operand depends on an inherited variable, `run_node` is
    also called with that variable unset.
    """
    parameters = list(_iter_parameters(_list_expanded_words(node)))
    if not parameters and CWD not in state.choices:
        return run_node(state, context)
    budget.text.consume_units(ITEM_COST * len(parameters))
    defaulted_names = [
        parameter.name
        for parameter in parameters
        if _depends_on_inherited_variable(parameter, state)
    ]
    names, combination_count = [], 1
    for name in dict.fromkeys([CWD, *(_get_variable_name(parameter) for parameter in parameters)]):
        if (
            name in state.choices
            and combination_count * len(state.choices[name]) <= MAX_COMBINATIONS
        ):
            combination_count *= len(state.choices[name])
            names.append(name)
    if not names and not defaulted_names:
        return run_node(state, context)
    states = [
        _set_variables(state, zip(names, values, strict=True))
        for values in product(*map(state.get_possible_values, names))
    ]
    results = [run_node(split_state, context.derive_branch_context()) for split_state in states]
    for split_state in states if defaulted_names else ():
        exit_states = run_node(
            _set_variables(split_state, ((name, _ASSUMED_UNSET) for name in defaulted_names)),
            context.derive_branch_context(),
        )
        results.append(
            ExitStates(
                *(
                    _restore_inherited_variables(end_state, defaulted_names)
                    for end_state in (
                        exit_states.success,
                        exit_states.failure,
                        exit_states.unlikely_failure,
                    )
                )
            )
        )
    return merge_exit_states(results)


def _set_variables(
    state: ShellState, variables: Iterable[tuple[str, ShellVariable | None]]
) -> ShellState:
    for name, variable in variables:
        state = state.set_variable(name, variable)
    return state


def _restore_inherited_variables(state: ShellState | None, names: list[str]) -> ShellState | None:
    return state and _set_variables(
        state, ((name, None) for name in names if state.variables.get(name) is _ASSUMED_UNSET)
    )


def _depends_on_inherited_variable(parameter: Parameter, state: ShellState) -> bool:
    """Return whether `parameter` applies `-`, `=` or `+` to an inherited variable.

    The operand must be non-empty, and the variable neither in `state` nor always set.
    `${name:-default}` is then either unknown or the default, and `${name:+…}` may be empty.
    """
    name = parameter.name
    has_default = parameter.operator.lstrip(":") in ("-", "=", "+") and bool(
        parameter.operands[0].parts
    )
    return (
        has_default
        and name.isidentifier()
        and name not in state.variables
        and name not in _ALWAYS_SET_VARIABLES
    )


def _get_variable_name(parameter: Parameter) -> str:
    return ARGUMENTS if parameter.name.isdigit() or parameter.name in "*#" else parameter.name


def _list_expanded_words(node: Node) -> list[Word]:
    """Return the words that `node` itself expands, excluding those of nested commands."""
    if isinstance(node, nodes.SimpleCommand):
        words = [redirect.target for redirect in node.redirects]
        for word in (*node.assignments, *node.words):
            if isinstance(word, Word):
                words.append(word)
            else:
                words += word.value if isinstance(word.value, tuple) else (word.value,)
                words += [Word((Parameter(word.name),))] if word.is_append else []
        return words
    if isinstance(node, nodes.Redirected):
        return [redirect.target for redirect in node.redirects]
    if isinstance(node, nodes.Test | nodes.For):
        return list(node.words)
    return [node.word] if isinstance(node, nodes.Case) else []


def _iter_parameters(words: Iterable[Word]) -> Iterator[Parameter]:
    for word in words:
        for part in word.parts if word.literal is None else ():
            if isinstance(part, Parameter):
                yield part
                yield from _iter_parameters(part.operands)
            elif isinstance(part, nodes.Substitution):
                yield from _iter_parameters(_list_expanded_words(part.body))
