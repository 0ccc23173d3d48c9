"""The PostgreSQL store's tables and views, made in the first schema of the search path.

Later formats only add to format 1, but for `fsm_holds`. An older store is therefore read as it is,
and is upgraded when it is first written to or a run is first held.

The upgrade gives other roles the same rights on the new table as on `fsm_summaries`. It cannot see
a driver of format 1 that has lost its connection and is still at work, so it goes ahead, and that
driver can record nothing more. An old process that has the store open can still step a run.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256

from . import common, rows
from .postgres_connection import Connection, Server

_FORMAT = 3
_CHANGING = int.from_bytes(b"rFSM")  # the advisory lock of a transaction that changes the tables

_FORMAT_1 = r"""
CREATE TABLE fsm_format (format integer NOT NULL);
INSERT INTO fsm_format VALUES (1);
CREATE TABLE fsm_summaries (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    run_id text COLLATE "C" NOT NULL UNIQUE,
    workflow text NOT NULL,
    status text NOT NULL,
    version integer NOT NULL,
    started double precision NOT NULL,
    updated double precision NOT NULL
);
CREATE TABLE fsm_log (
    run bigint NOT NULL REFERENCES fsm_summaries ON DELETE CASCADE,
    seq integer NOT NULL,
    event text NOT NULL,
    PRIMARY KEY (run, seq)
);
CREATE TABLE fsm_holds (lock bigint PRIMARY KEY, holder text NOT NULL);

CREATE VIEW fsm_runs AS
SELECT run_id, workflow, status, version AS events,
    to_timestamp(started) AS started, to_timestamp(updated) AS updated
FROM fsm_summaries;

-- jsonb refuses NULs and lone surrogates, which an output may hold, so the view leaves them out.
-- The first group matches, and keeps, what only looks like one: an escaped backslash, or a pair.
CREATE VIEW fsm_events AS
SELECT run_id, seq, to_timestamp((data ->> 'at')::double precision) AS at,
    data -> 'input' ->> 'type' AS type, data AS event
FROM fsm_summaries JOIN fsm_log ON run = id, CAST(
    regexp_replace(event, '(\\\\|\\ud[89ab]..\\ud[c-f]..)|\\u(?:0000|d[89a-f]..)', '\1', 'g')
    AS jsonb
) AS data;

CREATE VIEW fsm_transitions AS
SELECT run_id, seq, step, at, data ->> 'stage' AS stage, data ->> 'task' AS task,
    data ->> 'rule' AS rule, data ->> 'to' AS state
FROM fsm_events, jsonb_array_elements(event -> 'steps') WITH ORDINALITY AS steps (data, step);
"""

# In format 1 a hold was an advisory lock, with a row that named its holder. A process of that
# release may still have the store open: the constraint refuses its holds, and its name says why.
_FORMAT_2 = """
DELETE FROM fsm_holds;
ALTER TABLE fsm_holds ADD machine text, ADD pid integer, ADD expires timestamptz,
    ADD CONSTRAINT "the store has a newer format: upgrade recovery-fsm" CHECK (expires IS NOT NULL),
    SET (fillfactor = 40);  -- room to renew every row within its page
UPDATE fsm_format SET format = 2;
"""
# `stale` is a column because an index that depended on `version` would be written at each commit.
_FORMAT_3 = ";\n".join(
    (
        *rows.adding_columns("fsm_summaries"),
        """ALTER TABLE fsm_summaries SET (fillfactor = 70),
            ADD stale boolean GENERATED ALWAYS AS (detailed IS DISTINCT FROM version) STORED""",
        *rows.adding_indexes("fsm_summaries", "stale"),
        """CREATE TABLE fsm_records (
            name bytea PRIMARY KEY, content bytea NOT NULL, stamp text NOT NULL
        ) WITH (fillfactor = 40)""",
        "UPDATE fsm_format SET format = 3",
    )
)
# Whoever could write the runs before an upgrade can write the table that it adds.
_GRANTS = """SELECT format('GRANT %s ON fsm_records TO %s', privilege_type,
        CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END)
    FROM pg_class, aclexplode(relacl) WHERE oid = 'fsm_summaries'::regclass"""
_ADVISORY_LOCKS = """SELECT 1 FROM pg_locks
    WHERE locktype = 'advisory' AND objsubid = 1
    AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
    AND (classid::bigint << 32 | objid::bigint)"""
_HELD_IN_FORMAT_1 = f"{_ADVISORY_LOCKS} IN (SELECT lock FROM fsm_holds)"

_WHERE = """SELECT quote_ident(current_schema()), source IN ('client', 'session')
    FROM pg_settings WHERE name = 'search_path'"""
# Read from the catalogue itself: `to_regclass` can answer from a cache filled before our wait.
_FIND = "SELECT 1 FROM pg_class WHERE relname = 'fsm_format' AND relnamespace = %s::regnamespace"
_BEGIN_CHANGE = f"""SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    SET LOCAL idle_in_transaction_session_timeout = '10s'; SET LOCAL lock_timeout = '10s';
    SELECT pg_advisory_xact_lock({_CHANGING})"""


class Schema:
    """Finds or makes the store's tables."""

    def __init__(self, server: Server, *, create: bool) -> None:
        self._server = server
        self._name = server.call("open", self._locate)
        self._format = server.call("open", lambda db: self._prepare(db, create))

    def qualify(self, statement: str) -> str:
        """Fills in `{schema}`: behind a pooler, other clients may change the search path."""
        return statement.format(schema=self._name.replace("%", "%%"))

    def format(self) -> int:
        """Another process may have upgraded the store since we last looked."""
        if self._format < _FORMAT:
            self._format = self._server.call("read", self._stored_format)
        return self._format

    def is_current(self) -> bool:
        return self.format() == _FORMAT

    def is_held_in_format_1(self, db: Connection, run_id: str) -> bool:
        """That release made its lock from the run's id and the identity of this table."""
        [(table,)] = db.execute("SELECT %s::regclass::oid::bigint", (f"{self._name}.fsm_format",))
        lock = int.from_bytes(sha256(f"{table}:{run_id}".encode()).digest()[:8], signed=True)
        return bool(db.execute(f"{_ADVISORY_LOCKS} = %s", (lock,)).fetchone())

    def upgrade(self) -> None:
        if self._format < _FORMAT:
            self._server.call("upgrade", self._upgrade)
            self._format = _FORMAT

    def _locate(self, db: Connection) -> str:
        [(name, path_is_ours)] = db.execute(_WHERE)
        if "search_path" in self._server.options.get("options", "") and not path_is_ours:
            cause = "a pooler dropped the URL's search_path: set it with ALTER ROLE instead"
        elif name is None:
            cause = "no schema on the search path exists"
        else:
            return str(name)
        raise common.trouble(self._server.name, "open", cause)

    def _prepare(self, db: Connection, create: bool) -> int:
        if not db.execute(_FIND, (self._name,)).fetchone():
            if not create:
                raise common.no_store(self._server.name)
            with self._changing(db):
                if not db.execute(_FIND, (self._name,)).fetchone():
                    db.execute(_FORMAT_1 + _FORMAT_2 + _FORMAT_3)
        return self._stored_format(db)

    def _upgrade(self, db: Connection) -> None:
        with self._changing(db):
            if (found := self._stored_format(db)) < 2:
                self._refuse_if_held_in_format_1(db)
                db.execute(_FORMAT_2)
            if found < 3:
                db.execute(_FORMAT_3)
                for (grant,) in db.execute(_GRANTS).fetchall():
                    db.execute(grant)

    def _refuse_if_held_in_format_1(self, db: Connection) -> None:
        db.execute("LOCK fsm_holds")  # so that no hold begins after the check
        if db.execute(_HELD_IN_FORMAT_1).fetchone():
            cause = (
                "a driver of an earlier recovery-fsm is working on it, and the two cannot "
                "share a store: let those drivers finish, or stop them"
            )
            raise common.trouble(self._server.name, "upgrade", cause)

    def _stored_format(self, db: Connection) -> int:
        query = self.qualify("SELECT coalesce(max(format), 1) FROM {schema}.fsm_format")
        [(found,)] = db.execute(query, ())
        common.check_format(self._server.name, found, _FORMAT)
        return int(found)

    @contextmanager
    def _changing(self, db: Connection) -> Iterator[None]:
        with db.transaction():
            db.execute(_BEGIN_CHANGE)
            db.execute("SELECT set_config('search_path', %s, true)", (self._name,))
            yield
