"""Handlers for the forms of rm and chmod that a table cannot describe precisely."""

import posixpath
import re

from harnessd.model.effects import ChangeMode, Delete, Selection
from harnessd.model.values import EMPTY, UNKNOWN
from harnessd.programs.context import ALL_FILES, CommandContext


def describe_recursive_rm(context: CommandContext) -> None:
    context.stdout = EMPTY
    for name in filter(None, context.args.operand_texts):
        path = context.resolve_path(name)
        # With a trailing slash, rm empties the directory that the symlink points to.
        follows_link = (
            name.endswith(("/", "/.")) and context.get_kind(path, follow_links=False) == "link"
        )
        context.add_parts(Delete(path + "/" * follows_link, ALL_FILES))


def describe_rimraf(context: CommandContext) -> None:
    """Describe a deletion tool such as rimraf, which expands globs itself."""
    for name in filter(None, context.args.operand_texts):
        path = context.resolve_path(name)
        wildcard_match = re.search(r"[*?]", path)
        if wildcard_match and UNKNOWN not in path:
            directory = posixpath.dirname(path[: wildcard_match.start()])
            context.add_parts(
                Delete(
                    directory,
                    Selection(
                        include=(path[len(directory) :],),
                        includes_hidden="/." in name or name[0] == ".",
                    ),
                )
            )
        else:
            context.add_parts(Delete(path, ALL_FILES))


def describe_chmod(context: CommandContext) -> None:
    """Describe chmod, chown and chgrp.

    The first operand is the mode or owner, unless that was parsed as an option (`chmod -x`) or
    comes from `--reference`.
    """
    context.stdout = EMPTY
    is_mode_option = context.name == "chmod" and context.args.has_option(
        "-r", "-w", "-x", "-X", "-s", "-t"
    )
    names = context.args.operand_texts[
        0 if is_mode_option or context.args.has_option("--reference") else 1 :
    ]
    context.add_parts(
        *(
            ChangeMode(context.resolve_path(name), context.args.has_option("-R"))
            for name in names
            if name
        )
    )
