"""Parse tool arguments into requests. Each adapter maps its tool names to these parsers."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from harnessd.hosts.apply_patch import parse_patch
from harnessd.hosts.base import HookMetadata, resolve_payload_path
from harnessd.model import tool_calls


@dataclass(frozen=True)
class ToolArguments:
    """Typed access to the arguments of one tool call. A wrong type raises ValueError."""

    tool: str
    values: dict[str, Any]
    cwd: str
    hook: HookMetadata

    def get_string(self, key: str, default: str | None = None) -> str:
        value = default if self.values.get(key) is None else self.values[key]
        if not isinstance(value, str):
            type_name = type(value).__name__
            raise ValueError(f"`{key}` of {self.tool} must be a string, but is {type_name}")
        return value

    def get_strings(self, key: str) -> list[str]:
        """Return the argument `key` as a list of strings, or [] if the argument is absent.

        Raise ValueError if the value is neither a string nor a list of strings.
        """
        value = self.values.get(key) or []
        values = value if isinstance(value, list) else [value]
        if not all(isinstance(item, str) for item in values):
            raise ValueError(f"`{key}` of {self.tool} must be a string or a list of strings")
        return values

    def get_path(self, key: str, default: str | None = None) -> str:
        return resolve_payload_path(self.get_string(key, default), self.cwd, self.hook)

    def get_paths(self, key: str) -> list[str]:
        """Return the absolute paths in the argument `key`, or `cwd` if there are none."""
        return [
            resolve_payload_path(path, self.cwd, self.hook) for path in self.get_strings(key)
        ] or [self.cwd]

    def get_boolean(self, key: str) -> bool:
        return self.values.get(key) not in (None, False, "false")


ToolParser = Callable[[ToolArguments], Iterable[tool_calls.Request]]
ToolParserTable = Mapping[str, ToolParser]


def parse_tool_call(
    parsers: ToolParserTable,
    tool: str,
    tool_input: Any,
    cwd: str,
    hook: HookMetadata,
    call_id: str = "",
) -> tool_calls.ToolCall:
    """Parse `tool_input` with `parsers[tool]`, and return the `ToolCall`.

    A `tool` that is not in `parsers` produces an `External` request. Raise ValueError if `tool` is
    empty or `tool_input` is not a dict.
    """
    if not tool or not isinstance(tool_input, dict):
        raise ValueError("the tool name is missing, or its arguments are not an object")
    requests = (
        parsers[tool](ToolArguments(tool, tool_input, cwd, hook))
        if tool in parsers
        else [tool_calls.External(tool_input)]
    )
    return tool_calls.ToolCall(tool, cwd, tuple(requests), call_id)


def get_call_cwd(tool_input: Any, key: str, cwd: str, hook: HookMetadata) -> str:
    """Return the working directory in the argument `key` of `tool_input`, or else `cwd`."""
    return (
        ToolArguments("the shell", tool_input, cwd, hook).get_path(key)
        if isinstance(tool_input, dict) and tool_input.get(key)
        else cwd
    )


def convert_to_mcp_tool_name(tool: str, separator: str, servers: Iterable[str]) -> str | None:
    """Convert `tool` to `mcp__SERVER__NAME`, or return None if none of `servers` matches.

    Server and tool names may contain `separator`, so the longest matching server name is used.
    """
    server = max(
        (name for name in servers if tool.startswith(name + separator)), key=len, default=None
    )
    return server and f"mcp__{server}__{tool[len(server) + 1 :]}"


def build_no_op_parsers(names: str) -> dict[str, ToolParser]:
    """Return parsers that yield no requests, for the space-separated tool `names`.

    These are built-in tools whose arguments are only text.
    """
    return dict.fromkeys(names.split(), lambda _: ())


def parse_shell_arguments(arguments: ToolArguments) -> list[tool_calls.Request]:
    return [tool_calls.RunShell(arguments.get_string("command"))]


def parse_powershell_arguments(arguments: ToolArguments) -> list[tool_calls.Request]:
    return [tool_calls.RunShell(arguments.get_string("command"), powershell=True)]


def parse_fetch_arguments(arguments: ToolArguments) -> list[tool_calls.Request]:
    return [tool_calls.FetchUrl(arguments.get_string("url"))]


def parse_web_search(arguments: ToolArguments) -> list[tool_calls.Request]:
    return [tool_calls.SearchWeb(arguments.get_string("query", ""))]


def parse_subagent_arguments(arguments: ToolArguments) -> list[tool_calls.Request]:
    return [tool_calls.StartAgent(arguments.get_string("model", "") or None)]


def build_read_parser(path_key: str) -> ToolParser:
    return lambda arguments: [tool_calls.ReadFile(arguments.get_path(path_key))]


def build_write_parser(path_key: str, content_key: str) -> ToolParser:
    return lambda arguments: [
        tool_calls.WriteFile(arguments.get_path(path_key), arguments.get_string(content_key, ""))
    ]


def build_edit_parser(
    path_key: str, old_text_key: str, new_text_key: str, replace_all_key: str = ""
) -> ToolParser:
    def parse_arguments(arguments: ToolArguments) -> list[tool_calls.Request]:
        replacement = tool_calls.Replacement(
            arguments.get_string(old_text_key),
            arguments.get_string(new_text_key, ""),
            arguments.get_boolean(replace_all_key),
        )
        return [tool_calls.EditFile(arguments.get_path(path_key), (replacement,))]

    return parse_arguments


def build_patch_parser(key: str) -> ToolParser:
    return lambda arguments: parse_patch(
        arguments.get_string(key),
        lambda path: resolve_payload_path(path, arguments.cwd, arguments.hook),
    )


def build_list_files_parser(paths_key: str) -> ToolParser:
    return lambda arguments: map(tool_calls.ListFiles, arguments.get_paths(paths_key))


def build_grep_parser(paths_key: str, default_mode: str = "files_with_matches") -> ToolParser:
    """Return a parser for Claude Code's Grep tool, whose arguments Copilot and Cursor share."""

    def parse_arguments(arguments: ToolArguments) -> list[tool_calls.Request]:
        globs = tuple(
            glob
            for word in arguments.get_string("glob", "").split()
            for glob in ([word] if "{" in word else word.split(","))
        )
        shows_lines = arguments.get_string("output_mode", default_mode) == "content"
        pattern, file_type = (
            arguments.get_string("pattern"),
            arguments.get_string("type", "") or None,
        )
        return [
            tool_calls.SearchFiles(
                path, pattern, globs, file_type, shows_lines, arguments.get_boolean("-i")
            )
            for path in arguments.get_paths(paths_key)
        ]

    return parse_arguments
