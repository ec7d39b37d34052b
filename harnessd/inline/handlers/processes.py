"""Handlers for child processes, the environment, standard streams and process exit."""

from harnessd.inline.attributes import get_environment_variable, set_member
from harnessd.inline.calls import ControlFlowSignal
from harnessd.inline.library_call import LibraryCall
from harnessd.inline.values import (
    ANY,
    AbstractValue,
    LibraryObject,
    LibraryRef,
    ListValue,
    ObjectValue,
    Scalar,
    StringValue,
    build_union,
    convert_to_abstract_string,
    convert_to_string_value,
    derive_unknown_value,
    evaluate_truth,
    flatten_values,
    get_text,
    join_values,
)
from harnessd.model.analysis import Code, Command
from harnessd.model.values import UNKNOWN, AbstractString, TaintSource


def handle_spawn(call: LibraryCall) -> AbstractValue:
    """Record the child process of `call` if possible; return a value tainted by its output.

    Return an untainted value if the command is empty, or if a script file runs an unresolved
    program. The command is parsed as shell code if the `shell` argument is true, or if `shell` is
    `if_single_string` (Ruby and Perl) and the command is the only argument.
    """
    recorder = call.recorder
    arguments = [
        argument
        for argument in (call["command"], *call.extra_arguments)
        if not isinstance(argument, ObjectValue | Scalar)
    ]
    arguments = arguments[:1] if call.has_flag("single_argument") else arguments
    argv = [_coerce_argument(argument) for argument in flatten_values(arguments)]
    if not argv:
        return ANY
    uses_shell = (
        len(argv) == 1 if call.get_text("shell") == "if_single_string" else call.has_flag("shell")
    )
    cwd = (
        recorder.resolve_path(call["cwd"])
        if call.find_argument("cwd") not in (None, Scalar(None))
        else recorder.cwd
    )
    env = recorder.env
    if isinstance(extra_env := call.find_argument("env"), ObjectValue):
        env = env | {
            name: convert_to_abstract_string(value)
            for name, value in extra_env.members.items()
            if UNKNOWN not in name
        }
    stdin = convert_to_abstract_string(call["input"]) if call.find_argument("input") else None
    if not recorder.check_operands_recordable(get_text(argv[0]).partition(" ")[0]):
        return call.pass_result_to_callbacks(ANY)
    part: Code | Command
    if uses_shell:
        part = Code(
            "shell",
            convert_to_abstract_string(join_values(argv, " ")),
            cwd,
            (),
            env,
            stdin,
            recorder.code.is_remote,
        )
    else:
        part = Command(
            tuple(map(convert_to_abstract_string, argv)), cwd, env, stdin, recorder.code.is_remote
        )
    index = recorder.add_part(part)
    if _is_output_captured(call):
        recorder.captured_indexes.add(index)
    return call.pass_result_to_callbacks(StringValue(UNKNOWN, frozenset({index})))


def _coerce_argument(argument: AbstractValue) -> AbstractValue:
    return (
        argument
        if isinstance(argument, StringValue | LibraryObject | Scalar)
        else derive_unknown_value(argument)
    )


def _is_output_captured(call: LibraryCall) -> bool:
    if call.find_argument("stdio") is not None:
        return call.get_text("stdio") in ("pipe", "ignore")
    stream = call.find_argument("stdout")
    return evaluate_truth(call.find_argument("captures")) is True or (
        isinstance(stream, LibraryRef) and stream.name.endswith(("PIPE", "NULL"))
    )


def handle_environment(call: LibraryCall) -> AbstractValue:
    return LibraryObject("environment", {}, frozenset({TaintSource("environment")}))


def handle_getenv(call: LibraryCall) -> AbstractValue:
    value = get_environment_variable(call.interpreter, call["name"])
    default = call.find_argument("default")
    return build_union(value, default) if default and get_text(value) == UNKNOWN else value


def handle_stored_secret(call: LibraryCall) -> AbstractValue:
    call.recorder.has_unknown_effects = True
    return StringValue(UNKNOWN, frozenset({TaintSource("credential", "a stored password")}))


def handle_setenv(call: LibraryCall) -> AbstractValue:
    set_member(call.interpreter, handle_environment(call), call["name"], call["value"])
    return ANY


def handle_stdout(call: LibraryCall) -> AbstractValue:
    return LibraryObject("output")


def handle_stdin(call: LibraryCall) -> AbstractValue:
    origins = convert_to_string_value(call.recorder.code.stdin or AbstractString()).origins
    if call.has_flag("or_files") and call.recorder.code.arguments:
        paths = (
            call.recorder.resolve_path(convert_to_string_value(name))
            for name in call.recorder.code.arguments
        )
        origins = frozenset(origin for path in paths for origin in call.recorder.record_read(path))
    return StringValue(UNKNOWN, origins)


def handle_exit(call: LibraryCall) -> AbstractValue:
    call.recorder.record_output(*call.extra_arguments)
    raise ControlFlowSignal("exit")


def handle_unknown_call(call: LibraryCall) -> AbstractValue:
    call.recorder.has_unknown_effects = True
    return derive_unknown_value(ListValue(call.extra_arguments))
