"""Handlers for path manipulation and file metadata queries."""

import posixpath

from harnessd.inline.library_call import LibraryCall
from harnessd.inline.operators import join_paths
from harnessd.inline.values import (
    ANY,
    AbstractValue,
    LibraryObject,
    ListValue,
    Scalar,
    StringValue,
    collect_origins,
    flatten_values,
    get_text,
    join_values,
)
from harnessd.model.values import UNKNOWN
from harnessd.support.paths import expand_home


def _build_path_value(call: LibraryCall, name: str) -> StringValue:
    return StringValue(
        name,
        collect_origins(call["path"]),
        "path" if call.has_flag("as_path") or _is_path_value(call["path"]) else "",
    )


def _is_path_value(value: AbstractValue) -> bool:
    return isinstance(value, StringValue) and value.role == "path"


def handle_build_path(call: LibraryCall) -> AbstractValue:
    return join_paths(list(flatten_values(call.extra_arguments)))


def handle_join_paths(call: LibraryCall) -> AbstractValue:
    """Join path components. An absolute component discards the earlier ones only in Python."""
    components = list(flatten_values(call.extra_arguments))
    joined_path = (
        join_paths(components)
        if call.interpreter.library.language == "python"
        else join_values(components, "/")
    )
    return StringValue(joined_path.text, joined_path.origins)


def handle_resolve_path(call: LibraryCall) -> AbstractValue:
    components = (
        [
            call["path"],
            *(argument for argument in call.extra_arguments if isinstance(argument, StringValue)),
        ]
        if call.named_arguments.get("path")
        else []
    )
    if (
        len(components) == 1
        and isinstance(components[0], StringValue)
        and components[0].file_selection
    ):
        return components[0]
    return _build_path_value(call, call.recorder.resolve_path(join_paths(components)))


def handle_expand_path(call: LibraryCall) -> AbstractValue:
    name, home = get_text(call["path"]), call.recorder.filesystem.paths.home
    if call.has_flag("variables"):
        name = name.replace("${HOME}", home).replace("$HOME", home)
    if name == "~" or name.startswith("~/"):
        return _build_path_value(call, expand_home(name, home))
    return _build_path_value(
        call,
        call.recorder.resolve_path(join_paths([call["base"], StringValue(name)]))
        if call.find_argument("base")
        else name,
    )


def handle_build_url(call: LibraryCall) -> AbstractValue:
    """Build a URL object, resolving `path` against `base`.

    Node.js code also identifies files by URL, often relative to the module's URL.
    """
    name = get_text(call["path"]).removeprefix("file://")
    if call.find_argument("base") and "://" not in name:
        base = get_text(call["base"]).removeprefix("file://")
        name = base + "/" + name if "://" in base else posixpath.join(posixpath.dirname(base), name)
    url = StringValue(name, collect_origins(call["path"]))
    return LibraryObject("url", {"text": url, ".pathname": url, ".href": url}, url.origins)


def handle_special_path(call: LibraryCall) -> AbstractValue:
    recorder, file = call.recorder, call.interpreter.scope.file or UNKNOWN
    paths_by_location = {
        "home": recorder.filesystem.paths.home,
        "temp": recorder.filesystem.paths.temp_directory,
        "cwd": recorder.cwd,
        "script": file,
        "script_directory": posixpath.dirname(file) or recorder.cwd,
    }
    return _build_path_value(call, paths_by_location[call.get_text("location")])


def handle_temporary_path(call: LibraryCall) -> AbstractValue:
    prefix = call.get_text("path_prefix") or posixpath.join(
        call.get_text("dir") or call.recorder.filesystem.paths.temp_directory, "tmp."
    )
    name = StringValue(call.recorder.resolve_path(StringValue(prefix + "XXXXXXXXXX")))
    result: AbstractValue = (
        LibraryObject("file", {"text": name, ".name": name, ".path": name})
        if call.has_flag("open")
        else name
    )
    return call.pass_result_to_callbacks(
        ListValue([ANY, name]) if call.has_flag("with_descriptor") else result
    )


def handle_change_directory(call: LibraryCall) -> AbstractValue:
    previous_cwd, call.recorder.cwd = call.recorder.cwd, call.recorder.resolve_path(call["path"])
    if call.callbacks:
        call.pass_result_to_callbacks(ANY)
        call.recorder.cwd = previous_cwd
    return ANY


def handle_path_component(call: LibraryCall) -> AbstractValue:
    path = get_text(call["path"])
    if path == UNKNOWN:
        return StringValue(UNKNOWN, collect_origins(call["path"]))
    directory, name = posixpath.split(posixpath.normpath(path))
    stem, suffix = posixpath.splitext(name)
    match call.get_text("component"):
        case "directory":
            return _build_path_value(call, directory or ".")
        case "parents":
            parents = [
                directory.rsplit("/", depth)[0] or "/" for depth in range(directory.count("/") + 1)
            ]
            return ListValue([_build_path_value(call, component) for component in parents[:20]])
        case "splitext":
            return ListValue([StringValue(posixpath.join(directory, stem)), StringValue(suffix)])
        case "parts":
            return ListValue([StringValue(component) for component in path.split("/")])
        case "with_name":
            return _build_path_value(call, posixpath.join(directory, get_text(call["new"])))
        case "with_suffix":
            return _build_path_value(call, posixpath.join(directory, stem + get_text(call["new"])))
    return StringValue({"name": name, "stem": stem, "suffix": suffix}[call.get_text("component")])


def handle_path_exists(call: LibraryCall) -> AbstractValue:
    """Return whether `path` exists and has the requested `kind`, or an unknown value.

    The result is unknown if `path` is unresolved or remote. After the analyzed code has changed
    files, the result is also unknown if `path` is missing or no `kind` is requested.
    """
    path = call.recorder.find_local_path(call["path"])
    kind = call.recorder.filesystem.get_kind(path) if path else None
    expected_kind = call.get_text("kind").replace("directory", "directory")  # the FileKind value
    if kind is None or kind == "missing" or (not expected_kind and call.recorder.has_changed_files):
        return Scalar(False) if kind == "missing" and not call.recorder.has_changed_files else ANY
    return Scalar(not expected_kind or kind == expected_kind)


def handle_stat(call: LibraryCall) -> AbstractValue:
    return call.pass_result_to_callbacks(LibraryObject("entry", {"text": call["path"]}))
