"""Find stored classes by their encoded names, so that no test depends on a Python name."""

import functools
import importlib
import json
import pkgutil

import msgspec
from msgspec import inspect

# For each stored document, encoded field names that only its class has.
IDENTIFYING_FIELDS = {
    "decision": {"waived_by", "fingerprint", "targets"},
    "pin": {"acceptance", "hollow"},
    "manifest.json": {"folders", "additions"},
    "policy.json": {"good_project", "good_user"},
    "snapshot": {"repositories", "doubtful"},
    "tasks.json": {"version", "tasks"},
    "relay.json": {"version", "chains"},
    "ballot.json": {"meta", "custom_html"},
    "answers.json": {"defaults_overridden", "open_answers"},
    "served.json": {"ports", "answer_files"},
}


@functools.cache
def list_module_values():
    """Import every module of the package, and return their distinct global values."""
    package = importlib.import_module("harnessd")
    modules = [
        importlib.import_module(module.name)
        for module in pkgutil.walk_packages(package.__path__, "harnessd.")
        if not module.name.startswith("harnessd.shims.")  # importing a shim runs it
    ]
    values = {id(value): value for module in modules for value in vars(module).values()}
    return list(values.values())


def list_struct_classes():
    return [value for value in list_module_values() if isinstance(value, msgspec.StructMeta)]


def find_class_by_fields(encoded_names):
    matches = [
        struct_class
        for struct_class in list_struct_classes()
        if encoded_names <= set(struct_class.__struct_encode_fields__)
    ]
    assert len(matches) == 1, f"expected one class with the fields {encoded_names}: {matches}"
    return matches[0]


def find_stored_class(name):
    """Return the class for a key of IDENTIFYING_FIELDS, or for a `storage_key`."""
    if name in IDENTIFYING_FIELDS:
        return find_class_by_fields(IDENTIFYING_FIELDS[name])
    matches = [
        struct_class
        for struct_class in list_struct_classes()
        if getattr(struct_class, "storage_key", None) == name
    ]
    assert len(matches) == 1, f"expected one class with the storage_key {name!r}: {matches}"
    return matches[0]


def describe_schema(name, stored_class):
    """Return a line for each encoded field, tag, literal value and default of `stored_class`."""
    return set(_describe_type(name, inspect.type_info(stored_class)))


def _describe_type(path, node):
    match node:
        case inspect.Metadata():
            yield from _describe_type(path, node.type)
        case inspect.UnionType():
            for member in node.types:
                yield from _describe_type(path, member)
        case inspect.StructType():
            yield from _describe_struct(path, node)
        case inspect.ListType() | inspect.VarTupleType():
            yield from _describe_type(f"{path}[]", node.item_type)
        case inspect.DictType():
            yield from _describe_type(f"{path}.*", node.value_type)
        case inspect.LiteralType():
            yield from (f"{path} accepts {json.dumps(value)}" for value in node.values)


def _describe_struct(path, node):
    if node.tag:
        path = f"{path}({node.tag_field}={node.tag})"
    for index, field in enumerate(node.fields):
        field_path = f"{path}[{index}]" if node.array_like else f"{path}.{field.encode_name}"
        if field.default in (msgspec.NODEFAULT, msgspec.UNSET):
            yield field_path
        else:
            yield f"{field_path} defaults to {json.dumps(field.default)}"
        yield from _describe_type(field_path, field.type)
