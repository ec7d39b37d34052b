"""Interpret loops: per iteration if the list or input is known, and otherwise by widening."""

from itertools import count

from msgspec.structs import replace

from harnessd.model.values import UNKNOWN, AbstractString
from harnessd.shell.interpreter.context import (
    ExitStates,
    InputStream,
    InterpreterProtocol,
    LoopFrame,
    ShellContext,
    build_exit_states,
)
from harnessd.shell.interpreter.invocation import ShellInvocation
from harnessd.shell.limits import MAX_ITERATIONS, MAX_LOOP_NUMBERS
from harnessd.shell.state import ShellState, merge_states
from harnessd.shell.syntax.nodes import For, Node, While


def run_for(node: For, invocation: ShellInvocation) -> ExitStates:
    interpreter, items = invocation.interpreter, invocation.expander.expand_fields(node.words)
    if sources := [source for item in items for source in item.sources]:
        interpreter.visitor.record_sink(
            sources, "use", invocation.context.site, invocation.step_index
        )
    if len(items) > MAX_LOOP_NUMBERS and all(item.text.isdecimal() for item in items):
        items = [*items[:2], AbstractString()]
    loop = LoopFrame(invocation.context.loop)
    context = replace(invocation.context.derive_non_final_context(), loop=loop)
    state: ShellState | None = invocation.state
    for item in items:
        if state is None:
            break
        name = node.name if node.name.isidentifier() else "REPLY"
        start_state = state.assign_variable(name, item)
        if item.is_known:
            state = _run_iteration(
                interpreter,
                node.body,
                start_state,
                context.derive_branch_context() if loop.breaks else context,
            )
            continue
        # An unknown item represents any number of items.
        end_state = (
            merge_states(
                start_state,
                _run_iteration(
                    interpreter, node.body, start_state, context.derive_branch_context()
                ),
            )
            or start_state
        )
        state = merge_states(state, end_state)
        if (widened_state := end_state.widen_changed_variables(start_state)) is not end_state:
            state = merge_states(
                widened_state,
                _run_iteration(
                    interpreter, node.body, widened_state, context.derive_branch_context()
                ),
            )
    invocation.flush_redirects()
    return _build_loop_exit_states(state, loop)


def run_while(
    node: While, state: ShellState, context: ShellContext, interpreter: InterpreterProtocol
) -> ExitStates:
    loop = LoopFrame(context.loop)
    context = replace(context.derive_non_final_context(), loop=loop)
    end_states: list[ShellState | None] = []
    is_final_iteration = False
    for iteration_count in count(1):
        exit_states, input_stream = _run_condition(interpreter, node.condition, state, context)
        end_states.append(exit_states.any_failure)
        if exit_states.success is None:
            break
        if exit_states.any_failure or loop.breaks:
            context = context.derive_branch_context()
        # Do not also pass the input that the condition reads to each program in the body.
        body_context = (
            replace(context, stdin=None)
            if input_stream and input_stream is context.stdin
            else context
        )
        next_state = _run_iteration(interpreter, node.body, exit_states.success, body_context)
        if next_state is None:
            break
        if is_final_iteration or (
            input_stream
            and not input_stream.value.is_known
            and input_stream.offset >= len(input_stream.value.text)
        ):
            end_states.append(next_state.widen_changed_variables(exit_states.success))
            break
        has_more_input = input_stream is not None and (
            input_stream.offset < len(input_stream.value.text) or not exit_states.any_failure
        )
        if iteration_count < MAX_ITERATIONS and (
            has_more_input or len(next_state.arguments) < len(state.arguments)
        ):
            state = next_state
            continue
        if input_stream:
            input_stream.value, input_stream.offset = (
                AbstractString(UNKNOWN, input_stream.value.sources),
                0,
            )
        state, is_final_iteration = next_state.widen_changed_variables(exit_states.success), True
        if state is next_state and not input_stream:
            end_states.append(next_state)  # the condition's result may change in a later iteration
            break
    return _build_loop_exit_states(merge_states(*end_states), loop)


def _run_condition(
    interpreter: InterpreterProtocol, condition: Node, state: ShellState, context: ShellContext
) -> tuple[ExitStates, InputStream | None]:
    """Interpret `condition`. Return its exit states and the input that it read, if any."""
    interpreter.last_read = None
    return interpreter.run_node(
        condition, state, context.derive_condition_context()
    ), interpreter.last_read


def _run_iteration(
    interpreter: InterpreterProtocol, body: Node, state: ShellState, context: ShellContext
) -> ShellState | None:
    assert context.loop
    exit_states = interpreter.run_node(body, state, context)
    continue_states, context.loop.continues = context.loop.continues, []
    return merge_states(exit_states.next_state, *continue_states)


def _build_loop_exit_states(state: ShellState | None, loop: LoopFrame) -> ExitStates:
    end_state = merge_states(state, *loop.breaks)
    return build_exit_states(end_state, None) if end_state else ExitStates()
