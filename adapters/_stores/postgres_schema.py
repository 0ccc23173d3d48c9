"""The PostgreSQL store's tables and views, made in the first schema of the search path."""

from . import common
from .postgres_session import Connection

_FORMAT = 1
_CREATING = int.from_bytes(b"rFSM")  # the advisory lock under which the schema is made

_SCHEMA = r"""
CREATE TABLE fsm_format (format integer NOT NULL);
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

# Read from the catalogue itself: `to_regclass` can answer from a cache filled before our wait.
_FIND = """SELECT oid::bigint FROM pg_class
    WHERE relname = 'fsm_format' AND relnamespace = quote_ident(current_schema())::regnamespace"""


def prepare(db: Connection, store: str, *, create: bool) -> int:
    """Checks or makes the schema. Returns a number that no other store in the database has."""
    found = db.execute(_FIND).fetchone()
    if found is None:
        if not create:
            raise common.no_store(store)
        with db.transaction():
            db.execute("SELECT pg_advisory_xact_lock(%s)", (_CREATING,))
            if db.execute(_FIND).fetchone() is None:
                db.execute(_SCHEMA)
                db.execute("INSERT INTO fsm_format VALUES (%s)", (_FORMAT,))
        return prepare(db, store, create=False)
    for (number,) in db.execute("SELECT format FROM fsm_format"):
        common.check_format(store, number, _FORMAT)
    return int(found[0])
