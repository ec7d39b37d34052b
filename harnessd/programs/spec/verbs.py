"""The right side of a rule: verbs that each record one kind of effect."""

import importlib
import re
from collections.abc import Callable
from functools import cache, partial
from typing import Any, Literal, NamedTuple
lazy import difflib

from harnessd.model.analysis import ScriptFile
from harnessd.model.effects import (
    ChangeMode,
    Delete,
    ForbiddenEffect,
    ReadPurpose,
    Write,
    WriteMode,
)
from harnessd.model.powers import POWERS, Power
from harnessd.model.values import EMPTY, AbstractString, TaintSource, join_strings
from harnessd.programs.context import ALL_FILES, STANDARD_OUTPUT, CommandContext
from harnessd.programs.spec.powers import build_deployment_effect, record_power_use
from harnessd.programs.spec.references import Reference, compile_reference
from harnessd.programs.unknown import describe_unknown_command
lazy from harnessd.programs.task_runners.package_json import add_package_script

_TOKEN_PATTERN = re.compile(r"'[^']*'|`[^`]*`|;|[^\s;]+")


class VerbCall(NamedTuple):
    """One verb of a rule, with its references, summary and remedy."""

    verb: str
    references: tuple[Reference, ...]
    summary: str
    remedy: str
    handler: Verb

    def apply_verb(self, context: CommandContext) -> None:
        self.handler(
            context, [value for reference in self.references for value in reference(context)], self
        )


type Verb = Callable[[CommandContext, list[AbstractString], VerbCall], object]


@cache
def import_handler(reference: str) -> Any:
    """Return the function that `reference` names as `module:function` in `harnessd.programs`."""
    module, _, name = reference.partition(":")
    return getattr(importlib.import_module(f"harnessd.programs.{module}"), name)


def _apply_power_verb(
    power: Power, context: CommandContext, values: list[AbstractString], verb_call: VerbCall
) -> None:
    record_power_use(context, power, values, verb_call.summary, verb_call.remedy)


def _apply_read_verb(
    purpose: ReadPurpose, context: CommandContext, values: list[AbstractString], _: VerbCall
) -> None:
    context.record_reads(values, purpose)


def _apply_write_verb(
    mode: WriteMode, context: CommandContext, values: list[AbstractString], _: VerbCall
) -> None:
    for value in values:
        if value.text not in STANDARD_OUTPUT:
            context.record_write(value.text, mode)


def _build_path_verb(build_effect: Callable[[str], Write | Delete | ChangeMode]) -> Verb:
    return lambda context, values, _: context.add_parts(
        *(build_effect(context.resolve_path(value.text)) for value in values if value.text)
    )


def _apply_forbid_verb(
    kind: Literal["device", "guard"],
    context: CommandContext,
    _: list[AbstractString],
    verb_call: VerbCall,
) -> None:
    context.add_parts(ForbiddenEffect(kind, verb_call.summary or f"run `{context.title}`"))


def _apply_cd_verb(context: CommandContext, values: list[AbstractString], _: VerbCall) -> None:
    for value in values:
        context.cwd = context.resolve_path(value.text)


def _apply_quiet_verb(context: CommandContext, _values: list[AbstractString], _: VerbCall) -> None:
    context.stdout = EMPTY


def _apply_script_verb(
    fall_back_to_command: bool, context: CommandContext, values: list[AbstractString], _: VerbCall
) -> None:
    add_package_script(context, values, fall_back_to_command)


def _apply_run_file_verb(
    context: CommandContext, values: list[AbstractString], _: VerbCall
) -> None:
    context.add_parts(
        *(
            ScriptFile(
                context.resolve_path(value.text),
                context.build_code("shell", AbstractString()),
                True,
            )
            for value in values
        )
    )


VERBS: dict[str, Verb] = {
    **{power: partial(_apply_power_verb, power) for power in POWERS},
    "deploy": lambda context, values, verb_call: context.add_parts(
        build_deployment_effect(context, values, verb_call.summary, verb_call.remedy)
    ),
    "forbid.device": partial(_apply_forbid_verb, "device"),
    "forbid.guard": partial(_apply_forbid_verb, "guard"),
    "nothing": lambda context, values, verb_call: None,
    "unknown": lambda context, values, verb_call: describe_unknown_command(context),
    "quiet": _apply_quiet_verb,
    "show": lambda context, values, _: context.emit_sources(*context.list_sources(values)),
    "inspect": partial(_apply_read_verb, "inspect"),
    "use": partial(_apply_read_verb, "use"),
    "send": partial(_apply_read_verb, "send"),
    "archive": partial(_apply_read_verb, "archive"),
    "write": partial(_apply_write_verb, "replace"),
    "edit": partial(_apply_write_verb, "edit"),
    "append": partial(_apply_write_verb, "append"),
    "touch": partial(_apply_write_verb, "touch"),
    "mkdir": partial(_apply_write_verb, "directory"),
    "truncate": partial(_apply_write_verb, "truncate"),
    "own": _build_path_verb(lambda path: Write(path, "edit", writer="owner")),
    "into": lambda context, values, _: context.redirect_stdout(values[-1].text if values else None),
    "delete": _build_path_verb(Delete),
    "delete-tree": _build_path_verb(lambda path: Delete(path, ALL_FILES)),
    "chmod": _build_path_verb(ChangeMode),
    "chmod-tree": _build_path_verb(lambda path: ChangeMode(path, is_recursive=True)),
    "credential": lambda context, _, verb_call: context.emit_sources(
        TaintSource("credential", verb_call.summary or context.title)
    ),
    "environment": lambda context, _, verb_call: context.emit_sources(TaintSource("environment")),
    "download": lambda context, _, verb_call: context.emit_sources(
        TaintSource("download", verb_call.summary or context.name)
    ),
    "decode": lambda context, _, verb_call: context.emit_sources(
        TaintSource("decoder", context.name)
    ),
    "cd": _apply_cd_verb,
    "run": lambda context, values, _: context.add_command(values),
    "run-elsewhere": lambda context, values, _: context.add_command(values, is_remote=True),
    "run-file": _apply_run_file_verb,
    "shell": lambda context, values, _: context.add_shell_code(join_strings(values)),
    "shell-elsewhere": lambda context, values, _: context.add_shell_code(
        join_strings(values), is_remote=True
    ),
    "sql": lambda context, values, _: context.add_parts(
        *(context.build_code("sql", value) for value in values)
    ),
    "script": partial(_apply_script_verb, False),
    "script-or-run": partial(_apply_script_verb, True),
}


def parse_verb_calls(text: str, is_trusted: bool) -> tuple[VerbCall, ...]:
    """Parse `text` of the form ``verb references 'summary' `remedy`; verb …``.

    The `call` verb runs a Python handler, so it is accepted only if `is_trusted` is set.
    """
    groups: list[list[str]] = [[]]
    for token in _TOKEN_PATTERN.findall(text):
        groups.append([]) if token == ";" else groups[-1].append(token)
    return tuple(
        _build_verb_call(verb, tokens, is_trusted) for verb, *tokens in filter(None, groups)
    )


def _build_verb_call(verb: str, tokens: list[str], is_trusted: bool) -> VerbCall:
    if verb == "call" and is_trusted:
        return VerbCall(
            verb, (), "", "", lambda context, _, verb_call: import_handler(tokens[0])(context)
        )
    if verb not in VERBS:
        closest_verb = difflib.get_close_matches(verb, VERBS, n=1, cutoff=0)[0]
        raise ValueError(f"`{verb}` is not an effect verb; did you mean `{closest_verb}`?")
    text_by_quote = {token[0]: token[1:-1] for token in tokens if token[0] in "'`"}
    references = tuple(compile_reference(token) for token in tokens if token[0] not in "'`")
    return VerbCall(
        verb, references, text_by_quote.get("'", ""), text_by_quote.get("`", ""), VERBS[verb]
    )
