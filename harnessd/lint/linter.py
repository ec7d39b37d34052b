"""Select the files to lint, and apply the rules to each."""

import os
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence

from msgspec import Struct

from harnessd.lint import javascript, python
from harnessd.lint.file_structure import LintFinding, SourceParseError
from harnessd.model.effects import Selection
from harnessd.model.filesystem import LimitExceededError, ProjectPaths
from harnessd.support.errors import HarnessError
from harnessd.support.files import read_text_lossy
from harnessd.support.paths import is_within_directory, make_relative_path
from harnessd.workspace.size_exceptions import has_size_exception
from harnessd.workspace.source_files import is_source_file, list_code_line_numbers
from harnessd.workspace.virtual_filesystem import VirtualFileSystem

LINT_RULES = (
    *("file-too-long", "long-function", "too-many-params", "deep-nesting", "console-log"),
    *("controller-repo", "query-returns-entity", "vo-not-frozen", "not-parsed"),
)
MAX_BYTES = 2 << 20
_SUFFIXES = (".py", *javascript.GRAMMARS)
_PROJECT_FILES = Selection(
    exclude=("node_modules", "site-packages"), includes_hidden=False, includes_ignored=False
)


class LintLimits(Struct, frozen=True):
    max_file_lines: int
    max_function_lines: int
    max_parameters: int
    max_depth: int


class Violation(Struct, frozen=True, order=True):
    file: str
    line: int
    rule: str
    note: str


def list_lintable_files(paths: Sequence[str], project_paths: ProjectPaths) -> list[str]:
    """Return the source files under `paths`, skipping ignored ones unless named directly."""
    files: dict[str, None] = {}
    for argument in paths:
        if not os.path.exists(path := os.path.realpath(argument)):
            raise HarnessError(f"{argument} does not exist. Name a file or a directory.")
        try:
            descendants = (
                VirtualFileSystem(project_paths).iter_files(path, _PROJECT_FILES)
                if os.path.isdir(path)
                else None
            )
            names = (
                [path]
                if descendants is None
                else (
                    name for name in descendants if is_source_file(make_relative_path(name, path))
                )
            )
            files |= dict.fromkeys(
                name
                for name in names
                if name.lower().endswith(_SUFFIXES) and _is_regular_file(name)
            )
        except LimitExceededError as error:
            raise HarnessError(f"{argument} contains {error}. Name a smaller directory.") from None
    return sorted(files)


def lint_file(path: str, limits: LintLimits, root: str) -> list[Violation]:
    name = os.path.relpath(path)
    return sorted(
        Violation(name, finding.line, finding.rule, finding.message)
        for finding in _iter_findings(path, limits, root)
    )


def _is_regular_file(path: str) -> bool:
    return os.path.isfile(path) and not os.path.islink(path)


def _iter_findings(path: str, limits: LintLimits, root: str) -> Iterator[LintFinding]:
    try:
        if os.path.getsize(path) > MAX_BYTES:
            yield LintFinding(1, "not-parsed", f"over {MAX_BYTES >> 20} MiB")
            return
        text = read_text_lossy(path)
        code_lines = list_code_line_numbers(path, text)
        if len(code_lines) > limits.max_file_lines and not has_size_exception(
            path, root if is_within_directory(path, root) else "/"
        ):
            yield LintFinding(
                code_lines[limits.max_file_lines],
                "file-too-long",
                f"{len(code_lines)} lines of code, over {limits.max_file_lines}",
            )
        suffix = os.path.splitext(path)[1].lower()
        structure = (
            python.parse_file_structure(text)
            if suffix == ".py"
            else javascript.parse_file_structure(suffix, text)
        )
    except (OSError, SourceParseError) as error:
        line, cause = (
            (error.line, "a syntax error")
            if isinstance(error, SourceParseError)
            else (1, error.strerror)
        )
        yield LintFinding(line, "not-parsed", f"not checked: {cause}")
        return
    yield from structure.findings
    for function in structure.functions:
        name = function.name
        line_count = bisect_right(code_lines, function.body_end_line) - bisect_left(
            code_lines, function.body_start_line
        )
        if line_count > limits.max_function_lines and not function.is_test_group:
            yield LintFinding(
                function.line,
                "long-function",
                f"{name} has {line_count} lines of code, over {limits.max_function_lines}",
            )
        if function.parameter_count > limits.max_parameters:
            message = (
                f"{name} has {function.parameter_count} parameters, over {limits.max_parameters}"
            )
            yield LintFinding(function.line, "too-many-params", message)
        if function.nesting_depth > limits.max_depth:
            yield LintFinding(
                function.deepest_line,
                "deep-nesting",
                f"{name} nests {function.nesting_depth} deep, over {limits.max_depth}",
            )
