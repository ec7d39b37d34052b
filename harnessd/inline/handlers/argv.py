"""Handlers for command-line arguments: the argv list and `argparse`."""

from harnessd.inline.calls import ControlFlowSignal
from harnessd.inline.library_call import LibraryCall
from harnessd.inline.values import (
    ANY,
    NONE,
    AbstractValue,
    LibraryObject,
    ListValue,
    ObjectValue,
    Scalar,
    StringValue,
    convert_to_string_value,
    get_text,
)
from harnessd.model.values import UNKNOWN
from harnessd.programs.option_parser import OptionParser, ParsedArguments

_BOOLEAN_ACTIONS = {"store_true": True, "store_false": False}


def handle_argv(call: LibraryCall) -> AbstractValue:
    code = call.recorder.code
    prefixes = {
        "python": [code.file or "-c"],
        "javascript": ["node", *([code.file] if code.file else [])],
    }
    prefix = (
        []
        if call.has_flag("omits_program")
        else prefixes.get(call.interpreter.library.language, [])
    )
    argv = ListValue([*map(StringValue, prefix), *map(convert_to_string_value, code.arguments)])
    return call.interpreter.shared_values.setdefault(f"arguments {len(prefix)}", argv)


def handle_add_argument(call: LibraryCall) -> AbstractValue:
    if isinstance(parser := call["self"], LibraryObject):
        parser.properties[str(len(parser.properties))] = ObjectValue(
            call.named_arguments | {"names": ListValue(call.extra_arguments)}
        )
    return ANY


def handle_parse_arguments(call: LibraryCall) -> AbstractValue:
    """Parse the code's argv with the parser's declared options, and return the namespace.

    Return an unknown value if the parser or the arguments are unresolved. Raise
    `ControlFlowSignal("exit")` if the arguments include `--help`.
    """
    parser, arguments = call["self"], call.recorder.code.arguments
    if (
        not isinstance(parser, LibraryObject)
        or call.extra_arguments
        or any(argument.text == UNKNOWN for argument in arguments)
    ):
        return ANY
    declarations = [
        (_list_argument_names(declaration), declaration.members)
        for declaration in parser.properties.values()
        if isinstance(declaration, ObjectValue)
    ]
    flags = (
        "|".join(names) + "=" * ("action" not in options)
        for names, options in declarations
        if names[0].startswith("-")
    )
    parsed = OptionParser("-h|--help " + " ".join(flags), abbreviated=True).parse_argv(arguments)
    if parsed.has_option("--help"):
        raise ControlFlowSignal("exit")
    namespace = {}
    for names, options in declarations:
        name = get_text(
            options.get("dest") or StringValue(max(names, key=len).lstrip("-").replace("-", "_"))
        )
        namespace[name] = (
            _consume_argument_value(parsed, names[0], options)
            if "subcommands" not in parser.properties
            else ANY
        )
    return ObjectValue(namespace)


def handle_add_subparsers(call: LibraryCall) -> AbstractValue:
    if isinstance(parser := call["self"], LibraryObject):
        parser.properties["subcommands"] = ANY
    return ANY


def _list_argument_names(declaration: ObjectValue) -> list[str]:
    names = declaration.members["names"]
    return (
        [get_text(name) for name in names.items]
        if isinstance(names, ListValue) and names.items
        else [UNKNOWN]
    )


def _consume_argument_value(
    parsed: ParsedArguments, name: str, options: dict[str, AbstractValue]
) -> AbstractValue:
    default = options.get("default", NONE)
    if (action := get_text(options.get("action"))) in _BOOLEAN_ACTIONS:
        return Scalar(parsed.has_option(name) == _BOOLEAN_ACTIONS[action])
    is_variadic = get_text(options.get("nargs")) in ("*", "+")
    if "action" in options or (is_variadic and name.startswith("-")):
        return ANY
    if name.startswith("-"):
        arguments = parsed.list_values(name)[-1:]
    else:
        operand_count = len(parsed.operands) if is_variadic else 1
        arguments, parsed.operands = (
            parsed.operands[:operand_count],
            parsed.operands[operand_count:],
        )
    values: list[AbstractValue] = [convert_to_string_value(argument) for argument in arguments]
    return default if not values else ListValue(values) if is_variadic else values[0]
