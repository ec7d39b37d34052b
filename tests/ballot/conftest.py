import os
import shutil

import pytest
from selenium import webdriver

_CHROMIUM_FLAGS = (
    "headless disable-gpu disable-quic no-first-run disable-background-networking "
    "disable-component-update "
    "disable-sync disable-dev-shm-usage window-size=1100,900"
)


def _require_executable(variable, *names):
    """Return the executable that `variable` names, or else one of `names` on PATH.

    Skip the test if `variable` is unset and none of `names` is found. Fail it if `variable` names a
    missing executable, so that CI cannot skip these tests.
    """
    if not (path := os.environ.get(variable) or next(filter(None, map(shutil.which, names)), None)):
        pytest.skip(f"needs {names[0]}: install it, or set {variable}")
    return shutil.which(path) or pytest.fail(f"{variable} names {path}, which does not exist")


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    options = webdriver.ChromeOptions()
    options.binary_location = _require_executable(
        "HARNESSD_TEST_CHROMIUM", "chromium", "chromium-browser"
    )
    for flag in [*_CHROMIUM_FLAGS.split(), f"user-data-dir={tmp_path_factory.mktemp('profile')}"]:
        options.add_argument(f"--{flag}")
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    service = webdriver.ChromeService(
        _require_executable("HARNESSD_TEST_CHROMEDRIVER", "chromedriver")
    )
    with webdriver.Chrome(options, service) as driver:
        yield driver
