"""Compare the shell parser with `shfmt --to-json`, an independent parser. Nothing is executed.

    python -m tests.shell.shfmt_oracle COMMANDS.jsonl

Each line of the file is an object with a "command" key. The exit status is 1 if the parsers find
different commands, or if harnessd rejects more than 0.05% of the commands that shfmt accepts.
"""

import json
import sys
from collections import Counter

from tests.support.shell_commands import compare_commands_with_shfmt

MAX_REJECTED_FRACTION = 0.0005


def compare_command_file(path):
    """Print each mismatch in the file at `path` and the totals, and return the exit status."""
    with open(path, encoding="utf-8-sig") as lines:
        commands = Counter(json.loads(line)["command"] for line in lines if line.strip())
    totals = Counter()
    for command, occurrence_count in commands.items():
        outcome = compare_commands_with_shfmt(command)
        totals[outcome] += occurrence_count
        if outcome != "same":
            print(f"{outcome}: {command!r}")
    print(json.dumps(totals))
    valid_count = totals.total() - totals["both reject"] - totals["only shfmt rejects"]
    rejects_too_many = totals["only harnessd rejects"] > valid_count * MAX_REJECTED_FRACTION
    return int(not valid_count or totals["different"] > 0 or rejects_too_many)


if __name__ == "__main__":
    sys.exit(compare_command_file(sys.argv[1]) if len(sys.argv) == 2 else __doc__)
