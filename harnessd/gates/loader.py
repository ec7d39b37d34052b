"""Imports a gate's module by its policy key."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

from harnessd.gates.base import GateContext, GateHandlers


@dataclass(frozen=True)
class Gate:
    """The exports of a gate's module. Only `GATE` is required."""

    # `GATE`: the handler for each event kind.
    handlers: GateHandlers
    # Called on every Stop event, even one whose checks are skipped, unless the gate is off.
    record_stop_event: Callable[[GateContext], None] | None
    # Returns whether all gates should skip this Stop event. Called in every mode, including `off`.
    should_skip_stop_checks: Callable[[GateContext], bool] | None
    # `HAS_OWN_BLOCK_LIMIT`: the gate's blocks do not count toward the per-turn limit.
    has_own_block_limit: bool


@cache
def load_gate(name: str) -> Gate:
    """Import the module of the gate `[gates.NAME]` and return its exports."""
    module = importlib.import_module(f"harnessd.gates.{name}")
    return Gate(
        handlers=module.GATE,
        record_stop_event=getattr(module, "record_stop_event", None),
        should_skip_stop_checks=getattr(module, "should_skip_stop_checks", None),
        has_own_block_limit=getattr(module, "HAS_OWN_BLOCK_LIMIT", False),
    )
