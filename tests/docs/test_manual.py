"""Check the manual: its generated tables, its links, and its example commands and policies."""

import json
import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from harnessd.evaluation.policy_loader import build_preset_policy
from harnessd.policy.layers import parse_layer
from scripts.generate_docs import PAGES, ROOT, regenerate_tables
from tests.support.sandbox import build_tool_fields

# The examples that are expected to exit non-zero.
EXPECTED_EXIT_CODES = {
    "hosts.md: harnessd doctor": 1,  # the hosts' trust steps are still pending
    "commands.md: harnessd audit --suggest": 1,
    "workflow.md: harnessd prior-art check": 1,
    "ballots.md: harnessd ballot ballot.json": 2,
}
# A provider that adds one task as the initializer, and otherwise completes it.
PROVIDER_SCRIPT = f"""\
#!/bin/sh
cd "$1"
[ "$3" = initializer ] &&
  exec {Path(sys.executable).with_name("harnessd")} task add Plan --accept 'test -f work.txt'
echo "$4" > work.txt
"""
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def list_code_blocks(page, *languages):
    return [
        token.content for token in MarkdownIt().parse(page.read_text()) if token.info in languages
    ]


def iter_example_commands(page):
    """Yield each example command on `page`, with the output lines shown under it."""
    for block in list_code_blocks(page, "sh"):
        yield from ((line, []) for line in block.splitlines() if line.startswith("harnessd "))
    for block in list_code_blocks(page, "console"):
        for command, *output in (part.splitlines() for part in re.split(r"(?m)^\$ ", block)[1:]):
            yield command, output


@each_page
def test_generated_tables_are_current(page):
    assert regenerate_tables(page.read_text()) == page.read_text(), "run `make docs`"


@each_page
def test_links_and_anchors_resolve(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", path.read_text())
            assert anchor in [
                re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in headings
            ], anchor


def test_readme_links_every_page_and_names_existing_make_targets():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
    named_targets = {
        target
        for page in PAGES
        for target in re.findall(r"(?m)(?:^|`)make ([a-z][a-z-]+)", page.read_text())
    }
    assert (
        {"demo", "install", "test"}
        <= named_targets
        <= set(re.findall(r"(?m)^([\w-]+):", (ROOT / "Makefile").read_text()))
    )


def test_powers_table_matches_presets():
    page = (ROOT / "docs/powers.md").read_text()
    rows = re.findall(r"(?m)^\| (`[^|]+`) \|.*\| (allow|ask|deny) \| (allow|ask|deny) \|$", page)
    for column, preset in enumerate(("standard", "strict"), 1):
        documented_powers = {
            power: row[column] for row in rows for power in re.findall(r"`(.+?)`", row[0])
        }
        assert documented_powers == build_preset_policy(preset).powers


@pytest.mark.parametrize(
    "page",
    [
        page
        for page in PAGES
        if list_code_blocks(page, "toml") and page.stem not in ("programs", "inline-code")
    ],
    ids=str,
)
def test_example_policies_parse_without_error(page):
    for block in list_code_blocks(page, "toml"):
        assert parse_layer("project", page, block).values


def prepare_example(sandbox, argv):
    """Create the state that the example `argv` assumes, and return the argv to run.

    The result has a decision id in place of `ID`, and a short timeout for `ballot`.
    """
    match argv[1:]:
        case ["allow", *_] | ["why"]:
            sandbox.send_bash_call("git push origin main")
        case ["undo" | "rewind" | "diff", *_]:
            sandbox.write_files({"scrap.txt": "unrecoverable"})
            sandbox.send_event("UserPromptSubmit", prompt="Clean up.")
            fields = build_tool_fields("Bash", {"command": "rm scrap.txt"})
            sandbox.send_event("PreToolUse", **fields)
            (sandbox.project / "scrap.txt").unlink()
            sandbox.send_event("PostToolUse", **fields, tool_response={"stdout": ""})
        case ["task", "verify", *_]:
            sandbox.write_files({"work.txt": ""})
        case ["run", "--goal", *_]:
            (sandbox.project / ".harnessd/tasks.json").unlink()
            (sandbox.project / "work.txt").unlink()
        case ["ballot", *_]:
            argv = [*argv, "--timeout-min", "0.01"]
    if argv[1] == "run":
        sandbox.run_git("add", "--all")
        sandbox.run_git("commit", "--allow-empty", "-m", "work")
    if "ID" in argv:
        entry_id = json.loads(sandbox.run_cli("why", "--json").stdout)["id"]
        argv = [entry_id if word == "ID" else word for word in argv]
    return argv


@pytest.mark.parametrize(
    "page", [page for page in PAGES if any(iter_example_commands(page))], ids=lambda page: page.name
)
def test_example_commands_exit_and_print_as_documented(installed_sandbox, page):
    call = {"type": "tool_use", "id": "1", "name": "Bash", "input": {"command": "ls"}}
    installed_sandbox.write_files(
        {
            "ballot.json": (ROOT / "docs/examples/ballot.json").read_text(),
            "tried.toml": 'preset = "strict"',
            ".relay/chain-1.json": json.dumps(
                {"chain_id": "1", "tasks": [{"id": "T1", "desc": "a", "acceptance": "b"}]}
            ),
            "../.claude/projects/app/1.jsonl": json.dumps(
                {"type": "assistant", "message": {"content": [call]}}
            ),
            "../bin/pytest": "#!/bin/sh\ntest -f work.txt && echo '1 passed in 0.1s'",
            "../bin/agent": PROVIDER_SCRIPT,
        }
    )
    for script in (installed_sandbox.home / "bin").iterdir():
        script.chmod(0o755)
    installed_sandbox.env |= {
        "PATH": f"{installed_sandbox.home}/bin:{Path(shutil.which('git')).parent}:/bin",
        "HARNESS_PROVIDER": f"{installed_sandbox.home}/bin/agent",
    }
    for line, output in iter_example_commands(page):
        argv = shlex.split(line, comments=True)
        process = installed_sandbox.run_cli(
            *prepare_example(installed_sandbox, argv)[1:], stdin="y\n"
        )
        output_lines = process.stdout.splitlines()
        decision = (
            ["allow", "ask", "deny"].index(output_lines[0].partition(":")[0])
            if argv[1] == "check"
            else 0
        )
        expected = EXPECTED_EXIT_CODES.get(f"{page.name}: {shlex.join(argv)}", decision)
        assert process.returncode == expected, f"{line}\n{process.stdout}{process.stderr}"
        assert output_lines[: len(output)] == output
