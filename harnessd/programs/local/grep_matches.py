"""Resolves the file names that `grep -l` would print, for the command that consumes them."""

import re
from collections.abc import Iterator
from itertools import islice

from harnessd.model.effects import Selection
from harnessd.model.filesystem import LimitExceededError
from harnessd.model.values import UNKNOWN, AbstractString
from harnessd.programs.context import CommandContext
from harnessd.programs.local.regex_translation import is_cheap_regex

_MAX_FILES = 1000
_MAX_LINE_LENGTH = 300


def iter_matching_files(
    context: CommandContext,
    operands: list[AbstractString],
    selection: Selection | None,
    expressions: tuple[str, ...] | None,
) -> Iterator[str]:
    """Yield the path of each file under `operands` that may match `expressions`.

    If `expressions` is None, every file matches. `selection` filters the files in a directory.
    Files beyond `_MAX_FILES` are represented by one path with an `UNKNOWN` basename.
    """
    compiled_patterns = (
        [re.compile(expression) for expression in expressions]
        if expressions and all(map(is_cheap_regex, expressions))
        else None
    )
    for operand in operands:
        root = context.resolve_path(operand.text)
        if not operand.is_known or context.get_kind(root) != "directory":
            yield from [operand.text] * _can_match_file(context, root, compiled_patterns)
        elif selection:
            try:
                paths = list(islice(context.filesystem.iter_files(root, selection), _MAX_FILES + 1))
            except LimitExceededError:
                paths = [f"{root}/{UNKNOWN}"]
            paths[_MAX_FILES:] = [f"{root}/{UNKNOWN}"] * (len(paths) > _MAX_FILES)
            searched_paths = (
                path
                for path in paths
                if selection.follows_links or context.get_kind(path, follow_links=False) != "link"
            )
            yield from (
                operand.text.rstrip("/") + path[len(root) :]
                for path in searched_paths
                if _can_match_file(context, path, compiled_patterns)
            )


def _can_match_file(
    context: CommandContext, path: str, expressions: list[re.Pattern[str]] | None
) -> bool:
    if not expressions or UNKNOWN in path or context.command.is_remote:
        return True
    content = context.filesystem.read_unmasked_content(path)
    if content is None or not content.is_known:
        return content is not None and "/.git/" not in path  # large files in .git are compressed
    lines = content.text.splitlines()
    for pattern in expressions:
        has_quantifier = re.search("[*+{]", pattern.pattern)
        if any(
            (has_quantifier and len(line) > _MAX_LINE_LENGTH) or pattern.search(line)
            for line in lines
        ):
            return True
    return False
