"""Handlers for archivers and compressors."""

import posixpath
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from harnessd.model.effects import Copy, Delete, Read, Selection
from harnessd.model.values import UNKNOWN, AbstractString, TaintSource
from harnessd.programs.context import ALL_FILES, STANDARD_OUTPUT, CommandContext

_SUFFIX_BY_PROGRAM_INITIAL = {"b": ".bz2", "x": ".xz", "z": ".zst", "l": ".lz4"}


def build_exclude_selection(patterns: Sequence[str], operand: str) -> Selection:
    """Convert exclude `patterns` to a gitignore-style selection relative to `operand`.

    `operand` is a directory. `patterns` match paths as written on the command line, so a leading
    `operand` prefix is stripped.
    """
    prefix = posixpath.normpath(operand) + "/"
    relative_patterns = (pattern.removeprefix("./").removeprefix(prefix) for pattern in patterns)
    return Selection(
        exclude=tuple(
            re.sub(r"^\*(?=/)|^(?=\*[^*].*/)", lambda match: "**" if match[0] else "**/", pattern)
            for pattern in relative_patterns
        )
    )


def is_name_excluded(patterns: Sequence[str], name: str) -> bool:
    """Return whether `name` or its basename matches one of the glob `patterns`."""
    return any(
        fnmatchcase(candidate, pattern)
        for pattern in patterns
        for candidate in (name, posixpath.basename(name))
    )


def _record_archived_files(
    context: CommandContext,
    names: Sequence[str],
    excluded: Sequence[str],
    deletes_sources: bool,
    is_recursive: bool = True,
) -> None:
    for name in names:
        path = context.resolve_path(name)
        if not is_name_excluded(excluded, name):
            tree = (
                context.find_tree_selection(path, build_exclude_selection(excluded, name))
                if is_recursive
                else None
            )
            context.add_parts(Read(path, "archive", tree), *[Delete(path, tree)] * deletes_sources)


def _read_list_files(context: CommandContext, *options: str) -> list[str]:
    texts = (context.read_content(name).text for name in context.args.list_values(*options))
    return [line for text in texts for line in re.split("[\n\0]", text) if line]


def describe_tar(context: CommandContext) -> None:
    argv = list(context.command.argv[1:])
    # In the traditional syntax, each option letter takes its value from the following arguments.
    if argv and not argv[0].text.startswith("-"):
        letters, rest, argv = argv[0].text, iter(argv[1:]), []
        for letter in letters:
            argv += [
                AbstractString(f"-{letter}"),
                *(
                    [next(rest, AbstractString(""))]
                    if context.args.parser.is_value_option(f"-{letter}")
                    else []
                ),
            ]
        context.args = context.args.parser.parse_argv([*argv, *rest])
    args = context.args
    archive = args.find_option_text("-f") or "-"
    if args.has_option("-c", "-r", "-u", "-A", "--delete") and archive not in STANDARD_OUTPUT:
        context.record_write(archive, "replace" if args.has_option("-c") else "edit")
    excluded = [
        *args.list_option_texts("--exclude"),
        *_read_list_files(context, "-X"),
        *[".git"] * args.has_option("--exclude-vcs"),
    ]
    names = [*args.operand_texts, *_read_list_files(context, "-T")]
    archive_path = context.resolve_path(archive)
    if args.has_option("-O"):
        context.emit_sources(*context.list_sources([AbstractString(archive), *args.operands]))
    for directory in args.list_option_texts("-C"):
        context.cwd = context.resolve_path(directory)
    if args.has_option("-c", "-r", "-u"):
        _record_archived_files(
            context,
            names,
            excluded,
            args.has_option("--remove-files"),
            not args.has_option("--no-recursion"),
        )
    elif args.has_option("-x") and not args.has_option("-O"):
        _record_extraction(
            context, [] if args.has_option("-k", "--strip-components", "--transform") else names
        )
        strip_count = args.find_option_text("--strip-components") or "0"
        if (
            not names
            and strip_count.isdecimal()
            and not args.has_option("-k", "--keep-newer-files", "--transform", "--backup")
        ):
            _record_overwritten_files(context, archive_path, int(strip_count[:3]), excluded)


def describe_unzip(context: CommandContext) -> None:
    archive_path = (
        context.resolve_path(context.args.operand_texts[0]) if context.operands else UNKNOWN
    )
    context.cwd = context.resolve_path(context.args.find_option_text("-d") or ".")
    if (
        context.args.has_option("-o")
        and len(context.operands) == 1
        and not context.args.has_option("-j", "-n")
    ):
        _record_overwritten_files(context, archive_path, 0, ())
    _record_extraction(
        context,
        context.args.operand_texts[1:]
        if context.args.has_option("-o") and not context.args.has_option("-x", "-j")
        else [],
    )


def _record_overwritten_files(
    context: CommandContext, archive: str, strip_count: int, excluded: Sequence[str]
) -> None:
    if context.get_kind(archive) == "file" and context.get_kind(context.cwd) == "directory":
        for path in context.filesystem.list_overwritten_files(archive, context.cwd, strip_count):
            name = posixpath.relpath(path, context.cwd)
            if not any(
                is_name_excluded(excluded, part) for part in (name, f"./{name}", *name.split("/"))
            ):
                context.record_write(path, "replace")


def _record_extraction(context: CommandContext, members: Sequence[str]) -> None:
    """Record writes to the cwd and to `members`, the archive entries that the command names."""
    context.record_write(".", "directory")
    for member in members:
        context.record_write(
            member,
            "replace" if context.get_kind(context.resolve_path(member)) == "file" else "directory",
        )


def describe_zip(context: CommandContext) -> None:
    """Describe zip, where every argument from `-x` to the next option is an exclude pattern."""
    remaining_argv: list[AbstractString] = []
    excluded: list[str] = []
    is_in_exclude_list = False
    for argument in context.command.argv[1:]:
        if argument.text.startswith("-"):
            is_in_exclude_list = argument.text.startswith(("-x", "--exclude"))
        pattern = re.sub("^(-x|--exclude)=?", "", argument.text)
        excluded.append(pattern) if is_in_exclude_list else remaining_argv.append(argument)
    args = context.args.parser.parse_argv(remaining_argv)
    if args.operand_texts:
        archive, *names = args.operand_texts
        if archive != "-":
            context.record_write(
                archive if "." in archive or UNKNOWN in archive else f"{archive}.zip", "edit"
            )
        names += context.stdin.text.splitlines() if args.has_option("-@") else []
        if not args.has_option("-d"):
            _record_archived_files(
                context,
                names,
                list(filter(None, excluded)),
                args.has_option("-m"),
                args.has_option("-r"),
            )


def describe_7z(context: CommandContext) -> None:
    if context.operands:
        context.record_write(context.operands[0].text, "edit")
    excluded = [pattern.partition("!")[2] for pattern in context.args.list_option_texts("-x")]
    _record_archived_files(
        context,
        [name.text for name in context.operands[1:]] or ["."],
        excluded,
        context.args.has_option("-sdel"),
    )


def describe_compressor(context: CommandContext) -> None:
    """Record the effects of a compressor such as gzip, in either direction.

    By default, each input file is replaced with its compressed or decompressed version.
    """
    args = context.args
    is_decompressing = args.has_option("-d") or "un" in context.name
    if args.has_option("-c") or not context.operands or args.operand_texts == ["-"]:
        context.emit_sources(
            *context.list_sources(context.operands),
            *[TaintSource("decoder", context.name)] * is_decompressing,
        )
        return
    keeps_input = args.has_option("-k") or (
        re.search("zstd|lz4|brotli", context.name) is not None and not args.has_option("--rm")
    )
    for name in args.operand_texts:
        path = context.resolve_path(name)
        if context.get_kind(path) == "directory":
            context.add_parts(Read(path, "archive", ALL_FILES))
            context.record_write(name, "edit")
            continue
        output_name = (
            posixpath.splitext(name)[0]
            if is_decompressing
            else name + _SUFFIX_BY_PROGRAM_INITIAL.get(context.name[0], ".gz")
        )
        context.add_parts(
            Copy(
                path,
                context.resolve_path(args.find_option_text("-o") or output_name),
                is_move=not keeps_input,
                can_overwrite=args.has_option("-f"),
            )
        )


def describe_file_list_archiver(context: CommandContext) -> None:
    """Describe an archiver that takes its file names from the operands or from stdin."""
    _record_archived_files(
        context,
        context.args.operand_texts or context.stdin.text.splitlines(),
        (),
        deletes_sources=False,
        is_recursive=bool(context.operands),
    )
