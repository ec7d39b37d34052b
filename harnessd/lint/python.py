"""Extract the structure of a Python file."""

import ast
import warnings

from harnessd.lint.file_structure import (
    FileStructure,
    FunctionMetrics,
    LintFinding,
    SourceParseError,
)

_NESTING_NODE_TYPES = (
    ast.If,
    ast.For,
    ast.AsyncFor,
    ast.While,
    ast.Try,
    ast.TryStar,
    ast.With,
    ast.AsyncWith,
    ast.Match,
)
_DEBUGGER_NAMES = ("breakpoint", "pdb.set_trace", "ipdb.set_trace")
_PRINT_NAMES = ("print", "pprint", "pprint.pprint")


def parse_file_structure(text: str) -> FileStructure:
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise SourceParseError(getattr(error, "lineno", None) or 1) from None
    structure = FileStructure()
    is_script = any(
        isinstance(node, ast.If) and "__main__" in ast.unparse(node.test) for node in tree.body
    )
    pending: list[tuple[ast.AST, ast.AST, FunctionMetrics | None, int]] = [(tree, tree, None, 0)]
    while pending:
        node, parent, function, depth = pending.pop()
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            function, depth = _build_function_metrics(node, parent), 0
            structure.functions.append(function)
        elif isinstance(node, _NESTING_NODE_TYPES) and not _is_elif(node, parent):
            depth += 1
            if function and depth > function.nesting_depth:
                function.nesting_depth, function.deepest_line = depth, node.lineno
        elif isinstance(node, ast.Call) and (name := _get_debug_call_name(node, is_script)):
            structure.findings.append(LintFinding(node.lineno, "console-log", f"{name}() left in"))
        pending += ((child, node, function, depth) for child in ast.iter_child_nodes(node))
    return structure


def _build_function_metrics(
    node: ast.FunctionDef | ast.AsyncFunctionDef, parent: ast.AST
) -> FunctionMetrics:
    arguments = node.args
    parameter_count = len(
        [
            *arguments.posonlyargs,
            *arguments.args,
            *arguments.kwonlyargs,
            *filter(None, [arguments.vararg, arguments.kwarg]),
        ]
    )
    is_static = any(ast.unparse(decorator) == "staticmethod" for decorator in node.decorator_list)
    has_receiver = (
        isinstance(parent, ast.ClassDef)
        and not is_static
        and bool(arguments.posonlyargs or arguments.args)
    )
    return FunctionMetrics(
        node.name,
        node.body[0].lineno,
        node.end_lineno or node.lineno,
        node.lineno,
        parameter_count - has_receiver,
    )


def _is_elif(node: ast.AST, parent: ast.AST) -> bool:
    is_sole_else = isinstance(parent, ast.If) and parent.orelse == [node]
    return (
        is_sole_else
        and isinstance(node, ast.If)
        and node.col_offset == getattr(parent, "col_offset", -1)
    )


def _get_debug_call_name(call: ast.Call, is_script: bool) -> str:
    """Return the callee's name if `call` is a debugger or a debug print, and otherwise "".

    A print in a script, or one with `file=`, is ordinary output.
    """
    base = call.func.value if isinstance(call.func, ast.Attribute) else call.func
    name = ast.unparse(call.func) if isinstance(base, ast.Name) else ""
    is_output = is_script or any(keyword.arg == "file" for keyword in call.keywords)
    return name if name in _DEBUGGER_NAMES or (name in _PRINT_NAMES and not is_output) else ""
