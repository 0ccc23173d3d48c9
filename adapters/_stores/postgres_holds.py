"""Holds on PostgreSQL: leases, which outlive a connection and need nothing of its session.

A hold is a row of `fsm_holds`, with a random token and an expiry on the server's clock. One thread
renews all of a store's holds. Three rules keep a run to one driver:

1. Others take a run only once its lease has expired, or its holder is known to be gone.
2. A holder that cannot renew gives up, by its own clock, well before the lease expires.
3. Each write checks the token, so a holder that was frozen past its lease can record nothing.

A closed connection does not shorten a lease, since its driver may only be cut off and still at
work. `fsm.find` calls a run `orphaned` just when another driver can take it.
"""

import hashlib
import math
import os
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from concurrent.futures import Future, InvalidStateError
from contextlib import contextmanager
from pathlib import Path

from attrs import Factory, define

from fsm import RunBusyError, StoreError

from .._forks import ForkAware
from . import common
from .postgres_connection import DURABLE, Connection, Server

# In seconds. A holder stops by GIVE_UP_AFTER + 2 * RENEW_EVERY; the rest is for its work to end.
RENEW_EVERY = 2.0
GIVE_UP_AFTER = 15.0
LEASE = 30.0
MAX_HOLDS = 20_000  # for one open store: each renewal rewrites all their rows

_EXPIRY = "clock_timestamp() + make_interval(secs => %(lease)s)"
_TAKE = f"""INSERT INTO {{schema}}.fsm_holds (lock, holder, machine, pid, expires)
    VALUES (%(lock)s, %(token)s, %(machine)s, %(pid)s, {_EXPIRY})
    ON CONFLICT (lock) DO NOTHING RETURNING {DURABLE}"""
_HOLDER = """SELECT holder, machine, pid, extract(epoch FROM expires - clock_timestamp())
    FROM {schema}.fsm_holds WHERE lock = %s"""
_EVICT = """DELETE FROM {schema}.fsm_holds
    WHERE lock = %s AND holder = %s AND (%s OR expires <= clock_timestamp())"""
_RENEW = f"""UPDATE {{schema}}.fsm_holds SET expires = {_EXPIRY}
    WHERE holder = ANY(%(tokens)s) RETURNING holder, {DURABLE}"""
_RELEASE = "DELETE FROM {schema}.fsm_holds WHERE lock = ANY(%s::bigint[]) AND holder = ANY(%s)"
# For a write to include. Its row lock delays an eviction until the commit, but not a renewal.
STILL_HELD = """SELECT FROM {schema}.fsm_holds
    WHERE lock = %(lock)s AND holder = %(token)s FOR KEY SHARE"""

# Tokens that this process has left but could not delete. It need not wait for them to expire.
_abandoned: set[str] = set()


@define(eq=False)
class Hold:
    run_id: str
    token: str = Factory(lambda: uuid.uuid4().hex)
    lost: Future[None] = Factory(Future)
    renewed_at: float = 0.0  # when the last renewal that worked was sent, monotonic

    @property
    def lock(self) -> int:
        return _lock_for(self.run_id)


class Holds(ForkAware):
    """The runs that one open store holds."""

    def __init__(self, server: Server) -> None:
        self._server = server
        self._mutex = threading.Lock()
        self._held: dict[str, Hold] = {}
        self._renewing = False
        self.watch_forks()

    def after_fork(self, *, in_child: bool) -> None:
        if in_child:  # its parent's holds are not its to use or free
            self._mutex, self._held, self._renewing = threading.Lock(), {}, False

    def of(self, run_id: str) -> Hold | None:
        return self._held.get(run_id)

    @contextmanager
    def hold(self, run_id: str) -> Iterator[Future[None]]:
        hold = Hold(run_id)
        hold.lost.set_running_or_notify_cancel()  # so that no waiter can cancel it
        try:
            self._server.call("write to", lambda db: self._take(db, hold))
        except (StoreError, KeyboardInterrupt):
            if hold.renewed_at:  # the row may have been written all the same
                _abandoned.add(hold.token)
            raise
        try:
            self._keep(hold)
            yield hold.lost
        finally:
            if self.of(run_id) is hold:  # not after a fork, or a close
                self._release([hold])

    def is_held(self, run_id: str) -> bool:
        """By the rule that `hold` goes by."""
        if run_id in self._held:
            return True
        holders = self._server.rows("read", _HOLDER, [_lock_for(run_id)])
        return any(left > 0 and not _is_gone(*holder) for *holder, left in holders)

    def lose(self, hold: Hold, why: object = "another driver took it over") -> StoreError:
        """Stops the driver. Returns an error to raise, with the first reason given."""
        error = StoreError(f"lost the hold on run {hold.run_id!r} in {self._server.name}: {why}")
        if self.of(hold.run_id) is hold:
            try:
                hold.lost.set_exception(error)
            except InvalidStateError:
                return StoreError(str(hold.lost.exception()))
        return error

    def close(self) -> None:
        if holds := [*self._held.values()]:
            for hold in holds:
                self.lose(hold, "the store was closed")
            self._release(holds)

    def _take(self, db: Connection, hold: Hold) -> None:
        name = self._server.name
        if hold.run_id in self._held:
            raise common.busy(name, hold.run_id)
        if len(self._held) >= MAX_HOLDS:
            cause = f"an open store holds at most {MAX_HOLDS:,} runs at once"
            raise common.trouble(name, "hold another run in", cause)
        hold.renewed_at = hold.renewed_at or time.monotonic()  # an earlier try may have landed
        here = _this_machine()
        row = {"lock": hold.lock, "token": hold.token, "machine": here, "pid": os.getpid()}
        while not db.rows(_TAKE, row | {"lease": LEASE}):
            for token, machine, pid, left in db.rows(_HOLDER, [hold.lock]):
                if token == hold.token:
                    return
                gone = _is_gone(token, machine, pid)
                if left > 0 and not gone:
                    host = f" on {machine.split()[0]}" if machine else ""
                    raise RunBusyError(
                        f"{common.busy(name, hold.run_id)} (process {pid}{host}). "
                        f"If that driver has died, the run is free in {math.ceil(left)} s"
                    )
                db.rows(_EVICT, [hold.lock, token, gone])
                _abandoned.discard(token)

    def _keep(self, hold: Hold) -> None:
        with self._mutex:
            self._held[hold.run_id] = hold
            if not self._renewing:
                threading.Thread(target=self._renew_all, name="fsm-leases", daemon=True).start()
                self._renewing = True

    def _release(self, holds: list[Hold]) -> None:
        """Never fails: a row that cannot be deleted expires."""
        for hold in holds:
            self._held.pop(hold.run_id, None)
        tokens = [hold.token for hold in holds]
        try:
            self._server.rows("write to", _RELEASE, [[hold.lock for hold in holds], tokens])
        except StoreError:
            _abandoned.update(tokens)

    def _renew_all(self) -> None:
        """The renewing thread, which ends when nothing is held."""
        began = time.monotonic()
        while True:
            time.sleep(max(0.0, began + RENEW_EVERY - time.monotonic()))
            began = time.monotonic()
            with self._mutex:
                holds = [hold for hold in [*self._held.values()] if not hold.lost.done()]
                if not holds:
                    self._renewing = False
                    return
            self._renew(holds, began)

    def _renew(self, holds: list[Hold], began: float) -> None:
        values = {"tokens": [hold.token for hold in holds], "lease": LEASE}

        def renew(db: Connection) -> set[str]:
            # Planned afresh: only then does the server look the tokens up in a hash table.
            return {token for token, _ in db.rows(_RENEW, values, prepare=False)}

        time_left = min(hold.renewed_at for hold in holds) + GIVE_UP_AFTER - began
        try:
            kept = self._server.call("reach", renew, within=max(time_left, RENEW_EVERY))
        except Exception as error:
            # Only a try that began too late is the last, so a process that was paused gets one.
            for hold in holds:
                if began >= hold.renewed_at + GIVE_UP_AFTER:
                    self.lose(hold, error)
            return
        for hold in holds:
            if hold.token in kept:
                hold.renewed_at = began
            else:
                self.lose(hold)


def _lock_for(name: str) -> int:
    return int.from_bytes(hashlib.sha256(name.encode()).digest()[:8], signed=True)


def _is_gone(token: str, machine: str, pid: int) -> bool:
    """Whether the holder is known to have left or died, so that its lease need not run out."""
    return token in _abandoned or (bool(machine) and machine == _this_machine() and _has_ended(pid))


def _this_machine() -> str:
    """The host, its boot and our pid namespace, within which a pid means one process.

    Empty where Linux's /proc cannot tell: no holder is then known to be dead.
    """
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        namespace = Path("/proc/self/ns/pid").readlink()
        shows_our_pids = Path("/proc/self").readlink().name == str(os.getpid())
    except OSError:
        return ""
    return f"{socket.gethostname()} {boot} {namespace}" if shows_our_pids else ""


def _has_ended(pid: int) -> bool:
    try:
        os.kill(pid, 0)  # sends nothing
        status = Path(f"/proc/{pid}/status").read_bytes()
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    # A zombie is dead, though its parent has not noticed, once its other threads have ended too.
    return b"\nState:\tZ" in status and b"\nThreads:\t1\n" in status
