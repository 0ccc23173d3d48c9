"""The store's one connection to PostgreSQL: made again when it breaks, and never awaited long.

Nothing depends on the session, so a pooler may give each statement to another server process.
"""

import os
import select
import threading
import time
from collections.abc import Callable, Generator, Mapping, Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import Any, TypeVar

import psycopg
from attrs import frozen
from psycopg.conninfo import conninfo_to_dict
from psycopg.waiting import Wait

from fsm import DefinitionError

from .._forks import ForkAware
from .common import trouble

_T = TypeVar("_T")
Values = Sequence[object] | Mapping[str, object]
Rows = list[tuple[Any, ...]]

TIMEOUT = 15.0  # seconds that callers wait out an outage, together: enough for a restart
ONE_TRY = 1.0  # seconds that a caller still gets after that
_PAUSE = 0.05  # seconds between tries, at most

# Makes a statement's commit wait for the disk where the server's default is not to.
DURABLE = """CASE current_setting('synchronous_commit')
    WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END"""

# The URL may override these. They notice a dead link in time to try another.
_DEFAULTS = {
    "connect_timeout": "5",
    "keepalives_idle": "3",
    "keepalives_interval": "1",
    "keepalives_count": "3",
    "tcp_user_timeout": "6000",
    "fallback_application_name": "recovery-fsm",
}
_POLL_FOR = {Wait.R: select.POLLIN, Wait.W: select.POLLOUT, Wait.RW: select.POLLIN | select.POLLOUT}
_BROKEN = ("08", "57P")  # SQLSTATE prefixes: the connection failed, or the server is stopping
_LOST_A_RACE = ("40001", "40P01")  # a serialization failure, or a deadlock
# A statement that we gave up on would otherwise use a connection for as long as it is blocked.
_LIMIT_LOCK_WAITS = """SELECT set_config('lock_timeout', '20s', false)
    WHERE current_setting('lock_timeout') = '0'"""


@frozen
class _Outage:
    """What callers have met since the server last answered. Times are on the monotonic clock."""

    give_up_at: float
    last_failure: float
    cause: str
    silent: bool  # the last try used up all its time


class _NoAnswer(psycopg.OperationalError):
    def __init__(self) -> None:
        super().__init__("the server does not answer")


class Connection(psycopg.Connection[tuple[Any, ...]]):
    """A connection that stops waiting for a silent server, which libpq never does."""

    deadline = float("inf")  # on the monotonic clock; put off while data flows
    hard_deadline = float("inf")  # never put off
    store = schema = ""  # the store's name, and its schema's, quoted

    def rows(self, statement: str, values: Values = (), *, prepare: bool | None = None) -> Rows:
        """Fills in `{schema}`, since behind a pooler other clients may change the search path."""
        statement = statement.format(schema=self.schema.replace("%", "%%"))
        cursor = self.execute(statement, values, prepare=prepare)
        return cursor.fetchall() if cursor.description else []

    def wait(self, gen: Generator[Any, Any, _T], *_: Any, **__: Any) -> _T:
        """psycopg does its I/O through this. `gen` yields whenever it needs the socket."""
        poller = select.poll()
        try:
            wanted = next(gen)
            while True:
                poller.register(self.fileno(), _POLL_FOR[wanted])
                left = min(self.deadline, self.hard_deadline) - time.monotonic()
                if not poller.poll(1000 * min(max(left, 0), TIMEOUT)):
                    self.close()
                    raise _NoAnswer
                self.deadline = max(self.deadline, time.monotonic() + ONE_TRY)
                wanted = gen.send(wanted)
        except StopIteration as end:
            result: _T = end.value
            return result


class Server(ForkAware):
    """Runs operations on one connection, one at a time. In an outage they share one deadline."""

    def __init__(self, url: str) -> None:
        self.options = _parse(url)
        self.name = _name(self.options)
        self.schema = ""  # set once the store has found it
        self._closed = False
        self._start_afresh()
        self.watch_forks()

    def _start_afresh(self) -> None:
        self._mutex = threading.Lock()
        self._db: Connection | None = None
        self._connecting: Future[Connection] | None = None
        self._outage: _Outage | None = None

    def call(
        self, doing: str, operation: Callable[[Connection], _T], *, within: float | None = None
    ) -> _T:
        """Runs `operation`, and again if the connection breaks: it must be safe to repeat.

        `within` also bounds the wait for other callers, in seconds.
        """
        limit = float("inf") if within is None else time.monotonic() + within
        if not self._mutex.acquire(timeout=-1 if within is None else within):
            raise trouble(self.name, doing, _NoAnswer())
        try:
            return self._retry(doing, operation, limit)
        finally:
            self._mutex.release()

    def rows(self, doing: str, statement: str, values: Values = ()) -> Rows:
        """As `call`, for one statement."""
        return self.call(doing, lambda db: db.rows(statement, values))

    def close(self) -> None:
        self._closed = True
        with self._mutex:
            if self._db:
                self._db.close()
            if self._connecting:
                self._connecting.add_done_callback(_discard)

    def after_fork(self, *, in_child: bool) -> None:
        """The child drops its copy of the socket, and sends nothing on it."""
        if in_child:
            if self._db and not self._db.closed:
                os.close(self._db.fileno())  # psycopg leaves alone a connection of another process
            self._start_afresh()

    def _retry(self, doing: str, operation: Callable[[Connection], _T], limit: float) -> _T:
        give_up_at, pause = self._give_up_at(doing), _PAUSE / 50
        while not self._closed:
            db, deadline = None, max(give_up_at, time.monotonic() + ONE_TRY)
            try:
                db = self._connected(min(deadline, limit))
                db.deadline, db.hard_deadline = deadline, limit
                db.store, db.schema = self.name, self.schema
                self._outage = None
                return operation(db)
            except psycopg.Error as error:
                cause, code = " ".join(str(error).split()), error.sqlstate or ""
            finally:
                if db and db.pgconn.transaction_status != psycopg.pq.TransactionStatus.IDLE:
                    db.close()  # broken, or interrupted in the middle of a statement

            # Errors are raised out here, unchained: psycopg's carry the connection's password.
            now = time.monotonic()
            if db and code.startswith(_BROKEN):
                db.close()
            if db is None or db.closed:
                self._outage = _Outage(give_up_at, now, cause, silent=now >= deadline)
            elif code not in _LOST_A_RACE:
                raise trouble(self.name, doing, cause)
            # A first connection is tried once, so that a wrong URL is reported at once.
            if self._db is None or now + 2 * _PAUSE >= min(give_up_at, limit):
                raise trouble(self.name, doing, cause)
            time.sleep(pause := min(pause * 1.5, _PAUSE))
        raise trouble(self.name, doing, "it is closed")

    def _give_up_at(self, doing: str) -> float:
        """Until when this caller may keep trying."""
        now, outage = time.monotonic(), self._outage
        if outage is None or now > outage.last_failure + TIMEOUT:
            return now + TIMEOUT
        if outage.silent and now < outage.last_failure + ONE_TRY:
            raise trouble(self.name, doing, outage.cause)  # or a queue would wait one by one
        return outage.give_up_at

    def _connected(self, deadline: float) -> Connection:
        """Connects in a thread, since looking up a name or trying several hosts has no deadline."""
        if self._db and not self._db.closed:
            return self._db
        attempt = self._connecting
        if attempt is None or (attempt.done() and attempt.exception()):
            attempt = self._connecting = Future()
            threading.Thread(target=_connect, args=(self.options, attempt), daemon=True).start()
        if not wait([attempt], deadline - time.monotonic()).done:
            raise _NoAnswer  # the next caller may still get this attempt's connection
        self._connecting = None
        self._db = attempt.result()
        return self._db


def _discard(attempt: Future[Connection]) -> None:
    if not attempt.exception():
        attempt.result().close()


def _connect(options: dict[str, Any], outcome: Future[Connection]) -> None:
    db = None
    try:
        db = Connection.connect(autocommit=True, prepare_threshold=None, **options)
        db.deadline = time.monotonic() + TIMEOUT
        # A pooler makes up the process id that it announces. With no pooler, the session is ours.
        if db.execute("SELECT pg_backend_pid()").fetchone() == (db.info.backend_pid,):
            db.execute(_LIMIT_LOCK_WAITS)
            db.prepare_threshold = 5
        outcome.set_result(db)
    except Exception as error:
        if db:
            db.close()
        outcome.set_exception(error)


def _parse(url: str) -> dict[str, Any]:
    """The URL's options. A URL that is wrong is never quoted, since any part may be a password."""
    with suppress(psycopg.Error, UnicodeError):
        options = conninfo_to_dict(url)
        # An unescaped @ or / in a password pushes the rest of it into these.
        host, port, database = (str(options.get(key, "")) for key in ("host", "port", "dbname"))
        ports_are_numbers = not port.strip("0123456789,")
        if url.startswith("postgresql://") and ports_are_numbers and "@" not in host + database:
            return {**_DEFAULTS, **options, "client_encoding": "UTF8"}
    raise DefinitionError(
        "the store's URL is not valid: write postgresql://USER:PASSWORD@HOST:PORT/DATABASE, "
        "with @ / % and spaces in the password percent-encoded"
    )


def _name(options: dict[str, Any]) -> str:
    user = f"{options['user']}@" if "user" in options else ""
    port = f":{options['port']}" if "port" in options else ""
    return f"postgresql://{user}{options.get('host', '')}{port}/{options.get('dbname', '')}"
