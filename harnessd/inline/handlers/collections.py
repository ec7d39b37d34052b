"""Handlers for list and dictionary operations."""

from harnessd.inline import attributes
from harnessd.inline.calls import ControlFlowSignal
from harnessd.inline.library_call import LibraryCall
from harnessd.inline.values import (
    ANY,
    MAX_ITEMS,
    NONE,
    AbstractValue,
    LibraryObject,
    ListValue,
    ObjectValue,
    Scalar,
    StringValue,
    build_union,
    derive_unknown_value,
    evaluate_truth,
    find_known_text,
    flatten_values,
    get_elements,
)
from harnessd.model.values import UNKNOWN


def handle_to_list(call: LibraryCall) -> AbstractValue:
    if "self" not in call.named_arguments:
        return ListValue([])
    sequence = get_elements(call["self"])
    return ListValue(
        list(sequence.items),
        sequence.is_exact and not call.has_flag("unordered"),
        sequence.summary_item,
    )


def handle_flatten(call: LibraryCall) -> AbstractValue:
    sequence = get_elements(call["self"])
    nested_lists = [item for item in sequence.items if isinstance(item, ListValue)]
    if len(sequence.items) == len(nested_lists) == 1:
        return nested_lists[0]
    items = list(flatten_values(sequence.items, 1))
    return ListValue(
        items[:MAX_ITEMS],
        sequence.is_exact
        and all(item.is_exact for item in nested_lists)
        and len(items) <= MAX_ITEMS,
    )


def handle_length(call: LibraryCall) -> AbstractValue:
    receiver = call["self"]
    return (
        Scalar(len(receiver.items))
        if isinstance(receiver, ListValue) and receiver.is_exact
        else ANY
    )


def handle_slice(call: LibraryCall) -> AbstractValue:
    receiver, bounds = (
        call["self"],
        [call.find_argument("start") or NONE, call.find_argument("end") or NONE],
    )
    indexes = [bound.value for bound in bounds if isinstance(bound, Scalar)]
    if isinstance(receiver, ListValue):
        return (
            ListValue(receiver.items[slice(*indexes)])
            if receiver.is_exact and len(indexes) == 2
            else ListValue(list(receiver.items), False)
        )
    text = find_known_text(receiver)
    return (
        StringValue(text[slice(*indexes)])
        if text is not None and len(indexes) == 2
        else derive_unknown_value(receiver)
    )


def handle_push(call: LibraryCall) -> AbstractValue:
    receiver = call["self"]
    if isinstance(receiver, ListValue):
        new_items = [
            element
            for item in call.extra_arguments
            for element in (get_elements(item).items if call.has_flag("is_iterable") else [item])
        ]
        receiver.items += new_items[: max(0, MAX_ITEMS - len(receiver.items))]
        receiver.is_exact &= not call.interpreter.conditional_depth and not call.has_flag(
            "unordered"
        )
    return receiver


def handle_remove_item(call: LibraryCall) -> AbstractValue:
    receiver = call["self"]
    if isinstance(receiver, ListValue) and call["item"] in receiver.items:
        receiver.is_exact = False
        receiver.items.remove(call["item"])
    return ANY


def handle_pop(call: LibraryCall) -> AbstractValue:
    receiver = call["self"]
    if (
        not (isinstance(receiver, ListValue) and receiver.is_exact and receiver.items)
        or call.extra_arguments
        or call.interpreter.conditional_depth
    ):
        if isinstance(receiver, ListValue):
            receiver.is_exact = False
        return build_union(*get_elements(receiver).items)
    return receiver.items.pop(0 if call.has_flag("first") else -1)


def handle_iterate(call: LibraryCall) -> AbstractValue:
    def visit_item(item: AbstractValue) -> AbstractValue:
        result = call.interpreter.invoke_callback(call["function"], item)
        if not call.has_flag("filters"):
            return result
        if (truth := evaluate_truth(result)) is not None and truth == call.has_flag("rejects"):
            raise ControlFlowSignal("continue")
        return item

    receiver = call["self"]
    if "function" not in call.named_arguments:
        return receiver
    iterates_entries = call.interpreter.library.language == "ruby" and isinstance(
        receiver, ObjectValue | LibraryObject
    )
    results = call.interpreter.run_loop(
        handle_entries(call) if iterates_entries else receiver, visit_item
    )
    results.is_exact &= not call.has_flag("filters")
    return results


def handle_promise_then(call: LibraryCall) -> AbstractValue:
    return (
        call.interpreter.invoke_callback(call["function"], call["self"])
        if "function" in call.named_arguments
        else call["self"]
    )


def handle_enumerate(call: LibraryCall) -> AbstractValue:
    sequence = get_elements(call["self"])
    return ListValue([ListValue([ANY, item]) for item in sequence.items], sequence.is_exact)


def handle_keys(call: LibraryCall) -> AbstractValue:
    receiver = call["self"]
    return (
        get_elements(receiver)
        if isinstance(receiver, ObjectValue) or getattr(receiver, "kind", "") == "environment"
        else ANY
    )


def handle_entries(call: LibraryCall) -> AbstractValue:
    receiver = call["self"]
    if isinstance(receiver, ObjectValue):
        return ListValue(
            [ListValue([StringValue(name), value]) for name, value in receiver.members.items()]
            or [ANY],
            is_exact=False,
        )
    if isinstance(receiver, LibraryObject) and receiver.kind != "file":
        return ListValue(
            [ListValue([get_elements(handle_keys(call)).items[0], derive_unknown_value(receiver)])],
            is_exact=False,
        )
    return derive_unknown_value(receiver)


def handle_lookup(call: LibraryCall) -> AbstractValue:
    value, default = (
        attributes.get_item(call.interpreter, call["self"], call["key"]),
        call.find_argument("default"),
    )
    return (
        build_union(value, default)
        if default and isinstance(value, StringValue) and value.text == UNKNOWN
        else value
    )


def handle_to_dict(call: LibraryCall) -> AbstractValue:
    receiver = call.named_arguments.pop("self", ObjectValue({}))
    if isinstance(receiver, LibraryObject):
        return receiver
    return ObjectValue(
        (
            receiver.members
            if isinstance(receiver, ObjectValue)
            else {UNKNOWN: derive_unknown_value(receiver)}
        )
        | call.named_arguments
    )
