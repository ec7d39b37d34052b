import pytest

from tests.support.runner import RunnerFixture
from tests.support.tasks import create_project_sandbox


@pytest.fixture
def sandbox():
    """Yield a minimal repository instead of the sample project."""
    with create_project_sandbox() as sandbox:
        yield sandbox


@pytest.fixture
def runner(sandbox):
    return RunnerFixture(sandbox)
