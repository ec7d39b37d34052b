"""Abstract interpreter: evaluates the IR within a step limit, without executing any code."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from harnessd.inline import attributes, ir, operators
from harnessd.inline.calls import ControlFlowSignal, call_value
from harnessd.inline.effect_recorder import EffectRecorder
from harnessd.inline.stubs import StubLibrary
from harnessd.inline.values import (
    ANY,
    MAX_ITEMS,
    NONE,
    AbstractValue,
    Closure,
    LibraryRef,
    ListValue,
    ObjectValue,
    Scalar,
    Scope,
    StringValue,
    build_union,
    derive_unknown_value,
    evaluate_truth,
    find_known_text,
    get_elements,
)
from harnessd.model.analysis import Code
from harnessd.model.filesystem import FileSystem
from harnessd.model.values import UNKNOWN

MAX_STEPS = 60_000
MAX_LOOP_STEPS = 6000


class StepLimitError(Exception):
    """Evaluation exceeded MAX_STEPS."""


class Interpreter:
    """Evaluates IR nodes to abstract values, and reports their effects to `recorder`."""

    def __init__(self, code: Code, filesystem: FileSystem, library: StubLibrary) -> None:
        self.recorder = EffectRecorder(code, filesystem)
        self.library = library
        self.scope = Scope({}, file=code.file)
        self.step_count = 0
        self.conditional_depth = 0  # the number of enclosing conditional branches
        self.return_values: list[AbstractValue] = []
        self.call_stack: list[ir.Function] = []
        self.modules: dict[str, AbstractValue] = {}
        # Mutable library values, such as `sys.argv`.
        self.shared_values: dict[str, AbstractValue] = {}
        self._placeholder_value = StringValue(UNKNOWN, frozenset(code.text.sources))
        self._is_repeating_loop = False

    def consume_steps(self, step_count: int = 1) -> None:
        self.step_count += step_count
        if self.step_count > MAX_STEPS:
            raise StepLimitError

    def evaluate_node(self, node: ir.Node) -> AbstractValue:
        self.consume_steps()
        result = _NODE_EVALUATORS[type(node)](self, node)
        # Large values cost extra steps, because they may be processed repeatedly.
        if isinstance(result, StringValue):
            self.step_count += len(result.text) >> 11
        elif isinstance(result, ListValue):
            self.step_count += len(result.items) >> 4
        return result

    def invoke_callback(self, callee: AbstractValue, *arguments: AbstractValue) -> AbstractValue:
        """Return the result of `callee(*arguments)`, or ANY on a ControlFlowSignal.

        A callback may run later or never, so an exit or jump in the callback must not end the
        analysis of the caller.
        """
        try:
            return call_value(self, callee, list(arguments), {})
        except ControlFlowSignal:
            return ANY

    def run_loop(
        self, iterable: AbstractValue, evaluate_body: Callable[[AbstractValue], AbstractValue]
    ) -> ListValue:
        """Call `evaluate_body` for each item of `iterable`, and return the results.

        After MAX_LOOP_STEPS, one summary item represents all remaining items.
        """
        sequence, results, step_limit = get_elements(iterable), [], self.step_count + MAX_LOOP_STEPS
        items = list(sequence.items)
        # A second iteration observes the variables that the first one assigned.
        should_repeat = not self._is_repeating_loop and not sequence.is_exact and len(items) == 1
        self._is_repeating_loop |= should_repeat
        self.conditional_depth += 1
        try:
            for index, item in enumerate(items * 2 if should_repeat else items):
                is_last = self.step_count > step_limit
                try:
                    results.append(
                        evaluate_body(
                            (sequence.summary_item or derive_unknown_value(*items[index:]))
                            if is_last
                            else item
                        )
                    )
                except ControlFlowSignal as signal:
                    if signal.kind != "continue" and sequence.is_exact:
                        if signal.kind == "break":
                            break
                        raise
                if is_last:
                    break
        finally:
            self.conditional_depth -= 1
            self._is_repeating_loop &= not should_repeat
        return ListValue(
            results[: len(items)], is_exact=sequence.is_exact and len(results) == len(items)
        )

    def bind_target(self, target: ir.Node, value: AbstractValue, is_local: bool = True) -> None:
        """Assign `value` to `target`, destructuring lists and objects."""
        match target:
            case ir.Name(id=name):
                scope = (
                    self.scope if is_local else self.scope.find_defining_scope(name) or self.scope
                )
                is_conditional_nonlocal = scope is not self.scope and self.conditional_depth
                scope.names[name] = (
                    build_union(scope.names[name], value) if is_conditional_nonlocal else value
                )
            case ir.Items(items=targets):
                for index, nested_target in enumerate(targets):
                    if isinstance(nested_target, ir.Spread):
                        self.bind_target(
                            nested_target.value,
                            attributes.get_remaining_items(value, index),
                            is_local,
                        )
                    else:
                        self.bind_target(
                            nested_target, attributes.get_item(self, value, Scalar(index)), is_local
                        )
            case ir.Pairs(pairs=pairs):
                for key, nested_target in pairs:
                    self.bind_target(
                        nested_target,
                        attributes.get_attribute(
                            self, value, find_known_text(self.evaluate_node(key)) or UNKNOWN
                        ),
                        is_local,
                    )
            case ir.Attr(owner=owner, name=name):
                attributes.set_member(self, self.evaluate_node(owner), StringValue(name), value)
            case ir.Index(owner=owner, key=key):
                attributes.set_member(
                    self, self.evaluate_node(owner), self.evaluate_node(key), value
                )

    def _evaluate_constant(self, node: ir.Const) -> AbstractValue:
        if not isinstance(node.value, str):
            return Scalar(node.value)
        if ir.UNKNOWN_PLACEHOLDER in node.value:
            return StringValue(
                node.value.replace(ir.UNKNOWN_PLACEHOLDER, UNKNOWN), self._placeholder_value.origins
            )
        return StringValue(node.value)

    def _evaluate_name(self, node: ir.Name) -> AbstractValue:
        if scope := self.scope.find_defining_scope(node.id):
            return scope.names[node.id]
        if ir.UNKNOWN_PLACEHOLDER in node.id:
            self.recorder.has_unknown_effects = True
            return self._placeholder_value
        return attributes.resolve_reference(
            self, LibraryRef(self.library.resolve_global_name(node.id, self.scope))
        )

    def _evaluate_list(self, nodes: Sequence[ir.Node]) -> ListValue:
        result = ListValue([])
        for node in nodes:
            if isinstance(node, ir.Spread):
                spread = get_elements(self.evaluate_node(node.value))
                result.items += spread.items[: max(1, MAX_ITEMS - len(result.items))]
                result.is_exact &= spread.is_exact
            else:
                result.items.append(self.evaluate_node(node))
        return result

    def _evaluate_call(self, node: ir.Call) -> AbstractValue:
        callee = self.evaluate_node(node.callee)
        arguments = self._evaluate_list(node.arguments).items
        return call_value(
            self,
            callee,
            arguments,
            {name: self.evaluate_node(value) for name, value in node.keywords},
        )

    def _evaluate_pairs(self, node: ir.Pairs) -> AbstractValue:
        record = ObjectValue({}, is_exact=True)
        for key, value in node.pairs:
            attributes.set_member(self, record, self.evaluate_node(key), self.evaluate_node(value))
        return record

    def _evaluate_assignment(self, node: ir.Assign) -> AbstractValue:
        value = self.evaluate_node(node.value)
        self.bind_target(node.target, value, node.is_local)
        return value

    def _evaluate_class(self, node: ir.Class) -> AbstractValue:
        outer_scope = self.scope
        self.scope = class_scope = Scope({}, outer_scope, outer_scope.file)
        try:
            self.evaluate_node(node.body)
        finally:
            self.scope = outer_scope
        for name, member in class_scope.names.items():
            if isinstance(member, Closure):
                class_scope.names[name] = replace(member, self_name=node.self_name, is_method=True)
        return ObjectValue(class_scope.names, is_class=True)

    def _evaluate_conditional(self, node: ir.If) -> AbstractValue:
        condition = evaluate_truth(self.evaluate_node(node.test))
        if condition is not None:
            return self.evaluate_node(node.then_body if condition else node.else_body)
        names = self.scope.names
        initial_names, branch_results, signals = dict(names), [], []
        self.consume_steps(len(initial_names) // 50)
        self.conditional_depth += 1
        try:
            for branch in (node.then_body, node.else_body):
                try:
                    branch_results.append((self.evaluate_node(branch), dict(names)))
                except ControlFlowSignal as signal:
                    signals.append(signal)
                names.update(initial_names)
        finally:
            self.conditional_depth -= 1
        if not branch_results:
            raise (
                signals[0] if signals[0].kind == signals[1].kind else ControlFlowSignal("continue")
            )
        names.update(branch_results[-1][1])
        for name, value in branch_results[0][1].items():
            if names[name] is not value:
                names[name] = build_union(value, names[name])
        return build_union(*(value for value, _ in branch_results))

    def _evaluate_loop(self, node: ir.Loop) -> AbstractValue:
        def evaluate_body(item: AbstractValue) -> AbstractValue:
            self.bind_target(node.target, item)
            return self.evaluate_node(node.body)

        return self.run_loop(self.evaluate_node(node.iterable), evaluate_body)

    def _evaluate_block(self, node: ir.Block) -> AbstractValue:
        last_value: AbstractValue = NONE
        for statement in node.nodes:
            last_value = self.evaluate_node(statement)
        return last_value

    def _evaluate_jump(self, node: ir.Jump) -> AbstractValue:
        value = self.evaluate_node(node.value)
        if node.kind == "return":
            self.return_values.append(value)
        elif node.kind == "exit" and (self.recorder.file is None or not self.conditional_depth):
            # The error message is output. Conditional errors in a script file are rarely raised.
            self.recorder.record_output(value)
        raise ControlFlowSignal(node.kind)


_NODE_EVALUATORS: dict[type[ir.Node], Callable[[Interpreter, Any], AbstractValue]] = {
    ir.Const: Interpreter._evaluate_constant,
    ir.Name: Interpreter._evaluate_name,
    ir.Attr: lambda interpreter, node: attributes.get_attribute(
        interpreter, interpreter.evaluate_node(node.owner), node.name
    ),
    ir.Index: lambda interpreter, node: attributes.get_item(
        interpreter, interpreter.evaluate_node(node.owner), interpreter.evaluate_node(node.key)
    ),
    ir.Call: Interpreter._evaluate_call,
    ir.Op: operators.evaluate_operation,
    ir.Items: lambda interpreter, node: interpreter._evaluate_list(node.items),
    ir.Spread: lambda interpreter, node: interpreter.evaluate_node(node.value),
    ir.Pairs: Interpreter._evaluate_pairs,
    ir.Assign: Interpreter._evaluate_assignment,
    ir.Import: lambda interpreter, node: interpreter.invoke_callback(
        LibraryRef("import"), StringValue(node.module)
    ),
    ir.Function: lambda interpreter, node: Closure(node, interpreter.scope),
    ir.Class: Interpreter._evaluate_class,
    ir.If: Interpreter._evaluate_conditional,
    ir.Loop: Interpreter._evaluate_loop,
    ir.Block: Interpreter._evaluate_block,
    ir.Jump: Interpreter._evaluate_jump,
}
