"""Destroy content that exists nowhere else, undo once, and compare every file."""

import pytest

# `$RM` is a program that the analysis does not know.
SCENARIOS = {
    "untracked-source-named-coverage": (
        "mkdir -p src/coverage src/target; echo a > src/coverage/a.py; echo b > src/target/x.c",
        "git clean -fd src",
    ),
    "staged-file-in-ignored-directory": (
        "echo work > dist/manual.js; git add -f dist/manual.js",
        "git reset --hard",
    ),
    "skip-worktree-file": (
        "git update-index --skip-worktree Makefile; echo local >> Makefile",
        "git show HEAD:Makefile > Makefile",
    ),
    "merge-overwrites-ignored-file": (
        "git commit -qam work; git switch -qc seed; echo seed > data/seed.csv;"
        "git add -f data/seed.csv; git commit -qm seed; git switch -q main;"
        "echo measured > data/seed.csv",
        "git merge -q seed",
    ),
    "nested-repository-with-stash": (
        "git init -q tool; cd tool; echo 1 > a; git add a; git commit -qm a; echo 2 > a;"
        "git stash -q; echo 3 > a",
        "$RM -rf tool",
    ),
    "submodule-deinit": (
        "git init -q ../lib; (cd ../lib; echo 1 > a; git add a; git commit -qm a);"
        "git -c protocol.file.allow=always submodule add -q ~/lib lib; git commit -qam lib;"
        "echo work >> lib/a; echo new > lib/b",
        "git submodule deinit -f lib",
    ),
    "file-in-linked-worktree": (
        "git worktree add -q ../feature; echo work >> ../feature/README.md",
        "$RM ../feature/README.md",
    ),
    "make-target-with-unknown-program": (
        "printf 'lint:\\n\\t../bin/cleanup-tool -r data drafts\\n' >> Makefile",
        "make lint",
    ),
    "git-hook-deletes-files": (
        "printf '#!/bin/sh\\nrm -r data\\n' > .git/hooks/pre-commit; chmod +x .git/hooks/*",
        "git commit -qam work",
    ),
    "script-empties-database": (
        "python3 -c \"import sqlite3; sqlite3.connect('data/app.db').executescript("
        "'PRAGMA journal_mode=wal; CREATE TABLE t(x); INSERT INTO t VALUES (1)')\";"
        "echo \"import sqlite3; sqlite3.connect('data/app.db').executescript('DELETE FROM t')\""
        " > fixtures.py; echo 'import fixtures' > check.py",
        "python3 -B check.py",
    ),
    "archive-overwrites-files": (
        "tar cf ../old.tar notes.txt data; echo newer > notes.txt; echo newer > data/local.db",
        "tar xf ../old.tar",
    ),
    "directory-replaced-by-file": ("", "$RM -r drafts && echo x > drafts"),
    "stash-of-ignored-files-cleared": ("", "git stash -q --all -- data && git stash clear"),
}


@pytest.mark.parametrize(("setup", "command"), SCENARIOS.values(), ids=SCENARIOS)
def test_undo_after_scenario_restores_every_file(agent, setup, command):
    sandbox = agent.sandbox
    (sandbox.home / "bin").mkdir()
    preparation = 'git remote remove origin; cp "$(command -v rm)" ../bin/cleanup-tool'
    sandbox.run_command("bash", "-ec", f"{preparation}\n{setup}", check=True)
    worktree_file = sandbox.home / "feature/README.md"
    expected_state = agent.read_state() | {"worktree": worktree_file.exists()}

    def list_differences():
        state = agent.read_state() | {"worktree": worktree_file.exists()}
        return [key for key, value in expected_state.items() if state.get(key) != value]

    agent.start_turn()
    agent.run_command(command.replace("$RM", "../bin/cleanup-tool"))
    assert list_differences()
    output = agent.invoke_cli("undo", "--yes")
    assert not list_differences(), output
