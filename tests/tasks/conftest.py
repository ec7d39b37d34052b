import pytest

from tests.support.tasks import create_project_sandbox


@pytest.fixture
def plain():
    with create_project_sandbox() as sandbox:
        yield sandbox
