"""Extract the structure of a JavaScript or TypeScript file."""

from functools import cache

import tree_sitter_javascript
import tree_sitter_typescript
from tree_sitter import Language, Node, Parser

from harnessd.inline.frontends.tree_sitter_base import get_source_text, list_named_children
from harnessd.lint import nestjs
from harnessd.lint.file_structure import (
    FileStructure,
    FunctionMetrics,
    LintFinding,
    SourceParseError,
)

GRAMMARS = {
    **dict.fromkeys((".js", ".jsx", ".mjs", ".cjs"), tree_sitter_javascript.language),
    **dict.fromkeys((".ts", ".mts", ".cts"), tree_sitter_typescript.language_typescript),
    ".tsx": tree_sitter_typescript.language_tsx,
}
_FUNCTION_NODE_TYPES = {
    "function_declaration",
    "function_expression",
    "arrow_function",
    "method_definition",
}
_FUNCTION_NODE_TYPES |= {"generator_function", "generator_function_declaration"}
_NESTING_NODE_TYPES = {
    f"{word}_statement" for word in ("if", "for", "for_in", "while", "do", "switch", "try")
}
_CONSOLE_METHODS = {
    f"console.{method}" for method in ("log", "error", "warn", "debug", "info", "trace")
}


def parse_file_structure(suffix: str, text: str) -> FileStructure:
    root = _get_parser(suffix).parse(text.encode()).root_node
    structure = FileStructure()
    pending: list[tuple[Node, str, FunctionMetrics | None, int]] = [(root, "", None, 0)]
    while pending:
        node, parent, function, depth = pending.pop()
        kind = node.type
        if node.is_error or node.is_missing:
            raise SourceParseError(_get_line_number(node))
        if kind in _FUNCTION_NODE_TYPES:
            function, depth = _build_function_metrics(node), 0
            structure.functions.append(function)
        elif kind in _NESTING_NODE_TYPES and (kind, parent) != ("if_statement", "else_clause"):
            depth += 1
            if function and depth > function.nesting_depth:
                function.nesting_depth, function.deepest_line = depth, _get_line_number(node)
        elif kind == "debugger_statement" or (
            kind == "call_expression" and _get_callee_name(node) in _CONSOLE_METHODS
        ):
            structure.findings.append(
                LintFinding(
                    _get_line_number(node),
                    "console-log",
                    f"{_get_callee_name(node) or 'debugger'} left in",
                )
            )
        elif kind in nestjs.CLASS_NODE_TYPES:
            structure.findings += nestjs.iter_class_findings(node)
        children = node.children if node.has_error else node.named_children
        pending += ((child, kind, function, depth) for child in reversed(children))
    return structure


@cache
def _get_parser(suffix: str) -> Parser:
    return Parser(Language(GRAMMARS[suffix]()))


def _build_function_metrics(node: Node) -> FunctionMetrics:
    parent, body = node.parent, node.child_by_field_name("body") or node
    name_node = node.child_by_field_name("name") or (parent and parent.child_by_field_name("name"))
    parameters = list_named_children(node.child_by_field_name("parameters"))
    parameter_count = sum(
        not _is_uncounted_parameter(parameter) for parameter in parameters
    ) + bool(node.child_by_field_name("parameter"))
    statements = (list_named_children(body) if body.type == "statement_block" else []) or [body]
    call = parent.parent if parent and parent.type == "arguments" else None
    return FunctionMetrics(
        name=get_source_text(name_node) or "an unnamed function",
        body_start_line=_get_line_number(statements[0]),
        body_end_line=statements[-1].end_point.row + 1,
        line=_get_line_number(node),
        parameter_count=parameter_count,
        is_test_group=bool(call and "describe" in _get_callee_name(call).split(".")),
    )


def _is_uncounted_parameter(parameter: Node) -> bool:
    """Return whether `parameter` is a decorator or a `this: T` annotation."""
    return (
        parameter.type == "decorator"
        or get_source_text(parameter.child_by_field_name("pattern")) == "this"
    )


def _get_callee_name(call: Node) -> str:
    callee = call.child_by_field_name("function")
    return (
        get_source_text(callee).replace("?.", ".")
        if callee and callee.end_byte - callee.start_byte < 40
        else ""
    )


def _get_line_number(node: Node) -> int:
    return node.start_point.row + 1
