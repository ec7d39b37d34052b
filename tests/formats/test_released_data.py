"""Data that the released commit stored still has its effect, through the CLI and the shims."""

import json
import stat

import pytest

from tests.formats.environment import read_released_json, write_file

FINGERPRINT_CASES = read_released_json("fingerprints.json")
SNAPSHOT_IDS = {
    snapshot["subject"]: snapshot["id"]
    for snapshot in read_released_json("snapshots.json").values()
}


def drop_added_keys(actual, expected):
    """Return `actual` without the object keys that `expected` lacks, at any depth."""
    if isinstance(actual, dict) and isinstance(expected, dict):
        shared_keys = actual.keys() & expected.keys()
        return {key: drop_added_keys(actual[key], expected[key]) for key in shared_keys}
    if isinstance(actual, list) and isinstance(expected, list) and len(actual) == len(expected):
        return list(map(drop_added_keys, actual, expected, strict=True))
    return actual


@pytest.mark.parametrize("command", read_released_json("outputs.json"))
def test_json_output_for_released_data_equals_released_output(released_environment, command):
    expected = read_released_json("outputs.json", released_environment.root)[command]
    actual = released_environment.run_cli_json(*command.split())

    assert drop_added_keys(actual, expected) == expected


def test_overrides_from_released_trail_still_apply(released_environment):
    def get_decision(command):
        # The working directory is part of a call's fingerprint.
        return released_environment.get_decision("Bash", {"command": command}, cwd="/")

    assert get_decision("gem push example.gem") == "allow"  # paused
    released_environment.run_cli("resume")
    assert get_decision("gem push example.gem") == "ask"
    assert [get_decision("npm publish") for _ in range(2)] == ["allow", "allow"]
    assert [get_decision("cargo publish") for _ in range(2)] == ["allow", "ask"]


def test_approval_and_run_token_from_released_trail_still_apply(released_environment):
    released_environment.run_cli("resume")
    policy_path = released_environment.project / ".harnessd/policy.toml"
    write_file(policy_path, 'version = 1\ngates.approval.mode = "block"\n')
    tool_input = {"file_path": str(released_environment.project / "new.txt"), "content": "text"}
    run_variables = {"HARNESSD_RUN": "0123456789abcdef"}

    assert released_environment.get_decision("Write", tool_input) == "deny"
    assert released_environment.get_decision("Write", tool_input, run_variables) == "allow"
    decision = released_environment.get_decision("Write", tool_input, session_id="old-session")
    assert decision == "allow"


def test_authored_file_from_released_trail_is_deletable_by_its_session(released_environment):
    released_environment.run_cli("resume")
    write_file(path := released_environment.project / "authored.txt", "text")
    status = path.stat()
    file_stamp = [status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns]
    update_statement = "UPDATE state SET value = ? WHERE name = ?"
    released_environment.query_trail(update_statement, json.dumps(file_stamp), str(path))
    tool_input = {"command": "rm authored.txt"}

    assert released_environment.get_decision("Bash", tool_input) == "ask"
    decision = released_environment.get_decision("Bash", tool_input, session_id="old-session")
    assert decision == "allow"


def test_fingerprints_of_every_request_class_equal_released_values(released_environment):
    expected, actual = {}, {}
    for name, case in FINGERPRINT_CASES.items():
        payload, host = case["payload"], case["host"]
        pre_tool_payload = payload | {"hook_event_name": "PreToolUse"}
        released_environment.send_event("pre_tool", pre_tool_payload, host)
        released_environment.send_event("post_tool", payload | case["failure_payload"], host)
        ((fingerprint, failure_state),) = released_environment.query_trail(
            "SELECT entry ->> 'fingerprint', value FROM decisions, state "
            "WHERE session = ? AND event = 'PreToolUse' "
            "AND scope = project || char(10) || session AND name = 'Failures'",
            payload["session_id"],
        )
        actual[name] = fingerprint, json.loads(failure_state)
        expected[name] = case["fingerprint"], case["failure_state"]

    assert actual == expected


@pytest.mark.parametrize(
    ("policy_name", "command"),
    [
        ("project/.harnessd/policy.toml", "project-forbidden"),
        (".config/harnessd/policy.toml", "user-forbidden"),
    ],
)
def test_released_last_good_policy_with_invalid_file_still_denies(
    released_environment, policy_name, command
):
    write_file(released_environment.home / policy_name, "not TOML")

    assert released_environment.run_cli_json("check", command, exit_codes=[2])["decision"] == "deny"


def test_released_served_file_still_protects_its_answers_file(released_environment):
    def get_write_decision(name):
        tool_input = {"file_path": str(released_environment.project / name), "content": "{}"}
        return released_environment.get_decision("Write", tool_input)

    released_environment.run_cli("resume")

    assert get_write_decision("ballot-answers.json") == "deny"
    assert get_write_decision("other.json") == "allow"


def test_uninstall_with_released_manifest_removes_every_addition(released_environment):
    project = released_environment.project
    released_environment.run_cli("uninstall", "--yes")

    remaining_names = {path.name for path in project.iterdir()}
    assert remaining_names == {".git", ".harnessd", "AGENTS.md", "tracked.txt"}
    assert (project / "AGENTS.md").read_text() == "# Instructions\n"
    assert "harnessd" not in (project / ".git/info/exclude").read_text()
    assert not (released_environment.home / ".claude.json").exists()


def test_undo_of_released_directory_snapshot_restores_files_and_modes(released_environment):
    released_environment.run_cli("undo", SNAPSHOT_IDS["rm -r drafts"], "--yes")

    directory = released_environment.project / "drafts"
    assert (directory / "run.sh").read_text() == "echo draft\n"
    assert (directory / "run.sh").stat().st_mode == stat.S_IFREG | 0o750
    assert (directory / "empty").stat().st_mode == stat.S_IFDIR | 0o700
    assert str((directory / "link").readlink()) == "run.sh"


def test_undo_of_released_branch_snapshot_restores_the_branch(released_environment):
    released_environment.run_cli("undo", SNAPSHOT_IDS["git branch -D feature"], "--yes")

    assert released_environment.run_git("show", "feature:tracked.txt") == "feature version"


def test_undo_of_released_stash_snapshot_restores_content_and_message(released_environment):
    snapshot_id = SNAPSHOT_IDS["git stash drop"]
    (loss,) = released_environment.run_cli_json("undo", snapshot_id, "--yes")["losses"]

    assert loss["name"] == "On main: saved work"
    assert released_environment.run_git("stash", "list") == "stash@{0}: On main: saved work"
    assert released_environment.run_git("show", "stash@{0}:tracked.txt") == "stashed version"


def test_undo_of_released_reset_snapshot_restores_commit_index_and_files(released_environment):
    released_environment.run_cli("undo", SNAPSHOT_IDS["git reset --hard HEAD~1"], "--yes")

    assert released_environment.run_git("log", "-1", "--format=%s") == "Second commit"
    assert released_environment.run_git("show", ":tracked.txt") == "staged version"
    assert (released_environment.project / "tracked.txt").read_text() == "staged version\n"
    assert (released_environment.project / "added.txt").read_text() == "added\n"


def test_undo_of_released_unfinished_snapshot_restores_staged_file(released_environment):
    snapshot_id = SNAPSHOT_IDS["git reset --hard && mv tracked.txt moved.txt"]
    released_environment.run_cli("undo", snapshot_id, "--yes")

    assert released_environment.run_git("show", ":tracked.txt") == "modified version"
    assert (released_environment.project / "tracked.txt").read_text() == "modified version\n"
