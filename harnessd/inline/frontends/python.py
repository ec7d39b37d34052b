"""Python frontend, based on the `ast` module."""

import ast
import warnings
from collections.abc import Iterable

from harnessd.inline import ir

_OPERATORS: dict[type[ast.AST], str] = {
    ast.Add: "+", ast.Div: "/", ast.Mod: "%", ast.And: "and", ast.Or: "or", ast.Not: "not",
    ast.Eq: "==", ast.Is: "==", ast.In: "in", ast.Lt: "<", ast.Gt: ">",
    ast.LtE: "<=", ast.GtE: ">=",
}  # fmt: skip
_NEGATED_OPERATORS: dict[type[ast.AST], str] = {ast.NotEq: "==", ast.IsNot: "==", ast.NotIn: "in"}
_FILE_NAME = "<analyzed code>"

warnings.filterwarnings("ignore", module=_FILE_NAME)


def lower_python(source: str) -> ir.Node:
    return _PythonLowering().lower_block(ast.parse(source.lstrip(" \t"), _FILE_NAME).body)


class _PythonLowering:
    def __init__(self) -> None:
        self.outer_names: set[str] = set()

    def lower_node(self, node: ast.AST | None) -> ir.Node:
        if node is None:
            return ir.NULL_NODE
        if isinstance(node, ast.expr):
            return (
                self._lower_literal(node)
                or self._lower_operation(node)
                or self._lower_primary_expression(node)
                or self._lower_generic_node(node)
            )
        return (
            self._lower_definition(node)
            or self._lower_control_flow(node)
            or self._lower_simple_statement(node)
            or self._lower_generic_node(node)
        )

    def lower_nodes(self, nodes: Iterable[ast.AST | None]) -> tuple[ir.Node, ...]:
        return tuple(map(self.lower_node, nodes))

    def lower_block(self, nodes: Iterable[ast.AST]) -> ir.Node:
        return ir.Block((*self.lower_nodes(nodes), ir.NULL_NODE))

    def _lower_generic_node(self, node: ast.AST) -> ir.Node:
        return ir.Op("derive", self.lower_nodes(ast.iter_child_nodes(node)))

    def _lower_literal(self, node: ast.expr) -> ir.Node | None:
        match node:
            case ast.Constant(value=bytes(data)):
                return ir.Const(data.decode(errors="replace"))
            case ast.Constant(value=value):
                return (
                    ir.Const(value)
                    if value is None or isinstance(value, str | int)
                    else ir.UNKNOWN_NODE
                )
            case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int(number))):
                return ir.Const(-number)
            case ast.JoinedStr():
                return ir.Op("concat", self.lower_nodes(node.values))
            case ast.List() | ast.Tuple() | ast.Set():
                return ir.Items(self.lower_nodes(node.elts))
            case ast.Dict():
                return ir.Pairs(
                    tuple(
                        zip(self.lower_nodes(node.keys), self.lower_nodes(node.values), strict=True)
                    )
                )
            case ast.ListComp() | ast.SetComp() | ast.GeneratorExp():
                return self._lower_comprehension(node.generators, self.lower_node(node.elt))
            case ast.DictComp():
                return ir.Op(
                    "derive",
                    (
                        self._lower_comprehension(
                            node.generators, ir.Items(self.lower_nodes((node.key, node.value)))
                        ),
                    ),
                )
            case ast.Lambda():
                return ir.Function(self._lower_parameters(node.args), self.lower_node(node.body))
        return None

    def _lower_operation(self, node: ast.expr) -> ir.Node | None:
        match node:
            case ast.BinOp():
                return ir.Op(
                    _OPERATORS.get(type(node.op), "derive"),
                    self.lower_nodes((node.left, node.right)),
                )
            case ast.UnaryOp():
                return ir.Op(
                    _OPERATORS.get(type(node.op), "derive"), (self.lower_node(node.operand),)
                )
            case ast.BoolOp():
                result, *operands_after_first = self.lower_nodes(node.values)
                for operand in operands_after_first:
                    result = ir.Op(_OPERATORS[type(node.op)], (result, operand))
                return result
            case ast.Compare(ops=[operator]):
                operands = self.lower_nodes((node.left, *node.comparators))
                if type(operator) in _NEGATED_OPERATORS:
                    return ir.Op("not", (ir.Op(_NEGATED_OPERATORS[type(operator)], operands),))
                return ir.Op(_OPERATORS[type(operator)], operands)
            case ast.IfExp():
                return ir.If(*self.lower_nodes((node.test, node.body, node.orelse)))
            case ast.NamedExpr():
                return ir.Assign(self.lower_node(node.target), self.lower_node(node.value))
            case ast.Yield() | ast.YieldFrom():
                value = self.lower_node(node.value)
                return ir.build_optional_branch(
                    ir.Jump("return", ir.Items((value,)) if isinstance(node, ast.Yield) else value)
                )
        return None

    def _lower_primary_expression(self, node: ast.expr) -> ir.Node | None:
        match node:
            case ast.Name():
                return ir.Name(node.id)
            case ast.Attribute():
                return ir.Attr(self.lower_node(node.value), node.attr)
            case ast.Subscript(slice=ast.Slice(step=None) as bounds):
                return ir.build_call(
                    "any.slice", *self.lower_nodes((node.value, bounds.lower, bounds.upper))
                )
            case ast.Subscript(slice=ast.Slice()):
                return ir.build_call("reversed", self.lower_node(node.value))
            case ast.Subscript():
                return ir.Index(self.lower_node(node.value), self.lower_node(node.slice))
            case ast.Call():
                keywords = tuple(
                    (keyword.arg or "options", self.lower_node(keyword.value))
                    for keyword in node.keywords
                )
                return ir.Call(self.lower_node(node.func), self.lower_nodes(node.args), keywords)
            case ast.Starred():
                return ir.Spread(self.lower_node(node.value))
            case ast.Await() | ast.FormattedValue():
                return self.lower_node(node.value)
        return None

    def _lower_comprehension(self, clauses: list[ast.comprehension], body: ir.Node) -> ir.Node:
        for index, clause in enumerate(reversed(clauses)):
            for test in reversed(clause.ifs):
                body = ir.If(self.lower_node(test), body, ir.Jump("continue"))
            body = ir.Loop(self.lower_node(clause.target), self.lower_node(clause.iter), body)
            body = ir.build_call("list.flat", body) if index else body
        return body

    def _lower_parameters(self, arguments: ast.arguments) -> tuple[ir.Parameter, ...]:
        positional = [*arguments.posonlyargs, *arguments.args]
        defaults = [
            *[None] * (len(positional) - len(arguments.defaults)),
            *arguments.defaults,
            *arguments.kw_defaults,
        ]
        parameters = [
            ir.Parameter(ir.Name(argument.arg), self.lower_node(default) if default else None)
            for argument, default in zip(
                [*positional, *arguments.kwonlyargs], defaults, strict=True
            )
        ]
        if arguments.vararg:
            parameters.insert(
                len(positional), ir.Parameter(ir.Spread(ir.Name(arguments.vararg.arg)))
            )
        return (
            (*parameters, ir.Parameter(ir.Name(arguments.kwarg.arg)))
            if arguments.kwarg
            else tuple(parameters)
        )

    def _lower_definition(self, node: ast.AST) -> ir.Node | None:
        match node:
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                function = ir.Function(
                    self._lower_parameters(node.args), _PythonLowering().lower_block(node.body)
                )
                return ir.Block(
                    (
                        *self.lower_nodes(node.decorator_list),
                        ir.Assign(ir.Name(node.name), function),
                    )
                )
            case ast.ClassDef():
                return ir.Assign(ir.Name(node.name), ir.Class(self.lower_block(node.body)))
            case ast.Import():
                return ir.Block(tuple(map(_lower_import, node.names)))
            case ast.ImportFrom():
                module = "." * node.level + (node.module or "")
                return ir.Block(tuple(_lower_from_import(module, alias) for alias in node.names))
            case ast.Global() | ast.Nonlocal():
                self.outer_names.update(node.names)
                return ir.NULL_NODE
        return None

    def _lower_control_flow(self, node: ast.AST) -> ir.Node | None:
        match node:
            case ast.If():
                return ir.If(
                    self.lower_node(node.test),
                    self.lower_block(node.body),
                    self.lower_block(node.orelse),
                )
            case ast.For() | ast.AsyncFor():
                loop = ir.Loop(
                    self.lower_node(node.target),
                    self.lower_node(node.iter),
                    self.lower_block(node.body),
                )
                return ir.Block((loop, ir.build_optional_branch(self.lower_block(node.orelse))))
            case ast.While():
                return ir.Block(
                    (
                        ir.build_loop(self.lower_node(node.test), self.lower_block(node.body)),
                        self.lower_block(node.orelse),
                    )
                )
            case ast.With() | ast.AsyncWith():
                assignments = (
                    ir.Assign(
                        self.lower_node(clause.optional_vars), self.lower_node(clause.context_expr)
                    )
                    for clause in node.items
                )
                return ir.Block((*assignments, self.lower_block(node.body)))
            case ast.Try() | ast.TryStar():
                body = self.lower_block([*node.body, *node.orelse])
                handlers = ir.Block(
                    tuple(
                        ir.build_optional_branch(self.lower_block(handler.body))
                        for handler in node.handlers
                    )
                )
                return ir.build_try_statement(body, handlers, self.lower_block(node.finalbody))
            case ast.Match():
                return ir.Block(
                    (
                        self.lower_node(node.subject),
                        *(
                            ir.build_optional_branch(self.lower_block(clause.body))
                            for clause in node.cases
                        ),
                    )
                )
            case ast.Return():
                return ir.Jump("return", self.lower_node(node.value))
            case ast.Raise():
                return ir.Jump("exit", self.lower_node(node.exc))
            case ast.Assert(msg=ast.expr() as message):
                return ir.If(
                    self.lower_node(node.test),
                    ir.NULL_NODE,
                    ir.Jump("exit", self.lower_node(message)),
                )
            case ast.Break() | ast.Continue():
                return ir.Jump("break" if isinstance(node, ast.Break) else "continue")
        return None

    def _lower_simple_statement(self, node: ast.AST) -> ir.Node | None:
        match node:
            case ast.Expr():
                return self.lower_node(node.value)
            case ast.Assign():
                result = self.lower_node(node.value)
                for target in node.targets:
                    result = self._lower_assignment(target, result)
                return result
            case ast.AnnAssign():
                return self._lower_assignment(
                    node.target, self.lower_node(node.value) if node.value else ir.UNKNOWN_NODE
                )
            case ast.AugAssign():
                value = ir.Op(
                    _OPERATORS.get(type(node.op), "derive"),
                    self.lower_nodes((node.target, node.value)),
                )
                return self._lower_assignment(node.target, value)
        return None

    def _lower_assignment(self, target: ast.expr, value: ir.Node) -> ir.Node:
        return ir.Assign(
            self.lower_node(target),
            value,
            not (isinstance(target, ast.Name) and target.id in self.outer_names),
        )


def _lower_import(alias: ast.alias) -> ir.Node:
    if alias.asname or "." not in alias.name:
        return ir.Assign(ir.Name(alias.asname or alias.name), ir.Import(alias.name))
    package = alias.name.partition(".")[0]
    return ir.Block((ir.Import(alias.name), ir.Assign(ir.Name(package), ir.Import(package))))


def _lower_from_import(module: str, alias: ast.alias) -> ir.Node:
    value = ir.Import(module) if alias.name == "*" else ir.Attr(ir.Import(module), alias.name)
    return ir.Assign(ir.Name(alias.asname or alias.name), value)
