"""Build the syntax tree from the lexer's tokens and their values.

bashlex is slow per token and quadratic in the length of a pipeline. It therefore parses each
statement and each compound command separately, with the nested commands reduced to `c`. These
skeletons are short and repeat, so almost every parse is a cache hit and the total time is linear.
"""

from typing import Any

from harnessd.shell.syntax import nodes
from harnessd.shell.syntax.bashlex_grammar import SkeletonNode, parse_skeleton
from harnessd.shell.syntax.nodes import Node, Redirect, ShellSyntaxError, Word

# Longer `&&` and `||` chains and longer `elif` chains are parsed in segments of this size.
_CHAIN_SEGMENT_TOKEN_COUNT = 8
_IF_SEGMENT_TOKEN_COUNT = 32

_FUNCTION_HEADER = "w ( )"
_OPENING_TOKENS = {"for": "for w in w ;", "case": "{"}

# The commands that one `c` token of a statement represents: a single command, or all commands of a
# pipeline after the first. None represents `!`.
type _CommandRun = list[Node | None]


class CommandListBuilder:
    """Builds one command list: a whole text, a substitution, or a section of a compound command."""

    def __init__(self) -> None:
        self._statements: list[Node] = []
        # The segments of the current statement that are already parsed.
        self._pipelines: list[Node] = []
        self._operators: list[str] = []
        # The segment that is not yet parsed.
        self._tokens: list[str] = []
        self._command_runs: list[_CommandRun] = []
        self._function_name = ""
        self.is_after_command = False

    @property
    def has_open_statement(self) -> bool:
        return bool(self._tokens or self._operators)

    def add_command(self, command: Node | None) -> None:
        """Append `command` to the current statement. None represents `!`."""
        if self._tokens[-3:] == ["|", "c", "|"]:
            self._tokens.pop()
            self._command_runs[-1].append(command)
        else:
            self._tokens.append("c")
            self._command_runs.append([command])
        self.is_after_command = True

    def add_negation(self) -> None:
        self.add_command(None)
        self.add_operator("|")

    def add_operator(self, operator: str) -> None:
        """Append `operator`, which is `|`, `&&` or `||`, to the current statement."""
        if operator != "|" and len(self._tokens) >= _CHAIN_SEGMENT_TOKEN_COUNT:
            self._parse_segment()
            self._operators.append(operator)
        else:
            self._tokens.append(operator)
        self.is_after_command = False

    def add_function_header(self, name: str) -> None:
        self._tokens.append(_FUNCTION_HEADER)
        self._function_name = name

    def pop_function_header(self) -> str | None:
        """Remove the pending function header and return the function's name.

        Return None if the last token is not a function header.
        """
        if self._tokens[-1:] != [_FUNCTION_HEADER]:
            return None
        self._tokens.pop()
        return self._function_name

    def end_statement(self, is_background: bool = False) -> None:
        """Parse the current statement and append it to the command list.

        If `is_background`, wrap the statement in a background Subshell.
        """
        self._parse_segment()
        statement = _build_chain(self._pipelines, self._operators)
        self._statements.append(nodes.Subshell(statement, True) if is_background else statement)
        self._pipelines, self._operators = [], []
        self.is_after_command = False

    def pop_command_list(self) -> Node | None:
        """Reset the builder, and return the command list's node, or None if it is empty."""
        if self.has_open_statement:
            self.end_statement()
        statements, self._statements = self._statements, []
        if len(statements) > 1:
            return nodes.Sequence(tuple(statements))
        return statements[0] if statements else None

    def _parse_segment(self) -> None:
        tokens, command_runs = self._tokens, self._command_runs
        self._tokens, self._command_runs = [], []
        if tokens == ["c"]:
            self._pipelines.append(_build_pipeline(command_runs[0]))
            return
        if not tokens:
            raise ShellSyntaxError(f"expected a command after `{self._operators[-1]}`")
        root = parse_skeleton(" ".join(tokens))
        remaining_runs = iter(command_runs)
        for child in root.children if root.kind == "list" else (root,):
            if child.kind == "c":
                self._pipelines.append(_build_pipeline(next(remaining_runs)))
            elif child.kind == "|":
                commands = [command for _ in child.children for command in next(remaining_runs)]
                self._pipelines.append(_build_pipeline(commands))
            else:
                self._operators.append(child.kind)


class CompoundCommandBuilder:
    """Builds one compound command, or the function definition that has it as its body.

    `header` is the subject of a `case`, or the variable name and word list of a `for`. bashlex
    does not support `case`, so its skeleton is that of a group, `{ c ; }`, with the arms as `c`.
    """

    def __init__(self, keyword: str, header: Any, function_name: str | None) -> None:
        self.keyword = keyword
        self.commands = CommandListBuilder()  # the current section
        self._header = header
        self._function_name = function_name
        self._tokens = [_OPENING_TOKENS.get(keyword, keyword)]
        self._sections: list[Node] = []
        self._parsed_branches: list[tuple[Node, Node]] = []
        self._arms: list[nodes.CaseArm] = []
        self._arm_patterns: tuple[Word, ...] = ()

    def start_section(self, keyword: str) -> None:
        """End the current section at `keyword`, which is `then`, `elif`, `else` or `do`."""
        self._end_section()
        if keyword == "elif" and len(self._tokens) >= _IF_SEGMENT_TOKEN_COUNT:
            segment = self._build_body(parse_skeleton(" ".join([*self._tokens, "fi"])))
            if not isinstance(segment, nodes.If) or segment.else_body is not None:
                raise ShellSyntaxError("unexpected `elif` after `else`")
            self._parsed_branches += segment.branches
            self._tokens, self._sections = ["if"], []
        else:
            self._tokens.append(keyword)

    def start_case_arm(self, patterns: tuple[Word, ...]) -> None:
        self._arm_patterns = patterns

    def end_case_arm(self, terminator: str) -> None:
        body = self.commands.pop_command_list() or nodes.EMPTY_SEQUENCE
        self._arms.append(nodes.CaseArm(self._arm_patterns, body, terminator))
        self._arm_patterns = ()

    def build_node(self, closing_token: str, redirects: tuple[Redirect, ...]) -> Node:
        """Close the compound command with `closing_token`, and return its node.

        The node includes `redirects`, and is wrapped in a Function if it is a function body.
        """
        if self.keyword == "case":
            if self._arm_patterns:
                self.end_case_arm(";;")
            self._tokens.append("c ; }")
        else:
            self._end_section()
            self._tokens.append(closing_token)
        skeleton = " ".join(self._tokens)
        if self._function_name is None:
            root = parse_skeleton(skeleton)
        else:
            (root,) = parse_skeleton(f"{_FUNCTION_HEADER} {skeleton}").children
        node = self._build_body(root)
        if self._parsed_branches and isinstance(node, nodes.If):
            node = nodes.If((*self._parsed_branches, *node.branches), node.else_body)
        node = nodes.Redirected(node, redirects) if redirects else node
        return node if self._function_name is None else nodes.Function(self._function_name, node)

    def _end_section(self) -> None:
        if (section := self.commands.pop_command_list()) is not None:
            self._tokens.append("c ;")
            self._sections.append(section)

    def _build_body(self, root: SkeletonNode) -> Node:
        """Return the node for the parsed skeleton `root`, with the sections as its children."""
        sections = self._sections
        match root.kind:
            case "{" if self.keyword == "case":
                return nodes.Case(self._header, tuple(self._arms))
            case "{":
                return nodes.Sequence((sections[0],))
            case "(":
                return nodes.Subshell(sections[0])
            case "if":
                branches = tuple(zip(sections[::2], sections[1::2], strict=False))
                return nodes.If(branches, sections[-1] if len(sections) % 2 else None)
            case "while":
                return nodes.While(sections[0], sections[1])
            case "until":
                return nodes.While(nodes.Not(sections[0]), sections[1])
            case "for":
                name, words = self._header
                return nodes.For(name, words, sections[0])
        raise ShellSyntaxError(f"unsupported compound command kind {root.kind!r}")


def _build_pipeline(command_run: _CommandRun) -> Node:
    """Return the node for the commands in `command_run`, negated once for each leading None."""
    if len(command_run) == 1 and command_run[0] is not None:
        return command_run[0]
    commands = [command for command in command_run if command is not None]
    negation_count = len(command_run) - len(commands)
    if any(command is not None for command in command_run[:negation_count]):
        raise ShellSyntaxError("unexpected `!` inside a pipeline")
    node = nodes.Pipeline(tuple(commands)) if len(commands) > 1 else commands[0]
    return nodes.Not(node) if negation_count % 2 else node


def _build_chain(pipelines: list[Node], operators: list[str]) -> Node:
    return nodes.Chain(tuple(pipelines), tuple(operators)) if operators else pipelines[0]
