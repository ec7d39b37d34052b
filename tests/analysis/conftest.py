import pytest

from tests.support.call_analysis import SampleAnalyzer
from tests.support.sandbox import Sandbox


@pytest.fixture(scope="package")
def sample():
    with Sandbox() as sandbox:
        yield SampleAnalyzer(sandbox)
