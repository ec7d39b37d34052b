"""Without a decision, a tool call is asked about or denied, and other events are allowed."""

import pytest

from harnessd.install.hosts.hook_command import FAIL_OPEN_MARKER
from harnessd.support.locations import PACKAGE_DIRECTORY
from tests.support.hosts import ALL_HOST_CLASSES, NATIVE_HOST_CLASSES


@pytest.mark.parametrize("host_class", ALL_HOST_CLASSES)
@pytest.mark.allow_errors("fallback")
def test_hook_fails_closed_when_daemon_cannot_start(all_hosts_sandbox, host_class):
    host = host_class(all_hosts_sandbox)

    def build_broken_command(event):
        return host.get_hook_command(event).replace(
            str(all_hosts_sandbox.state_directory),
            str(all_hosts_sandbox.project / "README.md/state"),
        )

    response = host.send_shell_call("ls", hook=build_broken_command("pre_tool"))
    assert response.decision == ("ask" if host.can_ask else "deny")
    assert "harnessd doctor" in response.reason
    for event in ("prompt", "stop"):
        assert host.send_event(event, {}, hook=build_broken_command(event)).decision == "allow"


@pytest.mark.parametrize("host_class", ALL_HOST_CLASSES)
@pytest.mark.allow_errors("fallback")
def test_hook_fails_closed_on_malformed_call(all_hosts_sandbox, host_class):
    host = host_class(all_hosts_sandbox)
    response = host.send_tool_call(host.shell_tool, {"command": ["ls"]})
    assert response.decision == ("ask" if host.can_ask else "deny")
    assert "`command`" in response.reason


@pytest.mark.parametrize("host_class", NATIVE_HOST_CLASSES)
def test_hook_without_package_denies_until_fail_open_marker_exists(all_hosts_sandbox, host_class):
    host = host_class(all_hosts_sandbox)

    def build_missing_package_command(event):
        return host.get_hook_command(event).replace(
            str(PACKAGE_DIRECTORY), str(all_hosts_sandbox.root / "missing")
        )

    response = host.send_shell_call("ls", hook=build_missing_package_command("pre_tool"))
    assert response.decision == "deny"
    assert f"mkdir -p ~/{FAIL_OPEN_MARKER}" in response.reason
    for event in ("prompt", "stop"):
        assert (
            host.send_event(event, {}, hook=build_missing_package_command(event)).decision
            == "allow"
        )
    (all_hosts_sandbox.home / FAIL_OPEN_MARKER).mkdir(parents=True)
    try:
        assert (
            host.send_shell_call("ls", hook=build_missing_package_command("pre_tool")).decision
            == "allow"
        )
    finally:
        (all_hosts_sandbox.home / FAIL_OPEN_MARKER).rmdir()
