"""Interpret calls of shell functions and aliases."""

from msgspec.structs import replace

from harnessd.model.effects import ForbiddenEffect
from harnessd.model.values import AbstractString
from harnessd.shell.interpreter.context import (
    CallFrame,
    CallSite,
    ExitStates,
    build_exit_states,
    merge_exit_states,
)
from harnessd.shell.interpreter.invocation import ShellInvocation
from harnessd.shell.limits import MAX_NESTING, MAX_RECURSION, increment_depth
from harnessd.shell.state import ARGUMENTS, FunctionDefinition, ShellState, ShellVariable
from harnessd.shell.syntax import nodes
from harnessd.shell.syntax.nodes import Node


def call_function(
    name: str,
    definition: FunctionDefinition,
    arguments: list[AbstractString],
    invocation: ShellInvocation,
) -> ExitStates:
    context, initial_state = invocation.context, invocation.state
    if _is_fork_bomb(definition.body, name):
        invocation.visitor.report_effect(
            ForbiddenEffect("fork_bomb", "start a fork bomb"), context.site, invocation.step_index
        )
        return build_exit_states(initial_state, None)
    if context.site.call_stack.count(name) >= MAX_RECURSION:
        return build_exit_states(initial_state, None)
    site = context.site
    site = replace(site, parent_index=invocation.step_index, file=definition.file, is_sourced=False)
    site = replace(site, depth=increment_depth(site.depth), call_stack=(*site.call_stack, name))
    frame = CallFrame(is_function=True, shadowed={ARGUMENTS: initial_state})
    state = initial_state.set_variable(ARGUMENTS, ShellVariable(tuple(arguments)))
    results = []
    with invocation.visitor.limit_script_steps(site, invocation.step_index):
        exit_states = invocation.interpreter.run_node(
            definition.body, state, replace(context, site=site, frame=frame, loop=None)
        )
        results = [exit_states, *frame.returns]
    return (
        restore_variables(merge_exit_states(results), frame.shadowed)
        if results
        else build_exit_states(initial_state, None)
    )


def call_alias(
    name: str, text: AbstractString, arguments: list[AbstractString], invocation: ShellInvocation
) -> ExitStates:
    initial_state, results = invocation.state, []

    def interpret_tree(node: Node, site: CallSite) -> None:
        context = replace(
            invocation.context, site=replace(site, call_stack=(*site.call_stack, f"alias {name}"))
        )
        results.append(
            invocation.interpreter.run_node(
                node,
                initial_state.set_variable(ARGUMENTS, ShellVariable(tuple(arguments))),
                context,
            )
        )

    code = AbstractString(text.text + ' "$@"', text.sources)
    invocation.visitor.analyze_shell_code(
        code, invocation.context.site, invocation.step_index, interpret_tree
    )
    return (
        restore_variables(results[0], {ARGUMENTS: initial_state})
        if results
        else build_exit_states(initial_state, None)
    )


def restore_variables(exit_states: ExitStates, shadowed: dict[str, ShellState]) -> ExitStates:
    """Return `exit_states` with each name in `shadowed` restored from its earlier state."""
    restored_states: dict[ShellState | None, ShellState | None] = {None: None}
    for end_state in {exit_states.success, exit_states.failure, exit_states.unlikely_failure}:
        if (state := end_state) is not None:
            for name, earlier_state in shadowed.items():
                state = state.restore_variable(name, earlier_state)
            restored_states[end_state] = state
    return ExitStates(
        restored_states[exit_states.success],
        restored_states[exit_states.failure],
        restored_states[exit_states.unlikely_failure],
    )


def _is_fork_bomb(node: Node, name: str, is_forked: bool = False) -> bool:
    """Return whether `node` unconditionally calls the function `name` in another process."""
    match node:
        case nodes.SimpleCommand(words=[nodes.Word(literal=literal), *_]):
            return is_forked and literal == name
        case nodes.Pipeline(commands):
            return any(_is_fork_bomb(command, name, is_forked=True) for command in commands)
        case nodes.Subshell(body, is_background):
            return _is_fork_bomb(body, name, is_forked or is_background)
        case nodes.Redirected(body):
            return _is_fork_bomb(body, name, is_forked)
        case nodes.Sequence(commands):
            for command in commands[:MAX_NESTING]:
                if _is_fork_bomb(command, name, is_forked):
                    return True
                # A conditional may contain the base case of the recursion.
                if isinstance(command, nodes.Chain | nodes.If | nodes.Case):
                    break
    return False
