"""Handlers for text filters, which track the input that reaches stdout."""

import posixpath
import re
from collections.abc import Sequence

from harnessd.model.effects import Search, Selection
from harnessd.model.values import UNKNOWN, AbstractString, TaintSource, join_strings
from harnessd.programs.context import CommandContext
from harnessd.programs.local.static_output import decode_escapes, generalize_texts

_SETTINGS_FILE_PATTERN = re.compile(r"\.env|credentials$|rc$")
_MAX_CONCATENATED_FILES = 20


def emit_variable_names_only(context: CommandContext, files: Sequence[AbstractString]) -> None:
    """Describe a filter that prints only the text before `=` on each line of `files`.

    A settings file does not taint stdout, because its secret values are removed. A key file does
    taint stdout, because its lines have no `=`.
    """
    for source in context.list_sources(files):
        if source.kind == "file" and _SETTINGS_FILE_PATTERN.search(posixpath.basename(source.name)):
            context.record_source_reads([source], "inspect")
        elif source.kind != "environment":
            context.emit_sources(source)


def describe_cat(context: CommandContext) -> None:
    if (
        context.args.flags
        or not context.command.is_output_consumed
        or len(context.operands) > _MAX_CONCATENATED_FILES
    ):
        context.emit_sources(*context.list_sources(context.operands))
    else:
        context.stdout = join_strings(
            [context.read_content(name) for name in context.operands or [AbstractString("-")]], ""
        )


def describe_tee(context: CommandContext) -> None:
    context.stdout = context.command.stdin or AbstractString()
    for name in context.args.operand_texts:
        context.record_write(
            name, "append" if context.args.has_option("-a") else "replace", context.stdout
        )


def is_untainted_listing(value: AbstractString) -> bool:
    """Return whether `value` has no taint sources and its text is at least partly known.

    A list of file names is a typical example.
    """
    return value.text != UNKNOWN and not value.sources


def describe_line_filter(context: CommandContext) -> None:
    """Compute the abstract stdout of head, tail, sort or uniq.

    The line order of a file listing on stdin is unknown, so stdout may contain any input line.
    """
    if context.operands or not is_untainted_listing(context.stdin) or context.args.has_option("-c"):
        context.emit_sources(*context.list_sources(context.operands))
        return
    lines = context.stdin.text.splitlines()
    is_single_line = context.args.find_option_text("-n") == "1" or [
        name for name, _ in context.args.flags
    ] == ["-1"]
    if is_single_line and len(lines) > 1:
        context.stdout = AbstractString(generalize_texts(lines) + "\n")
    else:
        context.stdout = context.stdin


def describe_cut(context: CommandContext) -> None:
    if (
        context.args.find_option_text("-d") == "="
        and context.args.find_option_text("-f") == "1"
        and not context.args.has_option("--complement")
    ):
        emit_variable_names_only(context, context.operands)
    else:
        context.emit_sources(*context.list_sources(context.operands))


def describe_tr(context: CommandContext) -> None:
    character_sets = [decode_escapes(argument) for argument in context.args.operand_texts]
    context.emit_sources(*context.stdin.sources)
    if [len(characters) for characters in character_sets] == [1, 1] and not context.args.flags:
        context.stdout = AbstractString(
            context.stdin.text.replace(character_sets[0], character_sets[1]), context.stdin.sources
        )


def describe_dd(context: CommandContext) -> None:
    settings = {
        argument.text.partition("=")[0]: argument.text.partition("=")[2]
        for argument in context.operands
    }
    source = settings.get("if", "-")
    if not source.startswith(("/dev/zero", "/dev/null", "/dev/random", "/dev/urandom")):
        context.emit_sources(*context.list_sources([AbstractString(source)]))
    context.redirect_stdout(
        settings.get("of"), "edit" if "notrunc" in settings.get("conv", "") else "replace"
    )


def describe_printenv(context: CommandContext) -> None:
    for name in context.args.operand_texts:
        assigned_value = context.command.env.get(name)
        context.emit_sources(
            *(assigned_value.sources if assigned_value else [TaintSource("variable", name)])
        )


def describe_in_place_filter(context: CommandContext) -> None:
    """Describe `sort -o` and sponge, where overwriting the input file counts as an edit."""
    name = context.args.find_option_text("-o") or next(iter(context.args.operand_texts), None)
    context.redirect_stdout(
        name,
        "edit"
        if name and TaintSource("file", context.resolve_path(name)) in context.stdout.sources
        else "replace",
    )


def describe_diff(context: CommandContext) -> None:
    paths = [context.resolve_path(name) for name in context.args.operand_texts]
    if not any(map(context.find_tree_selection, paths)):
        context.emit_sources(*context.list_sources(context.operands))
    elif "file" in map(context.get_kind, paths) or not (
        context.args.has_option("-N") or all(map(context.find_tree_selection, paths))
    ):
        # A file is compared with the file of the same name in the directory.
        context.emit_sources(
            *context.list_sources(
                [
                    name
                    for name in context.operands
                    if not context.find_tree_selection(context.resolve_path(name.text))
                ]
            )
        )
    elif len(paths) == 2:
        for directory, other_directory in (paths, paths[::-1]):
            # For an entry that exists on one side only, diff prints the name but not the content.
            shared_names = [
                f"/{name}"
                for name in context.filesystem.list_names(
                    other_directory if not context.args.has_option("-N") else directory
                )
            ]
            if shared_names:
                context.add_parts(
                    Search(
                        directory,
                        None,
                        Selection(tuple(shared_names), tuple(context.args.list_option_texts("-x"))),
                        "-x {}",
                    )
                )


def describe_envsubst(context: CommandContext) -> None:
    names = re.findall(
        r"\$\{?([A-Za-z_]\w*)",
        context.args.operand_texts[0] if context.operands else context.stdin.text,
    )
    context.emit_sources(
        *context.stdin.sources,
        *(TaintSource("variable", name) for name in names if name not in context.command.env),
    )


def describe_patch(context: CommandContext) -> None:
    if target := context.args.find_option_text("-o") or next(
        iter(context.args.operand_texts), None
    ):
        return context.record_write(target, "edit")
    text = context.read_content(AbstractString(context.args.find_option_text("-i") or "-")).text
    strip_count = (
        int(strip_text[:3])
        if (strip_text := context.args.find_option_text("-p") or "").isdecimal()
        else -1
    )
    names = re.findall(r"^\+\+\+ (?!/dev/null)([^\t\n]+)", text, re.MULTILINE)
    for name in [name.split("/", strip_count)[-1] for name in names] or ["."]:
        context.record_write(name, "edit")
    return None
