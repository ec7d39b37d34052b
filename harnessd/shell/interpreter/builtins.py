"""The builtins that change shell state or control flow. Others are analyzed as programs."""

from collections.abc import Callable

from msgspec.structs import replace

from harnessd.model.values import UNKNOWN, AbstractString, join_strings
from harnessd.shell.expansion.variables import count_items
from harnessd.shell.interpreter import directory_builtins, input_builtins
from harnessd.shell.interpreter.assignments import ENVIRONMENT, run_unset
from harnessd.shell.interpreter.conditions import evaluate_single_brackets
from harnessd.shell.interpreter.context import (
    CallFrame,
    CallSite,
    ExitStates,
    build_exit_states,
    merge_exit_states,
)
from harnessd.shell.interpreter.invocation import ShellInvocation
from harnessd.shell.limits import MAX_NESTING
from harnessd.shell.state import ARGUMENTS, ShellVariable
from harnessd.shell.syntax.nodes import Node

Builtin = Callable[[list[AbstractString], ShellInvocation], ExitStates]

_OPTION_NAMES_BY_FLAG = {
    "e": "errexit",
    "a": "allexport",
    "f": "noglob",
    "x": "xtrace",
    "C": "noclobber",
}


def _run_set(arguments: list[AbstractString], invocation: ShellInvocation) -> ExitStates:
    state = invocation.state
    if not arguments and not invocation.has_substitution:
        invocation.write_stdout(ENVIRONMENT)
    while arguments and arguments[0].text.startswith(("-", "+")):
        flags, *arguments = arguments
        if flags.text == "--":
            return ExitStates(state.set_variable(ARGUMENTS, ShellVariable(tuple(arguments))))
        names = [name for letter, name in _OPTION_NAMES_BY_FLAG.items() if letter in flags.text]
        if "o" in flags.text and arguments:
            names.append(arguments.pop(0).text)
        for name in names:
            state = state.set_option(name, flags.text[0] == "-")
    return ExitStates(
        state.set_variable(ARGUMENTS, ShellVariable(tuple(arguments))) if arguments else state
    )


def _run_shopt(arguments: list[AbstractString], invocation: ShellInvocation) -> ExitStates:
    state, words = invocation.state, [argument.text for argument in arguments]
    if "-s" not in words and "-u" not in words:
        return build_exit_states(state, None)
    for name in {"dotglob", "nullglob"}.intersection(words):
        state = state.set_option(name, "-s" in words)
    return ExitStates(state)


def _parse_count_argument(arguments: list[AbstractString], default: int | None) -> int | None:
    """Parse `arguments[0]` as a non-negative integer, or return None if it is invalid.

    Return `default` if `arguments` is empty.
    """
    if not arguments:
        return default
    return (
        int(arguments[0].text)
        if arguments[0].text.isdecimal() and len(arguments[0].text) < 10
        else None
    )


def _run_shift(arguments: list[AbstractString], invocation: ShellInvocation) -> ExitStates:
    state, shift_count = invocation.state, _parse_count_argument(arguments, 1)
    results = []
    for variable in state.get_possible_values(ARGUMENTS):
        items = variable.items if variable else ()
        if shift_count is not None and (shift_count < len(items) or count_items(items).is_known):
            results.append(
                ExitStates(state.set_variable(ARGUMENTS, ShellVariable(items[shift_count:])))
                if shift_count <= len(items)
                else ExitStates(None, state)
            )
        else:
            results.append(
                build_exit_states(
                    state.set_variable(
                        ARGUMENTS,
                        ShellVariable((AbstractString(UNKNOWN, join_strings(items).sources),)),
                    ),
                    None,
                )
            )
    return merge_exit_states(results)


def _run_getopts(arguments: list[AbstractString], invocation: ShellInvocation) -> ExitStates:
    state = invocation.state
    if not arguments[2:] and not any(
        argument.text.startswith(("-", UNKNOWN)) for argument in state.arguments[:1]
    ):
        return ExitStates(None, state.assign_variable("OPTIND", AbstractString("1")))
    for name in (
        "OPTARG",
        "OPTIND",
        *(argument.text for argument in arguments[1:2] if argument.text.isidentifier()),
    ):
        state = state.assign_variable(name, AbstractString())
    return build_exit_states(state, None)


def _run_let(arguments: list[AbstractString], invocation: ShellInvocation) -> ExitStates:
    invocation.expander.invalidate_assigned_variables(join_strings(arguments).text)
    return build_exit_states(invocation.state, None)


def _run_exit(arguments: list[AbstractString], invocation: ShellInvocation) -> ExitStates:
    invocation.context.shell.exits.append(invocation.state)
    return ExitStates()


def _run_return(arguments: list[AbstractString], invocation: ShellInvocation) -> ExitStates:
    frame, status = invocation.context.frame, _parse_count_argument(arguments, None)
    if frame is None:
        return ExitStates(None, invocation.state)
    frame.returns.append(
        build_exit_states(invocation.state, None if status is None else status == 0)
    )
    return ExitStates()


def _build_loop_builtin(is_break: bool) -> Builtin:
    def run_loop_builtin(
        arguments: list[AbstractString], invocation: ShellInvocation
    ) -> ExitStates:
        loop = invocation.context.loop
        if loop is None:
            return ExitStates(invocation.state)
        for _ in range(min(_parse_count_argument(arguments, 1) or 1, MAX_NESTING) - 1):
            loop = loop.outer or loop
        (loop.breaks if is_break else loop.continues).append(invocation.state)
        return ExitStates()

    return run_loop_builtin


def _run_code_in_current_shell(
    code: AbstractString | str, invocation: ShellInvocation, frame: CallFrame | None
) -> ExitStates:
    results = []

    def interpret_tree(node: Node, site: CallSite) -> None:
        results.append(
            invocation.interpreter.run_node(
                node, invocation.state, replace(invocation.context, site=site, frame=frame)
            )
        )

    invocation.visitor.analyze_shell_code(
        code, invocation.context.site, invocation.step_index, interpret_tree
    )
    return results[0] if results else build_exit_states(invocation.state, None)


def _run_eval(arguments: list[AbstractString], invocation: ShellInvocation) -> ExitStates:
    words = arguments[1:] if arguments and arguments[0].text == "--" else arguments
    return _run_code_in_current_shell(join_strings(words), invocation, invocation.context.frame)


def _run_source(arguments: list[AbstractString], invocation: ShellInvocation) -> ExitStates:
    initial_state, frame = invocation.state, CallFrame(is_function=False)
    if not arguments:
        return ExitStates(None, initial_state)
    name, *script_arguments = arguments
    if script_arguments:
        invocation.state = initial_state.set_variable(
            ARGUMENTS, ShellVariable(tuple(script_arguments))
        )
    code = (
        (invocation.stdin or AbstractString())
        if name.text in ("/dev/stdin", "/dev/fd/0")
        else invocation.resolve_path(name.text)
    )
    # Continue even if the file appears to exit the shell: that result may be inaccurate, and the
    # later commands must still be evaluated.
    final_state = (
        merge_exit_states(
            [_run_code_in_current_shell(code, invocation, frame), *frame.returns]
        ).next_state
        or initial_state
    )
    final_state = (
        final_state.restore_variable(ARGUMENTS, initial_state) if script_arguments else final_state
    )
    return ExitStates(final_state, unlikely_failure=final_state)


def _run_trap(arguments: list[AbstractString], invocation: ShellInvocation) -> ExitStates:
    """Interpret `trap`: register the handler in `arguments`, if there is one.

    Resetting a trap does not unregister its handler, which may run before the reset.
    """
    words = [argument for argument in arguments if argument.text != "--"]
    if len(words) > 1 and not words[0].text.startswith("-"):
        invocation.context.shell.traps.append(
            (words[0], invocation.context.site, invocation.step_index)
        )
    return ExitStates(invocation.state)


def _run_alias(arguments: list[AbstractString], invocation: ShellInvocation) -> ExitStates:
    state = invocation.state
    for argument in arguments:
        name, is_set, text = argument.text.partition("=")
        if is_set:
            state = state.assign_variable(f"alias {name}", AbstractString(text, argument.sources))
    return ExitStates(state)


def _run_unalias(arguments: list[AbstractString], invocation: ShellInvocation) -> ExitStates:
    state = invocation.state
    for argument in arguments:
        state = state.set_variable(f"alias {argument.text}", None)
    return ExitStates(state)


def _run_test(arguments: list[AbstractString], invocation: ShellInvocation) -> ExitStates:
    return build_exit_states(
        invocation.state,
        evaluate_single_brackets([argument.text for argument in arguments], invocation),
    )


BUILTINS: dict[str, Builtin] = {
    "cd": directory_builtins.run_cd,
    "pushd": directory_builtins.run_pushd,
    "popd": directory_builtins.run_popd,
    "read": input_builtins.run_read,
    "mapfile": input_builtins.run_mapfile,
    "readarray": input_builtins.run_mapfile,
    "set": _run_set,
    "shopt": _run_shopt,
    "shift": _run_shift,
    "getopts": _run_getopts,
    "let": _run_let,
    "unset": run_unset,
    "exit": _run_exit,
    "return": _run_return,
    "break": _build_loop_builtin(is_break=True),
    "continue": _build_loop_builtin(is_break=False),
    "eval": _run_eval,
    "source": _run_source,
    ".": _run_source,
    "trap": _run_trap,
    "alias": _run_alias,
    "unalias": _run_unalias,
    "test": _run_test,
    "[": lambda arguments, invocation: _run_test(arguments[:-1], invocation),
    "true": lambda arguments, invocation: ExitStates(invocation.state),
    ":": lambda arguments, invocation: ExitStates(invocation.state),
    "false": lambda arguments, invocation: ExitStates(None, invocation.state),
}
