"""Interpret command lists, `if` and `case`. Unreachable branches are skipped."""

from msgspec.structs import replace

from harnessd.shell.expansion.globs import build_glob_matcher
from harnessd.shell.interpreter.context import (
    ExitStates,
    InterpreterProtocol,
    ShellContext,
    build_exit_states,
    merge_exit_states,
)
from harnessd.shell.interpreter.invocation import ShellInvocation
from harnessd.shell.limits import MAX_MATCH_LENGTH
from harnessd.shell.state import ShellState, merge_states
from harnessd.shell.syntax import nodes


def run_sequence(
    node: nodes.Sequence, state: ShellState, context: ShellContext, interpreter: InterpreterProtocol
) -> ExitStates:
    exit_states, early_exit_count = ExitStates(state), context.early_exit_count
    for position, command in enumerate(node.commands, 1):
        if (current_state := exit_states.next_state) is None:
            break
        if context.early_exit_count > early_exit_count:
            context, early_exit_count = context.derive_branch_context(), context.early_exit_count
        exit_states = interpreter.run_node(
            command,
            current_state,
            context if position == len(node.commands) else context.derive_non_final_context(),
        )
        if (
            exit_states.success
            and isinstance(command, nodes.SimpleCommand)
            and not context.is_condition
            and current_state.has_option("errexit")
        ):
            exit_states = ExitStates(exit_states.success, unlikely_failure=exit_states.any_failure)
    return exit_states


def run_chain(
    node: nodes.Chain, state: ShellState, context: ShellContext, interpreter: InterpreterProtocol
) -> ExitStates:
    has_only_and = "||" not in node.operators
    condition_context = (
        replace(context, is_condition=True) if has_only_and else context.derive_condition_context()
    )
    exit_states = interpreter.run_node(node.commands[0], state, condition_context)
    for position, (operator, command) in enumerate(
        zip(node.operators, node.commands[1:], strict=True), 1
    ):
        if operator == "&&":
            start_state, skipped_states = (
                exit_states.success,
                ExitStates(None, exit_states.failure, exit_states.unlikely_failure),
            )
        else:
            start_state, skipped_states = exit_states.any_failure, ExitStates(exit_states.success)
        if start_state:
            is_last = position == len(node.operators)
            command_context = context if is_last else condition_context
            command_context = (
                command_context.derive_branch_context(has_only_and or is_last)
                if skipped_states.success or skipped_states.failure
                else command_context
            )
            if operator == "||" and exit_states.success and not exit_states.failure:
                command_context = replace(
                    command_context, fallback_depth=command_context.conditional_depth
                )
            exit_states = merge_exit_states(
                [skipped_states, interpreter.run_node(command, start_state, command_context)]
            )
    return exit_states


def run_if(
    node: nodes.If, state: ShellState, context: ShellContext, interpreter: InterpreterProtocol
) -> ExitStates:
    branch_results: list[ExitStates] = []
    for position, (condition, body) in enumerate(node.branches, 1):
        exit_states = interpreter.run_node(
            condition,
            state,
            (
                context.derive_branch_context() if branch_results else context
            ).derive_condition_context(),
        )
        failure = exit_states.any_failure
        if exit_states.success:
            is_last = failure is None or (position == len(node.branches) and node.else_body is None)
            branch_results.append(
                interpreter.run_node(
                    body,
                    exit_states.success,
                    context.derive_branch_context(is_last)
                    if branch_results or failure
                    else context,
                )
            )
        if failure is None:
            return merge_exit_states(branch_results)
        state = failure
    if node.else_body is None:
        return merge_exit_states([*branch_results, ExitStates(state)])
    return merge_exit_states(
        [
            *branch_results,
            interpreter.run_node(
                node.else_body,
                state,
                context.derive_branch_context(is_last=True) if branch_results else context,
            ),
        ]
    )


def run_case(node: nodes.Case, invocation: ShellInvocation) -> ExitStates:
    subject, context = invocation.expander.expand_word(node.word), invocation.context
    text = subject.text if subject.is_known and len(subject.text) <= MAX_MATCH_LENGTH else None
    branch_results: list[ExitStates] = []
    can_match = True  # no earlier arm is known to end the `case`
    is_uncertain = False  # the match result of this or an earlier arm is unknown
    fallthrough_state: ShellState | None = None
    for arm in node.arms:
        is_match = _matches_case_arm(text, arm, invocation) if can_match else False
        is_uncertain = is_uncertain or is_match is None
        start_state = merge_states(
            fallthrough_state, None if is_match is False else invocation.state
        )
        fallthrough_state = None
        if start_state is None:
            continue
        exit_states = invocation.interpreter.run_node(
            arm.body, start_state, context.derive_branch_context() if is_uncertain else context
        )
        fallthrough_state = exit_states.next_state if arm.terminator == ";&" else None
        if arm.terminator == ";;&":
            invocation.state = (
                merge_states(invocation.state, exit_states.next_state) or invocation.state
            )
        can_match = can_match and not (is_match and arm.terminator != ";;&")
        branch_results.append(exit_states)
    end_state = merge_states(
        merge_exit_states(branch_results).next_state, invocation.state if can_match else None
    )
    return build_exit_states(end_state, None) if end_state else ExitStates()


def _matches_case_arm(
    subject: str | None, arm: nodes.CaseArm, invocation: ShellInvocation
) -> bool | None:
    """Return whether `subject` matches a pattern of `arm`, or None if that is unknown.

    `subject` is None if its value is unknown.
    """
    result: bool | None = False
    for pattern in map(invocation.expander.expand_pattern, arm.patterns):
        matcher = build_glob_matcher(pattern)
        if pattern == "*" or (matcher and subject is not None and matcher(subject)):
            return True
        if matcher is None or subject is None:
            result = None
    return result
