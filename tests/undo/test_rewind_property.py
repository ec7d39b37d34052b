"""Rewind and redo seeded random sessions, and compare the project with an independent model.

HARNESSD_TEST_SEED_COUNT sets the number of seeds per test, and HARNESSD_TEST_FIRST_SEED the first.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.undo.random_session import check_random_session

FIRST_SEED = int(os.environ.get("HARNESSD_TEST_FIRST_SEED", "0"))


def list_seeds(default_count):
    seed_count = int(os.environ.get("HARNESSD_TEST_SEED_COUNT", default_count))
    return list(range(FIRST_SEED, FIRST_SEED + seed_count))


def run_on_small_tmpfs(*argv):
    """Run `argv` in a private mount namespace, with TMPDIR on a tmpfs of 16 MiB."""
    script = 'mount -t tmpfs -o size=16m tmpfs "$TMPDIR" && exec "$@"'
    with tempfile.TemporaryDirectory() as mount_point:
        return subprocess.run(
            ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh", *argv],
            cwd=Path(__file__).parents[2],
            env=os.environ | {"TMPDIR": mount_point},
            capture_output=True,
            text=True,
        )


@pytest.mark.parametrize("seed", list_seeds(3))
def test_rewind_and_redo_after_random_session_match_model(seed):
    check_random_session(seed)


@pytest.mark.parametrize("seed", list_seeds(1))
def test_rewind_and_redo_with_killed_daemon_match_model(seed):
    check_random_session(seed, "kill")


@pytest.mark.parametrize("seed", list_seeds(1))
def test_rewind_and_redo_with_full_disk_match_model_after_rerun(seed):
    if shutil.which("unshare") and run_on_small_tmpfs("true").returncode == 0:
        code = f"import {check_random_session.__module__} as module\n"
        code += f"module.check_random_session({seed}, 'tmpfs')"
        process = run_on_small_tmpfs(sys.executable, "-c", code)
        assert process.returncode == 0, process.stderr
    elif shutil.which("prlimit"):
        check_random_session(seed, "rlimit")
    else:
        pytest.skip("neither a private mount namespace nor prlimit is available")
