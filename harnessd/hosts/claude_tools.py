"""Parse the arguments of Claude Code's tools into requests."""

from typing import Any

import msgspec

from harnessd.hosts import tool_arguments
from harnessd.hosts.base import HookMetadata
from harnessd.model import tool_calls


class _Edit(msgspec.Struct):
    old_string: str
    new_string: str
    replace_all: bool = False


def _parse_multi_edit(arguments: tool_arguments.ToolArguments) -> list[tool_calls.Request]:
    changes = msgspec.convert(arguments.values.get("edits"), list[_Edit], strict=False)
    replacements = tuple(
        tool_calls.Replacement(*msgspec.structs.astuple(change)) for change in changes
    )
    return [tool_calls.EditFile(arguments.get_path("file_path"), replacements)]


def _parse_notebook_edit(arguments: tool_arguments.ToolArguments) -> list[tool_calls.Request]:
    """Return an `EditFile` request that inserts `new_source` into `notebook_path`.

    The edit is modeled as an insertion because `arguments` does not include the cell's old text.
    """
    return [
        tool_calls.EditFile(
            arguments.get_path("notebook_path"),
            (tool_calls.Replacement("", arguments.get_string("new_source", "")),),
        )
    ]


TOOL_PARSERS: tool_arguments.ToolParserTable = {
    "Bash": tool_arguments.parse_shell_arguments,
    "Monitor": lambda arguments: (
        tool_arguments.parse_shell_arguments(arguments)
        if "command" in arguments.values
        else [tool_calls.External(arguments.values)]
    ),
    "PowerShell": tool_arguments.parse_powershell_arguments,
    "Read": tool_arguments.build_read_parser("file_path"),
    "Write": tool_arguments.build_write_parser("file_path", "content"),
    "Edit": tool_arguments.build_edit_parser(
        "file_path", "old_string", "new_string", "replace_all"
    ),
    "MultiEdit": _parse_multi_edit,
    "NotebookEdit": _parse_notebook_edit,
    "Glob": tool_arguments.build_list_files_parser("path"),
    "Grep": tool_arguments.build_grep_parser("path"),
    "WebFetch": tool_arguments.parse_fetch_arguments,
    "WebSearch": tool_arguments.parse_web_search,
    "Agent": tool_arguments.parse_subagent_arguments,
    "ExitPlanMode": lambda _: [tool_calls.PresentPlan()],
    # The tool calls of a skill or a workflow trigger their own hooks.
    **tool_arguments.build_no_op_parsers(
        "TodoWrite TaskCreate TaskUpdate TaskGet TaskList TaskOutput TaskStop BashOutput KillShell "
        "ToolSearch Skill Workflow AskUserQuestion EnterPlanMode SendMessage CronCreate CronDelete "
        "CronList ScheduleWakeup"
    ),
}


def parse_tool_requests(
    tool: str, tool_input: dict[str, Any], cwd: str, hook: HookMetadata
) -> tuple[tool_calls.Request, ...]:
    return tool_arguments.parse_tool_call(TOOL_PARSERS, tool, tool_input, cwd, hook).requests
