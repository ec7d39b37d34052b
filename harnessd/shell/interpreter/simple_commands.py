"""Interpret a simple command: an assignment, or a call of a function, builtin or program."""

import re

from msgspec.structs import replace

from harnessd.model.analysis import Command
from harnessd.model.effects import ReadPurpose
from harnessd.model.values import UNKNOWN, AbstractString, collect_sources, join_strings
from harnessd.shell.interpreter.assignments import (
    Binding,
    apply_binding,
    expand_assignment,
    run_declare,
)
from harnessd.shell.interpreter.builtins import BUILTINS
from harnessd.shell.interpreter.context import (
    ExitStates,
    OutputStream,
    build_exit_states,
    merge_exit_states,
)
from harnessd.shell.interpreter.functions import call_alias, call_function, restore_variables
from harnessd.shell.interpreter.invocation import ShellInvocation, get_stream_output
from harnessd.shell.state import UNDEFINED, ShellState
from harnessd.shell.syntax.command_lexer import DECLARATION_BUILTINS
from harnessd.shell.syntax.nodes import SimpleCommand, Word

# Commands that are assumed to succeed unless the script handles their failure. Otherwise the
# commands after `mkdir -p a && cd a;` would also be analyzed in the original working directory.
_ASSUMED_TO_SUCCEED_PATTERN = re.compile(
    r"(mkdir|mktemp|touch|cp|mv|rm|ln|chmod|echo|printf|pwd|sleep|cat|git (init|clone|config|add)) "
)


def run_simple_command(node: SimpleCommand, invocation: ShellInvocation) -> ExitStates:
    arguments: list[AbstractString | Binding] = []
    expander = invocation.expander
    for word in node.words:
        arguments += (
            expander.expand_fields([word])
            if isinstance(word, Word)
            else [expand_assignment(word, invocation)]
        )
    words = [
        argument if isinstance(argument, AbstractString) else _format_binding(argument)
        for argument in arguments
    ]
    if node.redirects:
        invocation.apply_redirects(node.redirects)
    shadowed: dict[str, ShellState] = {}
    assigned_values: list[AbstractString] = []
    for assignment in node.assignments:
        binding = expand_assignment(assignment, invocation)
        shadowed.setdefault(binding.name, invocation.state)
        invocation.state = apply_binding(binding, invocation.state, should_export=bool(words))
        assigned_values += binding.items
    if words or assigned_values:
        invocation.begin_step(words)
    if invocation.has_substitution:
        captured_values = [
            *assigned_values,
            *(words if words and words[0].text in DECLARATION_BUILTINS else ()),
        ]
        _record_sink(captured_values, "use", invocation)
    if (
        invocation.state.has_option("xtrace")
        and invocation.outer_context.streams["2"].kind != "null"
    ):
        _record_sink([*assigned_values, *words], "show", invocation)
    if not words:
        if not assigned_values and "0" in invocation.input_descriptors:
            # zsh prints the file for `< file` without a command.
            invocation.write_stdout(invocation.input_descriptors["0"])
        invocation.flush_redirects()
        return ExitStates(
            invocation.state, invocation.state if invocation.has_substitution else None
        )
    if words[0].text in DECLARATION_BUILTINS:
        exit_states = run_declare(words[0].text, arguments[1:], invocation)
    else:
        exit_states = _dispatch_command(node, words, invocation)
    invocation.flush_redirects(is_complete=words[0].text != "exec")
    invocation.interpreter.last_argument = words[-1]
    return restore_variables(exit_states, shadowed) if shadowed else exit_states


def _format_binding(binding: Binding) -> AbstractString:
    value = join_strings(binding.items)
    return AbstractString(f"{binding.name}={value.text}", value.sources)


def _record_sink(
    values: list[AbstractString], purpose: ReadPurpose, invocation: ShellInvocation
) -> None:
    if sources := collect_sources(values):
        invocation.visitor.record_sink(
            sources, purpose, invocation.context.site, invocation.step_index
        )


def _dispatch_command(
    node: SimpleCommand, words: list[AbstractString], invocation: ShellInvocation
) -> ExitStates:
    name, state, first_word = words[0].text, invocation.state, node.words[0]
    alias = (
        state.variables.get(f"alias {name}")
        if isinstance(first_word, Word) and first_word.source == name
        else None
    )
    results = []
    if alias and f"alias {name}" not in invocation.context.site.call_stack:
        # A non-interactive shell may ignore the alias, so the command is also analyzed without it.
        results.append(call_alias(name, alias.items[0], words[1:], invocation))
    definitions = state.functions.get(name, UNDEFINED)
    if len(definitions) > 1:
        invocation.context = invocation.context.derive_branch_context()
    for definition in definitions:
        invocation.state = state
        results.append(
            call_function(name, definition, words[1:], invocation)
            if definition
            else _run_builtin_or_program(words, invocation)
        )
    return merge_exit_states(results)


def _run_builtin_or_program(words: list[AbstractString], invocation: ShellInvocation) -> ExitStates:
    while len(words) > 1 and (
        words[0].text == "builtin" or (words[0].text == "command" and _is_builtin(words[1]))
    ):
        words = words[1:]
    name, arguments = words[0].text, words[1:]
    if builtin := BUILTINS.get(name):
        return builtin(arguments, invocation)
    if name in DECLARATION_BUILTINS:
        return run_declare(name, [*arguments], invocation)
    if name == "exec":
        return _run_exec(arguments, invocation)
    if name == "printf" and len(arguments) > 2 and arguments[0].text == "-v":
        return _print_to_variable(arguments[1].text, [words[0], *arguments[2:]], invocation)
    stdout = _run_program(words, invocation)
    state = invocation.state
    if invocation.context.is_condition and _is_known_to_succeed(name, arguments, invocation):
        return ExitStates(state)
    is_assumed_to_succeed = _ASSUMED_TO_SUCCEED_PATTERN.match(
        f"{name} {arguments[0].text[:10] if arguments else ''} "
    )
    has_known_output = (
        stdout.is_known and stdout.text and invocation.context.streams["1"].kind == "kept"
    )
    return (
        ExitStates(state, unlikely_failure=state)
        if is_assumed_to_succeed or has_known_output
        else build_exit_states(state, None)
    )


def _is_known_to_succeed(
    name: str, arguments: list[AbstractString], invocation: ShellInvocation
) -> bool:
    """Return whether the program `name` is certain to succeed with `arguments`.

    This holds for `echo` without redirects, as in `test … && echo yes || …`, and for `ls` or `stat`
    on paths that are known to exist, as in `ls .env || …`.
    """
    if name == "echo":
        return invocation.context is invocation.outer_context
    if name not in ("ls", "stat"):
        return False
    paths = [
        invocation.resolve_path(argument.text)
        for argument in arguments
        if not argument.text.startswith("-")
    ]
    kinds = (
        invocation.visitor.get_known_file_kind(path, invocation.context.site) for path in paths
    )
    return all(argument.text for argument in arguments) and all(
        kind in ("file", "directory") for kind in kinds
    )


def _is_builtin(word: AbstractString) -> bool:
    return word.text in BUILTINS or word.text in DECLARATION_BUILTINS or word.text == "exec"


def _run_program(words: list[AbstractString], invocation: ShellInvocation) -> AbstractString:
    state, site = invocation.state, invocation.context.site
    stdin = invocation.stdin
    if stdin is None and "<0" in state.variables:
        stdin = invocation.get_input_stream("0").value
    is_output_consumed = invocation.context.streams["1"].is_consumed
    command = Command(
        tuple(words), state.cwd, state.environment, stdin, site.is_remote, is_output_consumed
    )
    stdout = invocation.visitor.analyze_command(command, site, invocation.step_index)
    invocation.write_stdout(stdout)
    return stdout


def _print_to_variable(
    name: str, words: list[AbstractString], invocation: ShellInvocation
) -> ExitStates:
    context, stream = invocation.context, OutputStream("kept", invocation.context.conditional_depth)
    invocation.context = replace(context, streams=context.streams | {"1": stream})
    _run_program(words, invocation)
    invocation.context = context
    return ExitStates(
        invocation.state.assign_variable(name, get_stream_output(stream))
        if name.isidentifier()
        else invocation.state
    )


def _run_exec(arguments: list[AbstractString], invocation: ShellInvocation) -> ExitStates:
    """Interpret `exec`: run the program in `arguments`, or else keep the input redirects.

    Output after `exec >file` is conservatively treated as terminal output.
    """
    while arguments and arguments[0].text.startswith("-"):
        arguments = arguments[2 if arguments[0].text == "-a" else 1 :]
    state = invocation.state
    if not arguments:
        for descriptor, value in invocation.input_descriptors.items():
            state = state.assign_variable(f"<{descriptor}", AbstractString(UNKNOWN, value.sources))
        return ExitStates(state)
    site = invocation.context.site
    invocation.context = replace(
        invocation.context, site=replace(site, parent_index=invocation.step_index)
    )
    invocation.begin_step(arguments)
    _run_program(arguments, invocation)
    invocation.context.shell.exits.append(state)
    return ExitStates()
