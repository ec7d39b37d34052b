"""The handler for make, and helpers that the other task runners share."""

import posixpath
import re
from collections.abc import Iterator
from itertools import islice

from harnessd.model.analysis import Code
from harnessd.model.effects import PowerUse, UnknownEffect
from harnessd.model.values import EMPTY, UNKNOWN, AbstractString
from harnessd.programs.context import CommandContext
from harnessd.programs.task_runners.makefile_parser import Makefile, MakeRule

MAX_TARGETS = 100
_ASSIGNMENT_PATTERN = re.compile(r"([\w.-]+):?=(.*)", re.DOTALL)


def read_project_text(context: CommandContext, path: str) -> str | None:
    """Return the text of `path` with LF line endings, or None if it is unreadable.

    The file is read even for a remote command, since a container is assumed to hold a copy of the
    project.
    """
    content = None if UNKNOWN in path else context.filesystem.read_content(path)
    return content.text.removeprefix("\ufeff").replace("\r\n", "\n") if content else None


def split_assignments(argv: list[str]) -> tuple[dict[str, str], list[str]]:
    """Split `argv` into its `NAME=value` assignments and the remaining arguments."""
    matches = [_ASSIGNMENT_PATTERN.fullmatch(argument) for argument in argv]
    assignments = {match[1]: match[2] for match in matches if match}
    return assignments, [
        argument for argument, match in zip(argv, matches, strict=True) if not match
    ]


def record_tooling_power(context: CommandContext, goals: list[str]) -> None:
    """Record the power needed to run `goals`, and clear stdout.

    The power is `run.tests` if `goals` is nonempty and each contains `test` or `check`, otherwise
    `run.build`.
    """
    is_test_run = goals and all(re.search("test|check", goal) for goal in goals)
    context.add_parts(
        PowerUse("run.tests" if is_test_run else "run.build", f"run `{context.name}`")
    )
    context.stdout = EMPTY


def describe_make(context: CommandContext) -> None:
    """Add the recipes that the requested targets would run, prerequisites first."""
    for directory in context.args.list_option_texts("-C"):
        context.cwd = context.resolve_path(directory)
    overrides, goals = split_assignments(
        [argument for argument in context.args.operand_texts if not argument.isdigit()]
    )
    env = context.command.env | {name: AbstractString(value) for name, value in overrides.items()}
    inherited = {
        "HOME": context.filesystem.paths.home,
        "PWD": context.cwd,
        **context.filesystem.paths.config_variables,
    }
    inherited |= {name: value.text for name, value in env.items()}
    stdin_files = {posixpath.join(context.cwd, "-"): context.stdin.text}
    makefile = Makefile(
        context.cwd,
        lambda path: stdin_files.get(path) or read_project_text(context, path),
        inherited,
        overrides,
    )
    default_names = (
        name
        for name in ("GNUmakefile", "makefile", "Makefile")
        if read_project_text(context, context.resolve_path(name))
    )
    for name in context.args.list_option_texts("-f") or islice(default_names, 1):
        makefile.parse_file(name)
    record_tooling_power(context, goals)
    first_part_index = len(context.parts)
    visited_targets = (
        set()
        if context.args.has_option("-B")
        else _list_up_to_date_targets(context, makefile, goals)
    )
    for goal in goals or [makefile.variables.get(".DEFAULT_GOAL", makefile.first_goal)]:
        for target, file, lines in _iter_recipes(makefile, goal, visited_targets):
            for line in ["\n".join(lines)] if ".ONESHELL" in makefile.rules else lines:
                context.add_parts(
                    Code(
                        "shell",
                        AbstractString(line),
                        context.cwd,
                        (),
                        env,
                        None,
                        context.command.is_remote,
                        file,
                        target,
                    )
                )
    context.parts[first_part_index:first_part_index] = [
        Code(
            "shell",
            AbstractString(f"{{ {line}\n}} >/dev/null"),
            context.cwd,
            (),
            env,
            None,
            context.command.is_remote,
            makefile.files[0],
        )
        for line in makefile.shell_commands
    ]
    if not makefile.files:
        context.add_parts(UnknownEffect(context.name))


def _list_up_to_date_targets(
    context: CommandContext, makefile: Makefile, goals: list[str]
) -> set[str]:
    """Return the targets of `makefile` that exist as files and have no prerequisites.

    Make skips these targets as up to date, for example `.env: ; cp .env.example .env`. `goals` and
    `.PHONY` targets are excluded.
    """
    forced_targets = {*goals, *makefile.rules.get(".PHONY", MakeRule()).prerequisites}
    leaf_targets = [
        target
        for target, rule in makefile.rules.items()
        if not rule.prerequisites and target not in forced_targets
    ]
    return {
        target
        for target in leaf_targets[: MAX_TARGETS // 2]
        if context.get_kind(context.resolve_path(target)) == "file"
    }


def _iter_recipes(
    makefile: Makefile, target: str, visited_targets: set[str]
) -> Iterator[tuple[str, str, list[str]]]:
    if target in visited_targets or len(visited_targets) >= MAX_TARGETS or UNKNOWN in target:
        return
    rule, stem = _find_rule(makefile, target)
    if rule is None:
        return
    visited_targets.add(target)
    prerequisites = [name.replace("%", stem) for name in rule.prerequisites]
    for name in prerequisites:
        yield from _iter_recipes(makefile, name, visited_targets)
    # A file target is a build output that make regenerates, so overwriting it loses no data.
    target_value = (
        target if target in makefile.rules.get(".PHONY", MakeRule()).prerequisites else UNKNOWN
    )
    automatic_variables = {
        "@": target_value,
        "<": "".join(prerequisites[:1]),
        "^": " ".join(prerequisites),
        "*": stem,
    }
    lines = [
        line.lstrip("@-+ \t")
        for recipe_line in rule.recipe
        for line in makefile.expand_text(recipe_line, automatic_variables).split("\n")
    ]
    yield target, rule.file, [line for line in lines if line] or [":"]


def _find_rule(makefile: Makefile, target: str) -> tuple[MakeRule | None, str]:
    if target in makefile.rules:
        return makefile.rules[target], ""
    for pattern, rule in makefile.rules.items():
        prefix, percent, suffix = pattern.partition("%")
        if percent and prefix and target.startswith(prefix) and target.endswith(suffix):
            return rule, target.removeprefix(prefix).removesuffix(suffix)
    return None, ""
