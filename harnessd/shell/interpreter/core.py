"""Interpret a syntax tree in execution order, and pass each command to a CommandVisitor."""

from functools import partial

from msgspec.structs import replace

from harnessd.model.analysis import Code
from harnessd.model.values import EMPTY, AbstractString
from harnessd.shell.interpreter import branches, loops
from harnessd.shell.interpreter.conditions import evaluate_double_brackets
from harnessd.shell.interpreter.context import (
    TERMINAL,
    CallSite,
    CommandVisitor,
    ExitStates,
    InputStream,
    OutputStream,
    ShellContext,
    ShellProcess,
    build_exit_states,
)
from harnessd.shell.interpreter.invocation import ShellInvocation, get_stream_output
from harnessd.shell.interpreter.simple_commands import run_simple_command
from harnessd.shell.interpreter.state_splitting import run_for_each_state
from harnessd.shell.limits import ITEM_COST, increment_depth
from harnessd.shell.state import (
    ARGUMENTS,
    CWD,
    FunctionDefinition,
    ShellState,
    ShellVariable,
    merge_states,
)
from harnessd.shell.syntax import nodes
from harnessd.shell.syntax.nodes import Node

_FILTER_PROGRAMS = frozenset(
    {
        "head",
        "tail",
        "sort",
        "uniq",
        "grep",
        "rg",
        "wc",
        "sed",
        "awk",
        "cut",
        "cat",
        "nl",
        "jq",
        "tr",
    }
)


def run_shell(
    node: Node, code: Code, site: CallSite, visitor: CommandVisitor, stdout: OutputStream
) -> None:
    """Interpret `node` in a new shell. `stdout` is TERMINAL for the host's own shell."""
    is_nested = stdout is not TERMINAL
    variables = {
        name: ShellVariable((value,), is_exported=True) for name, value in code.env.items()
    }
    variables[CWD] = ShellVariable((AbstractString(code.cwd),))
    variables[ARGUMENTS] = ShellVariable(code.arguments)
    variables["0"] = ShellVariable((code.argv0 or AbstractString(site.file or "bash"),))
    state = ShellState(variables, functions=visitor.exported_functions.copy())
    if "xtrace" in code.env.get("SHELLOPTS", EMPTY).text:
        state = state.set_option("xtrace", True).set_variable("SHELLOPTS", None)
    stdin = InputStream(code.stdin) if code.stdin else None
    context = ShellContext(site, ShellProcess(is_nested), stdin, {"1": stdout, "2": TERMINAL})
    ShellInterpreter(visitor).run_program_and_traps(node, state, context)


class ShellInterpreter:
    def __init__(self, visitor: CommandVisitor) -> None:
        self.visitor = visitor
        self.last_argument = AbstractString()
        self.last_read: InputStream | None = None

    def run_node(self, node: Node, state: ShellState, context: ShellContext) -> ExitStates:
        if context.site.file and isinstance(node, nodes.For | nodes.While):
            with self.visitor.limit_loop_steps(context.site, state.cwd):
                return self._dispatch_node(node, state, context)
            return build_exit_states(state, None)
        return self._dispatch_node(node, state, context)

    def _dispatch_node(self, node: Node, state: ShellState, context: ShellContext) -> ExitStates:
        match node:
            case (
                nodes.SimpleCommand()
                | nodes.Test()
                | nodes.Redirected()
                | nodes.For()
                | nodes.Case()
            ):
                return run_for_each_state(
                    node,
                    state,
                    context,
                    self.visitor.budget,
                    partial(self._expand_and_run_node, node),
                )
            case nodes.Chain():
                return branches.run_chain(node, state, context, self)
            case nodes.Pipeline():
                self._run_pipeline(node, state, context)
                return build_exit_states(state, None)
            case nodes.Sequence():
                return branches.run_sequence(node, state, context, self)
            case nodes.If():
                return branches.run_if(node, state, context, self)
            case nodes.While():
                return loops.run_while(node, state, context, self)
            case nodes.Not():
                exit_states = self.run_node(node.body, state, context.derive_condition_context())
                return ExitStates(exit_states.any_failure, exit_states.success)
            case nodes.Subshell():
                self.run_subshell(
                    node.body,
                    state,
                    context.derive_non_final_context().derive_branch_context()
                    if node.is_background
                    else context,
                )
                return build_exit_states(state, node.is_background or None)
            case nodes.Function():
                self.visitor.budget.steps.consume_units()
                return ExitStates(
                    state.define_function(
                        node.name, FunctionDefinition(node.body, context.site.file)
                    )
                )

    def run_subshell(self, node: Node, state: ShellState, context: ShellContext) -> None:
        site = replace(context.site, depth=increment_depth(context.site.depth))
        frame = context.frame and replace(context.frame, returns=[], shadowed={})
        self.run_program_and_traps(
            node,
            state,
            replace(context, site=site, shell=ShellProcess(is_nested=True), frame=frame, loop=None),
        )

    def run_program_and_traps(self, node: Node, state: ShellState, context: ShellContext) -> None:
        """Interpret `node` as the whole program of a shell, and then its trap handlers."""
        shell = context.shell
        end_state = (
            self.run_node(node, state, context).next_state or merge_states(*shell.exits) or state
        )
        for code, site, step_index in shell.traps.copy():
            self.visitor.analyze_shell_code(
                code,
                replace(site, is_unconditional=False),
                step_index,
                partial(self._run_trap_handler, end_state, context),
            )

    def _run_trap_handler(
        self, state: ShellState, context: ShellContext, node: Node, site: CallSite
    ) -> None:
        self.run_node(node, state, replace(context, site=site))

    def _run_pipeline(self, node: nodes.Pipeline, state: ShellState, context: ShellContext) -> None:
        context = context.derive_non_final_context()
        stdin = context.stdin
        # Whether each command's output text is consumed, from the last command to the first.
        consumed_flags = [context.streams["1"].is_consumed]
        for command in node.commands[:0:-1]:
            name = _find_filter_name(command, state)
            consumed_flags.append(name is None or (name != "wc" and consumed_flags[-1]))
        for command in node.commands[:-1]:
            stream = OutputStream(
                "kept", context.conditional_depth, is_consumed=consumed_flags.pop()
            )
            self.run_subshell(
                command,
                state,
                replace(context, stdin=stdin, streams=context.streams | {"1": stream}),
            )
            stdin = InputStream(get_stream_output(stream))
        self.run_subshell(node.commands[-1], state, replace(context, stdin=stdin))

    def _expand_and_run_node(
        self, node: Node, state: ShellState, context: ShellContext
    ) -> ExitStates:
        self.visitor.budget.steps.consume_units()
        self.visitor.budget.text.consume_units(
            ITEM_COST * (len(state.variables) + len(state.functions)) // 4
        )
        invocation = ShellInvocation(self, state, context)
        if isinstance(node, nodes.SimpleCommand):
            return run_simple_command(node, invocation)
        if isinstance(node, nodes.For):
            return loops.run_for(node, invocation)
        if isinstance(node, nodes.Case):
            exit_states = branches.run_case(node, invocation)
        elif isinstance(node, nodes.Test):
            is_success = evaluate_double_brackets(node, invocation)
            exit_states = build_exit_states(invocation.state, is_success)
        else:
            assert isinstance(node, nodes.Redirected)
            invocation.apply_redirects(node.redirects)
            exit_states = self.run_node(node.body, invocation.state, invocation.context)
        invocation.flush_redirects()
        return exit_states


def _find_filter_name(node: Node, state: ShellState) -> str | None:
    """Return the program name if `node` only filters stdin to stdout, and otherwise None."""
    match node:
        case nodes.SimpleCommand(words=[nodes.Word(literal=name), *_], redirects=redirects) if (
            name not in state.functions
        ):
            return (
                name
                if name in _FILTER_PROGRAMS
                and all(redirect.descriptor == "2" for redirect in redirects)
                else None
            )
    return None
