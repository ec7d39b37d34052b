"""Read a project's complete state, and predict a rewind's result without harnessd's code."""

import os
import stat
from collections import defaultdict
from dataclasses import dataclass
from itertools import combinations
from pathlib import PurePath

_DEFAULT_DIRECTORY = (stat.S_IFDIR | 0o755, None)


@dataclass
class Step:
    """One action. A state maps (kind, name) to a value, and lacks the keys of absent things."""

    actor: str  # "agent" or "user"
    description: str
    before: dict
    after: dict
    checkpoint_id: str
    hard_links: set  # before the action


def read_project_state(sandbox, root=None):
    """Return the files, index entries, refs, HEAD, stashes and merge state of the checkout."""
    root, state = root or sandbox.project, {}
    for directory, directories, files in os.walk(root):
        directories[:] = set(directories) - {".git", ".harnessd", ".claude"}
        for path in (PurePath(directory, name) for name in directories + files if name != ".git"):
            mode, content = os.lstat(path).st_mode, None
            if stat.S_ISLNK(mode):
                content = os.readlink(path)
            elif stat.S_ISREG(mode):
                with open(path, "rb") as file:
                    content = file.read()
            state["file", str(path.relative_to(root))] = mode, content
    script = """
        export GIT_OPTIONAL_LOCKS=0
        git ls-files --stage -v --debug | awk '
            /^[^ ]/ { entry = $0 }
            /^  size:/ { print "index", ($NF ~ /^[26].......$/ ? "intent-to-add" : ""), entry }'
        git for-each-ref --format='ref %(objectname)%09%(refname)'
        printf 'head %s\tHEAD\n' "$(git symbolic-ref -q HEAD || git rev-parse HEAD)"
        sed 's/.*/merge &\tMERGE_HEAD/' "$(git rev-parse --git-path MERGE_HEAD)" 2>/dev/null
        git stash list --format='stash %H %gs%x09list'
    """
    rows = defaultdict(list)
    for line in sandbox.run_command("sh", "-c", script, cwd=root, check=True).stdout.splitlines():
        kind, _, row = line.partition(" ")
        value, _, name = row.partition("\t")
        if name != "refs/stash":
            rows[kind, name].append(value)
    return state | {key: tuple(values) for key, values in rows.items()}


def list_hard_links(root, state):
    """Return the pairs of names in `state` that share an inode."""
    inodes = {name: os.lstat(root / name).st_ino for kind, name in state if kind == "file"}
    return {pair for pair in combinations(sorted(inodes), 2) if inodes[pair[0]] == inodes[pair[1]]}


def predict_rewind(steps, present):
    """Return the state after a rewind of `steps` from the state `present`.

    A key returns to its value before the agent's first change, unless the user changed it last.
    """
    first_values, last_values = {}, {}
    for step in steps:
        if step.actor == "agent":
            for key in list_different_keys(step.before, step.after):
                first_values.setdefault(key, step.before.get(key))
                last_values[key] = step.after.get(key)
    reverted = {
        key: value for key, value in first_values.items() if present.get(key) == last_values[key]
    }
    expected = {key: value for key, value in (present | reverted).items() if value is not None}
    # A directory remains, or is recreated, for the user's files in it.
    for name in [name for kind, name in expected if kind == "file"]:
        for parent in PurePath(name).parents[:-1]:
            key = "file", str(parent)
            expected.setdefault(key, present.get(key, _DEFAULT_DIRECTORY))
    return expected


def list_different_keys(first, second):
    return sorted(key for key in first.keys() | second.keys() if first.get(key) != second.get(key))


def assert_same_state(actual, expected, context=""):
    differences = [
        f"{key}: expected {expected.get(key)!r:.200}, got {actual.get(key)!r:.200}"
        for key in list_different_keys(actual, expected)
    ]
    assert not differences, "\n".join([context, *differences])
