"""Handlers for string operations and regular expressions."""

import re
import shlex
from collections.abc import Callable
from fnmatch import fnmatchcase

from harnessd.inline import operators
from harnessd.inline.library_call import LibraryCall
from harnessd.inline.values import (
    ANY,
    MAX_ITEMS,
    MAX_TEXT_LENGTH,
    AbstractValue,
    LibraryObject,
    ListValue,
    ObjectValue,
    Origin,
    Scalar,
    StringValue,
    collect_origins,
    derive_unknown_value,
    find_known_text,
    flatten_values,
    get_text,
    join_values,
)
from harnessd.model.values import UNKNOWN, TaintSource

_BRACE_FIELD_PATTERN = re.compile(r"\{(\w*)[^{}]*\}")
_QUANTIFIER_PATTERN = re.compile(r"(?<!\\)[*+?{]")
_STRING_TRANSFORMS: dict[str, Callable[[str], str]] = {
    "strip": str.strip,
    "lower": str.lower,
    "upper": str.upper,
    "quote": shlex.quote,
}


def handle_identity(call: LibraryCall) -> AbstractValue:
    return call.pass_result_to_callbacks(
        call["function" if "function" in call.named_arguments else "self"]
    )


def handle_metadata_query(call: LibraryCall) -> AbstractValue:
    """Return an untainted unknown value: a count, type or boolean discloses no content."""
    return ANY


def handle_derive_unknown(call: LibraryCall) -> AbstractValue:
    return call.pass_result_to_callbacks(derive_unknown_value(*call.extra_arguments))


def handle_constant(call: LibraryCall) -> AbstractValue:
    return call["value"]


def handle_create_object(call: LibraryCall) -> AbstractValue:
    return call.pass_result_to_callbacks(
        LibraryObject(call.get_text("kind"), {}, collect_origins(call["self"]))
    )


def handle_to_string(call: LibraryCall) -> AbstractValue:
    receiver = call["self"]
    return StringValue(
        get_text(receiver),
        collect_origins(receiver),
        file_selection=receiver.file_selection if isinstance(receiver, StringValue) else None,
    )


def handle_decode(call: LibraryCall) -> AbstractValue:
    if "encoding" in call.named_arguments and call.get_text("encoding") not in (
        "base64",
        "base64url",
        "hex",
    ):
        return handle_to_string(call)
    return StringValue(UNKNOWN, collect_origins(call["self"]) | {TaintSource("decoder", call.name)})


def handle_transform_string(call: LibraryCall) -> AbstractValue:
    receiver = call["self"]
    if isinstance(receiver, StringValue) and receiver.role == "variable_name":
        return receiver
    return (
        derive_unknown_value(receiver)
        if call.extra_arguments
        else StringValue(
            _STRING_TRANSFORMS[call.get_text("operation")](get_text(receiver)),
            collect_origins(receiver),
        )
    )


def handle_replace(call: LibraryCall) -> AbstractValue:
    text, old, new = (
        find_known_text(call["self"]),
        find_known_text(call["old"]),
        find_known_text(call["new"]),
    )
    if (
        text is None
        or not old
        or new is None
        or len(text) + text.count(old) * len(new) > MAX_TEXT_LENGTH
    ):
        return call.pass_result_to_callbacks(derive_unknown_value(call["self"], call["new"]))
    return StringValue(
        text.replace(old, new, 1 if call.has_flag("first_only") or call.extra_arguments else -1)
    )


def handle_split(call: LibraryCall) -> AbstractValue:
    text, separator = get_text(call["self"]), call.get_text("separator")
    if (
        text == UNKNOWN
        and separator == "="
        and all(map(_is_dotenv_origin, collect_origins(call["self"])))
    ):
        return StringValue(UNKNOWN, collect_origins(call["self"]), "dotenv_assignment")
    if (
        text == UNKNOWN
        or call.extra_arguments
        or call.name == "partition"
        or (call.find_argument("separator") and not separator)
    ):
        return derive_unknown_value(call["self"])
    try:
        parts = shlex.split(text) if call.has_flag("as_shell") else text.split(separator or None)
    except ValueError:
        return derive_unknown_value(call["self"])
    origins = collect_origins(call["self"])
    return ListValue(
        [StringValue(part, origins) for part in parts[:MAX_ITEMS]],
        UNKNOWN not in text and len(parts) <= MAX_ITEMS,
    )


def _is_dotenv_origin(origin: Origin) -> bool:
    return isinstance(origin, TaintSource) and ".env" in origin.name.rpartition("/")[2]


def handle_join(call: LibraryCall) -> AbstractValue:
    items = call["items"]
    if call.extra_arguments:
        items = ListValue(list(flatten_values([items, *call.extra_arguments])))
    if not isinstance(items, ListValue):
        return derive_unknown_value(items)
    call.interpreter.consume_steps(len(items.items) // 10)
    return join_values(items.items, get_text(call.find_argument("separator") or StringValue("")))


def handle_format(call: LibraryCall) -> AbstractValue:
    field_pattern = (
        operators.PERCENT_FIELD_PATTERN if call.has_flag("percent") else _BRACE_FIELD_PATTERN
    )
    return operators.format_template(
        field_pattern,
        StringValue(get_text(call["self"]), collect_origins(call["self"])),
        call.extra_arguments,
        ObjectValue(call.named_arguments),
    )


def handle_affix_test(call: LibraryCall) -> AbstractValue:
    subject, affix_texts = (
        call["self"],
        [find_known_text(affix) for affix in flatten_values([call["affix"]])],
    )
    affixes = tuple(affix for affix in affix_texts if affix is not None)
    if isinstance(subject, StringValue) and subject.role == "variable_name":
        call.recorder.variable_filters += affixes
    if (text := find_known_text(subject)) is None or None in affix_texts:
        return ANY
    return Scalar(
        text.endswith(affixes) if call.has_flag("is_suffix") else text.startswith(affixes)
    )


def handle_contains(call: LibraryCall) -> AbstractValue:
    return operators.evaluate_membership(call.interpreter, call["self"], call["item"])


def handle_compile_pattern(call: LibraryCall) -> AbstractValue:
    return LibraryObject(
        "pattern",
        {"source": call["source"], "flags": call.find_argument("flags") or StringValue("")},
    )


def handle_match_pattern(call: LibraryCall) -> AbstractValue:
    """Return the match groups of `pattern`, null for no match, or a boolean for a glob.

    The result is unknown for an unresolved operand. To limit the matching time, it is also unknown
    for a complex pattern or a string over 100 characters.
    """
    pattern, subject = call["pattern"], call["self"]
    properties = (
        pattern.properties
        if isinstance(pattern, LibraryObject)
        else {"source": pattern, "flags": call.find_argument("flags") or StringValue("")}
    )
    source, flags, text = (
        find_known_text(properties.get("source")),
        find_known_text(properties.get("flags")),
        find_known_text(subject),
    )
    if isinstance(subject, StringValue) and subject.role == "variable_name" and source:
        call.recorder.variable_filters += re.findall(r"\w{2,}", source)
    if source is None or flags is None or text is None or len(text) > 100:
        return ANY if call.has_flag("returns_boolean") else derive_unknown_value(subject)
    if call.has_flag("as_glob"):
        return Scalar(fnmatchcase(text, source))
    if len(_QUANTIFIER_PATTERN.findall(source)) + source.count("|") > 3 or re.search(
        r"\)[*+{]|\[\[|\(\?", source
    ):
        return ANY
    try:
        match = re.search(
            "^" * call.has_flag("anchored") + source, text, re.IGNORECASE if "i" in flags else 0
        )
    except re.error, OverflowError:
        return ANY
    return (
        ListValue([StringValue(group or "") for group in (match[0], *match.groups())])
        if match
        else Scalar(None)
    )


def handle_split_lines(call: LibraryCall) -> AbstractValue:
    call.named_arguments["separator"] = StringValue("\n")
    return handle_split(call)
