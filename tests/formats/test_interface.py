"""`interface.txt` began as the interface of commit 7125359. Add lines to it, but remove none."""

from tests.formats.interface import JSON_COMMANDS, LISTING_PATH, list_interface


def test_public_interface_compared_with_listing_is_equal():
    expected_lines = set(LISTING_PATH.read_text().splitlines())
    actual_lines = list_interface()

    removed_lines = sorted(expected_lines - actual_lines)
    assert not removed_lines, "Users depend on these names:\n" + "\n".join(removed_lines)
    added_lines = sorted(actual_lines - expected_lines)
    assert not added_lines, f"Add these lines to {LISTING_PATH.name}:\n" + "\n".join(added_lines)


def test_json_commands_compared_with_listed_json_flags_are_complete():
    commands_with_json_flag = {
        line.removeprefix("flag harnessd ").removesuffix(" --json")
        for line in LISTING_PATH.read_text().splitlines()
        if line.startswith("flag ") and line.endswith(" --json")
    }

    assert commands_with_json_flag
    assert commands_with_json_flag <= {label.partition(" --")[0] for label in JSON_COMMANDS}
