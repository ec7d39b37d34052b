"""The `harnessd lint` command."""

from collections import Counter
from typing import Annotated

import typer

from harnessd.cli.output import JsonFlag, print_json, print_line
from harnessd.cli.project_helpers import get_current_paths
from harnessd.model.verdicts import InspectionResult
from harnessd.support.errors import HarnessError
lazy from harnessd.evaluation.policy_loader import PolicyLoader
lazy from harnessd.lint.linter import LINT_RULES, LintLimits, lint_file, list_lintable_files


def lint_sources(
    paths: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="PATH", help="Files and directories. Default: the current directory."
        ),
    ] = None,
    directories: Annotated[
        list[str] | None, typer.Option("--dir", help="A directory to lint; the same as a PATH.")
    ] = None,
    disabled_rule_names: Annotated[
        list[str] | None, typer.Option("--no", metavar="RULE", help="Disable a rule.")
    ] = None,
    max_lines: Annotated[
        int | None,
        typer.Option(
            "--max-lines",
            min=1,
            help="Maximum lines in a file. Default: gates.file_size.max_lines.",
        ),
    ] = None,
    max_function_lines: Annotated[
        int,
        typer.Option(
            "--max-function-lines", min=1, help="Maximum lines of code in a function's body."
        ),
    ] = 30,
    max_params: Annotated[
        int, typer.Option("--max-params", min=0, help="Maximum parameters of a function.")
    ] = 3,
    max_depth: Annotated[
        int,
        typer.Option("--max-depth", min=1, help="Maximum nesting of control flow in a function."),
    ] = 3,
    is_quiet: Annotated[bool, typer.Option("--quiet", help="Print only the count.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Lint Python, JavaScript and TypeScript. Exits 1 on a finding, or if no file was inspected."""
    disabled_rules = {rule.strip().lower() for rule in disabled_rule_names or ()}
    if unknown_rules := sorted(disabled_rules.difference(LINT_RULES)):
        raise HarnessError(
            f"There is no rule {unknown_rules[0]}. Choose from: {', '.join(LINT_RULES)}."
        )
    project_paths = get_current_paths()
    max_file_lines = (
        max_lines
        or PolicyLoader(project_paths).load_current_policy().policy.gates.file_size.max_lines
    )
    limits = LintLimits(max_file_lines, max_function_lines, max_params, max_depth)
    files = list_lintable_files([*(paths or ()), *(directories or ())] or ["."], project_paths)
    violations = [
        violation
        for path in files
        for violation in lint_file(path, limits, project_paths.root)
        if violation.rule not in disabled_rules
    ]
    result = InspectionResult(
        len(files),
        tuple(
            f"{violation.file}:{violation.line}: {violation.rule}: {violation.note}"
            for violation in violations
        ),
    )
    if as_json:
        count_by_rule = dict(Counter(violation.rule for violation in violations))
        print_json(
            {
                "status": result.status,
                "files": len(files),
                "violations": violations,
                "byRule": count_by_rule,
            }
        )
    elif files:
        for problem in () if is_quiet else result.problems:
            print_line(problem)
        print_line(
            f"files: {len(files)}, findings: {len(violations)}", "red" if violations else "green"
        )
    if not files:
        raise HarnessError(
            "No file was inspected. "
            "Pass a directory that contains Python, JavaScript or TypeScript."
        )
    raise typer.Exit(0 if result.status == "pass" else 1)


COMMAND = lint_sources
