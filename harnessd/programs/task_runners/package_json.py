"""Converts the scripts of a package.json to shell code."""

import json
import posixpath
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from harnessd.model.analysis import Code
from harnessd.model.values import EMPTY, AbstractString, collect_sources
from harnessd.programs.context import CommandContext
from harnessd.programs.task_runners.make import read_project_text
from harnessd.support.paths import iter_ancestors


@dataclass(frozen=True)
class NpmPackage:
    directory: str
    fields: dict[str, Any]

    def find_script(self, name: str) -> str | None:
        scripts = self.fields.get("scripts")
        script = scripts.get(name) if isinstance(scripts, dict) else None
        return script if isinstance(script, str) else None

    def build_script_code(
        self, context: CommandContext, name: str, arguments: Sequence[AbstractString] = ()
    ) -> list[Code]:
        """Return the script `name` with `arguments` appended, or an empty list if undefined."""
        if (script := self.find_script(name)) is None:
            return []
        text = AbstractString(
            " ".join([script, *(shlex.quote(argument.text) for argument in arguments)]),
            collect_sources(arguments),
        )
        file = posixpath.join(self.directory, "package.json")
        return [
            Code("shell", text, self.directory, env=context.command.env, file=file, script=name)
        ]

    def build_code_with_hooks(
        self, context: CommandContext, name: str, arguments: Sequence[AbstractString] = ()
    ) -> list[Code]:
        """Return the code of the scripts `pre<name>`, `name` and `post<name>`, in order.

        `arguments` are appended only to `name`. Undefined scripts are omitted, and the list is
        empty if `name` is undefined.
        """
        main_code = self.build_script_code(context, name, arguments)
        return main_code and [
            *self.build_script_code(context, f"pre{name}"),
            *main_code,
            *self.build_script_code(context, f"post{name}"),
        ]


def load_package(context: CommandContext, directory: str) -> NpmPackage | None:
    text = read_project_text(context, posixpath.join(directory, "package.json"))
    return None if text is None else NpmPackage(directory, _parse_package_fields(text))


def load_nearest_package(context: CommandContext) -> NpmPackage | None:
    return next(
        filter(
            None, (load_package(context, directory) for directory in iter_ancestors(context.cwd))
        ),
        None,
    )


@lru_cache(maxsize=64)
def _parse_package_fields(text: str) -> dict[str, Any]:
    try:
        fields = json.loads(text)
    except ValueError, RecursionError:
        return {}
    return (
        {key: fields.get(key) for key in ("name", "scripts", "workspaces")}
        if isinstance(fields, dict)
        else {}
    )


def add_package_script(
    context: CommandContext, argv: list[AbstractString], fall_back_to_command: bool
) -> None:
    """Add the package script that `argv` names, for the verbs `script` and `script-or-run`.

    If there is no such script and `fall_back_to_command` is set, `argv` is added as a command.
    """
    package = load_nearest_package(context) if argv else None
    if package and (scripts := package.build_code_with_hooks(context, argv[0].text, argv[1:])):
        context.add_parts(*scripts)
        context.stdout = EMPTY
    elif fall_back_to_command:
        context.add_command(argv)
