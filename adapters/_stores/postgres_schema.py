"""The PostgreSQL store's tables and views, made in the first schema of the search path."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from . import common

if TYPE_CHECKING:
    from .postgres_connection import Connection, Server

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

# A hold becomes a lease. The constraint refuses one without an expiry, and its name says why.
_FORMAT_2 = """
DELETE FROM fsm_holds;
ALTER TABLE fsm_holds ADD machine text, ADD pid integer, ADD expires timestamptz,
    ADD CONSTRAINT "the store has a newer format: upgrade recovery-fsm" CHECK (expires IS NOT NULL),
    SET (fillfactor = 40);  -- room to renew every row within its page
UPDATE fsm_format SET format = 2;
"""

# `stale` is a column because an index that depended on `version` would be written at each commit.
_FORMAT_3 = """
ALTER TABLE fsm_summaries ADD stage text, ADD kind text, ADD signal text, ADD reason text,
    ADD activity text, ADD service text, ADD cost double precision, ADD wakes_at double precision,
    ADD settled double precision, ADD detailed integer;
ALTER TABLE fsm_summaries SET (fillfactor = 70),
    ADD stale boolean GENERATED ALWAYS AS (detailed IS DISTINCT FROM version) STORED;
CREATE INDEX fsm_summaries_by_status ON fsm_summaries (status, started);
CREATE INDEX fsm_summaries_by_workflow ON fsm_summaries (workflow, started);
CREATE INDEX fsm_summaries_by_since ON fsm_summaries (settled);
CREATE INDEX fsm_summaries_by_activity ON fsm_summaries (activity, started) WHERE activity NOTNULL;
CREATE INDEX fsm_summaries_by_kind ON fsm_summaries (kind, started) WHERE kind NOTNULL;
CREATE INDEX fsm_summaries_by_signal ON fsm_summaries (signal, started) WHERE signal NOTNULL;
CREATE INDEX fsm_summaries_by_due ON fsm_summaries (wakes_at) WHERE wakes_at NOTNULL;
CREATE INDEX fsm_summaries_by_service ON fsm_summaries (service, settled) WHERE service NOTNULL;
CREATE INDEX fsm_summaries_by_stale ON fsm_summaries (id) WHERE stale;
CREATE TABLE fsm_records (name bytea PRIMARY KEY, content bytea NOT NULL, stamp text NOT NULL)
    WITH (fillfactor = 40);
UPDATE fsm_format SET format = 3;
"""

_FORMAT_4 = """
ALTER TABLE fsm_summaries ADD degraded boolean, ADD unpriced text, ADD stopped integer,
    ADD tally text;
UPDATE fsm_summaries SET detailed = NULL;
CREATE TABLE fsm_search (
    run bigint PRIMARY KEY REFERENCES fsm_summaries ON DELETE CASCADE,
    text bytea NOT NULL
);
UPDATE fsm_format SET format = 4;
"""
FORMATS = _FORMAT_1, _FORMAT_2, _FORMAT_3, _FORMAT_4  # what each adds to the one before
FORMAT = len(FORMATS)

_WHERE = """SELECT quote_ident(current_schema()), source IN ('client', 'session')
    FROM pg_settings WHERE name = 'search_path'"""
# Read from the catalogue itself: `to_regclass` can answer from a cache filled before our wait.
_FIND = "SELECT 1 FROM pg_class WHERE relname = 'fsm_format' AND relnamespace = %s::regnamespace"
_BEGIN_CHANGE = f"""SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    SET LOCAL idle_in_transaction_session_timeout = '10s'; SET LOCAL lock_timeout = '10s';
    SELECT pg_advisory_xact_lock({_CHANGING})"""


def find_or_make(server: "Server", db: "Connection", *, create: bool) -> int:
    """Sets the server's schema, and returns the format of the store that is in it."""
    [(schema, path_is_ours)] = db.execute(_WHERE)
    if "search_path" in server.options.get("options", "") and not path_is_ours:
        cause = "a pooler dropped the URL's search_path: set it with ALTER ROLE instead"
        raise common.trouble(server.name, "open", cause)
    if schema is None:
        raise common.trouble(server.name, "open", "no schema on the search path exists")
    server.schema = db.schema = schema
    if not db.rows(_FIND, [schema]):
        if not create:
            raise common.no_store(server.name)
        with changing(db):
            if not db.rows(_FIND, [schema]):  # unless another process was first
                db.execute("".join(FORMATS))
    return format_of(db)


def format_of(db: "Connection") -> int:
    [(found,)] = db.rows("SELECT coalesce(max(format), 1) FROM {schema}.fsm_format")
    common.check_format(db.store, found, FORMAT)
    return int(found)


@contextmanager
def changing(db: "Connection") -> Iterator[None]:
    """The one transaction that may change the tables, in which their names need no schema."""
    with db.transaction():
        db.execute(_BEGIN_CHANGE)
        db.execute("SELECT set_config('search_path', %s, true)", [db.schema])
        yield
