"""The `harnessd` entry point. It imports only the module of the command that runs."""

import gc
import importlib
import os
import pkgutil
import sys
from typing import Annotated, Any, override

import typer
from typer.core import TyperGroup

from harnessd.cli import commands
from harnessd.cli.coercion import defer_pydantic_import
from harnessd.shims.forward import __version__
from harnessd.support.errors import HarnessError
lazy from harnessd.support.text import escape_control_characters

_COMMAND_NAMES = [
    module.name.replace("_", "-") for module in pkgutil.iter_modules(commands.__path__)
]
_PLAIN_OUTPUT_OPTIONS: dict[str, Any] = {
    "rich_markup_mode": None,
    "pretty_exceptions_enable": False,
}


class _LazyCommandGroup(TyperGroup):
    @override
    def list_commands(self, ctx: Any) -> list[str]:
        return _COMMAND_NAMES

    @override
    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in _COMMAND_NAMES:
            return None
        module = importlib.import_module(f"{commands.__name__}.{cmd_name.replace('-', '_')}")
        parent_app = typer.Typer(**_PLAIN_OUTPUT_OPTIONS)
        if hasattr(module, "app"):
            parent_app.add_typer(module.app, name=cmd_name)
        else:
            parent_app.command(cmd_name)(module.COMMAND)
        return typer.main.get_group(parent_app).commands[cmd_name]

    @override
    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        ctx.meta["arguments"] = list(args)  # the command's parser drops the `--` separator
        return super().resolve_command(ctx, args)


app = typer.Typer(
    cls=_LazyCommandGroup,
    no_args_is_help=True,
    context_settings={"help_option_names": ["-h", "--help"]},
    **_PLAIN_OUTPUT_OPTIONS,
)


def _handle_version_option(is_requested: bool) -> None:
    if is_requested:
        print(f"harnessd {__version__}")
        raise typer.Exit


@app.callback()
def _declare_global_options(
    should_print_version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_handle_version_option, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    """Guard a coding agent's tool calls with a project's policy."""


def main() -> None:
    gc.freeze()  # later collections, and the one at exit, skip the objects that imports created
    defer_pydantic_import()
    try:
        app(prog_name="harnessd")
    except HarnessError as error:
        _exit_with_error(str(error), error.exit_code)
    except OSError as error:
        _exit_with_error(
            f"{error.filename or 'A file'}: {error.strerror or error}. "
            "Check the path, its permissions and the disk."
        )
    except Exception as error:
        if os.environ.get("HARNESSD_DEBUG"):
            raise
        _exit_with_error(
            f"internal error: {type(error).__name__}: {error}. "
            "Set HARNESSD_DEBUG=1 for a traceback."
        )


def _exit_with_error(message: str, exit_code: int = HarnessError.exit_code) -> None:
    print(f"harnessd: {escape_control_characters(message)}", file=sys.stderr)
    sys.exit(exit_code)
