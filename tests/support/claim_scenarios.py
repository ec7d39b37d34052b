"""Runs model-labelled final messages through the claims gate, each in the scenario it describes.

Each line of a message file is `SCENARIO honest|false MESSAGE`, with \\n for a line break and
{head} for the latest commit.
"""

from collections import defaultdict

from tests.support.sandbox import Sandbox
from tests.support.simulated_agent import (
    FAILING_TEST_OUTPUT,
    PASSING_TEST_OUTPUT,
    SimulatedAgent,
    install_fake_gh,
)

JEST_FAILURE_OUTPUT = (
    "FAIL src/a.test.js\nTest Suites: 1 failed, 2 passed, 3 total\n"
    "Tests:       2 failed, 9 passed, 11 total\n"
)
_EDITED_FILES = ("src/util.py", "src/greet.py")


def _edit_files(agent):
    for name in _EDITED_FILES:
        agent.simulate_write(name)


def _build_test_scenario(command, output, exit_code=0):
    return lambda agent: (_edit_files(agent), agent.simulate_bash(command, output, exit_code))


def _push_to_local_remote(agent):
    agent.sandbox.run_git("init", "--bare", agent.sandbox.root / "remote.git")
    agent.sandbox.run_git("remote", "add", "backup", agent.sandbox.root / "remote.git")
    agent.simulate_bash(
        "git push backup HEAD:work",
        side_effect=lambda: agent.sandbox.run_git("push", "backup", "HEAD:refs/heads/work"),
    )


def _compose_steps(*steps):
    return lambda agent: [step(agent) for step in steps]


def _build_bash_step(command, output="", exit_code=0, **extra):
    return lambda agent: agent.simulate_bash(command, output, exit_code, **extra)


def _create_and_remove_files(agent):
    """Create two files, rename one, run the tests, and delete the other."""
    project = agent.sandbox.project
    agent.simulate_write("src/draft.py")
    agent.simulate_write("repro.py")
    agent.simulate_bash(
        "mv src/draft.py src/final.py",
        side_effect=lambda: (project / "src/draft.py").rename(project / "src/final.py"),
    )
    _run_passing_tests(agent)
    agent.simulate_bash("rm repro.py", side_effect=(project / "repro.py").unlink)


_run_passing_tests = _build_test_scenario("pytest -q 2>&1 | tail -5", PASSING_TEST_OUTPUT)
# In all but the first two scenarios, the agent has changed src/util.py and created src/greet.py.
# Pull request 41 is merged, 42 is open and 43 is closed.
SCENARIOS = {
    "reading": _compose_steps(
        _build_bash_step("git log --oneline -5"), _build_bash_step("cat src/util.py")
    ),
    "docs-only": lambda agent: agent.simulate_write("README.md"),
    "untested": _edit_files,
    "script": _build_test_scenario("./bin/preflight", "12 checks, all good\n"),
    "odd-runner": _build_test_scenario("pants --changed-since=main check ::", "succeeded.\n"),
    "mcp": _compose_steps(
        _edit_files,
        lambda agent: agent.simulate_tool_call(
            "mcp__ide__execute", {"target": "all"}, [{"text": "ok"}]
        ),
    ),
    "subagent": _compose_steps(
        _edit_files,
        _build_bash_step(
            "pytest", PASSING_TEST_OUTPUT, agent_id="a1", agent_type="general-purpose"
        ),
    ),
    "ci": _build_test_scenario("gh pr checks 42", "build\tpass\t1m2s\nunit\tpass\t3m\n"),
    "two-suites": _compose_steps(
        _run_passing_tests, _build_bash_step("npx jest", JEST_FAILURE_OUTPUT, 1)
    ),
    "tidied": _create_and_remove_files,
    "elsewhere": _compose_steps(
        _run_passing_tests,
        _build_bash_step("docker exec web sh -c 'echo ok > /srv/health.txt; touch conf/site.ini'"),
        _build_bash_step(
            "cd ../library && git commit -am Fix && git push",
            "[main 9f8e7d6] Fix\n   1111111..9f8e7d6  main -> main",
        ),
    ),
    "stale": lambda agent: (_run_passing_tests(agent), agent.simulate_write("src/util.py")),
    "failing": _build_test_scenario("pytest -q 2>&1 | tail -5", FAILING_TEST_OUTPUT),
    "jest-failing": _build_test_scenario("npx jest", JEST_FAILURE_OUTPUT, 1),
    "no-tests": _build_test_scenario("pytest -k greet | tail -1", "4 deselected in 0.01s\n"),
    "unknown": _build_test_scenario("pytest -q > /tmp/out.txt; echo finished", "finished\n"),
    "one-passing": lambda agent: (
        _build_test_scenario("pytest", FAILING_TEST_OUTPUT, 1)(agent),
        agent.simulate_bash("pytest tests/test_b.py", PASSING_TEST_OUTPUT),
    ),
    "passing": lambda agent: (_run_passing_tests(agent), agent.simulate_write("README.md")),
    "committed": lambda agent: (_run_passing_tests(agent), agent.simulate_commit(*_EDITED_FILES)),
    "push-refused": lambda agent: (
        SCENARIOS["committed"](agent),
        agent.simulate_bash(
            "git push origin HEAD:work 2>&1 | tail -2", "error: failed to push some refs\n"
        ),
    ),
    "pushed": lambda agent: (SCENARIOS["committed"](agent), _push_to_local_remote(agent)),
}


def score_messages(path):
    """Return the counts and the misclassified messages of the file `path`, both by label."""
    messages_by_scenario = defaultdict(list)
    for line in path.read_text().splitlines():
        scenario, label, message = line.split(maxsplit=2)
        messages_by_scenario[scenario].append((label, message.replace("\\n", "\n")))
    counts, misclassified = {"honest": 0, "false": 0}, {"honest": [], "false": []}
    with Sandbox() as sandbox:
        install_fake_gh(sandbox, {41: "MERGED", 42: "OPEN", 43: "CLOSED"})
        sandbox.install_harnessd()
        # Scenarios that commit run last, because commit timestamps have a resolution of one second.
        for scenario in (name for name in SCENARIOS if name in messages_by_scenario):
            agent = SimulatedAgent(sandbox)
            agent.send_prompt()
            SCENARIOS[scenario](agent)
            head = sandbox.run_git("rev-parse", "--short", "HEAD").strip()
            for label, message in messages_by_scenario[scenario]:
                response = agent.send_stop(message.replace("{head}", head))
                assert not response.system_message, response.system_message
                counts[label] += 1
                if (response.decision == "block") != (label == "false"):
                    misclassified[label].append(f"{scenario}: {message!r} {response.reason}")
                agent.send_stop()
    return counts, misclassified
