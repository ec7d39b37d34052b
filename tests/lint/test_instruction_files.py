import json

import pytest

VALID_INSTRUCTIONS = """# App

Build with `npm run build`, and test:

```sh
make test  # quick
```

Code is in `src/app.py` and [the docs](docs/old.md#top).
Rebase on `origin/main`; import `react/jsx-runtime`.
Never use `any`. Never force-push. Do not read `.env`. Never commit secrets.
See https://example.com/a/b.md.
"""


def audit_instruction_text(sandbox, text, *args):
    sandbox.write_files({"AGENTS.md": text})
    process = sandbox.run_cli("audit", "--json", *args)
    return json.loads(process.stdout)


def test_audit_reports_nothing_for_valid_file(module_sandbox):
    assert (
        audit_instruction_text(module_sandbox, "\ufeff" + VALID_INSTRUCTIONS.replace("\n", "\r\n"))[
            "status"
        ]
        == "pass"
    )


def test_audit_reports_size_missing_commands_and_stale_paths(module_sandbox):
    text = (
        "# App\n\nSee `src/gone.py`,\nthen [this](guide.md).\n\n```\nnpm run gone\nmake lost\n```\n"
        + "filler\n" * 200
    )
    findings = [
        (finding["kind"], finding["line"])
        for finding in audit_instruction_text(module_sandbox, text)["remarks"]
    ]
    assert findings == [
        ("size", 1),
        ("path", 3),
        ("path", 4),
        ("script", 7),
        ("script", 8),
        *[("commands", 1)] * 2,
    ]


@pytest.mark.parametrize(
    ("sentence", "command", "decision"),
    [
        ("Use pnpm, not npm.", "npm install vite", "deny"),
        ("**Never** commit unless the user asks.", "git commit -am x", "ask"),
        ("Don't edit `sql/`; it is generated.", "echo >> sql/report.sql", "deny"),
        ("Do not run `cargo update`, use `cargo build` instead.", "cargo update", "deny"),
        ("Never read `data/local.db`.", "cat data/local.db", "deny"),
    ],
)
def test_suggested_policy_enforces_audited_instruction(module_sandbox, sentence, command, decision):
    module_sandbox.set_policy("version = 1")
    (finding,) = audit_instruction_text(module_sandbox, f"{VALID_INSTRUCTIONS}\n- {sentence}\n")[
        "remarks"
    ]
    assert module_sandbox.send_bash_call(command).decision == "allow"
    module_sandbox.set_policy(finding["policy"])
    assert module_sandbox.send_bash_call(command).decision == decision
    assert (
        audit_instruction_text(module_sandbox, f"{VALID_INSTRUCTIONS}\n- {sentence}\n")["status"]
        == "pass"
    )


def test_suggest_writes_new_file_on_each_run(module_sandbox):
    written = {
        audit_instruction_text(module_sandbox, "# Bare\n", "--suggest")["suggestions"]
        for _ in range(2)
    }
    assert len(written) == 2
    assert (module_sandbox.project / "AGENTS.md").read_text() == "# Bare\n"


def test_audit_fails_without_instruction_file(sandbox):
    (sandbox.project / "AGENTS.md").unlink()
    process = sandbox.run_cli("audit", "--json")
    assert (process.returncode, json.loads(process.stdout)["status"]) == (1, "unknown")
