"""The interpreter's execution context, and the protocol through which it reports commands."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Literal, Protocol

from msgspec import Struct
from msgspec.structs import replace

from harnessd.model.analysis import Command
from harnessd.model.effects import Effect, ReadPurpose
from harnessd.model.filesystem import FileKind, FileSystem
from harnessd.model.values import AbstractString, TaintSource
from harnessd.shell.limits import AnalysisBudget
from harnessd.shell.state import FunctionDefinitions, ShellState, merge_states
from harnessd.shell.syntax.nodes import Node


class CallSite(Struct, frozen=True):
    """The position of a command in a tool call: its parent step, script and nesting depth."""

    parent_index: int | None = None  # the step that runs this one
    script: str | None = None
    file: str | None = None
    is_sourced: bool = False  # at the top level of a sourced file
    # False inside a branch that may be skipped while later steps run
    is_unconditional: bool = True
    is_last: bool = True  # if this command is skipped, so is the rest of the tool call
    is_remote: bool = False
    depth: int = 0
    taint: tuple[TaintSource, ...] = ()  # the sources of the text being interpreted
    call_stack: tuple[str, ...] = ()  # the functions and scripts that have not returned yet


class CommandVisitor(Protocol):
    """Receives the commands that the interpreter finds. `step` is an index from `begin_step`."""

    filesystem: FileSystem
    budget: AnalysisBudget
    pipes: dict[str, AbstractString]  # the content of each process substitution, by its path
    exported_functions: dict[str, FunctionDefinitions]

    def begin_step(self, argv: Sequence[AbstractString], cwd: str, site: CallSite) -> int: ...

    def analyze_command(self, command: Command, site: CallSite, step: int) -> AbstractString:
        """Analyze the program that `command` runs, and return its stdout."""

    def report_effect(self, effect: Effect, site: CallSite, step: int) -> None: ...

    def record_sink(
        self, sources: Sequence[TaintSource], purpose: ReadPurpose, site: CallSite, step: int
    ) -> None:
        """Record that content from `sources` is consumed for `purpose`."""

    def read_redirect_input(self, path: str, site: CallSite) -> AbstractString:
        """Return the content that an input redirect from `path` reads."""

    def analyze_shell_code(
        self,
        code: AbstractString | str,
        site: CallSite,
        step: int,
        interpret: Callable[[Node, CallSite], None],
    ) -> None:
        """Parse `code`, which is shell text or a file path, and pass the tree to `interpret`.

        `interpret` is not called if the code is unreadable.
        """

    def limit_script_steps(self, site: CallSite, step: int) -> AbstractContextManager[None]:
        """Return a context manager that limits the steps analyzed in a script file.

        Code past the limit has unknown effects.
        """

    def limit_loop_steps(self, site: CallSite, cwd: str) -> AbstractContextManager[None]:
        """Return a context manager that limits the steps analyzed in a script file's loop.

        The limit leaves enough steps to analyze the code after the loop.
        """

    def get_known_file_kind(
        self, path: str, site: CallSite, follow_links: bool = True
    ) -> FileKind | None:
        """Return the kind of `path`, or None if an earlier step may have changed it."""


class OutputStream(Struct, eq=False):
    """The destination of a file descriptor. A `kept` stream collects its output in `values`."""

    kind: Literal["terminal", "null", "kept"]
    conditional_depth: int = 0  # of the context that opened the stream
    is_consumed: bool = True  # see Command.is_output_consumed
    values: list[AbstractString] = []


TERMINAL = OutputStream("terminal", is_consumed=False)
NULL_STREAM = OutputStream("null", is_consumed=False)


class InputStream(Struct, eq=False):
    """The content of an input descriptor, and the offset that `read` has reached."""

    value: AbstractString
    offset: int = 0


class ExitStates(Struct, frozen=True):
    """The shell states after a command, by exit status. None marks an impossible status."""

    success: ShellState | None = None
    failure: ShellState | None = None
    # A failure, such as that of `mkdir`, which is analyzed only if the script handles it.
    unlikely_failure: ShellState | None = None

    @property
    def next_state(self) -> ShellState | None:
        """The merged success and failure states, or `unlikely_failure` if both are None.

        The next command starts in this state if it runs regardless of the exit status.
        """
        return merge_states(self.success, self.failure) or self.unlikely_failure

    @property
    def any_failure(self) -> ShellState | None:
        return merge_states(self.failure, self.unlikely_failure)


def build_exit_states(state: ShellState, is_success: bool | None) -> ExitStates:
    """Return ExitStates with `state` as the success or failure state, per `is_success`.

    If `is_success` is None, the exit status is unknown and `state` is used for both.
    """
    return ExitStates(None if is_success is False else state, None if is_success else state)


def merge_exit_states(results: Sequence[ExitStates]) -> ExitStates:
    if len(results) == 1:
        return results[0]
    successes, failures = (
        [result.success for result in results],
        [result.failure for result in results],
    )
    return ExitStates(
        merge_states(*successes),
        merge_states(*failures),
        merge_states(*[result.unlikely_failure for result in results]),
    )


class ShellProcess(Struct, eq=False):
    """One shell or subshell: its states at each `exit`, and its trap handlers."""

    is_nested: bool
    exits: list[ShellState] = []
    traps: list[tuple[AbstractString, CallSite, int]] = []


class CallFrame(Struct, eq=False):
    """One call of a function, or one sourced file."""

    is_function: bool
    returns: list[ExitStates] = []
    shadowed: dict[str, ShellState] = {}  # the state before each local was declared


class LoopFrame(Struct, eq=False):
    outer: LoopFrame | None
    breaks: list[ShellState] = []
    continues: list[ShellState] = []


class ShellContext(Struct, frozen=True):
    site: CallSite
    shell: ShellProcess
    stdin: InputStream | None
    streams: dict[str, OutputStream]  # by descriptor
    inputs: dict[str, InputStream] = {}  # on descriptors other than 0
    frame: CallFrame | None = None
    loop: LoopFrame | None = None
    conditional_depth: int = 0  # the number of enclosing branches that may be skipped
    fallback_depth: int = 0  # `conditional_depth` of the innermost handler of an unlikely failure
    is_condition: bool = False  # `set -e` ignores the failure of a condition

    def derive_branch_context(self, is_last: bool = False) -> ShellContext:
        """Return the context for a branch that may be skipped.

        `is_last` means that nothing follows the branch in its compound command.
        """
        site = (
            self.site
            if is_last and self.site.is_last
            else replace(self.site, is_unconditional=False)
        )
        return replace(self, site=site, conditional_depth=self.conditional_depth + 1)

    def derive_non_final_context(self) -> ShellContext:
        """Return this context with `site.is_last` set to False.

        Use it for a command after which another command runs regardless of the exit status.
        """
        return replace(self, site=replace(self.site, is_last=False)) if self.site.is_last else self

    def derive_condition_context(self) -> ShellContext:
        return replace(self.derive_non_final_context(), is_condition=True)

    @property
    def early_exit_count(self) -> int:
        """The number of recorded `break`, `continue`, `return` and subshell `exit` states."""
        exit_count = len(self.shell.exits) if self.shell.is_nested else 0
        exit_count += len(self.loop.breaks) + len(self.loop.continues) if self.loop else 0
        return exit_count + (len(self.frame.returns) if self.frame else 0)


class InterpreterProtocol(Protocol):
    """The interface of ShellInterpreter that the modules of this package use."""

    visitor: CommandVisitor
    last_argument: AbstractString  # `$_`
    last_read: InputStream | None  # the input of the most recent `read`

    def run_node(self, node: Node, state: ShellState, context: ShellContext) -> ExitStates: ...

    def run_subshell(self, node: Node, state: ShellState, context: ShellContext) -> None: ...
