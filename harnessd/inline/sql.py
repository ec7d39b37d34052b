"""Classification of the SQL statements that are passed to a database client.

sqlglot's tokenizer identifies strings, comments and statement boundaries, and the first keyword
classifies most statements. A query that contains a write keyword is parsed, and counts as a write
if parsing fails.
"""

import logging
import re
from collections.abc import Sequence
from functools import cache, lru_cache
from itertools import groupby
from typing import NamedTuple

from msgspec.structs import replace
lazy from sqlglot import Dialect, exp
lazy from sqlglot.errors import SqlglotError, TokenError
lazy from sqlglot.tokenizer_core import Token
lazy from sqlglot.tokens import Tokenizer

from harnessd.inline.sql_meta_commands import apply_meta_command, split_meta_commands
from harnessd.model.analysis import Code, CommandResult, ResultPart
from harnessd.model.effects import DatabaseWrite, PowerUse, UnknownEffect, Write
from harnessd.model.values import UNKNOWN, AbstractString, TaintSource, make_absolute_path

MAX_SQL_LENGTH = 100_000
# sqlglot's warnings quote the statement, which may contain a secret.
logging.getLogger("sqlglot").disabled = True
_QUERY_KEYWORDS = {
    "SELECT",
    "WITH",
    "VALUES",
    "TABLE",
    "FROM",
    "SUMMARIZE",
    "PIVOT",
    "UNPIVOT",
    "DECLARE",
}
_NON_WRITING_KEYWORDS = {
    "SHOW", "DESCRIBE", "DESC", "USE", "BEGIN", "START", "COMMIT", "END", "ROLLBACK", "ABORT",
    "SAVEPOINT", "RELEASE", "RESET", "HELP", "STATUS", "FETCH", "CLOSE", "LISTEN", "UNLISTEN",
    "DISCARD", "DEALLOCATE", "ANALYZE", "CHECK", "CHECKSUM", "EXISTS", "PRINT", "GO", "EXIT",
    "QUIT", "DETACH", "ATTACH", "INSTALL", "CHECKPOINT",
}  # fmt: skip
_WRITE_KEYWORD_PATTERN = re.compile(
    r"(?<!\. )\b(INTO(?! @)|INSERT(?! \()|(?<!FOR )(?<!KEY )UPDATE|DELETE|MERGE|DROP"
    r"|TRUNCATE(?! \()|ALTER|CREATE|EXEC|EXECUTE|GRANT|REVOKE) "
)
_WRITE_FUNCTION_PATTERN = re.compile(
    r"\b(SETVAL|PG_TERMINATE_BACKEND|PG_CANCEL_BACKEND|PG_DROP_\w+"
    r"|LO_UNLINK|DBLINK_EXEC|WRITEFILE|DROP_CHUNKS) \("
)
_VERSIONED_COMMENT_PATTERN = re.compile(r"/\*M?!\d*([^*]*)\*/")  # MySQL executes its content
_READ_ONLY_PRAGMA_PATTERN = re.compile(
    r"PRAGMA (\w+ \. )?(\w+ $|\w*(INFO|LIST|CHECK) |(FOREIGN_KEYS|BUSY_TIMEOUT|QUERY_ONLY) )"
)
_FILE_READ_FUNCTION_PATTERN = re.compile(
    r"READFILE|READ_(TEXT|BLOB|CSV|JSON)\w*|PG_READ_FILE|LOAD_FILE"
)


class _SqlStatement(NamedTuple):
    text: str  # without comments
    is_write: bool
    files: tuple[str, ...] = ()  # files whose content the statement outputs
    export_path: str | None = None
    attached_database: str | None = None  # the database file that ATTACH opens


def analyze_sql(code: Code) -> CommandResult:
    """Return the effects of the SQL statements and client meta-commands in `code`."""
    sql, commands = split_meta_commands(code.text.text.removeprefix("\ufeff"), code.dialect)
    result = CommandResult()
    for command in commands:
        code = apply_meta_command(command, code, result)
    for statement in _list_statements(
        sql[:MAX_SQL_LENGTH], code.dialect, len(sql) > MAX_SQL_LENGTH
    ):
        if statement.attached_database and code.database == "":
            code = replace(code, database=make_absolute_path(code.cwd, statement.attached_database))
        if statement.is_write:
            result.parts += _build_write_effects(code, statement.text)
        if statement.export_path:
            result.parts.append(
                Write(make_absolute_path(code.cwd, statement.export_path), "replace")
            )
        output_sources = (
            TaintSource("file", make_absolute_path(code.cwd, name)) for name in statement.files
        )
        result.stdout = AbstractString(UNKNOWN, (*result.stdout.sources, *output_sources))
    return result


def _build_write_effects(code: Code, statement: str) -> list[ResultPart]:
    if code.database is None or code.is_remote or UNKNOWN in code.database:
        summary = "run a database statement that " + (
            "changes data or schema" if statement else "cannot be read"
        )
        return [PowerUse("db.write", summary, statement=statement)]
    return (
        [DatabaseWrite(code.database, statement)]
        if code.database
        else [UnknownEffect("an in-memory database")]
    )


def _list_statements(sql: str, dialect: str | None, is_truncated: bool) -> Sequence[_SqlStatement]:
    statements = (
        (_split_statements_cached if len(sql) < 4000 else _split_statements)(sql, dialect)
        if sql.strip()
        else ()
    )
    return (*statements, _SqlStatement("", True)) if is_truncated else statements


def _split_statements(sql: str, dialect: str | None) -> tuple[_SqlStatement, ...]:
    sql = _VERSIONED_COMMENT_PATTERN.sub(r" \1 ", sql) if dialect == "mysql" else sql
    try:
        tokens = _build_tokenizer_class(dialect)(dialect).tokenize(sql)
    except TokenError:
        return (_SqlStatement("", True),)
    groups = (
        list(group)
        for is_separator, group in groupby(
            tokens, lambda token: token.token_type.name == "SEMICOLON"
        )
        if not is_separator
    )
    return tuple(_classify_statement(group, sql, dialect) for group in groups)


_split_statements_cached = lru_cache(maxsize=256)(_split_statements)


@cache
def _build_tokenizer_class(dialect: str | None) -> type[Tokenizer]:
    """Return a tokenizer class for `dialect` that tokenizes the text after EXPLAIN or SHOW.

    By default, sqlglot returns the rest of an EXPLAIN or SHOW statement as one string token.
    """
    return type(
        "PlainTokenizer", (Dialect.get_or_raise(dialect).tokenizer_class,), {"COMMANDS": set()}
    )


def _classify_statement(tokens: list[Token], sql: str, dialect: str | None) -> _SqlStatement:
    quoted_flags = [token.token_type.name.endswith(("STRING", "IDENTIFIER")) for token in tokens]
    keywords = [
        "?" if is_quoted else token.text.upper()
        for token, is_quoted in zip(tokens, quoted_flags, strict=True)
    ]
    files = tuple(
        tokens[index].text
        for index in range(2, len(tokens))
        if quoted_flags[index] and _FILE_READ_FUNCTION_PATTERN.fullmatch(keywords[index - 2])
    )
    export_path = None
    if keywords[0] == "COPY" and "TO" in keywords[:-1] and "PROGRAM" not in keywords:
        target_index = len(keywords) - keywords[::-1].index("TO")
        export_path = (
            tokens[target_index].text
            if target_index < len(tokens) and quoted_flags[target_index]
            else None
        )
    attached_database = (
        tokens[quoted_flags.index(True)].text
        if keywords[0] == "ATTACH" and True in quoted_flags
        else None
    )
    text = " ".join(token.text for token in tokens[:40])
    normalized_sql = " ".join(keywords) + " "
    # T-SQL needs no `;` between statements, and reserves these keywords.
    is_write = _can_write_data(normalized_sql) or (
        dialect == "tsql" and bool(_WRITE_KEYWORD_PATTERN.search(normalized_sql))
    )
    if (
        is_write
        and keywords[0] in _QUERY_KEYWORDS
        and dialect != "tsql"
        and not _WRITE_FUNCTION_PATTERN.search(normalized_sql)
    ):
        is_write = not _is_read_only_query(tokens, sql, dialect)
    return _SqlStatement(
        "" if keywords[0].startswith(UNKNOWN) else text,
        is_write,
        files,
        export_path,
        attached_database,
    )


def _is_read_only_query(tokens: list[Token], sql: str, dialect: str | None) -> bool:
    if tokens[0].text.upper() == "DECLARE":  # sqlglot parses it as one opaque command
        return False
    try:
        tree = Dialect.get_or_raise(dialect).parser().parse(tokens, sql)[0]
    except SqlglotError, RecursionError:
        return False
    return isinstance(tree, exp.Query) and not tree.find(
        exp.Insert, exp.Update, exp.Delete, exp.Merge, exp.Into
    )


def _can_write_data(normalized_sql: str) -> bool:
    """Return whether the statement `normalized_sql` may write data.

    Its tokens are uppercase and each followed by a space, with `?` for each quoted token.
    """
    has_write_clause = bool(
        _WRITE_KEYWORD_PATTERN.search(normalized_sql)
        or _WRITE_FUNCTION_PATTERN.search(normalized_sql)
    )
    first_keyword = normalized_sql.lstrip("( ").partition(" ")[0]
    if first_keyword == "EXPLAIN":
        statement_match = re.search(
            r"\b(SELECT|WITH|VALUES|TABLE|INSERT|UPDATE|DELETE|MERGE|CREATE|EXECUTE|REFRESH) ",
            normalized_sql,
        )
        analyze_match = re.search(
            r"\bANALY[SZ]E (?!FALSE|OFF)",
            normalized_sql[: statement_match.start() if statement_match else None],
        )
        return bool(analyze_match) and (
            statement_match is None or _can_write_data(normalized_sql[statement_match.start() :])
        )
    if first_keyword == "COPY":
        return " TO " not in normalized_sql or " PROGRAM " in normalized_sql or has_write_clause
    if first_keyword == "PRAGMA":
        return not _READ_ONLY_PRAGMA_PATTERN.match(normalized_sql)
    if first_keyword == "SET":
        return normalized_sql.startswith(("SET GLOBAL ", "SET PERSIST", "SET PASSWORD "))
    if (
        first_keyword in _QUERY_KEYWORDS
        or first_keyword == "PREPARE"
        or normalized_sql.startswith("BEGIN ")
    ):
        return has_write_clause
    return first_keyword not in _NON_WRITING_KEYWORDS and not normalized_sql.startswith(
        "VACUUM INTO "
    )
