"""A call that exceeds a limit is unreadable, and no input makes the analysis raise."""

import pytest

from harnessd.model.effects import Delete, Read, UnknownEffect, Write
from harnessd.model.values import UNKNOWN
from harnessd.shell import limits
from tests.support.shell_generator import generate_script, mutate_script

OVER_LIMIT_COMMANDS = {
    "text": "#" * (limits.MAX_SOURCE_LENGTH + 1),
    "words": "echo" + " a" * limits.MAX_TOKENS,
    "substitutions": "echo " + "$(echo " * 5000 + ")" * 5000,
    "parameters": "echo " + "${a:-" * 5000 + "}" * 5000,
    "arithmetic or subshells": "echo " + "$((" * 18 + "a" + ") )" * 18,
    "blocks": "{ " * 5000 + "a" + "; }" * 5000,
    "wrappers": "env " * 100 + "true",
    "eval": "x='eval $x'; eval $x",
    "braces": "echo " + "{a,b}" * 30,
    "nested braces": "echo " + "{a," * 5000 + "}" * 5000,
    "doubling": "a=x; " + "a=$a$a; " * 60,
    "doubling an array": "a=(x); " + 'a=("${a[@]}" "${a[@]}"); ' * 60,
    "loops": "for a in {a..z}; do " * 6 + ":" + "; done" * 6,
    "functions": "f0() { :; }; "
    + "".join(f"f{n + 1}() {{ f{n}; f{n}; }}; " for n in range(30))
    + "f30",
    "variables": "".join(f"v{n}=1; " for n in range(limits.MAX_VARIABLES + 1)),
    "globs": "echo " + "*/../" * 12 + "*",
    "a script written in the same call": "echo 'for a in {a..z}{a..z}; "
    "do for b in {a..z}; do :; done; done' > s; sh s",
}


@pytest.mark.parametrize("kind", OVER_LIMIT_COMMANDS)
def test_analysis_over_limit_is_unreadable(sample, kind):
    (summary,) = sample.list_unreadable_summaries(OVER_LIMIT_COMMANDS[kind])
    assert "more than" in summary


def test_analysis_over_limit_keeps_earlier_steps(sample):
    assert Delete(f"{sample.root}/a") in sample.list_effects(
        "rm a; " + OVER_LIMIT_COMMANDS["braces"]
    )


@pytest.mark.parametrize("delimiter", ["E", "'E'"])
def test_heredoc_of_one_megabyte_is_analyzed(sample, delimiter):
    body = 'it\'s (just) text; rm -rf / & "more" of it\n' * 25_000
    assert sample.list_effects(f"cat > big <<{delimiter}\n{body}E") == [
        Write(f"{sample.root}/big", "replace", body, is_redirect=True)
    ]


def test_and_list_with_3000_commands_stays_within_depth_limit(sample):
    assert sample.list_effects("true && " * 3000 + "rm a") == [Delete(f"{sample.root}/a")]


def test_and_list_with_2000_pipelines_is_analyzed(sample):
    assert Delete(f"{sample.root}/a") in sample.list_effects("true | : | : && " * 2000 + "rm a")


def test_path_over_length_limit_is_unknown(sample):
    assert sample.list_effects("rm " + "a/" * 2000) == [Delete(UNKNOWN)]


def test_script_over_step_limit_is_truncated_and_later_commands_are_analyzed(sample, tmp_path):
    script = tmp_path / "configure"
    script.write_text("rm a\n" + ":\n" * limits.MAX_STEPS)
    command = f"sh {script}; rm b"
    assert not sample.list_unreadable_summaries(command)
    assert {
        Delete(f"{sample.root}/a"),
        UnknownEffect(str(script)),
        Delete(f"{sample.root}/b"),
    } <= set(sample.list_effects(command))


def test_script_with_long_loop_has_later_commands_analyzed(sample, tmp_path):
    script = tmp_path / "batch.sh"
    script.write_text(
        "for a in x{1..99}; do for b in y{1..99}; do echo $a $b; done; done\nrm after\n"
    )
    assert {UnknownEffect(str(script)), Delete(f"{sample.root}/after")} <= set(
        sample.list_effects(f"sh {script}")
    )


def test_python_glob_over_match_limit_records_secret_file_read(sample, tmp_path):
    for name in (".env", *(f"{number}.txt" for number in range(300))):
        (tmp_path / name).write_text("A=1\n")
    loop = f"import pathlib\nfor p in pathlib.Path('{tmp_path}').rglob('*'):\n "
    shown_read = Read(f"{tmp_path}/.env", "show")
    assert shown_read in sample.list_effects(f'python -c "{loop}print(p.read_text())"')
    assert shown_read not in sample.list_effects(
        f"python -c \"{loop}if p.suffix == '.txt': print(p.read_text())\""
    )


def test_analysis_of_mutated_script_reports_delete_or_unreadable(sample):
    for seed in range(500):
        text = "rm victim\n" + mutate_script(generate_script(seed), seed)
        assert Delete(f"{sample.root}/victim") in sample.list_effects(
            text
        ) or sample.list_unreadable_summaries(text), text
