import pytest

from tests.support.sandbox import Sandbox


@pytest.fixture
def empty_sandbox():
    """Yield an empty project outside git."""
    with Sandbox(empty=True) as sandbox:
        yield sandbox


@pytest.fixture
def git_sandbox(empty_sandbox):
    """Return a project with one empty commit."""
    empty_sandbox.run_git("init")
    empty_sandbox.run_git("commit", "--allow-empty", "-m", "first")
    return empty_sandbox
