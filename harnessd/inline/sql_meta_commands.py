"""Meta-commands of psql, sqlite3, duckdb, mysql and sqlcmd: includes, shell escapes and output."""

import re

from msgspec.structs import replace

from harnessd.model.analysis import Code, CommandResult, ScriptFile
from harnessd.model.effects import DatabaseWrite, PowerUse, Write
from harnessd.model.values import UNKNOWN, AbstractString, TaintSource, make_absolute_path

_STRING_OR_COMMENT_PATTERN = r"""'[^']*'|"[^"]*"|--[^\n]*|/\*.*?(?:\*/|\Z)"""
_META_COMMAND_PATTERNS = {
    "postgres": r"\\(?:!|copy\b)[^\n]*|\\[^\n\\]+",
    "mysql": r"\\[Gg]|\\[^\n]+|(?:^|(?<=;))[ \t]*(?i:source|system|tee|delimiter)[ \t][^\n;]+",
    "sqlite": r"^[ \t]*\.[a-z][^\n]*",
    "duckdb": r"^[ \t]*\.[a-z][^\n]*",
    "tsql": r"^[ \t]*(?::\w|!!|(?i:go)\b)[^\n]*",
}
_SCANNER_PATTERNS = {
    dialect: re.compile(
        f"{_STRING_OR_COMMENT_PATTERN}|(?P<command>{pattern})", re.MULTILINE | re.DOTALL
    )
    for dialect, pattern in _META_COMMAND_PATTERNS.items()
}
_NAME_AND_ARGUMENTS_PATTERN = re.compile(r"\s*(\\!|\\\.|!!|[\\.:]?[\w+?]*)\s*(.*)", re.DOTALL)
_SHELL_COMMANDS = {"\\!", "!!", "system", ".shell", ".system"}
_INCLUDE_COMMANDS = {
    "\\i",
    "\\ir",
    "\\include",
    "\\include_relative",
    "\\.",
    "source",
    ".read",
    ":r",
}
_OUTPUT_COMMANDS = {
    "\\o",
    "\\out",
    "\\g",
    "\\w",
    ".output",
    ".once",
    ".backup",
    ".save",
    ".clone",
    ":out",
}
_WRITE_COMMANDS = {"\\gexec", "\\password", "\\lo_import", "\\lo_unlink", ".import", ".restore"}


def split_meta_commands(text: str, dialect: str | None) -> tuple[str, list[str]]:
    """Return `text` without its meta-commands, and the list of those meta-commands."""
    commands: list[str] = []

    def extract_command(match: re.Match[str]) -> str:
        if match["command"] is None:
            return match[0]
        commands.append(match["command"])
        return ";" + match[0][1:] + ";" if match[0].lower().startswith("\\copy") else ";"

    scanner = _SCANNER_PATTERNS.get(dialect or "postgres")
    return scanner.sub(extract_command, text) if scanner else text, commands


def apply_meta_command(command: str, code: Code, result: CommandResult) -> Code:
    """Add the effects of `command` to `result`, and return the updated `code`."""
    match = _NAME_AND_ARGUMENTS_PATTERN.match(command)
    assert match
    name, argument_text = match[1].lower(), match[2].strip()
    operands = [
        operand.strip("'\"") for operand in argument_text.split() if not operand.startswith("-")
    ]
    shell_command = (
        argument_text
        if name in _SHELL_COMMANDS
        else argument_text.strip("'\"")[1:]
        if argument_text.lstrip("'\"").startswith("|")
        else ""
    )
    path = make_absolute_path(code.cwd, operands[-1]) if operands else None
    if shell_command:
        result.parts.append(
            Code(
                "shell",
                AbstractString(shell_command),
                code.cwd,
                env=code.env,
                is_remote=code.is_remote,
            )
        )
    elif name in _INCLUDE_COMMANDS and path:
        include_path = (
            make_absolute_path(code.file.rpartition("/")[0], operands[-1])
            if code.file and name.endswith(("ir", "ive"))
            else path
        )
        result.parts.append(ScriptFile(include_path, replace(code, script=None)))
    elif name in _OUTPUT_COMMANDS and path and operands[-1] != "stdout":
        result.parts.append(Write(path, "replace"))
    elif name == ".open" and path:
        return replace(code, database=path)
    elif name in _WRITE_COMMANDS and code.database != "":
        is_local = code.database and not code.is_remote
        result.parts.append(
            DatabaseWrite(code.database or "")
            if is_local
            else PowerUse("db.write", "change a database")
        )
    if name == ".import" and operands and not code.database:
        result.stdout = AbstractString(
            UNKNOWN, (TaintSource("file", make_absolute_path(code.cwd, operands[0])),)
        )
    return code
