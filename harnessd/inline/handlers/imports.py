"""Handlers for imports, `eval` and reflection."""

import posixpath
from collections.abc import Iterator

from msgspec.structs import replace

from harnessd.inline.attributes import get_attribute, resolve_reference
from harnessd.inline.calls import ControlFlowSignal, construct_instance
from harnessd.inline.frontends.registry import parse_source
from harnessd.inline.library_call import LibraryCall
from harnessd.inline.values import (
    ANY,
    AbstractValue,
    Closure,
    LibraryRef,
    ObjectValue,
    Scope,
    StringValue,
    collect_origins,
    find_known_text,
    get_text,
    list_taint_sources,
)
from harnessd.model.analysis import ScriptFile
from harnessd.model.effects import ForbiddenEffect
from harnessd.model.values import UNKNOWN

MAX_MODULES = 6
_MODULE_SUFFIXES = {
    "python": (".py", "/__init__.py"),
    "javascript": ("", ".js", ".ts", ".cjs"),
    "ruby": ("", ".rb"),
}


def handle_import(call: LibraryCall) -> AbstractValue:
    interpreter, name = call.interpreter, get_text(call["name"]).removeprefix("node:")
    library = interpreter.library
    if name.endswith(".json") and library.language == "javascript":
        return call.pass_result_to_callbacks(
            StringValue(
                UNKNOWN,
                call.recorder.record_read(
                    posixpath.normpath(posixpath.join(_get_module_directory(call), name))
                ),
            )
        )
    if name == "dotenv/config":
        return interpreter.invoke_callback(LibraryRef("dotenv.config"))
    if library.is_pure_name(name) or name in library.modules:
        return resolve_reference(interpreter, LibraryRef(name.replace("/", ".")))
    call.recorder.has_unknown_effects = True
    for path in _iter_module_paths(call, name):
        if path not in interpreter.modules and len(interpreter.modules) < MAX_MODULES:
            content = call.recorder.filesystem.read_content(path)
            if content is not None:
                _load_module(call, path, content.text)
        if path in interpreter.modules:
            return interpreter.modules[path]
    return resolve_reference(interpreter, LibraryRef(name.replace("/", ".")))


def _get_module_directory(call: LibraryCall) -> str:
    file = call.interpreter.scope.file
    return posixpath.dirname(file) if file else call.recorder.cwd


def _iter_module_paths(call: LibraryCall, name: str) -> Iterator[str]:
    """Yield the project files that may define the module `name`.

    Transitive imports are not resolved.
    """
    language = call.interpreter.library.language
    if language == "python":
        name = name.lstrip(".").replace(".", "/")
    elif not name.startswith((".", "/")) and call.name != "require_relative":
        return
    if call.interpreter.scope.file == call.recorder.code.file:
        for suffix in _MODULE_SUFFIXES.get(language, ()):
            path = call.recorder.find_local_path(
                StringValue(posixpath.join(_get_module_directory(call), name + suffix))
            )
            if path and call.recorder.filesystem.get_kind(path) == "file":
                yield path


def _load_module(call: LibraryCall, path: str, source: str) -> None:
    interpreter, recorder = call.interpreter, call.recorder
    node = parse_source(interpreter.library.language, source)
    if node is None:
        return
    scope = Scope({"__name__": StringValue(posixpath.basename(path))}, file=path)
    interpreter.modules[path] = ObjectValue(scope.names)
    saved_state = interpreter.scope, recorder.file
    interpreter.scope, recorder.file = scope, path
    try:
        interpreter.evaluate_node(node)
    except ControlFlowSignal:
        pass
    finally:
        interpreter.scope, recorder.file = saved_state
    interpreter.modules[path] = interpreter.shared_values.get(
        f"exports {path}", interpreter.modules[path]
    )
    if interpreter.library.language == "ruby":
        interpreter.scope.names |= scope.names


def handle_eval(call: LibraryCall) -> AbstractValue:
    recorder, code = call.recorder, call["code"]
    sources = list_taint_sources(collect_origins(code))
    untrusted_source = next(
        (source for source in sources if source.kind in ("download", "decoder")), None
    )
    if untrusted_source:
        recorder.add_part(
            ForbiddenEffect("run_download", f"run code straight from a {untrusted_source.kind}")
        )
    elif get_text(code) == UNKNOWN and len(sources) == 1 and sources[0].kind == "file":
        recorder.add_part(
            ScriptFile(sources[0].name, replace(recorder.code, cwd=recorder.cwd, script=None))
        )
    elif get_text(code) != UNKNOWN and (
        node := parse_source(call.interpreter.library.language, get_text(code))
    ):
        return call.interpreter.evaluate_node(node)
    else:
        recorder.record_unreadable_code("run code that cannot be resolved statically")
    return ANY


def handle_run_file(call: LibraryCall) -> AbstractValue:
    if path := call.recorder.find_local_path(call["path"]):
        call.recorder.add_part(
            ScriptFile(path, replace(call.recorder.code, cwd=call.recorder.cwd, script=None))
        )
    call.recorder.has_unknown_effects = True
    return ANY


def handle_getattr(call: LibraryCall) -> AbstractValue:
    return get_attribute(call.interpreter, call["owner"], find_known_text(call["name"]) or UNKNOWN)


def handle_apply(call: LibraryCall) -> AbstractValue:
    """Invoke the `function` argument, or return an unknown value if it is not callable."""
    function, args_value = call["function"], call.find_argument("args")
    arguments = getattr(args_value, "items", call.extra_arguments)
    return (
        call.interpreter.invoke_callback(function, *arguments)
        if isinstance(function, Closure | LibraryRef)
        else ANY
    )


def handle_instantiate(call: LibraryCall) -> AbstractValue:
    class_value = call["self"]
    return (
        construct_instance(
            call.interpreter, class_value, call.extra_arguments, call.named_arguments
        )
        if isinstance(class_value, ObjectValue)
        else ANY
    )


def handle_alias(call: LibraryCall) -> AbstractValue:
    return LibraryRef(call.get_text("target_name"))
