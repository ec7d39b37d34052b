"""The handler for just, which resolves the recipes that would run, dependencies first."""

import posixpath
import re
from dataclasses import dataclass, field
from textwrap import dedent

from harnessd.model.analysis import Code, Language
from harnessd.model.effects import UnknownEffect
from harnessd.model.values import UNKNOWN, AbstractString
from harnessd.programs.context import CommandContext
from harnessd.programs.task_runners.make import (
    MAX_TARGETS,
    read_project_text,
    record_tooling_power,
    split_assignments,
)
from harnessd.support.paths import iter_ancestors

_ASSIGNMENT_PATTERN = re.compile(r"(?:(alias|export)\s+)?([\w-]+)\s*:=\s*(.*)")
_HEADER_PATTERN = re.compile(r"""@?([\w-]+)((?:'[^']*'|"[^"]*"|[^:'"])*):(?!=)([^#]*).*""")
_PARAMETER_PATTERN = re.compile(r"""([*+]?)\$?([\w-]+)(?:=('[^']*'|"[^"]*"|\S+))?""")
_TERM_PATTERN = re.compile(r"""'[^']*'|"[^"]*"|[\w-]+(?:\(\))?|\S""")
_DEPENDENCY_PATTERN = re.compile(r"\(\s*([\w-]+)([^)]*)\)|([\w-]+)")
_INTERPRETERS: dict[str, Language] = {
    "python": "python",
    "node": "javascript",
    "ruby": "ruby",
    "perl": "perl",
}


@dataclass
class _Recipe:
    parameters: list[tuple[str, str, str]]  # (variadic marker, name, default)
    dependencies: str
    body: list[str] = field(default_factory=list)


class _Justfile:
    def __init__(
        self, context: CommandContext, path: str, text: str, overrides: dict[str, str]
    ) -> None:
        self.context, self.path, self.directory = context, path, posixpath.dirname(path)
        self.variables = {
            "justfile_directory()": self.directory,
            "invocation_directory()": context.cwd,
        }
        self.recipes: dict[str, _Recipe] = {}
        self.aliases: dict[str, str] = {}
        self.visited_recipes: set[str] = set()
        body: list[str] = []
        for line in text.split("\n"):
            if not line or line[0] in " \t":
                body.append(line)
            elif (match := _ASSIGNMENT_PATTERN.fullmatch(line)) and match[1] == "alias":
                self.aliases[match[2]] = match[3].strip()
            elif match:
                self.variables[match[2]] = overrides.get(match[2]) or _evaluate_expression(
                    match[3], self.variables
                )
            elif match := _HEADER_PATTERN.fullmatch(line):
                recipe = self.recipes.setdefault(
                    match[1], _Recipe(_PARAMETER_PATTERN.findall(match[2]), match[3])
                )
                body = recipe.body

    def describe_recipe(self, name: str, arguments: list[str]) -> list[str]:
        """Add the recipe `name` and its dependencies, and return the unused `arguments`.

        An undefined or already visited recipe is skipped, as is any beyond `MAX_TARGETS`.
        """
        name = self.aliases.get(name, name)
        recipe = self.recipes.get(name)
        if (
            recipe is None
            or name in self.visited_recipes
            or len(self.visited_recipes) >= MAX_TARGETS
        ):
            return arguments
        self.visited_recipes.add(name)
        variables = dict(self.variables)
        for variadic_marker, parameter, default in recipe.parameters:
            count = len(arguments) if variadic_marker else 1
            variables[parameter], arguments = (
                " ".join(arguments[:count]) or _evaluate_expression(default, variables),
                arguments[count:],
            )
        for parameterized_name, dependency_arguments, plain_name in _DEPENDENCY_PATTERN.findall(
            recipe.dependencies
        ):
            self.describe_recipe(
                parameterized_name or plain_name,
                [
                    _evaluate_expression(term, variables)
                    for term in _TERM_PATTERN.findall(dependency_arguments)
                ],
            )
        body = dedent("\n".join(recipe.body)).strip("\n")
        self._add_recipe_code(
            name,
            re.sub(
                r"\{\{([^{}]*)\}\}", lambda match: _evaluate_expression(match[1], variables), body
            ),
        )
        return arguments

    def _add_recipe_code(self, name: str, body: str) -> None:
        language: Language = "shell"
        scripts = [line.lstrip("@- \t") for line in body.replace("\\\n", " ").split("\n")]
        if body.startswith("#!"):
            language = next(
                (
                    candidate
                    for interpreter, candidate in _INTERPRETERS.items()
                    if interpreter in scripts[0]
                ),
                "shell",
            )
            scripts = [body]
        for script in list(filter(None, scripts)) or [":"]:
            self.context.add_parts(
                Code(
                    language,
                    AbstractString(script),
                    self.directory,
                    (),
                    self.context.command.env,
                    file=self.path,
                    script=name,
                )
            )


def _evaluate_expression(expression: str, variables: dict[str, str]) -> str:
    """Evaluate the justfile `expression`, looking up names in `variables`.

    Only string literals, variables, `+` and `/` are supported; other syntax evaluates to `UNKNOWN`.
    """
    operators = {"+": "", "/": "/"}
    terms = _TERM_PATTERN.findall(expression.partition(" #")[0])
    value = "".join(
        term[1:-1] if term[0] in "'\"" else operators.get(term, variables.get(term, UNKNOWN))
        for term in terms
    )
    return UNKNOWN if len(value) > 10_000 or {"(", "`", "{"} & set(terms) else value


def describe_just(context: CommandContext) -> None:
    explicit_path = context.args.find_option_text("-f")
    default_paths = (
        posixpath.join(ancestor, name)
        for ancestor in iter_ancestors(context.cwd)
        for name in ("justfile", "Justfile", ".justfile")
    )
    path = (
        context.resolve_path(explicit_path)
        if explicit_path
        else next(
            (candidate for candidate in default_paths if context.get_kind(candidate) == "file"), ""
        )
    )
    overrides, arguments = split_assignments(context.args.operand_texts)
    record_tooling_power(context, arguments[:1])
    if not path or (text := read_project_text(context, path)) is None:
        context.add_parts(UnknownEffect(context.name))
        return
    justfile = _Justfile(context, path, text, overrides)
    if directory := context.args.find_option_text("-d"):
        justfile.directory = context.resolve_path(directory)
    arguments = arguments or list(justfile.recipes)[:1]
    while arguments:
        arguments = justfile.describe_recipe(arguments[0], arguments[1:])
