"""Attribute and item access on abstract values."""

from dataclasses import replace

from harnessd.inline.calls import call_stub
from harnessd.inline.values import (
    ANY,
    NONE,
    AbstractValue,
    Closure,
    LibraryObject,
    LibraryRef,
    ListValue,
    ObjectValue,
    Scalar,
    StringValue,
    UnionValue,
    build_union,
    convert_to_abstract_string,
    convert_to_string_value,
    derive_unknown_value,
    find_known_text,
    get_elements,
)
from harnessd.model.values import UNKNOWN, TaintSource
lazy from harnessd.inline.interpreter import Interpreter

# An unknown value with one of these methods is treated as a path. `delete` and `rename` are omitted
# because many other types have them.
_PATH_ONLY_METHODS = {
    "unlink",
    "rmtree",
    "read_text",
    "read_bytes",
    "write_text",
    "write_bytes",
    "glob",
    "rglob",
    "iterdir",
}


def resolve_reference(interpreter: Interpreter, reference: LibraryRef) -> AbstractValue:
    """Return the value of `reference` if it has a value stub (`os.environ`), else `reference`."""
    signature = interpreter.library.values.get(reference.name)
    return call_stub(interpreter, signature, reference, [], {}) if signature else reference


def get_attribute(interpreter: Interpreter, owner: AbstractValue, name: str) -> AbstractValue:
    if name.startswith("__") or name == "constructor" or UNKNOWN in name:
        interpreter.recorder.has_unknown_effects = True  # reflection can access any object
    match owner:
        case UnionValue():
            return build_union(
                *(
                    get_attribute(interpreter, alternative, name)
                    for alternative in owner.alternatives
                )
            )
        case ObjectValue() if name in owner.members:
            member = owner.members[name]
            return (
                replace(member, owner=owner)
                if isinstance(member, Closure) and member.is_method
                else member
            )
        case LibraryRef(receiver=None) if name == "then":
            return LibraryRef("any.then", owner)  # `import()` returns a promise of the module
        case LibraryRef(receiver=None) if (
            name == "objects" and owner.name.rpartition(".")[2][:1].isupper()
        ):
            # A Django model manager, whose method names resemble MongoDB's.
            return LibraryObject("mongo")
        case LibraryRef(receiver=None):
            return (
                owner
                if name == "default"
                else resolve_reference(interpreter, LibraryRef(f"{owner.name}.{name}"))
            )
        case LibraryRef(receiver=receiver) if receiver is not None and not isinstance(
            receiver, LibraryObject
        ):
            return get_attribute(interpreter, derive_unknown_value(receiver), name)
        case LibraryRef():
            return resolve_reference(
                interpreter, LibraryRef(f"{owner.name}.{name}", owner.receiver)
            )
        case LibraryObject(kind="environment") if not interpreter.library.has_stub(
            f"environment.{name}"
        ):
            return get_environment_variable(interpreter, StringValue(name))
        case LibraryObject():
            return owner.properties.get(f".{name}") or resolve_reference(
                interpreter, LibraryRef(f"{owner.kind}.{name}", owner)
            )
    return _get_method(interpreter, owner, name)


def _get_method(interpreter: Interpreter, owner: AbstractValue, name: str) -> AbstractValue:
    kinds: tuple[str, ...] = ("list",)
    if isinstance(owner, StringValue) and owner.role == "path":
        kinds = ("path", "text")
    elif isinstance(owner, StringValue):
        kinds = ("text", "list", "path") if owner.text == UNKNOWN else ("text",)
    elif isinstance(owner, ObjectValue):
        kinds = ("record",)
    if (
        "path" in kinds[1:]
        and name not in _PATH_ONLY_METHODS
        and interpreter.library.find_function(f"path.{name}")
    ):
        kinds = kinds[:-1]
        interpreter.recorder.has_unknown_effects |= not any(
            interpreter.library.has_stub(f"{kind}.{name}") for kind in kinds
        )
    for kind in (*kinds, "any"):
        if interpreter.library.has_stub(f"{kind}.{name}"):
            return resolve_reference(interpreter, LibraryRef(f"{kind}.{name}", owner))
    if isinstance(owner, ObjectValue):
        return LibraryRef(f"any.{name}", derive_unknown_value(owner.members.get(UNKNOWN, ANY)))
    return LibraryRef(f"any.{name}", owner)


def get_item(interpreter: Interpreter, owner: AbstractValue, key: AbstractValue) -> AbstractValue:
    match owner, key:
        case UnionValue(), _:
            return build_union(
                *(get_item(interpreter, alternative, key) for alternative in owner.alternatives)
            )
        case ListValue(is_exact=True), Scalar(value=int(index)):
            return owner.items[index] if -len(owner.items) <= index < len(owner.items) else NONE
        case StringValue(role="dotenv_assignment"), Scalar(value=0):
            return ANY
        case ListValue(), _:
            return build_union(*owner.items)
        case LibraryObject(kind="environment"), _:
            return get_environment_variable(interpreter, key)
        case ObjectValue(), _:
            name = find_known_text(key)
            if name is None:
                return build_union(*owner.members.values())
            return owner.members.get(name) or derive_unknown_value(owner.members.get(UNKNOWN, ANY))
        case LibraryObject(kind="mongo"), _:
            return owner
        case LibraryRef(), _ if isinstance(owner.receiver, LibraryObject):
            return get_item(interpreter, owner.receiver, key)
        case LibraryRef(receiver=None), _:
            if interpreter.library.has_stub(f"{owner.name}.[]"):
                return interpreter.invoke_callback(LibraryRef(f"{owner.name}.[]"), key)
            return get_attribute(interpreter, owner, find_known_text(key) or UNKNOWN)
    return derive_unknown_value(owner)


def get_remaining_items(owner: AbstractValue, start: int) -> ListValue:
    """Return the items of `owner` from index `start`, or all if their order is unknown."""
    sequence = get_elements(owner)
    return ListValue(sequence.items[start:]) if sequence.is_exact else sequence


def get_environment_variable(interpreter: Interpreter, key: AbstractValue) -> AbstractValue:
    """Return the value of the environment variable `key`, or an unknown value.

    An unknown value is tainted by the variable if `key` is known, or by the whole environment if
    `key` comes from iterating over it.
    """
    recorder, name = interpreter.recorder, find_known_text(key)
    if name is None:
        is_any_variable = isinstance(key, StringValue) and key.role == "variable_name"
        return (
            StringValue(UNKNOWN, frozenset({TaintSource("environment")}))
            if is_any_variable
            else ANY
        )
    if name in recorder.env:
        return convert_to_string_value(recorder.env[name])
    paths = recorder.filesystem.paths
    inherited = {"HOME": paths.home, "PWD": recorder.code.cwd, "TMPDIR": paths.temp_directory}
    directory = inherited.get(name) or paths.config_variables.get(name)
    if directory and not recorder.code.is_remote:
        return StringValue(directory)
    return StringValue(UNKNOWN, frozenset({TaintSource("variable", name)}))


def set_member(
    interpreter: Interpreter, owner: AbstractValue, key: AbstractValue, value: AbstractValue
) -> None:
    """Assign `value` to the attribute or item `key` of `owner`.

    For a list, `value` is appended and the order becomes unknown. Owners that have no tracked
    members are left unchanged.
    """
    name = find_known_text(key)
    match owner:
        case ObjectValue():
            previous_value = owner.members.get(name or UNKNOWN)
            owner.members[name or UNKNOWN] = (
                build_union(previous_value, value)
                if previous_value and (interpreter.conditional_depth or not name)
                else value
            )
            owner.is_exact &= name is not None
        case ListValue():
            owner.items.append(value)
            owner.is_exact = False
        case LibraryObject(kind="environment") if name:
            interpreter.recorder.env = interpreter.recorder.env | {
                name: convert_to_abstract_string(value)
            }
        case LibraryObject() if name:
            owner.properties[f".{name}"] = value
        case LibraryRef(name="module" | "exports", receiver=None):
            exports = interpreter.shared_values.setdefault(
                f"exports {interpreter.scope.file}", ObjectValue({})
            )
            if owner.name == "module":
                interpreter.shared_values[f"exports {interpreter.scope.file}"] = value
            else:
                set_member(interpreter, exports, key, value)
