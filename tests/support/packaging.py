"""The checkout under test, and the environment that pip needs to install it."""

import ast
import os
import re
import subprocess
import sys
from pathlib import Path

CHECKOUT = Path(__file__).parents[2]


# Read before the tests replace HOME.
OUTER_ENV = dict(os.environ)


def build_pip_environment():
    """Return the developer's index, certificate, proxy and cache settings as variables.

    The tests run pip with a different home directory, where it would not find them.
    """

    def run_pip(*args):
        return subprocess.run(
            [sys.executable, "-m", "pip", *args], env=OUTER_ENV, capture_output=True, text=True
        ).stdout

    env = {"PIP_CACHE_DIR": run_pip("cache", "dir").strip()}
    for name, value in re.findall(
        r"^(?:global|install)\.([\w-]+)=(.*)$", run_pip("config", "list"), re.MULTILINE
    ):
        env[f"PIP_{name.upper().replace('-', '_')}"] = ast.literal_eval(value)
    return env | {
        name: value
        for name, value in OUTER_ENV.items()
        if re.search("^PIP_|_PROXY$|CERT|_CA_", name.upper())
    }
