"""Read and write the trail: append-only decisions and facts, and persistent key-value state."""

import json
import time
from collections.abc import Iterator
from pathlib import Path

import msgspec

from harnessd.support.text import replace_surrogates
from harnessd.trail.database import TrailDatabase
from harnessd.trail.records import DecisionRecord, Fact

_PAGE_SIZE = 500
_POLL_SECONDS = 0.2
# The `seq` and `id` of a row. This value lies before the first row.
_START_POSITION = (0, "")


class DecisionFilter(msgspec.Struct, frozen=True):
    """Criteria for decisions. An empty field matches everything; `rule` and `tool` are globs."""

    decisions: tuple[str, ...] = ()
    rule: str = ""
    tool: str = ""
    session: str = ""
    since: float = 0


_NO_FILTER = DecisionFilter()


def _encode_json(value: object) -> str:
    try:
        return msgspec.json.encode(value).decode()
    except UnicodeEncodeError:
        return replace_surrogates(json.dumps(msgspec.to_builtins(value), ensure_ascii=False))


class Trail:
    def __init__(self, state_directory: str | Path) -> None:
        self.database = TrailDatabase(Path(state_directory, "trail.db"))

    def record_decision(self, record: DecisionRecord) -> None:
        self.database.execute_sql(
            "INSERT INTO decisions VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)",
            (
                record.id,
                record.ts,
                record.project,
                record.session,
                record.event,
                record.decision,
                record.rule,
                _encode_json(record),
            ),
        )

    def find_decision(self, decision_id: str) -> DecisionRecord | None:
        """Return the decision with `decision_id`, or None.

        IDs have no index, which would slow every insert: the IDs that users look up are recent.
        """
        rows = self.database.execute_sql(
            "SELECT entry FROM decisions WHERE id = ? ORDER BY seq DESC LIMIT 1",
            (replace_surrogates(decision_id),),
        )
        return msgspec.json.decode(rows[0][0], type=DecisionRecord) if rows else None

    def iter_decisions(
        self, project_root: str, criteria: DecisionFilter = _NO_FILTER
    ) -> Iterator[DecisionRecord]:
        """Yield the decisions of `project_root` that match `criteria`, newest first."""
        before_seq = 1 << 62
        while rows := self._select_page(
            project_root, criteria, "seq < ? ORDER BY seq DESC", before_seq
        ):
            yield from (msgspec.json.decode(text, type=DecisionRecord) for _, text in rows)
            before_seq = rows[-1][0]

    def follow_decisions(
        self, project_root: str, criteria: DecisionFilter
    ) -> Iterator[DecisionRecord]:
        """Return an endless iterator over the decisions that are recorded from now on."""
        since = max(criteria.since, time.time())
        rows = self.database.execute_sql("SELECT seq, id FROM decisions ORDER BY seq DESC LIMIT 1")
        return self._poll_decisions(
            project_root, criteria, rows[0] if rows else _START_POSITION, since
        )

    def _poll_decisions(
        self, project_root: str, criteria: DecisionFilter, position: tuple[int, str], since: float
    ) -> Iterator[DecisionRecord]:
        """Yield the decisions after the row at `position`, and wait for more.

        If that row disappears, trail.db was deleted or replaced and has its own sequence numbers.
        Reading then restarts, skipping rows that are older than `since` or were already yielded.
        """
        yielded_ids: set[str] = set()
        while True:
            if position == _START_POSITION:
                criteria = msgspec.structs.replace(criteria, since=since)
            rows = self._select_page(project_root, criteria, "seq > ? ORDER BY seq", position[0])
            # Checked after the query, to discard a page that came from a new file.
            if position != _START_POSITION and not self._has_row(position):
                position = _START_POSITION
                continue
            for seq, text in rows:
                record = msgspec.json.decode(text, type=DecisionRecord)
                position = seq, record.id
                if record.id not in yielded_ids:
                    yielded_ids.add(record.id)
                    yield record
            if not rows:
                time.sleep(_POLL_SECONDS)

    def _has_row(self, position: tuple[int, str]) -> bool:
        query = "SELECT 1 FROM decisions WHERE seq = ? AND id = ?"
        return bool(self.database.execute_sql(query, position))

    def _select_page(
        self, project_root: str, criteria: DecisionFilter, seq_clause: str, seq: int
    ) -> list[tuple[int, str]]:
        conditions = {
            "project = ?": project_root,
            "instr(?, decision)": " ".join(criteria.decisions),
            "rule GLOB ?": criteria.rule,
            "json_extract(entry, '$.tool') GLOB ?": criteria.tool,
            "session = ?": criteria.session,
            "ts >= ?": criteria.since,
        }
        active_conditions = {condition: value for condition, value in conditions.items() if value}
        where = " AND ".join([*active_conditions, seq_clause])
        query = f"SELECT seq, entry FROM decisions WHERE {where} LIMIT {_PAGE_SIZE}"
        return self.database.execute_sql(query, (*active_conditions.values(), seq))

    def record_fact(self, project_root: str, fact: Fact) -> None:
        self.database.execute_sql(
            "INSERT INTO facts VALUES (NULL, ?, ?, ?, ?, ?)",
            (fact.recorded_at, project_root, fact.session_id, fact.storage_key, _encode_json(fact)),
        )

    def list_facts[F: Fact](
        self, project_root: str, fact_type: type[F], session: str | None = None, since: float = 0
    ) -> list[F]:
        """Return the facts of `fact_type`, oldest first, from all sessions if `session` is None."""
        where, arguments = ("", ()) if session is None else ("AND session = ?", (session,))
        rows = self.database.execute_sql(
            f"SELECT fact FROM facts WHERE project = ? AND kind = ? AND ts >= ? "
            f"{where} ORDER BY seq",
            (project_root, fact_type.storage_key, since, *arguments),
        )
        return [msgspec.json.decode(text, type=fact_type) for (text,) in rows]

    def find_state[T](self, scope: str, name: str, value_type: type[T]) -> T | None:
        rows = self.database.execute_sql(
            "SELECT value FROM state WHERE scope = ? AND name = ?",
            (scope, replace_surrogates(name)),
        )
        return msgspec.json.decode(rows[0][0], type=value_type) if rows else None

    def put_state(self, scope: str, name: str, value: object) -> None:
        self.database.execute_sql(
            "INSERT OR REPLACE INTO state VALUES (?, ?, ?)",
            (scope, replace_surrogates(name), _encode_json(value)),
        )

    def delete_state(self, scope: str, name: str) -> bool:
        """Delete the state value `name` in `scope`, and return whether the value existed.

        Only one of several concurrent callers gets True.
        """
        return bool(
            self.database.execute_sql(
                "DELETE FROM state WHERE scope = ? AND name = ? RETURNING 1", (scope, name)
            )
        )
