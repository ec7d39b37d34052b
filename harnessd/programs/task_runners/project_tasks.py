"""Handlers for the tasks that a project defines for mise, Deno and Composer."""

import json
import posixpath
import re
import shlex
import tomllib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import pairwise
from typing import Any

from msgspec.structs import replace

from harnessd.model.analysis import ScriptFile
from harnessd.model.values import AbstractString
from harnessd.programs.context import CommandContext
from harnessd.programs.task_runners.package_json import add_package_script
from harnessd.support.paths import iter_ancestors

_MISE_FILES = ("mise.local.toml", "mise.toml", ".mise.toml", ".config/mise.toml")
_JSONC_TOKEN_PATTERN = re.compile(
    r"""("(?:[^"\\\n]|\\.)*+"?)|//.*|/\*(?s:.*?)(?:\*/|\Z)|,(?=\s*+[}\]])"""
)
_COMPOSER_HOOKS = {
    **dict.fromkeys(("install", "i"), "pre-install-cmd post-autoload-dump post-install-cmd"),
    **dict.fromkeys(
        ("update", "u", "require", "remove"), "pre-update-cmd post-autoload-dump post-update-cmd"
    ),
}
_MISE_TASK_DIRECTORIES = (
    "mise-tasks",
    ".mise-tasks",
    ".mise/tasks",
    ".config/mise/tasks",
    "mise/tasks",
)


def describe_mise_task(context: CommandContext) -> None:
    """Add the tasks that `mise run` names; `mise run a x ::: b` runs `a` and `b`."""
    names = [argument.text for argument in context.operands]
    for name in [*names[:1], *(name for previous, name in pairwise(names) if previous == ":::")]:
        for directory in _iter_search_directories(context):
            if _try_add_mise_task(context, directory, name, set()):
                break


def describe_composer_script(context: CommandContext) -> None:
    scripts = _read_config_table(
        context, context.resolve_path("composer.json"), json.loads, "scripts"
    )
    hooks = (
        _COMPOSER_HOOKS.get(context.args.operand_texts[0], "") if context.args.operand_texts else ""
    )
    pending, visited_names = (
        hooks.split() or [argument.text for argument in context.operands[:1]],
        set(),
    )
    while pending:
        if (name := pending.pop(0)) in visited_names:
            continue
        visited_names.add(name)
        for line in _list_strings(scripts.get(name)):
            if line.startswith("@") and line[1:] in scripts:
                pending.append(line[1:])
            else:
                _add_task_code(
                    context,
                    line.removeprefix("@"),
                    context.cwd,
                    context.resolve_path("composer.json"),
                    name,
                )


def describe_deno_task(context: CommandContext) -> None:
    """Add the named task from `deno.json`, falling back to a `package.json` script."""
    for file in (
        f"{directory}/{name}"
        for directory in _iter_search_directories(context)
        for name in ("deno.json", "deno.jsonc")
    ):
        tasks = _read_config_table(context, file, _parse_jsonc, "tasks")
        if context.operands and context.operands[0].text in tasks:
            pending = [context.operands[0].text]
            for name in pending:
                task = (
                    definition
                    if isinstance(definition := tasks.get(name), dict)
                    else {"command": definition}
                )
                pending += [
                    dependency
                    for dependency in _list_strings(task.get("dependencies"))
                    if dependency not in pending
                ]
                extra_arguments = [
                    shlex.quote(argument.text)
                    for argument in context.operands[1:]
                    if name == pending[0]
                ]
                for text in _list_strings(task.get("command")):
                    _add_task_code(
                        context,
                        " ".join([text, *extra_arguments]),
                        posixpath.dirname(file),
                        file,
                        name,
                    )
            return
    add_package_script(context, context.operands, fall_back_to_command=False)


def _parse_jsonc(text: str) -> Any:
    return json.loads(_JSONC_TOKEN_PATTERN.sub(lambda match: match[1] or "", text))


def _iter_search_directories(context: CommandContext) -> Iterator[str]:
    """Yield the cwd and, if it is inside the project, its ancestors up to the project root."""
    for directory in iter_ancestors(context.cwd):
        yield directory
        if not directory.startswith(context.filesystem.paths.root + "/"):
            return


def _try_add_mise_task(
    context: CommandContext, directory: str, name: str, visited_names: set[str]
) -> bool:
    """Add the mise task `name` and its dependencies from the config in `directory`.

    Return whether the task is defined in `directory`. If `name` is in `visited_names`, add nothing
    and return True.
    """
    if name in visited_names:
        return True
    visited_names.add(name)
    for file in (f"{directory}/{name}" for name in _MISE_FILES):
        if (
            task := _read_config_table(context, file, tomllib.loads, "tasks").get(name)
        ) is not None:
            task = task if isinstance(task, dict) else {"run": task}
            for dependency in (
                *_list_strings(task.get("depends")),
                *_list_strings(task.get("depends_post")),
            ):
                _try_add_mise_task(context, directory, dependency, visited_names)
            task_directory = context.resolve_path(
                posixpath.join(
                    directory,
                    "".join(_list_strings(task.get("dir"))).replace("{{cwd}}", context.cwd),
                )
            )
            for text in (
                *_list_strings(task.get("run")),
                *(f"./{script}" for script in _list_strings(task.get("file"))),
            ):
                if not text.startswith("#!") or text.partition("\n")[0].endswith("sh"):
                    _add_task_code(context, text, task_directory, file, name)
            return True
    for path in (
        f"{directory}/{tasks}/{name.replace(':', '/')}" for tasks in _MISE_TASK_DIRECTORIES
    ):
        if context.get_kind(path) == "file":
            context.add_parts(
                ScriptFile(
                    path,
                    replace(
                        context.build_code("shell", AbstractString()), cwd=directory, script=name
                    ),
                    uses_shebang=True,
                )
            )
            return True
    return False


def _add_task_code(context: CommandContext, text: str, cwd: str, file: str, name: str) -> None:
    context.add_parts(
        replace(context.build_code("shell", AbstractString(text)), cwd=cwd, file=file, script=name)
    )


def _list_strings(value: object) -> list[str]:
    return [
        item for item in (value if isinstance(value, list) else [value]) if isinstance(item, str)
    ]


def _read_config_table(
    context: CommandContext, path: str, parse_text: Callable[[str], Any], key: str
) -> dict[str, Any]:
    return (
        _parse_config_table(context.read_content(AbstractString(path)).text, parse_text, key)
        if context.get_kind(path) == "file"
        else {}
    )


@lru_cache(maxsize=16)
def _parse_config_table(text: str, parse_text: Callable[[str], Any], key: str) -> dict[str, Any]:
    """Parse `text` with `parse_text`, and return the table at `key`.

    Return an empty dict if `key` is missing or `text` is invalid. The task runner would also reject
    an invalid file, so no task would run.
    """
    with suppress(ValueError, TypeError, KeyError, RecursionError):
        return dict(parse_text(text)[key])
    return {}
