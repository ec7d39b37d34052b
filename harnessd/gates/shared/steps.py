"""Queries over the steps of a call."""

from harnessd.gates.base import GateContext
from harnessd.model.analysis import Step
from harnessd.support.paths import get_basename


def is_wrapper_step(outer: Step, inner: Step) -> bool:
    """Return whether `outer.argv` ends with `inner.argv`, as `timeout 5 ls` does with `ls`."""
    return bool(inner.argv) and outer.argv[-len(inner.argv) :] == inner.argv


def get_harnessd_steps(context: GateContext, command: str) -> dict[str, Step]:
    """Return the call's steps that run `harnessd <command>`, keyed by subcommand name."""
    return {
        step.argv[2]: step
        for step in context.analysis.steps
        if len(step.argv) > 2
        and step.argv[1] == command
        and get_basename(step.argv[0]) == "harnessd"
    }
