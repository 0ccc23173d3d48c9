"""The PostgreSQL store: one statement, and so one round trip and one commit, for each append.

An append waits for the disk even if `synchronous_commit` is off. Behind a pooler no statement is
prepared, so the server plans each append afresh. A forked child makes its own connection, and has
none of its parent's holds.
"""

import json
import os
import weakref
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager, suppress
from functools import partial
from typing import Any

from fsm import Repository, RunSummary, StoreError
from fsm.host import Query

from . import common, postgres_records, rows
from .locations import without_password
from .postgres_connection import DURABLE, Connection, Server
from .postgres_holds import STILL_HELD, Holds
from .postgres_schema import Schema

# A write changes nothing unless `allowed` has a row, and names the run that it changed in `run`.
_WRITE = f"""WITH allowed AS ({{allowed}}), {{change}}
    SELECT EXISTS (TABLE allowed), EXISTS (TABLE run), {DURABLE}"""
_ADD_EVENTS = """, added AS (
    INSERT INTO {schema}.fsm_log SELECT id, %(expected)s + number, event
    FROM run, unnest(%(events)b::text[]) WITH ORDINALITY AS batch (event, number)
)"""
_COLUMNS = *rows.FIELDS, *rows.DETAILS
_START = f"""run AS (
    INSERT INTO {{schema}}.fsm_summaries ({", ".join(_COLUMNS)})
    SELECT {", ".join(f"%({name})s" for name in _COLUMNS)} FROM allowed
    ON CONFLICT (run_id) DO NOTHING RETURNING id
){_ADD_EVENTS}"""
_ADVANCE = f"""run AS (
    UPDATE {{schema}}.fsm_summaries SET {rows.setting(_COLUMNS[1:], "%({})s")}
    WHERE run_id = %(run_id)s AND version = %(expected)s AND EXISTS (TABLE allowed) RETURNING id
){_ADD_EVENTS}"""
_SAVE_DETAILS = f"""UPDATE {{schema}}.fsm_summaries AS old
    SET {rows.setting(rows.DETAILS, "new.{}")}
    FROM json_populate_recordset(NULL::{{schema}}.fsm_summaries, %s) AS new
    WHERE (old.run_id, old.version, old.started) = (new.run_id, new.version, new.started)"""
_DELETE = """run AS (
    DELETE FROM {schema}.fsm_summaries
    WHERE run_id = %(run_id)s AND EXISTS (TABLE allowed) RETURNING id
)"""
_READ = """SELECT version, seq, event FROM {schema}.fsm_summaries
    LEFT JOIN {schema}.fsm_log ON run = id AND seq > %s WHERE run_id = %s ORDER BY seq"""
_LIST = f"SELECT {', '.join(rows.FIELDS)} FROM {{schema}}.fsm_summaries"


class PostgresStore(Repository):
    def __init__(self, url: str, *, create: bool) -> None:
        self._server = Server(url)
        self._name, self.public_location = self._server.name, without_password(url)
        try:
            self._schema = Schema(self._server, create=create)
        except BaseException:
            self._server.close()
            raise
        self._holds = Holds(self._server, self._schema)
        _stores.add(self)

    def __repr__(self) -> str:
        return f"<store {self._name}>"

    def append(self, summary: RunSummary, events: Sequence[str], *, expected: int) -> None:
        common.check_batch(summary, events, expected)
        run_id, batch = summary.run_id, [*events]
        values = rows.row_of(summary) | {"expected": expected, "events": batch}
        self._schema.upgrade()

        def landed(db: Connection) -> bool:
            found = db.execute(self._schema.qualify(_READ), (expected, run_id)).fetchall()
            return bool(found) and [event for _, _, event in found[: len(batch)]] == batch

        if not self._write(_ADVANCE if expected else _START, values, landed):
            raise common.conflict(self._name, run_id, expected)

    def read(self, run_id: str, *, after: int = 0) -> Sequence[str]:
        log = self._select(_READ, after, run_id)
        if not log:
            raise common.not_found(self._name, run_id)
        found = {seq: event for _, seq, event in log if seq is not None}
        common.check_complete(self._name, run_id, [*found], after, log[0][0])
        return [*found.values()]

    def list(self) -> Sequence[RunSummary]:
        return self.select_runs()

    def delete(self, run_id: str) -> None:
        if not self._write(_DELETE, {"run_id": run_id}, landed=lambda _: True):
            raise common.not_found(self._name, run_id)

    def hold(self, run_id: str) -> AbstractContextManager[Future[None]]:
        return self._holds.hold(run_id)

    def is_held(self, run_id: str) -> bool:
        return self._holds.is_held(run_id)

    def shared_records(self) -> Mapping[str, str]:
        return postgres_records.read(self._server, self._schema)

    def update_record(self, name: str, change: Callable[[str | None], str | None]) -> None:
        postgres_records.update(self._server, self._schema, name, change)

    def close(self) -> None:
        self._holds.close()
        self._server.close()

    def select_runs(self, **filters: Any) -> Sequence[RunSummary]:
        query = Query(**filters)
        is_current = self._schema.is_current()
        statement, values = rows.selecting(query, rows.POSTGRES) if is_current else (_LIST, [])
        found = self._select(statement, *values)
        return query.pick(
            rows.summaries(
                self._name, found, partial(common.with_details, self), self._save_details
            )
        )

    def _save_details(self, derived: Sequence[dict[str, Any]]) -> None:
        """A role that may only read still gets its listing, by reading those logs each time."""
        statement, batch = self._schema.qualify(_SAVE_DETAILS), json.dumps(derived)
        with suppress(StoreError):
            if self._schema.is_current():
                self._server.call("write to", lambda db: db.execute(statement, (batch,)))

    def _select(self, query: str, *values: object) -> Sequence[tuple[Any, ...]]:
        query = self._schema.qualify(query)
        return self._server.call("read", lambda db: db.execute(query, values).fetchall())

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
        statement = self._schema.qualify(_WRITE.format(allowed=allowed, change=change))
        sent_on: set[Connection] = set()

        def write(db: Connection) -> tuple[bool, bool]:
            sent_on.add(db)
            [(was_allowed, changed, _)] = db.execute(statement, values)
            return was_allowed, changed or (len(sent_on) > 1 and landed(db))

        was_allowed, changed = self._server.call("write to", write)
        if hold and not was_allowed:
            raise self._holds.lose(hold)
        return changed


_stores: weakref.WeakSet[PostgresStore] = weakref.WeakSet()


def _leave_all_to_the_parent() -> None:
    for store in _stores:
        store._server.leave_to_the_parent()
        store._holds.forget_all()


os.register_at_fork(after_in_child=_leave_all_to_the_parent)
