"""Handlers that read, write, delete, move and copy files."""

import posixpath
import re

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
    collect_origins,
    derive_unknown_value,
    flatten_values,
    get_text,
    list_alternatives,
)
from harnessd.model.effects import ChangeMode, Copy, Delete, Link, Read, Selection, Write
from harnessd.model.values import UNKNOWN

_PERL_MODE_PATTERN = re.compile(r"\s*(\+?>>|\+?>|\+?<|-\||\|-?)?\s*(.*?)\s*(\|)?\s*", re.DOTALL)
_PERL_OPEN_MODES = {">": "w", ">>": "a", "+>": "w", "+>>": "a", "+<": "r+"}


def _list_target_paths(call: LibraryCall, parameter: str = "path") -> list[AbstractValue]:
    """Return the paths in the argument `parameter`. Ruby and Perl accept several paths."""
    is_variadic = call.interpreter.library.language in ("ruby", "perl") and parameter == "path"
    arguments = flatten_values([call[parameter], *(call.extra_arguments if is_variadic else ())])
    return [
        alternative
        for value in arguments
        for alternative in list_alternatives(value)
        if not isinstance(alternative, ObjectValue | Scalar) and get_text(alternative)
    ]


def handle_read(call: LibraryCall) -> AbstractValue:
    origins = collect_origins()
    for path_value in flatten_values([call["path"]]):
        if (
            isinstance(path_value, LibraryObject)
            and path_value.kind != "file"
            and "text" not in path_value.properties
        ):
            origins |= path_value.origins
        else:
            origins |= call.recorder.record_read(
                "/dev/stdin" if path_value == Scalar(0) else call.recorder.resolve_path(path_value)
            )
    return call.pass_result_to_callbacks(StringValue(UNKNOWN, origins))


def handle_fileinput(call: LibraryCall) -> AbstractValue:
    """Record a read of each file of a Python `fileinput` call, or an edit if `inplace`.

    The files default to the code's command-line arguments, or to stdin if there are no arguments.
    """
    paths = [StringValue(argument.text) for argument in call.recorder.code.arguments] or [
        StringValue("/dev/stdin")
    ]
    call.named_arguments.setdefault("path", ListValue([*paths]))
    if not call.has_flag("inplace"):
        return handle_read(call)
    for path_value in _list_target_paths(call):
        call.recorder.record_open_for_writing(call.recorder.resolve_path(path_value), "edit")
    return ANY


def handle_load_dotenv(call: LibraryCall) -> AbstractValue:
    """Record the read of a dotenv file that is loaded into the environment."""
    call.recorder.record_read(
        call.recorder.resolve_path(
            call.find_argument("path")
            if isinstance(call.find_argument("path"), StringValue)
            else StringValue(".env")
        )
    )
    return ANY


def handle_read_dotenv(call: LibraryCall) -> AbstractValue:
    """Record the read of a dotenv file, and return its values as a tainted object."""
    path_value = call.find_argument("path")
    if isinstance(path_value, ObjectValue):
        path_value = path_value.members.get("path")
    return LibraryObject(
        "settings",
        {},
        call.recorder.record_read(call.recorder.resolve_path(path_value or StringValue(".env"))),
    )


def handle_read_into_object(call: LibraryCall) -> AbstractValue:
    """Record a file read and add its origins to the receiver, if that is a library object."""
    if isinstance(receiver := call["self"], LibraryObject):
        receiver.origins |= collect_origins(handle_read(call))
    return ANY


def _record_file_open(call: LibraryCall, path_value: AbstractValue, mode: str) -> LibraryObject:
    recorder, path = call.recorder, call.recorder.resolve_path(path_value)
    if path in ("/dev/stdout", "/dev/stderr") or path_value in (Scalar(1), Scalar(2)):
        return LibraryObject("output")
    handle = LibraryObject("file", {"text": path_value, ".name": path_value, ".path": path_value})
    if not set(mode) & set("wax"):
        handle.origins = recorder.record_read("/dev/stdin" if path_value == Scalar(0) else path)
    if set(mode) & set("wax+"):
        write_mode = (
            "replace" if "w" in mode and "x" not in mode else "edit" if "r" in mode else "append"
        )
        handle.properties["write"] = Scalar(recorder.record_open_for_writing(path, write_mode))
    return handle


def handle_open_file(call: LibraryCall) -> AbstractValue:
    mode = (call.get_text("flags") or call.get_text("mode") or "r").partition(":")[0]
    return call.pass_result_to_callbacks(_record_file_open(call, call["path"], mode))


def handle_open_descriptor(call: LibraryCall) -> AbstractValue:
    """Record an `os.open` call, as read-write unless `flags` is exactly `os.O_RDONLY`.

    Combined flags are not resolved statically.
    """
    flags = call["flags"]
    is_read_only = isinstance(flags, LibraryRef) and flags.name == "os.O_RDONLY"
    call.recorder.has_unknown_effects |= not is_read_only
    return _record_file_open(call, call["path"], "r" if is_read_only else "r+")


def handle_perl_open(call: LibraryCall) -> AbstractValue:
    """Record a Perl `open` of a file or a pipe, and return the handle or the output.

    The mode is a separate argument or a prefix of the path.
    """
    match = _PERL_MODE_PATTERN.fullmatch(get_text(call["mode"]))
    assert match
    path_value = call.find_argument("path") or StringValue(match[2], collect_origins(call["mode"]))
    if match[3] or "|" in (match[1] or ""):
        spawn_handler = call.interpreter.library.functions["backticks"].handler
        return spawn_handler(
            LibraryCall(
                call.interpreter,
                "open",
                {"command": path_value, "captures": Scalar(True)},
                call.extra_arguments,
                [],
            )
        )
    return _record_file_open(call, path_value, _PERL_OPEN_MODES.get(match[1], "r"))


def handle_stream_write(call: LibraryCall) -> AbstractValue:
    """Record a write to the `stream` argument, or to standard output if it is absent."""
    stream = call.find_argument("stream")
    data = [*([call["data"]] if "data" in call.named_arguments else []), *call.extra_arguments]
    if isinstance(stream, LibraryObject) and stream.kind != "output":
        part_index = stream.properties.get("write")
        if isinstance(part_index, Scalar) and part_index.value is not None:
            content = (
                data[0]
                if len(data) == 1 and isinstance(data[0], StringValue)
                else derive_unknown_value(*data)
            )
            call.recorder.record_written_data(
                part_index.value, content, not call.interpreter.conditional_depth
            )
        elif stream.kind != "file":
            stream.origins |= collect_origins(*data)
    else:
        call.recorder.record_output(*data)
    return call.pass_result_to_callbacks(ANY)


def handle_stream_truncate(call: LibraryCall) -> AbstractValue:
    """Record the truncation of the open file in the `stream` argument.

    If data was already written to `stream`, record the truncation only if `size` is 0, because
    another size may not discard any content.
    """
    stream = call["stream"]
    part_index = stream.properties.get("write") if isinstance(stream, LibraryObject) else None
    if isinstance(part_index, Scalar) and part_index.value is not None:
        call.recorder.record_truncation(
            part_index.value, even_if_written=call.find_argument("size") == Scalar(0)
        )
    return call.pass_result_to_callbacks(ANY)


def handle_write(call: LibraryCall) -> AbstractValue:
    mode = call.get_text("flag") or call.get_text("mode")
    handle = _record_file_open(
        call, call["path"], mode if mode.startswith(("a", "wx", "r+")) else "w"
    )
    return handle_stream_write(
        LibraryCall(
            call.interpreter,
            call.name,
            {"stream": handle, "data": call["data"]},
            [],
            call.callbacks,
        )
    )


def handle_create_or_truncate(call: LibraryCall) -> AbstractValue:
    """Record a touch, truncate or mkdir, as selected by the `operation` argument."""
    for path_value in _list_target_paths(call):
        if isinstance(path_value, LibraryObject) or not call.recorder.check_operands_recordable(
            path := call.recorder.resolve_path(path_value)
        ):
            continue
        operation = call.get_text("operation")
        call.recorder.add_part(
            Write(
                path,
                "directory"
                if operation == "mkdir"
                else "touch"
                if operation == "touch"
                else "truncate",
            )
        )
    return call.pass_result_to_callbacks(ANY)


def handle_delete(call: LibraryCall) -> AbstractValue:
    tree = Selection() if call.has_flag("recursive") else None
    for path_value in () if call.has_flag("noop") else _list_target_paths(call):
        if isinstance(path_value, StringValue) and path_value.file_selection:
            call.recorder.add_part(Delete(*path_value.file_selection))
        elif call.recorder.check_operands_recordable(
            path := call.recorder.resolve_path(path_value)
        ) and not _would_delete_fail(call, path_value, tree):
            call.recorder.add_part(Delete(path, tree))
    return call.pass_result_to_callbacks(ANY)


def _would_delete_fail(
    call: LibraryCall, path_value: AbstractValue, tree: Selection | None
) -> bool:
    """Return whether `call` non-recursively deletes a directory that may be non-empty.

    `path_value` is the target, and `tree` is set for a recursive delete. An `rmdir` of an
    unresolved or remote path returns True.
    """
    if tree:
        return False
    path = call.recorder.find_local_path(path_value)
    if path and call.recorder.filesystem.get_kind(path, follow_links=False) == "directory":
        return bool(call.recorder.filesystem.list_names(path))
    return call.name.lower().startswith("rmdir") and path is None


def handle_copy(call: LibraryCall) -> AbstractValue:
    recorder = call.recorder
    for path_value in _list_target_paths(call, "source"):
        source, target = recorder.resolve_path(path_value), recorder.resolve_path(call["target"])
        directory = recorder.find_local_path(call["target"])
        if (
            call.has_flag("into_directory")
            and directory
            and recorder.filesystem.get_kind(directory) == "directory"
        ):
            target = posixpath.join(target, posixpath.basename(source))
        if recorder.check_operands_recordable(source, target):
            local_source = recorder.find_local_path(path_value)
            tree = (
                Selection()
                if local_source and recorder.filesystem.get_kind(local_source) == "directory"
                else None
            )
            recorder.add_part(Copy(source, target, tree, is_move=call.has_flag("move")))
    return call.pass_result_to_callbacks(call["target"])


def handle_link(call: LibraryCall) -> AbstractValue:
    path = call.recorder.resolve_path(call["path"])
    if call.recorder.check_operands_recordable(path, target := get_text(call["target"])):
        call.recorder.add_part(
            Link(path, posixpath.normpath(posixpath.join(posixpath.dirname(path), target)))
        )
    return call.pass_result_to_callbacks(ANY)


def handle_change_mode(call: LibraryCall) -> AbstractValue:
    for path_value in _list_target_paths(call):
        if call.recorder.check_operands_recordable(path := call.recorder.resolve_path(path_value)):
            call.recorder.add_part(ChangeMode(path, call.has_flag("recursive")))
    return call.pass_result_to_callbacks(ANY)


def handle_add_to_archive(call: LibraryCall) -> AbstractValue:
    if path := call.recorder.find_local_path(call["path"]):
        call.recorder.add_part(
            Read(
                path,
                "archive",
                Selection() if call.recorder.filesystem.get_kind(path) == "directory" else None,
            )
        )
    call.recorder.has_unknown_effects = True
    return ANY


def handle_open_archive(call: LibraryCall) -> AbstractValue:
    _record_file_open(call, call["path"], (call.get_text("mode") or "r")[0])
    return LibraryObject("archive")


def handle_serialize(call: LibraryCall) -> AbstractValue:
    """Write the serialized `data` to `stream`, or return it if there is no `stream`."""
    call.named_arguments["data"] = derive_unknown_value(call["data"])
    return handle_stream_write(call) if "stream" in call.named_arguments else call["data"]
