"""Handlers that extract the statements passed to database clients."""

import re
import shlex
from collections.abc import Sequence

from msgspec.structs import replace

from harnessd.model.analysis import Code, ScriptFile
from harnessd.model.effects import PowerUse, UnknownEffect
from harnessd.model.values import UNKNOWN, AbstractString
from harnessd.programs.context import STANDARD_INPUT, CommandContext
from harnessd.programs.services.nosql_commands import is_mongo_write, is_redis_write

_DIALECTS = {
    **dict.fromkeys(("psql", "pgcli"), "postgres"),
    **dict.fromkeys(("mysql", "mariadb", "mycli", "mysqlsh"), "mysql"),
    **dict.fromkeys(("sqlite", "sqlite3", "litecli"), "sqlite"),
    **dict.fromkeys(("clickhouse", "clickhouse-client"), "clickhouse"),
    "duckdb": "duckdb",
    "sqlcmd": "tsql",
}
_STRING_OR_COMMENT_PATTERN = re.compile(r"""'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*"|//[^\n]*""")
_MODEL_WRITE_PATTERN = re.compile(
    r"(?:\.|::|->)((?:destroy|delete|update|create|insert|upsert|save|truncate|forceDelete|drop)"
    r"(?:_\w+|[A-Z]\w+)?)\b"
)
_METHOD_PATTERN = re.compile(
    r"\.\s*(\w+)\s*\(|(?:(?<=Command\()\s*\{\s*|\b(?=drop|shutdown))(\w+)\s*:"
)
_QUOTED_METHOD_PATTERN = re.compile(r"""\[['"](\w+)['"]\](?=\s*\()""")


def describe_sql_server_client(context: CommandContext) -> None:
    """Add the SQL from `--command`, `--file` or stdin as nested code.

    Each client's program table entry declares `--command` and `--file` as aliases of the client's
    own options.
    """
    _add_statements(
        context,
        _build_sql_code(context),
        context.args.list_values("--command"),
        context.args.list_values("--file"),
    )


def describe_sql_file_client(context: CommandContext) -> None:
    """Describe SQLite or DuckDB, whose operands are a database file, then statements."""
    name, *statements = context.operands or [AbstractString("")]
    is_in_memory = name.text in ("", ":memory:") or context.args.has_option("-readonly")
    database = (
        ""
        if is_in_memory
        else context.resolve_path(name.text.removeprefix("file:").partition("?")[0])
    )
    code = replace(_build_sql_code(context), database=database)
    context.add_parts(*(replace(code, text=text) for text in context.args.list_values("-cmd")))
    context.add_parts(
        *(
            ScriptFile(context.resolve_path(path), code)
            for path in context.args.list_option_texts("-init")
        )
    )
    _add_statements(
        context,
        code,
        [*statements, *context.args.list_values("--command")],
        context.args.list_values("--file"),
    )


def _build_sql_code(context: CommandContext) -> Code:
    return replace(
        context.build_code("sql", AbstractString()), dialect=_DIALECTS.get(context.name), stdin=None
    )


def _add_statements(
    context: CommandContext,
    code: Code,
    texts: Sequence[AbstractString],
    files: Sequence[AbstractString],
) -> None:
    reads_stdin = any(name.text in STANDARD_INPUT for name in files) or not (texts or files)
    context.add_parts(*(replace(code, text=text) for text in texts))
    context.add_parts(
        *(
            ScriptFile(context.resolve_path(name.text), code)
            for name in files
            if name.text not in STANDARD_INPUT
        )
    )
    if reads_stdin:
        context.add_parts(
            replace(code, text=context.command.stdin)
            if context.command.stdin
            else UnknownEffect(context.name)
        )


def describe_redis(context: CommandContext) -> None:
    commands = (
        [context.args.operand_texts]
        if context.operands
        else [_split_redis_line(line) for line in context.stdin.text.splitlines()]
    )
    for argv in filter(None, commands):
        if is_redis_write(argv):
            context.add_parts(
                PowerUse("db.write", "change data in Redis", statement=" ".join(argv[:2]))
            )


def _split_redis_line(line: str) -> list[str]:
    try:
        return shlex.split(line, comments=True)
    except ValueError:
        return [UNKNOWN]


def describe_mongo(context: CommandContext) -> None:
    files = [
        *context.args.list_values("--file"),
        *(name for name in context.operands if name.text.endswith((".js", ".mongodb"))),
    ]
    for script in [*context.args.list_values("--eval"), *map(context.read_content, files)] or [
        context.stdin
    ]:
        stripped_code = _STRING_OR_COMMENT_PATTERN.sub(
            "", _QUOTED_METHOD_PATTERN.sub(r".\1", script.text)
        )
        methods = (match[1] or match[2] for match in _METHOD_PATTERN.finditer(stripped_code))
        write_method = next(filter(is_mongo_write, methods), None)
        if write_method or re.search(r"\$(out|merge)\b", script.text):
            context.add_parts(
                PowerUse("db.write", "change data in MongoDB", statement=write_method or "")
            )
        elif stripped_code.strip().startswith(UNKNOWN) or re.search(r"\bload\s*\(", stripped_code):
            context.add_parts(PowerUse("db.write", "run a database statement that cannot be read"))
    context.add_parts(UnknownEffect(context.name))


def describe_orm_console(context: CommandContext) -> None:
    """Record a database write if Rails or Laravel console code calls a write method."""
    for code in (*context.operands, *context.args.list_values("--execute"), context.stdin):
        if match := _MODEL_WRITE_PATTERN.search(_STRING_OR_COMMENT_PATTERN.sub("", code.text)):
            context.add_parts(
                PowerUse("db.write", "change data through a model", statement=match[1])
            )
