"""The `harnessd policy` commands."""

import json
from pathlib import Path
from typing import Annotated

import typer

from harnessd.cli.output import JsonFlag, print_json, print_line
from harnessd.cli.project_helpers import (
    get_current_paths,
    load_active_policy,
    require_guarded_paths,
)
from harnessd.support.errors import HarnessError
from harnessd.support.files import write_file_atomically
from harnessd.support.locations import get_project_file_path
lazy from harnessd.cli.trail_helpers import record_user_action
lazy from harnessd.engine import policy_digest
lazy from harnessd.evaluation.policy_loader import PolicyLoader
lazy from harnessd.policy.json_schema import build_json_schema
lazy from harnessd.policy.provenance import iter_policy_settings
lazy from harnessd.policy.trust import trust_project_policy
lazy from harnessd.trail.store import Trail

app = typer.Typer(help="Show, validate or trust the policy.", no_args_is_help=True)


@app.command("show")
def show_policy(as_json: JsonFlag = False) -> None:
    """List each active policy value and the layer that sets it."""
    loaded_policy = load_active_policy()
    settings = list(iter_policy_settings(loaded_policy.policy, loaded_policy.layers))
    if as_json:
        print_json(settings)
        return
    for setting in settings:
        value = (
            {key: part for key, part in setting.value.items() if part}
            if isinstance(setting.value, dict)
            else setting.value
        )
        origin = (
            setting.layer
            if setting.layer not in ("user", "project")
            else f"{setting.layer}, line {setting.line}"
        )
        print_line(f"{setting.key:<34} {json.dumps(value, ensure_ascii=False):<30} {origin}")


@app.command("validate")
def validate_policy(
    policy_path: Annotated[
        Path | None, typer.Argument(metavar="FILE", help="Default: the project's policy.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Validate a policy file, its rules' examples and the program tables. Exits 1 on an error."""
    loader = PolicyLoader(get_current_paths())
    path, error_message = policy_path or loader.project_path, None
    try:
        loader.load_policy_file(path)
    except HarnessError as error:
        if not as_json:
            raise
        error_message = str(error)
    if as_json:
        print_json({"file": path, "valid": not error_message, "error": error_message})
        raise typer.Exit(1 if error_message else 0)
    print_line(f"{path} is valid.")


@app.command("schema")
def print_schema(as_json: Annotated[bool, typer.Option("--json", hidden=True)] = True) -> None:
    """Print the policy's JSON Schema, for editors."""
    print_json(build_json_schema())


@app.command("digest")
def print_digest(
    should_write: Annotated[
        bool, typer.Option("--write", help="Save it as .harnessd/DIGEST.md.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Print the policy summary that the agent receives when a session starts."""
    paths = require_guarded_paths() if should_write else get_current_paths()
    text = policy_digest.build_policy_digest(load_active_policy().policy, paths.root)
    if should_write:
        write_file_atomically(
            path := get_project_file_path(paths.root, "DIGEST.md"), f"{text}\n".encode()
        )
        print_line(f"Wrote {path}.")
    elif as_json:
        print_json({"digest": text})
    else:
        for line in text.split("\n"):
            print_line(line)


@app.command("trust")
def trust_policy() -> None:
    """Trust the project's policy, so that changes that arrived through git apply in full."""
    paths = require_guarded_paths()
    loader = PolicyLoader(paths)
    loader.load_policy_file(loader.project_path)
    untrusted_changes = loader.load_current_policy().untrusted_changes
    trust_project_policy(paths)
    record_user_action(Trail(paths.state_directory), paths, "trust", "the user trusted the policy")
    print_line(
        "The policy is trusted. These changes now apply:"
        if untrusted_changes
        else "The policy is trusted."
    )
    for change in untrusted_changes:
        print_line(f"  {change}")
