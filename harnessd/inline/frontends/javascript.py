"""JavaScript and TypeScript frontend, based on tree-sitter."""

from typing import override

from tree_sitter import Language
from tree_sitter import Node as SyntaxNode
lazy import tree_sitter_javascript
lazy import tree_sitter_typescript

from harnessd.inline import ir
from harnessd.inline.frontends.tree_sitter_base import (
    TreeSitterLowering,
    get_source_text,
    index_handlers_by_node_type,
    list_named_children,
)


def lower_javascript(text: str) -> ir.Node:
    try:
        return _JavaScriptLowering().lower_source(Language(tree_sitter_javascript.language()), text)
    except SyntaxError:
        return lower_typescript(text)  # Node.js strips type annotations


def lower_typescript(text: str) -> ir.Node:
    return _JavaScriptLowering().lower_source(
        Language(tree_sitter_typescript.language_typescript()), text
    )


class _JavaScriptLowering(TreeSitterLowering):
    @override
    def lower_block(self, node: SyntaxNode) -> ir.Node:
        hoisted = sorted(
            list_named_children(node), key=lambda child: not _is_function_declaration(child)
        )
        return ir.Block(self.lower_nodes(hoisted))

    def _lower_statement_block(self, node: SyntaxNode) -> ir.Node:
        return ir.Block((self.lower_block(node), ir.NULL_NODE))

    def _lower_meta_property(self, node: SyntaxNode) -> ir.Node:
        return ir.Name(get_source_text(node))

    def _lower_regex(self, node: SyntaxNode) -> ir.Node:
        return ir.build_call(
            "RegExp",
            ir.Const(self.get_field_text(node, "pattern")),
            ir.Const(self.get_field_text(node, "flags")),
        )

    def _lower_member_expression(self, node: SyntaxNode) -> ir.Node:
        return ir.Attr(self.lower_field(node, "object"), self.get_field_text(node, "property"))

    def _lower_subscript_expression(self, node: SyntaxNode) -> ir.Node:
        return ir.Index(self.lower_field(node, "object"), self.lower_field(node, "index"))

    def _lower_update_expression(self, node: SyntaxNode) -> ir.Node:
        return ir.Assign(self.lower_field(node, "argument"), ir.UNKNOWN_NODE, is_local=False)

    def _lower_call_expression(self, node: SyntaxNode) -> ir.Node:
        callee = self.lower_node(
            node.child_by_field_name("function") or node.child_by_field_name("constructor")
        )
        arguments = node.child_by_field_name("arguments")
        return ir.Call(
            callee,
            self.lower_nodes(
                [arguments]
                if arguments and arguments.type == "template_string"
                else list_named_children(arguments)
            ),
        )

    def _lower_object(self, node: SyntaxNode) -> ir.Node:
        return ir.Pairs(tuple(map(self._lower_pair, list_named_children(node))))

    def _lower_pair(self, node: SyntaxNode) -> tuple[ir.Node, ir.Node]:
        match node.type:
            case "pair" | "pair_pattern":
                return self.lower_field(node, "key"), self.lower_field(node, "value")
            case "method_definition":
                return self.lower_field(node, "name"), self._lower_function_expression(node)
            case "spread_element" | "rest_pattern":
                return ir.UNKNOWN_NODE, self.lower_first_child(node)
        name = self.get_field_text(node, "left") or get_source_text(node)
        return ir.Const(name), ir.Name(name)

    def _lower_variable_declarator(self, node: SyntaxNode) -> ir.Node:
        return ir.Assign(
            self.lower_field(node, "name"),
            self.lower_field(node, "value")
            if len(list_named_children(node)) > 1
            else ir.UNKNOWN_NODE,
        )

    def _lower_function_expression(self, node: SyntaxNode) -> ir.Node:
        single_parameter = node.child_by_field_name("parameter")
        parameters = (
            [single_parameter]
            if single_parameter
            else list_named_children(node.child_by_field_name("parameters"))
        )
        return ir.Function(
            tuple(map(self._lower_parameter, parameters)), self.lower_field(node, "body")
        )

    def _lower_parameter(self, node: SyntaxNode) -> ir.Parameter:
        target = node.child_by_field_name("pattern") or node.child_by_field_name("left") or node
        default = node.child_by_field_name("value") or node.child_by_field_name("right")
        return ir.Parameter(self.lower_node(target), self.lower_node(default) if default else None)

    def _lower_function_declaration(self, node: SyntaxNode) -> ir.Node:
        return ir.Assign(
            ir.Name(self.get_field_text(node, "name")), self._lower_function_expression(node)
        )

    def _lower_class_declaration(self, node: SyntaxNode) -> ir.Node:
        return ir.Assign(
            ir.Name(self.get_field_text(node, "name")),
            ir.Class(self.lower_field(node, "body"), "this"),
        )

    def _lower_field_definition(self, node: SyntaxNode) -> ir.Node:
        return ir.Assign(
            ir.Name(self.get_field_text(node, "property") or self.get_field_text(node, "name")),
            self.lower_field(node, "value"),
        )

    def _lower_for_in_statement(self, node: SyntaxNode) -> ir.Node:
        return ir.Loop(
            self.lower_field(node, "left"),
            self.lower_field(node, "right"),
            self.lower_field(node, "body"),
        )

    def _lower_try_statement(self, node: SyntaxNode) -> ir.Node:
        return ir.build_try_statement(
            self.lower_field(node, "body"),
            self.lower_field(node, "handler"),
            self.lower_field(node, "finalizer"),
        )

    def _lower_catch_clause(self, node: SyntaxNode) -> ir.Node:
        return ir.Block(
            (
                ir.Assign(self.lower_field(node, "parameter"), ir.UNKNOWN_NODE),
                self.lower_field(node, "body"),
            )
        )

    def _lower_switch_statement(self, node: SyntaxNode) -> ir.Node:
        subject, cases = (
            ir.Name("switch subject"),
            list_named_children(node.child_by_field_name("body")),
        )
        result: ir.Node = ir.NULL_NODE
        for index in sorted(
            range(len(cases)), key=lambda index: (cases[index].type != "switch_default", -index)
        ):
            body = ir.Block(self.lower_nodes(_get_fallthrough_body(cases[index:])))
            label = cases[index].child_by_field_name("value")
            result = (
                ir.If(ir.Op("==", (subject, self.lower_node(label))), body, result)
                if label
                else body
            )
        return ir.Loop(subject, ir.Items((self.lower_field(node, "value"),)), result)

    def _lower_return_statement(self, node: SyntaxNode) -> ir.Node:
        return ir.Jump("return", self.lower_first_child(node))

    def _lower_throw_statement(self, node: SyntaxNode) -> ir.Node:
        return ir.Jump("exit", self.lower_first_child(node))

    def _lower_break_statement(self, node: SyntaxNode) -> ir.Node:
        return ir.Jump("break")

    def _lower_continue_statement(self, node: SyntaxNode) -> ir.Node:
        return ir.Jump("continue")

    def _lower_import_statement(self, node: SyntaxNode) -> ir.Node:
        module = ir.Import(self.get_field_text(node, "source")[1:-1])
        statements: list[ir.Node] = [module]
        for clause in list_named_children(list_named_children(node)[0]):
            if clause.type == "named_imports":
                for specifier in list_named_children(clause):
                    name = self.get_field_text(specifier, "name")
                    statements.append(
                        ir.Assign(
                            ir.Name(self.get_field_text(specifier, "alias") or name),
                            ir.Attr(module, name),
                        )
                    )
            elif clause.type in ("identifier", "namespace_import"):
                statements.append(ir.Assign(ir.Name(get_source_text(clause).split()[-1]), module))
        return ir.Block(tuple(statements))

    handlers = index_handlers_by_node_type(
        {
            TreeSitterLowering.lower_name: [
                "identifier",
                "this",
                "shorthand_property_identifier_pattern",
                "import",
            ],
            TreeSitterLowering.lower_literal: ["string_fragment", "property_identifier"],
            TreeSitterLowering.lower_escape: ["escape_sequence"],
            TreeSitterLowering.lower_number: ["number"],
            TreeSitterLowering.lower_constant: ["true", "false", "null", "undefined"],
            TreeSitterLowering.lower_concatenation: ["string", "template_string"],
            TreeSitterLowering.lower_items: ["array", "array_pattern"],
            TreeSitterLowering.lower_spread: ["spread_element", "rest_pattern"],
            TreeSitterLowering.lower_binary_operation: ["binary_expression"],
            TreeSitterLowering.lower_unary_operation: ["unary_expression"],
            TreeSitterLowering.lower_conditional: ["if_statement", "ternary_expression"],
            TreeSitterLowering.lower_assignment: [
                "assignment_expression",
                "augmented_assignment_expression",
            ],
            TreeSitterLowering.lower_loop: ["while_statement", "do_statement", "for_statement"],
            TreeSitterLowering.lower_sequence: [
                "lexical_declaration",
                "variable_declaration",
                "sequence_expression",
                "class_body",
                "export_statement",
            ],
            TreeSitterLowering.lower_first_child: [
                "expression_statement",
                "parenthesized_expression",
                "await_expression",
                "else_clause",
                "template_substitution",
                "as_expression",
                "satisfies_expression",
                "non_null_expression",
                "computed_property_name",
                "assignment_pattern",
            ],
            TreeSitterLowering.skip_node: [
                "type_alias_declaration",
                "interface_declaration",
                "empty_statement",
                "hash_bang_line",
            ],
            _lower_statement_block: ["statement_block"],
            _lower_meta_property: ["meta_property"],
            _lower_regex: ["regex"],
            _lower_member_expression: ["member_expression"],
            _lower_subscript_expression: ["subscript_expression"],
            _lower_update_expression: ["update_expression"],
            _lower_call_expression: ["call_expression", "new_expression"],
            _lower_object: ["object", "object_pattern"],
            _lower_variable_declarator: ["variable_declarator"],
            _lower_function_expression: [
                "arrow_function",
                "function_expression",
                "generator_function",
            ],
            _lower_function_declaration: [
                "function_declaration",
                "generator_function_declaration",
                "method_definition",
            ],
            _lower_class_declaration: ["class_declaration"],
            _lower_field_definition: ["field_definition", "public_field_definition"],
            _lower_for_in_statement: ["for_in_statement"],
            _lower_try_statement: ["try_statement"],
            _lower_catch_clause: ["catch_clause"],
            _lower_switch_statement: ["switch_statement"],
            _lower_return_statement: ["return_statement"],
            _lower_throw_statement: ["throw_statement"],
            _lower_break_statement: ["break_statement"],
            _lower_continue_statement: ["continue_statement"],
            _lower_import_statement: ["import_statement"],
        }
    )


def _is_function_declaration(node: SyntaxNode) -> bool:
    return (node.child_by_field_name("declaration") or node).type == "function_declaration"


def _get_fallthrough_body(cases: list[SyntaxNode]) -> list[SyntaxNode]:
    """Return the statements of the first non-empty switch case in `cases`, or [].

    Fallthrough into later cases is ignored, because following it would take quadratic time.
    """
    return next((body for case in cases if (body := case.children_by_field_name("body"))), [])
