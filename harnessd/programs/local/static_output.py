"""Handlers for programs whose stdout can be resolved statically from their arguments."""

import posixpath
import re
from itertools import count

from harnessd.model.analysis import Command, CommandResult
from harnessd.model.filesystem import FileSystem
from harnessd.model.values import UNKNOWN, AbstractString, collect_sources, join_strings
from harnessd.programs.context import CommandContext

_MAX_OUTPUT_LENGTH = 1_000_000
_MAX_SEQUENCE_LENGTH = 50
_ESCAPE_PATTERN = re.compile(r"\\(x[0-9a-fA-F]{1,2}|0?[0-7]{1,3}|.)", re.DOTALL)
_ESCAPES = {
    "n": "\n",
    "t": "\t",
    "r": "\r",
    "a": "\a",
    "b": "\b",
    "e": "\x1b",
    "f": "\f",
    "v": "\v",
    "\\": "\\",
}
_DIRECTIVE_PATTERN = re.compile(r"(%[-+ #0]*\d*(?:\.\d+)?[a-zA-Z%])")


def decode_escapes(text: str) -> str:
    def decode_match(match: re.Match[str]) -> str:
        code = match[1]
        if code[0] in "01234567":
            return chr(int(code, 8))
        return chr(int(code[1:], 16)) if len(code) > 1 else _ESCAPES.get(code, match[0])

    return _ESCAPE_PATTERN.sub(decode_match, text)


def generalize_texts(texts: list[str]) -> str:
    """Return the common prefix and suffix of the nonempty list `texts`, joined by `UNKNOWN`."""
    prefix = _get_common_prefix(texts)
    suffix = _get_common_prefix([text[len(prefix) :][::-1] for text in texts])[::-1]
    return prefix + UNKNOWN + suffix


def _get_common_prefix(texts: list[str]) -> str:
    lowest, highest = min(texts), max(texts)
    return next(
        (lowest[:index] for index, character in enumerate(lowest) if character != highest[index]),
        lowest,
    )


def emit_lines(context: CommandContext, lines: list[str], end: str = "\n") -> None:
    context.stdout = AbstractString(
        "".join(line + end for line in lines), collect_sources(context.operands)
    )


def describe_echo(command: Command, _: FileSystem) -> CommandResult:
    argv = command.argv[1:]
    start = next(
        (
            index
            for index, argument in enumerate(argv)
            if not re.fullmatch("-[neE]+", argument.text)
        ),
        len(argv),
    )
    flags, message = join_strings(argv[:start]).text, join_strings(argv[start:])
    text = decode_escapes(message.text) if "e" in flags else message.text
    return CommandResult(stdout=AbstractString(text + "\n" * ("n" not in flags), message.sources))


def describe_printf(context: CommandContext) -> None:
    if not context.operands or context.args.has_option("-v"):
        return emit_lines(context, [])
    template, *values = context.args.operand_texts
    pieces = _DIRECTIVE_PATTERN.split(template)
    directive_count = sum(piece != "%%" for piece in pieces[1::2])
    repeat_count = max(1, -(-len(values) // directive_count)) if directive_count else 1
    if repeat_count * len(template) > _MAX_OUTPUT_LENGTH:
        return emit_lines(context, [UNKNOWN], end="")
    remaining = iter(values)
    formatted_pieces = [
        decode_escapes(piece)
        if index % 2 == 0
        else "%"
        if piece == "%%"
        else _format_directive(piece, next(remaining, ""))
        for _ in range(repeat_count)
        for index, piece in enumerate(pieces)
    ]
    return emit_lines(context, formatted_pieces, end="")


def _format_directive(directive: str, value: str) -> str:
    return (
        decode_escapes(value)
        if directive == "%b"
        else value
        if directive in ("%s", "%d", "%i", "%q")
        else UNKNOWN
    )


def describe_pwd(context: CommandContext) -> None:
    emit_lines(context, [context.cwd])


def describe_mktemp(context: CommandContext) -> None:
    template = context.args.operand_texts[0] if context.operands else "tmp.XXXXXXXXXX"
    temp_directory = context.command.env.get(
        "TMPDIR", AbstractString(context.filesystem.paths.temp_directory)
    ).text
    is_in_temp_directory = not context.operands or context.args.has_option("-t", "-p", "--tmpdir")
    name = (
        posixpath.join(context.args.find_option_text("-p", "--tmpdir") or temp_directory, template)
        if is_in_temp_directory
        else template
    )
    # Each invocation gets a unique name, as it would at run time.
    name = next(
        candidate
        for counter in count()
        if context.get_kind(context.resolve_path(candidate := f"{name}{counter or ''}"))
        == "missing"
    )
    name += context.args.find_option_text("--suffix") or ""
    if not context.args.has_option("-u"):
        context.record_write(name, "directory" if context.args.has_option("-d") else "touch")
    emit_lines(context, [name])


def describe_dirname(context: CommandContext) -> None:
    parents = (
        posixpath.dirname(name.rstrip("/") or name) or "." for name in context.args.operand_texts
    )
    unresolved_flags = (UNKNOWN in posixpath.basename(name) for name in context.args.operand_texts)
    emit_lines(
        context,
        [
            UNKNOWN if is_unresolved else parent
            for parent, is_unresolved in zip(parents, unresolved_flags, strict=True)
        ],
    )


def describe_basename(context: CommandContext) -> None:
    names, suffix = context.args.operand_texts, context.args.find_option_text("-s") or ""
    if len(names) == 2 and not context.args.has_option("-a", "-s"):
        suffix = names.pop()
    emit_lines(
        context, [posixpath.basename(name.rstrip("/")).removesuffix(suffix) for name in names]
    )


def describe_realpath(context: CommandContext) -> None:
    """Emit the absolute path of each operand, or `UNKNOWN` for a symlink.

    With `--relative-to` or `--relative-base`, stdout stays unknown. Symlinks in parent directories
    are resolved later, by the code that uses the path.
    """
    if not context.args.has_option("--relative-to", "--relative-base"):
        paths = map(context.resolve_path, context.args.operand_texts)
        emit_lines(
            context,
            [
                UNKNOWN if context.get_kind(path, follow_links=False) == "link" else path
                for path in paths
            ],
        )


def describe_seq(context: CommandContext) -> None:
    if (
        context.args.flags
        or not context.operands
        or not all(re.fullmatch(r"\d{1,9}", argument) for argument in context.args.operand_texts)
    ):
        return
    *leading_numbers, last = map(int, context.args.operand_texts)
    first, step = [*leading_numbers, 1, 1][:2]
    if step and len(numbers := range(first, last + 1, step)) <= _MAX_SEQUENCE_LENGTH:
        emit_lines(context, [str(number) for number in numbers])


def describe_which(context: CommandContext) -> None:
    """Emit `/usr/local/bin/NAME` as the output of `which` for each operand NAME.

    The directory is a placeholder: the analysis needs only the program name and a path outside the
    project.
    """
    emit_lines(
        context, [posixpath.join("/usr/local/bin", name) for name in context.args.operand_texts]
    )


def describe_ls(context: CommandContext) -> None:
    if (
        context.args.has_option("-l", "-R", "-g", "-o", "-n", "-s", "-i")
        or context.command.is_remote
        or not context.command.is_output_consumed
    ):
        return
    lines: list[str] = []
    for name in context.args.operand_texts or ["."]:
        path = context.resolve_path(name)
        if UNKNOWN in path:
            lines.append(UNKNOWN)
        elif context.get_kind(path) == "directory" and not context.args.has_option("-d"):
            lines += [
                entry
                for entry in context.filesystem.list_names(path)
                if entry[0] != "." or context.args.has_option("-a", "-A")
            ]
        else:  # a missing file may be created by an earlier step
            lines.append(name)
    emit_lines(context, lines)
