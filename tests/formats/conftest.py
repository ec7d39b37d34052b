import pytest

from tests.formats.environment import create_environment


@pytest.fixture
def released_environment():
    """A project and state directory as the released commit left them."""
    with create_environment() as environment:
        environment.load_released_data()
        yield environment
