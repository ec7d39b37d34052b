"""Handlers for database drivers."""

from harnessd.inline.library_call import LibraryCall
from harnessd.inline.values import (
    ANY,
    AbstractValue,
    LibraryObject,
    ObjectValue,
    StringValue,
    convert_to_abstract_string,
    get_text,
)
from harnessd.model.analysis import Code, ScriptFile
from harnessd.model.effects import PowerUse
from harnessd.model.values import UNKNOWN, AbstractString
from harnessd.programs.services.nosql_commands import is_mongo_write, is_redis_write


def handle_database_connect(call: LibraryCall) -> AbstractValue:
    dialect, name = (
        call.get_text("dialect"),
        get_text(call.find_argument("path") or StringValue(":memory:")),
    )
    if name.startswith("sqlite:"):
        dialect, name = "sqlite", name.partition(":///")[2] or ":memory:"
    properties: dict[str, AbstractValue] = {"dialect": StringValue(dialect)}
    if dialect in ("sqlite", "duckdb"):
        properties["file"] = StringValue(name.removeprefix("file:").partition("?")[0])
    return call.pass_result_to_callbacks(LibraryObject("database", properties))


def handle_sql(call: LibraryCall) -> AbstractValue:
    recorder, connection, query_argument = call.recorder, call["self"], call["query"]
    properties = connection.properties if isinstance(connection, LibraryObject) else {}
    query = convert_to_abstract_string(
        query_argument.members.get("text", ANY)
        if isinstance(query_argument, ObjectValue)
        else query_argument
    )
    file = properties.get("file")
    if get_text(file) in (":memory:", ""):
        recorder.has_unknown_effects = True
        return call.pass_result_to_callbacks(ANY)
    database = recorder.resolve_path(file) if file else None
    dialect = get_text(properties.get("dialect", StringValue(""))) or None
    code = Code(
        "sql",
        AbstractString(query.text),
        recorder.cwd,
        is_remote=recorder.code.is_remote,
        database=database,
        dialect=dialect,
    )
    if query.text == UNKNOWN and len(query.sources) == 1 and query.sources[0].kind == "file":
        recorder.add_part(ScriptFile(query.sources[0].name, code))
    elif recorder.check_operands_recordable(query.text.lstrip()[:1], database or ""):
        recorder.add_part(code)
    return call.pass_result_to_callbacks(ANY)


def handle_nosql_command(call: LibraryCall) -> AbstractValue:
    """Record a `db.write` power use if the Redis, MongoDB or ORM `call` modifies data.

    Always set `has_unknown_effects`. Return the receiver for a chainable method, and an unknown
    value otherwise.
    """
    kind = call.get_text("kind")
    if is_redis_write([call.name]) if kind == "redis" else is_mongo_write(call.name):
        call.recorder.add_part(
            PowerUse("db.write", "change data in a database", statement=call.name)
        )
    call.recorder.has_unknown_effects = True
    is_chainable = kind != "redis" or call.name in ("pipeline", "multi", "connect", "on")
    return call.pass_result_to_callbacks(call["self"] if is_chainable else ANY)
