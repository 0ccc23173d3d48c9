"""The PostgreSQL store: one statement, and so one round trip and one commit, for each append.

An append waits for the disk even if `synchronous_commit` is off. Behind a pooler no statement is
prepared, so the server plans each append afresh. A forked child makes its own connection, and has
none of its parent's holds.
"""

import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

from fsm import RunSummary

from . import common, sql
from .locations import without_password
from .migration import upgrade_postgres
from .postgres_connection import DURABLE, Connection, Server
from .postgres_holds import STILL_HELD, Holds
from .postgres_schema import FORMAT, find_or_make, format_of

_COLUMNS = ", ".join(sql.COLUMNS)
_VALUES = ", ".join(f"%({name})s" for name in sql.COLUMNS)

# A write changes nothing unless `allowed` has a row, and names the run that it changed in `run`.
_WRITE = f"""WITH allowed AS ({{allowed}}), {{change}}
    SELECT EXISTS (TABLE allowed), EXISTS (TABLE run), {DURABLE}"""
_ADD_EVENTS = """, added AS (
    INSERT INTO {schema}.fsm_log SELECT id, %(expected)s + number, event
    FROM run, unnest(%(events)b::text[]) WITH ORDINALITY AS batch (event, number)
)"""
_SET_TEXT = """, searched AS (
    INSERT INTO {schema}.fsm_search SELECT id, %(text)b FROM run
    ON CONFLICT (run) DO UPDATE SET text = excluded.text
)"""
_START = f"""run AS (
    INSERT INTO {{schema}}.fsm_summaries ({_COLUMNS}) SELECT {_VALUES} FROM allowed
    ON CONFLICT (run_id) DO NOTHING RETURNING id
){_ADD_EVENTS}"""
_ADVANCE = f"""run AS (
    UPDATE {{schema}}.fsm_summaries SET ({_COLUMNS}) = ({_VALUES})
    WHERE run_id = %(run_id)s AND version = %(expected)s AND EXISTS (TABLE allowed) RETURNING id
){_ADD_EVENTS}"""
_DELETE = """run AS (
    DELETE FROM {schema}.fsm_summaries
    WHERE run_id = %(run_id)s AND EXISTS (TABLE allowed) RETURNING id
)"""
_READ = """SELECT version, seq, event FROM {schema}.fsm_summaries
    LEFT JOIN {schema}.fsm_log ON run = id AND seq > %s WHERE run_id = %s ORDER BY seq"""

# No lock on a record is kept between statements, so none can be left behind. Each write gives it a
# new random stamp, and takes effect only if the stamp is still the one that was read.
_RECORDS = "SELECT name, content FROM {schema}.fsm_records"
_RECORD = "SELECT content, stamp FROM {schema}.fsm_records WHERE name = %(name)s"
_UNSYNCED = "RETURNING set_config('synchronous_commit', 'off', true)"
_AS_READ = f"WHERE name = %(name)s AND stamp = %(read)s {_UNSYNCED}"
_ADD = f"""INSERT INTO {{schema}}.fsm_records VALUES (%(name)s, %(content)s, %(stamp)s)
    ON CONFLICT DO NOTHING {_UNSYNCED}"""
_REPLACE = f"UPDATE {{schema}}.fsm_records SET content = %(content)s, stamp = %(stamp)s {_AS_READ}"
_REMOVE = f"DELETE FROM {{schema}}.fsm_records {_AS_READ}"


class PostgresStore(sql.SqlStore):
    _placeholder, _stale = "%s", "stale"
    _unsearchable = "NOT EXISTS (SELECT FROM {schema}.fsm_search WHERE run = id AND text <> '')"
    _containing = "id IN (SELECT run FROM {schema}.fsm_search WHERE position(%b IN text) > 0)"

    def __init__(self, url: str, *, create: bool) -> None:
        self._server = Server(url)
        self.name, self.public_location = self._server.name, without_password(url)
        try:
            opening = partial(find_or_make, self._server, create=create)
            self._known_format = self._server.call("open", opening)
        except BaseException:
            self._server.close()
            raise
        self._holds = Holds(self._server)

    def append(self, summary: RunSummary, events: Sequence[str], *, expected: int) -> None:
        common.check_batch(summary, events, expected)
        run_id, batch = summary.run_id, [*events]
        self._upgrade()
        text = self._search_text(run_id, events, expected)
        values = sql.row_of(summary) | {"expected": expected, "events": batch, "text": text}
        change = (_ADVANCE if expected else _START) + ("" if text is None else _SET_TEXT)

        def landed(db: Connection) -> bool:
            found = db.rows(_READ, [expected, run_id])
            return bool(found) and [event for _, _, event in found[: len(batch)]] == batch

        if not self._write(change, values, landed):
            raise common.conflict(self.name, run_id, expected)

    def read(self, run_id: str, *, after: int = 0) -> Sequence[str]:
        if not (log := self._server.rows("read", _READ, [after, run_id])):
            raise common.not_found(self.name, run_id)
        found = {seq: event for _, seq, event in log if seq is not None}
        common.check_complete(self.name, run_id, [*found], after, log[0][0])
        return [*found.values()]

    def delete(self, run_id: str) -> None:
        if not self._write(_DELETE, {"run_id": run_id}, landed=lambda _: True):
            raise common.not_found(self.name, run_id)
        self._drop_requests(run_id)

    def hold(self, run_id: str) -> AbstractContextManager[Future[None]]:
        self._upgrade()
        return self._holds.hold(run_id)

    def is_held(self, run_id: str) -> bool:
        return self._format() > 1 and self._holds.is_held(run_id)  # 1 had no leases

    def shared_records(self) -> Mapping[str, str]:
        found = self._server.rows("read", _RECORDS) if self._format() > 2 else []
        return {common.as_text(name): common.as_text(content) for name, content in found}

    def update_record(self, name: str, change: Callable[[str | None], str | None]) -> None:
        values = {"name": common.as_bytes(name), "stamp": uuid.uuid4().hex}

        def update(db: Connection) -> None:
            while True:
                [(content, stamp)] = db.rows(_RECORD, values) or [(None, None)]
                if stamp == values["stamp"]:  # it landed, and the connection broke before we heard
                    return
                old = None if content is None else common.as_text(content)
                if (new := change(old)) == old:
                    return
                statement = _REMOVE if new is None else _ADD if old is None else _REPLACE
                if db.rows(
                    statement, values | {"read": stamp, "content": common.as_bytes(new or "")}
                ):
                    return

        self._upgrade()
        self._server.call("write to", update)

    def close(self) -> None:
        self._holds.close()
        self._server.close()

    def _format(self) -> int:
        """Another process may have upgraded the store since we last looked."""
        if self._known_format < FORMAT:
            self._known_format = self._server.call("read", format_of)
        return self._known_format

    def _upgrade(self) -> None:
        if self._known_format < FORMAT:
            self._server.call("upgrade", upgrade_postgres)
            self._known_format = FORMAT

    def _has_detail_columns(self) -> bool:
        return self._format() == FORMAT

    def _select(self, selection: sql.Selection) -> Iterable[Sequence[Any]]:
        select, where, values, order, limit = selection
        statement = f"SELECT {select} FROM {{schema}}.fsm_summaries WHERE {where}"
        if limit is not None:
            statement += f" ORDER BY {order} LIMIT {limit:d}"
        return self._server.rows("read", statement, values)

    def _write(
        self, change: str, values: dict[str, Any], landed: Callable[[Connection], bool]
    ) -> bool:
        """Returns whether the run was changed. If we hold the run, the lease must still be ours.

        A connection may break after the commit. The next try then changes nothing, and `landed`
        says whether that is the reason.
        """
        if hold := self._holds.of(values["run_id"]):
            if hold.lost.done():
                raise self._holds.lose(hold)
            values = values | {"lock": hold.lock, "token": hold.token}
        allowed = STILL_HELD if hold else "SELECT"
        statement = _WRITE.format(allowed=allowed, change=change)
        sent_on: set[Connection] = set()

        def write(db: Connection) -> tuple[bool, bool]:
            sent_on.add(db)
            [(was_allowed, changed, _)] = db.rows(statement, values)
            return was_allowed, changed or (len(sent_on) > 1 and landed(db))

        was_allowed, changed = self._server.call("write to", write)
        if hold and not was_allowed:
            raise self._holds.lose(hold)
        return changed
