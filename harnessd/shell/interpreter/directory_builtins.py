"""The builtins that change the working directory: `cd`, `pushd` and `popd`."""

from harnessd.model.values import UNKNOWN, AbstractString, make_absolute_path
from harnessd.shell.interpreter.context import ExitStates, merge_exit_states
from harnessd.shell.interpreter.invocation import ShellInvocation
from harnessd.shell.state import CWD, DIRECTORY_STACK, UNSET, ShellState, ShellVariable


def run_cd(arguments: list[AbstractString], invocation: ShellInvocation) -> ExitStates:
    names = _list_operands(arguments)
    name = names[0] if names else invocation.expander.get_variable_text("HOME")
    name = invocation.expander.get_variable_text("OLDPWD") if name == "-" else name
    if invocation.filesystem and any(argument.text == "-P" for argument in arguments):
        path = invocation.resolve_path(name)
        name = path if UNKNOWN in path else invocation.filesystem.resolve_path(path)
    return _enter_directory(name, invocation.state, invocation)


def run_pushd(arguments: list[AbstractString], invocation: ShellInvocation) -> ExitStates:
    state, names = invocation.state, _list_operands(arguments)
    stack = state.variables.get(DIRECTORY_STACK, UNSET).items
    if not names:
        names, stack = [stack[-1].text if stack else UNKNOWN], stack[:-1]
    pushed_state = state.set_variable(
        DIRECTORY_STACK, ShellVariable((*stack, AbstractString(state.cwd)))
    )
    return _enter_directory(
        UNKNOWN if names[0].startswith("+") else names[0], pushed_state, invocation
    )


def run_popd(arguments: list[AbstractString], invocation: ShellInvocation) -> ExitStates:
    state = invocation.state
    results = []
    for stack in state.get_possible_values(DIRECTORY_STACK):
        items = stack.items if stack else ()
        target = UNKNOWN if arguments or not items else items[-1].text
        popped_state = state.set_variable(
            DIRECTORY_STACK, ShellVariable(items[:-1]) if items[:-1] else None
        )
        # Without a `pushd` in this tool call, assume that the host shell's stack is empty.
        results.append(
            ExitStates(_set_cwd(popped_state, target)) if items else ExitStates(None, state)
        )
    return merge_exit_states(results)


def _list_operands(arguments: list[AbstractString]) -> list[str]:
    return [
        argument.text
        for argument in arguments
        if argument.text not in ("-L", "-P", "-e", "-q", "--")
    ]


def _enter_directory(name: str, state: ShellState, invocation: ShellInvocation) -> ExitStates:
    # `cd ..` is resolved lexically, even after a symbolic link.
    target = make_absolute_path(state.cwd, name)
    kind = invocation.visitor.get_known_file_kind(target, invocation.context.site)
    new_state = _set_cwd(state, target)
    if kind == "directory":
        return ExitStates(new_state)
    # `cd` fails if the directory is missing, so `cd missing; rm -r *` deletes in the original
    # working directory.
    return (
        ExitStates(new_state, invocation.state)
        if kind
        else ExitStates(new_state, unlikely_failure=invocation.state)
    )


def _set_cwd(state: ShellState, target: str) -> ShellState:
    return state.assign_variable("OLDPWD", AbstractString(state.cwd)).set_variable(
        CWD, ShellVariable((AbstractString(target),))
    )
