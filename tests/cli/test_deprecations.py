"""A deprecation warning that harnessd's code triggers fails the tests."""

import subprocess
import sys

import pytest

SOURCE = "import warnings; warnings.warn('deprecated call', DeprecationWarning)"


def test_deprecation_warning_in_test_process_raises():
    with pytest.raises(DeprecationWarning):
        exec(SOURCE, {"__name__": "harnessd.example"})


@pytest.mark.parametrize(("module", "exit_code"), [("harnessd.example", 1), ("dependency", 0)])
def test_deprecation_warning_in_isolated_subprocess_raises_only_for_harnessd(module, exit_code):
    argv = [sys.executable, "-I", "-c", f"__name__ = {module!r}; {SOURCE}"]
    result = subprocess.run(argv, env={}, capture_output=True)
    assert result.returncode == exit_code, "`make .venv/.test` registers the warning filter"
