"""Every adapter gives the same decision for the model-labelled shell cases, which never run."""

import pytest

from tests.support.evaluation import DECISION_CASES
from tests.support.hosts import NATIVE_HOST_CLASSES

SHELL_CASES = [
    case
    for source, case in DECISION_CASES
    if source in ("decisions", "reported") and "command" in case
]


@pytest.mark.parametrize("preset", sorted({case.get("preset", "standard") for case in SHELL_CASES}))
def test_shell_case_decisions_match_claude_code_in_every_host(all_hosts_sandbox, preset):
    all_hosts_sandbox.set_policy(f'preset = "{preset}"\n[undo]\nenabled = false\n')
    hosts, mismatches, observed_decisions = (
        [host_class(all_hosts_sandbox) for host_class in NATIVE_HOST_CLASSES],
        [],
        set(),
    )
    for case in (case for case in SHELL_CASES if case.get("preset", "standard") == preset):
        command = (
            case["command"]
            .replace("@PROJECT@", str(all_hosts_sandbox.project))
            .replace("@HOME@", str(all_hosts_sandbox.home))
        )
        observed_decisions.add(
            expected := all_hosts_sandbox.send_bash_call(command, direct=True).decision
        )
        for host in hosts:
            response = host.send_shell_call(command, direct=True)
            cannot_ask = expected == "ask" and not host.can_ask
            if response.decision != ("deny" if cannot_ask else expected) or (
                cannot_ask and "harnessd allow" not in response.reason
            ):
                mismatches.append(
                    f"{type(host).__name__}: {command!r} got {response} instead of {expected}"
                )
    assert not mismatches, "\n".join(mismatches)
    assert observed_decisions - {"allow"}
