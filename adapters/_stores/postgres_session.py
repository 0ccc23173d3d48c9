"""One connection to PostgreSQL, made again when it breaks, and the holds that live on it.

A hold is an advisory lock, which the server frees when the connection ends. Appends use the same
connection, so none can land unless the lock is still there. Each holder also signs a row of
`fsm_holds`. After reconnecting we take a lock again only if that row still bears our name, which
proves that no one held the run in between. Otherwise the hold is lost for good.
"""

import os
import threading
import time
import uuid
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import psycopg
from psycopg.conninfo import conninfo_to_dict

from fsm._errors import DefinitionError

from .common import trouble

Connection = psycopg.Connection[tuple[Any, ...]]
_T = TypeVar("_T")

RECONNECT_FOR = 15.0  # seconds: enough for a server to restart

# The URL may override these. With them, either side notices a vanished peer in about a minute.
_DEFAULTS = {
    "connect_timeout": "10",
    "keepalives_idle": "30",
    "keepalives_interval": "10",
    "keepalives_count": "3",
    "tcp_user_timeout": "60000",
    "fallback_application_name": "recovery-fsm",
}
_SETTINGS = """
SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 10; SET tcp_keepalives_count = 3;
SET tcp_user_timeout = 60000; SET idle_session_timeout = 0; SET client_encoding = 'UTF8';
SET default_transaction_isolation = 'read committed';
SELECT set_config('synchronous_commit', 'on', false)
    WHERE current_setting('synchronous_commit') = 'off'"""
_WHO_AM_I = """SELECT pid, extract(epoch FROM backend_start)
    FROM pg_stat_activity WHERE pid = pg_backend_pid()"""
_STILL_THERE = """SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE pid = %s AND extract(epoch FROM backend_start) = %s"""
_SIGN = """INSERT INTO fsm_holds SELECT %(lock)s, %(holder)s WHERE pg_try_advisory_lock(%(lock)s)
    ON CONFLICT (lock) DO UPDATE SET holder = excluded.holder"""
_SIGNED = "SELECT 1 FROM fsm_holds WHERE lock = %s AND holder = %s"


class Session:
    def __init__(self, url: str) -> None:
        self._options = _parse(url)
        self.name = _name(self._options)
        self._mutex = threading.RLock()
        self._holder = uuid.uuid4().hex
        self._holds: dict[int, bool] = {}  # by lock: whether we still have it
        self._db: Connection | None = None
        self._backend: tuple[Any, ...] | None = None  # the server process of the last connection
        self._closed = False
        _sessions.add(self)

    def call(self, doing: str, operation: Callable[[Connection], _T]) -> _T:
        """Runs `operation`, and again if the connection breaks: it must be safe to repeat."""
        deadline = time.monotonic() + (RECONNECT_FOR if self._backend else 0)
        with self._mutex:
            while not self._closed:
                try:
                    return operation(self._db or self._connect())
                except psycopg.Error as error:
                    cause = " ".join(str(error).split())
                if self._db is not None and self._db.closed:
                    self._db = None
                if self._db is not None or time.monotonic() >= deadline:
                    # Raised out here, unchained: psycopg's errors carry the connection's password.
                    raise trouble(self.name, doing, cause)
                time.sleep(0.05)
        raise trouble(self.name, doing, "it is closed")

    def take(self, lock: int) -> bool:
        def sign(db: Connection) -> bool:
            try:
                return db.execute(_SIGN, {"lock": lock, "holder": self._holder}).rowcount == 1
            except BaseException:
                self._unlock(lock)  # a failed statement keeps the session's locks
                raise

        with self._mutex:
            if lock in self._holds or not self.call("write to", sign):
                return False
            self._holds[lock] = True
            return True

    def release(self, lock: int) -> None:
        """Never fails and never reconnects: a broken connection has freed the lock already."""
        with self._mutex:
            if self._holds.pop(lock, False) and self._db is not None:
                with suppress(psycopg.Error):
                    self._db.execute("DELETE FROM fsm_holds WHERE lock = %s", (lock,))
                self._unlock(lock)

    def has_lost(self, lock: int) -> bool:
        return not self._holds.get(lock, True)

    def close(self) -> None:
        with self._mutex:
            self._closed = True
            if self._db is not None:
                self._db.close()
                self._db = None

    def disown(self) -> None:
        """In a forked child: its copy of the socket would keep a dead parent's holds alive."""
        if self._db is not None and not self._db.closed:
            os.close(self._db.fileno())  # psycopg leaves alone a connection of another process
        self._mutex, self._holder = threading.RLock(), uuid.uuid4().hex
        self._db, self._backend, self._holds = None, None, {}

    def _unlock(self, lock: int) -> None:
        if self._db is not None:
            with suppress(psycopg.Error):
                self._db.execute("SELECT pg_advisory_unlock(%s)", (lock,))

    def _connect(self) -> Connection:
        db = psycopg.connect(autocommit=True, **self._options)
        try:
            db.execute(_SETTINGS)
            # The server may not know that our last connection is dead. Ending it frees its locks,
            # and settles a commit that was under way.
            if self._backend and db.execute(_STILL_THERE, self._backend).fetchone():
                raise psycopg.OperationalError("the previous connection has not ended yet")
            self._backend = db.execute(_WHO_AM_I).fetchone()
            for lock, held in self._holds.items():
                self._holds[lock] = held and self._take_again(db, lock)
        except BaseException:
            db.close()
            raise
        self._db = db
        return db

    def _take_again(self, db: Connection, lock: int) -> bool:
        if db.execute("SELECT 1 WHERE pg_try_advisory_lock(%s)", (lock,)).fetchone():
            if db.execute(_SIGNED, (lock, self._holder)).fetchone():
                return True
            db.execute("SELECT pg_advisory_unlock(%s)", (lock,))
        return False


def _parse(url: str) -> dict[str, Any]:
    """The URL's options. A URL that is wrong is never quoted, since any part may be a password."""
    with suppress(psycopg.Error, UnicodeError):
        options = conninfo_to_dict(url)
        # An unescaped @ or / in a password pushes the rest of it into these.
        host, port, database = (str(options.get(key, "")) for key in ("host", "port", "dbname"))
        ports_are_numbers = not port.strip("0123456789,")
        if url.startswith("postgresql://") and ports_are_numbers and "@" not in host + database:
            return {**_DEFAULTS, **options}
    raise DefinitionError(
        "the store's URL is not valid: write postgresql://USER:PASSWORD@HOST:PORT/DATABASE, "
        "with @ / % and spaces in the password percent-encoded"
    )


def _name(options: dict[str, Any]) -> str:
    user = f"{options['user']}@" if "user" in options else ""
    port = f":{options['port']}" if "port" in options else ""
    return f"postgresql://{user}{options.get('host', '')}{port}/{options.get('dbname', '')}"


_sessions: weakref.WeakSet[Session] = weakref.WeakSet()


def _disown_all() -> None:
    for session in _sessions:
        session.disown()


os.register_at_fork(after_in_child=_disown_all)
