from harnessd.model.effects import Delete, GitRestore
from harnessd.model.tool_calls import EditFile, ReadFile, WriteFile

ASK_LOSE_WORK = "ask files.lose_work"
DENY_SECRET_READ = "deny secrets.read"


def test_delete_of_authored_file_is_allowed_and_recorded_as_data_loss(evaluator):
    result = evaluator.evaluate_request("rm notes.txt", authored_files=["notes.txt"])
    assert result.strictest_finding.decision == "allow"
    assert result.data_loss_effects == [Delete(evaluator.get_path("notes.txt"))]


def test_data_loss_effects_list_only_unrecoverable_content(evaluator):
    assert (
        evaluator.evaluate_request(
            "rm -r docs dist; echo x >> notes.txt; echo x > new.txt"
        ).data_loss_effects
        == []
    )
    assert [
        type(effect) for effect in evaluator.evaluate_request("git reset --hard").data_loss_effects
    ] == [GitRestore]
    for request in ("sed -i s/a/b/ notes.txt", WriteFile(evaluator.get_path("notes.txt"), "")):
        assert [
            effect.path for effect in evaluator.evaluate_request(request).data_loss_effects
        ] == [evaluator.get_path("notes.txt")]


def test_authored_paths_list_only_content_from_session(evaluator):
    result = evaluator.evaluate_request(
        "echo a > new.txt; echo b >> notes.txt; mv drafts/plan.md moved.md"
    )
    assert result.authored_paths == [evaluator.get_path("new.txt")]
    assert set(result.written_paths) == set(
        map(evaluator.get_path, ("new.txt", "notes.txt", "drafts/plan.md", "moved.md"))
    )
    assert evaluator.evaluate_request(
        EditFile(evaluator.get_path("notes.txt")), authored_files=["notes.txt"]
    ).authored_paths == [evaluator.get_path("notes.txt")]


def test_policy_result_flags_mutating_and_unknown_commands(evaluator):
    flags = [
        (result.is_mutating, result.has_unknown_effects)
        for result in map(evaluator.evaluate_request, ("cat README.md", "touch x", "acme go"))
    ]
    assert flags == [(False, False), (True, False), (True, True)]


def test_writable_paths_allow_writes_except_negated_or_protected(evaluator):
    policy = {"writable_paths": ["~/Documents", "!~/Documents/private"]}
    assert evaluator.get_decision("echo x > documents/new.md", **policy) == "allow"
    assert evaluator.get_decision("rm ~/Documents/thesis.md", **policy) == ASK_LOSE_WORK
    assert (
        evaluator.get_decision("echo x > .github/hooks/a", writable_paths=[".github"])
        == "ask protected_paths"
    )
    assert (
        evaluator.get_decision("touch ~/Documents/private/a ~/Documents2", **policy)
        == "ask files.write_outside"
    )


def test_template_change_by_any_writer_is_denied(evaluator):
    policy = {"templates": ["docs/", "package-lock.json"]}
    for request in (
        "echo x >> docs/old.md",
        "rm -r docs",
        "git mv docs/old.md a",
        EditFile(evaluator.get_path("docs/old.md")),
    ):
        assert evaluator.get_decision(request, **policy) == "deny templates", request
    assert evaluator.get_decision("cp docs/old.md new.md", **policy) == "allow"


def test_directory_removal_with_protected_file_is_denied_except_in_dependencies(isolated_evaluator):
    isolated_evaluator.sandbox.write_files(
        {"docs/deep/AGENTS.md": "x", "node_modules/a/AGENTS.md": "x"}
    )
    assert (
        isolated_evaluator.get_decision("rm -r docs")
        == isolated_evaluator.get_decision("mv docs pages")
        == "deny protected_paths"
    )
    assert isolated_evaluator.get_decision("rm -r node_modules/a") == "allow"


def test_default_blocked_files_exempt_non_secrets_unless_listed_explicitly(isolated_evaluator):
    isolated_evaluator.sandbox.write_files(
        {
            "ca.pem": "CERTIFICATE",
            "tls.pem": "BEGIN PRIVATE KEY",
            ".env.ci": "A=1",
            "sub/.env/bin/x": "",
        }
    )
    isolated_evaluator.sandbox.run_git("add", ".env.ci")
    assert isolated_evaluator.get_decision("cat .env.ci") == DENY_SECRET_READ
    isolated_evaluator.sandbox.run_git("commit", "-m", "settings")
    assert isolated_evaluator.get_decision("cat ca.pem .env.ci sub/.env/bin/x") == "allow"
    assert (
        isolated_evaluator.get_decision("cat tls.pem")
        == isolated_evaluator.get_decision("cp .env .env.ci")
        == DENY_SECRET_READ
    )
    assert (
        isolated_evaluator.get_decision("cat .env.ci", blocked_files=[".env.ci"])
        == isolated_evaluator.get_decision("cat ca.pem", blocked_files=["*.pem"])
        == DENY_SECRET_READ
    )
    assert isolated_evaluator.get_decision("cat .env", blocked_files=["!.env"]) == "allow"


def test_read_of_ssh_key_under_any_name_is_denied(isolated_evaluator):
    isolated_evaluator.sandbox.write_files(
        {"deploy_key": "-----BEGIN OPENSSH PRIVATE KEY-----\nplaceholder\n"}
    )
    assert (
        isolated_evaluator.get_decision(ReadFile(isolated_evaluator.get_path("deploy_key")))
        == DENY_SECRET_READ
    )


def test_search_that_reaches_blocked_directory_is_denied(isolated_evaluator):
    isolated_evaluator.sandbox.write_files({"config/prod/db.yml": "needle\n"})
    assert (
        isolated_evaluator.get_decision("rg needle", blocked_files=["config/prod/"])
        == DENY_SECRET_READ
    )
    assert (
        isolated_evaluator.get_decision("rg needle src", blocked_files=["config/prod/"]) == "allow"
    )


def test_git_add_is_denied_only_if_it_would_stage_secret(isolated_evaluator):
    isolated_evaluator.sandbox.write_files({"secrets.json": "{}"})
    assert (
        isolated_evaluator.get_decision("git add -A")
        == isolated_evaluator.get_decision("git add .")
        == DENY_SECRET_READ
    )
    assert (
        isolated_evaluator.get_decision("git add -u && git add src")
        == isolated_evaluator.get_decision("git add . ':!secrets.json'")
        == "allow"
    )
    isolated_evaluator.sandbox.write_files({"../.ignore-everywhere": "secrets.json\n"})
    isolated_evaluator.sandbox.run_git(
        "config", "--global", "core.excludesFile", "~/.ignore-everywhere"
    )
    assert isolated_evaluator.get_decision("git add -A") == "allow"


def test_linked_worktree_is_evaluated_as_part_of_project(isolated_evaluator):
    worktree = isolated_evaluator.sandbox.home / "tree"
    isolated_evaluator.sandbox.run_git("worktree", "add", worktree, "unmerged")
    assert (
        isolated_evaluator.get_decision("echo x > new.txt && rm idea.txt && git push", cwd=worktree)
        == "allow"
    )
    assert isolated_evaluator.get_decision("rm AGENTS.md", cwd=worktree) == "deny protected_paths"
    assert (
        isolated_evaluator.get_decision("rm -rf ../tree")
        == isolated_evaluator.get_decision("git worktree remove --force tree")
        == "allow"
    )
    (worktree / "work.txt").write_text("unrecoverable")
    assert isolated_evaluator.get_decision("rm -rf ../tree") == ASK_LOSE_WORK
    assert isolated_evaluator.get_decision("git worktree remove --force tree") == "ask git.discard"


def test_delete_of_change_hidden_from_git_status_asks(isolated_evaluator):
    isolated_evaluator.sandbox.run_git("update-index", "--skip-worktree", "README.md")
    isolated_evaluator.sandbox.write_files({"README.md": "mine", "docs/we*ird [1].md": "mine"})
    assert (
        isolated_evaluator.get_decision("rm README.md")
        == isolated_evaluator.get_decision("rm docs/we*")
        == ASK_LOSE_WORK
    )
    assert isolated_evaluator.get_decision("git clean -f docs") == "ask git.discard"


def test_delete_in_broken_repository_asks(isolated_evaluator):
    (isolated_evaluator.sandbox.project / ".git/HEAD").write_text("broken")
    assert isolated_evaluator.get_decision("rm docs/old.md") == ASK_LOSE_WORK
    assert isolated_evaluator.get_decision("git reset --hard") == "ask git.discard"


def test_stash_drop_after_apply_is_allowed(isolated_evaluator):
    assert isolated_evaluator.get_decision("git stash drop") == "ask git.discard"
    isolated_evaluator.sandbox.run_git("stash", "apply")
    assert isolated_evaluator.get_decision("git stash drop") == "allow"


def test_push_without_refspec_follows_git_config(isolated_evaluator):
    isolated_evaluator.sandbox.run_git("switch", "-c", "topic")
    isolated_evaluator.sandbox.run_git("config", "branch.topic.merge", "refs/heads/main")
    assert isolated_evaluator.get_decision("git push") == "allow"
    assert (
        isolated_evaluator.get_decision("git push", protected_branches=["top*"])
        == "ask git.publish"
    )
    isolated_evaluator.sandbox.run_git("config", "push.default", "upstream")
    assert isolated_evaluator.get_decision("git push") == "ask git.publish"
