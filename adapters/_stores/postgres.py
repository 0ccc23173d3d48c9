"""The PostgreSQL store: one statement, and so one round trip and one commit, for each append."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from attrs import asdict

from fsm._errors import StoreError
from fsm._log.repository import Repository, RunSummary

from . import common
from .postgres_schema import prepare
from .postgres_session import Connection, Session

_ADD_EVENTS = """, added AS (
    INSERT INTO fsm_log SELECT id, %(expected)s + number, event
    FROM run, unnest(%(events)b::text[]) WITH ORDINALITY AS batch (event, number)
) SELECT 1 FROM run"""
_START = f"""WITH run AS (
    INSERT INTO fsm_summaries (run_id, workflow, status, version, started, updated)
    VALUES (%(run_id)s, %(workflow)s, %(status)s, %(version)s, %(started)s, %(updated)s)
    ON CONFLICT (run_id) DO NOTHING RETURNING id
){_ADD_EVENTS}"""
_ADVANCE = f"""WITH run AS (
    UPDATE fsm_summaries SET workflow = %(workflow)s, status = %(status)s, version = %(version)s,
        started = %(started)s, updated = %(updated)s
    WHERE run_id = %(run_id)s AND version = %(expected)s RETURNING id
){_ADD_EVENTS}"""
_READ = """SELECT version, seq, event FROM fsm_summaries
    LEFT JOIN fsm_log ON run = id AND seq > %s WHERE run_id = %s ORDER BY seq"""
_LIST = """SELECT run_id, workflow, status, version, started, updated FROM fsm_summaries
    ORDER BY started, run_id"""


class PostgresStore(Repository):
    def __init__(self, url: str, *, create: bool) -> None:
        self._session = Session(url)
        self._name = self._session.name
        try:
            self._identity = self._session.call(
                "open", lambda db: prepare(db, self._name, create=create)
            )
        except BaseException:
            self._session.close()
            raise

    def __repr__(self) -> str:
        return f"<store {self._name}>"

    def append(self, summary: RunSummary, events: Sequence[str], *, expected: int) -> None:
        common.check_batch(summary, events, expected)
        run_id, batch = summary.run_id, [*events]
        values = asdict(summary) | {
            "status": str(summary.status),
            "expected": expected,
            "events": batch,
        }
        sent = False

        def write(db: Connection) -> None:
            nonlocal sent
            if self._session.has_lost(self._lock(run_id)):
                raise self._lost(run_id)
            if sent:  # the connection broke last time, perhaps after the commit
                rows = db.execute(_READ, (expected, run_id)).fetchall()
                if rows and [event for _, _, event in rows[: len(batch)]] == batch:
                    return
            sent = True
            if db.execute(_ADVANCE if expected else _START, values).fetchone() is None:
                raise common.conflict(self._name, run_id, expected)

        self._session.call("write to", write)

    def read(self, run_id: str, *, after: int = 0) -> Sequence[str]:
        rows = self._session.call("read", lambda db: db.execute(_READ, (after, run_id)).fetchall())
        if not rows:
            raise common.not_found(self._name, run_id)
        found = {seq: event for _, seq, event in rows if seq is not None}
        common.check_complete(self._name, run_id, [*found], after, rows[0][0])
        return [*found.values()]

    def list(self) -> Sequence[RunSummary]:
        rows = self._session.call("read", lambda db: db.execute(_LIST).fetchall())
        return [common.summary_from(self._name, row) for row in rows]

    def delete(self, run_id: str) -> None:
        sent = False

        def remove(db: Connection) -> None:
            nonlocal sent
            if self._session.has_lost(self._lock(run_id)):
                raise self._lost(run_id)
            repeated, sent = sent, True
            deleted = db.execute("DELETE FROM fsm_summaries WHERE run_id = %s", (run_id,)).rowcount
            if not deleted and not repeated:
                raise common.not_found(self._name, run_id)

        self._session.call("write to", remove)

    @contextmanager
    def hold(self, run_id: str) -> Iterator[None]:
        lock = self._lock(run_id)
        if not self._session.take(lock):
            raise common.busy(self._name, run_id)
        try:
            yield
        finally:
            self._session.release(lock)

    def close(self) -> None:
        self._session.close()

    def _lock(self, run_id: str) -> int:
        """Advisory locks are shared by the whole database, so the store's identity goes in too."""
        digest = hashlib.sha256(f"{self._identity}:{run_id}".encode()).digest()
        return int.from_bytes(digest[:8], signed=True)

    def _lost(self, run_id: str) -> StoreError:
        cause = f"another driver took run {run_id!r} while our connection was down"
        return common.trouble(self._name, "write to", cause)
