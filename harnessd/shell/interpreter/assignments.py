"""Assignments, and the builtins that declare, list and unset variables."""

import re

from msgspec import Struct

from harnessd.model.values import (
    EMPTY,
    UNKNOWN,
    AbstractString,
    TaintSource,
    collect_sources,
    join_strings,
)
from harnessd.shell.interpreter.context import ExitStates
from harnessd.shell.interpreter.invocation import ShellInvocation
from harnessd.shell.limits import ITEM_COST
from harnessd.shell.state import UNSET, ShellState, ShellVariable
from harnessd.shell.syntax.nodes import Assignment, Text, Word

ENVIRONMENT = AbstractString(UNKNOWN, (TaintSource("environment"),))
_DECLARATION_PATTERN = re.compile(r"([A-Za-z_]\w*)(?:=(.*))?", re.S | re.A)


class Binding(Struct, frozen=True):
    """An assignment with its words expanded."""

    name: str
    items: tuple[AbstractString, ...]
    keys: tuple[str, ...] = ()


def expand_assignment(assignment: Assignment, invocation: ShellInvocation) -> Binding:
    """Return a Binding with the variable's complete value after `assignment`.

    The binding is not applied to the shell state.
    """
    name, value_node = assignment.name, assignment.value
    previous = invocation.get_variable(name)
    if isinstance(value_node, tuple):
        if name not in invocation.state.variables or not assignment.is_append:
            previous = UNSET
        return _build_array_binding(name, previous, value_node, invocation)
    value = invocation.expander.expand_word(value_node, is_assignment=True)
    if invocation.file and invocation.context.site.is_sourced:
        # A value that a sourced file assigns is tainted by that file.
        value = AbstractString(
            value.text,
            collect_sources([value, AbstractString("", (TaintSource("file", invocation.file),))]),
        )
    if assignment.index is None and len(previous.items) < 2 and not previous.keys:
        return Binding(
            name, (join_strings([*previous.items, value], "") if assignment.is_append else value,)
        )
    items_by_key = previous.items_by_key if name in invocation.state.variables else {}
    key = invocation.expander.expand_word(assignment.index).text if assignment.index else "0"
    return _build_keyed_binding(
        name,
        items_by_key,
        key,
        join_strings([items_by_key.get(key, EMPTY), value], "") if assignment.is_append else value,
    )


def _build_keyed_binding(
    name: str, items_by_key: dict[str, AbstractString], key: str, value: AbstractString
) -> Binding:
    items_by_key[key + str(len(items_by_key)) * (UNKNOWN in key)] = value
    return Binding(name, tuple(items_by_key.values()), tuple(items_by_key))


def _build_array_binding(
    name: str, previous: ShellVariable, words: tuple[Word, ...], invocation: ShellInvocation
) -> Binding:
    items_by_key = previous.items_by_key
    has_keys = bool(previous.keys)
    for word in words:
        first_part = word.parts[0] if word.parts else None
        if (
            isinstance(first_part, Text)
            and not first_part.is_quoted
            and first_part.text.startswith("[")
            and "]=" in word.source
        ):
            pair = invocation.expander.expand_word(word)
            key, _, text = pair.text[1:].partition("]=")
            items_by_key[key], has_keys = AbstractString(text, pair.sources), True
        else:
            for value in invocation.expander.expand_fields([word]):
                items_by_key[str(len(items_by_key))] = value
    invocation.budget.text.consume_units(ITEM_COST * len(items_by_key))
    return Binding(name, tuple(items_by_key.values()), tuple(items_by_key) if has_keys else ())


def apply_binding(binding: Binding, state: ShellState, should_export: bool = False) -> ShellState:
    return state.assign_variable(
        binding.name, *binding.items, keys=binding.keys, should_export=should_export
    )


def run_declare(
    command: str, arguments: list[AbstractString | Binding], invocation: ShellInvocation
) -> ExitStates:
    """Interpret `command`, which is `export`, `local`, `declare`, `typeset` or `readonly`."""
    flags = "".join(
        argument.text[1:]
        for argument in arguments
        if isinstance(argument, AbstractString) and argument.text.startswith("-")
    )
    operands = [
        argument
        for argument in arguments
        if isinstance(argument, Binding) or not argument.text.startswith(("-", "+"))
    ]
    if "f" in flags.lower():
        functions = invocation.state.functions
        if command == "export" or "x" in flags:
            names = (argument.text for argument in operands if isinstance(argument, AbstractString))
            invocation.visitor.exported_functions.update(
                {name: functions[name] for name in names if name in functions}
            )
        return ExitStates(invocation.state, invocation.state)
    if not operands and not invocation.has_substitution and command != "local":
        invocation.write_stdout(ENVIRONMENT)
    for argument in operands:
        if isinstance(argument, Binding):
            _declare_variable(command, flags, argument.name, argument, invocation)
        elif match := _DECLARATION_PATTERN.fullmatch(argument.text):
            binding = (
                None
                if match[2] is None
                else Binding(match[1], (AbstractString(match[2], argument.sources),))
            )
            _declare_variable(command, flags, match[1], binding, invocation)
    return ExitStates(invocation.state)


def _declare_variable(
    command: str, flags: str, name: str, binding: Binding | None, invocation: ShellInvocation
) -> None:
    state, frame = invocation.state, invocation.context.frame
    if "p" in flags and binding is None:
        invocation.write_stdout(
            AbstractString(UNKNOWN, collect_sources(invocation.get_variable(name).items))
        )
        return
    if (
        frame
        and frame.is_function
        and command in ("local", "declare", "typeset")
        and "g" not in flags
    ):
        if name not in frame.shadowed:
            frame.shadowed[name] = state
            state = state.set_variable(name, UNSET)
    elif "a" in flags.lower() and name not in state.variables:
        state = state.set_variable(name, UNSET)
    should_export = "x" in flags or (command == "export" and "n" not in flags)
    if binding and command != "export" and set(flags) & set("niul"):
        # These attributes make the shell transform the value.
        binding = Binding(name, (AbstractString(UNKNOWN, collect_sources(binding.items)),))
    if binding:
        state = apply_binding(binding, state, should_export)
    elif (
        (should_export or command == "export")
        and (variable := state.variables.get(name))
        and name not in state.choices
    ):
        state = state.set_variable(
            name, ShellVariable(variable.items, variable.keys, should_export)
        )
    invocation.state = state


def run_unset(arguments: list[AbstractString], invocation: ShellInvocation) -> ExitStates:
    state = invocation.state
    names = [argument.text for argument in arguments]
    for name in names:
        if "-f" in names:
            state = state.define_function(name, None) if name in state.functions else state
        elif name.isidentifier():
            state = state.set_variable(name, UNSET)
    return ExitStates(state)
