"""Create seeded random work, destroy some of it, undo, and compare the complete state."""

import os
import random
import shlex

import pytest

from tests.undo.conftest import list_undoable_calls

FILE_NAMES = [
    "a.txt",
    "with space.md",
    "ünï.py",
    "-dash",
    "deep/er/b.bin",
    "deep/c.sh",
    "new\nline",
]
COMMAND_TEMPLATES = [
    "rm -- {file}",
    "rm -rf {area}",
    "rm -rf tracked loose",
    "echo replaced > {file}",
    "mv -- {file} {other}",
    "cp -- {file} {other}",
    "sed -i.tmp '1s/^/x/' {file} && rm {file}.tmp",
    "mv {area} /{temp}/away && rm -r /{temp}/away && rm notes.txt",
    "find {area} -type f -delete",
    "git reset --hard",
    "git reset --hard HEAD~1",
    "git reset --hard unmerged",
    "git checkout -- tracked",
    "git checkout -f unmerged",
    "git restore --staged --worktree .",
    "git clean -fd",
    "git clean -fdx data certs loose",
    "git stash drop",
    "git stash drop 'stash@{{1}}'",
    "git stash clear",
    "git branch -D unmerged",
    "git branch -D merged unmerged",
    "git stash -u && git stash drop",
    "python3 ../shred.py",
]
SHRED_SCRIPT = """\
import os, subprocess
listing = subprocess.check_output(["find", "tracked", "loose", "-type", "f", "-print0"])
for path in listing.split(b"\\0")[:-1]:
    if len(path) % 2:
        os.remove(path)
    else:
        open(path, "w").close()
"""


def create_random_work(sandbox, generator):
    def write_random_files(area, probability):
        for name in FILE_NAMES:
            if generator.random() < probability or name in FILE_NAMES[:2]:
                sandbox.write_files(
                    {f"{area}/{name}": generator.randbytes(generator.choice([1, 300, 70_000]))}
                )
                if area == "loose" or name.endswith(".sh"):
                    os.chmod(
                        sandbox.project / area / name,
                        generator.choice([0o600, 0o755, 0o640] if area == "loose" else [0o755]),
                    )

    write_random_files("tracked", 1)
    sandbox.run_git("add", "tracked")
    sandbox.run_git("commit", "-m", "second")
    write_random_files("tracked", 0.3)
    sandbox.run_git("stash", "push", "-m", "second stash", "tracked")
    write_random_files("tracked", 0.3)
    sandbox.write_files({"tracked/staged only.txt": generator.randbytes(9)})
    sandbox.run_git("add", "tracked")
    write_random_files("tracked", 0.3)
    (sandbox.project / "docs/old.md").unlink()
    write_random_files("loose", 0.7)
    (sandbox.project / "loose/link").symlink_to("../README.md")
    (sandbox.project / "loose/empty").mkdir(0o700)
    sandbox.write_files({"../shred.py": SHRED_SCRIPT})


@pytest.mark.parametrize(("seed", "template"), list(enumerate(COMMAND_TEMPLATES)))
def test_undo_after_destructive_command_restores_state_and_is_reversible(agent, seed, template):
    sandbox, generator = (
        agent.sandbox,
        random.Random(f"{os.environ.get('HARNESSD_TEST_SEED', '')}{seed}"),
    )
    create_random_work(sandbox, generator)
    area = generator.choice(["tracked", "loose"])
    file, other = (shlex.quote(f"{area}/{name}") for name in generator.sample(FILE_NAMES[:2], 2))
    original_state = agent.read_state()

    agent.run_command(
        template.format(area=area, file=file, other=other, temp=sandbox.root.relative_to("/")),
        send_post_event=seed % 3 > 0,
    )
    destroyed_state = agent.read_state()
    assert destroyed_state != original_state
    agent.prune_unreachable_objects()

    sandbox.run_cli("undo", list_undoable_calls(sandbox)[0]["id"], "--yes", check=True)
    # `undo` leaves what the call created.
    restored_state = agent.read_state()
    assert {key: restored_state.get(key) for key in original_state} == original_state
    assert restored_state.keys() <= original_state.keys() | destroyed_state.keys()
    sandbox.run_git("fsck", "--no-dangling")

    sandbox.run_cli("redo", "--yes", check=True)
    assert agent.read_state() == destroyed_state
