"""Evaluation of calls to closures, to library functions with stubs, and to unknown functions."""

import re

from harnessd.inline import ir
from harnessd.inline.library_call import LibraryCall
from harnessd.inline.values import (
    ANY,
    NONE,
    AbstractValue,
    Closure,
    LibraryObject,
    LibraryRef,
    ListValue,
    ObjectValue,
    Scope,
    StringValue,
    UnionValue,
    build_union,
    derive_unknown_value,
)
lazy from harnessd.inline.interpreter import Interpreter
lazy from harnessd.inline.stubs import StubLibrary, StubSignature

MAX_CALL_DEPTH = 12
_SELF_PARAMETERS = (ir.Name("self"), ir.Name("cls"))
_CONSTRUCTOR_NAMES = ("__init__", "constructor", "initialize")
# An unknown function propagates the taint of its arguments only if its name suggests a conversion.
# An API client, for example, does not return its own token.
_CONVERSION_NAME_PATTERN = re.compile(
    r"(?i)(load|dump|pars|string|format|code|inspect|json|yaml|tabul)[^.]*$"
)
# Functions that register a callback for a request or a subcommand, which may never be invoked.
_REGISTRATION_NAME_PATTERN = re.compile(
    r"(^|\.)(get|post|put|patch|delete|all|use|route|add_\w+|set_defaults|createServer|serve)$"
)


class ControlFlowSignal(Exception):  # noqa: N818
    """Unwinds evaluation for a `return`, `continue`, `break` or `exit` in the analyzed code."""

    def __init__(self, kind: str) -> None:
        self.kind = kind


def call_value(
    interpreter: Interpreter,
    callee: AbstractValue,
    arguments: list[AbstractValue],
    keywords: dict[str, AbstractValue],
) -> AbstractValue:
    """Evaluate a call to `callee`, and return its abstract result."""
    interpreter.consume_steps()
    match callee:
        case UnionValue():
            interpreter.conditional_depth += 1
            try:
                return build_union(
                    *(
                        call_value(interpreter, alternative, arguments, keywords)
                        for alternative in callee.alternatives
                    )
                )
            finally:
                interpreter.conditional_depth -= 1
        case Closure():
            return _call_closure(interpreter, callee, arguments, keywords)
        case ObjectValue(is_class=True) if (
            arguments or keywords or interpreter.library.language != "ruby"
        ):
            return construct_instance(interpreter, callee, arguments, keywords)
        case LibraryRef():
            signature = interpreter.library.find_function(callee.name)
            if signature:
                return call_stub(interpreter, signature, callee, arguments, keywords)
            return _call_unknown_function(interpreter, callee, [*arguments, *keywords.values()])
    if not arguments and interpreter.library.language in ("ruby", "perl"):
        return callee  # a variable has the same syntax as a call without parentheses
    return _call_unknown_function(interpreter, LibraryRef("?"), [*arguments, *keywords.values()])


def construct_instance(
    interpreter: Interpreter,
    class_value: ObjectValue,
    arguments: list[AbstractValue],
    keywords: dict[str, AbstractValue],
) -> AbstractValue:
    instance = ObjectValue(dict(class_value.members))
    for name in _CONSTRUCTOR_NAMES:
        if isinstance(method := instance.members.get(name), Closure):
            _call_closure(
                interpreter,
                Closure(method.function, method.scope, instance, method.self_name),
                arguments,
                keywords,
            )
    return instance


def call_stub(
    interpreter: Interpreter,
    signature: StubSignature,
    reference: LibraryRef,
    arguments: list[AbstractValue],
    keywords: dict[str, AbstractValue],
) -> AbstractValue:
    """Call the handler of `signature` with `arguments` and `keywords`; return its result.

    If a positional argument is a union, call the handler once per alternative and return the union
    of the results.
    """
    positional = arguments if reference.receiver is None else [reference.receiver, *arguments]
    for index, argument in enumerate(positional):
        if isinstance(argument, UnionValue):
            interpreter.consume_steps(len(argument.alternatives))
            variants = (
                [*positional[:index], alternative, *positional[index + 1 :]]
                for alternative in argument.alternatives
            )
            return build_union(
                *(
                    call_stub(interpreter, signature, LibraryRef(reference.name), variant, keywords)
                    for variant in variants
                )
            )
    callbacks: list[AbstractValue] = [
        argument for argument in positional if isinstance(argument, Closure)
    ]
    if "function" not in signature.parameter_names:
        positional = [argument for argument in positional if not isinstance(argument, Closure)]
    named_arguments = {
        signature.keywords.get(name, name): value for name, value in keywords.items()
    }
    named_arguments |= dict(zip(signature.parameter_names, positional, strict=False))
    interpreter.recorder.has_unknown_effects |= any(
        isinstance(argument, Closure) or _is_stub_function(interpreter.library, argument)
        for argument in keywords.values()
    )
    name = reference.name.rpartition(".")[2]
    return signature.handler(
        LibraryCall(
            interpreter,
            name,
            signature.defaults | named_arguments,
            positional[len(signature.parameter_names) :],
            callbacks,
        )
    )


def _is_stub_function(library: StubLibrary, argument: AbstractValue) -> bool:
    """Return whether `argument` is a library function that the callee might invoke."""
    return (
        isinstance(argument, LibraryRef)
        and "." in argument.name
        and library.find_function(argument.name) is not None
    )


def _call_unknown_function(
    interpreter: Interpreter, callee: LibraryRef, arguments: list[AbstractValue]
) -> AbstractValue:
    receiver, library = callee.receiver, interpreter.library
    is_builtin_method = receiver is not None and not isinstance(receiver, LibraryObject)
    is_pure = library.language != "ruby" if is_builtin_method else library.is_pure_name(callee.name)
    is_path_method = isinstance(receiver, StringValue) and receiver.role == "path"
    interpreter.recorder.has_unknown_effects |= (
        not is_pure
        or is_path_method
        or any(_is_stub_function(library, argument) for argument in arguments)
    )
    if isinstance(receiver, ListValue | ObjectValue):
        receiver.is_exact = False
    data_arguments = [argument for argument in arguments if not isinstance(argument, Closure)]
    propagated = (
        data_arguments
        if (is_pure and not is_builtin_method) or _CONVERSION_NAME_PATTERN.search(callee.name)
        else []
    )
    result = derive_unknown_value(receiver or ANY, *propagated)
    if not _REGISTRATION_NAME_PATTERN.search(callee.name):
        for callback in arguments:
            if isinstance(callback, Closure):
                result = derive_unknown_value(
                    result,
                    interpreter.run_loop(
                        result,
                        lambda item, function=callback: interpreter.invoke_callback(function, item),  # type: ignore[misc]
                    ),
                )
    elif len(data_arguments) < len(arguments):
        interpreter.recorder.has_unknown_effects = True
    return result


def _call_closure(
    interpreter: Interpreter,
    closure: Closure,
    arguments: list[AbstractValue],
    keywords: dict[str, AbstractValue],
) -> AbstractValue:
    function = closure.function
    if len(interpreter.call_stack) >= MAX_CALL_DEPTH or any(
        function is active_function for active_function in interpreter.call_stack
    ):
        interpreter.recorder.has_unknown_effects = True
        return derive_unknown_value(*arguments)
    scope = Scope({}, closure.scope, closure.scope.file)
    if closure.owner is not None and closure.self_name:
        scope.names[closure.self_name] = closure.owner
    elif (
        closure.owner is not None
        and function.parameters
        and function.parameters[0].target in _SELF_PARAMETERS
    ):
        arguments = [closure.owner, *arguments]
    saved_state = interpreter.scope, interpreter.return_values, interpreter.recorder.file
    interpreter.scope, interpreter.return_values, interpreter.recorder.file = scope, [], scope.file
    interpreter.call_stack.append(function)
    try:
        _bind_parameters(interpreter, function, arguments, keywords)
        try:
            interpreter.return_values.append(interpreter.evaluate_node(function.body))
        except ControlFlowSignal as signal:
            if signal.kind == "exit":
                raise
        return build_union(
            *([value for value in interpreter.return_values if value != NONE] or [NONE])
        )
    finally:
        interpreter.call_stack.pop()
        interpreter.scope, interpreter.return_values, interpreter.recorder.file = saved_state


def _bind_parameters(
    interpreter: Interpreter,
    function: ir.Function,
    arguments: list[AbstractValue],
    keywords: dict[str, AbstractValue],
) -> None:
    parameters = function.parameters
    block_argument = (
        arguments[0]
        if len(arguments) == 1 < len(parameters) and interpreter.library.language == "ruby"
        else None
    )
    if isinstance(block_argument, ListValue | StringValue) and all(
        parameter.default is None for parameter in parameters
    ):
        # A Ruby block destructures its single argument.
        arguments = (
            block_argument.items
            if isinstance(block_argument, ListValue)
            else [block_argument, derive_unknown_value(block_argument)]
        )
    pending = list(arguments)
    for parameter in parameters:
        target = parameter.target
        if isinstance(target, ir.Spread):
            interpreter.bind_target(target.value, ListValue(pending))
            pending = []
        elif pending:
            interpreter.bind_target(target, pending.pop(0))
        elif isinstance(target, ir.Name) and target.id in keywords:
            interpreter.bind_target(target, keywords[target.id])
        else:
            interpreter.bind_target(
                target, interpreter.evaluate_node(parameter.default) if parameter.default else ANY
            )
