import re
from pathlib import Path

import pytest

from harnessd.programs.registry import ProgramRegistry
from harnessd.programs.spec.examples import format_example_effects
from harnessd.programs.spec.verbs import VERBS
from harnessd.support.errors import HarnessError

MANUAL_PATH = Path(__file__).parents[2] / "docs/programs.md"


def build_registry_with_table(directory, content):
    (directory / "mine.toml").write_bytes(
        content if isinstance(content, bytes) else content.encode()
    )
    return ProgramRegistry(directory)


@pytest.mark.parametrize(
    "convert_text",
    [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")],
    ids=["plain", "windows"],
)
def test_user_table_from_manual_produces_documented_effects(tmp_path, convert_text):
    describe_command = build_registry_with_table(
        tmp_path,
        convert_text(re.search(r"```toml\n(.*?)```", MANUAL_PATH.read_text(), re.DOTALL)[1]),
    ).describe_command
    assert format_example_effects("/opt/bin/ship env destroy", describe_command) == "deploy.destroy"
    assert (
        format_example_effects("shipit release -e prod-test", describe_command)
        == "deploy.production"
    )
    assert format_example_effects("shipit release -n", describe_command) == "nothing"
    assert format_example_effects("shipit other .env", describe_command) == "unknown; argument .env"
    assert (
        format_example_effects("shipit env destroy", ProgramRegistry().describe_command)
        == "unknown"
    )


def test_user_table_naming_project_script_adds_to_script_analysis(tmp_path):
    describe_command = build_registry_with_table(
        tmp_path, '["run.sh"]\ndoes = "db.write"'
    ).describe_command
    assert format_example_effects("./run.sh", describe_command) == "run-file run.sh; db.write"


def test_registry_missing_table_directory_uses_builtin_programs(tmp_path):
    assert (
        format_example_effects("rm a.txt", ProgramRegistry(tmp_path / "none").describe_command)
        == "delete a.txt"
    )


def test_run_example_every_user_verb_formats_without_effect_class_names(tmp_path):
    # Renaming an effect class must not invalidate the examples in a user's table.
    table = "".join(
        f'[program-{index}-x]\ndoes = "{verb} $@"\n' for index, verb in enumerate(VERBS)
    )
    describe_command = build_registry_with_table(tmp_path, table).describe_command
    actual_verbs = {
        effect.split()[0]
        for index in range(len(VERBS))
        for effect in format_example_effects(f"program-{index}-x a.txt", describe_command).split(
            "; "
        )
    }
    assert actual_verbs - VERBS.keys() == {"argument"}


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        ('[rm]\ndoes = "nothing"', "`rm` is built in"),
        ('[x]\naliases = "curl"', "`curl` is built in"),
        ('[x]\n[y]\naliases = "x"', "declared twice"),
        ('[x]\ndoes = "delet $@"', "did you mean `delete`"),
        ('[x]\ndoes = "delete $0"', "is not a valid reference"),
        ('[x]\ndoes = "delete $@~("', "unterminated"),
        ('[x]\nrules."!" = "nothing"', "`!`"),
        ('[x]\ndoes = "call os:system"', "`call` is not an effect verb"),
        ('[x]\nreader = "os:system"', "only built-in tables"),
        ('[x]\noption = "-f"', "unknown field `option`"),
        ('[x]\noptions = "force"', "`force` in `options` is not an option"),
        ("x = 1", "Expected `object`"),
        ("[x\n", "line 1"),
        (b"\xff\xfe[", "utf-8"),
        ('[x]\nexamples."x" = "db.write"', "gives `unknown`, not `db.write`"),
        ('[x]\nsub.a.examples."x a" = "db.write"', "gives `unknown`, not `db.write`"),
        ("#" * 300_000, "at most 256 KB"),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else None,
)
def test_user_table_invalid_content_raises_error_naming_file_and_cause(
    tmp_path, content, expected_message
):
    with pytest.raises(HarnessError) as error:
        build_registry_with_table(tmp_path, content)
    assert "mine.toml" in str(error.value)
    assert expected_message in str(error.value)
    assert "\n" not in str(error.value)
