"""Handlers for find and fd, which resolve the matching files and the actions on them."""

import posixpath
import re
from collections import deque
from itertools import islice, takewhile

from harnessd.model.effects import Delete, Selection
from harnessd.model.filesystem import LimitExceededError
from harnessd.model.values import UNKNOWN, AbstractString
from harnessd.programs.context import ALL_FILES, CommandContext
from harnessd.programs.local.find_expression import FindAction, FindEntry, FindExpression
from harnessd.programs.local.regex_translation import is_cheap_regex, translate_regex
from harnessd.programs.local.xargs import NO_MATCH, add_command_per_item, should_resolve_file_names

_MAX_ENTRIES = 40_000
# Most files of a project are in a few generated directories, for which a sample is sufficient.
_GENERATED_DIRECTORY_PATTERN = re.compile(
    r"/(node_modules|\.?venv|site-packages|\.tox|\.next|target|\.\w*cache|\.git/objects/\w\w)$"
)
_MAX_GENERATED_ENTRIES = 300
_RECURSIVE_PROGRAMS = ("rm", "chmod", "chown", "chgrp")


def describe_find(context: CommandContext) -> None:
    argv = list(context.command.argv[1:])
    options = list(
        takewhile(lambda argument: re.fullmatch(r"-([HLPEXsx]+|O\d)", argument.text), argv)
    )
    start_points = list(
        takewhile(
            lambda argument: not argument.text.startswith(("-", "(", "!")), argv[len(options) :]
        )
    )
    expression = FindExpression(context, argv[len(options) + len(start_points) :])
    roots = [start_point.text for start_point in start_points] or ["."]
    actions = expression.actions
    if (
        not expression.is_selective
        and len(actions) == 1
        and _try_record_recursive_action(context, actions[0], start_points or [AbstractString(".")])
    ):
        return
    if any(_should_resolve_names(context, action) for action in actions):
        follow_links = any(argument.text in ("-L", "-follow") for argument in argv)
        for root in roots:
            _collect_matches_under_root(context, root, expression, follow_links)
    for action in actions:
        _record_action(context, action, roots)


def _try_record_recursive_action(
    context: CommandContext, action: FindAction, roots: list[AbstractString]
) -> bool:
    """Record `action` as one recursive operation on `roots`; return True if recorded.

    This applies to `-delete` and to `_RECURSIVE_PROGRAMS`, and avoids a directory traversal.
    """
    if action.verb == "-delete":
        context.add_parts(*(Delete(context.resolve_path(root.text), ALL_FILES) for root in roots))
        return True
    argv = action.argv
    if (
        len(argv) > 1
        and posixpath.basename(argv[0].text) in _RECURSIVE_PROGRAMS
        and argv[-1].text == "{}"
    ):
        context.add_command([argv[0], AbstractString("-R"), *argv[1:-1], *roots])
        return True
    return False


def _should_resolve_names(context: CommandContext, action: FindAction) -> bool:
    if action.verb.startswith(("-exec", "-ok")):
        return context.command.is_output_consumed or should_resolve_file_names(action.argv)
    return action.verb == "-delete" or (
        context.command.is_output_consumed and action.verb in ("-print", "-print0")
    )


def _collect_matches_under_root(
    context: CommandContext, root: str, expression: FindExpression, follow_links: bool
) -> None:
    path = context.resolve_path(root)
    if (
        UNKNOWN in path
        or context.command.is_remote
        or not _evaluate_expression_on_tree(context, root, expression, follow_links)
    ):
        # Files that were not visited are represented by their name patterns.
        for action in expression.actions:
            if action.verb == "-delete" and expression.matches_only_empty:
                continue
            if action.verb == "-delete" and expression.globs and UNKNOWN not in path:
                context.add_parts(Delete(path, Selection(include=tuple(expression.globs))))
            else:
                partial_names = (
                    re.sub(r"(\*|\?|\[[^\]]*\])+", UNKNOWN, glob)
                    for glob in expression.globs or ["*"]
                )
                action.matched_names += [
                    posixpath.join(root, *[UNKNOWN] * (name[:1] != UNKNOWN), name)
                    for name in partial_names
                ]


def _evaluate_expression_on_tree(
    context: CommandContext, root: str, expression: FindExpression, follow_links: bool
) -> bool:
    """Evaluate `expression` on the entries under `root`; return False if truncated.

    The traversal is breadth-first, so truncation at `_MAX_ENTRIES` still covers the top levels.
    Generated directories are limited by `_MAX_GENERATED_ENTRIES`, which does not affect the return
    value.
    """
    queue: deque[tuple[str, str, int]] = deque([(root, context.resolve_path(root), 0)])
    generated_queue: deque[tuple[str, str, int]] = deque()
    for pending, max_entries in ((queue, _MAX_ENTRIES), (generated_queue, _MAX_GENERATED_ENTRIES)):
        for remaining_count in range(max_entries, 0, -1):
            if not pending:
                break
            name, path, depth = pending.popleft()
            entry = FindEntry(
                name, path, context.filesystem.get_kind(path, follow_links or name.endswith("/"))
            )
            if entry.kind != "missing" and depth >= expression.depths["-mindepth"]:
                expression.predicate(entry, True)
            if (
                entry.kind == "directory"
                and not entry.is_pruned
                and depth < expression.depths["-maxdepth"]
            ):
                target_queue = (
                    generated_queue if _GENERATED_DIRECTORY_PATTERN.search(path) else pending
                )
                # Entries beyond the limit would never be visited.
                if len(target_queue) >= (
                    remaining_count if target_queue is pending else _MAX_GENERATED_ENTRIES
                ):
                    continue
                name, path = name.rstrip("/"), path.rstrip("/")
                target_queue += [
                    (f"{name}/{child_name}", f"{path}/{child_name}", depth + 1)
                    for child_name in context.filesystem.list_names(entry.path)
                ]
    return not queue


def _record_action(context: CommandContext, action: FindAction, roots: list[str]) -> None:
    if action.verb == "-delete":
        # `-delete` removes only empty directories, which loses no data.
        paths = [
            path
            for path in map(context.resolve_path, action.matched_names)
            if context.get_kind(path, follow_links=False) != "directory"
        ]
        placeholder_paths = [context.resolve_path(posixpath.join(root, NO_MATCH)) for root in roots]
        context.add_parts(*map(Delete, paths or placeholder_paths))
    elif action.verb.startswith(("-exec", "-ok")):
        names = action.matched_names or [posixpath.join(root, NO_MATCH) for root in roots]
        add_command_per_item(context, action.argv, [AbstractString(name) for name in names], "{}")
    elif action.verb.startswith("-f"):
        context.record_write(action.argv[0].text, "replace")
    elif action.verb in ("-print", "-print0") and context.command.is_output_consumed:
        context.stdout = AbstractString(
            "".join(
                name + ("\0" if action.verb == "-print0" else "\n") for name in action.matched_names
            )
        )


def describe_fd(context: CommandContext) -> None:
    argv = context.command.argv[1:]
    fd_argv = list(
        takewhile(
            lambda argument: argument.text not in ("-x", "--exec", "-X", "--exec-batch"), argv
        )
    )
    template = [argument for argument in argv[len(fd_argv) + 1 :] if argument.text != ";"]
    context.args = context.args.parser.parse_argv(fd_argv)
    if not (template or context.command.is_output_consumed):
        return
    roots = [*context.args.operand_texts[1:], *context.args.list_option_texts("--search-path")] or [
        "."
    ]
    names = [name for root in roots for name in _list_fd_matches(context, root)]
    if template:
        template += (
            [] if any("{" in argument.text for argument in template) else [AbstractString("{}")]
        )
        add_command_per_item(
            context,
            template,
            [AbstractString(name) for name in names or [f"{roots[0]}/{NO_MATCH}"]],
            "{}",
        )
    else:
        context.stdout = AbstractString(
            "".join(name + ("\0" if context.args.has_option("-0") else "\n") for name in names)
        )


def _list_fd_matches(context: CommandContext, root: str) -> list[str]:
    args, directory = context.args, context.resolve_path(root)
    pattern, kinds = (
        args.operand_texts[0] if args.operand_texts else "",
        {kind[:1] for kind in args.list_option_texts("-t")},
    )
    selection = Selection(
        include=(pattern,)
        if args.has_option("-g")
        else tuple(f"*.{extension.lstrip('.')}" for extension in args.list_option_texts("-e")),
        exclude=tuple(args.list_option_texts("-E")),
        includes_hidden=args.has_option("-H", "-u"),
        includes_ignored=args.has_option("-I", "-u"),
    )
    try:
        files = (
            list(islice(context.filesystem.iter_files(directory, selection), _MAX_ENTRIES))
            if context.get_kind(directory) == "directory"
            else []
        )
    except LimitExceededError:
        return [f"{root}/{UNKNOWN}"]
    if len(files) == _MAX_ENTRIES or UNKNOWN in directory:
        return [f"{root}/{UNKNOWN}"]
    names = [path[len(directory) :].lstrip("/") for path in files]
    parents = {name[: slash.start()] for name in names for slash in re.finditer("/", name)}
    includes_directories = "d" in kinds or not (kinds or selection.include)
    names = [*(sorted(parents) if includes_directories else ()), *(names if kinds != {"d"} else ())]
    expression = (
        None
        if args.has_option("-g")
        else translate_regex(pattern, "fixed" if args.has_option("-F") else "extended")
    )
    if expression and is_cheap_regex(expression):
        search_name = re.compile(
            expression, re.IGNORECASE if pattern.islower() or args.has_option("-i") else 0
        ).search
        names = [
            name
            for name in names
            if search_name(
                f"{directory}/{name}" if args.has_option("-p") else posixpath.basename(name)
            )
        ]
    return [posixpath.join(root, name) for name in names]
