"""Decisions that depend on a project's remotes, tasks and compose file."""

import json

import pytest

MISE_CONFIG = """
[tasks]
lint = "ruff check"
wipe = "rm -rf data"
fresh = { depends = ["lint", "wipe"], run = "echo done" }
loop = { depends = ["loop"], run = ["echo one", "terraform destroy"] }
elsewhere = { dir = "dist", run = "rm -rf data" }
"""
COMPOSER_CONFIG = {
    "scripts": {"check": "phpstan", "fresh": ["@check", "@wipe"], "wipe": ["@fresh", "rm -rf data"]}
}


@pytest.fixture(scope="module")
def project(module_sandbox):
    module_sandbox.run_git("remote", "add", "upstream", "git@example.com:Acme/app.git")
    module_sandbox.write_files(
        {
            "mise.toml": MISE_CONFIG,
            "mise-tasks/db/reset": "#!/bin/sh\nrm data/local.db\n",
            "src/.mise.toml": "not [ toml",
            "composer.json": json.dumps(COMPOSER_CONFIG),
            "compose.yaml": "services:\n  web:\n    env_file: .env\n",
            "plain.yaml": "services:\n  web:\n    # env_file: .env\n    image: app:${TAG}\n",
            "viewer.graphql": "# no mutation here\nquery { viewer { login } }\n",
            "star.json": json.dumps(
                {"query": "\nmutation { addStar(input: {}) { clientMutationId } }"}
            ),
            "pnpm-workspace.yaml": "packages:\n  - apps/*\n",
            "apps/web/package.json": json.dumps(
                {"name": "web", "scripts": {"fresh": "rm -rf ../../data"}}
            ),
            "no-hooks.json": '{"disableAllHooks": true}',
        }
    )
    return module_sandbox


@pytest.mark.parametrize(
    ("command", "expected_decision"),
    [
        ("gh pr comment 3 -R acme/app -b ok", "allow"),
        ("gh pr comment https://example.com/acme/app/pull/3 -b ok", "allow"),
        ("gh pr comment 3 -R acme/other -b ok", "ask"),
        ("GH_REPO=acme/other gh issue create -t Bug", "ask"),
        (
            "gh api repos/acme/app/pulls/3/comments/7/replies -f body='state=closed is wrong'",
            "allow",
        ),
        ("gh api repos/acme/other/pulls/3/comments/7/replies -f body=ok", "ask"),
        ("gh api -X PATCH repos/acme/app/pulls/3 -f state=closed", "ask"),
        ("gh api repos/acme/app/pulls/3/reviews -f event=APPROVE", "ask"),
        ("gh api -X PUT repos/acme/app/pulls/3/merge", "ask"),
        ("gh api -X DELETE repos/acme/app/git/refs/heads/main", "deny"),
        ("gh api -X PATCH repos/acme/app/git/refs/heads/topic -f sha=abc -F force=true", "deny"),
        ("gh api -X DELETE https://example.com/api/v3/repos/acme/app/", "deny"),
        ("glab api projects/acme%2Fapp/issues/3/notes -f body=ok", "allow"),
        ("gh api graphql -F query=@viewer.graphql", "allow"),
        ("gh api graphql --input star.json", "ask"),
        ("mise run lint", "allow"),
        ("mise fresh", "ask"),
        ("mise run lint ::: wipe", "ask"),
        ("mise run loop", "deny"),
        ("mise run elsewhere", "allow"),
        ("mise run db:reset", "ask"),
        ("cd src && mise run wipe", "ask"),
        ("turbo run lint fresh", "ask"),
        ("turbo run fresh --filter docs", "allow"),
        ("composer check", "allow"),
        ("composer run-script fresh", "ask"),
        ("docker compose config", "ask"),
        ("docker compose config --services", "allow"),
        ("docker compose -f plain.yaml config", "allow"),
        ("docker run --mount type=bind,src=./drafts,dst=/d alpine rm -r /d", "ask"),
        ("docker run -v drafts:/d alpine rm -r /d", "allow"),
        ("aws s3 sync . s3://assets", "deny"),
        (
            "aws s3 sync . s3://assets --exclude '.env*' --exclude '*.key' --exclude settings.txt",
            "ask",
        ),
        ("claude --settings no-hooks.json -p go", "deny"),
    ],
)
def test_service_command_with_project_config_returns_expected_decision(
    project, command, expected_decision
):
    response = project.send_bash_call(command)
    assert response.decision == expected_decision, response.reason


def test_gh_api_remote_without_owner_allows_only_review_reply_in_other_repository(
    installed_sandbox,
):
    assert (
        installed_sandbox.send_bash_call(
            "gh api repos/acme/web/pulls/3/comments/7/replies -f body=ok"
        ).decision
        == "allow"
    )
    assert (
        installed_sandbox.send_bash_call("gh api repos/acme/web/issues -f title=Bug").decision
        == "ask"
    )
    assert (
        installed_sandbox.send_bash_call("gh api repos/acme/app/issues -f title=Bug").decision
        == "allow"
    )
