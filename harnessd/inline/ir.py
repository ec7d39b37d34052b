"""Intermediate representation (IR) of Python, JavaScript, Ruby and Perl code.

Every node is an expression.
"""

from typing import Literal

from msgspec import Struct

# Replaces UNKNOWN during parsing, because UNKNOWN is not a valid identifier character.
UNKNOWN_PLACEHOLDER = "__unknown__"


class Node(Struct, frozen=True):
    """Base class of all IR nodes."""


class Const(Node, frozen=True):
    value: str | int | None


class Name(Node, frozen=True):
    id: str


class Attr(Node, frozen=True):
    owner: Node
    name: str


class Index(Node, frozen=True):
    owner: Node
    key: Node


class Call(Node, frozen=True):
    callee: Node
    arguments: tuple[Node, ...] = ()
    keywords: tuple[tuple[str, Node], ...] = ()


class Op(Node, frozen=True):
    """An operator applied to `operands`.

    Besides the usual operators there are `concat`, `derive` (an unknown value derived from the
    operands) and `test` (an unknown boolean).
    """

    operator: str
    operands: tuple[Node, ...] = ()


class Items(Node, frozen=True):
    items: tuple[Node, ...]


class Spread(Node, frozen=True):
    value: Node


class Pairs(Node, frozen=True):
    """A dictionary literal. As an assignment target, it destructures a value's members."""

    pairs: tuple[tuple[Node, Node], ...]


class Assign(Node, frozen=True):
    target: Node
    value: Node
    is_local: bool = True  # False: assign to an enclosing scope's variable, if one exists


class Import(Node, frozen=True):
    module: str


class Parameter(Struct, frozen=True):
    target: Node
    default: Node | None = None


class Function(Node, frozen=True):
    """A function. A call evaluates to the returned value, or else to the value of `body`."""

    parameters: tuple[Parameter, ...]
    body: Node


class Class(Node, frozen=True):
    body: Node
    self_name: str | None = None  # None: methods take the instance as the first parameter


class If(Node, frozen=True):
    test: Node
    then_body: Node
    else_body: Node = Const(None)


class Loop(Node, frozen=True):
    """A loop, which evaluates to the list of the values of `body`."""

    target: Node
    iterable: Node
    body: Node


class Block(Node, frozen=True):
    """A sequence, which evaluates to the value of its last node."""

    nodes: tuple[Node, ...]


class Jump(Node, frozen=True):
    kind: Literal["return", "continue", "break", "exit"]
    value: Node = Const(None)


UNKNOWN_NODE = Op("derive")
NULL_NODE = Const(None)


def build_optional_branch(node: Node) -> Node:
    """Build a branch that may or may not evaluate `node`."""
    return If(UNKNOWN_NODE, node)


def build_loop(test: Node, body: Node) -> Node:
    """Build a loop that evaluates `test` and `body` an unknown number of times."""
    return Loop(NULL_NODE, UNKNOWN_NODE, Block((test, body)))


def build_call(name: str, *arguments: Node) -> Node:
    return Call(Name(name), arguments)


def build_try_statement(body: Node, handlers: Node, cleanup: Node) -> Node:
    """Build a try statement. `body` may raise at any point, so its jumps are conditional."""
    return Block(
        (
            Loop(NULL_NODE, Items((NULL_NODE,)), If(UNKNOWN_NODE, body, Jump("continue"))),
            build_optional_branch(handlers),
            cleanup,
        )
    )
