import pytest

from harnessd.model import tool_calls
from harnessd.model.effects import (
    Copy,
    Delete,
    PowerUse,
    Read,
    Search,
    SecretAccess,
    Selection,
    UnknownEffect,
    Write,
)
from harnessd.model.values import TaintSource
from tests.support.sample_project import SECRET


def test_step_nested_in_wrapper_or_script_has_parent_index(sample):
    steps = sample.analyze_request("timeout 5 bash scripts/fresh.sh").steps
    script = f"{sample.root}/scripts/fresh.sh"
    assert [(step.argv[:1], step.parent_index, step.script) for step in steps] == [
        (("timeout",), None, None),
        (("bash",), 0, None),
        ((), 1, script),
        (("git",), 2, script),
        (("rm",), 2, script),
    ]


@pytest.mark.parametrize(
    ("command", "is_unconditional"),
    [
        ("a; x; b", True),
        ("a && x && b", True),
        ("a && x; b", False),
        ("a && x || b", False),
        ("mkdir -p d && x; b", True),
        ("if a; then x; else b; fi", False),
        ("if [ -d src ]; then x; fi; b", True),
        ("for i in 1; do a || continue; x; done", False),
        ("x & b", False),
        ("sh -c 'a && x'; b", False),
        ("a || exit; x; b", True),
    ],
)
def test_step_is_conditional_only_if_later_steps_can_run_without_it(
    sample, command, is_unconditional
):
    assert [
        step.is_unconditional
        for step in sample.analyze_request(command).steps
        if step.argv == ("x",)
    ] == [is_unconditional]


def test_write_after_nested_steps_is_ordered_last(sample):
    writes = [
        effect.path
        for effect in sample.list_effects("sh -c 'echo a > one' > two")
        if isinstance(effect, Write)
    ]
    assert writes == [f"{sample.root}/one", f"{sample.root}/two"]


@pytest.mark.parametrize(
    ("command", "purposes"),
    [
        ("cat .env | head", ["show"]),
        ("x=$(cat .env)", ["use"]),
        ("cat .env > /dev/null", []),
        ("cat .env > f", []),
    ],
)
def test_read_purpose_depends_on_output_destination(sample, command, purposes):
    assert [
        effect.purpose for effect in sample.list_effects(command) if isinstance(effect, Read)
    ] == purposes


def test_redirect_of_known_output_records_content_and_sources(sample):
    source = TaintSource("file", f"{sample.root}/README.md")
    effects = sample.list_effects("{ echo a; cat README.md; } >> f")
    assert effects == [
        Write(f"{sample.root}/f", "append", "a\n# App\n", (source,), is_redirect=True)
    ]


def test_variable_expansion_records_secret_access_only_for_value(sample):
    assert set(sample.list_effects("echo ${A:+set} ${#B} $C")) == {
        SecretAccess(TaintSource("variable", "C"))
    }


@pytest.mark.parametrize(
    "command",
    [
        "acme $(cat .env)",
        "source .env; acme $API_TOKEN",
        'sh -c "acme $(cat .env)"',
        "export $(cat .env)",
        "$(cat .env)",
    ],
)
def test_steps_with_secret_file_arguments_omit_secret(sample, command):
    assert SECRET not in repr(sample.analyze_request(command))


def test_file_tool_requests_produce_matching_effects(sample):
    readme, drafts = f"{sample.root}/README.md", f"{sample.root}/drafts"
    edit = tool_calls.EditFile(readme, (tool_calls.Replacement("App", "Web"),))
    assert sample.list_effects(tool_calls.ReadFile(readme)) == [Read(readme)]
    assert sample.list_effects(tool_calls.ReadFile("/proc/self/environ")) == [
        SecretAccess(TaintSource("environment"))
    ]
    assert sample.list_effects(tool_calls.WriteFile(readme, "x")) == [
        Write(readme, "replace", "x", writer="tool")
    ]
    assert sample.list_effects(edit) == [Write(readme, "edit", "# Web\n", writer="tool")]
    assert sample.list_effects(tool_calls.DeleteFile(drafts)) == [Delete(drafts, Selection())]
    assert sample.list_effects(tool_calls.MoveFile(readme, drafts)) == [
        Copy(readme, drafts, is_move=True)
    ]
    assert sample.list_effects(tool_calls.ListFiles(drafts)) == [Read(drafts, "inspect")]


def test_search_tool_records_search_only_with_shows_lines(sample):
    (search,) = sample.list_effects(tool_calls.SearchFiles(sample.root, "-x", ("*.js",)))
    assert (search.path, search.tree.include, search.tree.includes_hidden) == (
        sample.root,
        ("*.js",),
        True,
    )
    names_only = sample.list_effects(tool_calls.SearchFiles(sample.root, "x", shows_lines=False))
    assert not any(isinstance(effect, Search) for effect in names_only)


def test_web_tool_requests_produce_matching_effects(sample):
    (fetch,) = sample.list_effects(tool_calls.FetchUrl("https://example.com/a"))
    assert (fetch.power, fetch.host) == ("network.fetch", "example.com")
    assert sample.list_effects(tool_calls.FetchUrl("http://localhost:3000")) == []
    assert sample.list_effects(tool_calls.FetchUrl(f"file://{sample.root}/%2Eenv")) == [
        Read(f"{sample.root}/.env")
    ]
    assert sample.list_effects(tool_calls.SearchWeb("x")) == [
        PowerUse("network.search", "search the web")
    ]


def test_external_tool_with_path_argument_records_read(sample):
    effects = sample.list_effects(
        tool_calls.External({"a": [{"path": "~/project/.env"}, 3, "no such file"]})
    )
    assert effects == [UnknownEffect("Tool"), Read(f"{sample.root}/.env", "argument")]


def test_powershell_command_is_unreadable(sample):
    assert sample.list_unreadable_summaries(tool_calls.RunShell("ls", powershell=True))
