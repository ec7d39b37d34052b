"""Perl frontend, based on tree-sitter.

Variable names keep their sigils, and lists are flattened where they are used.
"""

import re
import warnings
from typing import override

import tree_sitter_perl
from tree_sitter import Language
from tree_sitter import Node as SyntaxNode

from harnessd.inline import ir
from harnessd.inline.frontends.tree_sitter_base import (
    TreeSitterLowering,
    get_source_text,
    index_handlers_by_node_type,
    list_named_children,
    unescape_string,
)

# tree-sitter-perl 2.0 returns its grammar as an int, which tree-sitter deprecates for a capsule.
with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
    _GRAMMAR = Language(tree_sitter_perl.language())
_TOPIC = ir.Name("$_")
_ARGUMENTS = ir.Name("@_")
_TOPIC_DEFAULT_FUNCTIONS = {"print", "say", "unlink", "rmdir", "glob", "lc", "uc", "-e", "-f", "-d"}
_OPEN_FUNCTIONS = {"open", "opendir", "sysopen"}


def lower_perl(text: str) -> ir.Node:
    return _PerlLowering().lower_source(_GRAMMAR, text)


class _PerlLowering(TreeSitterLowering):
    subroutine_depth = 0

    @override
    def lower_block(self, node: SyntaxNode) -> ir.Node:
        hoisted = sorted(
            list_named_children(node),
            key=lambda child: child.type != "subroutine_declaration_statement",
        )
        return ir.Block(self.lower_nodes(hoisted))

    def _lower_variable(self, node: SyntaxNode) -> ir.Node:
        return ir.Name(re.sub(r"[{}\s]", "", get_source_text(node)))

    def _lower_bareword(self, node: SyntaxNode) -> ir.Node:
        return ir.Name(get_source_text(node).replace("::", "."))

    def _lower_string_literal(self, node: SyntaxNode) -> ir.Node:
        return ir.Const(self.get_field_text(node, "content"))

    def _lower_quoted_word_list(self, node: SyntaxNode) -> ir.Node:
        return ir.Items(tuple(map(ir.Const, self.get_field_text(node, "content").split())))

    def _lower_interpolated_string_literal(self, node: SyntaxNode) -> ir.Node:
        return self._lower_interpolated_string(node.child_by_field_name("content"))

    def _lower_interpolated_string(self, content: SyntaxNode | None) -> ir.Node:
        if content is None:
            return ir.Const("")
        data, start, parts = content.text or b"", 0, list[ir.Node]()
        for child in list_named_children(content):
            if child.type not in ("escape_sequence", "escaped_delimiter"):
                literal_text = data[start : child.start_byte - content.start_byte].decode(
                    errors="replace"
                )
                parts += [
                    ir.Const(unescape_string(literal_text)),
                    ir.Const("") if child.type == "heredoc_end" else self.lower_node(child),
                ]
                start = child.end_byte - content.start_byte
        return ir.Op(
            "concat", (*parts, ir.Const(unescape_string(data[start:].decode(errors="replace"))))
        )

    def _lower_heredoc_token(self, node: SyntaxNode) -> ir.Node:
        current_node: SyntaxNode | None = node
        while current_node and current_node.type != "heredoc_content":
            current_node = current_node.next_named_sibling or current_node.parent
        return self._lower_interpolated_string(current_node)

    def _lower_command_string(self, node: SyntaxNode) -> ir.Node:
        return ir.build_call("backticks", self._lower_interpolated_string_literal(node))

    def _lower_fileglob_expression(self, node: SyntaxNode) -> ir.Node:
        return ir.build_call("glob", self._lower_interpolated_string_literal(node))

    def _lower_readline_expression(self, node: SyntaxNode) -> ir.Node:
        return ir.Op(
            "derive",
            (self.lower_first_child(node) if list_named_children(node) else ir.Name("ARGV"),),
        )

    def _lower_match_regexp(self, node: SyntaxNode, subject: ir.Node = _TOPIC) -> ir.Node:
        pattern = self.get_field_text(node, "content")
        pattern_node = ir.UNKNOWN_NODE if re.search(r"[$@]\w", pattern) else ir.Const(pattern)
        return ir.build_call(
            "match",
            ir.build_call("qr", pattern_node, ir.Const(self.get_field_text(node, "modifiers"))),
            subject,
        )

    def _lower_substitution_regexp(self, node: SyntaxNode, subject: ir.Node = _TOPIC) -> ir.Node:
        code = (
            ir.build_call("unknown_call")
            if "e" in self.get_field_text(node, "modifiers")
            else ir.NULL_NODE
        )
        return ir.Assign(subject, ir.Op("derive", (subject, code)), is_local=False)

    def _lower_binary_expression(self, node: SyntaxNode) -> ir.Node:
        right = node.child_by_field_name("right")
        if (
            right
            and self.get_field_text(node, "operator") == "=~"
            and right.type in ("match_regexp", "substitution_regexp")
        ):
            lower_regexp = (
                self._lower_match_regexp
                if right.type == "match_regexp"
                else self._lower_substitution_regexp
            )
            return lower_regexp(right, self.lower_field(node, "left"))
        return self.lower_binary_operation(node)

    def _lower_element_expression(self, node: SyntaxNode) -> ir.Node:
        owner, key = list_named_children(node)[0], list_named_children(node)[-1]
        sigil = "%" if node.type == "hash_element_expression" else "@"
        container = (
            ir.Name(sigil + get_source_text(owner)[1:])
            if owner.type == "container_variable"
            else self.lower_node(owner)
        )
        return ir.Index(container, self.lower_node(key))

    def _lower_anonymous_hash_expression(self, node: SyntaxNode) -> ir.Node:
        flattened = self._lower_arguments(list_named_children(node))
        return ir.Pairs(tuple(zip(flattened[::2], flattened[1::2], strict=False)))

    def _lower_variable_declaration(self, node: SyntaxNode) -> ir.Node:
        variables = node.children_by_field_name("variables")
        return (
            ir.Items(self._lower_arguments(variables))
            if variables
            else self.lower_field(node, "variable")
        )

    def _lower_assignment_expression(self, node: SyntaxNode) -> ir.Node:
        left, right = list_named_children(node)[0], list_named_children(node)[-1]
        target, value = self.lower_node(left), self.lower_node(right)
        if self.get_field_text(node, "operator") != "=":
            return ir.Assign(
                target,
                ir.Op(
                    "concat" if self.get_field_text(node, "operator") == ".=" else "derive",
                    (target, value),
                ),
            )
        if isinstance(target, ir.Items) or (
            isinstance(target, ir.Name) and target.id.startswith("@")
        ):
            value = ir.build_call("list.flat", ir.Items((value,)))
        return ir.Assign(target, value, is_local=left.type == "variable_declaration")

    def _lower_arguments(self, nodes: list[SyntaxNode]) -> tuple[ir.Node, ...]:
        flattened = [
            argument
            for node in nodes
            if node.is_named
            for argument in _flatten_list_expression(node)
        ]
        return tuple(
            ir.Spread(self.lower_node(argument))
            if argument.type == "array"
            else self.lower_node(argument)
            for argument in flattened
        )

    def _lower_bare_function_call(self, node: SyntaxNode) -> ir.Node:
        return self._lower_call(get_source_text(node), ())

    def _lower_function_call_expression(self, node: SyntaxNode) -> ir.Node:
        function = node.child_by_field_name("function")
        arguments = [child for child in list_named_children(node) if child != function]
        name = get_source_text(function) if function else get_source_text(node.children[0])
        if (
            arguments
            and arguments[0].type == "indirect_object"
            and name in ("print", "printf", "say")
        ):
            return ir.Call(
                ir.Attr(self.lower_node(arguments[0]), "print"),
                self._lower_arguments(arguments[1:]) or (_TOPIC,),
            )
        return self._lower_call(name, self._lower_arguments(arguments))

    def _lower_call(self, name: str, arguments: tuple[ir.Node, ...]) -> ir.Node:
        name = name.lstrip("&").removeprefix("CORE::").replace("::", ".")
        if name in ("shift", "pop", "push", "unshift"):
            array = (
                arguments[0]
                if arguments
                else _ARGUMENTS
                if self.subroutine_depth
                else ir.Name("@ARGV")
            )
            return ir.build_call(
                f"list.{name}",
                array.value if isinstance(array, ir.Spread) else array,
                *arguments[1:],
            )
        if name in _OPEN_FUNCTIONS and arguments:
            return ir.Assign(arguments[0], ir.build_call(name, *arguments[1:]))
        if name in ("read", "sysread") and len(arguments) > 1:
            return ir.Assign(arguments[1], ir.Op("derive", arguments[:1]))
        return ir.build_call(
            name, *(arguments or ((_TOPIC,) if name in _TOPIC_DEFAULT_FUNCTIONS else ()))
        )

    def _lower_method_call_expression(self, node: SyntaxNode) -> ir.Node:
        callee = ir.Attr(self.lower_field(node, "invocant"), self.get_field_text(node, "method"))
        return ir.Call(callee, self._lower_arguments(node.children_by_field_name("arguments")))

    def _lower_anonymous_subroutine_expression(self, node: SyntaxNode) -> ir.Node:
        self.subroutine_depth += 1
        body = self.lower_field(node, "body")
        self.subroutine_depth -= 1
        return ir.Function((ir.Parameter(ir.Spread(_ARGUMENTS)),), body)

    def _lower_subroutine_declaration_statement(self, node: SyntaxNode) -> ir.Node:
        return ir.Assign(
            ir.Name(self.get_field_text(node, "name")),
            self._lower_anonymous_subroutine_expression(node),
        )

    def _lower_coderef_call_expression(self, node: SyntaxNode) -> ir.Node:
        return ir.Call(
            self.lower_first_child(node),
            self._lower_arguments(list_named_children(node)[1:]) or (ir.NULL_NODE,),
        )

    def _lower_eval_expression(self, node: SyntaxNode) -> ir.Node:
        if list_named_children(node) and list_named_children(node)[0].type == "block":
            return ir.build_try_statement(
                self.lower_first_child(node), ir.NULL_NODE, ir.UNKNOWN_NODE
            )
        return ir.build_call(
            "eval", self.lower_first_child(node) if list_named_children(node) else _TOPIC
        )

    def _lower_use_statement(self, node: SyntaxNode) -> ir.Node:
        return ir.Import(self.get_field_text(node, "module").replace("::", "."))

    def _lower_require_expression(self, node: SyntaxNode) -> ir.Node:
        return ir.build_call("unknown_call")

    def _lower_condition(self, node: SyntaxNode) -> ir.Node:
        test = self.lower_field(node, "condition")
        return (
            ir.Op("not", (test,))
            if any(child.type == "unless" for child in node.children)
            else test
        )

    def _lower_conditional_statement(self, node: SyntaxNode) -> ir.Node:
        last_child = list_named_children(node)[-1]
        else_body = (
            self.lower_node(last_child) if last_child.type in ("elsif", "else") else ir.NULL_NODE
        )
        return ir.If(self._lower_condition(node), self.lower_field(node, "block"), else_body)

    def _lower_postfix_conditional_expression(self, node: SyntaxNode) -> ir.Node:
        return ir.If(self._lower_condition(node), self.lower_first_child(node))

    def _lower_conditional_expression(self, node: SyntaxNode) -> ir.Node:
        return ir.If(
            self._lower_condition(node),
            self.lower_field(node, "consequent"),
            self.lower_field(node, "alternative"),
        )

    def _lower_loop_statement(self, node: SyntaxNode) -> ir.Node:
        body = (
            self.lower_field(node, "block")
            if node.type == "loop_statement"
            else self.lower_first_child(node)
        )
        return ir.build_loop(ir.Assign(_TOPIC, self._lower_condition(node)), body)

    def _lower_loop_list(self, node: SyntaxNode) -> ir.Node:
        return ir.build_call(
            "list.flat", ir.Items(self._lower_arguments(node.children_by_field_name("list")))
        )

    def _lower_for_statement(self, node: SyntaxNode) -> ir.Node:
        target = (
            self.lower_field(node, "variable") if node.child_by_field_name("variable") else _TOPIC
        )
        return ir.Loop(target, self._lower_loop_list(node), self.lower_field(node, "block"))

    def _lower_postfix_for_expression(self, node: SyntaxNode) -> ir.Node:
        return ir.Loop(_TOPIC, self._lower_loop_list(node), self.lower_first_child(node))

    def _lower_map_grep_expression(self, node: SyntaxNode) -> ir.Node:
        body = self.lower_field(node, "callback")
        body = (
            ir.If(body, _TOPIC, ir.Jump("continue"))
            if get_source_text(node).startswith("grep")
            else body
        )
        return ir.Loop(_TOPIC, self._lower_loop_list(node), body)

    def _lower_sort_expression(self, node: SyntaxNode) -> ir.Node:
        return self._lower_loop_list(node)

    def _lower_return_expression(self, node: SyntaxNode) -> ir.Node:
        return ir.Jump("return", self.lower_first_child(node))

    def _lower_loop_control_expression(self, node: SyntaxNode) -> ir.Node:
        return ir.Jump("continue")

    handlers = index_handlers_by_node_type(
        {
            TreeSitterLowering.lower_literal: ["autoquoted_bareword"],
            TreeSitterLowering.lower_number: ["number"],
            TreeSitterLowering.lower_items: ["list_expression", "anonymous_array_expression"],
            TreeSitterLowering.lower_unary_operation: ["unary_expression"],
            TreeSitterLowering.lower_binary_operation: [
                "equality_expression",
                "relational_expression",
                "lowprec_logical_expression",
            ],
            TreeSitterLowering.lower_loop: ["cstyle_for_statement"],
            TreeSitterLowering.lower_sequence: [
                "block",
                "block_statement",
                "phaser_statement",
                "else",
                "do_expression",
            ],
            TreeSitterLowering.lower_first_child: [
                "expression_statement",
                "refgen_expression",
                "indirect_object",
                "parenthesized_expression",
            ],
            TreeSitterLowering.skip_node: [
                "heredoc_content",
                "use_version_statement",
                "pod",
                "package_statement",
            ],
            _lower_variable: ["scalar", "array", "hash", "filehandle"],
            _lower_bareword: ["bareword"],
            _lower_string_literal: ["string_literal"],
            _lower_quoted_word_list: ["quoted_word_list"],
            _lower_interpolated_string_literal: ["interpolated_string_literal"],
            _lower_heredoc_token: ["heredoc_token"],
            _lower_command_string: ["command_string"],
            _lower_fileglob_expression: ["fileglob_expression"],
            _lower_readline_expression: ["readline_expression"],
            _lower_match_regexp: ["match_regexp"],
            _lower_substitution_regexp: ["substitution_regexp"],
            _lower_binary_expression: ["binary_expression"],
            _lower_element_expression: ["hash_element_expression", "array_element_expression"],
            _lower_anonymous_hash_expression: ["anonymous_hash_expression"],
            _lower_variable_declaration: ["variable_declaration"],
            _lower_assignment_expression: ["assignment_expression"],
            _lower_bare_function_call: ["function"],
            _lower_function_call_expression: [
                "function_call_expression",
                "ambiguous_function_call_expression",
                "func0op_call_expression",
                "func1op_call_expression",
            ],
            _lower_method_call_expression: ["method_call_expression"],
            _lower_anonymous_subroutine_expression: ["anonymous_subroutine_expression"],
            _lower_subroutine_declaration_statement: ["subroutine_declaration_statement"],
            _lower_coderef_call_expression: ["coderef_call_expression"],
            _lower_eval_expression: ["eval_expression"],
            _lower_use_statement: ["use_statement"],
            _lower_require_expression: ["require_expression"],
            _lower_conditional_statement: ["conditional_statement", "elsif"],
            _lower_postfix_conditional_expression: ["postfix_conditional_expression"],
            _lower_conditional_expression: ["conditional_expression"],
            _lower_loop_statement: ["loop_statement", "postfix_loop_expression"],
            _lower_for_statement: ["for_statement"],
            _lower_postfix_for_expression: ["postfix_for_expression"],
            _lower_map_grep_expression: ["map_grep_expression"],
            _lower_sort_expression: ["sort_expression"],
            _lower_return_expression: ["return_expression"],
            _lower_loop_control_expression: ["loopex_expression"],
        }
    )


def _flatten_list_expression(node: SyntaxNode) -> list[SyntaxNode]:
    return list_named_children(node) if node.type == "list_expression" else [node]
