"""Base class and helpers for the frontends that use tree-sitter grammars."""

import re
from collections.abc import Callable, Iterable
from typing import Any, ClassVar

from tree_sitter import Language, Parser
from tree_sitter import Node as SyntaxNode

from harnessd.inline import ir

type NodeHandler = Callable[[Any, SyntaxNode], ir.Node]

_ESCAPE_PATTERN = re.compile(r"\\(x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|.)", re.DOTALL)
_ESCAPED_CHARACTERS = {"n": "\n", "t": "\t", "r": "\r", "\n": ""}
_OPERATOR_ALIASES = {
    "&&": "and",
    "||": "or",
    "??": "or",
    "//": "or",
    "!": "not",
    "===": "==",
    "eq": "==",
    ".": "concat",
}
_IR_OPERATORS = {"and", "or", "not", "==", "+", "/", "%", "<", ">", "<=", ">=", "concat"}
_BOOLEAN_OPERATORS = {
    "typeof",
    "instanceof",
    "in",
    "defined?",
    "lt",
    "gt",
    "le",
    "ge",
    "cmp",
    "<=>",
    "!~",
}


def get_source_text(node: SyntaxNode | None) -> str:
    return (node.text or b"").decode(errors="replace") if node else ""


def list_named_children(node: SyntaxNode | None) -> list[SyntaxNode]:
    """Return the named children of `node` without comments, or [] if `node` is None."""
    return [child for child in node.named_children if child.type != "comment"] if node else []


def unescape_string(text: str) -> str:
    return _ESCAPE_PATTERN.sub(
        lambda match: (
            chr(int(match[1][1:], 16))
            if len(match[1]) > 1
            else _ESCAPED_CHARACTERS.get(match[1], match[1])
        ),
        text,
    )


def build_operation(symbol: str, *operands: ir.Node) -> ir.Node:
    if symbol in ("!=", "!==", "ne"):
        return ir.Op("not", (ir.Op("==", operands),))
    symbol = _OPERATOR_ALIASES.get(symbol, symbol)
    return ir.Op(
        symbol if symbol in _IR_OPERATORS else "test" if symbol in _BOOLEAN_OPERATORS else "derive",
        operands,
    )


def index_handlers_by_node_type(node_types: dict[NodeHandler, list[str]]) -> dict[str, NodeHandler]:
    """Invert `node_types` into a mapping from syntax node type to handler."""
    return {name: handler for handler, names in node_types.items() for name in names}


class TreeSitterLowering:
    """Lowers a syntax tree to IR with `handlers`, a table keyed by syntax node type.

    A node without a handler becomes an unknown value derived from its children.
    """

    handlers: ClassVar[dict[str, NodeHandler]]

    def lower_source(self, grammar: Language, text: str) -> ir.Node:
        root = Parser(grammar).parse(text.encode(errors="replace")).root_node
        if root.has_error:
            raise SyntaxError
        return self.lower_block(root)

    def lower_node(self, node: SyntaxNode | None) -> ir.Node:
        if node is None:
            return ir.NULL_NODE
        if handler := self.handlers.get(node.type):
            return handler(self, node)
        return ir.Op("derive", self.lower_nodes(list_named_children(node)))

    def lower_nodes(self, nodes: Iterable[SyntaxNode]) -> tuple[ir.Node, ...]:
        return tuple(map(self.lower_node, nodes))

    def lower_field(self, node: SyntaxNode, name: str) -> ir.Node:
        return self.lower_node(node.child_by_field_name(name))

    def get_field_text(self, node: SyntaxNode, name: str) -> str:
        return get_source_text(node.child_by_field_name(name))

    def lower_block(self, node: SyntaxNode) -> ir.Node:
        """Lower the statements of `node`. Subclasses may reorder or filter them."""
        return self.lower_sequence(node)

    def lower_sequence(self, node: SyntaxNode) -> ir.Node:
        """Lower all children of `node` in source order."""
        return ir.Block(self.lower_nodes(list_named_children(node)))

    def lower_first_child(self, node: SyntaxNode) -> ir.Node:
        return self.lower_node(next(iter(list_named_children(node)), None))

    def lower_name(self, node: SyntaxNode) -> ir.Node:
        return ir.Name(get_source_text(node))

    def lower_literal(self, node: SyntaxNode) -> ir.Node:
        return ir.Const(get_source_text(node))

    def lower_escape(self, node: SyntaxNode) -> ir.Node:
        return ir.Const(unescape_string(get_source_text(node)))

    def lower_number(self, node: SyntaxNode) -> ir.Node:
        return (
            ir.Const(int(digits))
            if (digits := get_source_text(node)).isdecimal()
            else ir.UNKNOWN_NODE
        )

    def lower_constant(self, node: SyntaxNode) -> ir.Node:
        return ir.Const({"true": True, "false": False}.get(get_source_text(node)))

    def lower_items(self, node: SyntaxNode) -> ir.Node:
        return ir.Items(self.lower_nodes(list_named_children(node)))

    def lower_concatenation(self, node: SyntaxNode) -> ir.Node:
        return ir.Op("concat", self.lower_nodes(list_named_children(node)))

    def lower_spread(self, node: SyntaxNode) -> ir.Node:
        return ir.Spread(self.lower_first_child(node))

    def lower_binary_operation(self, node: SyntaxNode) -> ir.Node:
        return build_operation(
            self.get_field_text(node, "operator"),
            self.lower_field(node, "left"),
            self.lower_field(node, "right"),
        )

    def lower_unary_operation(self, node: SyntaxNode) -> ir.Node:
        symbol = self.get_field_text(node, "operator")
        return build_operation(
            symbol if symbol != "+" else "derive", self.lower_node(list_named_children(node)[-1])
        )

    def lower_conditional(self, node: SyntaxNode) -> ir.Node:
        return ir.If(
            self.lower_field(node, "condition"),
            self.lower_field(node, "consequence"),
            self.lower_field(node, "alternative"),
        )

    def lower_assignment(self, node: SyntaxNode) -> ir.Node:
        target, value = self.lower_field(node, "left"), self.lower_field(node, "right")
        if symbol := self.get_field_text(node, "operator").removesuffix("="):
            value = build_operation(symbol, target, value)
        return ir.Assign(target, value, is_local=False)

    def lower_loop(self, node: SyntaxNode) -> ir.Node:
        return ir.build_loop(ir.NULL_NODE, self.lower_block(node))

    def lower_optional_block(self, node: SyntaxNode) -> ir.Node:
        return ir.build_optional_branch(self.lower_block(node))

    def skip_node(self, node: SyntaxNode) -> ir.Node:
        return ir.NULL_NODE
