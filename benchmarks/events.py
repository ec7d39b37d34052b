"""Each event through its installed hook, and how the time grows with a tenfold input."""

import itertools
from functools import partial

from benchmarks.timing import Figure, time_interleaved
from benchmarks.undo import populate_repository
from tests.support.sandbox import Sandbox

LINE = "The quick brown fox jumps over the lazy dog, and then it does so again.\n"
MAX_GROWTH = 12
_counter = itertools.count()


def generate_text(size):
    """Return a unique first line and up to `size` characters of filler lines.

    The text differs on each call, so that no cache applies.
    """
    return f"{next(_counter)}\n{LINE * (size // len(LINE))}"


def build_event_senders(sandbox):
    """Return each event's sender and its large input size, by name."""
    new_path = str(sandbox.project / "new.txt")
    return {
        "PreToolUse: a heredoc": (
            lambda size: sandbox.send_bash_call(f"cat > new.txt <<'EOF'\n{generate_text(size)}EOF"),
            1_000_000,
        ),
        "PreToolUse: Write": (
            lambda size: sandbox.send_tool_call(
                "Write", {"file_path": new_path, "content": generate_text(size)}
            ),
            10_000_000,
        ),
        "PostToolUse: output": (
            lambda size: sandbox.send_tool_call(
                "Bash",
                {"command": "ls"},
                "PostToolUse",
                tool_response={"stdout": generate_text(size)},
            ),
            10_000_000,
        ),
        "UserPromptSubmit": (
            lambda size: sandbox.send_event("UserPromptSubmit", prompt=generate_text(size)),
            1_000_000,
        ),
        "Stop": (
            lambda size: sandbox.send_event("Stop", last_assistant_message=generate_text(size)),
            1_000_000,
        ),
    }


def assert_event_allowed(send, *arguments):
    result = send(*arguments)
    assert result.decision == "allow", result.reason


def iter_growth_figures(name, small_ms, large_ms):
    yield Figure(name, large_ms, "ms")
    yield Figure("  against a tenth of that", large_ms / small_ms, "times", limit=MAX_GROWTH)


def generate_rules(count):
    programs = ["git", "npm", "rm", *(f"tool{number}" for number in range(47))]
    rule = '[[rules]]\nid = "r{0}"\ncommand = "{1} verb{0} --flag"\ndecision = "deny"\n'
    return "".join(rule.format(number, programs[number % len(programs)]) for number in range(count))


def time_calls_in_repository(count):
    commands = (
        "ls src",
        "grep -rn helper .",
        "git add -A && git commit -m x",
        "rm src/util.py",
        "rm -rf pkg1/part21",
    )
    with Sandbox() as sandbox:
        populate_repository(sandbox.install_harnessd(), count)
        return time_interleaved(
            {
                command: partial(assert_event_allowed, sandbox.send_bash_call, command)
                for command in commands
            },
            5,
            warm_up=1,
        )


def time_calls_with_rules(count):
    with Sandbox() as sandbox:
        sandbox.install_harnessd(policy=generate_rules(count))

        def reload_policy_and_send_call():
            sandbox.set_policy(f"# {next(_counter)}\n{generate_rules(count)}")
            assert_event_allowed(sandbox.send_bash_call, "ls")

        call = partial(
            assert_event_allowed, sandbox.send_bash_call, "git status && npm test && rm -rf dist"
        )
        return time_interleaved({"a call": call}, 30) | time_interleaved(
            {"a reload and a call": reload_policy_and_send_call}, 5, warm_up=1
        )


def run_benchmark():
    with Sandbox() as sandbox:
        senders = build_event_senders(sandbox.install_harnessd())
        small = {
            name: partial(assert_event_allowed, send, 100) for name, (send, _) in senders.items()
        } | {
            "PostToolUseFailure": partial(
                sandbox.send_tool_call,
                "Bash",
                {"command": "ls"},
                "PostToolUseFailure",
                error="Exit code 1",
            ),
            **{
                event: partial(sandbox.send_event, event)
                for event in ("SessionStart", "ConfigChange", "SubagentStop")
            },
        }
        yield from (
            Figure(name, elapsed_ms, "ms")
            for name, elapsed_ms in time_interleaved(small, 40).items()
        )
        for name, (send, size) in senders.items():
            times = time_interleaved(
                {
                    divisor: partial(assert_event_allowed, send, size // divisor)
                    for divisor in (10, 1)
                },
                5,
                warm_up=1,
            )
            yield from iter_growth_figures(f"{name}, {size // 10**6} MB", times[10], times[1])
    for unit, time_calls, size in (
        ("files", time_calls_in_repository, 100_000),
        ("rules", time_calls_with_rules, 1000),
    ):
        small_ms, large_ms = time_calls(size // 10), time_calls(size)
        for name in large_ms:
            yield from iter_growth_figures(
                f"{size:,} {unit}: {name}", small_ms[name], large_ms[name]
            )
