"""The nodes of the shell syntax tree. Trees are cached and shared, so do not mutate them."""

from msgspec import Struct


class ShellSyntaxError(Exception):
    """The text is not valid shell. The message names the error and never quotes the text."""


class Text(Struct, frozen=True):
    text: str
    is_quoted: bool = False


class Parameter(Struct, frozen=True):
    """A parameter expansion: `$name`, or `${prefix name [index] operator operands}`."""

    name: str
    is_quoted: bool = False
    prefix: str = ""
    index: Word | None = None
    operator: str = ""
    operands: tuple[Word, ...] = ()


class Substitution(Struct, frozen=True):
    body: Node
    kind: str = "$"  # `<` or `>` for a process substitution
    is_quoted: bool = False


class Arithmetic(Struct, frozen=True):
    expression: Word


WordPart = Text | Parameter | Substitution | Arithmetic


class Word(Struct, frozen=True):
    parts: tuple[WordPart, ...]
    source: str = ""
    literal: str | None = None  # the value; None if the word needs expansion


class Assignment(Struct, frozen=True):
    name: str
    value: Word | tuple[Word, ...]  # a tuple for an array
    index: Word | None = None
    is_append: bool = False


class Redirect(Struct):
    operator: str
    target: Word  # for a heredoc, the body, which is set at the end of the line
    descriptor: str = ""


class SimpleCommand(Struct, frozen=True):
    assignments: tuple[Assignment, ...]
    words: tuple[Word | Assignment, ...]  # assignments only after a declaration builtin
    redirects: tuple[Redirect, ...]


class Test(Struct, frozen=True):
    """A `[[ … ]]` command, or a `(( … ))` command with its expression as the only word."""

    words: tuple[Word, ...]


class Pipeline(Struct, frozen=True):
    commands: tuple[Node, ...]


class Not(Struct, frozen=True):
    body: Node


class Chain(Struct, frozen=True):
    """Commands joined by `&&` and `||`."""

    commands: tuple[Node, ...]
    operators: tuple[str, ...]


class Sequence(Struct, frozen=True):
    commands: tuple[Node, ...]


class Subshell(Struct, frozen=True):
    body: Node
    is_background: bool = False


class Redirected(Struct, frozen=True):
    body: Node
    redirects: tuple[Redirect, ...]


class If(Struct, frozen=True):
    branches: tuple[tuple[Node, Node], ...]  # condition and body
    else_body: Node | None


class While(Struct, frozen=True):
    condition: Node
    body: Node


class For(Struct, frozen=True):
    name: str
    words: tuple[Word, ...]
    body: Node


class CaseArm(Struct, frozen=True):
    patterns: tuple[Word, ...]
    body: Node
    terminator: str


class Case(Struct, frozen=True):
    word: Word
    arms: tuple[CaseArm, ...]


class Function(Struct, frozen=True):
    name: str
    body: Node


Node = (
    SimpleCommand
    | Test
    | Pipeline
    | Not
    | Chain
    | Sequence
    | Subshell
    | Redirected
    | If
    | While
    | For
    | Case
    | Function
)

EMPTY_SEQUENCE = Sequence(())
