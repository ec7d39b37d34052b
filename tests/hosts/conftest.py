import pytest

from tests.support.hosts import ALL_HOSTS_ARGUMENTS
from tests.support.sandbox import Sandbox


@pytest.fixture(scope="module")
def all_hosts_sandbox():
    """Yield the sample project with every host's hooks and a daemon, shared by a module."""
    with Sandbox() as sandbox:
        sandbox.install_harnessd(*ALL_HOSTS_ARGUMENTS).run_cli("start", check=True)
        yield sandbox
