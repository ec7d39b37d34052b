"""The `harnessd audit` command."""

from itertools import count
from pathlib import Path
from typing import Annotated

import typer

from harnessd.cli.output import JsonFlag, print_json, print_line
from harnessd.cli.project_helpers import get_current_paths
from harnessd.model.verdicts import InspectionResult
lazy from harnessd.evaluation.policy_loader import PolicyLoader
lazy from harnessd.lint.instruction_files import AuditFinding, audit_instruction_files


def audit_instructions(
    should_suggest: Annotated[
        bool, typer.Option("--suggest", help="Write the suggestions to a new file.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Review AGENTS.md and CLAUDE.md. Exits 1 on a finding, or if neither file exists.

    The files are not modified.
    """
    paths = get_current_paths()
    audit = audit_instruction_files(Path(paths.root), PolicyLoader(paths).load_current_policy())
    lines = tuple(f"{finding.file}:{finding.line}: {finding.message}" for finding in audit.findings)
    status = InspectionResult(len(audit.files), lines).status
    suggestions_path = (
        _write_suggestions(Path(paths.root), audit.findings) if should_suggest and lines else None
    )
    if as_json:
        print_json(
            {
                "status": status,
                "files": audit.files,
                "remarks": audit.findings,
                "suggestions": suggestions_path,
            }
        )
    else:
        for line in dict.fromkeys(lines):
            print_line(line)
        print_line(
            f"{len(set(lines))} findings in {', '.join(audit.files)}."
            if audit.files
            else "There is no AGENTS.md or CLAUDE.md."
        )
        if suggestions_path:
            print_line(f"Wrote {suggestions_path}.")
    raise typer.Exit(0 if status == "pass" else 1)


def _write_suggestions(root: Path, findings: list[AuditFinding]) -> Path:
    """Write `findings` to a new AGENTS.suggestions.md, numbered if needed, and return its path."""
    candidates = (
        root / f"AGENTS.suggestions{f'-{number}' if number > 1 else ''}.md" for number in count(1)
    )
    path = next(candidate for candidate in candidates if not candidate.exists())
    with path.open("x", encoding="utf-8") as file:
        file.write(
            "# Suggestions\n\nTOML goes into `.harnessd/policy.toml`, with plain keys above the "
            "first table.\n"
        )
        for finding in findings:
            file.write(f"\n- {finding.file}:{finding.line}: {finding.message}\n")
            if finding.policy:
                file.write(
                    "\n" + "".join(f"      {line}\n" for line in finding.policy.splitlines())
                )
    return path


COMMAND = audit_instructions
