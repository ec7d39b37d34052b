"""Resolves the package scripts that npm, pnpm, Yarn or Bun runs, and the packages they run in."""

import posixpath
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from itertools import islice

from harnessd.model.analysis import Command, ResultPart
from harnessd.model.filesystem import FileSystem
from harnessd.model.values import AbstractString
from harnessd.programs.context import CommandContext
from harnessd.programs.option_parser import OptionParser, ParsedArguments
from harnessd.programs.task_runners.make import read_project_text
from harnessd.programs.task_runners.package_json import (
    NpmPackage,
    load_nearest_package,
    load_package,
)
from harnessd.support.paths import iter_ancestors

MAX_WORKSPACES = 60
_SHARED_OPTIONS = (
    "-C|--prefix|--dir|--cwd= --loglevel= --registry= --cache= --tag= --otp= --access= "
    "--omit= --reporter= --env-file="
)
_OPTIONS = {
    "npm": OptionParser(
        f"{_SHARED_OPTIONS} --filter|-w|--workspace= -r|--workspaces|-ws -g|--global "
        "--script-shell= -m|--message="
    ),
    "bun": OptionParser(
        f"{_SHARED_OPTIONS} --filter|-F= -r|--workspaces -g|--global -e|--eval= -p|--print= "
        "--preload="
    ),
    "pnpm": OptionParser(
        f"{_SHARED_OPTIONS} --filter|-F= -r|--recursive -g|--global -w|--workspace-root "
        "--workspace-concurrency="
    ),
}
_RUN_SUBCOMMANDS = {"run", "run-script", "rum", "urn"}
_SHORTCUTS = {
    "t": "test",
    "tst": "test",
    "test": "test",
    "start": "start",
    "stop": "stop",
    "restart": "restart",
}
_INSTALL_SCRIPTS = ("preinstall", "install", "postinstall", "prepare")
_PACK_SCRIPTS = ("prepack", "prepare", "postpack")
_LIFECYCLE_SCRIPTS = {
    **dict.fromkeys(("install", "i", "ci", "clean-install"), _INSTALL_SCRIPTS),
    "pack": _PACK_SCRIPTS,
    "publish": ("prepublishOnly", *_PACK_SCRIPTS, "publish", "postpublish"),
    "version": ("preversion", "version", "postversion"),
}
# A package manager's built-in command takes precedence over a script of the same name.
_BUILTIN_SUBCOMMANDS = {
    "add",
    "remove",
    "exec",
    "dlx",
    "x",
    "update",
    "upgrade",
    "link",
    "init",
    "create",
    "audit",
    "why",
    "config",
}
_BUN_BUILTIN_SUBCOMMANDS = {"test", "build"}
_YAML_LIST_ITEM_PATTERN = re.compile(r"""^\s*-\s*['"]?([^'"#\s]+)""", re.MULTILINE)


def list_package_script_parts(command: Command, filesystem: FileSystem) -> list[ResultPart]:
    """Return the scripts and nested commands that the package manager `command` would run."""
    context = CommandContext(command, filesystem)
    manager = context.name.partition("@")[0]
    options = _OPTIONS.get(manager, _OPTIONS["pnpm"])
    args = (
        options.parse_argv(command.argv[1:])
        if manager == "npm"
        else _parse_leading_options(options, command.argv[1:])
    )
    context.cwd = context.resolve_path(args.find_option_text("-C") or ".")
    if manager == "bun" and args.has_option("-e", "-p"):
        context.add_command(
            [
                AbstractString("node"),
                AbstractString("-p" if args.has_option("-p") else "-e"),
                *args.list_values("-e", "-p"),
            ]
        )
        return context.parts
    for package in _list_selected_packages(context, args):
        context.add_parts(*_list_script_parts(context, package, manager, args))
    operands = args.operands[args.operand_texts[:1] == ["run"] :]
    if (
        manager == "bun"
        and not context.parts
        and operands
        and re.search(r"\.[cm]?[jt]sx?$", operands[0].text)
    ):
        context.add_command([AbstractString("node"), *operands])
    return context.parts


def _parse_leading_options(
    options: OptionParser, argv: tuple[AbstractString, ...]
) -> ParsedArguments:
    """Parse the options in `argv` up to the script name.

    In every package manager except npm, later arguments belong to the script.
    """
    args = options.parse_argv(argv, stop_after_operands=1)
    if args.operand_texts[:1] == ["workspace"] and len(args.operands) > 2:
        return _parse_leading_options(options, (AbstractString("--filter"), *args.operands[1:]))
    if args.operand_texts[:1] == ["workspaces"] and "run" in args.operand_texts:
        return _parse_leading_options(
            options, (AbstractString("-r"), *args.operands[args.operand_texts.index("run") :])
        )
    if args.operands and args.operand_texts[0] in (*_RUN_SUBCOMMANDS, *_LIFECYCLE_SCRIPTS):
        rest = options.parse_argv(
            args.operands[1:],
            stop_after_operands=1 if args.operand_texts[0] in _RUN_SUBCOMMANDS else None,
        )
        args.flags += rest.flags
        args.operands[1:] = rest.operands
    return args


def _list_script_parts(
    context: CommandContext, package: NpmPackage, manager: str, args: ParsedArguments
) -> list[ResultPart]:
    verb, *rest = args.operands or [AbstractString("install" if manager == "yarn" else "")]
    name = verb.text
    if name in _LIFECYCLE_SCRIPTS:
        is_skipped = args.has_option("--ignore-scripts", "-g") or (name == "version" and not rest)
        is_skipped |= _LIFECYCLE_SCRIPTS[name] is _INSTALL_SCRIPTS and (
            bool(rest) or args.has_option("--dry-run")
        )
        return (
            []
            if is_skipped
            else [
                code
                for script_name in _LIFECYCLE_SCRIPTS[name]
                for code in package.build_script_code(context, script_name)
            ]
        )
    if name in _RUN_SUBCOMMANDS and rest:
        name, rest = rest[0].text, rest[1:]
    elif (
        name in _BUILTIN_SUBCOMMANDS
        or (manager == "bun" and name in _BUN_BUILTIN_SUBCOMMANDS)
        or (manager == "npm" and name not in _SHORTCUTS)
    ):
        return []
    else:
        name = _SHORTCUTS.get(name, name)
    rest = rest[1:] if rest and rest[0].text == "--" else rest
    return [
        *(
            package.build_script_code
            if args.has_option("--ignore-scripts")
            else package.build_code_with_hooks
        )(context, name, rest)
    ]


def _list_selected_packages(context: CommandContext, args: ParsedArguments) -> list[NpmPackage]:
    filters = [
        text.strip(".^{}").strip("/") or "*"
        for text in args.list_option_texts("--filter")
        if not text.startswith("!")
    ]
    if not filters and not args.has_option("-r", "--workspace-root"):
        return list(filter(None, [load_nearest_package(context)]))
    for directory in iter_ancestors(context.cwd):
        if patterns := _list_workspace_patterns(context, directory):
            if not filters and args.has_option("--workspace-root"):
                return list(filter(None, [load_package(context, directory)]))
            members = islice(
                (
                    member
                    for pattern in patterns
                    for member in _iter_workspace_directories(context, directory, pattern)
                ),
                MAX_WORKSPACES,
            )
            packages = filter(None, (load_package(context, member) for member in members))
            return [
                package
                for package in packages
                if not filters or _matches_filters(package, directory, filters)
            ]
    return []


def _matches_filters(package: NpmPackage, root: str, filters: list[str]) -> bool:
    name = str(package.fields.get("name"))
    names = (name, name.rpartition("/")[2], posixpath.relpath(package.directory, root))
    return any(
        fnmatchcase(candidate, pattern) or candidate.startswith(f"{pattern}/")
        for candidate in names
        for pattern in filters
    )


def _list_workspace_patterns(context: CommandContext, directory: str) -> list[str]:
    package = load_package(context, directory)
    workspaces = package.fields.get("workspaces") if package else None
    workspaces = workspaces.get("packages") if isinstance(workspaces, dict) else workspaces
    if isinstance(workspaces, list):
        return [pattern for pattern in workspaces if isinstance(pattern, str)]
    return _YAML_LIST_ITEM_PATTERN.findall(
        read_project_text(context, posixpath.join(directory, "pnpm-workspace.yaml")) or ""
    )


def _iter_workspace_directories(
    context: CommandContext, directory: str, pattern: str
) -> Iterator[str]:
    first_component, _, rest = posixpath.normpath(pattern).partition("/")
    for name in context.filesystem.list_names(directory):
        if name != "node_modules" and fnmatchcase(name, first_component):
            child_path = posixpath.join(directory, name)
            yield from (
                _iter_workspace_directories(context, child_path, rest) if rest else [child_path]
            )
