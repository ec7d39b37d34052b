"""The `git status` parser, on the output of a real git."""

from harnessd.workspace.git.status import read_status


def read_sandbox_status(sandbox, *arguments, subdirectory=""):
    return read_status(sandbox.paths, str(sandbox.project / subdirectory), *arguments)


def test_read_status_in_subdirectory_returns_unquoted_names_relative_to_root(sandbox):
    sandbox.write_files({"src/staged é.py": "x", "src/two\nlines": "x"})
    sandbox.run_git("add", "src/staged é.py")
    status = read_sandbox_status(sandbox, "-uall", ".", subdirectory="src")
    changes = {change.name: change for change in status.changes}
    assert (changes["src/app.py"].code, changes["src/app.py"].is_staged) == (".M", False)
    assert (changes["src/staged é.py"].code, changes["src/staged é.py"].head_entry) == ("A.", "")
    assert {"src/app.py", "src/staged é.py", "src/two\nlines"} <= set(status.uncommitted_names)


def test_read_status_with_file_removed_from_index_lists_name_once(sandbox):
    sandbox.run_git("rm", "--cached", "README.md")
    assert read_sandbox_status(sandbox).uncommitted_names.count("README.md") == 1


def test_read_status_with_merge_conflict_returns_every_stage(sandbox):
    sandbox.run_git("commit", "-am", "base")
    for checkout_arguments in (("-b", "other"), ("main",)):
        sandbox.run_git("checkout", *checkout_arguments)
        sandbox.write_files({"README.md": checkout_arguments[-1]})
        sandbox.run_git("commit", "-am", "edit")
    sandbox.run_command("git", "merge", "other")
    status = read_sandbox_status(sandbox, "--branch")
    (change,) = status.changes
    index_lines = sandbox.run_git("ls-files", "--unmerged").splitlines()
    assert change.index_entries == [line.partition("\t")[0] for line in index_lines]
    assert change.head_entry == f"100644 {sandbox.run_git('rev-parse', 'HEAD:README.md').strip()}"
    assert status.commit == sandbox.run_git("rev-parse", "HEAD").strip()


def test_read_status_before_first_commit_returns_empty_commit(sandbox):
    sandbox.run_git("checkout", "--orphan", "new")
    assert read_sandbox_status(sandbox, "--branch").commit == ""
