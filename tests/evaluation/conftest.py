import pytest

from tests.support.evaluation import EvaluatorFixture
from tests.support.sandbox import Sandbox


@pytest.fixture(scope="package")
def evaluator():
    """Provide an evaluator on a shared installed sandbox, for tests that change no files."""
    with Sandbox() as sandbox:
        yield EvaluatorFixture(sandbox.install_harnessd())


@pytest.fixture
def isolated_evaluator(sandbox):
    """Provide an evaluator on the test's own sandbox, for tests that change files."""
    return EvaluatorFixture(sandbox)
