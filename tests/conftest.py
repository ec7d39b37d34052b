import pytest

from tests.support.claude import ClaudeClient, require_client_path
from tests.support.sandbox import Sandbox

pytest_plugins = ["tests.support.error_monitor"]


def pytest_configure(config):
    # By default, an assertion that fails in a thread is only a warning.
    config.addinivalue_line("filterwarnings", "error::pytest.PytestUnhandledThreadExceptionWarning")


def pytest_generate_tests(metafunc):
    """Fail collection if a parameter list is empty. By default pytest skips the test."""
    for marker in metafunc.definition.iter_markers("parametrize"):
        arguments = dict(zip(("argnames", "argvalues"), marker.args, strict=False)) | marker.kwargs
        names, values = arguments["argnames"], arguments["argvalues"]
        if not values:
            pytest.fail(f"{metafunc.definition.nodeid} has no values for {names}", pytrace=False)


@pytest.fixture(scope="session", autouse=True)
def _temporary_home(tmp_path_factory):
    """Point HOME and HARNESSD_HOME at a temporary directory, and unset CLAUDE_CONFIG_DIR.

    This isolates the code that tests call in their own process.
    """
    home = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(home))
        patch.setenv("HARNESSD_HOME", str(home / "state"))
        patch.delenv("CLAUDE_CONFIG_DIR", raising=False)
        yield


@pytest.fixture
def sandbox():
    """Create the sample project, without harnessd."""
    with Sandbox() as sandbox:
        yield sandbox


@pytest.fixture
def installed_sandbox(sandbox):
    """Create the sample project and run `harnessd install`."""
    return sandbox.install_harnessd()


@pytest.fixture(scope="module")
def module_sandbox():
    """Create an installed sample project, with one daemon for all tests of a module."""
    with Sandbox() as sandbox:
        yield sandbox.install_harnessd()


@pytest.fixture(scope="session")
def claude():
    return ClaudeClient(require_client_path("HARNESSD_TEST_CLAUDE"))
