"""Count and delete a project's trail rows, in batches so that hooks can write meanwhile."""

import json
import time
from pathlib import Path

from harnessd.support.expiry import ExpiryRule, update_expiry_rule
from harnessd.trail.database import TrailDatabase

_BATCH_SIZE = 500
# The rows that can expire, by table. A task's status depends on its verifications at any age.
_EXPIRABLE_CONDITIONS = {"decisions": "TRUE", "facts": "kind != 'Verification'"}
# A session's scope is the project root, a newline (code 10) and the session ID.
_PROJECT_SCOPES = "(scope = :root OR scope >= :root || char(10) AND scope < :root || char(11))"


def list_project_roots(database: TrailDatabase) -> list[str]:
    rows = database.execute_sql(
        "SELECT DISTINCT project FROM decisions UNION SELECT DISTINCT project FROM facts UNION "
        "SELECT substr(scope, 1, instr(scope || char(10), char(10)) - 1) FROM state"
    )
    return [root for (root,) in rows]


def count_project_rows(database: TrailDatabase, root: str) -> int:
    rows = database.execute_sql(
        "SELECT (SELECT count(*) FROM decisions WHERE project = :root) "
        "+ (SELECT count(*) FROM facts WHERE project = :root) "
        f"+ (SELECT count(*) FROM state WHERE {_PROJECT_SCOPES})",
        {"root": root},
    )
    return int(rows[0][0]) if rows else 0


def delete_project_rows(database: TrailDatabase, root: str) -> None:
    """Delete every row of the project at `root`, and overwrite its bytes."""
    database.execute_sql("PRAGMA secure_delete = ON")
    for table in _EXPIRABLE_CONDITIONS:
        while _delete_batch(
            database,
            f"DELETE FROM {table} WHERE seq IN "
            f"(SELECT seq FROM {table} WHERE project = ? LIMIT {_BATCH_SIZE}) RETURNING 1",
            root,
        ):
            pass
    database.execute_sql(f"DELETE FROM state WHERE {_PROJECT_SCOPES}", {"root": root})
    database.execute_sql("PRAGMA wal_checkpoint(TRUNCATE)")


def prune_project_rows(
    database: TrailDatabase, root: str, max_age_seconds: float, history_directory: Path
) -> None:
    """Delete the rows of `root` that are older than `max_age_seconds`, and their sessions' state.

    `history_directory` holds the clock history of each table.
    """
    sessions: set[str] = set()
    for table, condition in _EXPIRABLE_CONDITIONS.items():
        history_path = history_directory / f"{table}-clock.json"
        source = f"{table} WHERE project = ? AND {condition}"
        rows = database.execute_sql(f"SELECT max(seq) FROM {source}", (root,))
        if not rows:
            return
        if (last_sequence := rows[0][0]) is None:
            history_path.unlink(missing_ok=True)
            continue
        rule = update_expiry_rule(history_path, time.time(), max_age_seconds, last_sequence)
        sessions |= _delete_expired_rows(database, table, root, rule, last_sequence)
        if table == "decisions" and rule.min_timestamp < rule.cutoff:
            database.execute_sql(  # an override's value is the time at which it ends
                "DELETE FROM state WHERE scope = ? AND (name = 'pause' OR name GLOB 'allow *') "
                "AND CAST(value AS REAL) < ?",
                (root, rule.cutoff),
            )
    if sessions:
        _delete_stale_session_state(database, root, sessions)


def _delete_expired_rows(
    database: TrailDatabase, table: str, root: str, rule: ExpiryRule, last_sequence: int
) -> set[str]:
    """Delete the rows of `root` in `table` that `rule` expires, and return their sessions."""
    sessions: set[str] = set()
    # The unary plus selects the rowid order: the index of `facts` would need a sort for each page.
    project_column = "+project" if table == "facts" else "project"
    query = (
        f"SELECT seq, ts, session FROM {table} WHERE {project_column} = ? "
        f"AND {_EXPIRABLE_CONDITIONS[table]} AND seq > ? AND seq <= ? "
        f"AND ts >= ? AND ts NOT BETWEEN ? AND ? ORDER BY seq LIMIT {_BATCH_SIZE}"
    )
    bounds = min(rule.max_sequence, last_sequence), rule.min_timestamp, rule.cutoff, rule.reading
    sequence = 0
    while rows := database.execute_sql(query, (root, sequence, *bounds)):
        sequence = rows[-1][0]
        if expired := {seq: session for seq, ts, session in rows if rule.is_expired(ts, seq)}:
            statement = f"DELETE FROM {table} WHERE seq IN (SELECT value FROM json_each(?))"
            _delete_batch(database, statement, json.dumps(list(expired)))
            sessions.update(expired.values())
    return sessions


def _delete_stale_session_state(database: TrailDatabase, root: str, sessions: set[str]) -> None:
    """Delete the state of those `sessions` of `root` that have no expirable row left."""
    for table, condition in _EXPIRABLE_CONDITIONS.items():
        rows = database.execute_sql(
            f"SELECT json_group_array(DISTINCT session) FROM {table} "
            f"WHERE project = ? AND {condition}",
            (root,),
        )
        if not rows:  # the query failed
            return
        sessions = sessions - set(json.loads(rows[0][0]))
    for session in sessions:
        _delete_batch(database, "DELETE FROM state WHERE scope = ?", f"{root}\n{session}")


def _delete_batch(database: TrailDatabase, statement: str, argument: str) -> bool:
    """Execute `statement` with `argument`, and return whether any row was returned.

    Afterwards, sleep for the statement's duration so that other writers can acquire the database
    lock.
    """
    started_at = time.monotonic()
    rows = database.execute_sql(statement, (argument,))
    time.sleep(time.monotonic() - started_at)
    return bool(rows)
