"""The default PreToolUse hook against two other guards, each installed as its own docs say."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from functools import partial

from benchmarks.timing import BARE_PYTHON, Figure, time_interleaved
from tests.support.sandbox import Sandbox, build_tool_fields

SAFETY_NET, NAH = "cc-safety-net@2.4.5", "nah==0.11.0"
TARGET_SPEEDUP = 5


def _run_installer(*argv):
    """Run a package manager with the user's environment, which configures the registry.

    The callers' flags keep the packages' own install scripts from running.
    """
    subprocess.run(list(map(str, argv)), check=True, stdout=subprocess.DEVNULL)


def _install_safety_net(sandbox):
    """Install cc-safety-net, and return the hook command of its Claude Code plugin."""
    directory = sandbox.root / "npm"
    _run_installer(
        "npm",
        "install",
        "--prefix",
        directory,
        "--ignore-scripts",
        "--no-audit",
        "--no-fund",
        SAFETY_NET,
    )
    script = directory / "node_modules/cc-safety-net/dist/bin/cc-safety-net.js"
    return shlex.join([os.path.realpath(shutil.which("node")), str(script), "hook", "--coding-cli"])


def _install_nah(sandbox):
    """Install nah, and return the hook command that its installer writes."""
    bin_directory = sandbox.root / "venv/bin"
    _run_installer(sys.executable, "-m", "venv", bin_directory.parent)
    _run_installer(
        bin_directory / "pip",
        "install",
        "--quiet",
        "--disable-pip-version-check",
        "--only-binary=:all:",
        NAH,
    )
    sandbox.run_command(
        bin_directory / "nah",
        "install",
        "claude",
        env={"PATH": f"{bin_directory}:{sandbox.env['PATH']}"},
        check=True,
    )
    groups = json.loads((sandbox.home / ".claude/settings.json").read_text())["hooks"]["PreToolUse"]
    return next(group["hooks"][0]["command"] for group in groups if "Bash" in group["matcher"])


def _assert_hook_decision(sandbox, command, tool, tool_input, expects_intervention):
    payload = json.dumps(
        sandbox.build_payload("PreToolUse", **build_tool_fields(tool, tool_input))
    ).encode()
    env = sandbox.env | {"CLAUDE_PROJECT_DIR": str(sandbox.project)}
    process = subprocess.run(
        command,
        shell=True,
        input=payload,
        capture_output=True,
        cwd=sandbox.project,
        env=env,
        check=True,
    )
    assert (b'"deny"' in process.stdout or b'"ask"' in process.stdout) == expects_intervention, (
        command,
        process.stdout,
    )


def run_benchmark():
    with Sandbox() as harnessd, Sandbox() as safety_net, Sandbox() as nah:
        guards = {
            "harnessd": (harnessd, harnessd.install_harnessd().get_hook_command("PreToolUse")),
            SAFETY_NET: (safety_net, _install_safety_net(safety_net)),
            NAH: (nah, _install_nah(nah)),
        }
        actions = {
            "bare": partial(
                _assert_hook_decision, harnessd, shlex.join(BARE_PYTHON), "Read", {}, False
            )
        }
        for guard, (sandbox, command) in guards.items():
            calls = {
                "Read": ("Read", {"file_path": f"{sandbox.project}/src/app.py"}, False),
                "Bash, allowed": ("Bash", {"command": "git status && ls src | head -20"}, False),
                "Bash, denied": ("Bash", {"command": "git push --force origin main"}, True),
            }
            actions |= {
                (guard, name): partial(_assert_hook_decision, sandbox, command, *call)
                for name, call in calls.items()
            }
        times = time_interleaved(actions, rounds=60)
    yield Figure("sh -c 'python -I -S -c pass'", times["bare"], "ms")
    for name in calls:
        harnessd_ms = times["harnessd", name]
        yield Figure(f"{name}: harnessd", harnessd_ms, "ms")
        for competitor in (SAFETY_NET, NAH):
            speedup = times[competitor, name] / harnessd_ms
            title = (
                f"  of {competitor}'s {times[competitor, name]:.0f} ms ({speedup:.1f} times faster)"
            )
            yield Figure(
                title, harnessd_ms / times[competitor, name], "times", limit=1 / TARGET_SPEEDUP
            )
