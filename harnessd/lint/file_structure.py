"""The language-independent facts about a source file that lint rules use."""

from msgspec import Struct


class SourceParseError(Exception):
    def __init__(self, line: int) -> None:
        self.line = line


class FunctionMetrics(Struct):
    name: str
    body_start_line: int
    body_end_line: int
    line: int
    parameter_count: int
    nesting_depth: int = 0  # of its control flow, excluding nested functions
    deepest_line: int = 0
    # A `describe` block, which is as long as the tests that it contains.
    is_test_group: bool = False


class LintFinding(Struct, frozen=True):
    """One rule violation within a file."""

    line: int
    rule: str
    message: str


class FileStructure(Struct):
    functions: list[FunctionMetrics] = []
    findings: list[LintFinding] = []
