"""The limits of the analysis. They count work, not time, so decisions do not depend on load."""

from collections.abc import Iterator
from contextlib import contextmanager

from harnessd.model.filesystem import LimitExceededError

MAX_SOURCE_LENGTH = 4_000_000  # characters of shell text
MAX_TOKENS = 100_000  # words, operators and expansions in one text
MAX_NESTING = 40  # levels of syntax, and of wrappers, scripts and functions
MAX_STEPS = 10_000  # commands analyzed in one tool call
MAX_FILE_STEPS = 2_500  # the part of MAX_STEPS that one script file may use
MAX_VARIABLES = 1_000
MAX_WORDS = 20_000  # words that one command expands to
MAX_EXPANDED_LENGTH = 40_000_000  # characters that all expansions of one tool call produce
ITEM_COST = 50  # characters counted for each word and word part, in addition to its length
PATTERN_COST = 2_000  # characters counted for each pattern, which may need compiling
MAX_ARGUMENTS = 20_000  # values in the arguments of an MCP tool that are checked for file names
MAX_GLOB_ENTRIES = 200_000  # names that the globs of one tool call are matched against

# When one of these limits is exceeded, the analysis continues with an unknown value.
MAX_CHOICES = 8  # possible values of a variable after branches merge
MAX_COMBINATIONS = 32  # combinations of possible values analyzed for one command
MAX_ITERATIONS = 200  # iterations of a `while` loop
MAX_BRACE_RANGE = 1_000  # numbers in `{1..n}`
MAX_LOOP_NUMBERS = 20  # length of a numeric list that a `for` loop iterates item by item
MAX_GLOBSTAR_ENTRIES = 20_000  # directory entries that one `**/` visits
MAX_SEPARATORS = 100  # characters in IFS
MAX_RECURSION = 2  # recursion depth of a function or script
MAX_MATCH_LENGTH = 1_000  # characters of a value that `case` or a `${…}` operator pattern-matches
MAX_WILDCARDS = 4  # stars and groups in a glob with groups or classes


class WorkCounter:
    """Counts down the work units that remain under one limit."""

    __slots__ = ("_limit", "_unit", "remaining")

    def __init__(self, limit: int, unit: str) -> None:
        self.remaining = self._limit = limit
        self._unit = unit

    def consume_units(self, amount: int = 1) -> None:
        """Subtract `amount` units, and raise LimitExceededError if the limit is exceeded."""
        self.remaining -= amount
        if self.remaining < 0:
            raise build_limit_error(self._limit, self._unit)

    @contextmanager
    def limit_remaining_units(self, amount: int) -> Iterator[None]:
        """Cap `remaining` at `amount` inside the `with` block, and restore the excess on exit."""
        reserved = max(self.remaining - amount, 0)
        self.remaining -= reserved
        try:
            yield
        finally:
            self.remaining += reserved


class AnalysisBudget:
    """The work counters of one tool call."""

    def __init__(self) -> None:
        self.steps = WorkCounter(MAX_STEPS, "steps")
        self.text = WorkCounter(MAX_EXPANDED_LENGTH, "characters of expanded text")
        self.entries = WorkCounter(MAX_GLOB_ENTRIES, "names to match against globs")


def build_limit_error(limit: int, unit: str) -> LimitExceededError:
    return LimitExceededError(f"more than {limit:,} {unit}")


def increment_depth(depth: int) -> int:
    """Return `depth` + 1, or raise LimitExceededError if that exceeds MAX_NESTING."""
    if depth >= MAX_NESTING:
        raise build_limit_error(MAX_NESTING, "levels of nesting")
    return depth + 1
