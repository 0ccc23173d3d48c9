"""A run has one driver, whatever befalls the server, the network or the holder."""

import ctypes
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import psycopg
import pytest

from fsm import RunBusyError, StoreError
from fsm.adapters import open_store
from fsm.adapters._stores import postgres_holds
from support.postgres import sql
from support.stores import add, forking, in_children, is_busy, killed_afterwards

EXPIRE = "UPDATE fsm_holds SET expires = now()"


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def wait_out_the_lease(location):
    """Returns once the leases, as they stand now, are over."""
    [(end,)] = sql(location, "SELECT max(expires) FROM fsm_holds")
    eventually(lambda: sql(location, f"SELECT now() > '{end}'") == [(True,)])


def hold_and_pause(location):
    def work(pause):
        with open_store(location) as store, store.hold("r"):
            pause(os.getpid())

    return killed_afterwards(work)


@pytest.mark.parametrize("mode", ["fast", "immediate"])
def test_a_hold_outlasts_a_restart_with_no_gap(server, location, mode):
    with open_store(location) as store, store.hold("r") as lost:
        server.restart(mode)
        assert is_busy(location, "r")
        add(store, "r", 0)
        assert not lost.done()


def test_a_hold_is_renewed_over_a_new_connection_while_others_keep_the_store_busy(
    network, location, hurried
):
    done = threading.Event()

    def keep_busy():
        while not done.is_set():
            store.list()

    with open_store(network.url) as store, store.hold("r") as lost, ThreadPoolExecutor() as pool:
        readers = [pool.submit(keep_busy) for _ in range(4)]
        try:
            network.cut()
            wait_out_the_lease(location)
        finally:
            done.set()
        assert [reader.exception() for reader in readers] == [None] * 4
        assert is_busy(location, "r")
        assert not lost.done()


def test_a_holder_that_is_cut_off_is_told_before_anyone_can_take_the_run(
    network, location, hurried
):
    with open_store(network.url) as store, store.hold("r") as lost:
        network.silent = True
        assert isinstance(lost.exception(30), StoreError)
        assert is_busy(location, "r")
        eventually(lambda: not is_busy(location, "r"))
        network.silent = False
        with pytest.raises(StoreError, match=r"lost the hold on run 'r'.*does not answer"):
            add(store, "r", 0)


def test_a_holder_stops_in_a_long_outage_and_its_process_may_then_resume(server, location, hurried):
    with open_store(location) as store, store.hold("r") as lost:
        server.stop()
        assert isinstance(lost.exception(30), StoreError)
    server.start()
    sql(location, "UPDATE fsm_holds SET expires = 'tomorrow'")
    assert in_children(1, lambda _: postgres_holds._abandoned.clear() or is_busy(location, "r"))[0]
    assert not is_busy(location, "r")


@pytest.mark.parametrize("write", ["start", "append", "delete"])
@pytest.mark.parametrize("rival_has_left", [True, False])
def test_the_server_refuses_the_writes_of_a_holder_that_was_replaced(
    location, monkeypatch, write, rival_has_left
):
    monkeypatch.setattr(postgres_holds, "RENEW_EVERY", 60)  # so the holder has not heard
    with open_store(location) as store, open_store(location) as rival, ExitStack() as theirs:
        with store.hold("r") as lost, store.hold("untouched"):
            events = [] if write == "start" else add(store, "r", 0)
            before = store.list()
            sql(location, EXPIRE)
            theirs.enter_context(rival.hold("r"))
            if rival_has_left:
                theirs.close()
            with pytest.raises(StoreError, match="another driver took it over"):
                store.delete("r") if write == "delete" else add(store, "r", len(events))
            assert isinstance(lost.exception(0), StoreError)
            assert store.list() == before
            add(store, "untouched", 0)
        assert is_busy(location, "r") != rival_has_left
    assert sql(location, "SELECT * FROM fsm_holds") == []


def test_a_renewal_finds_which_hold_is_gone(location, hurried):
    with open_store(location) as store, store.hold("r") as lost:
        [(token,)] = sql(location, "SELECT holder FROM fsm_holds")
        with store.hold("kept") as kept:
            sql(location, f"DELETE FROM fsm_holds WHERE holder = '{token}'")
            assert "lost the hold on run 'r'" in str(lost.exception(30))
            add(store, "kept", 0)
            assert not kept.done()


def test_a_takeover_waits_for_a_write_that_is_under_way(location, monkeypatch):
    monkeypatch.setattr(postgres_holds, "RENEW_EVERY", 60)
    waiting = "SELECT count(*) FROM pg_stat_activity WHERE wait_event_type = 'Lock'"

    def take_over():
        with open_store(location) as rival, rival.hold("r"):
            return rival.read("r")

    with open_store(location) as store, store.hold("r"), ThreadPoolExecutor() as pool:
        events = add(store, "r", 0)
        sql(location, EXPIRE)
        with psycopg.connect(location) as blocker:
            blocker.execute("SELECT FROM fsm_summaries FOR UPDATE")
            write = pool.submit(add, store, "r", 1)
            eventually(lambda: sql(location, waiting) == [(1,)])
            seen = pool.submit(take_over)
            eventually(lambda: sql(location, waiting) == [(2,)])
        assert seen.result() == events + write.result()


def test_a_process_that_was_frozen_keeps_a_hold_that_no_one_took(location, hurried):
    ours, theirs = forking.Pipe()

    def work(pause):
        with open_store(location) as store, store.hold("r") as lost:
            threading.Thread(target=lambda: theirs.send(theirs.recv() and lost.done())).start()
            pause(os.getpid())

    with killed_afterwards(work) as pid:
        os.kill(pid, signal.SIGSTOP)
        eventually(lambda: sql(location, "SELECT now() > expires FROM fsm_holds") == [(True,)])
        os.kill(pid, signal.SIGCONT)
        eventually(lambda: sql(location, "SELECT now() < expires FROM fsm_holds") == [(True,)])
        ours.send("is it lost?")
        assert ours.recv() is False
        assert is_busy(location, "r")


def test_a_killed_holder_is_replaced_at_once_though_its_parent_has_not_noticed(location):
    with hold_and_pause(location) as pid:
        assert is_busy(location, "r")
        os.kill(pid, signal.SIGKILL)
        os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
        assert not is_busy(location, "r")


def test_a_holder_is_not_dead_while_one_of_its_threads_lives(location):
    def work(pause):
        with open_store(location) as store, store.hold("r"):
            threading.Thread(target=pause, args=(os.getpid(),)).start()
            ctypes.CDLL(None).pthread_exit(0)

    with killed_afterwards(work) as pid:
        eventually(lambda: "zombie" in Path(f"/proc/{pid}/status").read_text())
        assert is_busy(location, "r")


@pytest.mark.parametrize("machine", ["'elsewhere'", "machine || '1'", "''"])
def test_a_killed_holder_on_another_machine_is_waited_for(location, machine):
    with hold_and_pause(location) as pid:
        sql(location, f"UPDATE fsm_holds SET machine = {machine}")
    told = rf"process {pid}.*the run is free in \d+ s"
    with open_store(location) as store, pytest.raises(RunBusyError, match=told), store.hold("r"):
        pass
    sql(location, EXPIRE)
    assert not is_busy(location, "r")


def test_of_eight_that_want_an_expired_hold_one_gets_it(location):
    together = forking.Barrier(8)

    def contend(_):
        with open_store(location) as store, ExitStack() as held:
            together.wait()
            try:
                return bool(held.enter_context(store.hold("r")))
            except RunBusyError:
                return False
            finally:
                together.wait()

    with hold_and_pause(location):
        sql(location, "UPDATE fsm_holds SET machine = 'elsewhere'")
    sql(location, EXPIRE)
    assert sum(in_children(8, contend)) == 1


def test_a_hold_whose_acknowledgement_is_lost_is_ours(network, location):
    with open_store(network.url) as store:
        network.cut_at(b"fsm_holds (lock", delivered=True)
        with store.hold("r"):
            assert network.struck.is_set()
            add(store, "r", 0)
        assert not is_busy(location, "r")


def test_closing_the_store_frees_its_runs_and_tells_their_drivers(location):
    store = open_store(location)
    with store.hold("r") as lost:
        store.close()
        assert "the store was closed" in str(lost.exception(0))
        assert not is_busy(location, "r")


def test_a_forked_child_uses_and_closes_the_store_without_touching_its_parent(location):
    others = """SELECT pid FROM pg_stat_activity WHERE datname = current_database()
        AND application_name = 'recovery-fsm'"""

    def child(_):
        with pytest.raises(RunBusyError), store.hold("r"):
            pass
        with store.hold("theirs"):
            add(store, "theirs", 0)
        store.close()

    with open_store(location) as store, store.hold("r") as lost:
        [connection] = sql(location, others)
        in_children(1, child)
        add(store, "r", 0)
        assert connection in sql(location, others)
        assert is_busy(location, "r")
        assert not lost.done()


def test_13000_runs_are_held_and_renewed_with_no_lock_on_the_server(location, monkeypatch):
    monkeypatch.setattr(postgres_holds, "MAX_HOLDS", 13_000)
    with ExitStack() as held, open_store(location) as store:
        losses = [held.enter_context(store.hold(f"run-{n}")) for n in range(13_000)]
        with pytest.raises(StoreError, match="at most 13,000 runs"), store.hold("one more"):
            pass
        [(last,)] = sql(location, "SELECT max(expires) FROM fsm_holds")
        renewed = f"SELECT count(*) FROM fsm_holds WHERE expires > '{last}'"
        eventually(lambda: sql(location, renewed) == [(13_000,)])
        assert sql(location, "SELECT count(*) < 100 FROM pg_locks") == [(True,)]
        assert not is_busy(location, "one more")
        assert not any(lost.done() for lost in losses)
