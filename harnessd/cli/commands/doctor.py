"""The `harnessd doctor` command."""

from typing import Annotated

import typer

from harnessd.cli.install_helpers import DirectoryArgument, UserFlag, resolve_install_target
from harnessd.cli.output import JsonFlag, print_json, print_line
lazy from harnessd.install.doctor import run_doctor_checks
lazy from harnessd.install.user_manifest import check_user_manifest

_STATUS_COLORS = {"ok": "green", "warn": "yellow", "fail": "red"}


def diagnose_install(
    directory: DirectoryArgument = None,
    is_user_wide: UserFlag = False,
    should_contact_servers: Annotated[
        bool, typer.Option("--mcp", help="Also contact the MCP servers that the policy needs.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Check that harnessd is installed and working in the project. Exits 1 if it is not."""
    target = resolve_install_target(directory, is_user_wide)
    failure = check_user_manifest(target)
    results = (
        [failure] if failure else run_doctor_checks(target, contact_servers=should_contact_servers)
    )
    is_healthy = all(result.status != "fail" for result in results)
    if as_json:
        checks = [
            {"check": result.check_name, "status": result.status, "faults": result.diagnostics}
            for result in results
        ]
        print_json({"ok": is_healthy, "checks": checks})
    else:
        for result in results:
            print_line(f"{result.status:4}  {result.check_name}", _STATUS_COLORS[result.status])
            for line in filter(
                None,
                (
                    text
                    for diagnostic in result.diagnostics
                    for text in (diagnostic.problem, diagnostic.remedy)
                ),
            ):
                print_line(f"      {line}")
    raise typer.Exit(0 if is_healthy else 1)


COMMAND = diagnose_install
