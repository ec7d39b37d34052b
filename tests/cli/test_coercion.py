"""The command line converts values as typer does, without importing pydantic."""

import sys
from pathlib import Path
from typing import Annotated

import pytest
import typer
from typer.core import TyperArgument, TyperOption

from harnessd.cli.coercion import defer_pydantic_import


def parse_arguments(arguments):
    """Return the repr of the parsed parameters, or the usage error's message."""
    app = typer.Typer(add_completion=False)

    @app.command()
    def run_command(
        paths: Annotated[list[Path] | None, typer.Argument()] = None,
        text: str = "default",
        names: list[str] | None = None,
        count: Annotated[int, typer.Option(min=1, max=9)] = 3,
        seconds: Annotated[float, typer.Option(min=0)] = 90,
        fast: bool | None = None,
        source: Annotated[Path | None, typer.Option(exists=True)] = None,
        code: Annotated[str | None, typer.Option(pattern="^a+$")] = None,
    ): ...

    command = typer.main.get_command(app)
    try:
        return repr(command.make_context("test", arguments.split()).params)
    except typer.BadParameter as error:
        return error.format_message()


@pytest.mark.parametrize(
    "arguments",
    [
        *("", "a b/c .", "--text x --names a --names b", "--fast", "--no-fast"),
        *(f"--count {value}" for value in ("0", "1", "9", "10", "1.5", "x")),
        *(f"--seconds {value}" for value in ("0", "2.5", "-1", "nan", "x")),
        *("--source .", "--source missing", "--code aa", "--code b"),
    ],
)
def test_coercion_compared_with_typer_gives_same_values_and_errors(arguments, monkeypatch):
    for parameter_class in (TyperArgument, TyperOption):
        inherited_method = parameter_class.__base__.get_runtime_param
        monkeypatch.setattr(parameter_class, "get_runtime_param", inherited_method)
    expected = parse_arguments(arguments)
    defer_pydantic_import()
    assert parse_arguments(arguments) == expected


@pytest.mark.parametrize(
    "arguments",
    ["--version", "status", "task list", "log -n 3", "task add x --accept true --priority 3"],
)
def test_cli_with_valid_arguments_does_not_import_pydantic(sandbox, arguments):
    result = sandbox.run_command(
        sys.executable, "-X", "importtime", sandbox.executable, *arguments.split()
    )
    modules = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "typer" in modules and "Usage:" not in result.stderr
    assert "pydantic" not in modules
