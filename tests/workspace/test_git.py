import os

from harnessd.workspace.git import command as git
from harnessd.workspace.git.discovery import find_project_root


def test_git_query_starts_no_configured_program_and_leaves_index_unchanged(sandbox):
    marker = sandbox.root / "ran"
    program = sandbox.root / "program"
    program.write_text(f"#!/bin/sh\ntouch {marker}\ncat\n")
    program.chmod(0o755)
    project, paths = str(sandbox.project), sandbox.paths
    # This query caches the configuration.
    assert git.read_git_output(paths, project, "status", "--porcelain")
    sandbox.write_files(
        {
            ".gitattributes": "* filter=a=b diff=mine\n",
            ".git/more": f'[filter "a=b"]\nclean = {program}\nrequired\n',
        }
    )
    for key in ("core.fsmonitor", "diff.external", "diff.mine.textconv", "core.pager"):
        sandbox.run_git("config", key, program)
    sandbox.run_git("config", "include.path", "more")
    os.utime(sandbox.project / "README.md", (1, 1))
    index = (sandbox.project / ".git/index").read_bytes()

    for arguments in (
        ("status", "--porcelain"),
        ("diff",),
        ("ls-files", "-m"),
        ("diff", "--name-only", "HEAD"),
    ):
        assert "src/app.py" in git.read_git_output(paths, project, *arguments)

    assert not marker.exists()
    assert (sandbox.project / ".git/index").read_bytes() == index
    sandbox.run_git("-c", "core.fsmonitor=false", "status")
    assert marker.exists()


def test_git_query_ignores_daemon_environment(sandbox, monkeypatch):
    monkeypatch.setenv("GIT_DIR", "/nowhere")
    assert (
        git.read_git_output(sandbox.paths, str(sandbox.project), "config", "user.name") == "User\n"
    )
    assert git.read_git_output(sandbox.paths, str(sandbox.project), "rev-parse", "HEAD")
    assert git.read_optional_output(sandbox.paths, str(sandbox.home), "status") is None


def test_find_project_root_from_subdirectory_or_worktree_returns_main_project(sandbox):
    assert find_project_root(str(sandbox.project / "src")) is None
    sandbox.write_files({".harnessd/policy.toml": ""})
    sandbox.run_git("add", ".harnessd")
    sandbox.run_git("commit", "-m", "policy")
    sandbox.run_git("worktree", "add", sandbox.root / "tree")
    assert (
        find_project_root(str(sandbox.project / "src"))
        == find_project_root(str(sandbox.root / "tree/src"))
        == str(sandbox.project)
    )
