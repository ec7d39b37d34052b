import pytest

from harnessd.tasks.result_parser import parse_test_output

OUTPUTS_BY_STATUS = {
    "pass": [
        "test_failed_login PASSED\n\x1b[32m==== 3 passed, 1 warning in 0.12s ====\x1b[0m",
        "3 passed, 2 xfailed in 61.20s (0:01:01)\r\n",
        "Ran 2 tests in 0.001s\n\nOK (skipped=1)",
        "Test Suites: 2 passed, 2 total\nTests:       1 skipped, 9 passed, 10 total",
        " Test Files  1 passed (1)\n      Tests  4 passed (4)",
        "  7 passing (12ms)",
        "# tests 3\n# pass 3\n# fail 0",
        "?   \tapp/cmd\t[no test files]\nok  \tapp/lib\t0.004s",
        "test result: ok. 5 passed; 0 failed; 0 ignored\ntest result: ok. "
        "0 passed; 0 failed; 0 ignored",
        "12 examples, 0 failures",
        "3 runs, 5 assertions, 0 failures, 0 errors, 0 skips",
        "[INFO] Tests run: 4, Failures: 0, Errors: 0, Skipped: 0",
        "Passed!  - Failed:     0, Passed:     8, Skipped:     0",
        "OK (3 tests, 7 assertions)",
        "100% tests passed, 0 tests failed out of 6",
    ],
    "fail": [
        "==== 1 failed, 3 passed in 0.12s ====",
        "2 errors in 0.30s",
        "FAILED tests/test_a.py::test_b - assert 0",
        "Ran 2 tests in 0.001s\n\nFAILED (errors=1)",
        "Test Suites: 1 failed, 1 passed, 2 total\nTests:       4 passed, 4 total",
        "      Tests  1 failed | 3 passed (4)",
        "  7 passing (12ms)\n  1 failing",
        "\u2139 pass 2\n\u2139 fail 1",
        "FAIL\tapp/a\t0.1s\nok  \tapp/b\t0.1s",
        "test result: FAILED. 4 passed; 1 failed",
        "12 examples, 1 failure",
        "3 runs, 5 assertions, 0 failures, 1 errors, 0 skips",
        "[ERROR] Tests run: 4, Failures: 0, Errors: 2, Skipped: 0",
        "Failed!  - Failed:     1, Passed:     7",
        "83% tests passed, 1 tests failed out of 6",
    ],
    "empty": [
        "==== no tests ran in 0.01s ====",
        "3 skipped, 4 deselected in 0.01s",
        "Ran 0 tests in 0.000s\n\nOK",
        "Ran 2 tests in 0.000s\n\nOK (skipped=2)",
        "No tests found, exiting with code 0",
        "No test files found, exiting with code 1",
        "ok  \tapp/lib\t0.002s [no tests to run]",
        "test result: ok. 0 passed; 0 failed; 0 ignored; 0 measured; 9 filtered out",
        "0 examples, 0 failures",
        "  0 passing (1ms)",
    ],
    "unknown": ["", "OK", "3 uploads failed, retrying", "the 2 passed values are equal"],
}


@pytest.mark.parametrize(
    ("status", "output"),
    [(status, text) for status, texts in OUTPUTS_BY_STATUS.items() for text in texts],
)
def test_parse_test_output_runner_summary_gives_status(status, output):
    assert parse_test_output(output).status == status


def test_parse_test_output_exit_code_can_fail_run_but_not_pass_it():
    assert parse_test_output("3 passed in 0.1s\nCoverage is too low", 1).status == "fail"
    assert parse_test_output("no tests ran in 0.01s", 5).status == "empty"
    assert parse_test_output("", 0).status == "unknown"


@pytest.mark.parametrize(
    ("output", "is_from_exit_code", "passed_count"),
    [("1 failed, 3 passed in 0.1s", False, 3), ("Segmentation fault", True, None)],
)
def test_parse_test_output_failure_reports_source_and_passed_count(
    output, is_from_exit_code, passed_count
):
    result = parse_test_output(output, 1)
    assert (result.is_from_exit_code, result.passed_count) == (is_from_exit_code, passed_count)
