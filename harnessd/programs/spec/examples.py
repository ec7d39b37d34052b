"""Runs a table's examples on an in-memory sample project, and formats their effects as verbs."""

import posixpath
import re
import shlex
from collections.abc import Callable, Iterator
from fnmatch import fnmatch

from harnessd.model import effects
from harnessd.model.analysis import Code, Command, CommandResult, ResultPart, ScriptFile
from harnessd.model.filesystem import FileKind, FileSystem, ProjectPaths
from harnessd.model.values import UNKNOWN, AbstractString, TaintSource
from harnessd.support.paths import expand_home

_SAMPLE_PATHS = ProjectPaths(root="/home/me/app", home="/home/me", state_directory="/home/me/state")
_SAMPLE_FILES = {
    f"{_SAMPLE_PATHS.root}/{name}": text
    for name, text in {
        ".env": "API_TOKEN=x\n",
        "a.txt": "one\ntwo\n",
        "b.txt": "three\n",
        "package.json": '{"scripts": {"build": "tsc", "test": "vitest"}}',
        "run.sh": "#!/bin/sh\nls\n",
        "src/app.py": "",
        "src/lib/util.js": "",
    }.items()
}
_VARIABLE_PATTERN = re.compile(r"\$([A-Z_]{2,})")
_VERB_BY_WRITE_MODE = {"replace": "write", "directory": "mkdir"}
_VERB_BY_SOURCE_KIND = {
    "credential": "credential",
    "environment": "environment",
    "download": "download",
    "decoder": "decode",
    "encoded": "encode",
    "process": "processes",
}


class SampleFileSystem:
    """A read-only, in-memory `FileSystem` that holds the sample project."""

    paths = _SAMPLE_PATHS

    def get_kind(self, path: str, follow_links: bool = True) -> FileKind:
        return (
            "file"
            if path in _SAMPLE_FILES
            else "directory"
            if path == "/tmp" or self.list_names(path)
            else "missing"
        )

    def resolve_path(self, path: str) -> str:
        return path

    def get_size(self, path: str) -> int | None:
        return len(_SAMPLE_FILES[path]) if path in _SAMPLE_FILES else None

    def list_overwritten_files(self, archive: str, directory: str, strip_count: int) -> list[str]:
        return []

    def list_names(self, directory: str) -> list[str]:
        prefix = directory.rstrip("/") + "/"
        return sorted(
            {
                path.removeprefix(prefix).split("/")[0]
                for path in _SAMPLE_FILES
                if path.startswith(prefix)
            }
        )

    def iter_files(self, directory: str, selection: effects.Selection) -> Iterator[str]:
        for path in _SAMPLE_FILES:
            if path.startswith(directory + "/") and any(
                fnmatch(path, f"*{glob}") for glob in selection.include or "*"
            ):
                yield path

    def read_content(self, path: str) -> AbstractString | None:
        return AbstractString(_SAMPLE_FILES[path]) if path in _SAMPLE_FILES else None

    read_unmasked_content = read_content

    def query_git(self, cwd: str, *arguments: str) -> str | None:
        return None

    def apply_effect(self, effect: effects.Effect, is_unconditional: bool) -> None:
        """Ignore `effect`: an example is a single command, so no later step observes it."""


def parse_example_command(line: str) -> Command:
    """Parse the example `line` into a command.

    Supports quotes, `~/`, leading `NAME=value`, `<file`, `<<<text`, and `$NAME` for an inherited
    variable.
    """
    argv: list[AbstractString] = []
    env: dict[str, AbstractString] = {}
    stdin = None
    for token in shlex.split(line):
        if token.startswith("<<<"):
            stdin = AbstractString(token[3:] + "\n")
        elif re.match(r"<[\w.]", token):
            path = posixpath.join(_SAMPLE_PATHS.root, token[1:])
            stdin = AbstractString(_SAMPLE_FILES.get(path, UNKNOWN), (TaintSource("file", path),))
        elif not argv and re.match(r"\w+=", token):
            env[token.partition("=")[0]] = AbstractString(token.partition("=")[2])
        else:
            sources = tuple(
                TaintSource("variable", name) for name in _VARIABLE_PATTERN.findall(token)
            )
            argv.append(
                AbstractString(
                    _VARIABLE_PATTERN.sub(UNKNOWN, expand_home(token, _SAMPLE_PATHS.home)), sources
                )
            )
    return Command(tuple(argv), _SAMPLE_PATHS.root, env, stdin)


def format_example_effects(
    line: str, describe_command: Callable[[Command, FileSystem], CommandResult]
) -> str:
    """Return the effects that `describe_command` reports for `line`, or `nothing` if none.

    The effects are separated by semicolons.
    """
    result = describe_command(parse_example_command(line), SampleFileSystem())
    descriptions = [*map(_format_part, result.parts), *map(_format_source, result.stdout.sources)]
    return "; ".join(dict.fromkeys(descriptions)).replace(UNKNOWN, "?") or "nothing"


def has_same_effects(actual: str, expected: str) -> bool:
    """Return whether `actual` and `expected` list the same effects, in any order."""
    return {description.strip() for description in actual.split(";")} == {
        description.strip() for description in expected.split(";")
    }


def _shorten_path(path: str) -> str:
    return (
        "."
        if path == _SAMPLE_PATHS.root
        else path.removeprefix(_SAMPLE_PATHS.root + "/").replace(_SAMPLE_PATHS.home, "~")
    )


def _format_source(source: TaintSource) -> str:
    return (
        _VERB_BY_SOURCE_KIND.get(source.kind)
        or f"show {'$' * (source.kind == 'variable')}{_shorten_path(source.name)}"
    )


def _format_nested_part(part: Command | Code) -> str:
    cwd_suffix = "" if part.cwd == _SAMPLE_PATHS.root else f" (in {_shorten_path(part.cwd)})"
    remote_suffix = "-elsewhere" * part.is_remote
    if isinstance(part, Command):
        command_line = " ".join(_shorten_path(argument.text) for argument in part.argv)
        return f"run{remote_suffix} {command_line}{cwd_suffix}"
    return (
        f"script {part.script}{cwd_suffix}"
        if part.script
        else f"{part.language}{remote_suffix} {part.text.text.strip()}{cwd_suffix}"
    )


def _format_part(part: ResultPart) -> str:
    match part:
        case Command() | Code():
            return _format_nested_part(part)
        case ScriptFile():
            return f"run-file {_shorten_path(part.path)}"
        case effects.PowerUse():
            return f"{part.power} {part.host or ''}".strip()
        case effects.ForbiddenEffect():
            return f"forbid.{part.kind}"
        case effects.UnknownEffect():
            return "unknown"
        case effects.SecretAccess():
            return f"{part.purpose} {_format_source(part.source).removeprefix('show ')}"
        case effects.Copy():
            verb = "move" if part.is_move else "copy"
            return f"{verb} {_shorten_path(part.source)} {_shorten_path(part.target)}"
    return f"{_get_path_verb(part)} {_shorten_path(getattr(part, 'path', ''))}"


def _get_path_verb(effect: effects.Effect) -> str:
    match effect:
        case effects.Read():
            return effect.purpose
        case effects.Write():
            return (
                "own"
                if effect.writer == "owner"
                else _VERB_BY_WRITE_MODE.get(effect.mode, effect.mode)
            )
        case effects.Delete():
            return "delete-tree" if effect.tree else "delete"
        case effects.ChangeMode():
            return "chmod-tree" if effect.is_recursive else "chmod"
        case effects.DatabaseWrite():
            return "db.write"
    # Only Python handlers produce the remaining effects, so user tables never depend on these class
    # names.
    return type(effect).__name__.lower()
