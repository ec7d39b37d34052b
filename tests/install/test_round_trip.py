"""`install` followed by `uninstall` restores every file, for generated projects."""

import itertools
import json
from unittest import mock

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from harnessd.install.plan import PlannedChange
from tests.support.install import commit_files, get_git_status, invoke_cli, snapshot_home_directory
from tests.support.sandbox import Sandbox


@pytest.fixture(autouse=True)
def _disable_verification():
    """Replace `verify_install` with a mock, so that installs start no daemon."""
    with mock.patch("harnessd.cli.commands.install.verify_install"):
        yield


SETTINGS = (".claude/settings.json", ".claude/settings.local.json")
TEXT = st.text('a é"\\{}[],:#\n', max_size=6)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | TEXT,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(TEXT, inner, max_size=2),
    max_leaves=4,
)
GROUPS = st.fixed_dictionaries(
    {
        "hooks": st.lists(
            st.fixed_dictionaries({"type": st.just("command"), "command": TEXT}), max_size=2
        )
    },
    optional={"matcher": st.just("Bash")},
)
HOOKS = st.dictionaries(
    st.sampled_from(["PreToolUse", "Stop", "Notification"]), st.lists(GROUPS, max_size=2)
)
DOCUMENTS = st.fixed_dictionaries({}, optional={"first": VALUES, "hooks": HOOKS, "last": VALUES})


@st.composite
def draw_settings_text(draw):
    text = json.dumps(
        draw(DOCUMENTS),
        indent=draw(st.sampled_from([None, 0, 2, 4, "\t"])),
        separators=draw(st.sampled_from([None, (",", ":"), (" , ", " : ")])),
        ensure_ascii=draw(st.booleans()),
    )
    text = (
        draw(st.sampled_from(["", "\ufeff", "\n"]))
        + text
        + draw(st.sampled_from(["", "\n", "\n\n"]))
    )
    return text.replace("\n", draw(st.sampled_from(["\n", "\r\n"])))


PROSE = st.sampled_from(["", "# Rules", "# Rules\n", "\ufeff# Rules\r\n\r\n", b"caf\xe9\n"])
FILES = st.fixed_dictionaries(
    {},
    optional={
        **dict.fromkeys(
            (*SETTINGS, "../.claude/settings.json"),
            draw_settings_text() | st.sampled_from(["", "{\n}"]),
        ),
        "AGENTS.md": PROSE,
        ".gitignore": st.sampled_from([".claude/\n", ".claude/*\n!.claude/settings.json\n"]),
        ".harnessd/policy.toml": st.just('preset = "strict"\r\n'),
    },
)


def is_subsequence(candidate, sequence):
    remaining = iter(sequence)
    return all(character in remaining for character in candidate)


@settings(max_examples=40, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(
    name=st.sampled_from(["app", "my app's [1]", "prøjekt 日本"]),
    files=FILES,
    exclude=st.none() | PROSE,
    git=st.sampled_from(["none", "untracked", "tracked", "first tracked"]),
)
def test_install_upgrade_enhance_and_uninstall_leave_every_file_identical(
    name, files, exclude, git
):
    with Sandbox(name, empty=True) as sandbox:
        sandbox.write_files(files)
        if git != "none":
            sandbox.run_git("init", "--template=")
            sandbox.write_files({} if exclude is None else {".git/info/exclude": exclude})
            project_files = [name for name in files if not name.startswith("..")]
            tracked = {"tracked": project_files, "first tracked": project_files[:1]}.get(git)
            if tracked:
                commit_files(sandbox, {name: files[name] for name in tracked})
        before, status = snapshot_home_directory(sandbox), get_git_status(sandbox)

        invoke_cli(sandbox, "install", "--dry-run")
        assert snapshot_home_directory(sandbox) == before and not sandbox.state_directory.exists()

        invoke_cli(sandbox, "install")
        installed = snapshot_home_directory(sandbox)
        assert get_git_status(sandbox) == status
        for path, (content, mode) in before.items():
            assert installed[path][1] == mode
            if "/settings" in path:
                assert is_subsequence(b"".join(content.split()), installed[path][0])
                json.loads(installed[path][0] or "{}")
            elif not path.endswith("info/exclude"):
                assert installed[path][0] == content

        for flags in ([], ["--upgrade"]):
            invoke_cli(sandbox, "install", *flags)
            assert snapshot_home_directory(sandbox) == installed

        invoke_cli(sandbox, "install", "--enhance")
        assert b"harnessd:begin" in (sandbox.project / "AGENTS.md").read_bytes()
        invoke_cli(sandbox, "uninstall", "--yes")
        assert snapshot_home_directory(sandbox) == before


def run_cli_until_step(sandbox, step, *args):
    """Run the CLI with `args`, interrupting file change `step`. Return whether it was reached."""
    step_counter, apply_change = itertools.count(), PlannedChange.apply_change

    def apply_change_or_interrupt(change):
        if next(step_counter) == step:
            raise InterruptedError
        apply_change(change)

    with mock.patch.object(PlannedChange, "apply_change", apply_change_or_interrupt):
        try:
            invoke_cli(sandbox, *args)
        except InterruptedError:
            return True
    return False


@pytest.fixture
def populated_sandbox(git_sandbox):
    git_sandbox.write_files({SETTINGS[0]: '{"hooks": {"Stop": [ ]}}', "AGENTS.md": "# Rules"})
    return git_sandbox


@pytest.mark.parametrize("should_rerun", [True, False])
def test_interrupted_install_can_be_rerun_or_uninstalled(populated_sandbox, should_rerun):
    before = snapshot_home_directory(populated_sandbox)
    invoke_cli(populated_sandbox, "install", "--enhance")
    installed_snapshot = snapshot_home_directory(populated_sandbox)
    invoke_cli(populated_sandbox, "uninstall", "--yes")
    for step in itertools.count():
        if not run_cli_until_step(populated_sandbox, step, "install", "--enhance"):
            break
        if should_rerun:
            invoke_cli(populated_sandbox, "install", "--enhance")
            assert snapshot_home_directory(populated_sandbox) == installed_snapshot
        invoke_cli(populated_sandbox, "uninstall", "--yes")
        assert snapshot_home_directory(populated_sandbox) == before
    assert step > 6


def test_interrupted_uninstall_can_be_rerun(populated_sandbox):
    before = snapshot_home_directory(populated_sandbox)
    for step in itertools.count():
        invoke_cli(populated_sandbox, "install", "--enhance")
        if not run_cli_until_step(populated_sandbox, step, "uninstall", "--yes"):
            break
        invoke_cli(populated_sandbox, "uninstall", "--yes")
        assert snapshot_home_directory(populated_sandbox) == before
    assert step > 6
