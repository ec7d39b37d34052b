"""Determines the result of a test run from its output, because a pipe hides the exit code."""

import re
from typing import Literal

from msgspec import Struct

RunStatus = Literal["pass", "fail", "empty", "unknown"]  # empty: no tests ran

_MAX_OUTPUT_LENGTH = 1 << 16
_MAX_LINE_LENGTH = 400
_COLOR_CODE_PATTERN = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_NONZERO = r"[1-9]\d*"
_PYTEST_COUNT_REGEX = (
    r"\d+ (?:passed|failed|skipped|deselected|xfailed|xpassed|warnings?|errors?|rerun|subtests \w+)"
)
_PYTEST_SUMMARY_PATTERN = re.compile(
    rf"=* ?((?:{_PYTEST_COUNT_REGEX}(?:, )?)+|no tests ran) in [\d.]+ ?s.*"
)

# Each regex matches at the start of a stripped line. It must match only a runner's summary, because
# a test name can contain any word.
_SUMMARY_REGEXES: dict[RunStatus, tuple[str, ...]] = {
    "fail": (
        r"FAILED \((?:failures|errors|unexpected successes)=",  # unittest
        # pytest
        r"(?:FAILED|ERROR) \S+\.py(?:::|$| - )|!+ Interrupted: \d+ errors? during collection",
        # jest, vitest, pest
        rf"(?:Tests?|Test Suites|Test Files):? +(?:.*[,|] )?{_NONZERO} failed",
        rf"{_NONZERO} (?:failing|fail|failed|tests? failed)$",  # mocha, bun, playwright, ava
        rf"[#\u2139] fail {_NONZERO}$",  # node, tap
        r"--- FAIL: |FAIL\t|FAIL$|FAIL +\S+ +(?:[\d.]+s|\[(?:build|setup) failed\])",  # go
        r"test result: FAILED|error: test (?:run )?failed|error: could not compile ",  # cargo
        rf"FAILED \| \d+ passed|Summary \[.*\] .* {_NONZERO} failed",  # deno, nextest
        # rspec, minitest, exunit
        rf"\d+ (?:examples?|runs|tests?|specs?|doctests?),.* {_NONZERO} (?:failures?|errors?)\b",
        rf"(?:\[\w+\] )?Tests run: \d+, Failures: (?:{_NONZERO}|0, Errors: {_NONZERO})",  # maven
        rf"\d+ tests? completed, {_NONZERO} failed"
        r"|(?:\[\w+\] )?BUILD FAIL(?:ED|URE)",  # gradle, maven
        r"Failed! +- Failed:|Test Run Failed\.|(?:FAILURES|ERRORS)!$",  # dotnet, phpunit
        rf"\d+% tests passed, {_NONZERO} tests? failed"
        rf"|Executed \d+ tests?, with {_NONZERO} failure",  # ctest, xctest
        r"\[  FAILED  \] |.*: Some tests failed\.$",  # gtest, dart
        r"g?make(?:\[\d+\])?: \*\*\* \[.*(?:test|check)\w*\] Error|npm (?:ERR!|error) Test failed",
    ),
    "pass": (
        rf"Tests?:? +(?:.*[,|] )?{_NONZERO} passed",
        rf"{_NONZERO} (?:passing|pass|passed|tests? passed)(?: \(.*\))?$",
        rf"[#\u2139] pass {_NONZERO}$",
        r"ok\s+\S+\s+(?:[\d.]+s|\(cached\))(?!.*\[no tests to run\])",
        rf"test result: ok\. {_NONZERO} passed|ok \| {_NONZERO} passed"
        rf"|Summary \[.*\] +{_NONZERO} tests? run: {_NONZERO} passed",
        rf"(?:{_NONZERO} doctests?, )?{_NONZERO} (?:examples?|runs|tests?"
        r"|specs?),(?: \d+ assertions,)? 0 failures",
        rf"(?:\[\w+\] )?Tests run: {_NONZERO}, Failures: 0, Errors: 0",
        rf"Passed! +- Failed: +0, Passed: +{_NONZERO}|OK \({_NONZERO} tests?, ",
        rf"100% tests passed, 0 tests failed out of {_NONZERO}"
        rf"|Executed {_NONZERO} tests?, with 0 failures",
        rf"\[  PASSED  \] {_NONZERO} test|.*\+{_NONZERO}.*: All tests passed!$",
    ),
    "empty": (
        r"Ran 0 tests|NO TESTS RAN|collected 0 items$"
        r"|No tests? (?:files |suites? )?(?:were )?(?:found|executed)",
        r"0 (?:passing|pass)\b|[#\u2139] tests 0$|Tests?:? +(?:0 total|no tests"
        r"|\d+ skipped(?:, \d+ total| \(\d+\))$)",
        r"(?:\?|ok)\s+\S+\s.*\[no test(?: files|s to run)\]|test result: ok\. 0 passed"
        r"|ok \| 0 passed",
        r"0 (?:examples|runs|tests|specs),|(?:\[\w+\] )?(?:Tests run: 0,|No tests to run)"
        r"|No test is available",
        r"There are no tests to run|Executed 0 tests|\[  PASSED  \] 0 tests",
    ),
}
_SUMMARY_PATTERNS = {
    status: re.compile("|".join(regexes)) for status, regexes in _SUMMARY_REGEXES.items()
}
_PASSED_COUNT_PATTERN = re.compile(r"(\d{1,9}) passed")
_UNITTEST_COUNT_PATTERN = re.compile(rf"Ran ({_NONZERO}) tests? in ")
_UNITTEST_OK_PATTERN = re.compile(r"OK(?: \((?:skipped=(\d+))?.*\))?$")


class ParsedTestResult(Struct, frozen=True):
    status: RunStatus
    # The line that shows `status`. It is command output, so it must never be stored.
    evidence: str = ""
    # A pass follows a failure, so the output may be of several runs of which the last passed.
    has_pass_after_failure: bool = False
    # The status comes from the exit code alone, not from a runner's summary.
    is_from_exit_code: bool = False

    @property
    def passed_count(self) -> int | None:
        """The number of passed tests in the runner's summary, or None if it gives no count."""
        match = _PASSED_COUNT_PATTERN.search(self.evidence)
        return int(match[1]) if match else None


def parse_test_output(output: str, exit_code: int | None = None) -> ParsedTestResult:
    """Return the test result that `output` shows.

    Pass `exit_code` only if it is the test runner's own. A nonzero code can make the result a
    failure, but a pass always requires output that shows that a test ran.
    """
    # The index and text of the last line that reports each status.
    last_lines: dict[RunStatus, tuple[int, str]] = {}
    test_count = 0
    for index, raw_line in enumerate(strip_color_codes(output[-_MAX_OUTPUT_LENGTH:]).splitlines()):
        line = raw_line.strip()[:_MAX_LINE_LENGTH]
        if count_match := _UNITTEST_COUNT_PATTERN.match(line):
            test_count = int(count_match[1])
        elif test_count and (ok_match := _UNITTEST_OK_PATTERN.match(line)):
            skipped_count = int(ok_match[1] or 0)
            last_lines["pass" if test_count > skipped_count else "empty"] = index, line
        elif status := _parse_line_status(line):
            last_lines[status] = index, line
    if "fail" in last_lines:
        has_later_pass = last_lines.get("pass", (0, "")) > last_lines["fail"]
        return ParsedTestResult("fail", last_lines["fail"][1], has_later_pass)
    if "empty" in last_lines and "pass" not in last_lines:
        return ParsedTestResult("empty", last_lines["empty"][1])
    if exit_code:
        return ParsedTestResult("fail", f"exit code {exit_code}", is_from_exit_code=True)
    if "pass" in last_lines:
        return ParsedTestResult("pass", last_lines["pass"][1])
    return ParsedTestResult("unknown")


def strip_color_codes(output: str) -> str:
    return _COLOR_CODE_PATTERN.sub("", output)


def _parse_line_status(line: str) -> RunStatus | None:
    """Return the status that `line` reports, or None if it is not a runner's summary."""
    if summary := _PYTEST_SUMMARY_PATTERN.fullmatch(line):
        if re.search(r"\d (?:subtests )?(?:failed|error)", summary[1]):
            return "fail"
        return "pass" if re.search(r"\d (?:passed|xfailed|xpassed)", summary[1]) else "empty"
    return next(
        (status for status, pattern in _SUMMARY_PATTERNS.items() if pattern.match(line)), None
    )
