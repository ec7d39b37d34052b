"""Abstract values of the inline-code interpreter."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal

from harnessd.inline.ir import Function
from harnessd.model.effects import Selection
from harnessd.model.values import UNKNOWN, AbstractString, TaintSource

MAX_TEXT_LENGTH = 200_000
MAX_ITEMS = 1000
MAX_ALTERNATIVES = 6

# An int denotes the captured output of the result part at that index.
type Origin = TaintSource | int
type Origins = frozenset[Origin]
type AbstractValue = (
    StringValue
    | Scalar
    | ListValue
    | ObjectValue
    | LibraryRef
    | LibraryObject
    | Closure
    | UnionValue
)
NO_ORIGINS: Origins = frozenset()


@dataclass(frozen=True, slots=True)
class StringValue:
    """A string. If `text` is exactly UNKNOWN, it represents a value of any type."""

    text: str = UNKNOWN
    origins: Origins = NO_ORIGINS
    # dotenv_assignment: a line of a dotenv file, split at `=`.
    role: Literal["", "path", "variable_name", "dotenv_assignment"] = ""
    # The directory and selection of the files that this value represents, if too many to list.
    file_selection: tuple[str, Selection] | None = None


@dataclass(frozen=True, slots=True)
class Scalar:
    value: int | None  # also True and False


@dataclass(eq=False, slots=True)
class ListValue:
    items: list[AbstractValue]
    is_exact: bool = True  # False: the actual list is a subset of `items`, in any order
    summary_item: AbstractValue | None = None  # represents any item


@dataclass(eq=False, slots=True)
class ObjectValue:
    """A dictionary, an object, a class or a loaded module."""

    members: dict[str, AbstractValue]
    is_exact: bool = False  # True: it has no other members
    is_class: bool = False


@dataclass(frozen=True, slots=True)
class LibraryRef:
    """A reference to a library member by dotted name. A bound method also has a `receiver`."""

    name: str
    receiver: AbstractValue | None = None


@dataclass(eq=False, slots=True)
class LibraryObject:
    """A library object, such as an open file. Its method stubs are named `KIND.method`."""

    kind: str
    properties: dict[str, AbstractValue] = field(default_factory=dict)
    origins: Origins = NO_ORIGINS


@dataclass(eq=False, slots=True)
class Scope:
    names: dict[str, AbstractValue]
    outer: Scope | None = None
    file: str | None = None

    def find_defining_scope(self, name: str) -> Scope | None:
        scope: Scope | None = self
        while scope and name not in scope.names:
            scope = scope.outer
        return scope


@dataclass(frozen=True, slots=True)
class Closure:
    function: Function
    scope: Scope
    owner: AbstractValue | None = None
    self_name: str | None = None
    is_method: bool = False


@dataclass(frozen=True, slots=True)
class UnionValue:
    alternatives: tuple[AbstractValue, ...]


ANY = StringValue()
NONE = Scalar(None)


def _list_nested_values(value: AbstractValue) -> Iterable[AbstractValue]:
    match value:
        case ListValue():
            return value.items
        case ObjectValue():
            return value.members.values()
        case UnionValue():
            return value.alternatives
        case LibraryRef() if value.receiver is not None:
            return (value.receiver,)
    return ()


def collect_origins(*values: AbstractValue) -> Origins:
    """Return the origins of `values` and of all values nested in them."""
    origins, visited_ids, pending = NO_ORIGINS, set(), list(values)
    while pending:
        value = pending.pop()
        if isinstance(value, StringValue | LibraryObject):
            origins = origins | value.origins if value.origins else origins
        elif id(value) not in visited_ids:
            visited_ids.add(id(value))
            pending.extend(_list_nested_values(value))
    return origins


def derive_unknown_value(*values: AbstractValue) -> StringValue:
    """Return an unknown value that has the origins of `values`."""
    return StringValue(UNKNOWN, collect_origins(*values))


def get_text(value: AbstractValue | None) -> str:
    match value:
        case StringValue():
            return value.text
        case Scalar(value=int(number)) if not isinstance(number, bool):
            return str(number)
        case LibraryObject() if "text" in value.properties:
            return get_text(value.properties["text"])
    return UNKNOWN


def find_known_text(value: AbstractValue | None) -> str | None:
    """Return the text of `value`, or None if any part of it is unknown."""
    return None if UNKNOWN in (text := get_text(value)) else text


def join_values(values: Iterable[AbstractValue], separator: str = "") -> StringValue:
    values = list(values)
    texts = [get_text(value) for value in values]
    if sum(map(len, texts)) + len(separator) * len(texts) > MAX_TEXT_LENGTH:
        return derive_unknown_value(*values)
    return StringValue(separator.join(texts), collect_origins(*values))


def list_taint_sources(origins: Iterable[Origin]) -> tuple[TaintSource, ...]:
    return tuple(
        sorted(
            (origin for origin in origins if isinstance(origin, TaintSource)),
            key=lambda origin: (origin.kind, origin.name),
        )
    )


def convert_to_abstract_string(value: AbstractValue) -> AbstractString:
    return AbstractString(get_text(value), list_taint_sources(collect_origins(value)))


def convert_to_string_value(value: AbstractString) -> StringValue:
    return StringValue(value.text, frozenset(value.sources))


def list_alternatives(value: AbstractValue) -> tuple[AbstractValue, ...]:
    return value.alternatives if isinstance(value, UnionValue) else (value,)


def build_union(*values: AbstractValue) -> AbstractValue:
    """Return the union of `values`, or the only distinct value if there is just one.

    With no alternatives, or more than MAX_ALTERNATIVES, return an unknown value.
    """
    distinct = tuple(
        {
            _get_identity_key(alternative): alternative
            for value in values
            for alternative in list_alternatives(value)
        }.values()
    )
    if len(distinct) == 1:
        return distinct[0]
    return (
        UnionValue(distinct)
        if 0 < len(distinct) <= MAX_ALTERNATIVES
        else derive_unknown_value(*distinct)
    )


def _get_identity_key(value: AbstractValue) -> object:
    return value if isinstance(value, StringValue | Scalar) else id(value)


def flatten_values(values: Iterable[AbstractValue], depth: int = 2) -> Iterator[AbstractValue]:
    for value in values:
        if isinstance(value, ListValue) and depth:
            yield from flatten_values(value.items, depth - 1)
        else:
            yield value


def evaluate_truth(value: AbstractValue | None) -> bool | None:
    """Return the truth value of `value`, or None if it is unknown. An absent value is false."""
    match value:
        case None:
            return False
        case Scalar():
            return bool(value.value)
        # "0" is false in Perl and true in the other languages.
        case StringValue() if UNKNOWN not in value.text and value.text != "0":
            return bool(value.text)
        case ListValue() if value.is_exact and value.items:
            return True
    return None


def get_elements(value: AbstractValue) -> ListValue:
    """Return the items that iterating over `value` yields.

    A value that cannot be enumerated gives one unknown item with the origins of `value`.
    """
    match value:
        case ListValue():
            return value
        case ObjectValue():
            return ListValue([StringValue(name) for name in value.members] or [ANY], is_exact=False)
        case LibraryObject(kind="environment"):
            return ListValue([StringValue(role="variable_name")], is_exact=False)
        case UnionValue():
            return ListValue(
                [
                    item
                    for alternative in value.alternatives
                    for item in get_elements(alternative).items
                ][:MAX_ITEMS],
                is_exact=False,
            )
    return ListValue([derive_unknown_value(value)], is_exact=False)
