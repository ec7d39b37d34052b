"""Decisions that depend on what git tracks."""

import time

import pytest

from harnessd.engine.call_evaluation import analyze_and_evaluate_call
from harnessd.evaluation import PolicyEvaluator
from harnessd.evaluation.policy_loader import build_preset_policy
from harnessd.model.tool_calls import RunShell, ToolCall
from harnessd.programs.registry import ProgramRegistry
from harnessd.workspace import file_finder
from tests.support.evaluation import EvaluatorFixture
from tests.support.install import commit_files
from tests.support.sandbox import Sandbox


@pytest.fixture(scope="module")
def build_tree_evaluator():
    with Sandbox() as sandbox:
        names = [
            "src/build/a.py",
            "src/build/b.py",
            "lib/dist/a.py",
            "build/a.js",
            "web/dist/.keep",
            "app/target/a.rs",
        ]
        commit_files(sandbox, dict.fromkeys(names, "1\n"))
        changed_names = [
            "src/build/a.py",
            "lib/dist/a.py",
            "build/a.js",
            "web/dist/out.js",
            "app/target/new.rs",
        ]
        sandbox.write_files(
            dict.fromkeys([*changed_names, "api/build/out.js", "src/build/a.pyc"], "2\n")
        )
        yield EvaluatorFixture(sandbox)


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("rm -rf src/build", "ask files.lose_work"),
        ("rm -rf lib", "ask files.lose_work"),  # ignored, but tracked
        ("echo > src/build/a.py", "ask files.lose_work"),
        ("find . -name build -prune -exec rm -rf {} +", "ask files.lose_work"),
        ("git restore src/build", "ask git.discard"),
        ("rm src/build/b.py src/build/a.pyc", "allow"),
        ("rm -rf build api/build web/dist app/target", "allow"),
    ],
)
def test_loss_of_source_in_build_named_directory_asks(build_tree_evaluator, command, expected):
    assert build_tree_evaluator.get_decision(command) == expected


def test_delete_of_new_file_among_tracked_source_records_data_loss(build_tree_evaluator):
    assert build_tree_evaluator.evaluate_request("rm -rf app/target").data_loss_effects
    assert not build_tree_evaluator.evaluate_request(
        "rm -rf build api/build web/dist"
    ).data_loss_effects


def test_delete_of_explicitly_disposable_directory_is_allowed(build_tree_evaluator):
    assert build_tree_evaluator.get_decision("rm -rf src/build", disposable=["build/"]) == "allow"


@pytest.fixture(scope="module")
def tracked_secret_evaluator():
    with Sandbox() as sandbox:
        commit_files(sandbox, {"old/secrets.json": "1\n"})
        sandbox.run_git("rm", "-q", "old/secrets.json")
        sandbox.run_git("commit", "-qm", "remove")
        commit_files(
            sandbox, {"conf/api.key": "1\n", "conf/ca.pem": "CERTIFICATE\n", ".env.test": "A=1\n"}
        )
        commit_files(sandbox, {"docs/new.md": "1\n"})
        sandbox.write_files(
            {"conf/api.key": "2\n", "conf/ca.pem": "CERTIFICATE 2\n", ".env.test": "A=2\n"}
        )
        yield EvaluatorFixture(sandbox)


@pytest.mark.parametrize(
    "command",
    [
        "git diff",
        "git diff HEAD conf",
        "cd src && git diff",
        "git show HEAD~1",
        "git show HEAD~2",
        "git log -p -2",
        "git log -p -- old",
        "git diff HEAD~2..HEAD",
        "git diff --cached HEAD~2",
        "git commit -am x",
    ],
)
def test_git_diff_output_with_blocked_file_is_denied(tracked_secret_evaluator, command):
    assert tracked_secret_evaluator.get_decision(command) == "deny secrets.read"


@pytest.mark.parametrize(
    "command",
    [
        "git diff --stat",
        "git diff src",
        "git diff --cached",
        "git show",
        "git log -p -1",
        "git log -pn 1",
        "git log",
    ],
)
def test_git_diff_output_without_blocked_file_is_allowed(tracked_secret_evaluator, command):
    assert tracked_secret_evaluator.get_decision(command) == "allow"


@pytest.mark.parametrize("command", ["git diff", "cd src; git show HEAD~1", "git diff -- conf"])
def test_git_diff_output_with_suggested_exclusion_is_allowed(tracked_secret_evaluator, command):
    suffix = tracked_secret_evaluator.evaluate_request(command).strictest_finding.remedy.split("`")[
        1
    ]
    assert tracked_secret_evaluator.get_decision(f"{command} {suffix}") == "allow"


def test_git_diff_output_with_stashed_or_unstaged_blocked_file_is_denied(isolated_evaluator):
    commit_files(isolated_evaluator.sandbox, {"api.key": "1\n"})
    assert isolated_evaluator.get_decision("git diff") == "allow"
    isolated_evaluator.sandbox.write_files({"api.key": "2\n"})
    isolated_evaluator.sandbox.run_git("stash")
    assert isolated_evaluator.get_decision("git stash show -p") == "deny secrets.read"
    isolated_evaluator.sandbox.run_git("rm", "--cached", "api.key")
    assert isolated_evaluator.get_decision("git diff HEAD") == "deny secrets.read"


def test_delete_of_large_tree_with_one_file_at_risk_asks(isolated_evaluator):
    commit_files(isolated_evaluator.sandbox, {f"big/{index:03}.txt": "1\n" for index in range(150)})
    assert isolated_evaluator.get_decision("rm -r big") == "allow"
    isolated_evaluator.sandbox.write_files({"big/149.txt": "2\n"})
    assert isolated_evaluator.get_decision("rm -r big") == "ask files.lose_work"
    commit_files(isolated_evaluator.sandbox, {"big/149.txt": "2\n", "big/z.key": "1\n"})
    assert isolated_evaluator.get_decision("rm -r big") == "ask files.lose_work"


def test_repeated_search_after_gitignore_change_uses_new_rules(sandbox, monkeypatch):
    monkeypatch.setattr(file_finder, "_SETTLED_NANOSECONDS", 0)
    policy_evaluator = PolicyEvaluator(build_preset_policy("standard"), sandbox.paths)

    def get_decision():
        call = ToolCall("Bash", str(sandbox.project), (RunShell("rg needle"),))
        _, result = analyze_and_evaluate_call(policy_evaluator, call, ProgramRegistry())
        return result.strictest_finding.decision

    sandbox.write_files({"src/.gitignore": "keys/\n", "src/deep/keys/a.key": "needle\n"})
    assert get_decision() == "allow"
    time.sleep(0.02)  # past the file system's clock tick
    (sandbox.project / "src/.gitignore").write_text("other/\n")
    assert get_decision() == "deny"


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("git mv src/app.py src/b.py && git reset --hard", "ask git.discard"),
        ("git mv src lib && git reset --hard", "ask git.discard"),
        ("git mv src/app.py src/b.py && git commit -am x && git reset --hard", "allow"),
        ("git mv docs/old.md docs/new.md && git checkout HEAD -- docs", "allow"),
    ],
)
def test_reset_after_git_mv_asks_only_for_uncommitted_changes(evaluator, command, expected):
    assert evaluator.get_decision(command) == expected


def test_git_clean_of_nested_repository_asks_only_with_double_force(isolated_evaluator):
    isolated_evaluator.sandbox.write_files({"tests/nested/work.txt": "1\n"})
    isolated_evaluator.sandbox.run_git("init", "-q", "tests/nested")
    assert isolated_evaluator.get_decision("git clean -fd tests") == "allow"
    assert isolated_evaluator.get_decision("git clean -ffd tests") == "ask git.discard"


@pytest.mark.parametrize(
    ("command", "needs_snapshot"),
    [
        ("mv notes.txt /tmp/x", True),
        ("mv drafts dist/", True),
        ("git rebase --abort", True),
        ("git restore --theirs src/app.py", True),
        ("mv docs /tmp/x", False),
        ("mv notes.txt docs/", False),
        ("git rebase --continue", False),
    ],
)
def test_allowed_call_that_may_lose_data_needs_snapshot(evaluator, command, needs_snapshot):
    result = evaluator.evaluate_request(command)
    assert evaluator.get_decision(command) == "allow"
    assert bool(result.data_loss_effects or result.has_unknown_effects) == needs_snapshot
