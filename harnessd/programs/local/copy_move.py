"""Handlers for cp, mv, ln, install and rename."""

import posixpath
import re
from collections.abc import Iterator

from harnessd.model.effects import Copy, Link
from harnessd.model.values import EMPTY, UNKNOWN, AbstractString
from harnessd.programs.context import STANDARD_INPUT, STANDARD_OUTPUT, CommandContext
from harnessd.programs.local.regex_translation import is_cheap_regex, translate_regex

_SUBSTITUTION_PATTERN = re.compile(r"s/(?P<old>(?:\\.|[^/\\])*+)/(?P<new>[^/]*)/\w*")


def compute_target_path(
    context: CommandContext, source: str, target: str, is_target_directory: bool = False
) -> str:
    """Return the destination path for copying `source` to `target`.

    If `target` is a directory or `is_target_directory` is set, the basename of `source` is
    appended.
    """
    if (
        is_target_directory
        or target.endswith("/")
        or context.get_kind(context.resolve_path(target)) == "directory"
    ):
        name = posixpath.basename(source.rstrip("/"))
        return target if name in (".", "..") else posixpath.join(target, name)
    return target


def _iter_source_target_pairs(
    context: CommandContext, is_target_exact: bool = False
) -> Iterator[tuple[AbstractString, str]]:
    directory = context.args.find_option_text("--target-directory")
    sources = context.operands if directory else context.operands[:-1]
    for source in sources:
        target = directory or context.operands[-1].text
        is_exact = is_target_exact or context.args.has_option("--no-target-directory")
        yield (
            source,
            target
            if is_exact
            else compute_target_path(
                context, source.text, target, bool(directory) or len(sources) > 1
            ),
        )


def _should_preserve_target(context: CommandContext) -> bool:
    return (
        context.args.has_option("--no-clobber", "--backup")
        or context.args.find_option_text("--update") == "none"
    )


def describe_cp(context: CommandContext) -> None:
    context.stdout = EMPTY
    for source, target in _iter_source_target_pairs(context):
        path = context.resolve_path(source.text)
        if target in STANDARD_OUTPUT[1:]:
            context.emit_sources(*context.list_sources([source]))
        elif source.text == "/dev/null":
            context.record_write(target, "truncate")
        elif source.text in STANDARD_INPUT or path.startswith("/dev/fd/"):
            context.record_write(target, "replace", context.read_content(source))
        elif context.args.has_option("--symbolic-link"):
            context.add_parts(
                Link(context.resolve_path(target), path, context.args.has_option("-f"))
            )
        elif context.args.has_option("--recursive") or context.get_kind(path) != "directory":
            context.add_parts(
                Copy(
                    path,
                    context.resolve_path(target),
                    context.find_tree_selection(path),
                    can_overwrite=not _should_preserve_target(context),
                )
            )


def describe_mv(context: CommandContext) -> None:
    context.stdout = EMPTY
    for source, target in _iter_source_target_pairs(context):
        path = context.resolve_path(source.text)
        tree = (
            None
            if context.get_kind(path, follow_links=False) == "link"
            else context.find_tree_selection(path)
        )
        context.add_parts(
            Copy(
                path,
                context.resolve_path(target),
                tree,
                is_move=True,
                can_overwrite=not _should_preserve_target(context),
            )
        )


def describe_ln(context: CommandContext) -> None:
    context.stdout = EMPTY
    if len(context.operands) == 1 and not context.args.has_option("--target-directory"):
        context.operands = [*context.operands, AbstractString(".")]
    last_path = context.resolve_path(context.operands[-1].text) if context.operands else "/"
    for source, name in _iter_source_target_pairs(
        context,
        is_target_exact=context.args.has_option("-n")
        and context.get_kind(last_path, follow_links=False) == "link",
    ):
        path, can_overwrite = (
            context.resolve_path(name),
            context.args.has_option("-f") and not _should_preserve_target(context),
        )
        if not context.args.has_option("-s"):  # a hard link is the same content under a second name
            context.add_parts(
                Copy(context.resolve_path(source.text), path, can_overwrite=can_overwrite)
            )
        else:
            base_directory = "" if context.args.has_option("-r") else posixpath.dirname(path)
            target = (
                source.text
                if source.text.startswith("/")
                else posixpath.join(base_directory, source.text)
            )
            context.add_parts(Link(path, context.resolve_path(target), can_overwrite))


def describe_rename(context: CommandContext) -> None:
    """Record the file moves of `rename`, in Perl or util-linux syntax.

    The Perl version takes `s/old/new/`; the util-linux version takes `old new`.
    """
    expression, *names = context.args.operand_texts or [""]
    if substitution := _SUBSTITUTION_PATTERN.fullmatch(expression):
        pattern, replacement = translate_regex(substitution["old"], "extended"), substitution["new"]
    else:
        pattern, replacement = (
            re.escape(expression),
            names.pop(0) if names and "/" not in expression else UNKNOWN,
        )
    for name in names:
        is_resolvable = (
            pattern and is_cheap_regex(pattern) and not set(replacement) & {"$", "\\", UNKNOWN}
        )
        new_name = (
            re.sub(pattern, replacement, name, count=1)
            if pattern and is_resolvable
            else f"{name}.renamed"
        )
        if new_name != name:
            context.add_parts(
                Copy(
                    context.resolve_path(name),
                    context.resolve_path(new_name),
                    is_move=True,
                    can_overwrite=not substitution or context.args.has_option("-f"),
                )
            )
