"""`make docs`: generate the manual's reference tables from the code."""

import json
import re
from pathlib import Path
from typing import get_args

import typer
from pydantic import BaseModel

from harnessd.cli.main import app
from harnessd.policy.schema import Policy
from harnessd.shell import limits
from harnessd.shims import forward
from harnessd.workspace.virtual_filesystem import MAX_WALK_ENTRIES

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
_GENERATED_BLOCK_PATTERN = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def _format_table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "".join(
        f"| {' | '.join(' '.join(cell.split()).replace('|', '&#124;') for cell in line)} |\n"
        for line in lines
    )


def _find_nested_model(annotation):
    """Return the model in `annotation`, or None, and the suffix (`[]` or `.*`) that reaches it."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation, ""
    for argument in get_args(annotation):
        nested_model, key_suffix = _find_nested_model(argument)
        if nested_model:
            return nested_model, {list: "[]", dict: ".*"}.get(
                getattr(annotation, "__origin__", None), ""
            ) + key_suffix
    return None, ""


def _iter_policy_rows(table, prefix=""):
    table.model_rebuild()
    for name, field in table.model_fields.items():
        nested_model, key_suffix = _find_nested_model(field.annotation)
        if nested_model and "mode" in nested_model.model_fields:
            yield f"`{prefix}{name}.mode`", f'`"{nested_model().mode}"`', field.description
        elif not (name == "mode" and prefix.startswith("gates.")):
            default = (
                None
                if nested_model or field.is_required()
                else field.get_default(call_default_factory=True)
            )
            yield (
                f"`{prefix}{name}`",
                "" if default in (None, [], {}, "") else f"`{json.dumps(default)}`",
                field.description,
            )
        if nested_model:
            yield from _iter_policy_rows(nested_model, f"{prefix}{name}{key_suffix}.")


def iter_cli_commands(group=None, path="harnessd"):
    """Yield the full name and object of each runnable command under `group`, recursively."""
    group = group or typer.main.get_command(app)
    for name in group.list_commands(None):
        command = group.get_command(None, name)
        is_group = hasattr(command, "list_commands")
        if not is_group or command.invoke_without_command:
            yield f"{path} {name}", command
        if is_group:
            yield from iter_cli_commands(command, f"{path} {name}")


TABLES = {
    "policy": lambda: _format_table(["key", "default", "meaning"], _iter_policy_rows(Policy)),
    "commands": lambda: _format_table(
        ["command", "what it does"],
        [(f"`{name}`", command.help.partition("\n\n")[0]) for name, command in iter_cli_commands()],
    ),
    "limits": lambda: _format_table(
        ["per call", "limit"],
        [
            ("The hook's payload", f"{forward.MAX_PAYLOAD_BYTES >> 20} MiB"),
            ("Characters of shell text", f"{limits.MAX_SOURCE_LENGTH:,}"),
            ("Words and operators in one text", f"{limits.MAX_TOKENS:,}"),
            ("Levels of syntax, wrappers, scripts and functions", f"{limits.MAX_NESTING:,}"),
            ("Commands analyzed", f"{limits.MAX_STEPS:,}"),
            ("Words that one command expands to", f"{limits.MAX_WORDS:,}"),
            ("Characters that all expansions produce", f"{limits.MAX_EXPANDED_LENGTH:,}"),
            ("Names matched against globs", f"{limits.MAX_GLOB_ENTRIES:,}"),
            ("Files under the directories that it deletes or copies", f"{MAX_WALK_ENTRIES:,}"),
        ],
    ),
}


def regenerate_tables(text):
    return _GENERATED_BLOCK_PATTERN.sub(
        lambda block: block[1] + TABLES[block[2]]() + block[3], text
    )


if __name__ == "__main__":
    for page in PAGES:
        if (text := regenerate_tables(page.read_text())) != page.read_text():
            page.write_text(text)
