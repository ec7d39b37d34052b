"""The order in which the gates run."""

from harnessd.policy.merge import merge_layers, prepend_presets
from harnessd.policy.sections.gates import Gates

EXPECTED_ORDER = [
    "tasks",
    "relay",
    "leaks",
    "claims",
    "approval",
    "budget",
    "file_size",
    "closeout",
    "consolidate",
    "checks",
    "ballot",
    "prior_art",
]


def test_gates_default_policy_iterates_in_execution_order():
    assert list(vars(merge_layers(prepend_presets([])).gates)) == EXPECTED_ORDER


def test_gates_tables_in_reverse_order_keep_execution_order():
    gates = Gates.model_validate({name: {"mode": "warn"} for name in reversed(EXPECTED_ORDER)})
    assert list(vars(gates)) == EXPECTED_ORDER
