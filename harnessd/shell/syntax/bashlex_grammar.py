"""Parse skeletons with bashlex, a port of bash's grammar.

A skeleton is shell text in which `c` replaces each command and `w` each other word, such as
`if c ; then c ; fi`. bashlex never receives source text, because it silently drops or invents
commands around quotes, heredocs, redirects and line breaks.
"""

from functools import lru_cache
from typing import Any, NamedTuple

# Importing bashlex builds its parser tables.
lazy import bashlex
lazy from bashlex.errors import ParsingError

from harnessd.shell.syntax.nodes import ShellSyntaxError


class SkeletonNode(NamedTuple):
    """A node of the parse tree of a skeleton."""

    # `c`, `list`, `|`, `function`, a list operator, or the token that opens a compound command.
    kind: str
    children: tuple[SkeletonNode, ...] = ()


_COMMAND = SkeletonNode("c")


@lru_cache(maxsize=512)
def parse_skeleton(skeleton: str) -> SkeletonNode:
    """Return the parse tree of `skeleton`, or raise ShellSyntaxError.

    Thread-safe: bashlex copies its parser for each call.
    """
    try:
        return _convert_bashlex_node(bashlex.parsesingle(skeleton))
    # bashlex raises the last two for syntax that it does not support.
    except (ParsingError, NotImplementedError, AssertionError) as error:
        raise ShellSyntaxError("a command or keyword is missing or unexpected") from error


def _convert_bashlex_node(node: Any) -> SkeletonNode:
    match node.kind:
        case "command" if [part.word for part in node.parts] == ["c"]:
            return _COMMAND
        case "operator":
            return SkeletonNode(node.op)
        case "list":
            return SkeletonNode("list", _convert_child_nodes(node.parts))
        case "pipeline":
            return SkeletonNode("|", _convert_child_nodes(node.parts))
        case "function":
            return SkeletonNode("function", (_convert_bashlex_node(node.body),))
        case "compound" if node.list[0].kind == "reservedword":
            return SkeletonNode(node.list[0].word, _convert_child_nodes(node.list))
        case "compound":
            return SkeletonNode(node.list[0].kind, _convert_child_nodes(node.list[0].parts))
    raise ShellSyntaxError(f"unsupported bashlex node kind {node.kind!r}")


def _convert_child_nodes(parts: list[Any]) -> tuple[SkeletonNode, ...]:
    """Convert the commands and list operators among the bashlex nodes `parts`."""
    children: list[SkeletonNode] = []
    for part in parts:
        # bashlex stores each `elif` after the first as a nested list in a reserved word node.
        if part.kind == "reservedword" and isinstance(part.word, list):
            children += _convert_child_nodes(part.word)
        elif part.kind not in ("reservedword", "word", "pipe"):
            children.append(_convert_bashlex_node(part))
    return tuple(children)
