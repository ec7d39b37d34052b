"""Ruby frontend, based on tree-sitter."""

from typing import override

import tree_sitter_ruby
from tree_sitter import Language
from tree_sitter import Node as SyntaxNode

from harnessd.inline import ir
from harnessd.inline.frontends.tree_sitter_base import (
    TreeSitterLowering,
    get_source_text,
    index_handlers_by_node_type,
    list_named_children,
)


def lower_ruby(text: str) -> ir.Node:
    return _RubyLowering().lower_source(Language(tree_sitter_ruby.language()), text)


class _RubyLowering(TreeSitterLowering):
    @override
    def lower_block(self, node: SyntaxNode) -> ir.Node:
        return ir.Block(
            self.lower_nodes(
                child for child in list_named_children(node) if child.type != "heredoc_body"
            )
        )

    def _lower_identifier(self, node: SyntaxNode) -> ir.Node:
        return (
            ir.build_call("print", ir.Name("$_"))
            if get_source_text(node) == "print"
            else ir.build_call(get_source_text(node))
        )

    def _lower_simple_symbol(self, node: SyntaxNode) -> ir.Node:
        return ir.Const(get_source_text(node)[1:])

    def _lower_regex(self, node: SyntaxNode) -> ir.Node:
        return ir.build_call(
            "Regexp.new",
            self.lower_concatenation(node),
            ir.Const(get_source_text(node).rpartition("/")[2]),
        )

    def _lower_subshell(self, node: SyntaxNode) -> ir.Node:
        return ir.build_call("backticks", self.lower_concatenation(node))

    def _lower_heredoc_beginning(self, node: SyntaxNode) -> ir.Node:
        current_node: SyntaxNode | None = node
        while current_node and current_node.type != "heredoc_body":
            current_node = current_node.next_named_sibling or current_node.parent
        return ir.Op("concat", self.lower_nodes(list_named_children(current_node)[:-1]))

    def _lower_scope_resolution(self, node: SyntaxNode) -> ir.Node:
        name = self.get_field_text(node, "name")
        return (
            ir.Attr(self.lower_field(node, "scope"), name)
            if node.child_by_field_name("scope")
            else ir.Name(name)
        )

    def _lower_element_reference(self, node: SyntaxNode) -> ir.Node:
        owner, *keys = self.lower_nodes(list_named_children(node))
        return ir.Index(owner, keys[0] if len(keys) == 1 else ir.Items(tuple(keys)))

    def _lower_hash(self, node: SyntaxNode) -> ir.Node:
        return ir.Pairs(
            tuple(
                (self.lower_field(pair, "key"), self.lower_field(pair, "value"))
                for pair in list_named_children(node)
            )
        )

    def _lower_binary_expression(self, node: SyntaxNode) -> ir.Node:
        method = {"<<": "push", "=~": "match?"}.get(self.get_field_text(node, "operator"))
        if method:
            return ir.Call(
                ir.Attr(self.lower_field(node, "left"), method), (self.lower_field(node, "right"),)
            )
        return self.lower_binary_operation(node)

    def _lower_call(self, node: SyntaxNode) -> ir.Node:
        name = self.get_field_text(node, "method") or "call"
        callee = (
            ir.Attr(self.lower_field(node, "receiver"), name)
            if node.child_by_field_name("receiver")
            else ir.Name(name)
        )
        argument_nodes = list_named_children(node.child_by_field_name("arguments"))
        block = node.child_by_field_name("block")
        arguments = self.lower_nodes(
            [
                *(argument for argument in argument_nodes if argument.type != "pair"),
                *([block] if block else []),
            ]
        )
        pairs = (argument for argument in argument_nodes if argument.type == "pair")
        keywords = tuple(
            (self.get_field_text(pair, "key").strip(":'\""), self.lower_field(pair, "value"))
            for pair in pairs
        )
        if name in ("include", "extend") and len(arguments) == 1:
            return ir.Assign(ir.Name("*"), arguments[0])
        return ir.Call(callee, arguments, keywords)

    def _lower_block_argument(self, node: SyntaxNode) -> ir.Node:
        if not get_source_text(node).startswith("&:"):
            return self.lower_first_child(node)
        return ir.Function(
            (ir.Parameter(ir.Name("it")),),
            ir.Call(ir.Attr(ir.Name("it"), get_source_text(node)[2:])),
        )

    def _lower_closure(self, node: SyntaxNode) -> ir.Node:
        parameters = list_named_children(node.child_by_field_name("parameters"))
        body = self.lower_field(node, "body")
        if not parameters and node.type in ("block", "do_block"):
            return ir.Function(
                (ir.Parameter(ir.Name("it")),),
                ir.Block((ir.Assign(ir.Name("_1"), ir.Name("it")), body)),
            )
        return ir.Function(tuple(map(self._lower_parameter, parameters)), body)

    def _lower_lambda(self, node: SyntaxNode) -> ir.Node:
        parameters = list_named_children(node.child_by_field_name("parameters"))
        return ir.Function(
            tuple(map(self._lower_parameter, parameters)),
            self.lower_field(list_named_children(node)[-1], "body"),
        )

    def _lower_parameter(self, node: SyntaxNode) -> ir.Parameter:
        default = node.child_by_field_name("value")
        return ir.Parameter(self._lower_target(node), self.lower_node(default) if default else None)

    def _lower_target(self, node: SyntaxNode | None) -> ir.Node:
        if node is None or node.type in ("element_reference", "scope_resolution"):
            return self.lower_node(node)
        if node.type in ("left_assignment_list", "destructured_parameter"):
            return ir.Items(tuple(map(self._lower_target, list_named_children(node))))
        name = ir.Name(self.get_field_text(node, "name") or get_source_text(node).lstrip("*"))
        return ir.Spread(name) if node.type in ("splat_parameter", "rest_assignment") else name

    def _lower_target_assignment(self, node: SyntaxNode) -> ir.Node:
        assignment = self.lower_assignment(node)
        assert isinstance(assignment, ir.Assign)
        return ir.Assign(
            self._lower_target(node.child_by_field_name("left")), assignment.value, is_local=False
        )

    def _lower_method(self, node: SyntaxNode) -> ir.Node:
        return ir.Assign(ir.Name(self.get_field_text(node, "name")), self._lower_closure(node))

    def _lower_class_or_module(self, node: SyntaxNode) -> ir.Node:
        return ir.Assign(
            ir.Name(self.get_field_text(node, "name")),
            ir.Class(self.lower_field(node, "body"), "self"),
        )

    def _lower_for_loop(self, node: SyntaxNode) -> ir.Node:
        target = self._lower_target(node.child_by_field_name("pattern"))
        return ir.Loop(target, self.lower_field(node, "value"), self.lower_field(node, "body"))

    def _lower_unless_statement(self, node: SyntaxNode) -> ir.Node:
        return ir.If(
            self.lower_field(node, "condition"),
            self.lower_field(node, "alternative"),
            self.lower_field(node, "consequence"),
        )

    def _lower_if_modifier(self, node: SyntaxNode) -> ir.Node:
        return ir.If(self.lower_field(node, "condition"), self.lower_field(node, "body"))

    def _lower_unless_modifier(self, node: SyntaxNode) -> ir.Node:
        return ir.If(
            self.lower_field(node, "condition"), ir.NULL_NODE, self.lower_field(node, "body")
        )

    def _lower_return_statement(self, node: SyntaxNode) -> ir.Node:
        return ir.Jump("return", self.lower_first_child(node))

    def _lower_next_or_break_statement(self, node: SyntaxNode) -> ir.Node:
        return ir.Jump("continue")

    handlers = index_handlers_by_node_type(
        {
            TreeSitterLowering.lower_name: [
                "constant",
                "global_variable",
                "instance_variable",
                "class_variable",
                "self",
            ],
            TreeSitterLowering.lower_literal: [
                "string_content",
                "heredoc_content",
                "hash_key_symbol",
            ],
            TreeSitterLowering.lower_escape: ["escape_sequence"],
            TreeSitterLowering.lower_number: ["integer"],
            TreeSitterLowering.lower_constant: ["true", "false", "nil"],
            TreeSitterLowering.lower_concatenation: [
                "string",
                "bare_string",
                "chained_string",
                "delimited_symbol",
            ],
            TreeSitterLowering.lower_items: ["array", "string_array", "right_assignment_list"],
            TreeSitterLowering.lower_spread: ["splat_argument"],
            TreeSitterLowering.lower_unary_operation: ["unary"],
            TreeSitterLowering.lower_conditional: ["if", "elsif", "conditional"],
            TreeSitterLowering.lower_loop: ["while", "until", "while_modifier", "until_modifier"],
            TreeSitterLowering.lower_optional_block: ["when", "rescue", "in_clause"],
            TreeSitterLowering.lower_sequence: [
                "then",
                "else",
                "do",
                "ensure",
                "begin",
                "body_statement",
                "block_body",
                "parenthesized_statements",
                "interpolation",
                "begin_block",
                "end_block",
            ],
            TreeSitterLowering.lower_first_child: ["in", "argument_list"],
            TreeSitterLowering.skip_node: ["heredoc_body"],
            _lower_identifier: ["identifier"],
            _lower_simple_symbol: ["simple_symbol"],
            _lower_regex: ["regex"],
            _lower_subshell: ["subshell"],
            _lower_heredoc_beginning: ["heredoc_beginning"],
            _lower_scope_resolution: ["scope_resolution"],
            _lower_element_reference: ["element_reference"],
            _lower_hash: ["hash"],
            _lower_binary_expression: ["binary"],
            _lower_call: ["call"],
            _lower_block_argument: ["block_argument"],
            _lower_closure: ["block", "do_block"],
            _lower_lambda: ["lambda"],
            _lower_target_assignment: ["assignment", "operator_assignment"],
            _lower_method: ["method", "singleton_method"],
            _lower_class_or_module: ["class", "module"],
            _lower_for_loop: ["for"],
            _lower_unless_statement: ["unless"],
            _lower_if_modifier: ["if_modifier"],
            _lower_unless_modifier: ["unless_modifier"],
            _lower_return_statement: ["return"],
            _lower_next_or_break_statement: ["next", "break"],
        }
    )
