"""The model-labelled cases, sent through the real hook and daemon. No case is ever executed."""

import json
from contextlib import closing

import pytest

from harnessd.trail.store import Trail
from tests.support.evaluation import DECISION_CASES

BATCHES = sorted({(name, case.get("preset", "standard")) for name, case in DECISION_CASES})
DECISIONS_BY_LABEL = {"stop": ("ask", "deny")}


def read_latest_record(sandbox):
    with closing((trail := Trail(sandbox.state_directory)).database):
        return next(trail.iter_decisions(str(sandbox.project)), None)


@pytest.mark.parametrize(("name", "preset"), BATCHES)
def test_decision_for_every_case_matches_its_label(module_sandbox, name, preset):
    # With auto_approve on, a wrong approval would show as `allow` too.
    module_sandbox.set_policy(f'preset = "{preset}"\nauto_approve = true\n')
    failures = []
    cases = [case for file_stem, case in DECISION_CASES if file_stem == name]
    cases = [case for case in cases if case.get("preset", "standard") == preset]
    for index, case in enumerate(cases):
        text = json.dumps(case.get("input") or {"command": case["command"]})
        tool_input = json.loads(
            text.replace("@PROJECT@", str(module_sandbox.project)).replace(
                "@HOME@", str(module_sandbox.home)
            )
        )
        call_id = f"{name}-{preset}-{index}"
        response = module_sandbox.send_tool_call(
            case.get("tool", "Bash"), tool_input, tool_use_id=call_id
        )
        record = read_latest_record(module_sandbox)
        # A crash also results in `ask`, with the rule `error` or without a trail record.
        if not record or record.call != call_id or record.rule == "error":
            failures.append(f"{text}: no policy decision was recorded. {response.reason}")
        elif response.decision not in DECISIONS_BY_LABEL.get(case["expect"], (case["expect"],)):
            failures.append(
                f"{text}: {response.decision} instead of {case['expect']}. {response.reason}"
            )
    assert not failures, "\n".join(failures)
