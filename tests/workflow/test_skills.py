import json
import re

import pytest

from harnessd.support.locations import PACKAGE_DIRECTORY
from tests.support.ballots import send_http_request, serve_ballot
from tests.support.install import get_git_status, invoke_cli, snapshot_home_directory
from tests.support.prior_art import PRIOR_ART_TEXT
from tests.support.tasks import ExecutingAgent, create_project_sandbox

SKILLS = {
    path.parent.name: path.read_text()
    for path in sorted(PACKAGE_DIRECTORY.glob("skills/*/SKILL.md"))
}
LOOP = ".claude/skills/harnessd-loop/SKILL.md"


def test_skills_are_short_and_describe_when_they_apply(sandbox):
    assert len(SKILLS) == 5
    for name, text in SKILLS.items():
        assert re.match(rf"---\nname: {name}\ndescription: [^:\n]* Use [^:\n]+\n---\n", text)
        assert len(text.split()) < 400
    named = {row["skill"] for row in json.loads(invoke_cli(sandbox, "route", "--json"))}
    assert named | set(re.findall(r"harnessd-[a-z-]+", "".join(SKILLS.values()))) == set(SKILLS)


@pytest.mark.parametrize("name", SKILLS)
def test_agent_can_run_every_command_in_skill(name):
    """Check that each command of the skill, run in order, has its expected exit code.

    The workflow gates are enabled.
    """
    commands = re.findall(r"`(harnessd [^`]+)`", SKILLS[name])
    assert commands
    with create_project_sandbox() as sandbox:
        agent, token = ExecutingAgent(sandbox.install_harnessd("--workflow")), ""
        sandbox.write_files(
            {
                "Makefile": "test:\n\ttest -f made\n",
                ".harnessd/memory/policy.toml": 'preset = "strict"',
            }
        )
        if example := re.search(r"```json(.*?)```", SKILLS[name], re.DOTALL):
            sandbox.write_files({".harnessd/memory/ballot.json": example[1]})
        agent.send_event("SessionStart", source="startup")
        for command in commands:
            if command == "harnessd ballot .harnessd/memory/ballot.json":
                assert agent.send_bash_call(command).decision == "allow"
                with serve_ballot(sandbox, json.loads(example[1])) as process:
                    choices = {
                        "questions": [{"choices": ["stream"]}],
                        "overrides": [None],
                        "open": [""],
                    }
                    send_http_request(process.url, "answers", choices)
                    assert process.wait(20) == 0
                continue
            if command == "harnessd report":  # it reads the trail, which the agent's sandbox hides
                assert agent.send_bash_call(command).decision == "allow"
                assert sandbox.run_cli("report", check=True).stdout
                continue
            agent = _prepare_command(sandbox, agent, command)
            result = agent.execute_command(command.replace("TOKEN", token))
            assert result.exit_code == _EXIT_CODES.get(" ".join(command.split()[1:3]), 0), (
                f"{command}: {result.output}"
            )
            token = (
                match[1] if (match := re.search(r"relay claim ([\w-]+)`", result.output)) else token
            )


_EXIT_CODES = {
    "task verify": 1,
    'check "git': 2,
}  # the task is blocked next; a forced push is denied


def _prepare_command(sandbox, agent, command):
    if "relay handoff" in command:
        sandbox.write_files({".harnessd/memory/HANDOFF.md": "T2 is open."})
    if "relay resume" in command:
        agent.send_event("UserPromptSubmit", prompt="No")
    if "replay" in command:
        call = {
            "type": "tool_use",
            "id": "1",
            "name": "Bash",
            "input": {"command": "git commit -m x"},
        }
        line = {"type": "assistant", "cwd": str(sandbox.project), "message": {"content": [call]}}
        sandbox.write_files({"../.claude/projects/app/one.jsonl": json.dumps(line) + "\n"})
    if "prior-art check" in command:
        sandbox.write_files(
            {".harnessd/memory/prior-art-csv-export.md": PRIOR_ART_TEXT.format(task="none")}
        )
    return ExecutingAgent(sandbox) if "relay claim" in command else agent


def test_workflow_install_adds_skills_and_uninstall_removes_them(sandbox):
    before, status = snapshot_home_directory(sandbox), get_git_status(sandbox)
    invoke_cli(sandbox, "install")
    assert not (sandbox.project / LOOP).exists()
    invoke_cli(sandbox, "install", "--workflow")
    invoke_cli(sandbox, "install", "--link-skills")
    for directory in (sandbox.project, sandbox.home):
        assert {
            path.parent.name: path.read_text()
            for path in directory.glob(".claude/skills/*/SKILL.md")
        } == SKILLS
    assert get_git_status(sandbox) == status
    assert "Nothing to change" in invoke_cli(sandbox, "install", "--workflow", "--link-skills")
    invoke_cli(sandbox, "uninstall", "--yes")
    assert snapshot_home_directory(sandbox) == before


def test_uninstall_keeps_preexisting_and_edited_skills(sandbox):
    changed, same = LOOP.replace("loop", "tasks"), LOOP.replace("loop", "design")
    sandbox.write_files({LOOP: "mine", same: SKILLS["harnessd-design"]})
    assert "stays as it is" in invoke_cli(sandbox, "install", "--workflow")
    sandbox.write_files({changed: "edited"})
    invoke_cli(sandbox, "install", "--upgrade")
    invoke_cli(sandbox, "uninstall", "--yes")
    left = {
        str(path.relative_to(sandbox.project)): path.read_text()
        for path in sandbox.project.glob(".claude/skills/*/*")
    }
    assert left == {LOOP: "mine", changed: "edited", same: SKILLS["harnessd-design"]}


def test_unedited_skill_from_earlier_version_is_updated(sandbox):
    invoke_cli(sandbox, "install", "--workflow")
    manifest = json.loads((sandbox.project / ".harnessd/manifest.json").read_text())
    next(entry for entry in manifest["additions"] if entry["path"] == LOOP)["content"] = "old"
    sandbox.write_files({LOOP: "old", ".harnessd/manifest.json": json.dumps(manifest)})
    invoke_cli(sandbox, "install", "--upgrade")
    assert (sandbox.project / LOOP).read_text() == SKILLS["harnessd-loop"]


def test_install_with_symlink_outside_project_writes_no_skill(sandbox):
    (outside := sandbox.home / "elsewhere").mkdir()
    (sandbox.project / ".claude").mkdir(exist_ok=True)
    (sandbox.project / ".claude/skills").symlink_to(outside)
    assert "Try --link-skills" in invoke_cli(sandbox, "install", "--workflow")
    assert not list(outside.iterdir())


def test_digest_lists_stacks_and_language(installed_sandbox):
    plain = installed_sandbox.send_event("SessionStart", source="startup").context
    assert "language" not in plain
    installed_sandbox.write_files(
        {"skills/nestjs/SKILL.md": "Body of the skill", "docs/vue/a.md": ""}
    )
    installed_sandbox.set_policy('stacks = ["nestjs", "docs/vue", "absent"]\nlanguage = "Español"')
    added = set(
        installed_sandbox.send_event("SessionStart", source="startup").context.split("\n")
    ) - set(plain.split("\n"))
    assert sorted(line.partition(": ")[2] for line in added) == [
        "Español",
        "skills/nestjs/, docs/vue/",
    ]
