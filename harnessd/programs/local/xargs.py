"""Expands the per-item commands of xargs, parallel and `find -exec`."""

import posixpath
import re
import shlex
from collections.abc import Sequence
from itertools import takewhile

from msgspec.structs import replace

from harnessd.model.values import EMPTY, AbstractString, join_strings
from harnessd.programs.context import CommandContext
from harnessd.programs.local.static_output import decode_escapes, generalize_texts

# The placeholder item when nothing matches, so that the effect and its directory are still
# evaluated.
NO_MATCH = "no_match"
_MAX_COMMANDS = 100
_METADATA_PROGRAMS = {
    "ls",
    "wc",
    "stat",
    "file",
    "du",
    "basename",
    "dirname",
    "echo",
    "realpath",
    "test",
}
# For these programs, one run on all items is equivalent to one run per item.
_MULTI_FILE_PROGRAMS = {
    "rm",
    "rmdir",
    "cat",
    "head",
    "tail",
    "grep",
    "rg",
    "sed",
    "chmod",
    "chown",
    "touch",
    *_METADATA_PROGRAMS,
}
_ITEM_PATTERN = re.compile(r"""(?:"[^"\n]*"|'[^'\n]*'|\\.|[^\s\\])+""")


def should_resolve_file_names(argv: Sequence[AbstractString]) -> bool:
    """Return whether the file names passed to the command `argv` must be resolved.

    Return False for `_METADATA_PROGRAMS` and for grep or rg with `-l`, `-c` or `-q`, which are
    harmless for any file.
    """
    name = posixpath.basename(argv[0].text) if argv else ""
    lists_names = (
        name in ("grep", "rg")
        and len(argv) > 1
        and re.fullmatch("-[iEF]*[lcq][iEF]*", argv[1].text)
    )
    return not (name in _METADATA_PROGRAMS or lists_names)


def _add_command_without_stdin(context: CommandContext, argv: Sequence[AbstractString]) -> None:
    if argv:
        context.add_parts(replace(context.command, argv=tuple(argv), cwd=context.cwd, stdin=None))
        context.stdout = EMPTY


def _substitute_placeholder(
    argument: AbstractString, placeholder: str, item: AbstractString
) -> AbstractString:
    name = posixpath.basename(item.text)
    modifiers = {
        "{.}": posixpath.splitext(item.text)[0],
        "{/}": name,
        "{//}": posixpath.dirname(item.text) or ".",
    }
    text = argument.text
    for token, value in {
        **(modifiers if placeholder == "{}" else {}),
        placeholder: item.text,
    }.items():
        text = text.replace(token, value)
    return (
        argument
        if text == argument.text
        else AbstractString(text, (*argument.sources, *item.sources))
    )


def _limit_items(items: list[AbstractString]) -> list[AbstractString]:
    """Truncate `items` to `_MAX_COMMANDS`, appending one summary item for any excess.

    The summary item is the common prefix and suffix of the excess items, joined by `UNKNOWN`.
    """
    if len(items) <= _MAX_COMMANDS:
        return items
    rest = [item.text for item in items[_MAX_COMMANDS:]]
    return [*items[:_MAX_COMMANDS], AbstractString(generalize_texts(rest), items[-1].sources)]


def add_command_per_item(
    context: CommandContext,
    template: Sequence[AbstractString],
    items: list[AbstractString],
    placeholder: str,
) -> None:
    """Add the command `template` with `items` substituted for `placeholder`.

    If the program is in `_MULTI_FILE_PROGRAMS` and `placeholder` occurs once, as a whole argument,
    add one command with all `items`. Otherwise add one command per item, limited by `_limit_items`.
    """
    placeholder_indexes = [
        index for index, argument in enumerate(template) if placeholder in argument.text
    ]
    if (
        len(placeholder_indexes) == 1
        and template[placeholder_indexes[0]].text == placeholder
        and posixpath.basename(template[0].text) in _MULTI_FILE_PROGRAMS
    ):
        _add_command_without_stdin(
            context,
            [*template[: placeholder_indexes[0]], *items, *template[placeholder_indexes[0] + 1 :]],
        )
    else:
        for item in _limit_items(items):
            _add_command_without_stdin(
                context,
                [_substitute_placeholder(argument, placeholder, item) for argument in template],
            )


def _read_input_items(context: CommandContext, splits_lines: bool) -> list[AbstractString]:
    input_text = (
        context.read_content(context.args.list_values("-a")[-1])
        if context.args.has_option("-a")
        else context.command.stdin or AbstractString()
    )
    delimiter = (
        "\0"
        if context.args.has_option("-0")
        else decode_escapes(context.args.find_option_text("-d") or "")
    )
    if delimiter or splits_lines:
        # A statically resolved listing may use newlines where the actual output uses NUL.
        texts = input_text.text.replace(delimiter or "\n", "\n").split("\n")
    else:
        texts = [
            re.sub(r"""\\(.)|["']""", r"\1", item)
            for item in _ITEM_PATTERN.findall(input_text.text)
        ]
    return [AbstractString(text, input_text.sources) for text in texts if text] or [
        AbstractString(NO_MATCH, input_text.sources)
    ]


def describe_xargs(context: CommandContext) -> None:
    template = context.operands or [AbstractString("echo")]
    placeholder = context.args.find_option_text("-I", "-i", "-J")
    items = _read_input_items(context, splits_lines=placeholder is not None)
    if placeholder is not None:
        add_command_per_item(context, template, items, placeholder or "{}")
    elif context.args.find_option_text("-n", "-L") == "1":
        add_command_per_item(context, [*template, AbstractString("\0")], items, "\0")
    else:
        _add_command_without_stdin(context, [*template, *items])


def describe_parallel(context: CommandContext) -> None:
    template = list(
        takewhile(lambda argument: not argument.text.startswith(":::"), context.operands)
    )
    inline_items = [
        argument
        for argument in context.operands[len(template) :]
        if not argument.text.startswith(":::")
    ]
    line = join_strings(template)
    if template and not re.search(r"\{[./]*\}", line.text):
        line = join_strings([line, AbstractString("{}")])
    for item in _limit_items(inline_items or _read_input_items(context, splits_lines=True)):
        context.add_shell_code(
            _substitute_placeholder(
                line, "{}", AbstractString(shlex.quote(item.text), item.sources)
            )
            if template
            else item
        )
