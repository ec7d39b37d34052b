"""Timing helpers for the benchmarks."""

import random
import statistics
import sys
import time
from dataclasses import dataclass

BARE_PYTHON = [sys.executable, "-I", "-S", "-c", "pass"]
READ_ONLY_COMMAND = "git status && git log 2>&1 | tail -20"
CHECKPOINTED_COMMAND = "git status && npm test 2>&1 | tail -20"
# The limits of a whole hook, as multiples of BARE_PYTHON's time.
HOOK_LIMIT, CHECKPOINTED_HOOK_LIMIT = 1.25, 1.5


@dataclass
class Figure:
    name: str
    value: float
    unit: str
    limit: float | None = None  # the run fails if `value` exceeds it

    @property
    def exceeds_limit(self):
        return self.limit is not None and self.value > self.limit


def time_interleaved(actions, rounds, warm_up=5, prepare=None):
    """Return the median milliseconds of each function in `actions`, by name.

    The functions run in random order within each round, so that machine load affects them equally.
    `prepare` runs before each of them, and is not timed.
    """
    samples = {name: [] for name in actions}
    order = random.Random(0)
    for _ in range(warm_up + rounds):
        for name in order.sample(list(actions), len(actions)):
            if prepare:
                prepare()
            started = time.perf_counter()
            actions[name]()
            samples[name].append((time.perf_counter() - started) * 1000)
    return {name: statistics.median(times[warm_up:]) for name, times in samples.items()}
